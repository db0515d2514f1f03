/* The losses of one observation. Each overwrites its scores with the gradient of
 * weight * loss, and returns the loss. */
#include "levels.h"

#define LOSSES(declare, real)                                                      \
    declare(double, binary_loss, (real *data, real *noise, ptrdiff_t k, real weight));  \
    declare(double, counted_binary_loss,                                           \
            (real *data, real *noise, const real *counts, ptrdiff_t k, real weight)); \
    declare(double, ranking_loss, (real *data, real *noise, ptrdiff_t k, real weight)); \
    declare(double, importance_loss,                                               \
            (real *data, real *noise, ptrdiff_t k, real weight));                  \
    declare(double, softmax_loss,                                                  \
            (real *scores, ptrdiff_t n, ptrdiff_t target, real weight));           \
    declare(double, log_sum_exp, (const real *scores, const real *bias, ptrdiff_t n))

LOSSES(DECLARE_FLOAT64, double);
#ifndef SKNCE_LEVEL_FLOAT64
LOSSES(DECLARE_KERNEL, float);
#endif
