"""The sample space: the rows that a density considers possible."""

import math
from collections.abc import Hashable, Mapping
from typing import Self

import numpy as np

from sknce._tables import sphere
from sknce._tables.box import Bounds, Box
from sknce._tables.checking import check_finite, check_names
from sknce._tables.columns import Column, find
from sknce._tables.frames import fill_gaps
from sknce._tables.reading import RawColumn, RawTable, read_objects
from sknce._tables.rules.kinds import Formula, GapLookup, Rule
from sknce._tables.rules.mending import recompute
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask, Rng


class TableSpace(Stored):
    """The rows whose cells are values of their columns. `read` makes them a matrix.

    A *strict* space is one that a single Z can add up: it has no missing cell, no level
    that training never saw, and no value between two steps. Its *index form* replaces
    each level by its position, so that every discrete column is a range of whole
    numbers. Columns of reals make a box, and `on_sphere` keeps only its unit vectors.
    """

    _schema = Schema(
        "TableSpace",
        derived=["box", "is_discrete", "derivations", "gap_rules"],
        columns=fields.list_of(fields.part(Column)),
        rules=fields.list_of(fields.part(Rule)),
        is_frame=fields.of(bool),
        library=fields.option("pandas", "polars", "pyarrow"),
        is_strict=fields.of(bool),
        on_sphere=fields.of(bool),
    )

    def __init__(self, columns: list[Column], *, is_strict: bool) -> None:
        self.columns, self.is_strict, self.on_sphere = columns, is_strict, False
        #: The library whose data frames hold samples, and whether they come as such.
        self.library, self.is_frame = "pandas", False
        self.rules: list[Rule] = []
        self._derive()

    @classmethod
    def within(
        cls, bounds: Bounds, columns: list[Column], table: RawTable, *, is_strict: bool
    ) -> Self:
        """Return the space of a table's columns, which get the parameter `bounds`."""
        if isinstance(bounds, Mapping):
            for key, pair in bounds.items():
                column = columns[position("bounds", key, table.names)]
                column.bounds = read_range(column, pair, "bounds", may_be_point=False)
        else:
            box = Box.from_bounds(bounds, len(columns))
            for column, *pair in zip(columns, *box, strict=True):
                # A single pair is meant for the numbers.
                column.bounds = column.bounds if column.is_text else np.array(pair)
        space = cls(columns, is_strict=is_strict)
        space.library, space.is_frame = table.library, table.is_frame
        return space

    def obey(self, rules: list[Rule], X: Floats) -> None:
        """Take on the rules of the rows `X`.

        A formula's result, or a date that follows another, goes where its sources take
        it. So it keeps only a wall at zero, and only if the cells in its gaps would.
        """
        self.rules = rules
        self._derive()
        for j, rule in self.derivations.items():
            column, low = self.columns[j], -np.inf
            is_date = column.storage == "datetime"
            if isinstance(rule, Formula) and not is_date and column.walls[0] >= 0:
                low = low if (rule.predict(X[np.isnan(X[:, j])]) < 0).any() else 0
            if isinstance(rule, Formula) or is_date:
                column.walls = np.array([low, np.inf])
                column.is_closed &= column.type == "categorical"

    def _derive(self) -> None:
        self.box = Box(*np.array([column.bounds for column in self.columns]).T.copy())
        self.is_discrete = np.array([x.type != "continuous" for x in self.columns])
        #: The rule by which each derived column follows from others.
        self.derivations = {rule.target: rule for rule in self.rules if rule.derives}
        #: For a column, the rule that says where it is missing.
        self.gap_rules = {x.target: x for x in self.rules if isinstance(x, GapLookup)}

    def sources_first(self, order: list[int]) -> list[int]:
        """Return an order of the columns in which each follows its sources."""
        result: dict[int, None] = {}
        while order:
            waiting = []
            for j in order:
                rule = self.derivations.get(j)
                if rule is None or result.keys() >= set(rule.sources):
                    result[j] = None
                else:
                    waiting.append(j)
            if len(waiting) == len(order):
                raise fields.Damaged("its rules derive a column from itself")
            order = waiting
        return list(result)

    def solve(self, X: Floats) -> None:
        """Fill in, in place, the gaps that the rules fix."""
        n_gaps = math.inf
        while self.rules and 0 < (n_left := np.isnan(X).sum()) < n_gaps:
            n_gaps = n_left
            for rule in sorted(self.rules, key=lambda rule: rule.looseness):
                rule.solve(X)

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
        check_names(self.names, table)
        pairs = zip(self.columns, table.columns, strict=True)
        X = np.array([column.encode(raw) for column, raw in pairs]).T.copy()
        check_finite(X, table.names, "X", allow_nan=not self.is_strict)
        return X

    def write(self, X: Floats, rng: Rng) -> RawTable:
        """Undo `read`, making up what was not stored."""
        columns = [
            each.decode(x, rng) for each, x in zip(self.columns, X.T, strict=True)
        ]
        return RawTable(columns, self.library, self.is_frame)

    def fill(
        self,
        table: object,
        X: Floats,
        filled: Floats,
        rng: Rng,
        read: RawTable | None = None,
    ) -> object:
        """Return a copy of a user's table, which reads as `X`, with `filled` gaps.

        A caller that has `read` the table saves reading it again.
        """
        own = (read or RawTable.of(table)).columns
        cells: dict[int, tuple[Indices, RawColumn]] = {}
        filled = recompute(self.rules, filled, np.isnan(X))
        for j, (column, raw) in enumerate(zip(self.columns, own, strict=True)):
            if (rows := np.flatnonzero(np.isnan(X[:, j]))).size:
                x = filled[rows, j]
                if raw.form.resolution and column.has_steps:
                    # The dtype must round a mean anyway. A rule may have put a cell
                    # beyond a wall, where it stays unless it is negative.
                    x = np.where(x < 0, column.nearest(x), column.snap(x))
                cells[j] = rows, column.decode(x, rng)
        return fill_gaps(table, cells, own)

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
        self.box.check(X, self.names, lambda j, x: self.columns[j].show(x))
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
        for rule in self.rules:
            pairs = zip(rule.places, rule.columns, strict=True)
            is_own = all(
                j < len(self.columns) and self.columns[j] is x for j, x in pairs
            )
            check.require(is_own, "rules", "about its columns")
        self._derive()
        self.sources_first(list(range(len(self.columns))))


def position(parameter: str, key: object, names: list[Hashable]) -> int:
    """Return the position of the column that a parameter names or numbers."""
    if key in names:
        return names.index(key)
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return int(key)
    raise ValueError(
        f"{parameter} names the column {key!r}, which the training table does not "
        f"have. Its columns are {listing(names)}."
    )


def read_range(
    column: Column, pair: object, parameter: str, may_be_point: bool
) -> Floats:
    """Return a user's ``(low, high)`` for a column, encoded. None is an open side."""
    sides = np.array([-np.inf, np.inf])
    given = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
    is_pair = len(given) == 2
    has_order = column.type == "datetime" or not column.is_text
    for i, side in enumerate(given if is_pair and has_order else []):
        if isinstance(side, float) and math.isinf(side):
            sides[i] = side
        elif side is not None:
            raw = read_objects(column.name, [side], parameter)
            sides[i] = column.encode(raw, parameter)[0]
    is_rising = sides[0] < sides[1] or (may_be_point and sides[0] == sides[1])
    if not (is_pair and has_order and is_rising):
        raise ValueError(
            f"{parameter} gives column {column.name!r} the range {pair!r}. A range is "
            "(low, high), with low below high, for a column of numbers or dates. Use "
            "None for an open side."
        )
    return sides


def listing(items: list[Hashable]) -> str:
    """Return the first few of some names, for a message."""
    return ", ".join(map(repr, items[:20])) + ", ..." * (len(items) > 20)
