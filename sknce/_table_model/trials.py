"""Scoring the same rows again and again, with other values in one part."""

from typing import cast

import numpy as np

from sknce._kernels.table import MOST_COPIES
from sknce._table_model.ensemble import Ensemble
from sknce._table_model.margin import COPIED, TERM
from sknce._tables.rules.kinds import Order
from sknce._training import checkpoint
from sknce._utils.typing import Floats

#: Stands for the log of zero.
NEVER = -1e30
# Fewer rows than this are repeated, so that one call tries several values.
_ROWS_AT_ONCE = 768
# A part with more levels is tried in only one network.
_MANY_LEVELS = 32


class Trials:
    """Some rows, given by the `values` of their parts, in which one `part` may change.

    A new difference moves its column or, if `is_back`, that column's source.

    Only the `n_networks` that predict the part latest are asked. They have seen
    most of the row by then, and that work is done once for all values.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        values: Floats,
        part: int,
        is_back: bool,
        n_networks: int,
    ) -> None:
        self.ensemble, self.parts = ensemble, (parts := ensemble.parts)
        self.values, self.part, self.is_back = values, part, is_back
        self.noise_share = float(ensemble.shares[-1])
        self.margin = margin = parts.margins[part]
        self.owner = self.moved = int(parts.owners[part])
        if is_back:
            self.moved = parts.space.derivations[self.owner].sources[0]
        self.changed = parts.dependents(self.moved)
        is_long = margin.column.is_closed and len(margin.specials) > _MANY_LEVELS
        count = 1 if is_long else n_networks
        starts = [
            np.argmax(parts.owners[x.order] == self.moved) for x in ensemble.networks
        ]
        latest = np.argsort(starts, kind="stable")[::-1][:count]
        self.networks = [ensemble.networks[i] for i in latest]
        self.starts = [int(starts[i]) for i in latest]

        n_values = len(margin.specials) + 9 * margin.has_body
        self.n_copies = int(np.clip(_ROWS_AT_ONCE // len(values), 1, n_values))
        others = sorted(set(range(len(parts.spellings))) - set(self.changed))
        rest = parts.encode(values, others)
        self.rows = rows = rest.take(np.tile(np.arange(len(values)), self.n_copies))
        self.log_fixed, self.log_slope = rows.log_fixed.copy(), rows.log_slope.copy()
        for j in self.changed:
            parts.encode_column(rows, j)
        self.tapes = [each.kernel.tapes(len(rows.cells)) for each in self.networks]
        self.log_before = [
            each.kernel.advance(rows.cells, rows.flags, tapes, 0, start, True)[0]
            for each, tapes, start in zip(
                self.networks, self.tapes, self.starts, strict=True
            )
        ]

    def vary(self, values: Floats, x: Floats) -> None:
        """Give the part the values `x`, and update the parts that follow from it."""
        parts = self.parts
        values[:, self.part] = x
        if self.part == parts.spellings[self.owner].difference:
            order = cast(Order, parts.space.derivations[self.owner])
            values[:, self.moved] = order.move(values, x, self.is_back)
        else:
            parts.join(values, self.owner)
        parts.spell(values, self.changed)

    def score(self, x: Floats, only_body: bool = False) -> Floats:
        """Return each weighted member's log-likelihood of each row with each value.

        `x` has the values on its last axis. With `only_body`, no term of a heap or of a
        copy counts.
        """
        n, size = len(self.values), x.shape[-1]
        lines = np.broadcast_to(x, (n, size)).T
        rounds = np.resize(lines, (-(-size // self.n_copies), n * self.n_copies))
        scores = np.hstack([self._score_round(each, only_body) for each in rounds])
        scores = scores.reshape(len(scores), -1, n)[:, :size]
        return np.maximum(scores.transpose(0, 2, 1), NEVER)

    def _score_round(self, x: Floats, only_body: bool) -> Floats:
        checkpoint()
        rows, share = self.rows, self.noise_share
        rows.log_fixed[:], rows.log_slope[:] = self.log_fixed, self.log_slope
        self.vary(rows.values, x)
        for j in self.changed:
            self.parts.encode_column(rows, j)
        if only_body:
            rows.cells[:, self.part, TERM] = self.margin.n_values
            rows.flags[:, self.changed] &= ~np.uint16(COPIED * (2**MOST_COPIES - 1))
        scores = np.array(self.log_before) + rows.log_fixed + rows.log_slope
        scores += np.log((1 - share) / len(self.networks))
        for i, network in enumerate(self.networks):
            parts = self.starts[i], len(network.order)
            scores[i] += network.kernel.advance(
                rows.cells, rows.flags, self.tapes[i], *parts, True
            )[0]
        if not share:
            return scores
        return np.vstack([scores, self.ensemble.noise.score(rows) + np.log(share)])
