"""Finding many unsorted numbers among a few rising ones.

NumPy's search branches on each comparison, and half of those branches are mispredicted.
This one has no branches, and works on several numbers side by side.
"""

import numpy as np

cdef enum:
    AT_ONCE = 16


cdef void search(
    const double[::1] edges, const double[::1] x, Py_ssize_t[::1] counts
) noexcept nogil:
    cdef Py_ssize_t block, i, size, half
    for block in range((x.shape[0] + AT_ONCE - 1) // AT_ONCE):
        size = edges.shape[0] + 1
        while size > 1:
            half = size // 2
            for i in range(block * AT_ONCE, min((block + 1) * AT_ONCE, x.shape[0])):
                counts[i] += half * (edges[counts[i] + half - 1] <= x[i])
            size -= half


cdef flat(x):
    return np.ascontiguousarray(x, dtype=np.float64).reshape(-1)


def locate(edges, x):
    """Return how many of the rising `edges` are at most each of `x`: 0 for NaN."""
    cdef const double[::1] rising = flat(edges), numbers = flat(x)
    cdef Py_ssize_t[::1] counts = np.zeros(numbers.shape[0], dtype=np.intp)
    with nogil:
        search(rising, numbers, counts)
    return np.asarray(counts).reshape(np.shape(x))


def interpolate(knots, values, x):
    """Return what ``np.interp(x, knots, values)`` does, and the piece of each of `x`.

    There are at least two `knots`, and they rise.
    """
    cdef const double[::1] at = flat(knots), heights = flat(values), numbers = flat(x)
    if not 2 <= at.shape[0] == heights.shape[0]:
        raise ValueError("There must be a value for each of two or more knots.")
    cdef Py_ssize_t[::1] pieces = np.zeros(numbers.shape[0], dtype=np.intp)
    cdef double[::1] out = np.empty(numbers.shape[0])
    cdef Py_ssize_t i, p, last = at.shape[0] - 1
    cdef double share
    with nogil:
        search(at[1:last], numbers, pieces)
        for i in range(numbers.shape[0]):
            p = pieces[i]
            share = (numbers[i] - at[p]) / (at[p + 1] - at[p])
            share = 0 if share < 0 else 1 if share > 1 else share
            out[i] = heights[p] + share * (heights[p + 1] - heights[p])
    return np.asarray(out).reshape(np.shape(x)), np.asarray(pieces).reshape(np.shape(x))
