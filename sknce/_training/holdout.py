"""Choosing rows to leave out of training, so that they can judge it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sknce._training.series import block_length, dense_cells
from sknce._training.threads import blocks
from sknce._utils.hashing import hash_rows
from sknce._utils.typing import Indices, Mask, Rng, Table

_CELLS_AT_ONCE = 2**19
_MOST_CODES = 4
_ROWS_EXAMINED = 2000


def hold_out(groups: Indices, count: int, rng: Rng) -> Mask:
    """Mark about `count` rows, chosen in whole groups, but neither all rows nor none.

    `groups` gives each row a number below ``len(groups)``. Rows that would give each
    other away must share a number, as they do in `group_copies`. There must be at least
    two groups.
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


def group_copies(*tables: Table, continuous: Mask | bool | None = None) -> Indices:
    """Return groups for `hold_out`, of rows that would give each other away.

    They are the groups of `find_copies`, whose arguments these are. But if the rows
    come as a series (see `block_length`), a group is a block of neighbours, with their
    copies. So count distinct rows with `find_copies`, and not with this function.
    """
    firsts = find_copies(*tables, continuous=continuous)
    distinct, places = np.unique(firsts, return_inverse=True)
    if (length := block_length(tables, distinct)) == 1:
        return firsts
    return places * (len(distinct) // length) // len(distinct)


def group_examples(*tables: Table) -> Indices:
    """Return `group_copies` for examples whose parts are the rows of `tables`.

    A part with many non-zero cells, such as an image or the word counts of a text, does
    not repeat by chance, even though its cells are whole numbers.
    """
    is_rich = any(_count_cells(table).mean() > _MOST_CODES for table in tables)
    return group_copies(*tables, continuous=is_rich or None)


def find_copies(*tables: Table, continuous: Mask | bool | None = None) -> Indices:
    """Return each row's first copy in all `tables`, unless chance explains the copies.

    A held-out copy of a training row would reward memorizing it. But rows that repeat
    by chance will repeat in new data too, so each of them counts as its own first copy.
    Chance cannot explain copies that hold a continuous cell, nor a table that is
    repeated as a whole. It does explain a row with very many copies: a point mass.

    `continuous` marks the continuous columns of the tables, side by side; their cells
    count unless they are zero or missing. True marks all, and None judges from the
    values.
    """
    keys = hash_rows(np.column_stack([_hash_numbers(table) for table in tables]))
    n_rows = len(keys)
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == n_rows:
        return np.arange(n_rows)
    samples = [table[first[:_ROWS_EXAMINED]] for table in tables]
    together = sizes[group] <= min(max(20, n_rows // 100), n_rows // 5)
    if not _is_repeated(sizes) or any(_lists_levels(x, len(first)) for x in samples):
        if continuous is None:
            together &= _is_continuous(samples, n_rows)
        else:
            together &= _holds_any(tables, continuous)
    return np.where(together, first[group], np.arange(n_rows))


def _is_repeated(sizes: Indices) -> bool:
    """Tell whether far more rows have some number of copies than chance allows.

    Among independent rows, the number f(m) of those that occur m times is a mixture of
    Poisson terms. So f(m)^2 is at most 1.5 f(m - 1) f(m + 1), up to sampling error.
    """
    f = np.append(np.bincount(sizes), 0)
    return bool((f[2:-1] ** 2 > 10 * (f[1:-2] + 3) * (f[3:] + 3)).any())


def _lists_levels(distinct: Table, n_distinct: int) -> bool:
    """Tell whether a column of codes, or a one-hot code, tells distinct rows apart.

    Then equal numbers of copies are equally common levels, and no repeated table.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        one_hot = distinct @ np.arange(distinct.shape[1])
        cells = np.sort(np.column_stack([dense_cells(distinct), one_hot]), axis=0)
        steps = np.diff(cells, axis=0).min(axis=0)
        return bool((np.ptp(cells, axis=0) < 10 * n_distinct * steps).any())


def _is_continuous(samples: list[Table], n_rows: int) -> bool:
    """Tell whether the columns with fractions allow far more rows than there are."""
    cells = np.sort(np.hstack([dense_cells(sample) for sample in samples]), axis=0)
    halves = cells[:, (cells != np.rint(cells)).any(axis=0)] / 2  # Cannot overflow.
    gaps = np.diff(halves, axis=0)
    steps = np.min(gaps, axis=0, where=gaps > 0, initial=np.inf)
    with np.errstate(over="ignore"):
        return bool(np.prod(1 + np.ptp(halves, axis=0) / steps) > 10 * n_rows)


def _holds_any(tables: Sequence[Table], columns: Mask | bool) -> Mask | bool:
    """Mark the rows that have a cell in any of the marked `columns`."""
    if isinstance(columns, bool):
        return columns
    masks = np.split(columns, np.cumsum([table.shape[1] for table in tables[:-1]]))
    counts = [_count_cells(x[:, mask]) for x, mask in zip(tables, masks, strict=True)]
    return np.any(counts, axis=0)


def _count_cells(X: Table) -> Indices:
    """Return how many cells of each row are neither zero nor missing."""
    return np.ravel((X > 0).sum(axis=1) + (X < 0).sum(axis=1))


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
