"""The loss of a parametric energy on fixed noise draws, with its derivatives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._training import blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats
from sknce.energy.contrast import best_offset, contrast
from sknce.energy.parametric.model import Model
from sknce.energy.problem import Problem
from sknce.objectives import BinaryNCE

_BLOCK_POINTS = 8192
_JACOBIAN_VALUES = 2**19


class _Block(NamedTuple):
    """Some rows followed by their draws, encoded."""

    U: Floats
    log_q: Floats
    weights: Floats


class Terms(NamedTuple):
    """The binary loss's derivatives at some rows and their draws."""

    #: Its rows' outer products add up to the Gauss-Newton Hessian.
    root_curvature: Floats
    #: The gradient of each row's weighted loss.
    gradients: Floats


class FixedNoiseLoss:
    """The mean loss as a function of `x`: the model's `theta`, then the offset."""

    def __init__(
        self,
        model: Model,
        problem: Problem,
        log_q: Floats,
        draws: Floats,
        inside: NDArray[np.bool_],
    ) -> None:
        self.model, self.objective = model, problem.objective
        self.workers, self.k = problem.workers, problem.k
        self.n_rows = len(problem.X)
        width = model.encode(problem.X[:2]).shape[1]
        check_memory(
            8.0 * self.n_rows * (self.k + 1) * (width + 2),
            f"{self.n_rows} rows with k={self.k} draws each, of {width} features,",
            "Use a smaller k, or fewer rows.",
        )
        self.blocks: list[_Block] = []
        n_points = min(_BLOCK_POINTS, _JACOBIAN_VALUES // (len(model.start) + 1))
        # Each block is a random share of the rows, so that a few stand for all.
        order = problem.streams.order.permutation(self.n_rows)
        for span in blocks(self.n_rows, max(1, max(1024, n_points) // (self.k + 1))):
            rows, own = order[span], slice(span.start * self.k, span.stop * self.k)
            noise_log_q = np.where(inside[own], problem.log_q(draws[own]), np.inf)
            points = np.vstack([problem.X[rows], draws[own]])
            log_qs = np.concatenate([log_q[rows], noise_log_q])
            block = _Block(model.encode(points), log_qs, problem.weights[rows])
            self._check(block, points)
            self.blocks.append(block)

    def _check(self, block: _Block, points: Floats) -> None:
        ratios = self._ratios(self.model.start, block)
        if (block.log_q == -np.inf).any():
            raise ValueError(
                f"The noise drew {points[block.log_q.argmin()]}, where its "
                "score_samples is -inf. The two must describe the same distribution."
            )
        if not (ratios < np.inf).all():
            i = int((ratios < np.inf).argmin())
            raise ValueError(
                f"The energy is {'NaN' if np.isnan(ratios[i]) else '-inf'} at the "
                f"noise draw {points[i]}. Its function or transformer must be "
                "defined on the whole sample space: narrow that with bounds."
            )

    def _ratios(self, theta: Floats, block: _Block) -> Floats:
        return self.model.log_score(theta, block.U) - block.log_q

    def with_offset(self, theta: Floats) -> Floats:
        """Return `x` with the offset that suits `theta` best."""
        data, noise = [], []
        some = self.blocks[:8]
        for block in some:
            ratios, n = self._ratios(theta, block), len(block.weights)
            data.append(ratios[:n])
            noise.append(ratios[n:])
        weights = np.concatenate([block.weights for block in some])
        offset = best_offset(np.concatenate(data), np.concatenate(noise), weights)
        return np.append(theta, offset)

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient."""

        def one(block: _Block) -> Floats:
            ratios, n = self._ratios(x[:-1], block), len(block.weights)
            result = contrast(
                self.objective, ratios[:n], ratios[n:], x[-1], block.weights
            )
            factors = np.concatenate([result.d_scores, result.d_noise_scores.ravel()])
            used = factors != 0  # Where the energy is infinite it has no derivative.
            U = block.U if used.all() else block.U[used]
            gradient = (
                self.model.gradient(x[:-1], U, factors[used]) if len(U) else 0 * x[:-1]
            )
            return np.append(gradient, [result.d_log_partition.sum(), result.loss])

        total = np.sum(self.workers.map(one, self.blocks), axis=0) / self.n_rows
        return total[-1], total[:-1]

    def terms(self, x: Floats, least: float = 0.0) -> Iterator[Terms]:
        """Go through the blocks. `least` is a floor on each row's curvature."""
        for block in self.blocks:
            ratios, n = self._ratios(x[:-1], block), len(block.weights)
            result = contrast(BinaryNCE(), ratios[:n], ratios[n:], x[-1], 1.0)
            factors = np.concatenate([result.d_scores, result.d_noise_scores.ravel()])
            curvature = np.abs(factors) * (1 - np.abs(factors))
            curvature[:n] = np.maximum(curvature[:n], least)
            weights = np.concatenate([block.weights, np.repeat(block.weights, self.k)])
            jacobian = np.full((len(ratios), len(x)), -1.0)
            jacobian[:, :-1] = self.model.jacobian(x[:-1], block.U)
            jacobian[ratios == -np.inf] = 0
            factors *= weights
            gradients = factors[:n, None] * jacobian[:n] + np.einsum(
                "nk,nkp->np",
                factors[n:].reshape(n, -1),
                jacobian[n:].reshape(n, self.k, -1),
            )
            jacobian *= np.sqrt(weights * curvature)[:, None]
            yield Terms(jacobian, gradients)


def scaled_eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """Return `values` and `basis` with ``basis.T @ matrix @ basis == diag(values)``.

    The matrix is scaled to a unit diagonal first, so that the values tell how nearly
    singular it is whatever the parameters' units.
    """
    scale = np.sqrt(np.diag(matrix))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    return values, vectors / scale[:, None]
