/* Stochastic gradient descent on windows of tokens: skip-gram and CBOW. */
#ifndef SKNCE_WINDOW_H
#define SKNCE_WINDOW_H

#include "levels.h"

/* The most input rows and output rows that are updated together. */
#define MAX_BLOCK_INPUTS 16
#define MAX_BLOCK_OUTPUTS 6
/* The most neighbouring windows that share their noise words. */
#define MAX_GROUP 3
#define SCRATCH_ROWS (2 * MAX_GROUP + 2)

/* A matrix whose first `n_private` rows are read from the thread's own copy. */
typedef struct {
    float *shared, *private_rows;
    ptrdiff_t n_private;
    ptrdiff_t width; /* a multiple of the vector width */
} row_table;

typedef struct {
    row_table inputs, outputs;
    float *scratch; /* room for SCRATCH_ROWS rows */

    const uint32_t *threshold; /* the noise's alias table */
    const int32_t *alias;
    uint32_t n_tokens;

    const float *rates; /* each word's share of the learning rate, or NULL; skip-gram only */
    int64_t k;
    int64_t window; /* 0 for the whole document */
    int group_size, block_inputs;
    int is_cbow;

    float offset;      /* added to every score; updated */
    float offset_rate; /* its learning rate, relative to that of the rows */

    const volatile uint8_t *cancelled; /* set by another thread to end the call */
} window_model;

/* Documents of token indices, of which positions start to stop are centres. */
typedef struct {
    const int32_t *tokens;
    const int64_t *offsets;
    int64_t start, stop;
    const int32_t *input_rows; /* the input row of each token, or NULL for its index */
} window_span;

/* Word i's vector is the sum of weights[j] times row rows[j] of `table`, for j from
 * starts[i] to starts[i + 1]. A word's weights add up to 1. */
typedef struct {
    float *table;
    ptrdiff_t width;
    const int64_t *starts;
    const int32_t *rows;
    const float *weights;
} composition;

typedef struct {
    double loss;
    int64_t count;
} window_loss;

DECLARE_KERNEL(int, vector_lanes, (void));
DECLARE_KERNEL(window_loss, train_windows,
               (window_model *model, window_span span, float learning_rate, uint64_t seed));
DECLARE_KERNEL(void, merge_rows, (row_table table, float *previous, float damping));
DECLARE_KERNEL(void, compose_rows,
               (composition parts, const int32_t *words, ptrdiff_t n, float *out));
DECLARE_KERNEL(void, scatter_rows,
               (composition parts, const int32_t *words, ptrdiff_t n, const float *before,
                float *after, float *scratch, float damping));

#endif
