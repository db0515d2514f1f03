"""Hashing rows of integers."""

import numpy as np
from numpy.typing import NDArray

from sknce._utils.typing import Indices


def hash_rows(rows: Indices) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row. Saved language models hold such hashes."""
    keys = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.T:
        keys += column.astype(np.uint64) + np.uint64(1)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys
