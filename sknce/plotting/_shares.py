"""Counting a column of a real and of a sampled table in the same bins."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from sknce._tables.dates import as_dates
from sknce._tables.forms import DAY
from sknce._tables.grids import find_grid
from sknce._tables.raw import TEMPORAL, RawColumn, spell
from sknce._tables.values import is_empty
from sknce._utils.typing import Floats

_MAX_LEVELS, _N_BINS = 10, 30
# The histogram leaves out this share of each table's values at each end.
_END = 0.005
# A value that this share of a table holds would dwarf the other bins.
_MASS = 0.1


class ColumnShares(NamedTuple):
    """One column's shares of the observed cells, by level or by bin."""

    name: str
    #: Of shape (2, n_bins): the real table's shares, and then the sampled table's.
    shares: Floats
    #: The names of the levels, or None for a numeric column.
    levels: list[str] | None
    #: The edges of a numeric column's bins. Dates and times are in microseconds.
    edges: Floats | None
    #: The two tables' shares of what the bins leave out, such as "missing".
    others: dict[str, Floats]
    #: "datetime", "time" or "duration" for such a column, and otherwise None.
    temporal: str | None = None


def cell_texts(column: RawColumn) -> list[str | None]:
    """Return a column's cells as they are shown, with None for a missing one."""

    def show(number: float) -> str:
        if column.labels is not None:
            return column.labels[int(number)]
        if column.storage in TEMPORAL:
            return _moment(number, column.storage)
        if column.storage == "boolean" or column.form.kind == "bool":
            return str(bool(number))
        return f"{number:.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:.4g}"

    return [None if np.isnan(x) else show(x) for x in column.numbers.tolist()]


def _moment(number: float, storage: str) -> str:
    """A fraction of a second is shown only where it is much of the whole."""
    (text,) = spell(np.array([number]), storage)
    return text if abs(number) < 60e6 else text.partition(".")[0]


def count_shares(real: RawColumn, sampled: RawColumn) -> ColumnShares:
    """Return the shares of both tables' cells in bins that suit the column."""
    pair = real, sampled
    others = {"missing": np.array([np.isnan(x.numbers).mean() for x in pair])}
    levels = edges = temporal = None
    dates = [x if is_empty(x) else as_dates(x) for x in pair]
    if all(dates) and not all(map(is_empty, pair)):
        temporal = next(x.storage for x in dates if x and not is_empty(x))
        edges, shares = _by_bin([x.numbers for x in dates if x], others, temporal)
    elif all(x.storage == "text" for x in pair) or any(
        x.storage in ("boolean", "category") or x.find_word() for x in pair
    ):
        levels, shares = _by_level(real, sampled)
    else:
        edges, shares = _by_bin([x.as_numbers() for x in pair], others)
    others = {name: share for name, share in others.items() if share.any()}
    return ColumnShares(str(real.name), shares, levels, edges, others, temporal)


def _by_level(*pair: RawColumn) -> tuple[list[str], Floats]:
    counters = [Counter(x for x in cell_texts(each) if x is not None) for each in pair]
    levels = [level for level, _ in counters[0].most_common()]
    levels += [level for level in counters[1] if level not in counters[0]]
    counts = np.array([[each[level] for level in levels] for each in counters])
    if len(levels) > _MAX_LEVELS:
        kept = _MAX_LEVELS - 1
        levels = [*levels[:kept], f"({len(levels) - kept:,} others)"]
        counts = np.column_stack([counts[:, :kept], counts[:, kept:].sum(axis=1)])
    return levels, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _by_bin(
    pair: list[Floats], others: dict[str, Floats], temporal: str | None = None
) -> tuple[Floats, Floats]:
    """Return edges and shares. Add to `others` the values that get no bin."""
    pair = [x[~np.isnan(x)] for x in pair]
    totals = np.maximum([len(x) for x in pair], 1)
    distinct, counts = np.unique(pair[0], return_counts=True)
    if len(distinct) > _N_BINS:
        for value in distinct[counts >= _MASS * totals[0]]:
            text = _moment(value, temporal) if temporal else f"{value:g}"
            others[f"exactly {text}"] = [(x == value).sum() for x in pair] / totals
            pair = [x[x != value] for x in pair]
    finite = [x[np.isfinite(x)] for x in pair]
    ends = [
        np.quantile(x, [_END, 1 - _END], method="nearest") for x in finite if len(x)
    ]
    low, high = (np.min(ends), np.max(ends)) if ends else (0.0, 0.0)
    # On a grid, each bin must hold equally many of the grid's points.
    step = find_grid(distinct[np.isfinite(distinct)]).step
    if step or low == high:
        step = step or (DAY if temporal == "datetime" else max(1.0, abs(low) / 100))
        anchor = distinct[np.isfinite(distinct)][:1].sum() if low < high else low
        first, last = np.round((np.array([low, high]) - anchor) / step)
        per_bin = np.ceil((last - first + 1) / _N_BINS)
        edges = anchor + step * (np.arange(first, last + per_bin + 1, per_bin) - 0.5)
    else:
        edges = np.linspace(low, high, _N_BINS + 1)
    counts = np.array([np.histogram(x, edges)[0] for x in pair])
    beyond = ([len(x) for x in pair] - counts.sum(axis=1)) / totals
    others["off the axis"] = beyond
    return edges, counts / totals[:, None]
