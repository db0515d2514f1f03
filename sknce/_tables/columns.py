"""The values that one column may take: levels, steps or reals.

A column encodes its cells as float64. A number stands for itself, a text for the number
of its level, and NaN for a missing cell.
"""

import math
from collections.abc import Hashable
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sknce._tables.reading import STORAGES, RawColumn
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask


def find(values: Floats, x: Floats) -> Indices:
    """Return the position of each of `x` among the rising `values`, or -1."""
    if not len(values):
        return np.full(x.shape, -1)
    places = np.minimum(np.searchsorted(values, x), len(values) - 1)
    return np.where(values[places] == x, places, -1)


class Column(Stored):
    """What all columns have.

    Attributes
    ----------
    name : str or int
        The column's name, or its position in an array.
    storage : str
        How the training table kept it, which samples imitate.
    bounds : ndarray of shape (2,)
        The lowest and the highest value, which may be infinite.
    values : ndarray
        In rising order: the levels, or the point masses.
    origin, step : float
        The grid ``origin + i * step`` to which values are rounded. It has the step 0 if
        they are not.
    decimals : int or None
        The number of decimals that the grid's points have.
    """

    _schema = Schema(
        None,
        name=fields.of(object),
        storage=fields.option(*STORAGES),
        bounds="2",
        values="n_values?",
        origin=fields.NUMBER,
        step=fields.NUMBER,
        decimals=fields.count().or_none(),
    )

    #: The column's name in ``column_types``.
    type: ClassVar[str]
    #: Whether some level is not a number, so that `values` merely count the levels.
    is_text = False

    def __init__(
        self,
        name: Hashable,
        storage: str = "float",
        values: Floats | None = None,
        origin: float = 0.0,
        step: float = 0.0,
        decimals: int | None = None,
    ) -> None:
        self.name, self.storage = name, storage
        self.values: Floats = np.empty(0) if values is None else values
        self.origin, self.step, self.decimals = origin, step, decimals
        self.bounds = np.array([-np.inf, np.inf])

    def encode(self, raw: RawColumn, table: str = "X") -> Floats:
        """Return cells as numbers."""
        return raw.as_numbers(table, "In the training table it held only numbers.")

    def decode(self, x: Floats) -> NDArray[np.generic]:
        """Return complete, encoded cells as the training table kept them."""
        if self.storage == "boolean":
            return x > 0.5
        is_whole = (x % 1 == 0) & (np.abs(x) < 2**63)
        is_kept_whole = self.storage in ("integer", "category") and is_whole.all()
        return x.astype(np.int64) if is_kept_whole else x

    def is_value(self, x: Floats) -> Mask:
        """Tell which cells are exactly values of the column, bounds apart."""
        return ~np.isnan(x)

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

    @property
    def span(self) -> Floats:
        """The numbers of the grid's first and last points within the bounds."""
        first, last = (self.bounds - self.origin) / self.step
        # A point on the bound counts, even if rounding has put it slightly outside.
        return np.array([np.ceil(first - 0.02), np.floor(last + 0.02)])

    def round(self, x: Floats) -> Floats:
        """Return the nearest values within the bounds and on the grid."""
        if not self.step:
            return np.clip(x, *self.bounds)
        x = self.point(np.clip(self.index(x), *self.span))
        return np.nan_to_num(np.clip(x, *self.bounds), nan=np.nan)

    def snap(self, x: Floats) -> Floats:
        """Return the value as which each cell is scored."""
        return x

    def _check_state(self, check: fields.Check) -> None:
        check.require((np.diff(self.values) > 0).all(), "values", "rising")
        is_grid = 0 <= self.step < math.inf and (self.step or self.type != "integer")
        check.require(is_grid, "step", "positive and finite")


class Reals(Column):
    """Numbers that have a density, apart from the point masses."""

    _schema = Schema("Reals")
    type = "continuous"

    def decode(self, x: Floats) -> Floats:
        return x


class Steps(Column):
    """The points of a grid, each of which stands for the step around it."""

    _schema = Schema("Steps")
    type = "integer"

    def is_value(self, x: Floats) -> Mask:
        return self.point(self.index(x)) == x

    def snap(self, x: Floats) -> Floats:
        return self.round(x)


class Levels(Column):
    """A list of values in no order. `labels` has their texts, if they came as text."""

    _schema = Schema(
        "Levels",
        labels=fields.list_of(fields.of(str)).or_none(),
        is_text=fields.of(bool),
    )
    type = "categorical"

    def __init__(self, raw: RawColumn) -> None:
        values = np.unique(raw.numbers[~np.isnan(raw.numbers)])
        super().__init__(raw.name, raw.storage, values)
        self.labels: list[str] | None = None
        self.is_text = False
        if raw.labels is not None:
            labels = [raw.labels[int(i)] for i in values]
            has_words = raw._replace(labels=labels).find_word()
            numbers = np.array([] if has_words else [float(x) for x in labels])
            self.is_text = len(np.unique(numbers[np.isfinite(numbers)])) < len(labels)
            numbers = np.arange(float(len(labels))) if self.is_text else numbers
            self.values = np.sort(numbers)
            self.labels = [labels[i] for i in np.argsort(numbers)]

    def encode(self, raw: RawColumn, table: str = "X") -> Floats:
        """Return cells as numbers. A new text gets a number that is no level's."""
        if self.labels is None or (raw.labels is None and not self.is_text):
            return super().encode(raw, table)
        if raw.labels is None:  # Mixed levels, such as 1, 2 and "3+", may lack a text.
            distinct, codes = np.unique(raw.numbers, return_inverse=True)
            labels = [str(int(x)) if x % 1 == 0 else str(x) for x in distinct.tolist()]
            codes = np.where(np.isnan(raw.numbers), np.nan, codes)
            raw = raw._replace(numbers=codes, labels=labels)
        value_of = dict(zip(self.labels, self.values.tolist(), strict=True))
        unseen = math.nextafter(self.values[0], -math.inf)
        return raw.replace_labels([value_of.get(x, unseen) for x in raw.labels or ()])

    def decode(self, x: Floats) -> NDArray[np.generic]:
        if self.labels is None:
            return super().decode(x)
        return np.array(self.labels, dtype=object)[find(self.values, x)]

    def is_value(self, x: Floats) -> Mask:
        return find(self.values, x) >= 0

    def _check_state(self, check: fields.Check) -> None:
        super()._check_state(check)
        is_labelled = self.labels is None or len(self.labels) == len(self.values) > 0
        check.require(is_labelled, "labels", "one for each level")
