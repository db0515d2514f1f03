"""What a loss offers the solver, and NCE on fixed noise draws."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sknce._training import blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Table
from sknce.energy.contrast import best_offset, contrast
from sknce.energy.parametric.model import Model
from sknce.energy.problem import NoiseSample, Problem
from sknce.objectives import BinaryNCE

_BLOCK_POINTS = 8192
_JACOBIAN_VALUES = 2**19
# A learned log Z is free to be this far from a closed form, and is then pulled back.
# Many parameters could otherwise separate the rows from the draws, and never stop.
_SLACK = 1.0


def block_size(model: Model) -> int:
    """Return the number of points whose Jacobian is small enough to hold."""
    return max(1024, min(_BLOCK_POINTS, _JACOBIAN_VALUES // (len(model.start) + 1)))


def check_defined(scores: Floats, X: Floats, what: str) -> None:
    """Raise if a log-score is NaN or infinitely high. `what` names the rows of `X`."""
    if not (is_defined := scores < np.inf).all():
        i = int(is_defined.argmin())
        raise ValueError(
            f"The energy is {'NaN' if np.isnan(scores[i]) else '-inf'} at the {what} "
            f"{X[i]}. Its function or transformer must be defined on the whole sample "
            "space: narrow that with bounds, or use column_types='continuous' if whole "
            "numbers stand for reals."
        )


class Scatter:
    """The weighted sums of products of some vectors, each with -1 appended."""

    def __init__(self, size: int) -> None:
        self.sums = np.zeros((size + 1, size + 1))

    def add(self, vectors: Floats, weights: Floats) -> None:
        """Add some vectors. One of weight zero need not be finite."""
        roots = np.full((len(vectors), len(self.sums)), -1.0)
        roots[:, :-1] = vectors
        roots[weights == 0] = 0
        roots *= np.sqrt(weights)[:, None]
        self.sums += roots.T @ roots

    def moments(self) -> Floats:
        """Return the mean products."""
        return self.sums / self.sums[-1, -1]

    def centred(self) -> Floats:
        """Return the summed products of the vectors' deviations from their mean."""
        totals = self.sums[-1, :-1]
        return self.sums[:-1, :-1] - np.outer(totals, totals / self.sums[-1, -1])


class Loss(ABC):
    """A mean loss as a function of `x`: the model's `theta`, then the offset.

    The log-score less the offset is the model's log-density.
    """

    model: Model
    #: The standard error of a log Z that the loss took as given.
    own_error = 0.0

    @abstractmethod
    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient."""

    @abstractmethod
    def with_offset(self, theta: Floats) -> Floats:
        """Return `x` with the offset that suits `theta` best."""

    @abstractmethod
    def curvature(self, x: Floats, least: float) -> Floats:
        """Return about the Gauss-Newton Hessian. A row adds at `least` this share."""

    @abstractmethod
    def diagonal(self, x: Floats, least: float) -> Floats:
        """Return about the diagonal of `curvature`, without making the matrix."""

    @abstractmethod
    def sandwich(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the summed loss's Gauss-Newton Hessian, and its gradient's covariance.

        A row of the user's weight 3 counts as three independent rows.
        """

    @abstractmethod
    def whole_hessian(self, x: Floats, basis: Floats) -> Floats:
        """Return the summed loss's Hessian, where Gauss-Newton's is the identity.

        It is a central difference over the whole length of each column of `basis`.
        """

    def overlap(self, x: Floats) -> float:
        """Return how often a row is taken for noise, relative to a perfect noise."""
        return 1.0


class _Block(NamedTuple):
    """Some rows followed by their draws, encoded."""

    U: Table
    log_q: Floats
    weights: Floats


class FixedNoiseLoss(Loss):
    """The objective on the rows and on noise draws that are made once."""

    #: The `x` at which the model is the noise, or None if the noise is another density.
    own_x: Floats | None = None

    def __init__(self, model: Model, problem: Problem, sample: NoiseSample) -> None:
        self.model, self.objective = model, problem.objective
        self.workers, self.n_rows = problem.workers, len(problem.X)
        self.mean_weight = problem.mean_weight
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
        # Each block is a random share of the rows, so that a few stand for all.
        order = problem.streams.order.permutation(self.n_rows)
        for span in blocks(self.n_rows, max(1, block_size(model) // (self.k + 1))):
            rows = order[span]
            own = (rows[:, None] * self.k + np.arange(self.k)).ravel()
            points = np.vstack([problem.X[rows], sample.draws[own]])
            log_q = np.concatenate([sample.log_q[rows], sample.draws_log_q[own]])
            block = _Block(model.encode(points), log_q, problem.weights[rows])
            check_defined(self._ratios(model.start, block), points, "noise draw")
            self.blocks.append(block)

    @classmethod
    def against_model(
        cls, model: Model, problem: Problem, draws: Floats, x: Floats, error: float
    ) -> Self:
        """Return the loss whose noise is the model at `x`, which made the `draws`."""
        model.start = x[:-1]
        blank = NoiseSample(np.zeros(len(problem.X)), draws, np.zeros(len(draws)))
        loss = cls(model, problem, blank)
        for block in loss.blocks:
            block.log_q[:] = model.log_score(x[:-1], block.U) - x[-1]
        loss.own_x, loss.own_error = x, error
        return loss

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
        return np.append(theta, best_offset(*self.ratios(theta, 8)))

    def overlap(self, x: Floats) -> float:
        ratios, noise_ratios, weights = self.ratios(x[:-1], 8)
        result = contrast(BinaryNCE(), ratios, noise_ratios, x[-1], weights)
        return float(-result.d_scores.sum() / weights.sum() * (1 + 1 / self.k))

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        def one(block: _Block) -> Floats:
            ratios, n = self._ratios(x[:-1], block), len(block.weights)
            result = contrast(
                self.objective, ratios[:n], ratios[n:], x[-1], block.weights
            )
            factors = np.concatenate([result.d_scores, result.d_noise_scores.ravel()])
            gradient = self.model.pull(x[:-1], block.U, factors)
            return np.append(gradient, [result.d_log_partition.sum(), result.loss])

        total = np.sum(self.workers.map(one, self.blocks), axis=0) / self.n_rows
        value, gradient = total[-1], total[:-1]
        if self.model.has_closed_form and self.objective.learns_log_partition:
            exact, slope = self.model.log_partition(x[:-1])
            excess = exact - x[-1] - np.clip(exact - x[-1], -_SLACK, _SLACK)
            return value + excess**2 / 2, gradient + excess * np.append(slope, -1)
        return value, gradient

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

    def _jacobians(
        self, x: Floats, least: float
    ) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
        """Yield each block's Jacobian by `x`, its `_slopes`, and its rows' weights."""
        for block in self.blocks:
            factors, curvature = self._slopes(x, block, least)
            jacobian = np.full((len(factors), len(x)), -1.0)
            jacobian[:, :-1] = self.model.jacobian(x[:-1], block.U)
            jacobian[(factors == 0) & (curvature == 0)] = 0
            yield jacobian, factors, curvature, block.weights

    def curvature(self, x: Floats, least: float) -> Floats:
        hessian, n_rows = np.zeros((len(x), len(x))), 0
        for root, _, curvature, weights in self._jacobians(x, least):
            root *= np.sqrt(curvature)[:, None]
            root = np.nan_to_num(root, nan=0.0, posinf=0.0, neginf=0.0)
            hessian += root.T @ root
            if (n_rows := n_rows + len(weights)) > 1000 + 5 * len(x):
                break
        return hessian / n_rows

    def sandwich(self, x: Floats) -> tuple[Floats, Floats]:
        hessian, unit = np.zeros((len(x), len(x))), self.mean_weight
        rows, draws = Scatter(len(x)), Scatter(len(x))
        for jacobian, factors, curvature, weights in self._jacobians(x, 0.0):
            n = len(weights)
            rows.add((factors[:n] / weights)[:, None] * jacobian[:n], weights)
            own = factors[n:].reshape(n, -1) / weights[:, None]
            summed = np.einsum("nk,nkp->np", own, jacobian[n:].reshape(n, self.k, -1))
            # The copies of a row share its draws, so those do not average out.
            draws.add(summed, weights**2)
            jacobian *= np.sqrt(curvature)[:, None]
            hessian += jacobian.T @ jacobian
        return unit * hessian, unit * (rows.centred() + unit * draws.centred())

    def diagonal(self, x: Floats, least: float) -> Floats:
        total, n_rows = np.zeros(len(x)), 0
        for block in self.blocks:
            curvature = self._slopes(x, block, least)[1]
            total[:-1] += self.model.squares(x[:-1], block.U, curvature)
            total[-1] += curvature.sum()
            if (n_rows := n_rows + len(block.weights)) > 1000:
                break
        return total / n_rows

    def whole_hessian(self, x: Floats, basis: Floats) -> Floats:
        # What Gauss-Newton leaves out comes from the log-score's own second derivative.
        rest, pull = np.zeros(basis.shape), self.model.pull
        for block in self.blocks:
            factors = self._slopes(x, block, 0.0)[0]
            for column, move in zip(rest.T, basis[:-1].T, strict=True):
                column[:-1] += pull(x[:-1] + move, block.U, factors) / 2
                column[:-1] -= pull(x[:-1] - move, block.U, factors) / 2
        return np.eye(basis.shape[1]) + self.mean_weight * basis.T @ rest


def scaled_eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """Return `values` and `basis` with ``basis.T @ matrix @ basis == diag(values)``.

    The matrix is scaled to a unit diagonal first, so that the values tell how nearly
    singular it is whatever the parameters' units.
    """
    scale = np.sqrt(np.diag(matrix))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    return values, vectors / scale[:, None]
