"""Finding the pairs of numbers that are always in order, or often equal."""

from collections.abc import Iterator

import numpy as np

from sknce._tables.columns import Column, find
from sknce._tables.grids import FEW_STEPS
from sknce._tables.heaps import expected_below
from sknce._tables.rules.formulas import box_of
from sknce._tables.rules.kinds import Copy
from sknce._training import blocks
from sknce._utils.typing import Floats

# So many rows would have to break an order, or to hold a copy, to show that it is one.
_TELLING_ROWS = 15
_SCREENED_ROWS = 256


def find_orders(
    columns: list[Column], sample: Floats, X: Floats, places: list[int]
) -> Iterator[tuple[int, int, bool]]:
    """Yield a lower and an upper column, the closest first, and whether that is a rule.

    Two dates that are always in order come even if it is none.
    """
    T, kinds = sample[:, places], [_kind(columns[j]) for j in places]
    is_date = np.array([columns[j].storage in ("datetime", "time") for j in places])
    steps = np.array([columns[j].step for j in places])
    low, high = np.nonzero(
        np.equal.outer(kinds, kinds) & ~np.eye(len(kinds), dtype=bool)
    )
    for rows in [*blocks(32, 4), *blocks(len(T), 32)]:
        is_kept = ~(T[rows][:, low] > T[rows][:, high]).any(axis=0)
        low, high = low[is_kept], high[is_kept]
    found: list[tuple[float, int, int]] = []
    for some in blocks(len(low), 512):
        a, b = low[some], high[some]
        # An order that the columns' ranges alone explain is no rule.
        crossings = (np.roll(T[:, a], len(T) // 2, axis=0) > T[:, b]).sum(axis=0)
        differences = T[:, b] - T[:, a]
        means = np.nansum(differences, axis=0) / ((differences >= 0).sum(axis=0) + 1e-9)
        near = np.maximum(1.01 * np.maximum(steps[a], steps[b]), means / 4)
        is_near = (differences <= near).any(axis=0) | is_date[a]
        # Dates of one row are seldom in order by chance, so half as many rows tell.
        is_tried = (
            (crossings * (1 + is_date[a]) >= _TELLING_ROWS) & is_near & (means > 0)
        )
        found += zip(means[is_tried], a[is_tried], b[is_tried], strict=True)
    for _, i, j in sorted(found):
        pair = X[:, [places[i], places[j]]]
        x, y = pair[~np.isnan(pair).any(axis=1)].T
        if (x > y).any():
            continue
        # Two columns that are zero together, like visits and sales, do not meet there.
        x, y = x[y > x.min()], y[y > x.min()]
        step = max(steps[i], steps[j])
        if is_date[i]:
            # Two dates that merely move together have symmetric differences.
            least, middle, most = np.quantile(y - x, [0, 0.5, 1])
            near = middle / (5 if most > 2.5 * middle else 20)
            yield places[i], places[j], bool(least <= max(step, near))
        # Two amounts in a steady ratio come close only where both are small.
        elif _has_wall(y - x, step) and (
            x.min() <= 0 or _has_wall(np.log(y / x), 0, step / np.median(y))
        ):
            yield places[i], places[j], True


def _kind(column: Column) -> int:
    return (
        1 + ("datetime", "time", "duration").index(column.storage)
        if column.is_text
        else 0
    )


def _has_wall(differences: Floats, step: float, slack: float = 0.0) -> bool:
    """Tell whether differences stop at zero, and do not merely thin out before it."""
    distinct, counts = np.unique(differences, return_counts=True)
    # The way to zero must be like the spacing of the lowest rows.
    spacing = distinct[np.searchsorted(np.cumsum(counts), 10)] - distinct[0]
    is_near = distinct[0] <= max(1.01 * step, slack, 0.6 * spacing * (counts[0] < 3))
    # This many would lie below the least, if they were symmetric about their median.
    mirror = 2.001 * np.median(differences) - distinct[0]
    n_mirrored = np.count_nonzero(differences > mirror) - 0.005 * len(differences)
    n_below = max(expected_below(distinct, counts, step), n_mirrored * (counts[0] >= 5))
    # Where no step gathers the lowest rows, a steep rise is easily taken for a wall.
    least = min(22, len(differences) / 12) * (counts[0] < 3)
    return bool(is_near and n_below >= max(_TELLING_ROWS, least))


def find_copies(columns: list[Column], X: Floats, places: list[int]) -> Iterator[Copy]:
    """Yield the pairs that are equal far more often than by chance, by their count."""
    T = X[:, places]
    for x, j in zip(T.T, places, strict=True):
        x[find(columns[j].values, x) >= 0] = np.nan
    sizes = np.array([len(np.unique(x)) for x in T[:_SCREENED_ROWS].T])
    steps = np.array([columns[j].step * columns[j].has_steps for j in places])
    head = T[:_SCREENED_ROWS].T.astype(np.float32, order="C")
    found = []
    for i in np.flatnonzero(sizes > FEW_STEPS):
        equal = (head[:i] == head[i]).sum(axis=1)
        is_like = (sizes[:i] > FEW_STEPS) & np.isclose(steps[:i], steps[i], atol=0)
        others = np.flatnonzero(is_like & (equal >= 3))
        by_chance = (head[others] == np.roll(head[i], len(head[i]) // 2)).sum(axis=1)
        others = others[equal[others] > 4 * by_chance]
        distances = np.abs(T[:, others] - T[:, [i]])
        n_equal = (distances == 0).sum(axis=0)
        # Close columns are equal about as often as they are one step apart.
        n_beside = (distances < 2.5 * steps[i]).sum(axis=0) - n_equal
        n_mixed = (T[:, others] == np.roll(T[:, [i]], len(T) // 2)).sum(axis=0)
        least = np.maximum(2 * n_beside + 8 * n_mixed, len(T) / 100) + _TELLING_ROWS
        is_copy = n_equal >= least
        found += [
            (-n, j, i) for n, j in zip(n_equal[is_copy], others[is_copy], strict=True)
        ]
    for _, j, i in sorted(found):
        rule = Copy(columns, [places[j], places[i]])
        rule.box = 0.0 if steps[i] else box_of(T[:, i])
        yield rule
