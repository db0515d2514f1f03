"""Filling the gaps of a block of rows, so that they keep the walls and the rules."""

from typing import cast

import numpy as np

from sknce._table_model.dates import to_codes
from sknce._table_model.heads import Head, Outcomes, estimate, predict_heads
from sknce._table_model.network import TableNetwork
from sknce._table_model.predictors import encode_inputs
from sknce._table_model.queries import filling_order, keeps_rules, ways_to
from sknce._tables.rules.kinds import Formula, Lookup, Order
from sknce._tables.rules.mending import is_tied, mend
from sknce._training import blocks, checkpoint
from sknce._utils.typing import Floats, Indices, Mask, Rng

_N_NODES, _N_DRAWS = 8, 4
_CELLS_AT_ONCE = 2**20


class Filler:
    """Fills rows with estimates or, given `rng`, with draws.

    All estimates come from one pass of each network. A draw takes a pass of its own,
    which sees the draws before it, so that a row's draws fit together.
    """

    def __init__(self, networks: list[TableNetwork], X: Floats, rng: Rng | None):
        self.networks, self.parts, self.rng = networks, networks[0].parts, rng
        self.X = X.copy()
        self.parts.space.solve(self.X)
        if rng is None:
            self.wanted = self._wanted(np.isnan(self.X))
            self.outcomes = self._predict(self.X, self.wanted) if self.wanted else {}

    def _wanted(self, gaps: Mask) -> dict[int, Mask]:
        """Return the parts that could serve to fill gaps, each with its rows."""
        wanted: dict[int, Mask] = {}
        for j, spelling in enumerate(self.parts.spellings):
            wanted |= dict.fromkeys(spelling.digits, gaps[:, j])
            if spelling.difference >= 0:
                pair = self.parts.space.derivations[j].places
                wanted[spelling.difference] = np.any(gaps[:, pair], axis=1)
        return {part: rows for part, rows in wanted.items() if rows.any()}

    def _predict(self, X: Floats, wanted: dict[int, Mask]) -> dict[int, Outcomes]:
        heads = predict_heads(self.networks, encode_inputs(self.parts, X), wanted)
        return {part: Head.average(x).within_walls() for part, x in heads.items()}

    def _outcomes(self, steps: list[int], rows: Indices) -> list[Outcomes]:
        if self.rng:
            wanted = dict.fromkeys(steps, np.ones(len(rows), dtype=bool))
            return list(self._predict(self.X[rows], wanted).values())
        places = np.cumsum(self.wanted[steps[0]])[rows] - 1
        return [self.outcomes[part].take(places) for part in steps]

    def fill(self) -> Floats:
        """Return the rows without gaps."""
        parts, X = self.parts, self.X
        for j in filling_order(parts):
            checkpoint()
            if not (digits := parts.spellings[j].digits):
                X[:, j] = 0
            for rows, part, _ in ways_to(parts, X, np.isnan(X[:, j]), j):
                X[rows, j] = self._fill(j, digits if part in digits else [part], rows)
            if self._rules(j):
                parts.space.solve(X)
        return X

    def _fill(self, j: int, steps: list[int], rows: Indices) -> Floats:
        """Return a column's cells, from the parts `steps`, of which the first leads."""
        outcomes = self._outcomes(steps, rows)
        is_exact = steps != [j] or is_tied(self.parts.space.rules, j)
        if not (is_exact or self._rules(j)):
            return self._choose(outcomes[0], is_exact=False)
        values, first = self.parts.expand(self.X[rows]), outcomes[0]
        x, bad = np.empty(len(rows)), np.arange(len(rows))
        # Only the first digit of a date can be mended, so a bad date is drawn again.
        for n_left in reversed(range(_N_DRAWS if self.rng and len(steps) > 1 else 1)):
            values[bad[:, None], steps] = np.transpose(
                [self._choose(each, is_exact) for each in outcomes]
            )
            x[bad] = self._cells(j, steps[0], values[bad])
            again = np.flatnonzero(~self._allows(j, rows[bad], x[None, bad])[0])
            bad = bad[again]
            if not (n_left and len(bad)):
                break
            outcomes = [each.take(again) for each in outcomes]
        size = len(first.values) + _N_NODES * len(first.weights) + 10
        for span in blocks(len(bad), 1 + _CELLS_AT_ONCE // size // values.shape[1]):
            at = bad[span]
            x[at] = self._mend(j, steps[0], rows[at], values[at], first.take(at), x[at])
        return mend(self.parts.space.rules, self.X[rows], j, x)

    def _rules(self, j: int) -> list[Formula | Lookup | Order]:
        rules = [x for x in self.parts.space.rules if j in x.places]
        rules = [x for x in rules if x.derives or isinstance(x, Order)]
        return cast(list[Formula | Lookup | Order], rules)

    def _choose(self, outcomes: Outcomes, is_exact: bool) -> Floats:
        """Return draws, likeliest levels or means. If `is_exact`, those are rounded."""
        margin, column = outcomes.margin, outcomes.margin.column
        if self.rng:
            return outcomes.draw(self.rng.random((1, outcomes.masses.shape[1])))[0]
        if column.type == "categorical":
            # Pooled levels compete one by one, and not with their joint probability.
            levels = outcomes.values[:, :1]
            masses = outcomes.masses * np.exp(column.log_discount(levels))
            return levels[masses.argmax(axis=0), 0]
        return estimate(margin, *outcomes.nodes(_N_NODES), is_exact)

    def _cells(self, j: int, part: int, values: Floats) -> Floats:
        """Return column `j` as it follows from a difference or from digits."""
        parts, owner = self.parts, int(self.parts.owners[part])
        if part == parts.spellings[owner].difference:
            order = cast(Order, parts.space.derivations[owner])
            return order.move(values, values[:, part], is_back=owner != j)
        parts.join(values, j)
        x = values[:, j].copy()
        return x if part == j else to_codes(parts.margins[j], x)

    def _allows(self, j: int, rows: Indices, candidates: Floats) -> Mask:
        """Tell which candidates, of which each row has a column, keep the rules."""
        before = np.tile(self.X[rows], (len(candidates), 1))
        after = before.copy()
        after[:, j] = candidates.ravel()
        return keeps_rules(self.parts, before, after).reshape(candidates.shape)

    def _mend(
        self,
        j: int,
        part: int,
        rows: Indices,
        values: Floats,
        some: Outcomes,
        x: Floats,
    ) -> Floats:
        """Return values near the cells `x` that keep the rules, where there are any."""
        column, (nodes, shares) = self.parts.space.columns[j], some.nodes(_N_NODES)
        trials = np.tile(values, (len(nodes), 1))
        trials[:, part] = some.margin.column.nearest(nodes.ravel())
        candidates = self._cells(j, part, trials).reshape(nodes.shape)
        merits = np.log(shares + 1e-300)
        if self.rng:
            merits += self.rng.gumbel(size=merits.shape)
        elif column.type != "categorical":
            merits = -np.abs(candidates - x)
        is_allowed = self._allows(j, rows, candidates)
        best = np.where(is_allowed, merits, -np.inf).argmax(axis=0)
        return np.where(is_allowed.any(axis=0), candidates[best, np.arange(len(x))], x)
