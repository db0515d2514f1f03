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

/* One step on n weights. `mean` and `square` are the running moments of the gradient.
 * If `mean` is NULL, the step follows the gradient itself, without momentum. */
void KERNEL(adamw_update)(float *value, float *mean, float *square, const float *gradient,
                          ptrdiff_t n, AdamStep step) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec g = load_some(gradient + i, n - i, 0) * step.scale;
        vec v = load_some(square + i, n - i, 0) * step.keep_square +
                (g * g * (1 - step.beta2) + TINY);
        store_some(square + i, n - i, v);
        if (mean) {
            g = load_some(mean + i, n - i, 0) * step.beta1 + (g * (1 - step.beta1) + TINY);
            store_some(mean + i, n - i, g);
        }
        vec change = g * step.rate / (square_root(v) + step.epsilon);
        store_some(value + i, n - i, load_some(value + i, n - i, 0) * step.keep_value - change);
    }
}

void KERNEL(add_scaled)(float *to, const float *from, float weight, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) store(to + i, load(to + i) + load(from + i) * weight);
    for (; i < n; i++) to[i] += from[i] * weight;
}
