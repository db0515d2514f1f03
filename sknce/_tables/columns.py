"""The sample space of a table whose columns are of different types.

Such a table is encoded as a float64 matrix. A number stands for itself, a text for the
number of its level, and NaN for a missing cell.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from sknce._tables import grids
from sknce._tables.checking import check_finite
from sknce._tables.reading import STORAGES, RawColumn, read_objects
from sknce._tables.spaces import Box
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import check_option

TYPES = ("continuous", "integer", "categorical")
#: What the parameter ``column_types`` may be.
ColumnTypes = str | Mapping[Any, str]

# A text column with more levels than this share of its rows names its rows.
_NEARLY_EVERY_ROW = 0.9


class Column(Stored):
    """The values that one column may take.

    Attributes
    ----------
    name : str or int
        The column's name, or its position in an array.
    type : {"continuous", "integer", "categorical"}
        Its type.
    storage : str
        How the training table kept it, which samples imitate.
    values : ndarray
        In rising order: the numbers that stand for the levels of a categorical column,
        or the point masses of a continuous one.
    labels : list of str or None
        The text of each level, if the levels came as text.
    is_text : bool
        Whether some label is not a number, so that `values` merely count the levels.
    origin, step : float
        The grid ``origin + i * step`` of an integer column, or the grid to which a
        continuous column was rounded. Without a grid, the step is 0.
    decimals : int or None
        The number of decimals that the grid's points have.
    """

    _schema = Schema(
        "Column",
        name=fields.of(object),
        type=fields.option(*TYPES),
        storage=fields.option(*STORAGES),
        values="n_values?",
        labels=fields.list_of(fields.of(str)).or_none(),
        is_text=fields.of(bool),
        origin=fields.NUMBER,
        step=fields.NUMBER,
        decimals=fields.count().or_none(),
    )

    def __init__(self, raw: RawColumn, kind: str, point_masses: bool, grid: bool):
        """Learn the column from its training cells, as the type `kind` or "auto".

        `point_masses` and `grid` say whether to look for those in a numeric column.
        """
        self.name, self.storage, self.type = raw.name, raw.storage, kind
        self.values: Floats = np.empty(0)
        self.labels: list[str] | None = None
        self.origin, self.step, self.is_text = 0.0, 0.0, False
        self.decimals: int | None = None
        if np.isnan(raw.numbers).all():
            raise ValueError(
                f"Column {self.name!r} of X is missing in every row, so there is "
                "nothing to learn about it. Drop the column."
            )
        has_levels = raw.storage in ("boolean", "category") or raw.find_word()
        if kind == "categorical" or (kind == "auto" and has_levels):
            self._learn_levels(raw, is_declared=kind != "auto")
        else:
            numbers = raw.as_numbers(fix=f"It cannot be {kind}: make it 'categorical'.")
            self._learn_numbers(numbers[np.isfinite(numbers)], point_masses, grid)

    def _learn_levels(self, raw: RawColumn, is_declared: bool) -> None:
        self.type = "categorical"
        observed = raw.numbers[~np.isnan(raw.numbers)]
        self.values = np.unique(observed)
        if raw.labels is None:
            return
        labels = [raw.labels[int(i)] for i in self.values]
        word = raw._replace(labels=labels).find_word()
        if not is_declared and len(labels) > max(10, _NEARLY_EVERY_ROW * len(observed)):
            raise ValueError(
                f"Column {self.name!r} of X has {len(labels):,} different texts in "
                f"{len(observed):,} rows, such as {word or labels[0]!r}, as names or "
                "identifiers do. Drop it. If it should hold numbers, make such cells "
                f"missing. To keep it, pass column_types={{{self.name!r}: "
                "'categorical'}."
            )
        numbers = np.array([] if word else [float(label) for label in labels])
        self.is_text = len(np.unique(numbers[np.isfinite(numbers)])) < len(labels)
        numbers = np.arange(len(labels), dtype=np.float64) if self.is_text else numbers
        self.values = np.sort(numbers)
        self.labels = [labels[i] for i in np.argsort(numbers)]

    def _learn_numbers(self, numbers: Floats, point_masses: bool, grid: bool) -> None:
        distinct, counts = np.unique(numbers, return_counts=True)
        if not len(distinct):  # All cells are infinite, which `encode` will report.
            distinct, counts = np.zeros(1), np.ones(1, dtype=np.intp)
        if self.type == "auto":
            is_mass = len(distinct) == 1 and point_masses
            is_integer = (
                grid and not is_mass and grids.integer_step(distinct, len(numbers))
            )
            self.type = "integer" if is_integer else "continuous"
        if self.type == "integer":
            self.step = grids.integer_step(distinct, len(numbers))
            self.step = self.step or grids.even_step(distinct)
            if not self.step:
                raise ValueError(
                    f"Column {self.name!r} of X cannot be 'integer': it holds "
                    f"{distinct[(distinct % 1 != 0).argmax()]}, and its values are not "
                    "evenly spaced. Round it, or make it 'continuous'."
                )
        elif grid:
            if 2 < len(distinct) < len(numbers):
                self.step = grids.even_step(distinct)
            if point_masses:
                self.values = grids.find_point_masses(distinct, counts, self.step > 0)
        self.origin = float(distinct[len(distinct) // 2])
        if self.step or grid:
            self.decimals = grids.count_decimals(distinct)
        if self.decimals is not None and len(distinct) > 1:
            self.step = round(self.step, self.decimals) or 10.0**-self.decimals

    def index(self, x: Floats) -> Floats:
        """Return the number of the grid's point that is nearest to each value."""
        with np.errstate(over="ignore"):
            return np.floor((x - self.origin) / self.step + 0.5)

    def point(self, index: Floats) -> Floats:
        """Return the grid's points with these numbers."""
        x = self.origin + index * self.step
        if self.decimals is None:
            return x
        with np.errstate(over="ignore"):
            return np.where(np.abs(x) < 1e15, np.round(x, self.decimals), x) + 0.0

    def span(self, low: float, high: float) -> Floats:
        """Return the numbers of the grid's first and last points within bounds."""
        first, last = (np.array([low, high]) - self.origin) / self.step
        # A point on the bound counts, even if rounding has put it slightly outside.
        return np.array([np.ceil(first - 0.02), np.floor(last + 0.02)])

    def encode(self, raw: RawColumn, table: str = "X") -> Floats:
        """Return cells as numbers. A new text gets a number that is no level's."""
        if self.labels is None or (raw.labels is None and not self.is_text):
            return raw.as_numbers(table, "In the training table it held only numbers.")
        if raw.labels is None:  # Mixed levels, such as 1, 2 and "3+", may lack a text.
            distinct, codes = np.unique(raw.numbers, return_inverse=True)
            labels = [str(int(x)) if x % 1 == 0 else str(x) for x in distinct.tolist()]
            codes = np.where(np.isnan(raw.numbers), np.nan, codes)
            raw = raw._replace(numbers=codes, labels=labels)
        value_of = dict(zip(self.labels, self.values.tolist(), strict=True))
        unseen = math.nextafter(self.values[0], -math.inf)
        return raw.replace_labels([value_of.get(x, unseen) for x in raw.labels or ()])

    def decode(self, x: Floats) -> Any:
        """Return complete, encoded cells as the training table kept them."""
        if self.labels is not None:
            return np.array(self.labels, dtype=object)[find(self.values, x)]
        if self.storage == "boolean" and self.type != "continuous":
            return x > 0.5
        if self.storage not in ("integer", "category") or self.type == "continuous":
            return x
        is_whole = (x % 1 == 0) & (np.abs(x) < 2**63)
        return x.astype(np.int64) if is_whole.all() else x

    def _check_state(self, check: fields.Check) -> None:
        check.require((np.diff(self.values) > 0).all(), "values", "rising")
        is_labelled = self.labels is None or len(self.labels) == len(self.values) > 0
        check.require(is_labelled, "labels", "one for each level")
        is_grid = 0 <= self.step < math.inf and (self.step or self.type != "integer")
        check.require(is_grid, "step", "positive and finite")


def find(values: Floats, x: Floats) -> Indices:
    """Return the position of each of `x` among the rising `values`, or -1."""
    if not len(values):
        return np.full(x.shape, -1)
    places = np.minimum(np.searchsorted(values, x), len(values) - 1)
    return np.where(values[places] == x, places, -1)


class TableSpace(Stored):
    """The rows whose cells are values of their columns, within a box, or missing."""

    _schema = Schema(
        "TableSpace",
        columns=fields.list_of(fields.part(Column)),
        box=fields.part(Box, d="d"),
        library=fields.option("pandas", "polars", "pyarrow"),
    )

    def __init__(self, columns: list[Column], box: Box, library: str) -> None:
        #: The library whose data frames hold samples.
        self.columns, self.library = columns, library
        # Bounds mean nothing for a text, and a single pair is meant for the numbers.
        is_text = np.array([column.is_text for column in columns])
        low, high = np.where(is_text, [[-np.inf], [np.inf]], [box.low, box.high])
        self.box = Box(low.copy(), high.copy())

    @classmethod
    def infer(
        cls,
        table: Sequence[RawColumn],
        rows: Indices | slice = slice(None),
        *,
        column_types: ColumnTypes = "auto",
        bounds: Any = None,
        point_masses: bool = True,
        grid: bool = True,
        library: str = "pandas",
    ) -> Self:
        """Return the space that some `rows` of a table and the parameters fix.

        Without `grid`, a numeric column is plainly continuous unless it is declared.
        """
        kinds = declared_types(column_types, [raw.name for raw in table])
        columns = [
            Column(raw._replace(numbers=raw.numbers[rows]), kind, point_masses, grid)
            for raw, kind in zip(table, kinds, strict=True)
        ]
        return cls(columns, Box.from_bounds(bounds, len(columns)), library)

    @property
    def names(self) -> list[Any]:
        """The columns' names, or their positions in an array."""
        return [column.name for column in self.columns]

    @property
    def attributes(self) -> dict[str, dict[Any, Any]]:
        """The estimator's ``column_types_`` and ``point_masses_``."""
        return {
            "column_types_": {column.name: column.type for column in self.columns},
            "point_masses_": {
                column.name: column.values.copy()
                for column in self.columns
                if column.type == "continuous" and len(column.values)
            },
        }

    def encode(self, table: Sequence[RawColumn]) -> Floats:
        """Return a table with these columns as a matrix; raise at an infinite cell."""
        X = np.empty((len(table[0].numbers), len(table)))
        for j, (column, raw) in enumerate(zip(self.columns, table, strict=True)):
            X[:, j] = column.encode(raw)
        check_finite(X, [raw.name for raw in table], "X", allow_nan=True)
        return X

    def encode_given(self, given: Mapping[Any, Any]) -> Floats:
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

    def contains(self, X: Floats) -> Mask:
        """Tell which rows lie in the space."""
        return np.all(~self.outside(X), axis=1)

    def outside(self, X: Floats) -> Mask:
        """Tell which cells lie beyond the bounds."""
        return (self.box.low > X) | (self.box.high < X)

    def check(self, X: Floats, names: Any = None) -> None:
        """Raise if a row lies outside the space."""
        self.box.check(X, names)

    def _check_state(self, check: fields.Check) -> None:
        check.shape("columns", (len(self.columns),), "d")


def declared_types(column_types: ColumnTypes, names: list[Any]) -> list[str]:
    """Return the type that the parameter gives each column, or "auto"."""
    options = ("auto", *TYPES)
    if not isinstance(column_types, Mapping):
        if not isinstance(column_types, str):
            raise TypeError(
                "column_types must be 'auto', one type for all columns, or a mapping "
                f"such as {{{names[0]!r}: 'integer'}}, got {column_types!r}."
            )
        return [check_option("column_types", column_types, options)] * len(names)
    kinds = ["auto"] * len(names)
    for key, kind in column_types.items():
        check_option(f"column_types[{key!r}]", kind, options)
        kinds[position("column_types", key, names)] = kind
    return kinds


def position(parameter: str, key: object, names: list[Any]) -> int:
    """Return the position of the column that a parameter names or numbers."""
    if key in names:
        return names.index(key)
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return int(key)
    raise ValueError(
        f"{parameter} names the column {key!r}, which the training table does not "
        f"have. Its columns are {_listing(names)}."
    )


def _listing(items: list[Any]) -> str:
    return ", ".join(map(repr, items[:20])) + ", ..." * (len(items) > 20)
