"""Each column's distribution given the earlier ones: scores, draws and NCE's gradient.

Arrays have a line for each column or output, and in it a number for each row. The
header ``cells.h`` defines the terms.
"""

from libc.math cimport isnan, sqrtf
from libc.stdint cimport int32_t

from sknce._kernels.simd cimport level

import numpy as np

cdef extern from "cells.h" nogil:
    enum:
        ROW_MULTIPLE, MAX_BUMPS, BINARY, RANKING, IMPORTANCE

    ctypedef struct Head:
        int n_values, n_bumps, is_integer
        float low, high
        const float* step_lows
        const float* step_widths
        ptrdiff_t n_steps

    ctypedef struct Outputs:
        float* values
        float* bumps

    ctypedef struct Cells:
        ptrdiff_t n
        const float* centre
        const float* spread
        float* term
        float* low
        float* width
        float* scratch

    ctypedef struct Contrast:
        int objective
        ptrdiff_t k
        float log_partition
        const float* weights
        const float* uniforms

    ctypedef struct Totals:
        double log_likelihood, d_log_partition

    ptrdiff_t scratch_vectors(Head, ptrdiff_t)
    void (*score_cells[3])(Head, Outputs, Cells, float*, float*) noexcept
    void (*draw_cells[3])(Head, Outputs, Cells, const float*) noexcept
    Totals (*contrast_cells[3])(
        Head, Outputs, Outputs, Cells, Contrast, Outputs
    ) noexcept

ROWS = ROW_MULTIPLE
MOST_BUMPS = MAX_BUMPS
cdef dict OBJECTIVES = {"binary": BINARY, "ranking": RANKING, "importance": IMPORTANCE}


cdef class Heads:
    """The columns of a table, and where their terms lie among a network's outputs.

    The outputs are the values' log-weights of all columns, followed by the bumps of
    all columns. `steps` has, for each column, the edges and the widths of its listed
    steps, or None if it is not of integers.
    """

    cdef const int32_t[::1] n_values, n_bumps
    cdef const Py_ssize_t[::1] value_starts, bump_starts, step_starts
    cdef const unsigned char[::1] is_integer
    cdef const float[:, ::1] bounds, steps
    cdef readonly Py_ssize_t n_columns, n_outputs

    def __init__(self, n_values, n_bumps, bounds, steps):
        values, bumps = np.array([n_values, n_bumps], dtype=np.int32)
        self.n_values, self.n_bumps, self.n_columns = values, bumps, len(values)
        self.bounds = np.array(bounds, dtype=np.float32).reshape(len(values), 2)
        is_sound = (values >= 0) & (bumps >= 0) & (bumps <= MAX_BUMPS)
        if len(steps) != len(values) or not (is_sound & (values + bumps > 0)).all():
            raise ValueError(f"A column needs a term, and at most {MAX_BUMPS} bumps.")
        starts = np.cumsum([0, *values, *3 * bumps], dtype=np.intp)
        self.value_starts, self.bump_starts = starts, starts[len(values):]
        self.n_outputs = starts[len(starts) - 1]
        self.is_integer = np.array([each is not None for each in steps], dtype=np.uint8)
        steps = [np.empty((2, 0)) if each is None else each for each in steps]
        self.step_starts = np.cumsum([0] + [x.shape[1] for x in steps], dtype=np.intp)
        joined = np.hstack([*steps, np.zeros((2, 1))])
        self.steps = np.ascontiguousarray(joined, dtype=np.float32)

    cdef Head head(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t start = self.step_starts[j]
        return Head(
            self.n_values[j], self.n_bumps[j], self.is_integer[j],
            self.bounds[j, 0], self.bounds[j, 1],
            &self.steps[0, start], &self.steps[1, start],
            self.step_starts[j + 1] - start,
        )

    cdef Outputs outputs(self, float* lines, Py_ssize_t n, Py_ssize_t j) noexcept nogil:
        if lines == NULL:
            return Outputs(NULL, NULL)
        return Outputs(
            lines + n * self.value_starts[j], lines + n * self.bump_starts[j]
        )

    cdef float[::1] scratch_for(
        self, outputs, float[:, :, ::1] base, float[:, :, ::1] cells, Py_ssize_t k
    ):
        """Check the shapes that every kernel relies on, and return room to work in."""
        cdef Py_ssize_t j, size = 0, n = cells.shape[2], d = self.n_columns
        if (
            n % ROW_MULTIPLE
            or n == 0
            or cells.shape[0] < 3
            or cells.shape[1] != d
            or (base.shape[0], base.shape[1], base.shape[2]) != (2, d, n)
            or any(each.shape != (self.n_outputs, n) for each in outputs)
        ):
            raise ValueError("The arrays do not fit these columns, or each other.")
        for j in range(d):
            size = max(size, scratch_vectors(self.head(j), k))
        return np.empty(size * ROW_MULTIPLE, dtype=np.float32)

    def score(
        self,
        float[:, ::1] outputs,   # (n_outputs, n)
        float[:, :, ::1] base,   # (2, n_columns, n): the regression's centre and spread
        float[:, :, ::1] cells,  # (3 or more, n_columns, n): term, low and width
    ):
        """Return each cell's normalized log-score, and its column's log Z.

        In the body, the score is the mean density over the cell on the warped scale.
        """
        cdef float[::1] scratch = self.scratch_for([outputs.base], base, cells, 0)
        cdef Py_ssize_t j, n = cells.shape[2]
        result = np.empty((2, self.n_columns, n), dtype=np.float32)
        cdef float[:, :, ::1] out = result
        with nogil:
            for j in range(self.n_columns):
                score_cells[level()](
                    self.head(j),
                    self.outputs(&outputs[0, 0], n, j),
                    column(base, cells, j, &scratch[0]),
                    &out[0, j, 0],
                    &out[1, j, 0],
                )
        return result

    def draw(
        self,
        Py_ssize_t j,
        float[:, ::1] outputs,
        float[:, :, ::1] base,
        float[:, :, ::1] cells,     # The term and the low of column j are written.
        const float[::1] uniforms,  # (n,)
    ):
        """Draw one cell of column `j` for each row."""
        cdef float[::1] scratch = self.scratch_for([outputs.base], base, cells, 0)
        cdef Py_ssize_t n = cells.shape[2]
        if not 0 <= j < self.n_columns or uniforms.shape[0] != n:
            raise ValueError("The column or the uniforms do not fit the cells.")
        with nogil:
            draw_cells[level()](
                self.head(j),
                self.outputs(&outputs[0, 0], n, j),
                column(base, cells, j, &scratch[0]),
                &uniforms[0],
            )

    def contrast(
        self,
        float[:, ::1] outputs,
        float[:, ::1] noise,  # The noise in the form of outputs, or None for the model.
        float[:, :, ::1] base,
        float[:, :, ::1] cells,  # A cell of the body is the point `low`.
        *,
        str objective,
        Py_ssize_t k,
        const float[::1] log_partitions,  # (n_columns,)
        const float[::1] weights,         # (n,)
        const float[:, ::1] uniforms,     # (n_columns, n)
    ):
        """Set each cell against `k` draws.

        Return the cells' weighted log-likelihood, and the loss's gradients by the
        outputs and by `log_partitions`.
        """
        given = [outputs.base] if noise is None else [outputs.base, noise.base]
        cdef float[::1] scratch = self.scratch_for(given, base, cells, max(k, 0))
        cdef Py_ssize_t j, n = cells.shape[2], d = self.n_columns
        shapes = log_partitions.shape[0], uniforms.shape[0], uniforms.shape[1]
        if k < 1 or weights.shape[0] != n or shapes != (d, d, n):
            raise ValueError("k, the weights or the uniforms do not fit the cells.")
        d_outputs = np.empty((self.n_outputs, n), dtype=np.float32)
        d_log_partitions = np.empty(d, dtype=np.float32)
        cdef float[:, ::1] gradient = d_outputs
        cdef float[::1] d_log_z = d_log_partitions
        cdef float* fixed = NULL if noise is None else &noise[0, 0]
        cdef int kind = OBJECTIVES[objective]
        cdef double log_likelihood = 0
        cdef Totals totals
        with nogil:
            for j in range(d):
                totals = contrast_cells[level()](
                    self.head(j),
                    self.outputs(&outputs[0, 0], n, j),
                    self.outputs(fixed, n, j),
                    column(base, cells, j, &scratch[0]),
                    Contrast(kind, k, log_partitions[j], &weights[0], &uniforms[j, 0]),
                    self.outputs(&gradient[0, 0], n, j),
                )
                log_likelihood += totals.log_likelihood
                d_log_z[j] = totals.d_log_partition if kind == BINARY else 0
        return log_likelihood, d_outputs, d_log_partitions


cdef inline Cells column(
    float[:, :, ::1] base, float[:, :, ::1] cells, Py_ssize_t j, float* scratch
) noexcept nogil:
    return Cells(
        cells.shape[2], &base[0, j, 0], &base[1, j, 0],
        &cells[0, j, 0], &cells[1, j, 0], &cells[2, j, 0], scratch,
    )


def regress(
    const float[:, ::1] loadings,  # (d, d): the transposed Cholesky factor
    const float[:, ::1] values,    # (d, n), centred, with NaN where one is unknown
):
    """Return each value's Gaussian mean and deviation, given the known ones before it.

    Each value brings in a new independent cause, whose effects are a line of
    `loadings`. The cause of an unknown value stays open. Givens rotations gather all
    open causes' effects on the next value into one cause, which that value then fixes.
    """
    cdef Py_ssize_t d = values.shape[0], n = values.shape[1], row, j, g, i, n_open
    if loadings.shape[0] != d or loadings.shape[1] != d:
        raise ValueError("The loadings do not fit the values.")
    result = np.empty((2, d, n), dtype=np.float32)
    cdef float[:, :, ::1] out = result
    cdef float[:, ::1] work = np.empty((d + 2, d + 1), dtype=np.float32)
    cdef float* mean = &work[d + 1, 0]
    cdef float* cause
    cdef float* other
    cdef float length, cosine, sine, size, kept
    with nogil:
        for row in range(n):
            n_open = 0
            for i in range(d):
                mean[i] = 0
            for j in range(d):
                cause = &work[n_open, 0]
                for i in range(j, d):
                    cause[i] = loadings[j, i]
                for g in range(n_open):
                    other = &work[g, 0]
                    length = sqrtf(cause[j] * cause[j] + other[j] * other[j])
                    cosine, sine = cause[j] / length, other[j] / length
                    for i in range(j, d):
                        kept = cosine * other[i] - sine * cause[i]
                        cause[i] = cosine * cause[i] + sine * other[i]
                        other[i] = kept
                out[0, j, row], out[1, j, row] = mean[j], cause[j]
                if isnan(values[j, row]):
                    n_open += 1
                    continue
                size = (values[j, row] - mean[j]) / cause[j]
                for i in range(j + 1, d):
                    mean[i] += size * cause[i]
    return result
