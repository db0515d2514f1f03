"""Filling the gaps of a block of rows, so that they keep the walls and the rules."""

from typing import cast

import numpy as np

from sknce._table_model.heads import Head, Outcomes, Pass
from sknce._table_model.network import TableNetwork
from sknce._table_model.predictors import as_inputs
from sknce._table_model.queries import filling_order, keeps_rules
from sknce._tables.rules.kinds import Formula, Lookup, Order
from sknce._training import blocks, checkpoint
from sknce._utils.typing import Floats, Indices, Mask, Rng

_N_NODES = 8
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
        self.first_pass = None if rng else self._pass(self.X)

    def _pass(self, X: Floats) -> Pass:
        return Pass(self.networks, self.parts.encode(as_inputs(self.parts, X)))

    def fill(self) -> Floats:
        """Return the rows without gaps."""
        parts, X = self.parts, self.X
        for j in filling_order(parts):
            checkpoint()
            if not parts.spellings[j].digits:
                X[:, j] = 0
            # Beside a known partner in an order, their difference is what is predicted.
            for target, rule in parts.space.derivations.items():
                if isinstance(rule, Order) and j in rule.places:
                    is_paired = np.any(~np.isnan(X[:, rule.places]), axis=1)
                    self._fill(j, [parts.spellings[target].difference], is_paired)
            self._fill(j, parts.spellings[j].digits, np.ones(len(X), dtype=bool))
        return X

    def _fill(self, j: int, steps: list[int], where: Mask) -> None:
        """Fill a column's gaps from the parts `steps`, of which the first leads."""
        parts, rows = self.parts, np.flatnonzero(where & np.isnan(self.X[:, j]))
        if not len(rows):
            return
        source = self.first_pass or self._pass(self.X[rows])
        which = rows if self.first_pass else None
        values, rules = parts.expand(self.X[rows]), self._rules(j)
        is_exact = steps != [j] or any(not isinstance(x, Lookup) for x in rules)
        for part in steps[::-1]:
            outcomes = Head.average(source.heads(part, which)).within_walls()
            values[:, part] = self._choose(outcomes, is_exact)
        x = self._cells(j, steps[0], values)
        if rules or steps != [j]:
            bad = np.flatnonzero(~self._allows(j, rows, x[None])[0])
            size = len(outcomes.values) + _N_NODES * len(outcomes.weights) + 10
            for span in blocks(len(bad), 1 + _CELLS_AT_ONCE // size // values.shape[1]):
                at = bad[span]
                some = Outcomes(outcomes.margin, *(a[:, at] for a in outcomes[1:]))
                x[at] = self._mend(j, steps[0], rows[at], values[at], some, x[at])
        self.X[rows, j] = x
        if rules:
            parts.space.solve(self.X)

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
        values, shares = outcomes.nodes(_N_NODES)
        x = np.clip(
            (values * shares).sum(axis=0), values.min(axis=0), values.max(axis=0)
        )
        if is_exact or (column.is_closed and margin.has_body):
            return column.nearest(x)
        return np.where(np.isin(x, margin.specials), x, np.clip(x, *column.reach))

    def _cells(self, j: int, part: int, values: Floats) -> Floats:
        """Return column `j` as it follows from a difference or from digits."""
        parts, owner = self.parts, int(self.parts.owners[part])
        if part == parts.spellings[owner].difference:
            order = cast(Order, parts.space.derivations[owner])
            return order.move(values, values[:, part], is_back=owner != j)
        parts.join(values, j)
        return values[:, j].copy()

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
        if column.type != "categorical":
            # If the networks expect nothing allowed, a rule's own limit may still be.
            others = [k for rule in self._rules(j) for k in rule.places]
            limits = np.vstack(
                [self.X[rows][:, others].T, 0 * x + column.reach[:, None]]
            )
            limits = column.nearest(np.where(np.isfinite(limits), limits, x))
            candidates = np.vstack([candidates, limits])
            shares = np.vstack([shares, np.zeros(limits.shape)])
        merits = np.log(shares + 1e-300)
        if self.rng:
            merits += self.rng.gumbel(size=merits.shape)
        elif column.type != "categorical":
            merits = -np.abs(candidates - x)
        is_allowed = self._allows(j, rows, candidates)
        best = np.where(is_allowed, merits, -np.inf).argmax(axis=0)
        return np.where(is_allowed.any(axis=0), candidates[best, np.arange(len(x))], x)
