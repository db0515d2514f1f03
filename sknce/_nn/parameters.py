"""Trainable arrays and the forms that their gradients take."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sknce._kernels import layers
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Rng, Table


class Parameter(Stored):
    """A float32 array with its optimizer state.

    A `table` is a matrix of which a batch uses few rows. Its gradient is a
    `RowGradient`, and a step touches only those rows. `decay` multiplies the
    optimizer's weight decay.
    """

    _schema = Schema(
        "Parameter",
        value=fields.array(np.float32, None),
        square=fields.array(np.float32, None),
        mean=fields.array(np.float32, None).or_none(),
        decay=fields.NUMBER,
        n_steps=fields.count(),
    )

    def __init__(self, value: ArrayLike, *, decay: float = 1.0, table: bool = False):
        self.value = np.ascontiguousarray(value, dtype=np.float32)
        self.decay = float(decay)
        self.mean = None if table else np.zeros(self.value.shape, dtype=np.float32)
        self.square = np.zeros(self.value.shape, dtype=np.float32)
        self.n_steps = 0

    @classmethod
    def uniform(
        cls, shape: tuple[int, int], fan_in: float, rng: Rng, *, table: bool = False
    ) -> Self:
        """Return starting weights, drawn evenly within ``1 / sqrt(fan_in)`` of zero."""
        values = rng.random(shape, dtype=np.float32)
        values -= 0.5
        values *= 2 / np.sqrt(fan_in)
        return cls(values, table=table)

    @property
    def is_table(self) -> bool:
        """Whether the rows are updated one by one."""
        return self.mean is None

    def append(self, rows: ArrayLike) -> None:
        """Add new rows to a table."""
        new = np.asarray(rows, dtype=np.float32)
        self.value = np.concatenate([self.value, new])
        self.square = np.concatenate([self.square, np.zeros_like(new)])

    @staticmethod
    def field(shape: str, *, table: bool = False) -> fields.Field:
        """Return the stored field for a parameter of this shape."""

        def verify(check: fields.Check, name: str, parameter: Parameter) -> None:
            check.part(name, parameter, Parameter)
            check.shape(name, parameter.value.shape, shape)
            check.require(parameter.is_table == table, name, f"of table={table}")

        return fields.Field(verify)

    def _check_state(self, check: fields.Check) -> None:
        shape = self.value.shape
        for name, array in self.to_state().items():
            if isinstance(array, np.ndarray):
                is_right = array.shape == shape and array.flags.c_contiguous
                check.require(is_right, name, f"of shape {shape}, in C order")


class SparseRows(NamedTuple):
    """A CSR matrix whose columns stand for the rows of a table."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    weights: Floats

    @classmethod
    def from_csr(cls, X: Table) -> Self:
        """View a SciPy CSR matrix whose indices were checked."""
        return cls(
            np.ascontiguousarray(X.indptr, dtype=np.int64),
            np.ascontiguousarray(X.indices, dtype=np.int32),
            np.ascontiguousarray(X.data),
        )

    @classmethod
    def picking(cls, indices: ArrayLike, weights: Floats | None = None) -> Self:
        """Return the matrix with one entry a row, in the columns `indices`."""
        columns = np.ascontiguousarray(indices, dtype=np.int32).ravel()
        if weights is None:
            weights = np.ones(len(columns), dtype=np.float32)
        return cls(np.arange(len(columns) + 1, dtype=np.int64), columns, weights)

    @classmethod
    def summing(cls, groups: Indices) -> Self:
        """Return the matrix whose row g adds up the table's rows in group g."""
        indptr = np.append(0, np.cumsum(np.bincount(groups))).astype(np.int64)
        columns = np.argsort(groups, kind="stable").astype(np.int32)
        return cls(indptr, columns, np.ones(len(columns), dtype=np.float32))

    def times(self, table: Floats) -> Floats:
        """Multiply by `table`, in the precision of the weights."""
        indices = self.indices
        if table.dtype != self.weights.dtype:
            used, inverse = np.unique(indices, return_inverse=True)
            table = table[used].astype(self.weights.dtype)
            indices = inverse.astype(np.int32)
        out = np.empty((len(self.indptr) - 1, table.shape[1]), dtype=table.dtype)
        layers.combine_rows(self.indptr, indices, self.weights, table, out)
        return out


class RowGradient(NamedTuple):
    """The gradient ``rows.T @ values`` of a table, not multiplied out."""

    rows: SparseRows
    values: Floats


#: Terms of a gradient. Those of the same parameter add up.
Gradients = list[tuple[Parameter, Any]]
