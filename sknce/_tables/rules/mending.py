"""Keeping the rules in cells that are filled in, where a model's estimate may not."""

from collections.abc import Sequence

import numpy as np

from sknce._tables.columns import Column
from sknce._tables.forms import DAY
from sknce._tables.rules.kinds import Formula, GapLookup, Lookup, Order, Rule
from sknce._utils.typing import Floats, Mask

# A date is moved by whole weeks if that will do, so that it keeps its weekday.
_SHIFTS = [
    np.outer(days, [DAY, -DAY]).ravel()
    for days in (range(7, 370, 7), range(1, 62), range(7, 3660, 7), range(1, 3660))
]


def is_tied(rules: list[Rule], j: int) -> bool:
    """Tell whether the likeliest or the mean value of column `j` may break a rule."""
    for rule in rules:
        if isinstance(rule, Formula | Order) and j in rule.places:
            return True
        if isinstance(rule, GapLookup) and j in rule.sources:
            return True
        is_key = isinstance(rule, Lookup) and rule.derives and j in rule.sources
        is_level = rule.columns[0].type == "categorical"
        if is_key and (not is_level or is_tied(rules, rule.target)):
            return True
    return False


def mend(rules: list[Rule], X: Floats, j: int, x: Floats) -> Floats:
    """Return new cells `x` for column `j`, moved to keep orders and fields of dates."""
    X, rules = X.copy(), [rule for rule in rules if j in rule.places]
    X[:, j] = x
    for rule in rules:
        if isinstance(rule, Order):
            level = rule.move(X, np.zeros(len(X)), is_back=j != rule.target)
            np.copyto(X[:, j], level, where=rule.is_broken(X))
    for rule in rules:
        if isinstance(rule, Lookup) and rule.field and j in rule.sources:
            for i in np.flatnonzero(rule.is_broken(X)):
                X[i, j] = _shifted(rules, X[i], j, rule.columns[0])
    return X[:, j]


def _shifted(rules: list[Rule], row: Floats, j: int, column: Column) -> float:
    """Return a date near a row's own that keeps the rules, or else its own."""
    for shifts in _SHIFTS:
        tried = np.tile(row, (len(shifts), 1))
        tried[:, j] = dates = column.snap(row[j] + shifts)
        if (is_kept := _keeps(rules, tried) & column.permits(dates)).any():
            return dates[is_kept][0]
    return row[j]


def recompute(rules: list[Rule], filled: Floats, gaps: Mask) -> Floats:
    """Return rows whose filled gaps follow their formulas, if they then keep all rules.

    An amount that was solved from its rounded tax may be a few cents off.
    """
    formulas = [rule for rule in rules if isinstance(rule, Formula)]
    rows = np.flatnonzero(~_keeps(formulas, filled))
    X, filled = filled[rows], filled.copy()
    for rule in formulas * min(len(formulas), 4):  # One may feed another.
        is_stale = gaps[rows, rule.target] & rule.is_broken(X)
        np.copyto(X[:, rule.target], rule.predict(X), where=is_stale)
    is_kept = _keeps(rules, X)
    filled[rows[is_kept]] = X[is_kept]
    return filled


def _keeps(rules: Sequence[Rule], X: Floats) -> Mask:
    is_kept = np.ones(len(X), dtype=bool)
    for rule in rules:
        is_kept &= ~rule.is_broken(X)
    return is_kept
