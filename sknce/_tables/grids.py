"""What the repeated values of a column reveal: its steps and its point masses.

Each function takes the column's distinct values, in rising order. Apart from the test
for whole numbers, the answers do not depend on the column's units.
"""

import numpy as np

from sknce._utils.typing import Floats, Indices

# How far off a grid, in steps, single precision or a text file may have left a value.
_OFF_GRID = 0.02
_MAX_LEVELS = 16
# A point mass has this many times the rows of the values beside it.
_STANDS_OUT = 8
_MAX_POINT_MASSES = 32
_FEW_VALUES = 30


def whole_step(distinct: Floats) -> float:
    """Return the greatest common spacing of whole numbers, or 0 for other values."""
    # Every very large float is whole, so those say nothing. A few may be wild cells.
    exact = distinct[np.abs(distinct) < 2**53]
    if len(exact) < 0.8 * len(distinct) or (exact != np.round(exact)).any():
        return 0.0
    return float(np.gcd.reduce(np.diff(exact).astype(np.int64)) or 1)


def integer_step(distinct: Floats, n_rows: int) -> float:
    """Return the spacing of whole numbers or of a few even levels, and otherwise 0.

    The levels are what integers become after a scaler. A constant counts as one level.
    """
    if len(distinct) == 1:
        return max(1.0, 1e-6 * abs(distinct[0]))
    if step := whole_step(distinct):
        return step
    is_few = len(distinct) <= min(_MAX_LEVELS, n_rows / 2)
    return even_step(distinct) if is_few else 0.0


def even_step(distinct: Floats) -> float:
    """Return the smallest spacing if all other spacings are multiples of it, or 0."""
    gaps = np.diff(distinct)
    if not len(gaps):
        return 0.0
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    # A long gap shows the error of the step many times over, so each round measures
    # the step on the shorter gaps and then tests it on longer ones.
    for longest in (16, 256, 4096):
        short = gaps[gaps < longest * step]
        multiples = np.round(short / step)
        if np.abs(short / step - multiples).max() > _OFF_GRID:
            return 0.0
        step = short.sum() / multiples.sum()
    return float(step) if 2 * len(short) > len(gaps) else 0.0


def count_decimals(distinct: Floats) -> int | None:
    """Return the fewest decimals that write all values exactly, if ten or fewer do."""
    some = distinct[np.abs(distinct) < 1e15]
    return next((n for n in range(11) if (np.round(some, n) == some).all()), None)


def find_point_masses(distinct: Floats, counts: Indices, is_rounded: bool) -> Floats:
    """Return the values that far more rows share than rounding explains."""
    if len(distinct) == 1:
        return distinct
    is_mass = counts >= max(8, counts.sum() / 500)
    if is_rounded or len(distinct) > _FEW_VALUES:
        # Rounding, and copies of rows, repeat a value about as often as those beside
        # it. The second largest of six neighbours allows for another mass among them.
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 3), 7)
        beside = np.sort(np.delete(windows[is_mass], 3, axis=1))[:, -2]
        is_mass[is_mass] = counts[is_mass] >= _STANDS_OUT * beside
    commonest = np.argsort(-counts[is_mass], kind="stable")[:_MAX_POINT_MASSES]
    return np.sort(distinct[is_mass][commonest])
