/* The AdamW update (Loshchilov and Hutter 2019). */
#ifndef SKNCE_ADAMW_H
#define SKNCE_ADAMW_H

#include "levels.h"

typedef struct {
    float scale;       /* Multiplies the gradient. */
    float rate;        /* The learning rate, with both bias corrections. */
    float beta1;
    float beta2;
    float keep_square; /* beta2 to the number of steps since the last update. */
    float keep_value;  /* What weight decay leaves of a value over those steps. */
    float epsilon;
} AdamStep;

DECLARE_KERNEL(void, adamw_update,
               (float *value, float *mean, float *square, const float *gradient, ptrdiff_t n,
                AdamStep step));
DECLARE_KERNEL(void, add_scaled, (float *to, const float *from, float weight, ptrdiff_t n));

#endif
