"""The sample space: the rows that a density considers possible."""

import math
from collections.abc import Hashable, Mapping

import numpy as np

from sknce._tables import sphere
from sknce._tables.box import Box
from sknce._tables.checking import check_finite
from sknce._tables.columns import Column, find
from sknce._tables.reading import RawTable, read_objects
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Mask, Rng


class TableSpace(Stored):
    """The rows whose cells are values of their columns. `read` makes them a matrix.

    A *strict* space is one that a single Z can add up: it has no missing cell, no level
    that training never saw, and no value between two steps. Its *index form* replaces
    each level by its position, so that every discrete column is a range of whole
    numbers. Columns of reals make a box, and `on_sphere` keeps only its unit vectors.
    """

    _schema = Schema(
        "TableSpace",
        derived=["box", "is_discrete"],
        columns=fields.list_of(fields.part(Column)),
        library=fields.option("pandas", "polars", "pyarrow"),
        is_strict=fields.of(bool),
        on_sphere=fields.of(bool),
    )

    def __init__(
        self,
        columns: list[Column],
        box: Box,
        library: str = "pandas",
        *,
        is_strict: bool,
    ) -> None:
        #: The library whose data frames hold samples.
        self.columns, self.library = columns, library
        self.is_strict, self.on_sphere = is_strict, False
        for column, *bounds in zip(columns, *box, strict=True):
            # Bounds mean nothing for a text, and a single pair is meant for numbers.
            if not column.is_text:
                column.bounds = np.array(bounds)
        self._derive()

    def _derive(self) -> None:
        self.box = Box(*np.array([column.bounds for column in self.columns]).T.copy())
        self.is_discrete = np.array([x.type != "continuous" for x in self.columns])

    @property
    def names(self) -> list[Hashable]:
        """The columns' names, or their positions in an array."""
        return [column.name for column in self.columns]

    @property
    def is_box(self) -> bool:
        """Whether the rows are all the real vectors within the bounds."""
        return self.is_strict and not (self.on_sphere or self.is_discrete.any())

    @property
    def is_all_reals(self) -> bool:
        """Whether the space is a box without bounds."""
        return self.is_box and bool(np.isinf(self.box).all())

    def read(self, table: RawTable) -> Floats:
        """Return a table with these columns as a matrix; raise at an infinite cell."""
        if len(table.columns) != len(self.columns):
            raise ValueError(
                f"The energy was fitted on {len(self.columns)} columns, and X has "
                f"{len(table.columns)}. Give it the same columns."
            )
        pairs = zip(self.columns, table.columns, strict=True)
        X = np.array([column.encode(raw) for column, raw in pairs]).T.copy()
        check_finite(X, table.names, "X", allow_nan=not self.is_strict)
        return X

    def read_given(self, given: Mapping[Hashable, object]) -> Floats:
        """Return the row that has the given values, and NaN in the other columns."""
        if not isinstance(given, Mapping):
            raise TypeError(
                "given must be a mapping from columns to values, such as "
                f"{{{self.names[0]!r}: ...}}, got {given!r}."
            )
        row = np.full(len(self.columns), np.nan)
        for key, value in given.items():
            j = position("given", key, self.names)
            column, low, high = self.columns[j], self.box.low[j], self.box.high[j]
            raw = read_objects(column.name, [value], "given")
            row[j] = x = column.encode(raw, "given")[0]
            if column.type == "categorical" and x not in column.values:
                levels = _listing(column.decode(column.values).tolist())
                fix = f"Its levels are {levels}."
            elif not (low <= x <= high and math.isfinite(x)):
                fix = f"Give a finite number within the bounds ({low}, {high})."
            else:
                continue
            raise ValueError(f"Column {column.name!r} cannot be given {value!r}. {fix}")
        return row

    def _are_values(self, X: Floats) -> Mask:
        """Tell which cells of a strict space are values of their columns."""
        allowed = np.ones(X.shape, dtype=bool)
        for j in np.flatnonzero(self.is_discrete):
            allowed[:, j] = self.columns[j].is_value(X[:, j])
        return allowed

    def contains(self, X: Floats) -> Mask:
        """Tell which rows lie in the space."""
        if not self.is_strict:
            return ~np.any(self.box.outside(X), axis=1)
        if self.on_sphere:
            return sphere.contains(X)
        inside = self.box.contains(X)
        return inside if self.is_box else inside & self._are_values(X).all(axis=1)

    def check(self, X: Floats) -> None:
        """Raise if a row lies outside the space."""
        self.box.check(X, self.names)
        if self.on_sphere:
            sphere.check(X)
        elif self.is_strict and not (allowed := self._are_values(X)).all():
            i, j = divmod(int(allowed.argmin()), X.shape[1])
            column = self.columns[j]
            raise ValueError(
                f"Column {column.name!r} of X is {column.type}, and cannot be "
                f"{X[i, j]}, as it is at row {i}. Correct the cell, or give the column "
                "another type in column_types."
            )

    def _levels(self) -> list[tuple[int, Floats]]:
        """Return the position and the levels of each categorical column."""
        pairs = enumerate(self.columns)
        return [(j, each.values) for j, each in pairs if each.type == "categorical"]

    def to_index(self, X: Floats) -> Floats:
        """Return rows of the space in index form."""
        X = X.copy()
        for j, levels in self._levels():
            X[:, j] = find(levels, X[:, j])
        return X

    def from_index(self, indices: Floats) -> Floats:
        """Return rows in index form as rows of the space."""
        X = indices.astype(np.float64)
        for j, levels in self._levels():
            X[:, j] = levels[indices[:, j].astype(np.intp)]
        return X

    def index_bounds(self) -> tuple[Floats, Floats]:
        """Return the least and the greatest value of each column in index form."""
        low = np.where(self.is_discrete, np.ceil(self.box.low), self.box.low)
        high = np.where(self.is_discrete, np.floor(self.box.high), self.box.high)
        for j, levels in self._levels():
            low[j], high[j] = 0, len(levels) - 1
        return low, high

    def cell_widths(self) -> Floats:
        """Return how wide an interval each column's values can have without overlap.

        A continuous noise serves a strict space through these cells. The width is 0 for
        a continuous column.
        """
        widths = self.is_discrete.astype(np.float64)
        for j, levels in self._levels():
            widths[j] = np.diff(levels).min() if len(levels) > 1 else 1.0
        return widths

    def spread(self, X: Floats, rng: Rng) -> Floats:
        """Return rows with each discrete value drawn anew from its cell."""
        return X + self.cell_widths() * rng.uniform(-0.5, 0.5, X.shape)

    def snap(self, points: Floats) -> Floats:
        """Undo `spread`. A point that is in no level's cell stays outside the space."""
        X = np.where(self.is_discrete, np.round(points), points)
        widths = self.cell_widths()
        for j, levels in self._levels():
            x = points[:, j]
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, x)]
            X[:, j] = np.where(np.abs(x - nearest) <= widths[j] / 2, nearest, x)
        return X

    def _check_state(self, check: fields.Check) -> None:
        check.shape("columns", (len(self.columns),), "d")


def position(parameter: str, key: object, names: list[Hashable]) -> int:
    """Return the position of the column that a parameter names or numbers."""
    if key in names:
        return names.index(key)
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return int(key)
    raise ValueError(
        f"{parameter} names the column {key!r}, which the training table does not "
        f"have. Its columns are {_listing(names)}."
    )


def _listing(items: list[Hashable]) -> str:
    return ", ".join(map(repr, items[:20])) + ", ..." * (len(items) > 20)
