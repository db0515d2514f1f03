"""Tables whose rows belong to runs of tokens, which are known by sorted hashes."""

import numpy as np
from numpy.typing import NDArray

from sknce._nn import Parameter, SparseRows

Keys = NDArray[np.uint64]


def add_rows(keys: Keys, table: Parameter, new: Keys) -> Keys:
    """Give `table` a row of zeros for each `new` key that has none; return all keys."""
    new = np.setdiff1d(new, keys)
    places = np.searchsorted(keys, new)
    table.value = np.insert(table.value, places, 0, axis=0)
    table.square = np.insert(table.square, places, 0, axis=0)
    return np.insert(keys, places, new)


def find_rows(keys: Keys, wanted: Keys) -> SparseRows:
    """Return the matrix that adds up the table's rows for each row of `wanted`.

    A wanted key that is not among `keys` adds nothing.
    """
    places = np.searchsorted(keys, wanted) % len(keys)
    is_found = keys[places] == wanted
    indptr = np.append(0, np.cumsum(is_found.sum(axis=1))).astype(np.int64)
    rows = places[is_found].astype(np.int32)
    return SparseRows(indptr, rows, np.ones(len(rows), dtype=np.float32))
