"""What a dense layer does besides its matrix product."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint32_t

from sknce._kernels.simd cimport level

cdef extern from "layers.h" nogil:
    enum:
        IDENTITY, RELU, SILU

    ctypedef struct Dropout:
        double rate
        uint32_t seed

    void (*activate_rows[3])(
        float*, const float*, float*, ptrdiff_t, ptrdiff_t, int, Dropout
    ) noexcept
    void activate_rows_float64(
        double*, const double*, double*, ptrdiff_t, ptrdiff_t, int, Dropout
    )
    void (*combine_row[3])(
        float*, const float*, const int32_t*, const float*, ptrdiff_t, ptrdiff_t
    ) noexcept
    void combine_row_float64(
        double*, const double*, const int32_t*, const double*, ptrdiff_t, ptrdiff_t
    )

cdef dict ACTIVATIONS = {"identity": IDENTITY, "relu": RELU, "silu": SILU}


def activate(
    floating[:, ::1] values,   # (n, width), updated
    const floating[::1] bias,  # (width,) or None
    floating[:, ::1] slopes,   # (n, width) or None, out
    str activation,
    double dropout=0,
    uint32_t seed=0,
):
    """Add a bias, activate and drop out in place; `slopes` gets the derivative."""
    cdef int kind = ACTIVATIONS[activation]
    cdef Dropout drop = Dropout(dropout, seed)
    cdef Py_ssize_t n = values.shape[0], width = values.shape[1]
    cdef const floating* offsets = NULL
    cdef floating* out = NULL
    if bias is not None:
        offsets = &bias[0]
    if slopes is not None:
        out = &slopes[0, 0]
    with nogil:
        if floating is float:
            activate_rows[level()](&values[0, 0], offsets, out, n, width, kind, drop)
        else:
            activate_rows_float64(&values[0, 0], offsets, out, n, width, kind, drop)


def combine_rows(
    const int64_t[::1] indptr,     # (n + 1,)
    const int32_t[::1] indices,    # (n_entries,)
    const floating[::1] weights,   # (n_entries,)
    const floating[:, ::1] table,  # (n_table_rows, width)
    floating[:, ::1] out,          # (n, width), out
):
    """Multiply a CSR matrix by `table`."""
    cdef Py_ssize_t i, at, n, width = table.shape[1]
    with nogil:
        for i in range(out.shape[0]):
            at = indptr[i]
            n = indptr[i + 1] - at
            if floating is float:
                combine_row[level()](
                    &out[i, 0], &table[0, 0], &indices[at], &weights[at], n, width
                )
            else:
                combine_row_float64(
                    &out[i, 0], &table[0, 0], &indices[at], &weights[at], n, width
                )
