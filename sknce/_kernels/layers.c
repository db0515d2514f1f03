#include "layers.h"
#include "vector.h"

/* Hash each lane to 31 random bits. The multipliers are Wellons's "lowbias32". */
INLINE ivec hash(uvec x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return (ivec)((x ^ (x >> 16)) >> 1);
}

/* values = dropout(activation(values + bias)), and `slopes` gets its derivative. Either
 * `bias` or `slopes` may be NULL. */
void KERNEL(activate_rows)(real *values, const real *bias, real *slopes, ptrdiff_t n_rows,
                           ptrdiff_t width, int activation, Dropout dropout) {
    const int32_t drop_below = (int32_t)(dropout.rate * 2147483648.0);
    const vec boost = splat((real)(1 / (1 - dropout.rate)));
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
                vec gate = sigmoid(x);
                x *= gate;
                slope = gate + x * (1 - gate);
            }
            if (drop_below) {
                vec mask = choose(hash(counters + (uint32_t)at) < drop_below, splat(0), boost);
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
