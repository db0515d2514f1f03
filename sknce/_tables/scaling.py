"""Scaling the columns of a network's input, so that their units do not matter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from sknce._training import blocks
from sknce._utils.memory import check_memory

_Vector = NDArray[np.float64]

# A table with a smaller share of non-zero cells is handled as a sparse one.
_SPARSE_BELOW = 0.05
# In a sparse table, a column with a larger share of non-zero cells is centred.
_FULL_ABOVE = 0.9
_CELLS_AT_ONCE = 2**21
_ROUNDING = 1e-14


def is_mostly_zero(X: Any) -> bool:
    """Tell whether X is best handled as sparse, however it is stored."""
    n_nonzero = np.count_nonzero(X.data if sparse.issparse(X) else X)
    return bool(n_nonzero < _SPARSE_BELOW * X.shape[0] * X.shape[1])


class ColumnScaler:
    """Standardizes columns, or for a table that is mostly zero, keeps its zeros.

    There, a column is divided by the typical size of its non-zero values, so an
    indicator stays 0 or 1, and columns that were always zero are left out. The values
    decide between the two, not the container: an array and a sparse matrix of the same
    numbers give the same model. A column that has never varied becomes zero.
    """

    def __init__(self, X: Any) -> None:
        self.is_sparse = is_mostly_zero(X)
        self.n_rows = 0
        self.mean, self.deviation, self.n_nonzero = (
            np.zeros(X.shape[1]) for _ in range(3)
        )
        #: Each column's place in sparse output, or -1.
        self.places = np.full(X.shape[1], -1, dtype=np.int32)
        self.update(X)

    def update(self, X: Any) -> None:
        """Take more rows into account. Sparse output may gain columns at its end."""
        for _, block in self._blocks(X):
            mean, deviation, n_nonzero = (
                _sparse_moments(block) if self.is_sparse else _dense_moments(block)
            )
            # The pooled variance of Chan, Golub and LeVeque, without any square.
            self.n_rows += block.shape[0]
            share = block.shape[0] / self.n_rows
            old, new = np.sqrt(1 - share), np.sqrt(share)
            within = np.hypot(old * self.deviation, new * deviation)
            self.deviation = np.hypot(within, old * new * (mean - self.mean))
            self.mean = self.mean + share * (mean - self.mean)
            self.n_nonzero = self.n_nonzero + n_nonzero
        unplaced = np.flatnonzero((self.places < 0) & (self.n_nonzero > 0))
        self.places[unplaced] = self.places.max() + 1 + np.arange(len(unplaced))

        filled = self.n_nonzero / self.n_rows
        centred = (filled > _FULL_ABOVE) | (not self.is_sparse)
        typical = np.hypot(self.mean, self.deviation) / np.sqrt(filled + (filled == 0))
        varies = self.deviation > _ROUNDING * np.abs(self.mean)
        self.offset = np.where(centred, self.mean, 0.0)
        self.scale = np.where(
            varies, np.where(centred, self.deviation, typical), np.inf
        )
        self.width = int(
            max(1, self.places.max() + 1) if self.is_sparse else len(filled)
        )
        #: The mean squared length of a scaled row.
        self.row_size = float(np.where(centred, 1, filled)[varies].sum())

    @property
    def sparse_input(self) -> float | None:
        """The argument of that name for the `MLP` that reads the output."""
        return self.row_size if self.is_sparse else None

    def transform(self, X: Any, dtype: DTypeLike = np.float64) -> Any:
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
            np.divide(block - self.offset, self.scale, out=scaled[rows])
        return scaled

    def _scale_sparse(self, block: Any, dtype: DTypeLike) -> Any:
        if self.offset.any():
            ones = sparse.csr_matrix(np.ones((block.shape[0], 1)))
            block = block - ones @ sparse.csr_matrix(self.offset)
        values = (block.data / self.scale[block.indices]).astype(dtype)
        places = np.maximum(self.places[block.indices], 0)  # Where -1, the value is 0.
        shape = (block.shape[0], self.width)
        return sparse.csr_matrix((values, places, block.indptr), shape)

    def _blocks(self, X: Any) -> Iterator[tuple[slice, Any]]:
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


def _dense_moments(block: Any) -> tuple[_Vector, _Vector, Any]:
    unit = np.abs(block).max(axis=0)
    values = block / np.where(unit > 0, unit, 1)
    n_nonzero = np.count_nonzero(block, axis=0)
    return values.mean(axis=0) * unit, values.std(axis=0) * unit, n_nonzero


def _sparse_moments(block: Any) -> tuple[_Vector, _Vector, Any]:
    (n, width), columns = block.shape, block.indices
    unit = np.zeros(width)
    np.maximum.at(unit, columns, np.abs(block.data))
    values = block.data / unit[columns]
    n_nonzero = np.bincount(columns, minlength=width)
    mean = np.bincount(columns, values, width) / n
    squares = np.bincount(columns, (values - mean[columns]) ** 2, width)
    deviation = np.sqrt((squares + (n - n_nonzero) * mean**2) / n)
    return mean * unit, deviation * unit, n_nonzero
