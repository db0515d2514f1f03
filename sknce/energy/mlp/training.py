"""Training the network energy by minibatches, on fresh noise in every epoch."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, stdtrit

from sknce._nn import MLP, Gradients, GradientTask, Parameter
from sknce._training import (
    DivergenceError,
    EarlyStopping,
    Rule,
    blocks,
    or_auto,
    run_epochs,
)
from sknce._utils.typing import Floats, Mask
from sknce._utils.validation import is_auto
from sknce.energy.contrast import best_offset, contrast
from sknce.energy.mlp.inputs import NetworkInputs
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Fit

# Noise is drawn for several batches at once, about this many rows at a time.
_POOL_SIZE = 16_384
# A network whose outputs are this large has been thrown far from any fit.
_WILD_OUTPUT = 1e6
# The mean of p / q over the rows is the number of noise draws that one effective draw
# of the model costs. Above this, log Z could not be measured.
_MAX_RATIO = 200
# Small tables get small batches and more epochs, so that they still get enough steps.
_BATCH_SIZE = Rule({1280: 32, 10_240: 256})
_EPOCHS = Rule({3750: 40, 75_000: 2})


class Tilt(Protocol):
    """The bounded network that is added to the noise's log-density."""

    inputs_: NetworkInputs
    network_: MLP

    def _bounded(self, outputs: Floats) -> tuple[Floats, Floats]: ...

    def _constant_tilt(self) -> float | None: ...


def batch_size(plan: Plan, n_rows: int) -> int:
    """Return the number of observations in each step."""
    return min(_BATCH_SIZE.count(plan.batch_size, n_rows), n_rows)


class _TiltTask(GradientTask):
    """The loss of the tilt, which is ``s - log q``, so that q is never evaluated."""

    def __init__(
        self,
        energy: Tilt,
        problem: Problem,
        rows: NDArray[np.intp],
        offset: float,
        batch_size: int,
        alpha: float,
    ) -> None:
        self.energy, self.problem, self.rows = energy, problem, rows
        self.offset = Parameter([offset], decay=0)
        self.max_shard = max(1, 768 // (problem.k + 1))
        self.min_shard = max(1, self.max_shard // 4)
        super().__init__(
            [*energy.network_.parameters, self.offset],
            n_samples=len(rows),
            batch_size=batch_size,
            alpha=alpha,
            streams=problem.streams,
            workers=problem.workers,
        )

    def batches(self) -> Iterator[NDArray[np.int64]]:
        """Pair each row with a place in the current pool of noise draws."""
        k, n_used, pool_rows = self.problem.k, 0, 0
        self.totals = [np.zeros_like(each) for each in self.snapshot()]
        for batch in super().batches():
            if n_used + len(batch) > pool_rows:
                pool_rows = max(len(batch), min(self.n_samples, _POOL_SIZE // k))
                draws, inside = self.problem.draw(pool_rows, may_miss=True)
                self.draws = draws.reshape(pool_rows, k, -1)
                self.inside, n_used = inside.reshape(pool_rows, k), 0
            yield np.column_stack([self.rows[batch], n_used + np.arange(len(batch))])
            n_used += len(batch)

    def step(
        self, batch: NDArray[np.int64], learning_rate: float
    ) -> tuple[float, float]:
        """Take a step, and add the new weights to the epoch's total."""
        result = super().step(batch, learning_rate)
        for total, parameter in zip(
            self.totals, self.optimizer.parameters, strict=True
        ):
            total += parameter.value
        return result

    def average(self) -> list[Floats]:
        """Return the last epoch's mean weights, which lack the jitter of its steps."""
        return [total / self.n_steps for total in self.totals]

    def judge_average(self, score: Callable[[], float]) -> float:
        """Return `score` as it is under the mean weights."""
        current = self.snapshot()
        self.restore(self.average())
        result = score()
        self.restore(current)
        return result

    def loss_gradient(
        self, rows: NDArray[np.int64], rng: np.random.Generator
    ) -> tuple[float, float, Gradients]:
        """Return the summed loss of some pairs, their weight, and its gradient."""
        problem, network = self.problem, self.energy.network_
        (data, places), n = rows.T, len(rows)
        points = np.vstack([problem.X[data], *self.draws[places].swapaxes(0, 1)])
        inputs = self.energy.inputs_.transform(points).astype(np.float32)
        outputs, tape = network.forward(inputs)
        tilt, slopes = self.energy._bounded(outputs[:, 0])
        noise_tilt = np.where(self.inside[places], tilt[n:].reshape(-1, n).T, -np.inf)
        weights = problem.weights[data]
        offset = self.offset.value[0]
        result = contrast(problem.objective, tilt[:n], noise_tilt, offset, weights)
        slopes *= np.concatenate([result.d_scores, result.d_noise_scores.T.ravel()])
        gradients, _ = network.backward(tape, slopes[:, None])
        gradients.append((self.offset, result.d_log_partition.sum(keepdims=True)))
        return result.loss, weights.sum(), gradients


class _MeanWeights(NamedTuple):
    """What early stopping keeps of an epoch: its mean weights, and not its last."""

    snapshot: Callable[[], list[Floats]]
    restore: Callable[[list[Floats]], None]


class _Check:
    """Some rows with fixed noise draws, on which the tilt is judged."""

    def __init__(
        self,
        energy: Tilt,
        problem: Problem,
        rows: NDArray[np.intp],
        weights: Floats,
        per_row: int,
    ) -> None:
        self.energy, self.workers = energy, problem.workers
        self.weights = weights
        self.n_rows = len(rows)
        per_row = max(per_row, -(-1000 // len(rows)))
        draws, self.inside = problem.draw(-(-per_row * len(rows) // problem.k))
        self.inside = self.inside[: per_row * len(rows)]
        points = np.vstack([problem.X[rows], draws[: len(self.inside)]])
        self.inputs = energy.inputs_.transform(points).astype(np.float32)

    def tilts(self) -> tuple[Floats, Floats]:
        """Return the tilt of the rows and of the draws."""
        if (constant := self.energy._constant_tilt()) is not None:
            tilt = np.full(len(self.inputs), constant)
        else:
            tilt = self._predict()
        return tilt[: self.n_rows], np.where(self.inside, tilt[self.n_rows :], -np.inf)

    def _predict(self) -> Floats:
        outputs = self.workers.map(
            lambda rows: self.energy.network_.predict(self.inputs[rows])[:, 0],
            blocks(len(self.inputs), 1024),
        )
        return self.energy._bounded(np.concatenate(outputs).astype(np.float64))[0]

    def gain(self) -> float:
        """Return the mean log-likelihood less the noise's.

        It is minus infinity if the tilt's mass lies where the noise seldom goes, since
        neither these draws nor the final estimate of log Z could measure it.
        """
        tilt, noise_tilt = self.tilts()
        n_inside = np.count_nonzero(self.inside)
        log_total = logsumexp(noise_tilt)
        log_mean = logsumexp(tilt, b=self.weights / self.weights.sum())
        if not n_inside or log_mean - log_total > math.log(_MAX_RATIO / n_inside):
            return -math.inf
        log_partition = log_total - math.log(len(noise_tilt))
        return float(np.average(tilt, weights=self.weights) - log_partition)

    def luck(self) -> float:
        """Return how large a gain these rows may show by chance, once in fifty."""
        tilt, _ = self.tilts()
        shares = self.weights / self.weights.sum()
        degrees = max(1.0, 1 / (shares @ shares) - 1)
        error = np.linalg.norm(shares * (tilt - shares @ tilt))
        return float(stdtrit(degrees, 0.98) * error * math.sqrt(1 + 1 / degrees))


def learn_offset(energy: Tilt, problem: Problem) -> float:
    """Return the log Z that the binary objective learns for the network as it stands.

    With so many draws for each row, overfitting the rows hardly moves it.
    """
    shares = problem.weights / problem.weights.sum()
    rows = problem.streams.draws.choice(len(shares), min(128, len(shares)), p=shares)
    check = _Check(energy, problem, rows, np.ones(len(rows)), 256)
    return best_offset(*check.tilts(), check.weights)


def fit_network(
    energy: Tilt,
    problem: Problem,
    plan: Plan,
    held_out: Mask,
) -> Fit:
    """Train `energy` in place, stopping early if any rows are `held_out`."""
    rows = np.flatnonzero(~held_out)
    n_rows, learning_rate = len(problem.X), or_auto(plan.learning_rate, 0.003)
    offset, alpha = learn_offset(energy, problem), or_auto(plan.alpha, 0.01)
    task = _TiltTask(energy, problem, rows, offset, batch_size(plan, n_rows), alpha)
    stopping = None
    if held_out.any():
        check = _Check(
            energy, problem, np.flatnonzero(held_out), problem.weights[held_out], 2
        )
        start, start_gain = task.snapshot(), check.gain()
        stopping = EarlyStopping.watching(
            _MeanWeights(task.average, task.restore),
            lambda: task.judge_average(check.gain),
            plan,
            warn=not is_auto(plan.max_iter),
        )
    history = run_epochs(
        task,
        max_iter=_EPOCHS.count(plan.max_iter, n_rows),
        learning_rate=learning_rate,
        stopping=stopping,
        verbose=plan.verbose,
        warmup=0.03,
    )
    outputs = energy.network_.predict(energy.inputs_.transform(problem.X[:256]))
    if not np.abs(outputs).max() < _WILD_OUTPUT:
        raise DivergenceError.at(learning_rate, "the network's outputs blew up")
    # The best of many epochs beats the start a little by luck alone, so the network is
    # kept only if its gain is larger than luck explains.
    if stopping is not None and not stopping.best_score >= start_gain + check.luck():
        task.restore(start)
    attributes: dict[str, object] = (
        {} if stopping is None else {"noise_gain_": check.gain()}
    )
    # The last steps leave log Z a little off its optimum for the final network.
    curves = history.loss_curve, history.validation_scores
    return Fit(learn_offset(energy, problem), *curves, attributes, problem)
