"""AdamW steps, on whole arrays or on the rows of a table that a batch touched.

`step` is a dict with the fields of `AdamStep` in adamw.h.
"""

from libc.math cimport exp
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from sknce._kernels.simd cimport level

cdef extern from "adamw.h" nogil:
    ctypedef struct AdamStep:
        float scale, rate, beta1, beta2, keep_square, keep_value, epsilon

    void (*adamw_update[3])(
        float*, float*, float*, const float*, ptrdiff_t, AdamStep
    ) noexcept
    void (*add_scaled[3])(float*, const float*, float, ptrdiff_t) noexcept


def update(
    float[::1] value,           # (n,), updated
    float[::1] mean,            # (n,), updated
    float[::1] square,          # (n,), updated
    const float[::1] gradient,  # (n,)
    AdamStep step,
):
    """Take one step on every value."""
    with nogil:
        adamw_update[level()](
            &value[0], &mean[0], &square[0], &gradient[0], value.shape[0], step
        )


cdef class RowSums:
    """Sums the gradient of each table row that a batch touched, then steps those rows.

    An instance handles the rows with ``row % n_parts == part``, so threads never share
    a row. `slots` gives each row's place in `touched` and `sums`, or -1 if it has none.
    """

    cdef uint32_t part, n_parts
    cdef Py_ssize_t n_touched
    cdef int32_t[::1] slots
    cdef int32_t[::1] touched
    cdef float[:, ::1] sums

    def __init__(
        self,
        uint32_t part,
        uint32_t n_parts,
        int32_t[::1] slots,    # (ceil(n_rows / n_parts),), all -1, as `apply` leaves it
        int32_t[::1] touched,  # (capacity,), scratch
        float[:, ::1] sums,    # (capacity, width), scratch
    ):
        self.part, self.n_parts = part, n_parts
        self.slots, self.touched, self.sums = slots, touched, sums

    def add(
        self,
        const int64_t[::1] indptr,   # (n + 1,)
        const int32_t[::1] indices,  # (n_entries,)
        const float[::1] weights,    # (n_entries,)
        const float[:, ::1] values,  # (n, width)
    ):
        """Add the transpose of a CSR matrix times `values`."""
        cdef Py_ssize_t i, at, width = values.shape[1]
        cdef uint32_t row
        cdef int32_t* slot
        with nogil:
            for i in range(values.shape[0]):
                for at in range(indptr[i], indptr[i + 1]):
                    row = indices[at]
                    if row % self.n_parts != self.part:
                        continue
                    slot = &self.slots[row // self.n_parts]
                    if slot[0] < 0:
                        slot[0] = self.n_touched
                        self.touched[self.n_touched] = row
                        self.n_touched += 1
                        memset(&self.sums[slot[0], 0], 0, width * sizeof(float))
                    add_scaled[level()](
                        &self.sums[slot[0], 0], &values[i, 0], weights[at], width
                    )

    def apply(
        self,
        float[:, ::1] value,      # (n_rows, width), updated
        float[:, ::1] square,     # (n_rows, width), updated
        double[:, ::1] settled,   # (n_rows, 2), updated: `clock` at a row's last step
        const double[::1] clock,  # logs of all decay so far: of squares, of values
        AdamStep step,
    ):
        """Step the touched rows, and forget them.

        A row decays only when it is touched. The difference between `clock` and its
        entry in `settled` is the log of the decay that it has missed since then.
        """
        cdef Py_ssize_t slot, width = value.shape[1]
        cdef uint32_t row
        with nogil:
            for slot in range(self.n_touched):
                row = self.touched[slot]
                step.keep_square = exp(clock[0] - settled[row, 0])
                step.keep_value = exp(clock[1] - settled[row, 1])
                settled[row, 0], settled[row, 1] = clock[0], clock[1]
                adamw_update[level()](
                    &value[row, 0], NULL, &square[row, 0], &self.sums[slot, 0],
                    width, step,
                )
                self.slots[row // self.n_parts] = -1
        self.n_touched = 0
