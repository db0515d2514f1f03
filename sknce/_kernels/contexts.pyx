"""The context of each prediction in a corpus, as rows of a sparse matrix."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def gather(
    const int32_t[::1] ids,        # (n_tokens,)
    const int64_t[::1] offsets,    # (n_documents + 1,)
    const int32_t[::1] lookup,     # (n_ids + 1,): each id's word, then that of "</s>"
    const int64_t[::1] positions,  # (n,), each below n_tokens + n_documents
    Py_ssize_t context_size,
    const float[::1] history,      # the weights of the last word, the one before, ...
):
    """Return the contexts as CSR `indptr, indices, weights`, and the ids to predict.

    Each position has a row for each of its last `context_size` words, nearest first,
    then one for the weighted history, if any. "</s>" stands in for words before the
    start of a document. At the end of a document, the id to predict is -1.
    """
    cdef Py_ssize_t n = positions.shape[0], n_history = history.shape[0]
    cdef int32_t end_word = lookup[lookup.shape[0] - 1]
    arrays = (
        np.zeros(n * (context_size + (n_history > 0)) + 1, dtype=np.int64),
        np.empty(n * (context_size + n_history), dtype=np.int32),
        np.empty(n * (context_size + n_history), dtype=np.float32),
        np.empty(n, dtype=np.int32),
    )
    cdef int64_t[::1] indptr = arrays[0]
    cdef int32_t[::1] indices = arrays[1], targets = arrays[3]
    cdef float[::1] weights = arrays[2]
    cdef Py_ssize_t i, back, document, at, n_before, entry = 0, row = 0
    with nogil:
        for i in range(n):
            document = document_at(offsets, positions[i])
            at = positions[i] - document
            n_before = at - offsets[document]
            targets[i] = ids[at] if at < offsets[document + 1] else -1
            for back in range(context_size):
                indices[entry] = (
                    lookup[ids[at - 1 - back]] if back < n_before else end_word
                )
                weights[entry] = 1
                entry += 1
                row += 1
                indptr[row] = entry
            if n_history:
                for back in range(min(n_history, n_before)):
                    indices[entry] = lookup[ids[at - 1 - back]]
                    weights[entry] = history[back]
                    entry += 1
                row += 1
                indptr[row] = entry
    return arrays[0], arrays[1][:entry], arrays[2][:entry], arrays[3]
