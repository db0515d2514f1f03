"""Heavy-tailed fits to the data, which find the mass that a narrow noise misses.

There is one for each sample space. Each can also move points by a symmetric random
step, for Metropolis sampling.
"""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from sknce._tables import sphere
from sknce._tables.box import Box
from sknce._tables.space import TableSpace
from sknce._tables.statistics import Whitener, pull_in_wild
from sknce._training import some_rows
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng
from sknce.energy.covers.chain import ChainNoise
from sknce.noise import MixtureNoise
from sknce.noise.rows import log_density


class StudentCover(Stored):
    """Equal parts of two multivariate t: one hugs the data and one reaches far."""

    _schema = Schema("StudentCover", whitener=fields.part(Whitener, d="d"), degrees="2")

    def __init__(self, X: Floats, weights: Floats) -> None:
        self.whitener = Whitener(pull_in_wild(X), weights)
        self.degrees = np.array([1.0, 8.0])

    def sample(self, n_samples: int, rng: Rng) -> Floats:
        """Return independent draws."""
        degrees = rng.choice(self.degrees, (n_samples, 1))
        Z = rng.standard_normal((n_samples, len(self.whitener.mean)))
        return self.whitener.color(Z * np.sqrt(degrees / rng.chisquare(degrees)))

    def log_density(self, X: Floats) -> Floats:
        """Return the normalized log-density of each row."""
        d, squares = X.shape[1], self.whitener.squared_distance(X)
        first, second = (
            math.lgamma((nu + d) / 2)
            - math.lgamma(nu / 2)
            - d / 2 * math.log(nu * math.pi)
            - (nu + d) / 2 * np.log1p(squares / nu)
            for nu in self.degrees
        )
        return np.logaddexp(first, second) - math.log(2) - self.whitener.log_volume

    def move(self, X: Floats, rng: Rng) -> Floats:
        """Return the rows after one random step."""
        return X + _steps(X.shape, rng) @ self.whitener.root


class WarpedCover(StudentCover):
    """Mostly a Gaussian of warped columns, which stays close in many dimensions."""

    _schema = Schema(
        "WarpedCover", close=fields.part(MixtureNoise, d="d"), wide_share=fields.NUMBER
    )

    def __init__(self, X: Floats, box: Box, rng: Rng) -> None:
        super().__init__(X, np.ones(len(X)))
        seed, bounds = int(rng.integers(2**31)), (box.low, box.high)
        self.close = MixtureNoise(1, warp=True, bounds=bounds, random_state=seed).fit(X)
        self.wide_share = 0.2

    def sample(self, n_samples: int, rng: Rng) -> Floats:
        """Return independent draws."""
        X = self.close.sample(n_samples, rng)
        is_wide = rng.random(n_samples) < self.wide_share
        X[is_wide] = super().sample(int(is_wide.sum()), rng)
        return X

    def log_density(self, X: Floats) -> Floats:
        """Return the normalized log-density of each row."""
        close = log_density(self.close, X) + math.log1p(-self.wide_share)
        return np.logaddexp(close, super().log_density(X) + math.log(self.wide_share))


class SphereCover(Stored):
    """Equal parts of a spherical Cauchy and an angular Gaussian.

    The first (Kato and McCullagh 2020) suits data around one direction, the second
    data along axes or great circles.
    """

    _schema = Schema("SphereCover", pole="d", factor="d d", log_area=fields.NUMBER)

    def __init__(self, X: Floats, weights: Floats) -> None:
        d, shares = X.shape[1], weights / weights.sum()
        X = sphere.project(X)
        self.log_area = sphere.log_area(d)
        self.factor = np.linalg.cholesky((X.T * shares) @ X + 1e-6 * np.eye(d))
        mean = shares @ X
        direction = mean / (np.linalg.norm(mean) or 1)

        def loss(log_gap: float) -> float:
            self.pole = -math.expm1(log_gap) * direction
            return -shares @ self._log_cauchy(X)

        loss(minimize_scalar(loss, bounds=(-12, 0), method="bounded").x)

    def _log_cauchy(self, X: Floats) -> Floats:
        kernel = (1 - self.pole @ self.pole) / ((X - self.pole) ** 2).sum(axis=1)
        return (X.shape[1] - 1) * np.log(kernel)

    def sample(self, n_samples: int, rng: Rng) -> Floats:
        """Return independent draws."""
        Z = sphere.project(rng.standard_normal((n_samples, len(self.pole))))
        shifted = Z + self.pole
        stretch = (1 - self.pole @ self.pole) / (shifted**2).sum(axis=1, keepdims=True)
        cauchy, angular = shifted * stretch + self.pole, Z @ self.factor.T
        return sphere.project(np.where(rng.random((len(Z), 1)) < 0.5, cauchy, angular))

    def log_density(self, X: Floats) -> Floats:
        """Return the normalized log-density of each row."""
        lengths = np.linalg.norm(np.linalg.solve(self.factor, X.T), axis=0)
        angular = -X.shape[1] * np.log(lengths) - np.log(np.diag(self.factor)).sum()
        return np.logaddexp(self._log_cauchy(X), angular) - math.log(2) - self.log_area

    def move(self, X: Floats, rng: Rng) -> Floats:
        """Return the rows after one random step."""
        spread = (1 - np.linalg.norm(self.pole)) / math.sqrt(X.shape[1])
        return sphere.project(X + spread * _steps(X.shape, rng))


Cover = StudentCover | SphereCover | ChainNoise


def _steps(shape: tuple[int, ...], rng: Rng) -> Floats:
    """Return steps of lengths around the best for a standard normal target."""
    lengths = np.exp(rng.uniform(-1.5, 1.2, (shape[0], 1))) / math.sqrt(shape[1])
    return lengths * rng.standard_normal(shape)


def fit_cover(space: TableSpace, X: Floats, weights: Floats, rng: Rng) -> Cover:
    """Return the cover for a strict sample space."""
    rows = some_rows(len(X), 50_000, rng)
    if space.is_discrete.any():
        return ChainNoise(space).fit(X[rows], sample_weight=weights[rows])
    return (SphereCover if space.on_sphere else StudentCover)(X[rows], weights[rows])


def fit_close_cover(space: TableSpace, X: Floats, rng: Rng) -> Cover:
    """Return a cover that follows the rows closely enough to serve without a noise."""
    if space.is_box:
        return WarpedCover(X, space.box, rng)
    return fit_cover(space, X, np.ones(len(X)), rng)
