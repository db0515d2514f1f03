"""Choosing rows to leave out of training, so that they can judge it."""

import numpy as np

from sknce._tables.statistics import hash_rows
from sknce._utils.typing import Floats, Indices, Mask, Rng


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


def some_rows(n_rows: int, limit: int, rng: Rng) -> Indices:
    """Return the sorted indices of all rows, or of `limit` random ones."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, limit, replace=False))


def group_copies(X: Floats) -> Indices:
    """Return groups for `hold_out` in which equal rows of `X` stay together.

    A held-out copy of a training row would reward memorizing it. But a row with very
    many copies is a real point mass, which new data will repeat, so each of its
    copies is a group of its own.
    """
    n_rows = len(X)
    # Adding zero turns -0.0 into 0.0, so that equal numbers have equal bits.
    keys = hash_rows(np.add(X, 0.0, dtype=np.float64, order="C").view(np.uint64))
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    is_mass = sizes[group] > min(max(20, n_rows // 100), n_rows // 5)
    return np.where(is_mass, np.arange(n_rows), first[group])
