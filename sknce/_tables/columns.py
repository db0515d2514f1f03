"""The values that one column may take: levels, steps or reals.

A column encodes its cells as float64. A number stands for itself, a text for the number
of its level, and NaN for a missing cell.
"""

import math
from collections.abc import Hashable
from dataclasses import astuple
from typing import ClassVar

import numpy as np

from sknce._kernels.knots import locate
from sknce._tables.forms import Form
from sknce._tables.grids import LARGEST, OFF_GRID, Grid
from sknce._tables.reading import STORAGES, RawColumn
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask, Rng

#: The log-probability that is left for what breaks a rule, or lies between two steps.
LOG_EXCEPTION = math.log(1e-6)


def find(values: Floats, x: Floats) -> Indices:
    """Return the position of each of `x` among the rising `values`, or -1."""
    if not len(values):
        return np.full(x.shape, -1)
    places = locate(values[1:], x)
    return np.where(values[places] == x, places, -1)


class Column(Stored):
    """What all columns have.

    Attributes
    ----------
    name : str or int
        The column's name, or its position in an array.
    storage, form : str, Form
        How the training table kept it, which samples imitate.
    bounds : ndarray of shape (2,)
        The lowest and the highest value, which may be infinite.
    walls : ndarray of shape (2,)
        Likewise for what is drawn or filled in, apart from `values`.
    values : ndarray
        In rising order: the levels, or the heaps.
    is_closed : bool
        Whether nothing but `values` is drawn or filled in.
    origin, step, decimals
        The `Grid` to which values are rounded. It has the step 0 if they are not.
    gap_share : float
        The share of the training rows in which it is missing.
    """

    _schema = Schema(
        None,
        name=fields.of(object),
        storage=fields.option(*STORAGES),
        form=fields.part(Form),
        bounds="2",
        walls="2",
        values="n_values?",
        is_closed=fields.of(bool),
        origin=fields.NUMBER,
        step=fields.NUMBER,
        decimals=fields.count().or_none(),
        gap_share=fields.NUMBER,
    )

    #: The column's name in ``column_types``.
    type: str
    #: Whether its cells are no plain numbers, which a noise or a bound could be for.
    is_text = False
    #: Whether each value stands for a step, and has that step's probability.
    has_steps: ClassVar[bool] = False
    #: How many outcomes share the probability that is kept for unseen values.
    n_unseen = 1

    def __init__(self, raw: RawColumn, grid: Grid | None = None) -> None:
        self.name: Hashable = raw.name
        self.storage, self.form = raw.storage, raw.form
        self.origin, self.step, self.decimals = astuple(grid or Grid())
        self.values: Floats = np.empty(0)
        self.is_closed, self.gap_share = False, 0.0
        self.bounds, self.walls = np.array([[-np.inf, np.inf]] * 2).copy()

    def encode(self, raw: RawColumn, table: str = "X") -> Floats:
        """Return cells as numbers."""
        x = raw.as_numbers(table, "In the training table it held only numbers.")
        if len(self.values) and max(raw.form.precision, self.form.precision) > 1e-10:
            with np.errstate(over="ignore"):  # 9.99 is one value in either precision.
                place = find(self.values.astype(np.float32), x.astype(np.float32))
            x = np.where(place < 0, x, self.values[place])
        return x

    def decode(self, x: Floats, rng: Rng) -> RawColumn:
        """Return encoded cells for writing. `rng` makes up what was not stored."""
        return RawColumn(self.name, self.storage, x, None, self.form)

    def show(self, x: float) -> str:
        """Return an encoded cell as text for a message."""
        return str(x)

    def is_value(self, x: Floats) -> Mask:
        """Tell which cells are exactly values of the column, bounds apart."""
        return ~np.isnan(x)

    def index(self, x: Floats) -> Floats:
        """Return the number of the grid's point that is nearest to each value."""
        return Grid(self.origin, self.step).index(x)

    def point(self, index: Floats) -> Floats:
        """Return the grid's points with these numbers."""
        return Grid(self.origin, self.step, self.decimals).point(index)

    def span(self, limits: Floats) -> Floats:
        """Return the numbers of the grid's first and last points within `limits`."""
        first, last = (limits - self.origin) / self.step
        # A point on a limit counts, even if rounding has put it slightly outside.
        return np.array([np.ceil(first - OFF_GRID), np.floor(last + OFF_GRID)])

    def round(self, x: Floats, limits: Floats | None = None) -> Floats:
        """Return the nearest values on the grid, within `limits` or else the bounds."""
        limits = self.bounds if limits is None else limits
        if self.step:
            is_open = limits[0] == -math.inf and limits[1] == math.inf
            index = self.index(x)
            x = self.point(index if is_open else index.clip(*self.span(limits)))
        return x.clip(max(limits[0], -LARGEST), min(limits[1], LARGEST))

    def snap(self, x: Floats) -> Floats:
        """Return the value as which each cell is scored."""
        return x

    def log_discount(self, x: Floats) -> Floats | float:
        """Return the log of the share that each cell gets of that value's score."""
        return 0.0

    @property
    def reach(self) -> Floats:
        """The limits of what is drawn: the walls, the bounds and the dtype's own."""
        lows, highs = np.transpose([self.walls, self.bounds, self.form.limits])
        return np.array([lows.max(), highs.min()])

    def permits(self, x: Floats) -> Mask:
        """Tell which values may be drawn or filled in. A gap may."""
        low, high = self.reach
        is_inside = np.isnan(x) if self.is_closed else ~((x < low) | (x > high))
        return is_inside | (find(self.values, x) >= 0)

    def within_walls(self, x: Floats) -> Floats:
        """Move what lies beyond a wall to the wall, or to a heap if that is nearer."""
        inside = np.clip(x, *self.reach)
        if not len(self.values):
            return inside
        heap = self._nearest_value(x)
        return np.where(np.abs(x - heap) < np.abs(x - inside), heap, inside)

    def nearest(self, x: Floats) -> Floats:
        """Return the nearest values that may be drawn."""
        if self.is_closed:
            return np.where(np.isnan(x), x, self._nearest_value(x))
        x = self.within_walls(x)
        return np.where(find(self.values, x) < 0, self.round(x, self.reach), x)

    def _nearest_value(self, x: Floats) -> Floats:
        return self.values[
            np.searchsorted(self.values[1:] / 2 + self.values[:-1] / 2, x)
        ]

    def _check_state(self, check: fields.Check) -> None:
        check.require((np.diff(self.values) > 0).all(), "values", "rising")
        check.require(len(self.values) or not self.is_closed, "values", "some")
        is_grid = 0 <= self.step < math.inf and (self.step or not self.has_steps)
        check.require(is_grid, "step", "positive and finite")


class Reals(Column):
    """Numbers that have a density, apart from the point masses."""

    _schema = Schema("Reals")
    type = "continuous"


class Steps(Column):
    """The points of a grid, each of which stands for the step around it.

    Attributes
    ----------
    width : float
        What a step's probability is divided by. It is the step, or that of a finer grid
        which also holds the heaps.
    is_exact : bool
        Whether a value between two points is an exception, or merely rounded.
    is_smooth : bool
        Whether no single step may stand out from its neighbours.
    """

    _schema = Schema(
        "Steps",
        type=fields.option("integer", "continuous", "datetime"),
        width=fields.such_that(lambda x: isinstance(x, float) and x > 0, "positive"),
        is_exact=fields.of(bool),
        is_smooth=fields.of(bool),
    )
    has_steps = True

    def __init__(self, raw: RawColumn, grid: Grid) -> None:
        super().__init__(raw, grid)
        self.type, self.width = "integer", float(grid.step)
        self.is_exact = self.is_smooth = False

    def is_value(self, x: Floats) -> Mask:
        return self.point(self.index(x)) == x

    def snap(self, x: Floats) -> Floats:
        rounded = self.round(x)
        if self.width >= self.step or not len(self.values):
            return rounded
        heap = self._nearest_value(x)
        return np.where(np.abs(x - heap) <= OFF_GRID * self.width, heap, rounded)

    def log_discount(self, x: Floats) -> Floats | float:
        if not self.is_exact:
            return 0.0
        error = OFF_GRID * min(self.step, self.width) + 2.0**-22 * np.abs(x) * (
            x % 1 > 0
        )
        return LOG_EXCEPTION * (np.abs(x - self.snap(x)) > error)


class Levels(Column):
    """A list of values in no order. `labels` has their texts, if they came as text.

    If `n_pooled` rare texts were left out, a last level stands for all of them.
    """

    _schema = Schema(
        "Levels",
        labels=fields.list_of(fields.of(str)).or_none(),
        is_text=fields.of(bool),
        n_pooled=fields.count(),
        n_unseen=fields.count(),
    )
    type = "categorical"

    def __init__(self, raw: RawColumn, min_frequency: int = 1) -> None:
        super().__init__(raw)
        known = raw.numbers[~np.isnan(raw.numbers)]
        values, counts = np.unique(known, return_counts=True)
        self.values, self.is_closed, self.is_text = values, True, False
        self.n_pooled = int(np.count_nonzero(counts < min_frequency))
        self.n_unseen = 0 if self.n_pooled else 1
        self.labels: list[str] | None = None
        if raw.labels is not None:
            labels = [raw.labels[int(i)] for i in values[counts >= min_frequency]]
            word = raw._replace(labels=labels).find_word()
            has_words = self.n_pooled or word is not None
            numbers = np.array([] if has_words else [float(x) for x in labels])
            n_levels = len(labels) + bool(self.n_pooled)
            self.is_text = len(np.unique(numbers[np.isfinite(numbers)])) < n_levels
            numbers = np.arange(float(n_levels)) if self.is_text else numbers
            self.values = np.sort(numbers)
            self.labels = [labels[i] for i in np.argsort(numbers[: len(labels)])]

    def encode(self, raw: RawColumn, table: str = "X") -> Floats:
        """Return cells as numbers. A new text is pooled, or gets no level's number."""
        if self.labels is None or (raw.labels is None and not self.is_text):
            return super().encode(raw, table)
        if raw.labels is None:  # Mixed levels, such as 1, 2 and "3+", may lack a text.
            distinct, codes = np.unique(raw.numbers, return_inverse=True)
            labels = [str(int(x)) if x % 1 == 0 else str(x) for x in distinct.tolist()]
            codes = np.where(np.isnan(raw.numbers), np.nan, codes)
            raw = raw._replace(numbers=codes, labels=labels)
        value_of = dict(zip(self.labels, self.values.tolist(), strict=False))
        unseen = math.nextafter(self.values[0], -math.inf)
        unseen = self.values[-1] if self.n_pooled else unseen
        return raw.replace_labels([value_of.get(x, unseen) for x in raw.labels or ()])

    def decode(self, x: Floats, rng: Rng) -> RawColumn:
        if self.labels is None:
            return super().decode(x, rng)
        places = np.where(np.isnan(x), np.nan, find(self.values, x))
        is_pooled = places == len(self.labels)
        numbers = rng.integers(1, max(self.n_pooled, 1) + 1, is_pooled.sum())
        places[is_pooled] += np.arange(len(numbers))
        labels = self.labels + [f"made-up {self.name} {i}" for i in numbers]
        return RawColumn(self.name, self.storage, places, labels, self.form)

    def is_value(self, x: Floats) -> Mask:
        return find(self.values, x) >= 0

    def log_discount(self, x: Floats) -> Floats | float:
        # The pooled texts get one share each, and all unseen texts one together.
        return -math.log1p(self.n_pooled) * (x == self.values[-1])

    def _check_state(self, check: fields.Check) -> None:
        super()._check_state(check)
        n_named = len(self.values) - bool(self.n_pooled)
        is_labelled = self.labels is None or len(self.labels) == n_named
        check.require(is_labelled and len(self.values), "labels", "one for each level")
