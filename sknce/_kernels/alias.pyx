"""Alias tables: draws from a discrete distribution in constant time."""

from libc.stdint cimport UINT32_MAX, int32_t, uint32_t, uint64_t

import numpy as np

cdef extern from "alias.h" nogil:
    uint64_t next_random(uint64_t* state)
    int32_t alias_draw(const uint32_t*, const int32_t*, uint32_t n, uint64_t bits)


def build(const double[::1] probabilities):
    """Return the thresholds and aliases of a distribution (Vose 1991)."""
    cdef int32_t n = probabilities.shape[0]
    thresholds = np.full(n, UINT32_MAX, dtype=np.uint32)
    aliases = np.arange(n, dtype=np.int32)
    cdef uint32_t[::1] threshold = thresholds
    cdef int32_t[::1] alias = aliases
    cdef double[::1] mass = np.multiply(probabilities, n)
    # Two stacks share this array: cells with a mass under 1 grow from the front, and
    # the others from the back. Each of the former is topped up from one of the latter.
    cdef int32_t[::1] stack = np.empty(n, dtype=np.int32)
    cdef int32_t n_short = 0, first_full = n, cell, donor
    with nogil:
        for cell in range(n):
            if mass[cell] < 1:
                stack[n_short] = cell
                n_short += 1
            else:
                first_full -= 1
                stack[first_full] = cell
        while n_short > 0 and first_full < n:
            n_short -= 1
            cell, donor = stack[n_short], stack[first_full]
            threshold[cell] = <uint32_t>(max(mass[cell], 0.0) * 4294967296.0)
            alias[cell] = donor
            mass[donor] -= 1 - mass[cell]
            if mass[donor] < 1:
                first_full += 1
                stack[n_short] = donor
                n_short += 1
    return thresholds, aliases


def draw(
    const uint32_t[::1] threshold,
    const int32_t[::1] alias,
    uint64_t seed,
    int32_t[::1] out,
):
    """Fill `out` with draws from a table made by `build`."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = alias_draw(
                &threshold[0], &alias[0], alias.shape[0], next_random(&seed)
            )
