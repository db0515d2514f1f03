"""Scaling the columns of a network's input, so that their units do not matter."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.base import BaseEstimator

from sknce._tables.checking import check_table
from sknce._tables.extremes import ROUNDING, Extremes
from sknce._tables.statistics import column_moments
from sknce._tables.taming import TamingMap
from sknce._training import blocks
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Indices, Mask, Table

# A table with a smaller share of non-zero cells is handled as a sparse one.
_SPARSE_BELOW = 0.05
# In a sparse table, a column with a larger share of non-zero cells is centred.
_FULL_ABOVE = 0.9
_CELLS_AT_ONCE = 2**21


def check_rows(
    estimator: BaseEstimator | None, X: Any, *, reset: bool = False, name: str = "X"
) -> Table:
    """Return what a `ColumnScaler` takes: a dense or sparse table of finite floats."""
    either: Any = [np.float64, np.float32]
    return check_table(
        estimator, X, reset=reset, dtype=either, accept_sparse=True, name=name
    )


def is_mostly_zero(X: Table) -> bool:
    """Tell whether X is best handled as sparse, however it is stored."""
    n_nonzero = np.count_nonzero(X.data if sparse.issparse(X) else X)
    return bool(n_nonzero < _SPARSE_BELOW * X.shape[0] * X.shape[1])


class ColumnScaler(Stored):
    """Standardizes columns, or for a table that is mostly zero, keeps its zeros.

    There, a column is divided by the typical size of its non-zero values, so an
    indicator stays 0 or 1, and columns that were always zero are left out. The values
    decide between the two, not the container: an array and a sparse matrix of the same
    numbers give the same model. A column that has never varied becomes zero.

    A `TamingMap` comes before all else, so that far values neither set a column's scale
    nor overwhelm the network.
    """

    _schema = Schema(
        "ColumnScaler",
        mean="d",
        deviation="d",
        n_nonzero="d",
        offset="d",
        scale="d",
        n_rows=fields.count(),
        row_size=fields.NUMBER,
        is_sparse=fields.of(bool),
        places=fields.array(np.int32, "d"),
        width=fields.count(),
        taming=fields.part(TamingMap, d="d"),
    )

    def __init__(self, X: Table, is_sparse: bool | None = None) -> None:
        self.is_sparse = is_mostly_zero(X) if is_sparse is None else is_sparse
        self.n_rows = 0
        self.mean, self.deviation, self.n_nonzero = np.zeros((3, X.shape[1]))
        #: Each column's place in sparse output, or -1.
        self.places = np.full(X.shape[1], -1, dtype=np.int32)
        self.taming = TamingMap(Extremes(), X.shape[1])
        self.update(X)

    @classmethod
    def for_one_network(cls, X: Table, Y: Table) -> list[Self]:
        """Return a scaler for each of two tables, whose outputs have the same columns.

        Each table keeps its own units, but for the columns in which it is always zero.
        """
        first = cls(X)
        second = cls(Y, first.is_sparse)
        is_used = first.n_nonzero + second.n_nonzero > 0
        for scaler, other in (first, second), (second, first):
            scaler._place(is_used, np.full_like(scaler.places, -1))
            unseen = np.flatnonzero(scaler.n_nonzero == 0)
            scaler.scale[unseen] = other.scale[unseen]
            scaler.taming.borrow(other.taming, unseen)
        return [first, second]

    def update(self, X: Table) -> None:
        """Take more rows into account. Sparse output may gain columns at its end."""
        extremes = self.taming.stand_ins()
        for _, block in self._blocks(X):
            extremes = extremes.including(block)
        self.taming = TamingMap(extremes, X.shape[1])
        for _, block in self._blocks(X):
            self._add_moments(self._tame(block))
        self._place(self.n_nonzero > 0, self.places)

        filled = self.n_nonzero / self.n_rows
        centred = (filled > _FULL_ABOVE) | (not self.is_sparse)
        typical = np.hypot(self.mean, self.deviation) / np.sqrt(filled + (filled == 0))
        varies = self.deviation > ROUNDING * np.abs(self.mean)
        self.offset = np.where(centred, self.mean, 0.0)
        self.scale = np.where(
            varies, np.where(centred, self.deviation, typical), np.inf
        )
        #: The mean squared length of a scaled row.
        self.row_size = float(np.where(centred, 1, filled)[varies].sum())

    @property
    def sparse_input(self) -> float | None:
        """The argument of that name for the `MLP` that reads the output."""
        return self.row_size if self.is_sparse else None

    def transform(self, X: Table, dtype: DTypeLike = np.float64) -> Table:
        """Return scaled rows of `width` columns: CSR if `is_sparse`, else an array."""
        if self.is_sparse:
            parts = [self._scale_sparse(block, dtype) for _, block in self._blocks(X)]
            return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        check_memory(
            X.shape[0] * self.width * np.dtype(dtype).itemsize,
            f"A scaled copy of {X.shape[0]:,} rows by {self.width:,} columns",
            "Use fewer rows at a time.",
        )
        scaled = np.empty(X.shape, dtype=dtype)
        for rows, block in self._blocks(X):
            np.divide(self._tame(block) - self.offset, self.scale, out=scaled[rows])
        return scaled

    def _place(self, is_used: Mask, places: Indices) -> None:
        """Keep `places`, and put the other used columns after those."""
        unplaced = np.flatnonzero((places < 0) & is_used)
        places[unplaced] = places.max() + 1 + np.arange(len(unplaced))
        self.places = places
        self.width = int(max(1, places.max() + 1) if self.is_sparse else len(places))

    def _add_moments(self, block: Table) -> None:
        mean, deviation = column_moments(block)
        self.n_rows += block.shape[0]
        # A wild value among a column's first two passes for a sound one. Once it is
        # found out, the moments that it spoiled are forgotten.
        low, high = self.taming.reach
        with np.errstate(over="ignore"):
            span = np.maximum(-low, high) if self.is_sparse else high - low
        is_spoiled = self.deviation > span
        share = np.where(is_spoiled, 1, block.shape[0] / self.n_rows)
        # The pooled variance of Chan, Golub and LeVeque. Squares could overflow.
        old, new = np.sqrt(1 - share), np.sqrt(share)
        within = np.hypot(old * self.deviation, new * deviation)
        self.deviation = np.hypot(within, old * new * (mean - self.mean))
        self.mean = np.where(is_spoiled, mean, self.mean + share * (mean - self.mean))
        self.n_nonzero = self.n_nonzero + np.ravel((block != 0).sum(axis=0))

    def _tame(self, block: Table) -> Table:
        """Return one of `_blocks` after `taming`. Sparse zeros stay zeros."""
        if not self.is_sparse:
            return self.taming(block)
        block.data = self.taming(block.data, block.indices)
        return block

    def _scale_sparse(self, block: Table, dtype: DTypeLike) -> Table:
        block = self._tame(block)
        if self.offset.any():
            ones = sparse.csr_matrix(np.ones((block.shape[0], 1)))
            block = block - ones @ sparse.csr_matrix(self.offset)
        values = (block.data / self.scale[block.indices]).astype(dtype)
        places = np.maximum(self.places[block.indices], 0)  # Where -1, the value is 0.
        shape = (block.shape[0], self.width)
        return sparse.csr_matrix((values, places, block.indptr), shape)

    def _blocks(self, X: Table) -> Iterator[tuple[slice, Table]]:
        """Yield runs of rows in float64, stored as `is_sparse` says."""
        stays_sparse = self.is_sparse and sparse.issparse(X)
        row_cells = X.nnz // X.shape[0] + 1 if stays_sparse else X.shape[1]
        for rows in blocks(X.shape[0], max(1, _CELLS_AT_ONCE // row_cells)):
            block = X[rows]
            if self.is_sparse:
                block = sparse.csr_matrix(block, dtype=np.float64, copy=True)
                block.sum_duplicates()
                block.eliminate_zeros()
            else:
                block = block.toarray() if sparse.issparse(block) else block
                block = block.astype(np.float64, copy=False)
            yield rows, block

    def check_feeds(
        self, check: fields.Check, name: str, form: tuple[int, bool]
    ) -> None:
        """Require a stored network, with this `MLP.input_form`, to fit the output."""
        fits = form == (self.width, self.is_sparse)
        check.require(fits, name, "made for the scaled columns")

    def _check_state(self, check: fields.Check) -> None:
        n_columns, last = len(self.places), int(self.places.max())
        check.require(-1 <= self.places.min() <= last < n_columns, "places", "columns")
        width = max(1, last + 1) if self.is_sparse else n_columns
        check.require(self.width == width, "width", str(width))
