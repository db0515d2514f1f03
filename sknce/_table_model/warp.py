"""The increasing map that makes one column's values about standard normal."""

from typing import Self

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from sknce._kernels.knots import interpolate
from sknce._tables.grids import LARGEST
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Mask

# A step gets knots at its edges only if this many rows share it, and this share of all.
_POPULAR_ROWS, _POPULAR_SHARE = 5, 0.003
# It must also stand out from its neighbours, or else have one of these.
_SURE_ROWS, _WIDE_SHARE = 100, 0.08
# Where the data ends abruptly, the warp goes on to this value, so that a model gives
# almost no probability to what lies beyond.
_BEYOND_REACH = 5.5
# An end that is this many times as steep as the middle stays so only up to this value.
_TOO_STEEP, _STEEP_UNTIL = 4.0, 3.5
_ABRUPT_ROWS = 20
_PIECES = 8
# A void is a gap this many times as wide as the span from it to the farther quartile.
_VOID = 10


class ColumnWarp(Stored):
    """A map that is linear between many knots, and logarithmic beyond the outer ones.

    So a model with exponential tails on the warped scale has power-law tails in the
    column's own units, and every double has a moderate warped value.
    """

    _schema = Schema(
        "ColumnWarp",
        derived=["slopes", "log_slopes"],
        knots="n_knots",
        values="n_knots",
        reach=fields.NUMBER,
    )

    def __init__(self, knots: Floats, values: Floats) -> None:
        self.knots, self.values = knots, values
        #: A tail stays nearly linear for about this far on the warped scale.
        self.reach = 2.0
        self._derive()

    def _derive(self) -> None:
        self.slopes = np.diff(self.values) / np.diff(self.knots)
        self.log_slopes = np.log(self.slopes)

    @classmethod
    def fit(
        cls, x: Floats, weights: Floats, step: float = 0.0, heaps: Floats | None = None
    ) -> Self:
        """Return the warp for weighted values. Given their `step`, popular ones widen.

        So do the `heaps` among the values. A heap beyond them is a floor or a cap.
        """
        heaps = np.empty(0) if heaps is None else heaps
        distinct, inverse = np.unique(x, return_inverse=True)
        if len(distinct) == 1:
            return cls.around(distinct, step)
        counts = np.bincount(inverse, weights / weights.mean())
        knots, values = _choose_knots(distinct, counts, step, heaps)
        # A monotone cubic has no jumps in its slope. A share of the straight lines
        # keeps that slope well above zero.
        shares = np.arange((len(knots) - 1) * _PIECES + 1) / _PIECES
        fine = np.unique(np.interp(shares, np.arange(len(knots)), knots))
        unit = knots[-1] - knots[0]
        if np.diff(knots).min() > 1e-60 * unit:  # Or the cubic would overflow.
            cubic = PchipInterpolator(knots / unit, values)(fine / unit)
            knots, values = fine, 0.75 * cubic + 0.25 * np.interp(fine, knots, values)
        if (below := heaps[heaps < min(knots[0], distinct[0])]).size:
            knots, values = np.r_[below[-1], knots], np.r_[-_BEYOND_REACH, values]
        if (above := heaps[heaps > max(knots[-1], distinct[-1])]).size:
            knots, values = np.r_[knots, above[0]], np.r_[values, _BEYOND_REACH]
        is_rising = np.r_[True, values[1:] > np.maximum.accumulate(values)[:-1]]
        return cls(*_ease_tails(knots[is_rising], values[is_rising]))

    @classmethod
    def around(cls, values: Floats, step: float) -> Self:
        """Return a linear warp for a column with too few values to have a shape."""
        low, high = values.min(), values.max()
        pad = step or high - low or abs(low) or 1.0
        return cls(np.array([low - pad, high + pad]), np.array([-1.0, 1.0]))

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the warped values, and the log of the slope at each."""
        u, pieces = interpolate(self.knots, self.values, x)
        log_slope, low, high = self.log_slopes[pieces], self.knots[0], self.knots[-1]
        if (is_out := ~((low <= x) & (x <= high))).any():
            # Halving, and working in logs, keeps the largest doubles from overflowing.
            half = x[is_out] / 2 - x[is_out].clip(low, high) / 2
            with np.errstate(divide="ignore"):
                log_distance = np.log(np.abs(half)) + np.log(2 / self.reach)
            growth = np.logaddexp(0, log_distance + log_slope[is_out])
            u[is_out] += np.copysign(self.reach * growth, half)
            log_slope[is_out] -= growth
        return u, log_slope

    def inverse(self, u: Floats) -> Floats:
        """Return the values that `forward` maps to `u`."""
        x, pieces = interpolate(self.values, self.knots, u)
        low, high = self.values[0], self.values[-1]
        if (is_out := (u < low) | (u > high)).any():
            excess = u[is_out] - u[is_out].clip(low, high)
            with np.errstate(over="ignore"):
                rise = self.reach * np.expm1(np.abs(excess) / self.reach)
                run = np.copysign(rise, excess) / self.slopes[pieces[is_out]]
                x[is_out] = (x[is_out] + run).clip(-LARGEST, LARGEST)
        return x

    def _check_state(self, check: fields.Check) -> None:
        is_rising = (np.diff([self.knots, self.values]) > 0).all()
        check.require(len(self.knots) > 1 and is_rising, "knots", "rising")


def _ease_tails(knots: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Give each tail a moderate slope.

    A tail goes on at the slope of the outermost piece. At a wall or in a heap that is
    so steep that a slightly larger value would lie extremely far out.
    """
    unit = np.ptp(np.interp([-1, 1], values, knots / 2))
    for _ in range(2):
        run, rise = knots[-1] - knots[-2], values[-1] - values[-2]
        if unit / _TOO_STEEP > run / rise:
            more = max(_STEEP_UNTIL - values[-1], 0.01)
            added = knots[-1] + np.cumsum([more * run / rise, unit / 100])
            if knots[-1] < added[0] < added[1] < np.inf:
                knots = np.append(knots, added)
                values = np.append(values, values[-1] + np.cumsum([more, 0.01]))
        knots, values = -knots[::-1], -values[::-1]
    return knots, values


def _find_popular(distinct: Floats, counts: Floats, step: float) -> Mask:
    """Mark the steps whose own counts say more than a smooth curve through them."""
    n_rows, ends = counts.sum(), np.append(0, np.cumsum(counts))
    with np.errstate(over="ignore"):
        low, high = np.searchsorted(
            distinct, distinct + step * np.array([[-3.5], [3.5]])
        )
    beside = np.maximum(ends[high] - ends[low] - counts, 0) / 6
    stands_out = counts > beside + 3.5 * np.sqrt(beside + 1)
    is_sure = (counts >= _SURE_ROWS) | (counts >= _WIDE_SHARE * n_rows) | stands_out
    return is_sure & (counts >= max(_POPULAR_ROWS, _POPULAR_SHARE * n_rows))


def _choose_knots(
    distinct: Floats, counts: Floats, step: float, heaps: Floats
) -> tuple[Floats, Floats]:
    """Return some of the values, or edges of their steps, and their normal scores."""
    n_rows = counts.sum()
    is_popular = _find_popular(distinct, counts, step) | np.isin(distinct, heaps)
    # An empty stretch beside a popular step is given a little weight, so that the warp
    # rises there too: more if new values are common. Each end has that of half a row.
    is_popular &= (step > 0) & (np.abs(distinct) < step * 2**50)
    has_gap = np.diff(distinct) > 1.5 * step
    unseen = max(0.1, float(np.mean(counts < 0.75 + 0.5 * ~is_popular)))
    before = np.r_[0.5, unseen * (has_gap & (is_popular[1:] | is_popular[:-1]))]
    ends = np.cumsum(before + counts)
    total = ends[-1] + 0.5

    n_knots = int(np.clip(np.sqrt(n_rows) / 3, 4, 40))
    # The outermost knots skip the most extreme row, which may be a wild one.
    edge = -ndtri(min(0.25, 2.2 / total))
    chosen = np.searchsorted(ends, total * ndtr(np.linspace(-edge, edge, n_knots)))
    chosen = np.unique(np.minimum(chosen, len(ends) - 1))
    if len(chosen) == 1:
        chosen = np.unique([0, chosen[0], len(ends) - 1])
    # A void gets a knot on each side. Or the rows of a whole piece, such as the one
    # that ends at a few wild cells, would be spread across it.
    halves = distinct[chosen[0] : chosen[-1] + 1] / 2
    quartiles = distinct[np.searchsorted(ends, np.array([0.25, 0.75]) * ends[-1])] / 2
    reach = np.abs(halves[:, None] - quartiles).max(axis=1)
    is_void = np.diff(halves) / _VOID > np.minimum(reach[:-1], reach[1:])
    voids = chosen[0] + np.flatnonzero(is_void & (quartiles[0] < quartiles[1]))
    chosen = np.unique(np.r_[chosen, voids, voids + 1])
    chosen = chosen[~is_popular[chosen]]
    has_own_start = is_popular & np.r_[True, has_gap | ~is_popular[:-1]]
    knots = np.r_[
        distinct[chosen],
        distinct[has_own_start] - step / 2,
        distinct[is_popular] + step / 2,
    ]
    cumulative = np.r_[
        (ends - counts / 2)[chosen], (ends - counts)[has_own_start], ends[is_popular]
    ]
    values = ndtri(np.sort(cumulative) / total)
    for end, sign in ((0, -1), (-1, 1)):
        if is_popular[end] and counts[end] >= _ABRUPT_ROWS:
            values[end] = sign * _BEYOND_REACH
    return np.sort(knots), values
