"""A random order of any length that is computed piece by piece and never stored."""

from libc.stdint cimport int64_t, uint64_t

import numpy as np

cdef extern from "alias.h" nogil:
    uint64_t next_random(uint64_t* state)


def shuffled(uint64_t n, uint64_t seed, uint64_t start, uint64_t stop):
    """Return entries `start` to `stop` of the permutation of ``range(n)`` by `seed`.

    A Feistel network permutes the integers below a power of four that is at least `n`.
    It is applied again until the result is below `n` (Black and Rogaway 2002).
    """
    if not start <= stop <= n:
        raise ValueError(f"Entries {start} to {stop} are not among {n}.")
    result = np.empty(stop - start, dtype=np.int64)
    cdef int64_t[::1] out = result
    cdef uint64_t half = max(2, (int(n).bit_length() + 1) // 2)
    cdef uint64_t mask = (<uint64_t>1 << half) - 1
    cdef uint64_t i, x, low, state, turn
    with nogil:
        for i in range(start, stop):
            x = i
            while True:
                for turn in range(6):
                    low = x & mask
                    state = seed + (turn << 48) + low
                    x = (low << half) | ((x >> half) ^ (next_random(&state) & mask))
                if x < n:
                    break
            out[i - start] = x
    return result
