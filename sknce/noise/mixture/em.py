"""Gaussian mixtures fitted by weighted EM, with both steps as matrix products.

A Gaussian's log-density is linear in the monomials ``1, z_i, z_i z_j``, and its
sufficient statistics are their sums. So for all components at once the E-step is one
product with the monomials, and the M-step another. Here points are columns: ``Z`` has
shape (n_features, n_rows).
"""

import math
from typing import NamedTuple, Self

import numpy as np
from sklearn.cluster import kmeans_plusplus

from sknce._tables.statistics import VARIANCE_FLOOR
from sknce._training import Workers, blocks
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats

# A block of monomials or responsibilities of this many values stays in the cache.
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
    def average(cls, mixtures: list[Self]) -> Self:
        """Return the mixture whose density is the mean of the given ones'."""
        factors = np.concatenate([each.factors for each in mixtures])
        return cls(
            np.concatenate([each.weights for each in mixtures]) / len(mixtures),
            np.concatenate([each.means for each in mixtures]),
            factors @ factors.transpose(0, 2, 1),
        )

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
        form = QuadraticForm(self)
        result = np.empty(Z.shape[1])
        for rows in form.blocks(Z):
            joint = form.log_joint(form.expand(Z[:, rows]))
            top = joint.max(axis=0)
            joint -= top
            np.maximum(joint, -700, out=joint)  # Avoids slow subnormal numbers.
            result[rows] = top + np.log(np.exp(joint, out=joint).sum(axis=0))
        return result


class QuadraticForm:
    """A mixture's components, laid out for products with blocks of points.

    With few components in many dimensions, forming the monomials would cost more than
    it saves. The points themselves are used then.
    """

    def __init__(self, mixture: Gaussians) -> None:
        self.size, self.n_features = size, d = mixture.means.shape
        self.uses_monomials = d <= 8 * size
        self.means = mixture.means
        self.whiteners = np.linalg.inv(mixture.factors)
        self.precisions = self.whiteners.transpose(0, 2, 1) @ self.whiteners
        self.shifts = (self.precisions @ self.means[:, :, None])[:, :, 0]
        self.log_dets = 2 * np.log(np.diagonal(mixture.factors, 0, 1, 2)).sum(axis=1)
        self.log_peaks = np.log(mixture.weights) - 0.5 * (
            self.log_dets + d * math.log(2 * math.pi)
        )
        self.upper = i, j = np.triu_indices(d)
        self.coefficients = np.column_stack(
            [
                self.log_peaks - 0.5 * (self.shifts * self.means).sum(axis=1),
                self.shifts,
                self.precisions[:, i, j] * np.where(i == j, -0.5, -1.0),
            ]
        )

    def blocks(self, Z: Floats) -> list[slice]:
        """Cut the points into blocks."""
        width = self.coefficients.shape[1] if self.uses_monomials else self.n_features
        return blocks(Z.shape[1], max(256, _BLOCK_VALUES // max(width, self.size)))

    def expand(self, Z: Floats) -> Floats:
        """Return a block in the form that `log_joint` and `sums` take."""
        if not self.uses_monomials:
            return Z
        d = self.n_features
        monomials = np.empty((self.coefficients.shape[1], Z.shape[1]))
        monomials[0] = 1
        monomials[1 : d + 1] = Z
        start = d + 1
        for i in range(d):
            out = monomials[start : start + d - i]
            np.multiply(monomials[1 + i], monomials[1 + i : d + 1], out=out)
            start += d - i
        return monomials

    def log_joint(self, block: Floats) -> Floats:
        """Return log(weight * density) by component and point."""
        if self.uses_monomials:
            return self.coefficients @ block
        white = self.whiteners @ (block - self.means[:, :, None])
        return self.log_peaks[:, None] - 0.5 * np.einsum("kdn,kdn->kn", white, white)

    def sums(self, block: Floats, responsibilities: Floats) -> Floats:
        """Return each component's weighted sums of the monomials."""
        if self.uses_monomials:
            return responsibilities @ block.T
        second = (responsibilities[:, None] * block) @ block.T
        return np.column_stack(
            [
                responsibilities.sum(axis=1),
                responsibilities @ block.T,
                second[:, self.upper[0], self.upper[1]],
            ]
        )

    def moments(self, sums: Floats) -> Moments:
        """Turn sums of monomials into moments."""
        d = self.n_features
        counts = sums[:, 0] + 1e-10
        means = sums[:, 1 : d + 1] / counts[:, None]
        scatters = np.empty((self.size, d, d))
        i, j = self.upper
        scatters[:, i, j] = scatters[:, j, i] = sums[:, d + 1 :]
        scatters -= sums[:, 1 : d + 1, None] * means[:, None, :]
        return Moments(counts, means, scatters)

    def gradient(self, Z: Floats, responsibilities: Floats) -> Floats:
        """Return the derivative of the weighted log-density by each point."""
        d = self.n_features
        if self.uses_monomials:
            mixed = self.precisions.reshape(self.size, -1).T @ responsibilities
            pull = np.einsum("ijn,jn->in", mixed.reshape(d, d, -1), Z)
        else:
            pull = np.einsum("kin,kn->in", self.precisions @ Z, responsibilities)
        return self.shifts.T @ responsibilities - pull


def share_out(log_joint: Floats, weights: Floats) -> tuple[Floats, float]:
    """Share each point's weight among the components; also sum the log-likelihood."""
    top = log_joint.max(axis=0)
    log_joint -= top
    shares = np.maximum(log_joint, -60, out=log_joint).astype(np.float32)
    totals = np.exp(shares, out=shares).sum(axis=0)
    np.multiply(shares, weights / totals, out=log_joint)
    return log_joint, float(weights @ (top + np.log(totals)))


def expect(
    mixture: Gaussians, Z: Floats, weights: Floats, workers: Workers
) -> tuple[Moments, float]:
    """The E-step: return the components' moments and the mean log-likelihood."""
    form = QuadraticForm(mixture)

    def add_up(group: list[slice]) -> tuple[Floats, float]:
        sums, total = np.zeros_like(form.coefficients), 0.0
        for rows in group:
            block = form.expand(Z[:, rows])
            shares, log_likelihood = share_out(form.log_joint(block), weights[rows])
            sums += form.sums(block, shares)
            total += log_likelihood
        return sums, total

    every = form.blocks(Z)
    parts = workers.map(add_up, (every[group] for group in blocks(len(every), 8)))
    sums, totals = zip(*parts, strict=True)
    return form.moments(np.sum(sums, axis=0)), sum(totals) / weights.sum()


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
    precisions = np.linalg.inv(own + VARIANCE_FLOOR * np.eye(d))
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
    Z: Floats,
    weights: Floats,
    workers: Workers,
    *,
    max_iter: int,
    shrinkage: float = 0.0,
) -> Gaussians:
    """Improve `mixture` until the likelihood levels off."""
    before = -math.inf
    for _ in range(max_iter if len(mixture) > 1 else 1):
        moments, now = expect(mixture, Z, weights, workers)
        mixture = maximize(moments, make_prior(moments, shrinkage))
        if abs(now - before) < _TOL:
            break
        before = now
    return mixture
