"""The loss of the output layer under any objective, with its gradient."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sknce._nn.output import SampledOutput
from sknce._nn.parameters import Gradients, RowGradient, SparseRows
from sknce._training import blocks, checkpoint
from sknce._utils.typing import Floats, Indices, Rng
from sknce.noise.discrete import AliasTable
from sknce.objectives import Objective, Softmax

_SOFTMAX_SCORES_AT_ONCE = 2**23


class OutputGradient(NamedTuple):
    """A summed loss and its derivatives."""

    loss: float
    d_hidden: Floats
    d_log_partition: Floats
    gradients: Gradients


def _rows_sharing_noise(k: int) -> int:
    # When about k rows share k draws, a step fetches about one noise vector for each
    # observation, and even a batch with a small k meets many different noise words.
    return min(max(k, 4), 256)


class OutputLoss:
    """Sets observed outcomes against `k` draws each from `probabilities`.

    A block of rows shares its draws, which makes all scoring matrix products. If
    `pooled`, all rows of a call share them, and repeated draws are scored once.
    """

    def __init__(
        self,
        layer: SampledOutput,
        objective: Objective,
        probabilities: ArrayLike,
        k: int,
        *,
        pooled: bool = False,
    ) -> None:
        self.layer = layer
        self.objective = objective
        self.k = int(k)
        self.cumulative = np.cumsum(probabilities) if pooled else None
        self.table = AliasTable(probabilities)
        with np.errstate(divide="ignore"):
            self.log_q = np.log(probabilities).astype(np.float32)

    @staticmethod
    def n_bytes(n_outcomes: int, n_components: int, k: int, n_rows: int) -> int:
        """Return about the memory that the layer needs for batches of `n_rows`."""
        n_blocks = -(-n_rows // _rows_sharing_noise(k))
        n_vectors = 2 * int(n_outcomes) + 2 * n_blocks * int(k) + 3 * n_rows
        return 4 * (n_vectors * int(n_components) + 2 * n_rows * int(k))

    def __call__(
        self,
        hidden: Floats,
        targets: NDArray[np.int32],
        rng: np.random.Generator,
        *,
        log_partition: ArrayLike = 0.0,
        sample_weight: ArrayLike | None = None,
    ) -> OutputGradient:
        """Return the loss of `targets` given float32 `hidden`, and its gradient."""
        n = len(hidden)
        weights = np.full(n, 1 if sample_weight is None else sample_weight, np.float32)
        if isinstance(self.objective, Softmax):
            return self._exact(hidden, targets, weights)
        log_z = np.full(n, log_partition, np.float32)
        if self.cumulative is not None:
            draws, counts = self._pooled_draws(self.cumulative, rng)
            return self._sampled(hidden, targets, draws[None], log_z, weights, counts)
        n_blocks = -(-n // _rows_sharing_noise(self.k))
        draws = self.table.sample(n_blocks * self.k, rng).reshape(n_blocks, self.k)
        return self._sampled(hidden, targets, draws, log_z, weights)

    def _pooled_draws(self, cumulative: Floats, rng: Rng) -> tuple[Indices, Indices]:
        """Return the distinct outcomes among `k` draws, and how often each came."""
        points = rng.random(self.k)
        # One draw from each k-th of the distribution lowers the variance. Only a loss
        # that is a sum over the draws keeps its mean, and binary NCE's is.
        if self.objective.learns_log_partition:
            points = (points + np.arange(self.k)) / self.k
        draws = np.searchsorted(cumulative, (1 - points) * cumulative[-1])
        return np.unique(draws, return_counts=True)

    def _sampled(
        self,
        hidden: Floats,
        targets: NDArray[np.int32],
        draws: Indices,
        log_partition: Floats,
        weights: Floats,
        counts: Indices | None = None,
    ) -> OutputGradient:
        assert not isinstance(self.objective, Softmax)
        layer = self.layer
        (n, width), (n_blocks, k) = hidden.shape, draws.shape
        size = -(-n // n_blocks)
        stacked = _stack(hidden, n_blocks, size)
        vectors = layer.weights.value[draws]
        noise_scores = stacked @ vectors.transpose(0, 2, 1)
        noise_scores += layer.bias.value[draws, 0][:, None]
        log_q = self.log_q[draws]
        loss, d_scores, d_noise, d_log_partition = self.objective.loss_gradient(
            layer.scores(hidden, targets),
            noise_scores.reshape(-1, k)[:n],
            self.log_q[targets],
            log_q if n_blocks == 1 else np.repeat(log_q, size, axis=0)[:n],
            log_partition=log_partition,
            sample_weight=weights,
            noise_counts=counts,
        )
        d_noise = _stack(d_noise, n_blocks, size)
        observed, drawn = (
            SparseRows.picking(targets, d_scores),
            SparseRows.picking(draws),
        )
        d_hidden = observed.times(layer.weights.value)
        d_hidden += (d_noise @ vectors).reshape(-1, width)[:n]
        d_vectors = d_noise.transpose(0, 2, 1) @ stacked
        gradients: Gradients = [
            (layer.weights, RowGradient(observed, hidden)),
            (layer.weights, RowGradient(drawn, d_vectors.reshape(-1, width))),
            (layer.bias, RowGradient(observed, np.ones((n, 1), dtype=np.float32))),
            (layer.bias, RowGradient(drawn, d_noise.sum(axis=1).reshape(-1, 1))),
        ]
        return OutputGradient(loss, d_hidden, d_log_partition, gradients)

    def _exact(
        self, hidden: Floats, targets: NDArray[np.int32], weights: Floats
    ) -> OutputGradient:
        layer = self.layer
        # With the bias as one more column, the products add it and sum its gradient.
        table = np.hstack([layer.weights.value, layer.bias.value])
        extended = np.hstack([hidden, np.ones((len(hidden), 1), dtype=np.float32)])
        d_hidden, d_table = np.empty_like(hidden), np.zeros_like(table)
        total = 0.0
        for rows in blocks(len(hidden), max(32, _SOFTMAX_SCORES_AT_ONCE // len(table))):
            checkpoint()
            loss, d_scores = Softmax().loss_gradient(
                extended[rows] @ table.T,
                targets[rows],
                sample_weight=weights[rows],
                copy=False,
            )
            total += loss
            np.matmul(d_scores, layer.weights.value, out=d_hidden[rows])
            d_table += d_scores.T @ extended[rows]
        every = SparseRows.picking(np.arange(len(table)))
        gradients: Gradients = [
            (layer.weights, RowGradient(every, np.ascontiguousarray(d_table[:, :-1]))),
            (layer.bias, RowGradient(every, np.ascontiguousarray(d_table[:, -1:]))),
        ]
        return OutputGradient(total, d_hidden, np.zeros_like(weights), gradients)


def _stack(rows: Floats, n_blocks: int, size: int) -> Floats:
    """Cut a matrix into blocks of `size` rows, filling the last with zeros."""
    if missing := n_blocks * size - len(rows):
        rows = np.vstack([rows, np.zeros((missing, rows.shape[1]), dtype=rows.dtype)])
    return rows.reshape(n_blocks, size, rows.shape[1])
