"""The feed-forward language model's scores of one short document, in a single call.

Built from NumPy calls, that work spends more time between them than in them.
"""

from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc

from sknce._kernels.simd cimport level

import numpy as np

cdef extern from "strips.h" nogil:
    ctypedef struct Strips:
        const float* values
        ptrdiff_t n_rows, n_columns

cdef extern from "sentence.h" nogil:
    ctypedef struct WindowModel:
        const float* vectors
        const float* bias
        const float* history
        ptrdiff_t width, context_size, history_size
        int32_t end

    void (*window_inputs[3])(float*, WindowModel, const int32_t*, ptrdiff_t) noexcept
    void (*dense_layer[3])(
        float*, const float*, ptrdiff_t, Strips, const float*, int
    ) noexcept
    void (*word_scores[3])(
        double*, WindowModel, const float*, const int32_t*, ptrdiff_t
    ) noexcept


def score(
    list words,                    # n indices, of which the last is the end token's
    const float[:, ::1] vectors,   # (n_tokens, width)
    const float[:, ::1] bias,      # (n_tokens, 1)
    Py_ssize_t context_size,
    const float[::1] history,      # the weights of the last word, the one before, ...
    list layers,                   # each layer: to_strips of its weights, and its bias
    Py_ssize_t widest,             # the most inputs or outputs of any layer
    double log_partition,
):
    """Return each word's score given those before it, minus `log_partition`."""
    cdef Py_ssize_t i, n = len(words)
    cdef const float[:, :, ::1] strips
    cdef const float[::1] offsets
    cdef Strips weights
    cdef bint is_hidden
    cdef WindowModel model = WindowModel(
        &vectors[0, 0], &bias[0, 0], &history[0],
        vectors.shape[1], context_size, history.shape[0], words[n - 1],
    )
    result = np.empty(n)
    cdef double[::1] out = result
    cdef int32_t* indices = <int32_t*>malloc(n * (4 + 2 * widest * sizeof(float)))
    if indices == NULL:
        raise MemoryError("There is no memory left to score a document.")
    cdef float* rows = <float*>(indices + n)
    cdef float* spare = rows + n * widest
    try:
        for i in range(n):
            indices[i] = words[i]
        window_inputs[level()](rows, model, indices, n)
        for i, (strips, offsets) in enumerate(layers):
            weights = Strips(&strips[0, 0, 0], strips.shape[1], offsets.shape[0])
            is_hidden = i + 1 < len(layers)
            with nogil:
                dense_layer[level()](spare, rows, n, weights, &offsets[0], is_hidden)
            rows, spare = spare, rows
        word_scores[level()](&out[0], model, rows, indices, n)
    finally:
        free(indices)
    for i in range(n):
        out[i] -= log_partition
    return result
