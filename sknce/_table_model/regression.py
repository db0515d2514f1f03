"""Gaussians as chains of regressions, and the one from which every network starts."""

from typing import NamedTuple, Self

import numpy as np

from sknce._kernels.chains import condition
from sknce._utils.typing import Floats, Indices, Mask
from sknce.noise.mixture.points import invert_lower

_SHRINKAGES = (1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 1.0)
_ROWS_THAT_JUDGE = 200


class Regression(NamedTuple):
    """For each of some Gaussians, each column's regression on the columns before it."""

    means: Floats  # (size, d)
    slopes: Floats  # (size, d, d), on the centred columns
    deviations: Floats  # (size, d)

    @classmethod
    def of(cls, means: Floats, factors: Floats) -> Self:
        """`factors` are the lower Cholesky factors of the covariances."""
        factors = np.array(factors, dtype=np.float64)
        deviations = np.diagonal(factors, 0, 1, 2).copy()
        inverses = invert_lower(factors) if factors.size else factors
        slopes = np.tril(-inverses * deviations[:, :, None], -1)
        return cls(np.array(means, dtype=np.float64, order="C"), slopes, deviations)

    def condition(
        self, mapped: Floats, families: Indices | None = None, is_two_way: bool = False
    ) -> Floats:
        """Return the means and the deviations of cells; see `chains.condition`."""
        families = np.zeros(1, dtype=np.int64) if families is None else families
        return condition(*self, families.astype(np.int64), mapped, is_two_way)


def fit_moments(
    positions: Floats, weights: Floats, held_out: Mask
) -> tuple[Floats, Floats]:
    """Return the mean and the covariance of columns that have NaN where they lack one.

    The correlations are shrunk toward zero as far as suits the rows `held_out`.
    """
    d = positions.shape[1]
    used = np.flatnonzero(~np.isnan(positions[~held_out]).all(axis=0))
    U = np.clip(positions[:, used], -6, 6).astype(np.float64)
    mean, covariance = np.zeros(d), np.eye(d)
    if not len(used):
        return mean, covariance
    is_known = ~np.isnan(U[~held_out])
    shares = is_known * weights[~held_out, None]
    mean[used] = (np.nan_to_num(U[~held_out]) * shares).sum(axis=0) / shares.sum(axis=0)
    U -= mean[used]
    filled = np.nan_to_num(U[~held_out])
    # Each correlation comes from the rows that have both columns, and so do the two
    # variances that it is divided by. That keeps a tight relation tight.
    squares = (filled**2 * shares).T @ is_known + 1e-9
    correlation = (filled * shares).T @ filled / np.sqrt(squares * squares.T)
    np.fill_diagonal(correlation, 1)
    values, vectors = np.linalg.eigh(correlation)
    correlation = (vectors * np.abs(values)) @ vectors.T
    deviation = np.sqrt(np.diag(squares) / shares.sum(axis=0) + 0.01)

    def shrunk(shrinkage: float) -> Floats:
        matrix = (1 - shrinkage) * correlation + shrinkage * np.eye(len(used))
        return matrix * np.outer(deviation, deviation)

    judges = U[held_out][:_ROWS_THAT_JUDGE]

    def loss(shrinkage: float) -> float:
        factor = np.linalg.cholesky(shrunk(shrinkage))
        chain = Regression.of(np.zeros((1, len(used))), factor[None])
        centre, spread = chain.condition(judges[None])[..., 0]
        # The loss of Student's t, on which one wild row cannot force a wide fit.
        squares = ((judges.T - centre) / spread) ** 2
        return float(np.nansum(np.log(spread) + 4.5 * np.log1p(squares / 6)))

    # With no rows to judge, allow for the sampling error of the correlations.
    guess = float(np.clip((len(used) / len(U)) ** 2, _SHRINKAGES[0], 0.9))
    best = min(_SHRINKAGES, key=loss) if held_out.any() else guess
    covariance[np.ix_(used, used)] = shrunk(best)
    return mean, covariance
