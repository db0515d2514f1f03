/* Products of lines (see table.h) with matrices whose rows have rising lengths.
 *
 * BLAS would multiply the zeros too, and would repack the weights on every call.
 */
#include "table.h"
#include "vector.h"

#define LINE(lines, i) ((lines) + (i) * CHUNK)
#define EACH_VECTOR(v) for (int v = 0; v < CHUNK; v += LANES)

/* The result is summed in registers, in tiles of TALL rows by two vectors. */
enum { TALL = LANES == 16 ? 8 : 6 };

typedef struct {
    float *values;
    ptrdiff_t n_rows, stride;
    const int64_t *counts;
} Ragged;

/* c += a b, where entry (i, k) of a is a[i * a_row + k * a_step]. */
typedef struct {
    float *c;
    const float *a, *b;
    ptrdiff_t c_row, a_row, a_step, b_row, depth;
} Product;

INLINE void add_tile(Product p, ptrdiff_t column, int n_rows, int n_vectors) {
    vec sums[TALL][2];
    for (int i = 0; i < n_rows; i++)
        for (int j = 0; j < n_vectors; j++) sums[i][j] = load(p.c + i * p.c_row + column + j * LANES);
    for (ptrdiff_t k = 0; k < p.depth; k++) {
        vec b[2];
        for (int j = 0; j < n_vectors; j++) b[j] = load(p.b + k * p.b_row + column + j * LANES);
        for (int i = 0; i < n_rows; i++)
            for (int j = 0; j < n_vectors; j++) sums[i][j] += b[j] * p.a[i * p.a_row + k * p.a_step];
    }
    for (int i = 0; i < n_rows; i++)
        for (int j = 0; j < n_vectors; j++) store(p.c + i * p.c_row + column + j * LANES, sums[i][j]);
}

INLINE void add_band(Product p, int n_rows, ptrdiff_t width) {
    ptrdiff_t column = 0;
    for (; column + LANES < width; column += 2 * LANES) add_tile(p, column, n_rows, 2);
    if (column < width) add_tile(p, column, n_rows, 1);
}

/* The height of the next band, when `left` rows remain. */
INLINE int band(ptrdiff_t left) { return left >= TALL ? TALL : left >= 4 ? 4 : left >= 2 ? 2 : 1; }

/* A constant height lets the compiler keep the sums in registers. */
INLINE void add_product(Product p, int n_rows, ptrdiff_t width) {
    if (n_rows == TALL) add_band(p, TALL, width);
    else if (n_rows == 4) add_band(p, 4, width);
    else if (n_rows == 2) add_band(p, 2, width);
    else add_band(p, 1, width);
}

/* out += matrix inputs, for the matrix's rows from `start` to before `stop`. */
static void add_forward(float *out, Ragged m, const float *inputs, ptrdiff_t start, ptrdiff_t stop) {
    for (ptrdiff_t i = start, n; i < stop; i += n) {
        n = band(stop - i);
        add_product((Product){LINE(out, i), m.values + i * m.stride, inputs, CHUNK, m.stride, 1,
                              CHUNK, m.counts[i + n - 1]}, (int)n, CHUNK);
    }
}

/* out += transposed(matrix) deltas. */
static void add_backward(float *out, Ragged m, const float *deltas) {
    const ptrdiff_t width = m.n_rows ? m.counts[m.n_rows - 1] : 0;
    for (ptrdiff_t i = 0, first = 0, n; i < width; i += n) {
        n = band(width - i);
        while (m.counts[first] <= i) first++;
        add_product((Product){LINE(out, i), m.values + first * m.stride + i, LINE(deltas, first),
                              CHUNK, 1, m.stride, CHUNK, m.n_rows - first}, (int)n, CHUNK);
    }
}

/* matrix += deltas transposed(inputs), given the inputs as `turn` leaves them. What
 * this adds past the end of a row means nothing. */
static void add_outer(Ragged m, const float *deltas, const float *turned, ptrdiff_t n_inputs) {
    for (ptrdiff_t i = 0, n; i < m.n_rows; i += n) {
        n = band(m.n_rows - i);
        add_product((Product){m.values + i * m.stride, LINE(deltas, i), turned, m.stride, CHUNK, 1,
                              padded(n_inputs), CHUNK}, (int)n, m.counts[i + n - 1]);
    }
}

#if LANES > 1
#if LANES == 4
#define ZIP(h) h, h + 4, h + 1, h + 5
#elif LANES == 8
#define ZIP(h) h, h + 8, h + 1, h + 9, h + 2, h + 10, h + 3, h + 11
#else
#define ZIP(h) h, h + 16, h + 1, h + 17, h + 2, h + 18, h + 3, h + 19, \
               h + 4, h + 20, h + 5, h + 21, h + 6, h + 22, h + 7, h + 23
#endif
/* The lanes of a and b in turn, starting at lane h. */
#ifdef __clang__
#define INTERLEAVE(a, b, h) __builtin_shufflevector(a, b, ZIP(h))
#else
#define INTERLEAVE(a, b, h) __builtin_shuffle(a, b, (ivec){ZIP(h)})
#endif
#else
#define INTERLEAVE(a, b, h) (a)
#endif

/* Transpose n lines into CHUNK rows of padded(n) numbers. */
static void turn(float *out, const float *lines, ptrdiff_t n) {
    for (ptrdiff_t first = 0; first < n; first += LANES) EACH_VECTOR(v) {
        vec x[LANES], y[LANES + 1];
        for (int i = 0; i < LANES; i++) x[i] = load(LINE(lines, first + i) + v);
        for (int size = 1; size < LANES; size *= 2) {
            for (int i = 0; i < LANES / 2; i++) {
                y[2 * i] = INTERLEAVE(x[i], x[i + LANES / 2], 0);
                y[2 * i + 1] = INTERLEAVE(x[i], x[i + LANES / 2], LANES / 2);
            }
            for (int i = 0; i < LANES; i++) x[i] = y[i];
        }
        for (int i = 0; i < LANES; i++) store(out + (v + i) * padded(n) + first, x[i]);
    }
}

/* Add the sum of each of n lines to `out`. Both have room for padded(n). */
static void add_sums(float *out, const float *lines, ptrdiff_t n) {
    for (ptrdiff_t first = 0; first < n; first += LANES) {
        vec x[LANES];
        for (int i = 0; i < LANES; i++) {
            x[i] = splat(0);
            EACH_VECTOR(v) x[i] += load(LINE(lines, first + i) + v);
        }
        for (int half = LANES / 2; half; half /= 2)
            for (int i = 0; i < half; i++)
                x[i] = INTERLEAVE(x[i], x[i + half], 0) + INTERLEAVE(x[i], x[i + half], LANES / 2);
        store(out + first, load(out + first) + x[0]);
    }
}

INLINE void clear(float *lines, ptrdiff_t n) { memset(lines, 0, n * CHUNK * sizeof(float)); }

/* Fill each line from `start` to before `stop` with its own number. */
INLINE void spread_out(float *lines, const float *numbers, ptrdiff_t start, ptrdiff_t stop) {
    for (ptrdiff_t i = start; i < stop; i++) EACH_VECTOR(v) store(LINE(lines, i) + v, splat(numbers[i]));
}
