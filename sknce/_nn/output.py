"""The output layer over very many outcomes, and exact predictions from it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sknce._kernels import losses
from sknce._nn.parameters import Parameter
from sknce._training import blocks, checkpoint
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats
from sknce.noise.discrete import at_least_once

_OUTCOMES_AT_ONCE = 1024


class SampledOutput(Stored):
    """Scores ``s(outcome) = weights[outcome] . hidden + bias[outcome]``.

    The bias starts at the log-frequencies given by `counts`. Results have the
    precision of `hidden`, of which a caller passes some hundreds of rows at a time.
    `OutputLoss` trains the layer.
    """

    _schema = Schema(
        "SampledOutput",
        weights=Parameter.field("n_outcomes n_components", table=True),
        bias=Parameter.field("n_outcomes 1", table=True),
    )

    def __init__(
        self,
        counts: ArrayLike,
        n_components: int,
        rng: np.random.Generator,
        scale: float,
    ) -> None:
        self.weights = Parameter(np.empty((0, n_components)), table=True)
        self.bias = Parameter(np.empty((0, 1)), decay=0, table=True)
        self.grow(counts, rng, scale)

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return [self.weights, self.bias]

    @property
    def n_outcomes(self) -> int:
        """The number of outcomes."""
        return len(self.weights.value)

    def grow(self, counts: ArrayLike, rng: np.random.Generator, scale: float) -> None:
        """Add rows, of standard deviation `scale`, for the new end of `counts`."""
        frequencies = at_least_once(counts)
        new = frequencies[self.n_outcomes :] / frequencies.sum()
        rows = rng.standard_normal((len(new), self.weights.value.shape[1]), np.float32)
        rows *= scale
        self.weights.append(rows)
        self.bias.append(np.log(new)[:, None])

    def scores(self, hidden: Floats, targets: NDArray[np.integer]) -> Floats:
        """Return the score of one outcome for each row."""
        products = np.einsum("ij,ij->i", hidden, self.weights.value.take(targets, 0))
        return products + self.bias.value.take(targets)

    def log_partition(self, hidden: Floats) -> NDArray[np.float64]:
        """Return each row's log-sum-exp of the scores of all outcomes."""
        total = np.full(len(hidden), -np.inf)
        for _, products, bias in self._stream(hidden):
            np.logaddexp(total, losses.logsumexp(products, bias), out=total)
        return total

    def log_likelihood(
        self, hidden: Floats, targets: NDArray[np.integer]
    ) -> NDArray[np.float64]:
        """Return the normalized log-probability of one outcome for each row."""
        # The score and log Z are rounded separately, so the log-probability of a
        # certain outcome could come out just above 0.
        return np.minimum(self.scores(hidden, targets) - self.log_partition(hidden), 0)

    def log_proba(self, hidden: Floats) -> NDArray[np.float64]:
        """Return the normalized log-probability of all outcomes for each row."""
        result = np.empty((len(hidden), self.n_outcomes))
        for outcomes, products, bias in self._stream(hidden):
            np.add(products, bias, out=result[:, outcomes])
        result -= losses.logsumexp(result)[:, None]
        return result

    def top(self, hidden: Floats, n: int) -> NDArray[np.intp]:
        """Return each row's `n` best outcomes, best first."""
        best = np.empty((len(hidden), 0), dtype=hidden.dtype)
        which = np.empty((len(hidden), 0), dtype=np.intp)
        for outcomes, products, bias in self._stream(hidden):
            products += bias
            columns = np.arange(outcomes.start, outcomes.stop)
            if best.shape[1] < n:
                columns = np.broadcast_to(columns, products.shape)
                best, which = _merge_best(best, which, products, columns, n)
                continue
            # Once there are n candidates, most rows have nothing better in a block.
            rows = np.flatnonzero(products.max(axis=1) > best[:, -1])
            columns = np.broadcast_to(columns, (len(rows), len(columns)))
            best[rows], which[rows] = _merge_best(
                best[rows], which[rows], products[rows], columns, n
            )
        return which

    def _stream(self, hidden: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield blocks of outcomes, with their products and their bias."""
        for outcomes in blocks(self.n_outcomes, _OUTCOMES_AT_ONCE):
            checkpoint()
            weights = self.weights.value[outcomes].astype(hidden.dtype, copy=False)
            bias = self.bias.value[outcomes, 0].astype(hidden.dtype, copy=False)
            yield outcomes, hidden @ weights.T, bias


def _merge_best(
    best: Floats,
    which: NDArray[np.intp],
    scores: Floats,
    columns: NDArray[np.intp],
    n: int,
) -> tuple[Floats, NDArray[np.intp]]:
    """Return the `n` highest of two sets of scores, in order, with their outcomes."""
    if scores.shape[1] > n:
        keep = (
            scores.argmax(axis=1)[:, None]
            if n == 1
            else np.sort(np.argpartition(scores, -n, axis=1)[:, -n:], axis=1)
        )
        scores = np.take_along_axis(scores, keep, axis=1)
        columns = np.take_along_axis(columns, keep, axis=1)
    scores, columns = np.hstack([best, scores]), np.hstack([which, columns])
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    return np.take_along_axis(scores, order, 1), np.take_along_axis(columns, order, 1)
