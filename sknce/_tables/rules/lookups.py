"""Finding the columns that decide others, or that decide where others are missing."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from sknce._tables.calendar import FIELDS, Dates
from sknce._tables.columns import Column
from sknce._tables.rules.formulas import box_of
from sknce._tables.rules.kinds import GapLookup, Lookup
from sknce._utils.typing import Floats, Indices

# A column decides others only if its values have this many rows each, on average.
_ROWS_A_KEY = 3
_KEYS_A_BAND = 10
_MOST_GAP_KEYS = 32


def _keys(column: Column, x: Floats, field: str | None = None) -> Floats:
    """Return the cells or a field of them, without those that stand for many."""
    if field and isinstance(column, Dates):
        return column.field(x, field)
    return np.where(column.log_discount(x) < 0, np.nan, x)


def find_lookups(
    columns: list[Column], sample: Floats, X: Floats, places: list[int], evidence: float
) -> Iterator[Lookup]:
    """Yield the lookups among some columns, those with the fewest keys first.

    Each is checked on the `sample` first. Chance must be ``exp(-evidence)`` or less.
    """
    dates = [j for j in places if columns[j].storage == "datetime"]
    sources = [*product(places, [None]), *product(dates, FIELDS)]
    keys = np.column_stack([_keys(columns[j], sample[:, j], x) for j, x in sources])
    sizes = np.array([len(np.unique(x[~np.isnan(x)])) for x in keys.T])
    may_repeat = (sizes > 1) & (sizes < 0.95 * (~np.isnan(keys)).sum(axis=0))
    for i in np.argsort(sizes, kind="stable"):
        if not may_repeat[i]:
            continue
        order = np.argsort(keys[:, i], kind="stable")
        is_pair = keys[order[1:], i] == keys[order[:-1], i]
        first, second = order[:-1][is_pair], order[1:][is_pair]
        source, field = sources[i]
        targets = np.flatnonzero(
            may_repeat[: len(places)] & np.not_equal(places, source)
        )
        for some in (slice(None, None, 1 + len(first) // 32), slice(None)):
            differences = keys[np.ix_(first[some], targets)]
            differences -= keys[np.ix_(second[some], targets)]
            targets = targets[~(np.abs(differences) > 0).any(axis=0)]
        for target in targets:
            rule = Lookup(columns, [source, places[target]], field)
            if _learn(rule, X, evidence):
                yield rule


def _learn(rule: Lookup, X: Floats, evidence: float) -> bool:
    """Give a lookup its table; tell whether all rows keep that, and not by chance."""
    source, target = rule.columns
    x, y = _keys(source, X[:, rule.places[0]], rule.field), X[:, rule.target]
    is_known = ~np.isnan(x + y)
    x, y = x[is_known], y[is_known]
    keys, first, numbers, counts = np.unique(x, True, True, True)
    if _ROWS_A_KEY * len(keys) > len(x) or (y != y[first][numbers]).any():
        return False
    values, totals = np.unique(y, return_counts=True)
    log_shares = np.log(totals / len(y))[np.searchsorted(values, y[first])]
    if -(counts - 1) @ log_shares < evidence:
        return False
    if target.type == "continuous" and not target.has_steps:
        rule.box = box_of(y)
    # A key that leads to pooled levels does not say to which.
    is_told = ~np.isnan(_keys(target, y[first]))
    rule.keys, rule.values = keys[is_told], y[first][is_told]
    is_number = source.type != "categorical" and not (source.is_closed or rule.field)
    rule.has_bands = bool(is_number and is_told.all() and _has_bands(rule))
    return bool(is_told.any())


def _has_bands(rule: Lookup) -> bool:
    """Tell whether the target seldom changes, and for a single key only at a heap."""
    changes = np.diff(rule.values) != 0
    alone = rule.keys[1:-1][changes[1:] & changes[:-1]]
    is_calm = _KEYS_A_BAND * changes.sum() < len(rule.keys)
    return bool(is_calm and np.isin(alone, rule.columns[0].values).all())


def find_gap_lookups(
    columns: list[Column], sample: Floats, X: Floats, places: list[int], evidence: float
) -> Iterator[GapLookup]:
    """Yield, for each column that has one, the best account of its gaps."""
    gappy = np.flatnonzero([column.gap_share for column in columns])
    gaps = np.isnan(sample[:, gappy])
    best = np.full(len(gappy), evidence / 2)
    sources = np.full(len(gappy), -1)
    for j in places if len(gappy) else ():
        if (n_keys := len(np.unique(sample[:, j]))) <= _MOST_GAP_KEYS:
            # Of two columns that say the same, the one with fewer keys says it oftener.
            surprise = _gap_table(sample[:, j], gaps)[2].sum(axis=0) - 1e-3 * n_keys
            surprise *= gappy != j
            sources[surprise > best], best = j, np.maximum(best, surprise)
    for source, target in zip(sources[sources >= 0], gappy[sources >= 0], strict=True):
        keys, shares, surprise = _gap_table(X[:, source], np.isnan(X[:, [target]]))
        is_decided = surprise[:, 0] > 0
        # Short of a whole table, each key must be beyond chance by itself.
        if not is_decided.all():
            is_decided = surprise[:, 0] > evidence / 2
        if surprise[is_decided].sum() > evidence:
            rule = GapLookup(columns, [source, target])
            rule.keys, rule.values = keys[is_decided], shares[is_decided, 0]
            yield rule


def _gap_table(x: Floats, gaps: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the values of `x`, and for each the share of gaps in some columns.

    The third result is the log of the odds against a share of exactly 0 or 1.
    """
    x, gaps = x[~np.isnan(x)], gaps[~np.isnan(x)]
    keys, counts = np.unique(x, return_counts=True)
    starts: Indices = np.cumsum(counts) - counts
    shares = np.add.reduceat(gaps[np.argsort(x)], starts, dtype=float) / counts[:, None]
    chance = np.where(shares == 1, gaps.mean(axis=0), 1 - gaps.mean(axis=0))
    return keys, shares, -np.log(chance + 1e-300) * counts[:, None] * (shares % 1 == 0)
