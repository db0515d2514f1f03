"""Training one network by NCE: each cell against k draws for its column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._nn import Gradients, GradientTask
from sknce._table_model.margin import LOW, WIDTH, Encoded
from sknce._table_model.network import TableNetwork
from sknce._table_model.settings import Settings
from sknce._training import (
    EarlyStopping,
    History,
    Streams,
    Workers,
    checkpoint,
    run_epochs,
)
from sknce._utils.typing import Floats, Indices, Rng
from sknce._utils.validation import is_auto

#: Maps the numbers of some rows, their arranged cells and the regression's centres and
#: spreads to the noise's conditionals, in the form of a network's outputs.
Proposal = Callable[[Indices, Floats, Floats], Floats]

# A wild cell is trained on as if it lay this far out on the warped scale.
_FARTHEST_TARGET = 8.0
# In a row with hidden inputs, at most about this many are hidden.
_MOST_HIDDEN = 12


class Examples(NamedTuple):
    """Encoded rows with their weights."""

    rows: Encoded
    weights: Floats


class CellTask(GradientTask):
    """Without a `proposal`, the noise is the network's own conditional, held fixed.

    A step reports the negative log-likelihood of its rows. NCE's own loss would be a
    poor guide: against a noise that follows the model, it is nearly constant.
    """

    min_shard = 128

    def __init__(
        self,
        network: TableNetwork,
        examples: Examples,
        proposal: Proposal | None,
        settings: Settings,
        streams: Streams,
        workers: Workers,
    ) -> None:
        self.network, self.proposal = network, proposal
        rows, self.weights = examples
        self.settings = settings
        self.schedule = schedule = settings.schedule(len(self.weights))
        self.cells, self.log_units = rows.cells, rows.log_fixed + rows.log_slope
        self.masks = network.layers.masks(network.ranks)
        super().__init__(
            network.parameters,
            n_samples=len(self.weights),
            batch_size=schedule.batch_size,
            alpha=schedule.alpha,
            streams=streams,
            workers=workers,
        )

    def step(
        self, batch: NDArray[np.int64], learning_rate: float
    ) -> tuple[float, float]:
        """Take a step, and keep the masked weights at zero."""
        checkpoint()
        result = super().step(batch, learning_rate)
        for parameter, mask in self.masks:
            parameter.value *= mask
        if self.schedule.sparsity:
            self._shrink(learning_rate * (len(batch) / self.n_samples) ** 0.5)
        return result

    def _shrink(self, unit: float) -> None:
        """Move weights toward zero, so that only those which the data supports remain.

        Adam moves a weight by the learning rate times its mean gradient over that
        gradient's spread among batches. A move of `unit` thus stands for a mean
        gradient of one standard error, and this is an l1 penalty in those terms.
        """
        layers, size = self.network.layers, unit * self.schedule.sparsity
        for weights, factor in ((layers.links, 1), (layers.first, 2), (layers.last, 2)):
            weights.value -= np.clip(weights.value, -factor * size, factor * size)

    def loss_gradient(self, rows: Indices, rng: Rng) -> tuple[float, float, Gradients]:
        """Return the rows' negative log-likelihood, their weight and NCE's gradient."""
        network, schedule = self.network, self.schedule
        cells = network.arrange(self.cells[rows])
        _, d, n = cells.shape
        weights = np.zeros(n, dtype=np.float32)
        weights[: len(rows)] = self.weights[rows]
        jitter, uniforms, luck = rng.random((3, d, n), dtype=np.float32)
        cells[LOW] += cells[WIDTH] * (0.001 + 0.998 * jitter)
        np.clip(cells[LOW], -_FARTHEST_TARGET, _FARTHEST_TARGET, out=cells[LOW])
        # Hidden inputs teach the network to predict from rows with gaps.
        rates = rng.random(n) * (rng.random(n) < schedule.hiding)
        network.inputs.hide(cells, luck < rates * min(0.6, _MOST_HIDDEN / d))

        base, input_tape = network.inputs.forward(cells)
        outputs, tape = network.layers.forward(
            input_tape.inputs, rng, self.settings.dropout
        )
        log_likelihood, d_outputs, d_log_partitions = network.heads.contrast(
            outputs,
            None if self.proposal is None else self.proposal(rows, cells, base),
            base,
            cells,
            objective=self.settings.objective,
            k=self.settings.k,
            log_partitions=network.log_partitions.value,
            weights=weights,
            uniforms=uniforms,
        )
        gradients, d_inputs = network.layers.backward(tape, d_outputs)
        gradients += network.inputs.backward(input_tape, d_inputs)
        gradients.append((network.log_partitions, d_log_partitions))
        return -log_likelihood, float(self.weights[rows].sum()), gradients


def train_network(task: CellTask, held_out: Examples | None) -> History:
    """Train the task's network and, given rows `held_out`, keep its best epoch."""
    network, schedule, stopping = task.network, task.schedule, None
    if held_out is not None:
        rows, weights = held_out

        def score() -> float:
            scores = network.score(rows)
            return float(np.average(np.maximum(scores, floor), weights=weights))

        # This limits how much one wild row can count against an epoch.
        floor = network.score(rows) - 30 - len(network.order)
        stopping = EarlyStopping.watching(
            task, score, task.settings, warn=not is_auto(task.settings.max_iter)
        )
        stopping.include_start = True
    history = run_epochs(
        task,
        max_iter=schedule.max_iter,
        learning_rate=schedule.learning_rate,
        stopping=stopping,
        verbose=task.settings.verbose,
        warmup=0.03,
    )
    log_units = float(np.average(task.log_units, weights=task.weights))
    history.loss_curve = [loss - log_units for loss in history.loss_curve]
    return history
