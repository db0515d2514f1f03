"""Many Gaussians at once, one column after another, in double precision.

Gaussian k sees the rows after the map of its family, whose number is ``families[k]``.
"""

from libc.math cimport M_PI, M_SQRT1_2, erfc, expm1, fabs, isnan, log, sqrt
from libc.stdint cimport int64_t

import numpy as np

cdef extern from "gaps.h" nogil:
    void allow_for_gaps(
        ptrdiff_t d, const double* slopes, ptrdiff_t stride, const double* deviations,
        const double* values, double* centre, double* spread, int is_two_way,
        double* room,
    )

cdef double LOG_ROOT_TAU = log(2 * M_PI) / 2


def condition(
    const double[:, ::1] means,       # (size, d)
    const double[:, :, ::1] slopes,   # (size, d, d), on the earlier columns
    const double[:, ::1] deviations,  # (size, d)
    const int64_t[::1] families,      # (size,)
    const double[:, :, :] mapped,     # (n_families, n, d), with NaN for a gap
    bint is_two_way=False,
):
    """Return the cells' means and deviations, each of shape (d, n, size).

    They are given the known cells before them or, for a gap if `is_two_way`, all.
    """
    cdef Py_ssize_t size = means.shape[0], d = means.shape[1], n = mapped.shape[1]
    shapes = np.shape(slopes), np.shape(deviations), families.shape[0], mapped.shape[2]
    if shapes != ((size, d, d), (size, d), size, d) or not (
        0 <= np.min(families) <= np.max(families) < mapped.shape[0]
    ):
        raise ValueError("The Gaussians do not fit each other, or the rows.")
    result = np.empty((2, d, n, size))
    cdef double[:, :, :, ::1] out = result
    cdef double[::1] work = np.empty(d * (d + 8) + 1)
    cdef double* values = &work[0]
    cdef double* known = values + d
    cdef double* centre = known + d
    cdef double* spread = centre + d
    cdef Py_ssize_t row, k, i, j
    cdef double total
    with nogil:
        for k in range(size if d else 0):
            for row in range(n):
                for j in range(d):
                    values[j] = mapped[families[k], row, j] - means[k, j]
                    known[j] = 0 if isnan(values[j]) else values[j]
                    total = 0
                    for i in range(j):
                        total += slopes[k, j, i] * known[i]
                    centre[j] = total
                allow_for_gaps(
                    d, &slopes[k, 0, 0], d, &deviations[k, 0], values, centre, spread,
                    is_two_way, spread + d,
                )
                for j in range(d):
                    out[0, j, row, k] = centre[j] + means[k, j]
                    out[1, j, row, k] = spread[j]
    return result


cdef inline double log_tail(double x) noexcept nogil:
    """The log of the standard normal probability below x."""
    cdef double small = 1 / (x * x)
    if x > -30:
        return log(erfc(-x * M_SQRT1_2) / 2)
    return -x * x / 2 - LOG_ROOT_TAU + log(sqrt(small) * (1 - small * (1 - 3 * small)))


cdef inline double log_mean_density(double middle, double width) noexcept nogil:
    """The log of the standard normal's mean density over an interval."""
    cdef double square = middle * middle, w2 = width * width, top, bottom
    if width * (1 + fabs(middle)) < 0.5 or width < 1e-7:
        w2 = w2 if width >= 1e-7 else 0
        return -square / 2 - LOG_ROOT_TAU + w2 * (
            (square - 1) / 24 - w2 * (square * (square + 4) - 2) / 2880
        )
    top, bottom = width / 2 - fabs(middle), -width / 2 - fabs(middle)
    if top > -30:
        return log((erfc(-top * M_SQRT1_2) - erfc(-bottom * M_SQRT1_2)) / (2 * width))
    return log_tail(top) + log(-expm1(-width * fabs(middle)) / width)


def log_cells(
    const double[:, :, :] cells,    # (3, n_families, n): middles, widths, log-slopes
    const int64_t[:, :] families,   # (n, size), like the next three
    const double[:, :] means,
    const double[:, :] deviations,
    const double[:, :] log_deviations,
):
    """Return the log of each Gaussian's mean density over each row's mapped interval.

    The caller checks the numbers of the families.
    """
    cdef Py_ssize_t row, k, f, n = means.shape[0], size = means.shape[1]
    if (cells.shape[0], cells.shape[2]) != (3, n) or not (
        np.shape(families) == np.shape(deviations) == np.shape(log_deviations)
        == (n, size)
    ):
        raise ValueError("The Gaussians do not fit each other, or the rows.")
    result = np.empty((n, size))
    cdef double[:, ::1] out = result
    cdef double precision
    with nogil:
        for row in range(n):
            for k in range(size):
                f, precision = families[row, k], 1 / deviations[row, k]
                out[row, k] = cells[2, f, row] - log_deviations[row, k]
                out[row, k] += log_mean_density(
                    (cells[0, f, row] - means[row, k]) * precision,
                    cells[1, f, row] * precision,
                )
    return result
