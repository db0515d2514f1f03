"""From the cells of a column of numbers to its grid, its heaps and its walls."""

from dataclasses import astuple

import numpy as np

from sknce._tables.columns import Column, Reals, Steps
from sknce._tables.grids import FEW_STEPS, Grid, find_grid, integer_step
from sknce._tables.heaps import ABRUPT, are_codes, are_far, expected_below, find_heaps
from sknce._tables.reading import RawColumn
from sknce._utils.typing import Floats, Indices, Mask


def fit_numbers(raw: RawColumn, kind: str, has_heaps: bool, has_walls: bool) -> Column:
    """Return the column for these numbers, whose `kind` is a type or "auto"."""
    x = raw.numbers[np.isfinite(raw.numbers)]
    # If all cells are infinite, reading them will report it.
    distinct, counts = np.unique(x if len(x) else [0.0], return_counts=True)
    grid = find_grid(distinct, raw.form.precision)
    is_constant = len(distinct) == 1 or np.ptp(distinct / 2) < grid.step / 4
    if is_constant and (kind == "integer" or (kind == "auto" and not has_heaps)):
        grid = Grid(float(distinct[0]), integer_step(distinct[:1], 1))
    if kind == "integer" and not (grid.step and _is_even(grid, distinct)):
        raise ValueError(
            f"Column {raw.name!r} of X cannot be 'integer': it holds "
            f"{distinct[(distinct % 1 != 0).argmax()]}, and its values are not evenly "
            "spaced. Round it, or make it 'continuous'."
        )
    column: Column
    if grid.step and kind != "continuous":
        distinct, places = np.unique(
            grid.point(grid.index(distinct)), return_inverse=True
        )
        counts = np.bincount(places, counts).astype(np.intp)
        column = _fit_steps(raw, grid, distinct, counts, has_heaps)
        distinct = column.snap(distinct)
        is_whole = column.decimals == 0 or grid.count(distinct) <= FEW_STEPS
        column.type = "integer" if is_whole or kind == "integer" else "continuous"
        column.is_smooth = column.type == "continuous" and not has_heaps
    else:
        column = Reals(raw, grid if len(distinct) > 2 else None)
        if has_heaps:
            column.values = distinct[
                find_heaps(distinct, counts, grid.step) | is_constant
            ]
    if has_walls:
        column.walls = find_walls(column, distinct, counts)
    return column


def outer_heaps(distinct: Floats, heaps: Floats) -> Floats:
    """Return the heaps that lie beyond all other values, if there are others."""
    others = distinct[~np.isin(distinct, heaps)]
    return heaps[(heaps < others[0]) | (heaps > others[-1])] if len(others) else others


def find_walls(column: Column, distinct: Floats, counts: Indices) -> Floats:
    """Return the lowest and the highest value to draw, apart from a column's heaps."""
    heaps = outer_heaps(distinct, column.values)
    is_ordinary = ~np.isin(distinct, heaps)
    x, counts = distinct[is_ordinary], counts[is_ordinary]
    is_far = are_far(heaps, x[0], x[-1]) & (len(x) > 1)
    low = _lower_wall(x, counts, column.step, heaps, is_far)
    high = -_lower_wall(-x[::-1], counts[::-1], column.step, -heaps, is_far)
    is_positive = x[0] >= 0 and column.storage != "datetime"
    return np.array([max(low, 0) if is_positive else low, high])


def _lower_wall(
    x: Floats, counts: Indices, step: float, heaps: Floats, is_far: Mask
) -> float:
    # A short scale, such as a rating, has too few steps in which to thin out.
    is_scale = counts[0] > 1 and Grid(x[0], step).count(x) <= FEW_STEPS
    if is_scale or expected_below(x, counts, step) >= ABRUPT:
        return float(x[0])
    # A heap below all other values is their floor, unless it is a code far from them.
    floors = np.where(is_far, x[0] - np.ptp(x / 2), heaps)
    return float(floors[heaps < x[0]].max(initial=-np.inf))


def _is_even(grid: Grid, distinct: Floats) -> bool:
    """Tell whether values are whole, or so close together that their grid shows."""
    neighbours = np.diff(distinct) < 1.5 * grid.step
    return grid.decimals == 0 or len(distinct) == 1 or neighbours.mean() > 0.25


def _coarser_grid(grid: Grid, distinct: Floats, counts: Indices) -> Grid | None:
    """Return a coarser grid that holds all but a few of the values, if there is one."""
    index = grid.index(distinct)
    if len(distinct) <= FEW_STEPS or np.abs(index).max() >= 2**53:
        return None
    gaps = np.diff(index).astype(np.int64)
    divisors = np.gcd.reduce(np.lib.stride_tricks.sliding_window_view(gaps, 6), axis=1)
    factor = _commonest(divisors)
    phase = _commonest(index % factor)
    is_off = index % factor != phase
    # The values off the grid must be known ones, and not the first few of many.
    n_alone = np.count_nonzero(counts[is_off] == 1)
    is_few = is_off.sum() <= min(len(distinct) / 8, FEW_STEPS)
    if factor == 1 or not is_few or n_alone > 1 + counts.sum() / 5000:
        return None
    return Grid(float(grid.point(np.array(phase))), factor * grid.step, grid.decimals)


def _commonest(x: Floats) -> float:
    values, counts = np.unique(x, return_counts=True)
    return float(values[counts.argmax()])


def _fit_steps(
    raw: RawColumn, grid: Grid, distinct: Floats, counts: Indices, has_heaps: bool
) -> Steps:
    column = Steps(raw, grid)
    column.is_exact = grid.count(distinct) <= FEW_STEPS
    if not has_heaps:
        return column
    if not column.is_exact:
        if (coarse := _coarser_grid(grid, distinct, counts)) is not None:
            # A code does not set the step. It is a value of its own, off the grid.
            column.origin, column.step, column.decimals = astuple(coarse)
            column.is_exact = True
            # In scaled units, the two grids' points differ by floating-point error.
            nearest = column.round(distinct)
            is_near = np.abs(nearest - distinct) < grid.step / 2
            distinct = np.where(is_near, nearest, distinct)
        is_on = column.is_value(distinct)
        is_heap = ~is_on
        is_heap[is_on] = find_heaps(distinct[is_on], counts[is_on], column.step)
        column.values = distinct[is_heap]
    if are_codes(distinct, counts, column.step):
        column.values, column.is_closed = distinct, True
    return column
