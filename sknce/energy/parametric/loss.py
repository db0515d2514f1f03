"""The loss of a parametric energy on fixed noise draws, with its derivatives."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sknce._training import blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats
from sknce.energy.contrast import best_offset, contrast
from sknce.energy.parametric.model import Encoded, Model
from sknce.energy.problem import NoiseSample, Problem
from sknce.objectives import BinaryNCE

_BLOCK_POINTS = 8192
_JACOBIAN_VALUES = 2**19


class _Block(NamedTuple):
    """Some rows followed by their draws, encoded."""

    U: Encoded
    log_q: Floats
    weights: Floats


class Terms(NamedTuple):
    """The binary loss's derivatives at some rows and their draws."""

    #: Its rows' outer products add up to the Gauss-Newton Hessian.
    root_curvature: Floats
    #: The gradient of each row's weighted loss.
    gradients: Floats


class FixedNoiseLoss:
    """The mean loss as a function of `x`: the model's `theta`, then the offset.

    The log-score less the offset is the model's log-density.
    """

    #: The `x` at which the model is the noise, or None if the noise is another density.
    own_x: Floats | None = None
    #: The standard error of the log Z by which that noise was normalized.
    own_error = 0.0
    #: Whether the draws were moved so that they add no sampling error to the gradient.
    is_matched = False

    def __init__(self, model: Model, problem: Problem, sample: NoiseSample) -> None:
        self.model, self.objective = model, problem.objective
        self.workers, self.n_rows = problem.workers, len(problem.X)
        self.k = len(sample.draws) // self.n_rows
        some = model.encode(problem.X[:64])
        width = (
            1.5 * some.nnz / some.shape[0] if sparse.issparse(some) else some.shape[1]
        )
        check_memory(
            8.0 * self.n_rows * (self.k + 1) * (width + 2),
            f"{self.n_rows} rows with k={self.k} draws each, of {width:.0f} features,",
            "Use a smaller k, or fewer rows.",
        )
        self.blocks: list[_Block] = []
        n_points = min(_BLOCK_POINTS, _JACOBIAN_VALUES // (len(model.start) + 1))
        # Each block is a random share of the rows, so that a few stand for all.
        order = problem.streams.order.permutation(self.n_rows)
        for span in blocks(self.n_rows, max(1, max(1024, n_points) // (self.k + 1))):
            rows = order[span]
            own = (rows[:, None] * self.k + np.arange(self.k)).ravel()
            points = np.vstack([problem.X[rows], sample.draws[own]])
            log_q = np.concatenate([sample.log_q[rows], sample.draws_log_q[own]])
            block = _Block(model.encode(points), log_q, problem.weights[rows])
            self._check(block, points)
            self.blocks.append(block)

    @classmethod
    def against_model(
        cls,
        model: Model,
        problem: Problem,
        draws: Floats,
        x: Floats,
        error: float,
        is_matched: bool,
    ) -> Self:
        """Return the loss whose noise is the model at `x`, which made the `draws`."""
        model.start = x[:-1]
        blank = NoiseSample(np.zeros(len(problem.X)), draws, np.zeros(len(draws)))
        loss = cls(model, problem, blank)
        for block in loss.blocks:
            block.log_q[:] = model.log_score(x[:-1], block.U) - x[-1]
        loss.own_x, loss.own_error, loss.is_matched = x, error, is_matched
        return loss

    def _check(self, block: _Block, points: Floats) -> None:
        ratios = self._ratios(self.model.start, block)
        if not (ratios < np.inf).all():
            i = int((ratios < np.inf).argmin())
            raise ValueError(
                f"The energy is {'NaN' if np.isnan(ratios[i]) else '-inf'} at the "
                f"noise draw {points[i]}. Its function or transformer must be "
                "defined on the whole sample space: narrow that with bounds."
            )

    def _ratios(self, theta: Floats, block: _Block) -> Floats:
        return self.model.log_score(theta, block.U) - block.log_q

    def ratios(
        self, theta: Floats, n_blocks: int | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Return ``s - log q`` of the rows and of their draws, and the weights."""
        data, noise = [], []
        some = self.blocks[:n_blocks]
        for block in some:
            ratios, n = self._ratios(theta, block), len(block.weights)
            data.append(ratios[:n])
            noise.append(ratios[n:])
        weights = np.concatenate([block.weights for block in some])
        return np.concatenate(data), np.concatenate(noise), weights

    def with_offset(self, theta: Floats) -> Floats:
        """Return `x` with the offset that suits `theta` best."""
        return np.append(theta, best_offset(*self.ratios(theta, 8)))

    def overlap(self, x: Floats) -> float:
        """Return how often a row is taken for noise, relative to a perfect noise."""
        ratios, noise_ratios, weights = self.ratios(x[:-1], 8)
        result = contrast(BinaryNCE(), ratios, noise_ratios, x[-1], weights)
        return float(-result.d_scores.sum() / weights.sum() * (1 + 1 / self.k))

    def _gradient(self, theta: Floats, block: _Block, factors: Floats) -> Floats:
        used = factors != 0  # Where the energy is infinite it has no derivative.
        if not used.any():
            return 0 * theta
        return self.model.gradient(
            theta, block.U if used.all() else block.U[used], factors[used]
        )

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient."""

        def one(block: _Block) -> Floats:
            ratios, n = self._ratios(x[:-1], block), len(block.weights)
            result = contrast(
                self.objective, ratios[:n], ratios[n:], x[-1], block.weights
            )
            factors = np.concatenate([result.d_scores, result.d_noise_scores.ravel()])
            gradient = self._gradient(x[:-1], block, factors)
            return np.append(gradient, [result.d_log_partition.sum(), result.loss])

        total = np.sum(self.workers.map(one, self.blocks), axis=0) / self.n_rows
        return total[-1], total[:-1]

    def _slopes(self, x: Floats, block: _Block, least: float) -> tuple[Floats, Floats]:
        """Return the binary loss's first and second derivatives by each log-score.

        `least` is a floor on the second derivative for a training row.
        """
        ratios, n = self._ratios(x[:-1], block), len(block.weights)
        result = contrast(BinaryNCE(), ratios[:n], ratios[n:], x[-1], 1.0)
        factors = np.concatenate([result.d_scores, result.d_noise_scores.ravel()])
        factors[n:][ratios[n:] == -np.inf] = 0
        curvature = np.abs(factors) * (1 - np.abs(factors))
        curvature[:n] = np.maximum(curvature[:n], least)
        if self.own_x is not None and not least:
            # For standard errors, the noise moves with the model. The rows' share of
            # the loss then keeps its slope, and the draws' share has all the curvature.
            curvature = np.maximum(factors, 0)
        weights = np.concatenate([block.weights, np.repeat(block.weights, self.k)])
        return weights * factors, weights * curvature

    def terms(self, x: Floats, least: float = 0.0) -> Iterator[Terms]:
        """Go through the blocks. `least` is a floor on each row's curvature."""
        for block in self.blocks:
            (factors, curvature), n = self._slopes(x, block, least), len(block.weights)
            jacobian = np.full((len(factors), len(x)), -1.0)
            jacobian[:, :-1] = self.model.jacobian(x[:-1], block.U)
            jacobian[(factors == 0) & (curvature == 0)] = 0
            gradients = factors[:n, None] * jacobian[:n]
            if not self.is_matched:
                gradients += np.einsum(
                    "nk,nkp->np",
                    factors[n:].reshape(n, -1),
                    jacobian[n:].reshape(n, self.k, -1),
                )
            jacobian *= np.sqrt(curvature)[:, None]
            yield Terms(jacobian, gradients)

    def diagonal(self, x: Floats, least: float) -> Floats:
        """Return the diagonal of the Gauss-Newton Hessian, from about 1,000 rows."""
        total, n_rows = np.zeros(len(x)), 0
        for block in self.blocks:
            curvature = self._slopes(x, block, least)[1]
            total[:-1] += self.model.squares(x[:-1], block.U, curvature)
            total[-1] += curvature.sum()
            if (n_rows := n_rows + len(block.weights)) > 1000:
                break
        return total / n_rows

    def bending(self, x: Floats, directions: Floats) -> Floats:
        """Return the rest of the summed loss's Hessian, times each of `directions`.

        This part, which Gauss-Newton leaves out, comes from the log-score's own second
        derivative. It is a central difference over the whole length of a direction.
        """
        result = np.zeros(directions.shape)
        for block in self.blocks:
            factors = self._slopes(x, block, 0.0)[0]
            for column, move in zip(result.T, directions[:-1].T, strict=True):
                column[:-1] += self._gradient(x[:-1] + move, block, factors) / 2
                column[:-1] -= self._gradient(x[:-1] - move, block, factors) / 2
        return result


def scaled_eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """Return `values` and `basis` with ``basis.T @ matrix @ basis == diag(values)``.

    The matrix is scaled to a unit diagonal first, so that the values tell how nearly
    singular it is whatever the parameters' units.
    """
    scale = np.sqrt(np.diag(matrix))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    return values, vectors / scale[:, None]
