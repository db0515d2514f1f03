"""The sample space of complete rows in which some columns are discrete."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sknce._tables.checking import check_finite
from sknce._tables.columns import Column, TableSpace, find
from sknce._tables.reading import RawColumn, read_columns
from sknce._tables.spaces import Box
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Mask, Rng


class Lattice(TableSpace):
    """Rows of whole numbers, levels and reals, within a box. Z sums over the first two.

    A categorical column has only the levels that it had in training. In index form, a
    level is replaced by its position, so that each discrete column is a range of whole
    numbers.
    """

    _schema = Schema("Lattice")

    @classmethod
    def of(
        cls,
        table: Sequence[RawColumn],
        kinds: Sequence[str],
        bounds: Any,
        library: str = "pandas",
    ) -> Self:
        """Return the space of a table whose columns have the types `kinds`."""
        columns = []
        for raw, kind in zip(table, kinds, strict=True):
            # Counts have a step of 1, even if those in the table are all even.
            column = Column(raw, kind.replace("integer", "continuous"), False, False)
            if kind == "integer":
                column.type, column.origin, column.step = kind, 0.0, 1.0
            columns.append(column)
        return cls(columns, Box.from_bounds(bounds, len(columns)), library)

    @classmethod
    def of_bits(cls, n_features: int) -> Self:
        """Return the space of the vectors of zeros and ones."""
        table = list(read_columns(np.zeros((1, n_features))))
        return cls.of(table, ["integer"] * n_features, (0, 1))

    @property
    def is_discrete(self) -> Mask:
        """Which columns are integer or categorical."""
        return np.array([column.type != "continuous" for column in self.columns])

    def _categorical(self) -> list[tuple[int, Floats]]:
        """Return the position and the levels of each categorical column."""
        pairs = enumerate(self.columns)
        return [(j, each.values) for j, each in pairs if each.type == "categorical"]

    def encode(self, table: Sequence[RawColumn]) -> Floats:
        """Return a table with these columns as a matrix; raise at a missing cell."""
        X = super().encode(table)
        check_finite(X, self.names, "X")
        return X

    def _are_allowed(self, X: Floats) -> Mask:
        """Tell which cells are values of their columns' types."""
        is_any_real = [column.type != "integer" for column in self.columns]
        allowed = (np.round(X) == X) | is_any_real
        for j, levels in self._categorical():
            allowed[:, j] = find(levels, X[:, j]) >= 0
        return allowed

    def contains(self, X: Floats) -> Mask:
        """Tell which rows lie in the space."""
        return self.box.contains(X) & self._are_allowed(X).all(axis=1)

    def check(self, X: Floats, names: Any = None) -> None:
        """Raise if a row lies outside the space."""
        super().check(X, names)
        allowed = self._are_allowed(X)
        if not allowed.all():
            i, j = divmod(int(allowed.argmin()), X.shape[1])
            column = self.columns[j]
            raise ValueError(
                f"Column {column.name!r} of X is {column.type}, and cannot be "
                f"{X[i, j]}, as it is at row {i}. Correct the cell, or give the column "
                "another type in column_types."
            )

    def to_index(self, X: Floats) -> Floats:
        """Return rows of the space in index form."""
        X = X.copy()
        for j, levels in self._categorical():
            X[:, j] = find(levels, X[:, j])
        return X

    def from_index(self, indices: Floats) -> Floats:
        """Return rows in index form as rows of the space."""
        X = indices.astype(np.float64)
        for j, levels in self._categorical():
            X[:, j] = levels[indices[:, j].astype(np.intp)]
        return X

    def index_bounds(self) -> tuple[Floats, Floats]:
        """Return the least and the greatest value of each column in index form."""
        low = np.where(self.is_discrete, np.ceil(self.box.low), self.box.low)
        high = np.where(self.is_discrete, np.floor(self.box.high), self.box.high)
        for j, levels in self._categorical():
            low[j], high[j] = 0, len(levels) - 1
        return low, high

    def cell_widths(self) -> Floats:
        """Return how wide an interval each column's values can have without overlap.

        A continuous noise serves the space through these cells. The width is 0 for a
        continuous column.
        """
        widths = self.is_discrete.astype(np.float64)
        for j, levels in self._categorical():
            widths[j] = np.diff(levels).min() if len(levels) > 1 else 1.0
        return widths

    def spread(self, X: Floats, rng: Rng) -> Floats:
        """Return rows with each discrete value drawn anew from its cell."""
        return X + self.cell_widths() * rng.uniform(-0.5, 0.5, X.shape)

    def snap(self, points: Floats) -> Floats:
        """Undo `spread`. A point that is in no level's cell stays outside the space."""
        X = np.where(self.is_discrete, np.round(points), points)
        widths = self.cell_widths()
        for j, levels in self._categorical():
            x = points[:, j]
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, x)]
            X[:, j] = np.where(np.abs(x - nearest) <= widths[j] / 2, nearest, x)
        return X
