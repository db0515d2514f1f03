"""Finding the step to which a column was rounded, in any units."""

import math
from dataclasses import dataclass

import numpy as np

from sknce._utils.typing import Floats

#: How far off a grid, in steps, single precision or a text file may have left a value.
OFF_GRID = 0.02
#: A column of up to this many steps has levels, with nothing between them.
FEW_STEPS = 16
LARGEST = float(np.finfo(np.float64).max)
_MOST_DECIMALS = 12
# The log of the odds against chance at which a grid is believed.
_EVIDENCE = 20


@dataclass(frozen=True)
class Grid:
    """The points ``origin + i * step``, rounded to `decimals` if that is not None."""

    origin: float = 0.0
    step: float = 0.0
    decimals: int | None = None

    def index(self, x: Floats) -> Floats:
        """Return the number of the point that is nearest to each value."""
        with np.errstate(over="ignore"):
            return np.floor((x - self.origin) / self.step + 0.5)

    def count(self, distinct: Floats) -> float:
        """Return how many points some rising values span: infinity without a step."""
        return (
            float(np.ptp(self.index(distinct[[0, -1]])) + 1) if self.step else math.inf
        )

    def point(self, index: Floats) -> Floats:
        """Return the points with these numbers."""
        with np.errstate(over="ignore"):
            x = self.origin + index * self.step
            if self.decimals is None:
                return x
            return np.where(np.abs(x) < 1e15, np.round(x, self.decimals), x) + 0.0


def find_grid(distinct: Floats, precision: float = 2.0**-53) -> Grid:
    """Return the coarsest grid that holds some rising values, or one of step 0.

    `precision` is the relative error with which they were stored. Sums and scalers may
    have added a few times as much.
    """
    # Every very large float is whole, so those say nothing. A few may be wild cells.
    x = distinct[np.abs(distinct) < 2**53]
    if len(x) < max(2, 0.8 * len(distinct)):
        return Grid()
    typical = np.quantile(np.abs(x), 0.9, method="lower")
    errors = (
        (4 if precision > 1e-10 else 64) * precision * np.maximum(np.abs(x), typical)
    )
    grid = _decimal_grid(x, errors)
    gaps = np.diff(x)
    gaps = gaps[gaps > errors[1:] + errors[:-1]]
    if grid.step and gaps.min(initial=math.inf) < 1.5 * grid.step:
        return grid
    step = _even_step(gaps, 8 * errors.max())
    if step > 1.5 * grid.step:
        origin = grid.origin if grid.step else float(x[len(x) // 2])
        # Thirds that were written with three decimals fit a grid only after rounding.
        even = Grid(origin, step, grid.decimals)
        is_near = np.abs(x - even.origin) < step * 2**32
        misses = np.abs(even.point(even.index(x)) - x)[is_near]
        if (misses <= np.minimum(8 * errors[is_near], OFF_GRID * step)).all():
            return even
    return grid


def integer_step(distinct: Floats, n_rows: int) -> float:
    """Return the spacing of whole numbers or of a few even levels, and otherwise 0.

    The levels are what integers become after a scaler. A constant counts as one level.
    """
    if len(distinct) == 1:
        return max(1.0, 1e-6 * abs(distinct[0]))
    grid = find_grid(distinct)
    is_few = grid.count(distinct) <= FEW_STEPS and len(distinct) <= n_rows / 2
    return grid.step if grid.decimals == 0 or is_few else 0.0


def _decimal_grid(x: Floats, errors: Floats) -> Grid:
    for decimals in range(_MOST_DECIMALS + 1):
        unit = 10.0**decimals
        tolerance = errors * unit
        head = x[:64] * unit
        if (np.abs(head - np.round(head)) > tolerance[:64]).any():
            continue
        whole = np.round(x * unit)
        is_exact = decimals == 0 and (whole == x).all()
        evidence = -np.log(np.clip(2 * tolerance, 1e-30, 1)).sum()
        fits = (np.abs(x * unit - whole) <= tolerance).all() and evidence > _EVIDENCE
        if is_exact or fits:
            some = whole[np.abs(whole) < 2**53].astype(np.int64)
            if step := np.gcd.reduce(np.diff(some)):
                return Grid(float(some[len(some) // 2] / unit), step / unit, decimals)
    return Grid()


def _even_step(gaps: Floats, error: float) -> float:
    """Return the longest step of which the gaps seem to be multiples, or 0."""
    if not len(gaps):
        return 0.0
    # Most columns without a step show that in their shortest gaps, so sort only those.
    shortest = np.sort(np.partition(gaps, min(len(gaps), 24) - 1)[:24])
    least = shortest[0]
    # No two values need be neighbours on the grid, but it takes many gaps to see that.
    parts = np.arange(1, 1025 if len(gaps) >= 24 else 2)[:, None]
    multiples = shortest / least * parts
    misses = np.abs(multiples - np.round(multiples)) * (multiples <= 16 * parts)
    fits = misses.max(axis=1) < OFF_GRID
    if not fits.any():
        return 0.0
    gaps = np.sort(gaps)
    # A few values off the others' grid, such as a cap of 500,001, call for a finer one.
    ratios = gaps / gaps[0]
    slack = 2 * error * (1 + ratios) / gaps[0]
    is_odd = np.abs(ratios - np.round(ratios)) > slack
    if is_odd.sum() <= min(len(gaps) / 8, 2 * FEW_STEPS):
        multiples = ratios[is_odd] * parts
        misses = np.abs(multiples - np.round(multiples))
        fits &= (misses <= slack[is_odd] * parts).all(axis=1)
    if not fits.any():
        return 0.0
    step = gaps[0] / (fits.argmax() + 1)
    # A long gap shows the error of the step many times over, so each round measures
    # the step on the shorter gaps, for use on longer ones.
    for longest in 16.0 ** np.arange(1, 9):
        short = gaps[gaps < longest * gaps[0]]
        step = short.sum() / np.round(short / step).sum()
    return float(step)
