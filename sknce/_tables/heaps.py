"""What the counts of a column's values reveal: heaps, codes and abrupt ends.

Each function takes the distinct values in rising order, how many rows have each, and
the step of their grid, or 0. The answers do not depend on the column's units.
"""

import numpy as np

from sknce._utils.typing import Floats, Indices, Mask

# A heap has this many times the rows of the values beside it.
_STANDS_OUT = 6
_MOST_HEAPS = 96
_FEW_VALUES = 30
# The log of the odds against chance at which a repeated end is a heap.
_EVIDENCE = 8
# A code is far if it lies this many times the other values' range beyond them.
_FAR = 4
_ROWS_AT_AN_END = 40
#: An end is abrupt if this many rows would be expected beyond it.
ABRUPT = 7


def find_heaps(distinct: Floats, counts: Indices, step: float) -> Mask:
    """Mark the values that far more rows share than their neighbours."""
    is_heap = counts >= max(8, counts.sum() / 1500)
    if step or len(distinct) > _FEW_VALUES:
        offsets = np.array([-3, -2, -1, 1, 2, 3])
        own = np.flatnonzero(is_heap)[:, None]
        beside = np.pad(counts, 3)[own + 3 + offsets].astype(np.float64)
        if step:  # A neighbour's rows are shared with the empty steps on the way to it.
            others = distinct[np.clip(own + offsets, 0, len(distinct) - 1)]
            beside /= np.maximum(np.abs(others - distinct[own]) / step / 3, 1)
        # The second largest of the six allows for another heap among them.
        is_heap[is_heap] = counts[is_heap] >= _STANDS_OUT * np.sort(beside)[:, -2]
    if step and len(distinct) > 2:
        # Beyond many empty steps, even two or three rows do not meet by chance.
        empty = np.abs(distinct[[0, -1]] - distinct[[1, -2]]).clip(step) / step
        is_heap[[0, -1]] |= (counts[[0, -1]] - 1) * np.log(empty) > _EVIDENCE
    is_heap[np.argsort(-counts * is_heap, kind="stable")[_MOST_HEAPS:]] = False
    return is_heap


def are_far(x: Floats, low: float, high: float) -> Mask:
    """Tell which values lie so far outside a range that they cannot be amounts."""
    return np.abs(x / 2 - np.clip(x, low, high) / 2) / _FAR > high / 2 - low / 2


def are_codes(distinct: Floats, counts: Indices, step: float) -> bool:
    """Tell whether the values repeat, and yet the steps beside them are empty.

    In a smooth column, a row's neighbouring step is empty about as often as the row has
    its own step to itself.
    """
    if len(distinct) < 3 or counts.sum() < 30:
        return False
    # Capping the counts keeps one heap, such as that of zero amounts, from deciding.
    weights = np.minimum(counts, 10) / np.minimum(counts, 10).sum()
    has_gap = np.diff(distinct) > 1.5 * step
    empty = has_gap @ (weights[1:] + weights[:-1]) / 2
    alone = weights[counts == 1].sum()
    return bool(alone < 0.1 and empty > 3 * alone + 0.2)


def expected_below(distinct: Floats, counts: Indices, step: float) -> float:
    """Return how many rows would lie below the lowest, if the rows thinned out evenly.

    It takes the ratio of the lowest bin to the next one further for one more bin.
    """
    ends = np.cumsum(counts)
    last = np.searchsorted(ends, min(_ROWS_AT_AN_END, ends[-1] // 8))
    with np.errstate(over="ignore"):
        reach = distinct[last] + (distinct[last] - distinct[0]) + 1.5 * step
    first, both = ends[last], ends[np.searchsorted(distinct, reach, "right") - 1]
    return float(first * min(1, first / max(both - first, 1)))
