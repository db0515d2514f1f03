/* The product of a few rows with a large matrix, for other kernels to include.
 *
 * On every call, BLAS first copies the large matrix into a layout of its own, which
 * takes longer than multiplying two dozen rows by it. Here the caller makes such a
 * copy once, and uses it for many products.
 */
#ifndef SKNCE_TILES_H
#define SKNCE_TILES_H

#include "strips.h"
#include "vector.h"

/* A tile of the result is summed in registers, over at most DEPTH terms at a time. */
enum {
    TILE_ROWS = LANES >= 8 ? 6 : 3,
    TILE_VECTORS = LANES == 8 ? 2 : 4,
    TILE_COLUMNS = TILE_VECTORS * LANES,
    DEPTH = 384
};

/* Fetches into the second-level cache, since the first is full with the tile's data. */
#ifdef __GNUC__
#define PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2)
#else
#define PREFETCH_FAR(address) ((void)(address))
#endif

INLINE const float *entry(Strips matrix, ptrdiff_t row, ptrdiff_t column) {
    return matrix.values + (column / STRIP * matrix.n_rows + row) * STRIP + column % STRIP;
}

/* Add `depth` terms to a tile of n rows, of which `width` columns exist. `from` points
 * at the tile's part of the matrix, and `ahead` at a strip that will be needed next. */
INLINE void add_tile(float *out, const float *rows, int n, ptrdiff_t depth, ptrdiff_t width,
                     Strips matrix, const float *from, const float *ahead) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < TILE_VECTORS; j++) sums[i][j] = splat(0);
    for (ptrdiff_t k = 0; k < depth; k++) {
        vec weights[TILE_VECTORS];
        for (int j = 0; j < TILE_VECTORS; j++)
            weights[j] = load(from + (j * LANES / STRIP * matrix.n_rows + k) * STRIP +
                              j * LANES % STRIP);
        PREFETCH_FAR(ahead + k * STRIP);
        for (int i = 0; i < n; i++)
            for (int j = 0; j < TILE_VECTORS; j++)
                sums[i][j] += weights[j] * rows[i * matrix.n_rows + k];
    }
    float tile[TILE_ROWS][TILE_COLUMNS];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < TILE_VECTORS; j++) store(tile[i] + j * LANES, sums[i][j]);
    for (int i = 0; i < n; i++) {
        float *to = out + i * matrix.n_columns;
        if (width >= TILE_COLUMNS)
            for (int j = 0; j < TILE_COLUMNS; j += LANES)
                store(to + j, load(to + j) + load(tile[i] + j));
        else
            for (int j = 0; j < width; j++) to[j] += tile[i][j];
    }
}

/* out += rows @ matrix, for n rows. */
static void add_product(float *out, const float *rows, ptrdiff_t n, Strips matrix) {
    for (ptrdiff_t first = 0; first < matrix.n_rows; first += DEPTH) {
        const int is_last = first + DEPTH >= matrix.n_rows;
        const ptrdiff_t depth = is_last ? matrix.n_rows - first : DEPTH;
        for (ptrdiff_t column = 0; column < matrix.n_columns; column += TILE_COLUMNS) {
            const ptrdiff_t width = matrix.n_columns - column;
            const float *from = entry(matrix, first, column);
            for (ptrdiff_t row = 0; row < n; row += TILE_ROWS) {
                /* Each tile of rows prefetches another strip of the next columns. */
                const ptrdiff_t next = TILE_COLUMNS + row / TILE_ROWS * STRIP % TILE_COLUMNS;
                const float *ahead = next < width ? entry(matrix, first, column + next) : from;
                float *to = out + row * matrix.n_columns + column;
                const float *left = rows + row * matrix.n_rows + first;
                /* A constant number of rows lets the compiler unroll add_tile. */
#define ADD_IF(count) \
    if (count < TILE_ROWS && n - row == count) add_tile(to, left, count, depth, width, matrix, from, ahead)
                ADD_IF(1);
                else ADD_IF(2);
                else ADD_IF(3);
                else ADD_IF(4);
                else ADD_IF(5);
                else add_tile(to, left, TILE_ROWS, depth, width, matrix, from, ahead);
#undef ADD_IF
            }
        }
    }
}

#endif
