"""The distribution of one target, given some columns."""

import numpy as np

from sknce._regression.calibration import calibrate, combine
from sknce._regression.linear import linear_moments, target_warp, twin_warp
from sknce._table_model.heads import Head, first_heads
from sknce._table_model.margin import POSITION
from sknce._table_model.network import Design, TableNetwork
from sknce._table_model.parts import Encoded, Parts
from sknce._table_model.predictors import (
    Job,
    Recipe,
    Trainer,
    encode_all,
    encode_inputs,
    used_parts,
)
from sknce._table_model.training import Examples
from sknce._tables.columns import Column, Reals
from sknce._tables.reading import RawColumn
from sknce._tables.space import TableSpace
from sknce._training import History, Rule, some_rows
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask, Rng

_ROWS_FOR_WARP, _ROWS_FOR_MOMENTS, _ROWS_FOR_CALIBRATION = 5000, 20_000, 5000
# One bump as wide as all of y has this share, so that no single miss decides a score.
_WIDE_SHARE = 1e-6
_LINEAR = Design(n_units=1, n_blocks=0, n_bumps=4, frequencies=())
# Detailed networks run all their epochs. Their means go on improving long after their
# scales have become too narrow, and calibration mends the scales.
_DETAILED = Recipe(
    # On a tiny table, it takes more networks to hold out enough rows for calibration.
    n_networks=Rule({40: 10, 250: 5, 2000: 5, 8000: 4, 100_000: 3, 400_000: 2}),
    n_units=Rule({8000: 64, 30_000: 128}),
    max_iter=Rule(
        {40: 100, 280: 250, 1000: 110, 8000: 60, 40_000: 24, 10**5: 8, 10**6: 2}
    ),
    batch_size=Rule({500: 32, 8000: 128, 100_000: 256, 400_000: 512}),
    sparsity=Rule({1: 0.1}),
    frequencies=(1.0, 2.5, 6.0, 15.0),
)
# Smooth networks serve noisy tables, and stop early.
_SMOOTH = _DETAILED._replace(
    n_units=Rule({1000: 32, 8000: 64}),
    max_iter=Rule({40: 40, 300: 60, 1000: 40, 8000: 25, 40_000: 8, 10**5: 3, 10**6: 1}),
    sparsity=Rule({1: 0.4}),
    frequencies=(1.0, 2.5),
)


class TargetModel(Stored):
    """A weighted average of models of one target. It takes rows that were read.

    Its `kinds` are detailed networks, smooth networks, and one untrained network, which
    is the linear model. The columns of its `parts` are the target, the inputs, and then
    the twins of the inputs at `sources`.
    """

    _schema = Schema(
        "TargetModel",
        parts=fields.part(Parts),
        sources=fields.array(np.int64, "n_twins?", non_negative=True),
        kinds=fields.list_of(fields.list_of(fields.part(TableNetwork))),
        corrections="3 4",
        shares=fields.array(np.float64, "3", non_negative=True),
    )

    def __init__(
        self,
        columns: list[Column],
        target: Column,
        X: Floats,
        y: Floats,
        weights: Floats,
        rng: Rng,
    ) -> None:
        """Fit the margins."""
        is_varied = np.fmin.reduce(X) < np.fmax.reduce(X)
        has_order = [x.type != "categorical" or len(x.values) == 2 for x in columns]
        self.sources = np.flatnonzero(is_varied & has_order).astype(np.int64)
        twins = [Reals(RawColumn(0, "float", y)) for _ in self.sources]
        space = TableSpace([target, *columns, *twins], is_strict=False)
        table = self._widen(X, y)
        table[:, [x.type == "identifier" for x in space.columns]] = 0
        self.parts = parts = Parts(space, table, weights, has_heaps=False)
        self.kinds: list[list[TableNetwork]] = [[], [], []]
        for twin, j in zip(self._twins, self.sources, strict=True):
            margin = parts.margins[twin]
            margin.warp = twin_warp(X[:, j])
            margin.extent = margin.warp.knots.copy()
        if (margin := parts.margins[0]).has_body:
            is_apart = np.isin(target.snap(y), margin.specials[margin.is_apart])
            rows = np.flatnonzero(~is_apart)
            some = rows[some_rows(len(rows), _ROWS_FOR_WARP, rng)]
            some = np.r_[some, rows[y[rows].argmin()], rows[y[rows].argmax()]]
            if np.ptp(y[some]):
                inputs = self._encode(X[some]).cells[:, self._twins, POSITION]
                margin.warp = target_warp(y[some], inputs, weights[some], target.step)

    @property
    def _twins(self) -> Indices:
        return np.arange(-len(self.sources), 0) + len(self.parts.spellings)

    def _widen(self, X: Floats, y: Floats) -> Floats:
        return np.column_stack([y, X, X[:, self.sources]])

    def _encode(self, X: Floats, y: Floats | None = None) -> Encoded:
        """Encode rows so that their sums are those of the target alone."""
        rows = encode_inputs(self.parts, self._widen(X, np.full(len(X), np.nan)))
        if y is not None:
            rows.values[:, 0] = y
            self.parts.encode_column(rows, 0)
        return rows

    def train(self, X: Floats, y: Floats, weights: Floats, trainer: Trainer) -> History:
        """Train the networks, or train them further, and choose how to combine them."""
        parts, n, (settings, streams, _) = self.parts, len(y), trainer
        rows = encode_all(lambda at: self._encode(X[at], y[at]), n, len(parts.margins))
        count = len(self.kinds[0]) or _DETAILED.design(settings, parts, n)[0]
        share = settings.validation_fraction / min(count, 2)
        folds = trainer.hold_out(parts, np.column_stack([y, X]), share, count)
        # Network i of a kind holds out the folds i and i + 1. So each fold can judge
        # the average of two networks, which tells how to combine all of them.
        pairs = zip(folds, folds[1:] + folds[:1], strict=True)
        held_out = [a if (a | b).all() else a | b for a, b in pairs]
        order = np.array([*used_parts(parts, range(1, len(parts.spellings))), 0])
        ranks = np.array([order == 0, np.where(order == 0, 1, -1)])

        def start(left_out: Mask, *designs: Design) -> list[TableNetwork]:
            some = np.flatnonzero(~left_out)[:: -(-n // _ROWS_FOR_MOMENTS)]
            positions = rows.cells[some, :, POSITION]
            moments = linear_moments(positions, weights[some], self._twins)
            given = parts, order, ranks, moments
            return [TableNetwork(*given, x, streams.weights) for x in designs]

        designs = [x.design(settings, parts, n)[1] for x in (_DETAILED, _SMOOTH)]
        new = list(zip(*(start(x, *designs, _LINEAR) for x in held_out), strict=True))
        detailed, smooth = (self.kinds[i] or list(new[i]) for i in range(2))
        self.kinds = [detailed, smooth, start(np.zeros(n, dtype=bool), _LINEAR)]
        jobs: list[Job] = []
        for i, mask in enumerate(held_out):
            training, judges = Examples.split(rows, weights, mask)
            none = judges._replace(numbers=judges.numbers[:0])
            jobs.insert(
                0, Job(detailed[i], _DETAILED.schedule(settings, n), training, none)
            )
            jobs.append(Job(smooth[i], _SMOOTH.schedule(settings, n), training, judges))
        space = TableSpace(parts.space.columns[:1], is_strict=False)
        alone = Parts.from_state({"space": space, "margins": parts.margins[:1]})
        noise = trainer.propose(alone, y[:, None], weights, smooth[0])
        history = trainer.train(jobs, noise)
        self.corrections, self.shares = np.zeros((3, 4)), np.array([0.5, 0.5, 0])
        if settings.early_stopping:
            size = _ROWS_FOR_CALIBRATION // count + 1
            own: list[Indices] = [np.flatnonzero(x) for x in folds]
            own = [x[some_rows(len(x), size, streams.hold_out)] for x in own]
            kinds = [detailed, smooth, new[2]]
            self.corrections, self.shares = calibrate(kinds, rows, weights, own)
        return history

    def head(self, X: Floats) -> Head:
        """Return the target's distribution in each row."""
        rows, used = self._encode(X), np.flatnonzero(self.shares)
        heads = [
            combine(first_heads(self.kinds[i], rows), self.corrections[i]) for i in used
        ]
        head = Head.average(heads, self.shares[used])
        if not head.margin.has_body:
            return head
        ones = np.ones((1, len(X)))
        wide = Head(head.margin, 0 * head.singles, head.copied, ones, 0 * ones, ones)
        return Head.average([head, wide], np.array([1 - _WIDE_SHARE, _WIDE_SHARE]))

    def log_density(self, X: Floats, y: Floats) -> Floats:
        """Return the log-density of each row's target, in its own units."""
        cells, log_fixed, log_slope = self.parts.margins[0].encode(y)
        return self.head(X).log_probability(cells) + log_fixed + log_slope

    def _check_state(self, check: fields.Check) -> None:
        n_inputs = len(self.parts.spellings) - len(self.sources) - 1
        check.shape("parts", (n_inputs,), "n_inputs")
        check.require((self.sources < n_inputs).all(), "sources", "inputs")
        is_own = all(x.parts is self.parts for kind in self.kinds for x in kind)
        is_whole = len(self.kinds) == 3 and all(self.kinds)
        check.require(is_own and is_whole, "kinds", "three, of the same parts")
        check.require(abs(self.shares.sum() - 1) < 1e-9, "shares", "shares")
