"""The cells that are set before a member draws the rest of a row.

They are the given values, and what a member would hardly ever draw by itself: a value
in a narrow range, or the sources of a given sum. Those are drawn from their margins,
and the rows are weighted to make up for that.
"""

import numpy as np
from scipy.special import ndtr

from sknce._table_model.margin import Margin, truncated_normal
from sknce._table_model.parts import Parts
from sknce._tables.given import Given
from sknce._tables.rules.kinds import Formula, Lookup, Order
from sknce._tables.space import TableSpace
from sknce._utils.typing import Floats, Mask, Rng

# A range or a list with more of its column's rows is left to chance.
_COMMON = 0.25
# The same for a formula's result. Solving for one of its sources seldom hits a heap.
_COMMON_RESULT = 0.03


class Presets:
    """Draws the preset cells for what is `given`."""

    def __init__(self, parts: Parts, given: Given) -> None:
        self.parts, self.given, space = parts, given, parts.space
        self.is_exempt = ~np.isnan(given.row)
        self.backward = space.sources_first(list(range(len(given.row))))[::-1]
        self.choices = dict(given.choices)
        for j in self.backward:
            rule, values = space.derivations.get(j), self.choices.get(j, given.row[[j]])
            if isinstance(rule, Lookup) and not rule.field:
                keys = rule.keys[np.isin(rule.values, values)]
                if len(keys) and not given.is_named[rule.sources[0]]:
                    self.choices[rule.sources[0]] = keys
        fixed = {j: given.row[[j, j]] for j in np.flatnonzero(self.is_exempt).tolist()}
        for j, limits in (fixed | given.ranges).items():
            for k, (low, high) in _implied(space, j, limits).items():
                reach = space.columns[k].reach
                self.is_exempt[k] |= low > reach[1] or high < reach[0]
        self.is_exempt[list(given.choices)] = True

    def keeps_signs(self, X: Floats) -> Mask:
        """Tell which rows have a gap wherever a formula makes an amount negative."""
        is_kept = np.ones(len(X), dtype=bool)
        for j, rule in self.parts.space.derivations.items():
            margin = self.parts.margins[j]
            is_amount = margin.extent[0] >= 0 and margin.column.storage != "datetime"
            if isinstance(rule, Formula) and is_amount and not self.is_exempt[j]:
                is_kept &= ~(X[:, j] < 0) | np.isin(X[:, j], margin.specials)
        return is_kept

    def draw(self, n: int, rng: Rng) -> tuple[Floats, Floats]:
        """Return rows with NaN in the columns that are free, and their log-weights."""
        parts, X, log_weights = self.parts, np.tile(self.given.row, (n, 1)), np.zeros(n)

        def weigh(part: int, x: Floats) -> Floats:
            log_weights[:] -= _log_margin(parts.margins[part], x)
            return x

        for j, values in self.choices.items():
            margin = parts.margins[j]
            if np.exp(_log_margin(margin, values) + margin.log_step).sum() < _COMMON:
                X[:, j] = rng.choice(values, n)
        for j, limits in self.given.ranges.items():
            is_result = isinstance(parts.space.derivations.get(j), Formula)
            common = _COMMON_RESULT if is_result else _COMMON
            x = _draw_between(parts.margins[j], limits, common, n, rng)
            if x is not None:
                X[:, j] = weigh(j, x)
        for j in self.backward:
            rule = parts.space.derivations.get(j)
            if rule is None or np.isnan(X[0, j]) or isinstance(rule, Lookup):
                continue
            free = [
                k
                for k in parts.finest_last()
                if k in rule.sources and np.isnan(X[0, k])
            ]
            if free and isinstance(rule, Order):
                part = parts.spellings[j].difference
                differences = weigh(part, parts.margins[part].draw_alone(n, rng))
                X[:, free[0]] = rule.move(X, differences, is_back=True)
            elif free and isinstance(rule, Formula):
                for k in free[:-1]:
                    X[:, k] = weigh(k, parts.margins[k].draw_alone(n, rng))
                log_weights += self._solve(rule, X, free[-1], rng)
        return X, log_weights

    def _solve(self, rule: Formula, X: Floats, k: int, rng: Rng) -> Floats:
        """Set a formula's last free source `k`, and return the rows' log-weights."""
        rule.solve(X)
        x, result, margin = X[:, k], X[:, rule.target], self.parts.margins[k]
        log_weights = np.where(np.isnan(x), -np.inf, 0)
        if rule.is_product:
            # The solution stands for all the values that give the same result.
            rows = ~np.isnan(x) & (result != 0)
            spans = np.abs(x[rows] / result[rows])
            if margin.column.has_steps:
                spans = np.maximum(
                    spans * rule.columns[-1].step / margin.column.step, 1
                )
            log_weights[rows] = np.log(spans + 1e-300)
            # A result of zero does not fix this factor, if another is zero.
            rows = np.isnan(x) & (result == 0)
            x[rows] = margin.draw_alone(rows.sum(), rng)
            log_weights[rows] = -_log_margin(margin, x[rows]) - margin.log_step
        x[np.isnan(x)] = margin.warp.knots[0]
        return log_weights


def _implied(space: TableSpace, j: int, limits: Floats) -> dict[int, Floats]:
    """Return about where the rules put the columns, if column `j` is within limits."""
    found, waiting = {j: limits}, [j]
    while waiting:
        j = waiting.pop()
        for rule in space.rules:
            if isinstance(rule, Formula | Order) and j in rule.places:
                for k in set(rule.places.tolist()) - found.keys():
                    if {space.columns[i].storage for i in (j, k)} == {"datetime"}:
                        found[k] = found[j]
                    elif isinstance(rule, Order):
                        is_above = k == rule.places[:: rule.sign][1]
                        sides = [-np.inf, np.inf]
                        found[k] = np.where([is_above, not is_above], found[j], sides)
                    waiting += [k] * (k in found)
    return found


def _log_margin(margin: Margin, x: Floats) -> Floats:
    cells, log_fixed, _ = margin.encode(x)
    return margin.score_alone(x, cells) + log_fixed


def _draw_between(
    margin: Margin, limits: Floats, common: float, n: int, rng: Rng
) -> Floats | None:
    """Return draws of a margin within limits, or None if those are `common`."""
    column, specials = margin.column, margin.specials
    is_inside = (limits[0] <= specials) & (specials <= limits[1])
    is_inside &= margin.terms < margin.n_values
    shares = margin.frequencies[margin.terms] * is_inside
    ends = np.clip(limits + column.step * np.array([-0.5, 0.5]), *margin.edges)
    ends = margin.warp.forward(np.clip(ends, -1e300, 1e300))[0]
    in_body = margin.has_body * np.diff(
        ndtr(np.sort(np.copysign(1, -ends.sum()) * ends))
    )
    shares = np.append(shares, in_body * margin.frequencies[-1])
    if not 0 < shares.sum() < common:
        return None
    x = column.round(margin.warp.inverse(truncated_normal(ends, rng, n)))
    places = rng.choice(len(shares), n, p=shares / shares.sum())
    return np.where(places < len(specials), np.append(specials, 0)[places], x)
