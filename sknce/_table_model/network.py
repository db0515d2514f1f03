"""One network: each column's distribution, given the columns before it in an order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sknce._kernels.cells import MOST_BUMPS, ROWS, Heads
from sknce._nn import Parameter
from sknce._table_model.inputs import CellInputs
from sknce._table_model.margin import LOW, TERM, Encoded, Margin
from sknce._table_model.masked import MaskedNetwork, Ranks
from sknce._training import blocks, checkpoint
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask, Rng

# Rows are always scored in blocks of this size, padded if need be. BLAS rounds the
# products of other shapes differently, and a row's score must not depend on its batch.
_BLOCK_ROWS = 256


class Sizes(NamedTuple):
    """The sizes of a network."""

    n_units: int
    n_blocks: int
    n_bumps: int
    #: The starting frequencies of the sines and cosines of each number.
    frequencies: Floats


class TableNetwork(Stored):
    """A masked network whose outputs are the terms of each column.

    `order` lists the table's columns in the order in which they are predicted, and all
    else here follows that order.
    """

    _schema = Schema(
        "TableNetwork",
        derived=["heads"],
        order=fields.array(np.int64, "d"),
        margins=fields.list_of(fields.part(Margin)),
        n_bumps=fields.count(),
        inputs=fields.part(CellInputs, d="d"),
        layers=fields.part(MaskedNetwork, n_inputs="n_inputs", n_outputs="n_outputs"),
        log_partitions=Parameter.field("d"),
    )

    def __init__(
        self,
        margins: list[Margin],
        order: Indices,
        moments: tuple[Floats, Floats],
        sizes: Sizes,
        rng: Rng,
    ) -> None:
        """Start as the linear regression whose mean and covariance are `moments`."""
        self.order, self.n_bumps = order.astype(np.int64), sizes.n_bumps
        self.margins = [margins[j] for j in order]
        self._derive()
        bodies = [j for j in order if margins[j].has_body]
        mean, covariance = moments[0][bodies], moments[1][np.ix_(bodies, bodies)]
        self.inputs = CellInputs(self.margins, mean, covariance, sizes.frequencies, rng)
        self.layers = MaskedNetwork(
            self.ranks, self.first_outputs(), sizes.n_units, sizes.n_blocks, rng
        )
        #: The learned log Z of each column.
        self.log_partitions = Parameter(np.zeros(len(order)), decay=0)

    def _derive(self) -> None:
        self.heads = Heads(
            [margin.n_values for margin in self.margins],
            [self.n_bumps * margin.has_body for margin in self.margins],
            [margin.warped_edges for margin in self.margins],
            [x.wide_steps if x.is_integer else None for x in self.margins],
        )

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return [*self.inputs.parameters, *self.layers.parameters, self.log_partitions]

    @property
    def ranks(self) -> Ranks:
        """The column that each input describes, and that each output predicts."""
        columns = np.arange(len(self.order))
        values = np.repeat(columns, [margin.n_values for margin in self.margins])
        bumps = np.repeat(self.inputs.bodies, 3 * self.n_bumps)
        return Ranks(self.inputs.ranks, np.concatenate([values, bumps]), len(values))

    def first_outputs(self) -> Floats:
        """Return outputs that give each term its frequency, and each body a normal."""
        n = self.n_bumps
        locations = ndtri((np.arange(n) + 0.5) / n) * 0.9
        variance = 1 - np.mean(locations**2)
        log_scales = np.full(n, np.log(variance * 3) / 2 - np.log(np.pi))
        values = [np.log(x.frequencies[: x.n_values]) for x in self.margins]
        bumps = [
            np.r_[np.full(n, np.log(x.frequencies[-1] / n)), locations, log_scales]
            for x in self.margins
            if x.has_body
        ]
        return np.concatenate([*values, *bumps])

    def arrange(self, cells: Floats, n: int = 0) -> Floats:
        """Return encoded rows in the kernels' layout, padded to at least `n` rows."""
        n = -(-max(n, len(cells)) // ROWS) * ROWS
        arranged = np.empty((5, len(self.order), n), dtype=np.float32)
        arranged[:, :, : len(cells)] = cells.transpose(1, 2, 0)[:, self.order]
        arranged[:, :, len(cells) :] = arranged[:, :, :1]
        return arranged

    def takes_part(self, X: Floats) -> Mask:
        """Tell which rows the network scores: all of them."""
        return np.ones(len(X), dtype=bool)

    def score(self, rows: Encoded) -> Floats:
        """Return each row's log-likelihood in the table's units."""
        scores = np.empty(len(rows.X))
        for span, (log_scores, _) in self._score_blocks(rows.cells):
            scores[span] = log_scores
        return scores + rows.log_fixed + rows.log_slope

    def log_partition(self, cells: Floats) -> Floats:
        """Return the sum of the columns' exact log Z for each row."""
        return np.concatenate([sums[1] for _, sums in self._score_blocks(cells)])

    def _score_blocks(self, cells: Floats) -> Iterator[tuple[slice, Floats]]:
        for span in blocks(len(cells), _BLOCK_ROWS):
            block = self.arrange(cells[span], _BLOCK_ROWS)
            by_cell = self.heads.score(*self._predict(block), block)
            sums = by_cell.sum(axis=1, dtype=np.float64)
            yield span, sums[:, : span.stop - span.start]

    def _predict(self, block: Floats) -> tuple[Floats, Floats]:
        checkpoint()
        base, tape = self.inputs.forward(block)
        return self.layers.forward(tape.inputs)[0], base

    def fill(self, rows: Encoded, rng: Rng) -> Floats:
        """Draw the missing cells in place, each given the cells before it.

        The rows all have the same columns missing. Return the log-likelihood of the
        other cells, up to a constant, each given the cells before it.
        """
        X, n = rows.X, len(rows.X)
        block, is_given = self.arrange(rows.cells), ~np.isnan(X[0, self.order])
        for rank in np.flatnonzero(~is_given).tolist():
            margin, uniforms = (
                self.margins[rank],
                rng.random(block.shape[2:], np.float32),
            )
            self.heads.draw(rank, *self._predict(block), block, uniforms)
            terms, u = block[TERM, rank, :n].astype(np.intp), block[LOW, rank, :n]
            # This fills in the digits that single precision lacks.
            u = u + 1e-6 * (rng.random(n) - 0.5)
            X[:, self.order[rank]] = x = margin.decode(terms, u, rng.random(n))
            block[:, rank, :n] = margin.encode(x)[0]
        if not is_given.any():
            return np.zeros(n)
        scores = self.heads.score(*self._predict(block), block)[0]
        return scores[is_given, :n].sum(axis=0, dtype=np.float64)

    def _check_state(self, check: fields.Check) -> None:
        d = len(self.margins)
        is_order = np.array_equal(np.sort(self.order), np.arange(d))
        check.require(is_order, "order", "a permutation of the margins")
        check.require(0 < self.n_bumps <= MOST_BUMPS, "n_bumps", "in its range")
        bodies = np.flatnonzero([margin.has_body for margin in self.margins])
        check.require(np.array_equal(bodies, self.inputs.bodies), "inputs", "theirs")
        check.shape("layers", self.ranks.inputs.shape, "n_inputs")
        check.shape("layers", self.ranks.outputs.shape, "n_outputs")
