#include "adamw_step.h"

/* One step on n weights. `mean` may be NULL. */
void KERNEL(adamw_update)(float *value, float *mean, float *square, const float *gradient,
                          ptrdiff_t n, AdamStep step) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec first = mean ? load_some(mean + i, n - i, 0) : splat(0);
        vec second = load_some(square + i, n - i, 0);
        const vec g = load_some(gradient + i, n - i, 0), x = load_some(value + i, n - i, 0);
        store_some(value + i, n - i, adamw_step(x, mean ? &first : NULL, &second, g, step));
        store_some(square + i, n - i, second);
        if (mean) store_some(mean + i, n - i, first);
    }
}

void KERNEL(add_scaled)(float *to, const float *from, float weight, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) store(to + i, load(to + i) + load(from + i) * weight);
    for (; i < n; i++) to[i] += from[i] * weight;
}
