"""Gaussian mixtures, fitted by weighted EM under a prior on their covariances.

Points are columns: ``Z`` has shape (n_features, n_points).
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from sklearn.cluster import kmeans_plusplus

from sknce._tables.statistics import VARIANCE_FLOOR
from sknce._training import Workers, blocks, checkpoint
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats
from sknce.noise.mixture.points import Block, Components, invert_lower

# Scoring works in blocks of about this many values, which stay in the cache.
_BLOCK_VALUES = 2**16
# EM stops when an iteration gains less than this, in nats for each row.
_TOL = 2e-3
# A component's prior covariance counts as this many rows for each feature.
_PRIOR_ROWS = 1.5


class Moments(NamedTuple):
    """Each component's weight of rows, their mean, and their scatter about it."""

    counts: Floats
    means: Floats
    scatters: Floats

    @classmethod
    def from_sums(cls, sums: Floats, centres: Floats) -> Self:
        """Convert a block's `sums`, which were taken about the points `centres`."""
        counts, first = sums[:, 0, 0] + 1e-10, sums[:, 1:, 0]
        shifts = first / counts[:, None]
        scatters = sums[:, 1:, 1:] - first[:, :, None] * shifts[:, None, :]
        return cls(counts, centres + shifts, scatters)


class Prior(NamedTuple):
    """A covariance that counts as `n_rows` extra rows in each component."""

    n_rows: float
    covariance: Floats


class Gaussians(Stored):
    """A mixture of Gaussians with full covariances."""

    _schema = Schema("Gaussians", weights="size", means="size d", factors="size d d")

    def __init__(self, weights: Floats, means: Floats, covariances: Floats) -> None:
        self.weights = weights
        self.means = means
        self.factors = np.linalg.cholesky(covariances)

    @classmethod
    def average(cls, mixtures: list[Self], shares: Floats | None = None) -> Self:
        """Return the mixture whose density is a weighted mean of the given ones'."""
        shares = np.ones(len(mixtures)) if shares is None else shares
        pairs = zip(mixtures, shares / shares.sum(), strict=True)
        factors = np.concatenate([each.factors for each in mixtures])
        return cls(
            np.concatenate([each.weights * share for each, share in pairs]),
            np.concatenate([each.means for each in mixtures]),
            factors @ factors.transpose(0, 2, 1),
        )

    def components(self) -> Components:
        """Return the Gaussians in the form that blocks of points take."""
        return Components.of(self.weights, self.means, self.factors)

    def __len__(self) -> int:
        return len(self.weights)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        """Return points as columns, grouped by component."""
        Z = rng.standard_normal((n_samples, self.means.shape[1]))
        ends = np.cumsum(rng.multinomial(n_samples, self.weights))
        for rows, mean, factor in zip(
            np.split(Z, ends[:-1]), self.means, self.factors, strict=True
        ):
            rows[:] = rows @ factor.T + mean
        return Z.T

    def log_density(self, Z: Floats) -> Floats:
        """Return the mixture's log-density at each column of `Z`."""
        size, d = self.means.shape
        components = self.components()
        if d <= 8 * size:
            log_joint, width = _by_monomials(components), (d + 1) * (d + 2) // 2
        else:
            log_joint, width = components.log_joint, d
        result = np.empty(Z.shape[1])
        for rows in blocks(len(result), max(256, _BLOCK_VALUES // max(width, size))):
            joint = log_joint(Z[:, rows])
            top = joint.max(axis=0)
            joint -= top
            np.maximum(joint, -700, out=joint)  # Avoids slow subnormal numbers.
            result[rows] = top + np.log(np.exp(joint, out=joint).sum(axis=0))
        return result


def _by_monomials(components: Components) -> Callable[[Floats], Floats]:
    """Return a `Components.log_joint` that is faster when there are many components.

    A Gaussian's log-density is linear in the monomials ``1, z_i, z_i z_j``, so one
    matrix product evaluates all components at once.
    """
    means, whiteners = components.means, components.whiteners
    d = means.shape[1]
    precisions = whiteners.transpose(0, 2, 1) @ whiteners
    shifts = (precisions @ means[:, :, None])[:, :, 0]
    rows, columns = np.triu_indices(d)
    coefficients = np.column_stack(
        [
            components.log_peaks - 0.5 * (shifts * means).sum(axis=1),
            shifts,
            precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1.0),
        ]
    )

    def log_joint(Z: Floats) -> Floats:
        monomials = np.empty((coefficients.shape[1], Z.shape[1]))
        monomials[0], monomials[1 : d + 1] = 1, Z
        start = d + 1
        for i in range(d):
            out = monomials[start : start + d - i]
            np.multiply(monomials[1 + i], monomials[1 + i : d + 1], out=out)
            start += d - i
        return coefficients @ monomials

    return log_joint


def expect(
    mixture: Gaussians, points: list[Block], workers: Workers
) -> tuple[Moments, float]:
    """The E-step: return the components' moments and the mean log-likelihood."""
    components = mixture.components()

    def add_up(block: Block) -> tuple[Floats, float]:
        shares, log_likelihood = block.share(components)
        return block.sums(components, shares), log_likelihood

    sums, totals = zip(*workers.map(add_up, points), strict=True)
    moments = Moments.from_sums(np.sum(sums, axis=0), mixture.means)
    return moments, sum(totals) / moments.counts.sum()


def make_prior(moments: Moments, shrinkage: float) -> Prior:
    """Return the prior that lets components of few rows keep a sensible shape.

    It has the components' typical shape at each one's own size. Averaging precisions,
    and not covariances, keeps thin directions thin. `shrinkage` is the share by which
    correlations are pulled toward zero.
    """
    counts, means, scatters = moments
    d, total = means.shape[1], counts.sum()
    if len(counts) == 1:
        return Prior(total * shrinkage / (1 - shrinkage), np.eye(d))
    pooled = scatters.sum(axis=0) / total
    own = (scatters + pooled) / (counts[:, None, None] + 1)
    own *= 1 - shrinkage * (1 - np.eye(d))
    whiteners = invert_lower(np.linalg.cholesky(own + VARIANCE_FLOOR * np.eye(d)))
    precisions = whiteners.transpose(0, 2, 1) @ whiteners
    shape = np.linalg.inv(np.tensordot(counts / total, precisions, axes=1))
    sizes = d / np.einsum("kij,ij->k", precisions, shape)
    return Prior(_PRIOR_ROWS * d, sizes[:, None, None] * shape)


def maximize(moments: Moments, prior: Prior) -> Gaussians:
    """The M-step: return the likeliest mixture under `prior`."""
    counts, means, scatters = moments
    covariances = scatters + prior.n_rows * prior.covariance
    covariances /= counts[:, None, None] + prior.n_rows
    covariances += VARIANCE_FLOOR * np.eye(means.shape[1])
    return Gaussians((counts + 1) / (counts + 1).sum(), means, covariances)


def start(Z: Floats, weights: Floats, size: int, rng: np.random.Generator) -> Gaussians:
    """Return small round components, on points chosen by k-means++."""
    d, n = Z.shape
    if size == 1:
        return Gaussians(np.ones(1), np.zeros((1, d)), np.eye(d)[None])
    some = rng.permutation(n)[: max(2000, 40 * size)]
    seed = int(rng.integers(2**31))
    means, _ = kmeans_plusplus(
        Z[:, some].T, size, sample_weight=weights[some], random_state=seed
    )
    covariances = np.tile(0.05 * np.eye(d), (size, 1, 1))
    return Gaussians(np.full(size, 1 / size), means, covariances)


def run_em(
    mixture: Gaussians,
    points: list[Block],
    workers: Workers,
    *,
    max_iter: int,
    shrinkage: float = 0.0,
) -> Gaussians:
    """Improve `mixture` until the likelihood levels off."""
    before = -math.inf
    for _ in range(max_iter if len(mixture) > 1 else 1):
        checkpoint()
        moments, now = expect(mixture, points, workers)
        mixture = maximize(moments, make_prior(moments, shrinkage))
        if abs(now - before) < _TOL:
            break
        before = now
    return mixture
