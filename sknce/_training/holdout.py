"""Choosing rows to leave out of training, so that they can judge it."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sknce._training.threads import blocks
from sknce._utils.hashing import hash_rows
from sknce._utils.typing import Indices, Mask, Rng, Table

_CELLS_AT_ONCE = 2**19
_MOST_CODES = 4


def hold_out(groups: Indices, count: int, rng: Rng) -> Mask:
    """Mark about `count` rows, chosen in whole groups, but neither all rows nor none.

    `groups` gives each row a number below ``len(groups)``. Rows that would give each
    other away must share a number: copies of a row (see `group_copies`), or neighbours
    in a sequence (``arange(n) // length``). There must be at least two groups.
    """
    order = rng.permutation(len(groups))[groups]
    count = min(count, len(groups) - 1)
    held_out = order < np.partition(order, count)[count]
    return held_out if held_out.any() else order == order.min()


def hold_out_share(groups: Indices, share: float, most: int, rng: Rng) -> Mask:
    """Mark a `share` of the rows as `hold_out` does: at least two, and at `most`."""
    count = np.clip(min(round(share * len(groups)), most), 2, len(groups) - 2)
    return hold_out(groups, int(count), rng)


def some_rows(n_rows: int, limit: int, rng: Rng) -> Indices:
    """Return the sorted indices of all rows, or of `limit` random ones."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, limit, replace=False))


def group_copies(*tables: Table) -> Indices:
    """Return groups for `hold_out` in which rows equal in all `tables` stay together.

    A held-out copy of a training row would reward memorizing it. But a row with very
    many copies is a real point mass, which new data will repeat, so each of its
    copies is a group of its own.
    """
    keys = hash_rows(np.column_stack([_hash_numbers(table) for table in tables]))
    n_rows = len(keys)
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    is_mass = sizes[group] > min(max(20, n_rows // 100), n_rows // 5)
    return np.where(is_mass, np.arange(n_rows), first[group])


def group_examples(*tables: Table) -> Indices:
    """Return groups for `hold_out` of examples whose parts are the rows of `tables`.

    Copies stay together, unless each part is only a few whole numbers, such as one-hot
    items. Such examples repeat by chance, and a model is right to memorize them.
    """
    n_rows = tables[0].shape[0]
    for table in tables:
        cells = table.data if sparse.issparse(table) else table
        if np.count_nonzero(cells) > _MOST_CODES * n_rows or (cells % 1).any():
            return group_copies(*tables)
    return np.arange(n_rows)


def _hash_numbers(X: Table) -> NDArray[np.uint64]:
    """Return a hash of each row of an array or a CSR matrix."""
    size = max(1, _CELLS_AT_ONCE * X.shape[0] // max(X.size, 1))
    return np.concatenate([_hash_block(X[rows]) for rows in blocks(X.shape[0], size)])


def _hash_block(X: Table) -> NDArray[np.uint64]:
    if not sparse.issparse(X):
        # Adding zero turns -0.0 into 0.0, so that equal numbers have equal bits.
        return hash_rows(np.add(X, 0.0, dtype=np.float64, order="F").view(np.uint64))
    values = X.data.astype(np.float64)
    cells = hash_rows(np.column_stack([X.indices, values.view(np.int64), X.indices]))
    # A row's hash is the sum over its non-zero cells, which may come in any order.
    sums = np.cumsum(np.insert(cells * (values != 0), 0, 0))
    return np.diff(sums[X.indptr])
