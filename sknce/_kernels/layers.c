#include "layers.h"
#include "activation.h"

/* values = dropout(activation(values + bias)), and `slopes` gets its derivative. Either
 * `bias` or `slopes` may be NULL. */
void KERNEL(activate_rows)(real *values, const real *bias, real *slopes, ptrdiff_t n_rows,
                           ptrdiff_t width, int activation, Dropout dropout) {
    const uvec counters = lane_numbers() + dropout.seed;
    for (ptrdiff_t row = 0; row < n_rows; row++) {
        for (ptrdiff_t column = 0; column < width; column += LANES) {
            const ptrdiff_t at = row * width + column, n = width - column;
            vec x = load_some(values + at, n, 0), slope = splat(1);
            if (bias) x += load_some(bias + column, n, 0);
            if (activation == RELU) {
                slope = choose(x > 0, slope, splat(0));
                x = positive_part(x);
            } else if (activation == SILU) {
                x = silu(x, &slope);
            }
            if (dropout.rate) {
                const vec mask = dropout_factors(counters + (uint32_t)at, dropout.rate);
                x *= mask;
                slope *= mask;
            }
            store_some(values + at, n, x);
            if (slopes) store_some(slopes + at, n, slope);
        }
    }
}

/* out = sum_i weights[i] * table[indices[i]] */
void KERNEL(combine_row)(real *out, const real *table, const int32_t *indices,
                         const real *weights, ptrdiff_t n, ptrdiff_t width) {
    enum { TILE = 8 }; /* Vectors summed in registers at once. */
    ptrdiff_t column = 0;
    for (; column + TILE * LANES <= width; column += TILE * LANES) {
        vec sums[TILE];
        for (int j = 0; j < TILE; j++) sums[j] = splat(0);
        for (ptrdiff_t i = 0; i < n; i++) {
            const real *from = table + indices[i] * width + column;
            for (int j = 0; j < TILE; j++) sums[j] += load(from + j * LANES) * weights[i];
        }
        for (int j = 0; j < TILE; j++) store(out + column + j * LANES, sums[j]);
    }
    for (; column < width; column += LANES) {
        vec sum = splat(0);
        for (ptrdiff_t i = 0; i < n; i++)
            sum += load_some(table + indices[i] * width + column, width - column, 0) * weights[i];
        store_some(out + column, width - column, sum);
    }
}
