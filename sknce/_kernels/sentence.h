/* The feed-forward language model's whole forward pass, for one short document. */
#include "levels.h"
#include "strips.h"

typedef struct {
    const float *vectors, *bias; /* A row of `width`, and one value, for each token. */
    const float *history;
    ptrdiff_t width, context_size, history_size;
    int32_t end;
} WindowModel;

DECLARE_KERNEL(void, window_inputs,
               (float *out, WindowModel model, const int32_t *words, ptrdiff_t n));
DECLARE_KERNEL(void, dense_layer,
               (float *out, const float *rows, ptrdiff_t n, Strips weights, const float *bias,
                int is_hidden));
DECLARE_KERNEL(void, word_scores,
               (double *out, WindowModel model, const float *contexts, const int32_t *words,
                ptrdiff_t n));
