/* AdamW's step on one vector of weights, for other kernels to include. */
#include "adamw.h"
#include "vector.h"

/* Added to both moments. Without it, those of a weight whose gradient stays zero would
 * decay into subnormal numbers, on which arithmetic is slow. */
#define TINY 1e-30f

INLINE vec square_root(vec x) {
    float lanes[LANES];
    store(lanes, x);
    for (int i = 0; i < LANES; i++) lanes[i] = sqrtf(lanes[i]);
    return load(lanes);
}

/* Return the new weights, and update the running moments of the gradient. If `mean` is
 * NULL, the step follows the gradient itself, without momentum. */
INLINE vec adamw_step(vec value, vec *mean, vec *square, vec gradient, AdamStep step) {
    vec g = gradient * step.scale;
    *square = *square * step.keep_square + (g * g * (1 - step.beta2) + TINY);
    if (mean) g = *mean = *mean * step.beta1 + (g * (1 - step.beta1) + TINY);
    return value * step.keep_value - g * step.rate / (square_root(*square) + step.epsilon);
}
