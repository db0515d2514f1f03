"""Filling in a date, which is chosen digit by digit unless it is a code.

A *code* is a far date that many rows share, such as 9999-12-31 for "not yet".
"""

from typing import cast

import numpy as np

from sknce._table_model.ensemble import Ensemble
from sknce._table_model.margin import Margin
from sknce._table_model.parts import Parts
from sknce._tables.calendar import FIELDS, Dates
from sknce._tables.rules.kinds import Lookup
from sknce._utils.typing import Floats, Mask

# The fields that a week decides, then those that a weekday and an hour add.
_DECIDED = [FIELDS[:3], FIELDS[:5], FIELDS]


def lookups_of(parts: Parts, j: int) -> list[Lookup]:
    """Return the rules by which column `j` decides another."""
    rules = parts.space.derivations.values()
    return [rule for rule in rules if isinstance(rule, Lookup) and j in rule.sources]


def could_be_ordinary(parts: Parts, X: Floats, j: int, digits: list[Floats]) -> Mask:
    """Tell in which rows a date that starts with `digits` may be no code, and fit.

    It fits a lookup if the training rows had its key with the row's target, or never
    had that target.
    """
    column = cast(Dates, parts.space.columns[j])
    decided = _DECIDED[min(len(digits), len(_DECIDED)) - 1]
    rules = [rule for rule in lookups_of(parts, j) if rule.field in decided]
    if not (rules or len(column.values)):
        return np.ones(len(X), dtype=bool)
    X, is_possible = X.copy(), np.zeros(len(X), dtype=bool)
    for end in (0, 1):  # A week may lie in two months.
        rest = end * (column.radices[len(digits) - 1 :] - 1)
        X[:, j] = column.join([*digits, *rest])
        is_kept = ~np.isin(to_codes(parts.margins[j], X[:, j]), column.values)
        for rule in rules:
            target = X[:, rule.target]
            is_kept &= (rule.predict(X) == target) | ~np.isin(target, rule.values)
        is_possible |= is_kept
    return is_possible


def to_codes(margin: Margin, x: Floats) -> Floats:
    """Return dates, of which one that digits have put beside a code is that code."""
    centres = np.append(margin.warp.inverse(np.zeros(1)), margin.column.values)
    nearest = np.abs(x - centres[:, None]).argmin(axis=0)
    return np.where(nearest, centres[nearest], x)


def code_shares(ensemble: Ensemble, values: Floats, j: int) -> Floats:
    """Return each code's probability in the rows, whose date `j` is missing.

    It is the ratio of a row's likelihoods with the code and with the gap.
    """
    parts, scores = ensemble.parts, []
    for code in (np.nan, *parts.space.columns[j].values):
        tried = values.copy()
        tried[:, j] = code
        parts.spell(tried, parts.dependents(j))
        scores.append(ensemble.score_encoded(parts.encode(tried)))
    shares = np.exp(np.minimum(np.array(scores[1:]) - scores[0], 30))
    return np.asarray(shares / np.maximum(shares.sum(axis=0), 1))
