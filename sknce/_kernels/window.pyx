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
        const int32_t *input_rows

    ctypedef struct composition:
        float *table
        Py_ssize_t width
        const int64_t *starts
        const int32_t *rows
        const float *weights

    ctypedef struct window_loss:
        double loss
        int64_t count

    int (*vector_lanes[3])() noexcept nogil
    window_loss (*train_windows[3])(
        window_model *, window_span, float, uint64_t
    ) noexcept nogil
    void (*merge_rows[3])(row_table, float *, float) noexcept nogil
    void (*compose_rows[3])(
        composition, const int32_t *, Py_ssize_t, float *
    ) noexcept nogil
    void (*scatter_rows[3])(
        composition, const int32_t *, Py_ssize_t, const float *, float *, float *, float
    ) noexcept nogil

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

    `damping` is the share by which `merge` discounts a change that another thread has
    already made.
    """

    cdef row_table table
    cdef int level
    cdef float[:, ::1] shared, previous
    cdef Py_ssize_t n_words
    cdef float damping
    cdef readonly object private_rows

    def __init__(
        self, float[:, ::1] shared not None, size_t n_private=0, float damping=1
    ):
        cdef Py_ssize_t width = shared.shape[1]
        if not shared.size or width != padded_width(width):
            raise ValueError("The matrix must have rows of whole vectors.")
        self.level = level()
        self.shared = shared
        self.n_words, self.damping = shared.shape[0], damping
        n_private = min(n_private, <size_t>shared.shape[0])
        self.private_rows = aligned_zeros(n_private, width)
        self.private_rows[:] = np.asarray(shared)[:n_private]
        self.previous = aligned_zeros(n_private, width)
        np.copyto(np.asarray(self.previous), self.private_rows)
        cdef float[:, ::1] own = self.private_rows
        self.table = row_table(&shared[0, 0], &own[0, 0], n_private, width)

    def merge(self):
        """Add this thread's changes to the shared rows, and take over the others'."""
        with nogil:
            self.merge_rows()

    cdef void merge_rows(self) noexcept nogil:
        merge_rows[self.level](self.table, &self.previous[0, 0], self.damping)


cdef class ComposedRows(Rows):
    """One thread's view of word vectors that are weighted means of rows of `shared`.

    `weights` is a CSR matrix of words by rows. For each span, `compose` makes the
    vectors of its distinct words, the kernel trains those, and `scatter` hands their
    changes back. So a word costs no more for occurring again in a span.
    """

    cdef composition parts
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] rows, words
    cdef const float[::1] weights
    cdef float[:, ::1] before, after

    def __init__(self, shared, weights, damping=1):
        Rows.__init__(self, shared, 0, damping)
        self.starts = weights.indptr.astype(np.int64, copy=False)
        self.rows = weights.indices.astype(np.int32, copy=False)
        self.weights = weights.data
        if not (
            are_documents(self.rows, self.starts, self.shared.shape[0])
            and self.weights.shape[0] == self.rows.shape[0]
        ):
            raise ValueError("The weights do not match the matrix.")
        self.n_words = self.starts.shape[0] - 1
        self.parts.table, self.parts.width = self.table.shared, self.table.width
        self.parts.starts, self.parts.rows = &self.starts[0], &self.rows[0]
        self.parts.weights = &self.weights[0]

    cdef object compose(self, tokens):
        """Point `table` at the vectors of these tokens; return the row of each."""
        self.words, rows = np.unique(tokens, return_inverse=True)
        cdef Py_ssize_t n = self.words.shape[0]
        after = aligned_zeros(n + 1, self.parts.width)  # The last row is scratch space.
        self.after = after
        self.table.shared = &self.after[0, 0]
        with nogil:
            compose_rows[self.level](self.parts, &self.words[0], n, self.table.shared)
        self.before = after.copy()
        return rows.astype(np.int32)

    cdef void scatter(self) noexcept nogil:
        cdef Py_ssize_t n = self.words.shape[0]
        scatter_rows[self.level](
            self.parts,
            &self.words[0],
            n,
            &self.before[0, 0],
            &self.after[0, 0],
            &self.after[n, 0],
            self.damping,
        )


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
        shape = inputs.n_words, inputs.table.width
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

    def train(self, span, float learning_rate, uint64_t seed, int n_merges=1):
        """Train on the centres of a span; return the summed loss and its count.

        `span` is ``(tokens, offsets, start, stop)``: documents of row indices, and
        the range of positions that are centres. That range is trained in `n_merges`
        parts, and the private rows are merged after each.
        """
        cdef const int32_t[::1] tokens
        cdef const int64_t[::1] offsets
        cdef int64_t start, stop
        tokens, offsets, start, stop = span
        cdef bint is_valid
        with nogil:
            is_valid = (
                0 <= start <= stop <= tokens.shape[0]
                and are_documents(tokens, offsets, self.model.n_tokens)
            )
        if not is_valid:
            raise ValueError("The span has a token or a position out of range.")
        cdef window_span text = window_span(&tokens[0], &offsets[0], start, stop, NULL)
        cdef const int32_t[::1] input_rows
        cdef ComposedRows composed = None
        if isinstance(self.inputs, ComposedRows) and start < stop:
            composed = self.inputs
            input_rows = composed.compose(np.asarray(tokens))
            text.input_rows = &input_rows[0]
        self.model.inputs = self.inputs.table
        cdef window_loss part, total = window_loss(0, 0)
        cdef int i
        with nogil:
            for i in range(n_merges):
                text.start = start + (stop - start) * i // n_merges
                text.stop = start + (stop - start) * (i + 1) // n_merges
                part = train_windows[self.inputs.level](
                    &self.model, text, learning_rate, seed + (<uint64_t>i << 40)
                )
                total.loss += part.loss
                total.count += part.count
                self.inputs.merge_rows()
                self.outputs.merge_rows()
            if composed is not None:
                composed.scatter()
        return total.loss, total.count
