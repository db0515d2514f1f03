#include "sentence.h"

#include "tiles.h"
#include "vector.h"

/* For each of n words, the vectors of the words before it, and their decayed sum. */
void KERNEL(window_inputs)(float *out, WindowModel model, const int32_t *words, ptrdiff_t n) {
    const ptrdiff_t width = model.width;
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t back = 0; back < model.context_size; back++, out += width) {
            const int32_t word = back < i ? words[i - 1 - back] : model.end;
            memcpy(out, model.vectors + word * width, width * sizeof(float));
        }
        if (!model.history_size) continue;
        for (ptrdiff_t at = 0; at < width; at += LANES) {
            vec sum = splat(0);
            for (ptrdiff_t back = 0; back < model.history_size && back < i; back++)
                sum += load_some(model.vectors + words[i - 1 - back] * width + at, width - at, 0) *
                       model.history[back];
            store_some(out + at, width - at, sum);
        }
        out += width;
    }
}

/* out = rows @ weights + bias, followed by ReLU if the layer is a hidden one. */
void KERNEL(dense_layer)(float *out, const float *rows, ptrdiff_t n, Strips weights,
                         const float *bias, int is_hidden) {
    const ptrdiff_t width = weights.n_columns, size = n * width;
    for (ptrdiff_t i = 0; i < n; i++) memcpy(out + i * width, bias, width * sizeof(float));
    add_product(out, rows, n, weights);
    for (ptrdiff_t at = 0; is_hidden && at < size; at += LANES)
        store_some(out + at, size - at, positive_part(load_some(out + at, size - at, 0)));
}

/* The score of each word, given its context vector. */
void KERNEL(word_scores)(double *out, WindowModel model, const float *contexts,
                         const int32_t *words, ptrdiff_t n) {
    const ptrdiff_t width = model.width;
    for (ptrdiff_t i = 0; i < n; i++) {
        vec sum = splat(0);
        for (ptrdiff_t at = 0; at < width; at += LANES)
            sum += load_some(contexts + i * width + at, width - at, 0) *
                   load_some(model.vectors + words[i] * width + at, width - at, 0);
        out[i] = sum_lanes(sum) + model.bias[words[i]];
    }
}
