"""Skip-gram and CBOW training on a stretch of text; ``window.c`` has the arithmetic."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from sknce._kernels.documents cimport are_documents
from sknce._kernels.simd cimport level

import numpy as np


cdef extern from "window.h":
    enum: BLOCK_LIMIT "MAX_BLOCK_INPUTS"
    enum: GROUP_LIMIT "MAX_GROUP"
    enum: SCRATCH_ROWS

    ctypedef struct row_table:
        float *shared
        float *private_rows
        Py_ssize_t n_private
        Py_ssize_t width

    ctypedef struct window_model:
        row_table inputs
        row_table outputs
        float *scratch
        const uint32_t *threshold
        const int32_t *alias
        uint32_t n_tokens
        const float *rates
        int64_t k
        int64_t window
        int group_size
        int block_inputs
        int is_cbow
        float offset
        float offset_rate
        const uint8_t *cancelled

    ctypedef struct window_span:
        const int32_t *tokens
        const int64_t *offsets
        int64_t start
        int64_t stop

    ctypedef struct window_loss:
        double loss
        int64_t count

    int (*vector_lanes[3])() noexcept nogil
    window_loss (*train_windows[3])(
        window_model *, window_span, float, uint64_t
    ) noexcept nogil
    void (*merge_rows[3])(row_table, float *, const float *) noexcept nogil

MAX_BLOCK_INPUTS = BLOCK_LIMIT
MAX_GROUP = GROUP_LIMIT


def padded_width(n_components):
    """Round a row's length up to whole vectors."""
    lanes = vector_lanes[level()]()
    return -(-n_components // lanes) * lanes


def aligned_zeros(n_rows, width):
    """Return a float32 matrix that starts on a cache line."""
    flat = np.zeros(n_rows * width + 16, dtype=np.float32)
    skip = -flat.ctypes.data % 64 // 4
    return flat[skip:skip + n_rows * width].reshape(n_rows, width)


cdef class Rows:
    """One thread's view of a padded matrix, with its own copy of the first rows.

    There is a private row for each of `scales`: the share of its change that `merge`
    passes on.
    """

    cdef row_table table
    cdef int level
    cdef float[:, ::1] shared, previous
    cdef const float[::1] scales
    cdef readonly object private_rows

    def __init__(self, float[:, ::1] shared not None, scales=()):
        cdef Py_ssize_t width = shared.shape[1]
        if not shared.size or width != padded_width(width):
            raise ValueError("The matrix must have rows of whole vectors.")
        self.level = level()
        self.shared = shared
        self.scales = np.array(scales, dtype=np.float32)
        n_private = min(self.scales.shape[0], shared.shape[0])
        self.private_rows = aligned_zeros(n_private, width)
        self.private_rows[:] = np.asarray(shared)[:n_private]
        self.previous = aligned_zeros(n_private, width)
        np.copyto(np.asarray(self.previous), self.private_rows)
        cdef float[:, ::1] own = self.private_rows
        self.table = row_table(&shared[0, 0], &own[0, 0], n_private, width)

    def merge(self):
        """Add this thread's changes to the shared rows, and take over the others'."""
        with nogil:
            merge_rows[self.level](self.table, &self.previous[0, 0], &self.scales[0])


cdef class WindowKernel:
    """Trains `inputs` and `outputs` in place, for one thread.

    `window` is the greatest reach, or 0 for the whole document. At most
    `group_size` windows, and `block_inputs` of their context words, share their noise
    words and one update. `offset` is added to every score, and learned at
    `offset_rate` times the learning rate. In skip-gram, `rates` multiply the learning
    rate of each word's two rows. Another thread ends a call of `train` by setting
    ``cancelled[0]``.
    """

    cdef window_model model
    cdef readonly Rows inputs, outputs
    cdef const uint32_t[::1] threshold
    cdef const int32_t[::1] alias
    cdef const float[::1] rates
    cdef float[:, ::1] scratch
    cdef const uint8_t[::1] cancelled

    def __init__(
        self,
        Rows inputs not None,
        Rows outputs not None,
        const uint32_t[::1] threshold not None,
        const int32_t[::1] alias not None,
        *,
        int64_t k,
        int32_t window,
        int group_size,
        int block_inputs,
        bint is_cbow,
        float offset_rate=0,
        const float[::1] rates=None,
        const uint8_t[::1] cancelled not None=b"\0",
    ):
        shape = np.shape(inputs.shared)
        if not (
            shape == np.shape(outputs.shared)
            and inputs.level == outputs.level
            and shape[0] == threshold.shape[0] == alias.shape[0]
            and 0 <= np.min(alias) <= np.max(alias) < shape[0]
        ):
            raise ValueError("The matrices and the alias table do not match.")
        if not (
            k > 0
            and window >= 0
            and 0 < group_size <= GROUP_LIMIT
            and 0 < block_inputs <= BLOCK_LIMIT
        ):
            raise ValueError("k, window, group_size or block_inputs is out of range.")
        self.inputs, self.outputs = inputs, outputs
        self.threshold, self.alias = threshold, alias
        self.scratch = aligned_zeros(SCRATCH_ROWS, shape[1])
        self.model.inputs = inputs.table
        self.model.outputs = outputs.table
        self.model.scratch = &self.scratch[0, 0]
        self.model.threshold = &threshold[0]
        self.model.alias = &alias[0]
        self.model.n_tokens = shape[0]
        self.rates = rates
        self.model.rates = NULL
        if rates is not None:
            if is_cbow or rates.shape[0] != shape[0]:
                raise ValueError("rates are for skip-gram, one for each row.")
            self.model.rates = &rates[0]
        self.model.k = k
        self.model.window = window
        self.model.group_size = group_size
        self.model.block_inputs = block_inputs
        self.model.is_cbow = is_cbow
        self.model.offset_rate = offset_rate
        self.cancelled = cancelled
        self.model.cancelled = &cancelled[0]

    @property
    def offset(self):
        return self.model.offset

    @offset.setter
    def offset(self, float value):
        self.model.offset = value

    def merge(self):
        """Merge the private rows of both matrices."""
        self.inputs.merge()
        self.outputs.merge()

    def train(self, span, float learning_rate, uint64_t seed):
        """Train on the centres of a span; return the summed loss and its count.

        `span` is ``(tokens, offsets, start, stop)``: documents of row indices, and
        the range of positions that are centres.
        """
        cdef const int32_t[::1] tokens
        cdef const int64_t[::1] offsets
        cdef int64_t start, stop
        tokens, offsets, start, stop = span
        cdef window_loss total
        cdef bint is_valid
        with nogil:
            is_valid = (
                0 <= start <= stop <= tokens.shape[0]
                and are_documents(tokens, offsets, self.model.n_tokens)
            )
            if is_valid:
                total = train_windows[self.inputs.level](
                    &self.model,
                    window_span(&tokens[0], &offsets[0], start, stop),
                    learning_rate,
                    seed,
                )
        if not is_valid:
            raise ValueError("The span has a token or a position out of range.")
        return total.loss, total.count
