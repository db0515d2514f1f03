from libc.stdint cimport int32_t, int64_t, uint32_t


cdef inline bint are_documents(
    const int32_t[::1] tokens, const int64_t[::1] offsets, uint32_t n_tokens
) noexcept nogil:
    """Tell whether `offsets` divide up `tokens`, and each is an index below n."""
    cdef Py_ssize_t i, last = offsets.shape[0] - 1
    cdef int n_faults = 0
    if last < 0 or offsets[0] != 0 or offsets[last] != tokens.shape[0]:
        return False
    for i in range(last):
        n_faults |= offsets[i] > offsets[i + 1]
    for i in range(tokens.shape[0]):
        n_faults |= <uint32_t>tokens[i] >= n_tokens
    return n_faults == 0
