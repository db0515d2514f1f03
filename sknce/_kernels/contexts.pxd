from libc.stdint cimport int64_t


cdef inline Py_ssize_t document_at(
    const int64_t[::1] offsets, int64_t position
) noexcept nogil:
    # Find by bisection the document that holds a position. A document has a position
    # for each token and one for its end, so document d starts at offsets[d] + d.
    cdef Py_ssize_t low = 0, high = offsets.shape[0] - 1, middle
    while high - low > 1:
        middle = (low + high) // 2
        if offsets[middle] + middle <= position:
            low = middle
        else:
            high = middle
    return low
