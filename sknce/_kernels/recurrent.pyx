"""An LSTM layer's passes through time. recurrent.h describes the layout of the rows."""

from libc.stdint cimport int64_t

from sknce._kernels.simd cimport level

import numpy as np

cdef extern from "strips.h" nogil:
    enum:
        STRIP, PANEL

    ctypedef struct Strips:
        const float* values
        ptrdiff_t n_rows, n_columns

cdef extern from "recurrent.h" nogil:
    ctypedef struct Sequences:
        const int64_t* sizes
        ptrdiff_t n_steps, width
        float* gates
        float* cells

    void (*lstm_forward[3])(Sequences, float*, const float*, Strips) noexcept
    void (*lstm_backward[3])(Sequences, float*, float*, Strips) noexcept


def to_strips(matrix):
    """Return a copy of `matrix` in the layout that strips.h describes."""
    n_rows, n_columns = matrix.shape
    if n_columns % PANEL:
        matrix = np.pad(matrix, [(0, 0), (0, PANEL - n_columns % PANEL)])
    # Vector loads are faster from an address that starts a cache line.
    memory = np.empty(matrix.size + STRIP, dtype=np.float32)
    start = -memory.ctypes.data // 4 % STRIP
    strips = memory[start : start + matrix.size].reshape(-1, n_rows, STRIP)
    if matrix.flags.c_contiguous:  # NumPy copies whole items much faster than floats.
        item = np.dtype((np.void, 4 * STRIP))
        strips.view(item)[..., 0] = matrix.astype(np.float32, copy=False).view(item).T
    else:
        strips[...] = matrix.reshape(n_rows, -1, STRIP).transpose(1, 0, 2)
    return strips


def forward(
    const int64_t[::1] sizes,        # (n_steps,), never rising; their sum is n
    float[:, ::1] gates,             # (n, 4 width): in, the products; out, the gates
    float[:, ::1] cells,             # (sizes[0] + n, width): the first sizes[0] are in
    float[:, ::1] outputs,           # like `cells`
    const float[::1] bias,           # (4 width,)
    const float[:, :, ::1] weights,  # to_strips of the (width, 4 width) matrix
):
    """Run the layer over all steps."""
    cdef Sequences run = Sequences(
        &sizes[0], sizes.shape[0], cells.shape[1], &gates[0, 0], &cells[0, 0]
    )
    cdef Strips matrix = Strips(&weights[0, 0, 0], run.width, gates.shape[1])
    with nogil:
        lstm_forward[level()](run, &outputs[0, 0], &bias[0], matrix)


def backward(
    const int64_t[::1] sizes,           # as in `forward`
    float[:, ::1] gates,                # from `forward`, overwritten
    float[:, ::1] cells,                # from `forward`
    float[:, ::1] d_outputs,            # (n, width), overwritten
    const float[:, :, ::1] transposed,  # to_strips of the transposed matrix
):
    """Turn `gates` into the loss's derivatives by the sums that went into them."""
    cdef Sequences run = Sequences(
        &sizes[0], sizes.shape[0], cells.shape[1], &gates[0, 0], &cells[0, 0]
    )
    cdef Strips matrix = Strips(&transposed[0, 0, 0], gates.shape[1], run.width)
    cdef float[:, ::1] d_cells = np.zeros((sizes[0], run.width), dtype=np.float32)
    with nogil:
        lstm_backward[level()](run, &d_outputs[0, 0], &d_cells[0, 0], matrix)
