/* What a dense layer does besides its matrix product. */
#include "levels.h"

enum activation { IDENTITY, RELU, SILU };

typedef struct {
    double rate;    /* The share of values set to zero. */
    uint32_t seed;  /* A hash of seed + a value's position decides if it is dropped. */
} Dropout;

#define LAYERS(declare, real)                                                       \
    declare(void, activate_rows,                                                    \
            (real *values, const real *bias, real *slopes, ptrdiff_t n_rows,        \
             ptrdiff_t width, int activation, Dropout dropout));                    \
    declare(void, combine_row,                                                      \
            (real *out, const real *table, const int32_t *indices,                  \
             const real *weights, ptrdiff_t n, ptrdiff_t width))

LAYERS(DECLARE_FLOAT64, double);
#ifndef SKNCE_LEVEL_FLOAT64
LAYERS(DECLARE_KERNEL, float);
#endif
