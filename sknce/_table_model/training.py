"""Training one network by NCE: each cell against k draws for its part."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from sknce._table_model.margin import LOW, UNCOUNTED, WIDTH
from sknce._table_model.network import WORK_AT_ONCE, TableNetwork
from sknce._table_model.parts import Encoded, Flags
from sknce._table_model.settings import Schedule, Settings
from sknce._training import (
    DivergenceError,
    EarlyStopping,
    History,
    Streams,
    blocks,
    checkpoint,
    run_epochs,
)
from sknce._training.loop import ProgressBar
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import is_auto

# A wild cell is trained on as if it lay this far out on the warped scale.
_FARTHEST_TARGET = 8.0
# In a row with hidden inputs, at most about this many are hidden.
_MOST_HIDDEN = 12
# The running mean of the weights looks back over this share of all steps. An epoch that
# is kept from the middle of training is then free of its high learning rate's jitter.
_MEMORY = 0.06
_SHORTEST_RUN = 8
# In nats for each row.
_SMALL_LOSS = 0.05


class Examples(NamedTuple):
    """Encoded rows, with the numbers and the weights of those that are to be used."""

    rows: Encoded
    numbers: Indices
    weights: Floats

    @classmethod
    def split(cls, rows: Encoded, weights: Floats, held_out: Mask) -> tuple[Self, Self]:
        """Return the examples to train on, and those that are held out."""
        training = cls(rows, np.flatnonzero(~held_out), weights[~held_out])
        return training, cls(rows, np.flatnonzero(held_out), weights[held_out])


class FixedNoise(NamedTuple):
    """A noise's conditionals for one network; ``_kernels/table.h`` has their form."""

    terms: Floats
    #: Those of each row, or of one row that stands for all.
    bumps: Floats


def tame(rows: Encoded) -> Encoded:
    """Make rows fit to train on, in place, by pulling in their wild cells."""
    np.clip(
        rows.cells[..., LOW], -_FARTHEST_TARGET, _FARTHEST_TARGET, rows.cells[..., LOW]
    )
    np.minimum(rows.cells[..., WIDTH], 2 * _FARTHEST_TARGET, out=rows.cells[..., WIDTH])
    return rows


class CellTask:
    """A task for `run_epochs`, each of whose batches is a run of the kernel's steps.

    Without a fixed `noise`, the noise is the network's own conditional, held fixed. A
    step reports the negative log-likelihood of its rows. NCE's own loss would be a poor
    guide: against a noise that follows the model, it is nearly constant.
    """

    def __init__(
        self,
        network: TableNetwork,
        examples: Examples,
        noise: FixedNoise | None,
        settings: Settings,
        schedule: Schedule,
        streams: Streams,
    ) -> None:
        self.network, self.examples, self.noise = network, examples, noise
        self.settings, self.schedule, self.streams = settings, schedule, streams
        n = len(examples.numbers)
        n_batches = -(-n // schedule.batch_size)
        self.ends = n * np.arange(n_batches + 1) // n_batches
        work = network.size + (2000 * settings.k * len(network.order) if noise else 0)
        length = max(_SHORTEST_RUN, n_batches // 4)
        length = min(length, 1 + WORK_AT_ONCE // work // schedule.batch_size)
        self.runs = blocks(n_batches, length)
        #: A running mean of the weights, which is what is judged and kept.
        self.mean = network.weights.value.copy()
        self.n_steps, self.rate = len(self.runs), 0.0
        self.on_step: Callable[[], object] = lambda: None

    def batches(self) -> Iterator[tuple[Indices, Indices]]:
        """Yield the places among the examples of each run, and where its steps end."""
        order = self.streams.order.permutation(len(self.examples.numbers))
        for run in self.runs:
            ends = self.ends[run.start : run.stop + 1]
            yield order[ends[0] : ends[-1]], ends[1:] - ends[0]
        # Adam's squared gradients overflow sooner than the loss does.
        weights = self.network.weights
        if not np.isfinite(weights.square.max() + weights.value.sum()):
            raise DivergenceError.at(
                self.schedule.learning_rate, "the weights overflowed"
            )

    def hide(self, flags: Flags) -> None:
        """Hide some inputs, which teaches the network to read rows with gaps."""
        if not self.schedule.hiding:
            return
        rng, n, d = self.streams.draws, len(flags), len(self.network.parts.spellings)
        rows = np.flatnonzero(rng.random(n) < self.schedule.hiding)
        rates = rng.random((len(rows), 1)) * min(0.6, _MOST_HIDDEN / d)
        hidden = np.zeros((n, d), dtype=bool)
        hidden[rows] = rng.random((len(rows), d), dtype=np.float32) < rates
        self.network.parts.hide(flags, hidden)

    def step(self, batch: tuple[Indices, Indices], rate: float) -> tuple[float, float]:
        """Take a run of steps, whose learning rate moves from the last to `rate`."""
        checkpoint()
        (places, ends), (rows, numbers, weights) = batch, self.examples
        numbers, weights = numbers[places], weights[places].astype(np.float32)
        self.hide(flags := rows.flags.take(numbers, axis=0))
        rates, self.rate = np.linspace(self.rate, rate, len(ends) + 1)[1:], rate
        noise, schedule = self.noise, self.schedule
        log_likelihood = self.network.kernel.train(
            rows.cells.take(numbers, axis=0),
            flags,
            weights,
            ends.astype(np.int64),
            rates,
            objective=self.settings.objective,
            k=self.settings.k,
            dropout=self.settings.dropout,
            seed=int(self.streams.draws.integers(2**32)),
            alpha=schedule.alpha,
            # Adam moves a weight by the rate times its mean gradient over the spread of
            # that among batches. So this l1 penalty is in standard errors of the mean.
            sparsity=schedule.sparsity / (len(self.ends) - 1) ** 0.5,
            noise_terms=noise and noise.terms,
            noise=noise and noise.bumps.take(numbers, axis=0, mode="clip"),
        )
        share = len(ends) / (len(self.ends) - 1) / schedule.max_iter / _MEMORY
        self.mean += -math.expm1(-share) * (self.network.weights.value - self.mean)
        self.on_step()
        return -log_likelihood, float(weights.sum())

    def snapshot(self) -> Floats:
        """Return a copy of the running mean."""
        return self.mean.copy()

    def restore(self, weights: Floats) -> None:
        """Go back to the weights of a snapshot."""
        self.network.weights.value[:] = weights


class PairedStopping(EarlyStopping):
    """Keeps the last epoch that is not clearly worse than the best.

    That is within one standard error of it, or within three if they are small.
    A few held-out rows often favour an early epoch by chance. The network had not yet
    learned its rare rows then.
    """

    def __init__(
        self, task: CellTask, score_rows: Callable[[], Floats], weights: Floats
    ):
        settings = task.settings
        patience = settings.n_iter_no_change, settings.tol
        super().__init__(
            float, task.snapshot, task.restore, *patience, include_start=True
        )
        self.task = task
        self.score_rows, self.shares = score_rows, weights / weights.sum()
        self.may_warn = not is_auto(settings.max_iter)
        self.best_rows = np.zeros(len(weights))

    def observe(self) -> float:
        latest = self.task.network.weights.value.copy()
        self.restore(self.task.mean)
        rows = self.score_rows()
        self.restore(latest)
        score = float(rows @ self.shares)
        gain = score - self.best_score
        changes = rows - self.best_rows
        error = float(np.linalg.norm((changes - changes @ self.shares) * self.shares))
        error = max(error, min(3 * error, _SMALL_LOSS))
        self.n_stale = 0 if gain + error > self.tol else self.n_stale + 1
        self.warn = self.may_warn and gain > self.tol
        if gain + error > 0:
            self._best = self.snapshot()
        if gain > 0:
            self.best_score, self.best_rows = score, rows
        return score


def train_network(task: CellTask, held_out: Examples, bar: ProgressBar) -> History:
    """Train the task's network and, given rows `held_out`, keep its best epoch."""
    network, schedule, stopping = task.network, task.schedule, None
    if len(held_out.numbers):
        rows, weights = held_out.rows.take(held_out.numbers), held_out.weights
        # What the network learns about gaps counts too, as a gain over their shares.
        for part in set(network.order) & {x.gap for x in network.parts.spellings}:
            rows.flags[:, part] &= ~np.uint16(UNCOUNTED)
            shares = network.parts.margins[part].frequencies
            rows.log_fixed[:] -= np.log(shares[rows.cells[:, part, 0].astype(np.intp)])

        # This limits how much one wild row can count against an epoch.
        floor = network.score(rows) - 30 - len(network.order)

        def score_rows() -> Floats:
            scores = np.maximum(network.score(rows), floor)
            mean = np.average(scores, weights=weights)
            bar.set_postfix_str(f"held-out {mean:.4f}", refresh=False)
            return scores

        stopping = PairedStopping(task, score_rows, weights)
    task.on_step = lambda: bar.update(1 / task.n_steps)
    history = run_epochs(
        task,
        max_iter=schedule.max_iter,
        learning_rate=schedule.learning_rate,
        stopping=stopping,
        warmup=0.03,
    )
    bar.update(schedule.max_iter - history.n_iter)
    rows, numbers, weights = task.examples
    log_units = np.average((rows.log_fixed + rows.log_slope)[numbers], weights=weights)
    history.loss_curve = [loss - float(log_units) for loss in history.loss_curve]
    return history
