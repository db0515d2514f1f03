"""An increasing map of each column, which brings far values near the others."""

from typing import Self

import numpy as np
from scipy.special import xlogy

from sknce._tables.extremes import KEPT, Extremes
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices

# As shares of the range of a column's sound values: the step between two far values,
# the most that all steps on one side add up to, and the scale of the logarithmic tail.
_STEP, _ALL_STEPS, _TAIL = 1 / 4, 1 / 2, 1 / 64


class TamingMap(Stored):
    """Leaves a column's sound values alone, and lines its far values up beside them.

    The map is the identity from `low` to `high`. From there it runs straight from one
    far value (see `Extremes`) to the next, each of which goes to its own place. Beyond
    the last, it grows as a logarithm times `tail`.
    """

    _schema = Schema(
        "TamingMap",
        low="d",
        high="d",
        tail="d",
        far_columns=fields.array(np.integer, "n_far?"),
        far_values="n_far?",
        far_places="n_far?",
        least="d",
        most="d",
        n_distinct=fields.array(np.integer, "d"),
    )

    def __init__(self, extremes: Extremes, n_columns: int) -> None:
        lower, upper = extremes.ends(n_columns)
        is_low = extremes.values < lower.last[extremes.columns]
        is_far = is_low | (extremes.values > upper.last[extremes.columns])
        self.far_columns, self.far_values = (each[is_far] for each in extremes)
        self.far_places = np.empty(len(self.far_values))
        bends = []
        for end, sign, is_here in (lower, -1, is_low), (upper, 1, ~is_low):
            # The far values of this side, from the inside out within each column.
            far = np.flatnonzero(is_here[is_far])[::sign]
            columns = self.far_columns[far]
            counts = np.bincount(columns, minlength=n_columns)
            ranks = np.arange(len(far)) - np.searchsorted(
                sign * columns, sign * columns
            )
            steps = np.minimum(_STEP, _ALL_STEPS / np.maximum(counts - 1, 1))
            offsets = sign * ranks * (steps * end.spread)[columns]
            self.far_places[far] = end.limit[columns] + offsets
            bends.append(np.where(counts, end.last / 2 + end.limit / 2, end.limit))
        self.low, self.high = bends
        self.tail = _TAIL * np.maximum(lower.spread, upper.spread)
        #: All that is kept of the sound values: their range, and their number.
        self.least, self.most = lower.last, upper.last
        self.n_distinct = np.bincount(extremes.columns[~is_far], minlength=n_columns)

    def stand_ins(self) -> Extremes:
        """Return values that stand for the rows so far, for more rows to be added to.

        They are the far values, and as many evenly spaced values as were sound.
        """
        counts = self.n_distinct
        columns = np.repeat(np.arange(len(counts)), counts)
        ranks = np.arange(len(columns)) - np.searchsorted(columns, columns)
        shares = ranks / np.maximum(counts - 1, 1)[columns]
        values = (1 - shares) * self.least[columns] + shares * self.most[columns]
        return Extremes.of([(columns, values), (self.far_columns, self.far_values)])

    def borrow(self, other: Self, columns: Indices) -> None:
        """Bend some columns, which have no far values, where `other` does."""
        for name in "low", "high", "tail":
            getattr(self, name)[columns] = getattr(other, name)[columns]

    @property
    def reach(self) -> tuple[Floats, Floats]:
        """The lowest and the highest result for any value seen so far."""
        low, high = self.low.copy(), self.high.copy()
        np.minimum.at(low, self.far_columns, self.far_places)
        np.maximum.at(high, self.far_columns, self.far_places)
        return low, high

    def __call__(self, values: Floats, columns: Indices | None = None) -> Floats:
        """Return mapped rows, or mapped cells that lie in `columns`."""
        where = slice(None) if columns is None else columns
        outside = np.nonzero((values < self.low[where]) | (values > self.high[where]))
        if len(outside[0]):
            values = values.copy()
            columns = outside[1] if columns is None else columns[outside]
            values[outside] = self._bend(values[outside], columns)
        return values

    def _bend(self, values: Floats, columns: Indices) -> Floats:
        """Map cells that lie beyond `low` or `high`."""
        nearest = np.clip(values, self.low[columns], self.high[columns])
        places = nearest.copy()
        for column in np.intersect1d(columns, self.far_columns):
            cells, far = columns == column, self.far_columns == column
            bends = self.low[column], self.high[column]
            knots, heights = (
                np.sort(np.append(each[far], bends))
                for each in (self.far_values, self.far_places)
            )
            nearest[cells] = np.clip(values[cells], knots[0], knots[-1])
            places[cells] = np.interp(nearest[cells], knots, heights)
        # Halves cannot overflow.
        excess, tail = values / 2 - nearest / 2, self.tail[columns]
        growth = xlogy(tail, tail / 2 + np.abs(excess)) - xlogy(tail, tail / 2)
        return places + np.sign(excess) * growth

    def _check_state(self, check: fields.Check) -> None:
        columns, counts = self.far_columns, self.n_distinct
        is_column = (columns >= 0) & (columns < len(counts))
        check.require(is_column.all(), "far_columns", "columns")
        is_count = (counts >= 0) & (counts <= 2 * KEPT)
        check.require(is_count.all(), "n_distinct", f"from 0 to {2 * KEPT}")
