"""Finding a table's wild values, such as a 999999 that stands for "missing".

A value is wild if it is one of the few outermost distinct values of its column, and is
cut off from the rest by a gap several times as wide as their whole range. How often a
value occurs plays no part, so a rare indicator is never wild. A heavy tail seldom is,
because it thins out gradually.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sknce._utils.typing import Floats, Indices, Table

#: The number of distinct values that are remembered at each end of a column.
KEPT = 32
# One in this many of the remembered values may be wild at each end. So may a set of
# codes, such as 97, 98 and 99 beside ratings of 1 to 5, if two more values are sound.
_ONE_IN, _MOST_CODES = 6, 4
# A gap before a wild value is at least this many times the range of the rest.
_WIDE = 4
#: Values that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-14


class End(NamedTuple):
    """The lower or the upper end of each column."""

    #: The outermost value that is not wild.
    last: Floats
    #: The range of the sound values, or 0 if they differ only by rounding.
    spread: Floats
    #: Where a column has wild values, this lies beyond `last` by a quarter of `spread`.
    #: Where it has none, this is where a value would become wild.
    limit: Floats


class Extremes(NamedTuple):
    """The lowest and highest distinct values of each column, sorted by column.

    They come out the same however the rows are cut into batches.
    """

    columns: Indices = np.empty(0, dtype=np.intp)
    values: Floats = np.empty(0)

    @classmethod
    def of(cls, parts: Iterable[tuple[Indices, Floats]]) -> Self:
        """Return the extremes of some cells, given as columns and values."""
        columns, values = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((values, columns))
        columns, values = _distinct(columns[order], values[order])
        keep = np.minimum(*_ranks(columns)) < KEPT
        return cls(columns[keep], values[keep])

    def including(self, X: Table) -> Self:
        """Return the extremes of the rows so far together with those of X."""
        n_rows, n_columns = X.shape
        if sparse.issparse(X):
            X = X.tocsc()
            counts = np.diff(X.indptr)
            stored = _distinct(np.repeat(np.arange(n_columns), counts), X.data)
            # Wide tables have many unused columns, which need no entry.
            is_used = (counts > 0) | (
                np.bincount(self.columns, minlength=n_columns) > 0
            )
            has_zero = np.flatnonzero(is_used & (counts < n_rows))
            parts = [stored, (has_zero, np.zeros(len(has_zero)))]
        else:
            parts = [_ends_of_columns(X)]
        return self.of([self, *parts])

    def ends(self, n_columns: int) -> tuple[End, End]:
        """Return the lower and the upper ends of the columns."""
        mirrored = n_columns - 1 - self.columns[::-1], -self.values[::-1]
        last, spread, limit = _upper_end(*mirrored, n_columns)
        lower = End(-last[::-1], spread[::-1], -limit[::-1])
        return lower, _upper_end(*self, n_columns)

    def bounds(self, n_columns: int) -> tuple[Floats, Floats]:
        """Return each column's lower and upper `End.limit`."""
        lower, upper = self.ends(n_columns)
        return lower.limit, upper.limit


def _distinct(columns: Indices, values: Floats) -> tuple[Indices, Floats]:
    """Drop each cell that repeats the one before it."""
    is_new = np.ones(len(values), dtype=bool)
    is_new[1:] = (values[1:] != values[:-1]) | (columns[1:] != columns[:-1])
    return columns[is_new], values[is_new]


def _ranks(columns: Indices) -> tuple[Indices, Indices]:
    """Return how many cells of its column come before each cell, and how many after."""
    counts = np.bincount(columns)
    n_after = np.repeat(np.cumsum(counts), counts) - np.arange(1, len(columns) + 1)
    return np.repeat(counts - 1, counts) - n_after, n_after


def _ends_of_columns(X: Floats) -> tuple[Indices, Floats]:
    """Return the cells of an array that may be extremes, without sorting all as one."""
    cells = X.T.copy()
    cells.sort()
    is_new = np.ones(cells.shape, dtype=bool)
    is_new[:, 1:] = cells[:, 1:] != cells[:, :-1]
    rank = np.cumsum(is_new, axis=1, dtype=np.int32)
    kept = np.flatnonzero(is_new & ((rank <= KEPT) | (rank > rank[:, -1:] - KEPT)))
    return kept // len(X), cells.take(kept)


def _upper_end(columns: Indices, values: Floats, n_columns: int) -> End:
    n_below, n_above = _ranks(columns)
    count = n_below + n_above + 1
    most_wild = np.maximum(count // _ONE_IN, 1)
    most_codes = np.minimum(count // 2 - 1, _MOST_CODES)
    # The range leaves out the lowest values, which may be wild themselves.
    lowest = np.arange(len(values)) - n_below + np.clip(count - 3, 0, most_wild)
    # Among a handful of values, a wide gap often comes about by chance.
    wide = np.maximum(_WIDE, 2 * KEPT / count)
    with np.errstate(over="ignore"):
        spread = values - values[lowest]
        fence = values + wide * spread
        is_edge = (n_above <= np.maximum(most_wild, most_codes)) & (
            np.roll(values, -1) > fence
        )
        limits = np.where(n_above == 0, fence, values + spread / 4)
    varies = spread > 100 * ROUNDING * np.abs(values)
    edges = np.flatnonzero((n_above == 0) | (is_edge & varies))
    used, innermost = np.unique(columns[edges], return_index=True)
    edges = edges[innermost]
    end = End(np.zeros(n_columns), np.zeros(n_columns), np.full(n_columns, np.inf))
    end.last[used] = values[edges]
    end.spread[used] = np.where(varies & (spread < np.inf), spread, 0)[edges]
    end.limit[used] = np.where(varies, limits, np.inf)[edges]
    return end
