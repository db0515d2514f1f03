"""A network of the table model. The header ``table.h`` defines the terms."""

from libc.math cimport exp, pow, sqrt
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from sknce._kernels.simd cimport level

import numpy as np

cdef extern from "table.h" nogil:
    enum:
        CHUNK, PAD, MAX_BUMPS, MAX_COPIES, NOISE_BUMPS, N_FIELDS
        BINARY, RANKING, IMPORTANCE

    ctypedef struct AdamStep:
        float scale, rate, beta1, beta2, keep_square, keep_value, epsilon

    ctypedef struct Matrix:
        pass

    ctypedef struct Part:
        int64_t n_values, n_copies, n_bumps

    ctypedef struct Net:
        ptrdiff_t n_parts, n_bodies, n_inputs, n_units, n_layers, n_waves, n_outputs
        int is_two_way, is_tied
        const Part* parts
        const Matrix* matrices
        const int64_t* counts
        const float* edges
        const float* amplitudes
        float limit
        const double* means
        const double* slopes
        const double* deviations
        const float* single_slopes
        float* weights

    ctypedef struct Rows:
        const float* cells
        const uint16_t* flags
        ptrdiff_t n, width

    ctypedef struct Lesson:
        int objective
        ptrdiff_t k
        float dropout
        uint32_t seed
        const float* weights
        const float* noise_terms
        const float* noise

    ptrdiff_t tape_lines(const Net*)
    ptrdiff_t room_lines(const Net*)
    void (*advance_rows[3])(
        const Net*, Rows, float*, int, float*, ptrdiff_t, ptrdiff_t, double*
    ) noexcept
    void (*draw_part[3])(
        const Net*, ptrdiff_t, float*, float*, ptrdiff_t, const float*, float*
    ) noexcept
    void (*describe_part[3])(
        const Net*, ptrdiff_t, float*, float*, ptrdiff_t, float*
    ) noexcept
    double (*learn_rows[3])(const Net*, Rows, Lesson, float*, float*, float*) noexcept
    void (*update_weights[3])(
        const Net*, float*, float*, float*, AdamStep, float
    ) noexcept

CHUNK_ROWS = CHUNK
PADDING = PAD
MOST_BUMPS = MAX_BUMPS
MOST_COPIES = MAX_COPIES
N_NOISE_BUMPS = NOISE_BUMPS
cdef dict OBJECTIVES = {"binary": BINARY, "ranking": RANKING, "importance": IMPORTANCE}
cdef double BETA1 = 0.9, BETA2 = 0.999, EPSILON = 1e-8


cdef float[::1] aligned_zeros(Py_ssize_t size):
    array = np.zeros(size + 2 * PAD, dtype=np.float32)
    start = -array.ctypes.data // 4 % PAD
    return array[start:start + size + 1]


cdef class Kernel:
    """The arithmetic of a network with a `Wiring`, which it trusts, and its weights.

    Rows are `cells` of shape (n, width, 5) with `flags` of shape (n, width).
    """

    cdef Net net
    cdef list arrays
    cdef object weights
    cdef Py_ssize_t width

    def __init__(self, wiring, regression, weights, amplitudes, float limit):
        """`regression` is that of the positions, and `weights` a `Parameter`."""
        n_bodies = wiring.n_bodies
        if weights.value.shape != (wiring.n_weights,) or regression.slopes.shape != (
            1, n_bodies, n_bodies
        ):
            raise ValueError("The weights or the regression do not fit the network.")
        self.arrays, self.weights = [], weights
        self.width = wiring.parts["cell"].max() + 1
        self.net = Net(
            len(wiring.parts), n_bodies, wiring.n_inputs, wiring.n_units,
            wiring.n_layers, len(amplitudes), wiring.n_outputs,
            wiring.is_two_way, wiring.is_tied,
            <const Part*>self.keep(wiring.parts, None),
            <const Matrix*>self.keep(wiring.matrices, np.int64),
            <const int64_t*>self.keep(wiring.counts, np.int64),
            <const float*>self.keep(wiring.edges, np.float32),
            <const float*>self.keep(amplitudes, np.float32),
            limit,
            <const double*>self.keep(regression.means, np.float64),
            <const double*>self.keep(regression.slopes, np.float64),
            <const double*>self.keep(regression.deviations, np.float64),
            <const float*>self.keep(regression.slopes, np.float32),
            <float*>self.keep(weights.value, np.float32),
        )

    cdef void* keep(self, array, dtype) except? NULL:
        """Return the address of an array that lives as long as this kernel."""
        array = np.ascontiguousarray(array, dtype=dtype)
        self.arrays.append(array)
        return <void*><size_t>array.ctypes.data

    cdef Rows rows(
        self, const float[:, :, ::1] cells, const uint16_t[:, ::1] flags
    ) except *:
        cdef Py_ssize_t n = flags.shape[0], width = flags.shape[1]
        shape = cells.shape[0], cells.shape[1], cells.shape[2]
        if n == 0 or width < self.width or shape != (n, width, N_FIELDS):
            raise ValueError("The cells or the flags do not fit the network.")
        return Rows(&cells[0, 0, 0], &flags[0, 0], n, width)

    cdef Py_ssize_t count_rows(self, float[::1] tapes, Py_ssize_t part) except -1:
        """Return the number of rows that `tapes` are for, in whole chunks."""
        if not 0 <= part <= self.net.n_parts or <size_t>&tapes[0] % (4 * PAD):
            raise ValueError("The part or the tapes do not fit the network.")
        return tapes.shape[0] // (tape_lines(&self.net) * CHUNK) * CHUNK

    cdef Py_ssize_t count_outputs(self, Py_ssize_t part) except -1:
        cdef Part head = self.net.parts[min(max(part, 0), self.net.n_parts - 1)]
        if not (0 <= part < self.net.n_parts and head.n_values + head.n_bumps):
            raise ValueError(f"Part {part} has no head.")
        return head.n_values + head.n_copies + 3 * head.n_bumps

    cdef float[::1] room(self):
        return aligned_zeros(room_lines(&self.net) * CHUNK)

    def tapes(self, Py_ssize_t n):
        """Return blank tapes for n rows."""
        n_chunks = (n + CHUNK - 1) // CHUNK
        return np.asarray(aligned_zeros(n_chunks * tape_lines(&self.net) * CHUNK))

    def score(self, cells, flags):
        """Return each row's log-likelihood on the warped scale, and its log Z."""
        return self.advance(cells, flags, None, 0, self.net.n_parts, True)

    def advance(
        self, cells, flags, tapes, Py_ssize_t start, Py_ssize_t stop, bint scored=False
    ):
        """Take the parts from `start` to before `stop` into the tapes.

        If they are to be `scored`, return what `score` does for those parts alone.
        """
        cdef Rows rows = self.rows(cells, flags)
        cdef bint is_shared = tapes is None
        cdef float[::1] tape = self.tapes(1) if is_shared else tapes, room = self.room()
        cdef double[:, ::1] sums = np.empty((rows.n, 2))
        is_short = self.count_rows(tape, stop) < (1 if is_shared else rows.n)
        if is_short or not 0 <= start <= min(stop, self.net.n_parts - 1):
            raise ValueError("The rows or the parts do not fit the tapes.")
        with nogil:
            advance_rows[level()](
                &self.net, rows, &tape[0], is_shared, &room[0], start, stop,
                &sums[0, 0] if scored else NULL,
            )
        return np.asarray(sums).T if scored else None

    def draw(self, Py_ssize_t part, float[::1] tapes, which, uniforms):
        """Return drawn terms and positions, and the present cells' log-likelihoods.

        `which` are the numbers of some rows, each with one of `uniforms`.
        """
        cdef Py_ssize_t n = self.count_rows(tapes, part)
        self.count_outputs(part)
        lines = np.full((4, n), -1, dtype=np.float32)
        lines[3][which] = uniforms
        cdef float[::1] room = self.room()
        cdef float[:, ::1] out = lines
        with nogil:
            draw_part[level()](
                &self.net, part, &tapes[0], &room[0], n, &out[3, 0], &out[0, 0]
            )
        return lines[:3].take(which, axis=1)

    def describe(self, cells, flags, const int64_t[::1] parts, is_wanted):
        """Return lines: each term's probability, each bump's location and scale.

        Each of `parts` gets its own, for the rows that its line of `is_wanted` marks.
        """
        cdef Rows rows = self.rows(cells, flags), chunk = rows
        if is_wanted.shape != (parts.shape[0], rows.n):
            raise ValueError("The marks do not fit the parts and the rows.")
        cdef const uint8_t[:, ::1] marks = is_wanted.astype(bool, "C").view(np.uint8)
        cdef int64_t[::1] sizes = np.array(
            [self.count_outputs(x) for x in parts], dtype=np.int64
        )
        cdef int64_t[::1] counts = np.count_nonzero(marks, axis=1).astype(np.int64)
        ends = np.cumsum(np.multiply(sizes, counts))
        cdef int64_t[::1] next_at = ends - np.multiply(sizes, counts)
        cdef double[::1] out = np.empty(ends.max() + 1)
        # One chunk goes through at a time, so that its tape stays in the cache.
        cdef float[::1] tape = self.tapes(1), room = self.room()
        cdef float[:, ::1] lines = np.empty((max(sizes), CHUNK), dtype=np.float32)
        cdef Py_ssize_t number, first, i, row, line, described
        with nogil:
            for number in range((rows.n + CHUNK - 1) // CHUNK):
                first = number * CHUNK
                chunk.n = min(<Py_ssize_t>CHUNK, rows.n - first)
                chunk.cells = rows.cells + first * rows.width * N_FIELDS
                chunk.flags = rows.flags + first * rows.width
                advance_rows[level()](
                    &self.net, chunk, &tape[0], 1, &room[0], 0, self.net.n_parts, NULL
                )
                described = -1
                for i in range(parts.shape[0]):
                    for row in range(chunk.n):
                        if not marks[i, first + row]:
                            continue
                        if described != i:
                            described = i
                            describe_part[level()](
                                &self.net, parts[i], &tape[0], &room[0], CHUNK,
                                &lines[0, 0],
                            )
                        for line in range(sizes[i]):
                            out[next_at[i] + line * counts[i]] = lines[line, row]
                        next_at[i] += 1
        blocks = np.split(np.asarray(out), ends)
        return [x.reshape(size, -1) for x, size in zip(blocks, sizes)]

    def train(
        self,
        cells,
        flags,
        const float[::1] row_weights,
        const int64_t[::1] ends,   # Of the batches, each of which is one step.
        const double[::1] rates,   # The learning rate of each step.
        *,
        str objective,
        Py_ssize_t k,
        float dropout,
        uint32_t seed,
        double alpha,
        double sparsity,           # The l1 penalty's step, over the learning rate.
        const float[:, ::1] noise_terms=None,
        const float[:, :, :, ::1] noise=None,
    ):
        """Take steps of AdamW on NCE's loss; return the weighted log-likelihood."""
        cdef Rows rows = self.rows(cells, flags), batch = rows
        cdef Net* net = &self.net
        sizes = np.diff(ends, prepend=0)
        is_sound = k > 0 and (sizes > 0).all() and rates.shape[0] == len(sizes)
        if noise is not None:
            is_sound &= np.shape(noise_terms) == (net.n_parts, net.n_outputs)
            is_sound &= np.shape(noise) == (rows.n, net.n_bodies, 2, NOISE_BUMPS)
        if not is_sound or not sizes.sum() == row_weights.shape[0] == rows.n:
            raise ValueError("The batches or the noise do not fit the rows.")
        cdef float[::1] value = self.weights.value, tape = self.tapes(1)
        cdef float[::1] mean = self.weights.mean, square = self.weights.square
        cdef float[::1] gradient = aligned_zeros(value.shape[0]), room = self.room()
        cdef int kind = OBJECTIVES[objective]
        cdef Lesson lesson = Lesson(kind, k, dropout, seed, NULL, NULL, NULL)
        cdef Py_ssize_t i, row, start = 0, n_steps = self.weights.n_steps
        cdef double weight, correction, total = 0
        with nogil:
            for i in range(ends.shape[0]):
                batch.n = ends[i] - start
                batch.cells = rows.cells + start * rows.width * N_FIELDS
                batch.flags = rows.flags + start * rows.width
                lesson.weights = &row_weights[start]
                lesson.seed = lesson.seed * 1664525u + 1013904223u
                if noise is not None:
                    lesson.noise_terms = &noise_terms[0, 0]
                    lesson.noise = &noise[start, 0, 0, 0]
                total += learn_rows[level()](
                    net, batch, lesson, &tape[0], &room[0], &gradient[0]
                )
                weight = 1e-30
                for row in range(start, ends[i]):
                    weight += row_weights[row]
                start, n_steps = ends[i], n_steps + 1
                correction = sqrt(1 - pow(BETA2, n_steps))
                update_weights[level()](
                    net, &mean[0], &square[0], &gradient[0],
                    AdamStep(
                        1 / weight, rates[i] * correction / (1 - pow(BETA1, n_steps)),
                        BETA1, BETA2, BETA2, exp(-rates[i] * alpha),
                        EPSILON * correction,
                    ),
                    rates[i] * sparsity,
                )
        self.weights.n_steps = n_steps
        return total
