"""Noises over rows whose fit is a closed form."""

import math
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sknce._tables import sphere
from sknce._tables.box import Bounds, Box, are_bits, check_bits
from sknce._tables.statistics import Whitener, location_scale, pull_in_wild
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats
from sknce._utils.validation import check_real
from sknce.noise._tail import HeavyTail
from sknce.noise.base import BaseRowNoise
from sknce.noise.families import Family, gaussian_family, uniform_family


class GaussianNoise(BaseRowNoise):
    """A Gaussian with the data's mean and a multiple of its covariance.

    Far values, such as a 999999 that stands for "missing", are first moved close to the
    other values of their columns; see :ref:`wild_values`. As the noise of a parametric
    energy it takes them as they are, as the energy does.

    Parameters
    ----------
    scale : float, default=1.0
        The covariance is ``scale**2`` times the data's. A little over 1 covers heavy
        tails better; under 1 leaves the tails of a model unchecked.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean.
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance. No direction has under a millionth of a column's variance.

    Examples
    --------
    >>> from sknce.noise import GaussianNoise
    >>> GaussianNoise(scale=2.0).fit([[0.0], [2.0]]).covariance_
    array([[4.]])
    """

    _schema = Schema("GaussianNoise", whitener_=fields.part(Whitener, d="d"))

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale

    def _fit(self, X: Floats, weights: Floats) -> None:
        scale = check_real("scale", self.scale, 0, closed="neither")
        self.whitener_ = Whitener(pull_in_wild(X), weights)
        self.whitener_.scale *= scale

    def covering(self, X: Floats, weights: Floats) -> Self:
        """Return a copy that is fitted to the rows as they are, with their wild cells.

        :meta private:
        """
        other = copy(self)
        other.whitener_ = Whitener(X, weights)
        other.whitener_.scale *= self.scale
        return other

    @property
    def mean_(self) -> Floats:
        """The mean."""
        return self.whitener_.mean

    @property
    def covariance_(self) -> Floats:
        """The covariance."""
        return self.whitener_.root.T @ self.whitener_.root

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return self.whitener_.color(rng.standard_normal((n_samples, len(self.mean_))))

    def _families(self) -> list[Family]:
        whitener = self.whitener_
        return [gaussian_family(whitener.mean, whitener.scale, whitener.factor)]

    def _log_density(self, X: Floats) -> Floats:
        squares = self.whitener_.squared_distance(X) + X.shape[1] * math.log(math.tau)
        return -squares / 2 - self.whitener_.log_volume


class UniformNoise(BaseRowNoise):
    """A uniform distribution over a box.

    Where a side of the box is open, it ends a little beyond the data, not counting
    far values such as a 999999 that stands for "missing". A heavy-tailed component
    then gets 1% of the mass, so that the density is nowhere zero.

    Parameters
    ----------
    bounds : (low, high), default=None
        Each a number or one number for each column; infinite for an open side. By
        default, the bounds of the estimator that is given this noise.
    padding : float, default=0.1
        How far beyond the data an open side ends, as a share of the column's range.

    Attributes
    ----------
    low_, high_ : ndarray of shape (n_features,)
        The corners of the box.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce.noise import UniformNoise
    >>> noise = UniformNoise(bounds=(0, 4)).fit([[1.0], [2.0]])
    >>> np.exp(noise.score_samples([[3.0], [5.0]]))
    array([0.25, 0.  ])
    """

    _schema = Schema(
        "UniformNoise",
        low_="d",
        high_="d",
        tail_=fields.part(HeavyTail, d="d").or_none(),
    )

    def __init__(self, bounds: Bounds = None, *, padding: float = 0.1) -> None:
        self.bounds = bounds
        self.padding = padding

    def _fit(self, X: Floats, weights: Floats) -> None:
        box = Box.from_bounds(self.bounds, X.shape[1])
        box.check(X)
        # Replace wild cells outright, since even pulled in they would widen the box.
        X = np.where(pull_in_wild(X) == X, X, np.median(X, axis=0))
        spread = np.ptp(X, axis=0)
        pad = check_real("padding", self.padding, 0) * spread
        pad = np.where(spread > 0, pad, location_scale(X, weights)[1])
        self.low_ = np.where(np.isinf(box.low), X.min(axis=0) - pad, box.low)
        self.high_ = np.where(np.isinf(box.high), X.max(axis=0) + pad, box.high)
        is_open = np.isinf(box.high - box.low).any()
        self.tail_ = HeavyTail(X, weights, 0.01) if is_open else None

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        def body(n: int) -> Floats:
            return rng.uniform(self.low_, self.high_, (n, len(self.low_)))

        if self.tail_ is None:
            return body(n_samples)
        return self.tail_.mix_sample(n_samples, body, rng)

    def _families(self) -> list[Family]:
        body = uniform_family(self.low_, self.high_)
        return [body] if self.tail_ is None else self.tail_.mix_families(body)

    def _log_density(self, X: Floats) -> Floats:
        inside = Box(self.low_, self.high_).contains(X)
        body = np.where(inside, -np.log(self.high_ - self.low_).sum(), -np.inf)
        return body if self.tail_ is None else self.tail_.mix_log_density(X, body)


class BernoulliNoise(BaseRowNoise):
    """Independent bits. It makes the sample space the vectors of 0 and 1.

    Parameters
    ----------
    p : float or array-like of shape (n_features,), default=None
        The probability of a 1. By default each column's share of ones, counting one
        more 0 and one more 1 so that no vector is impossible.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_features,)
        The probability of a 1 in each column.

    Examples
    --------
    >>> from sknce.noise import BernoulliNoise
    >>> BernoulliNoise().fit([[0, 1], [1, 1]]).probabilities_
    array([0.5 , 0.75])
    """

    sample_space = "binary"
    _schema = Schema("BernoulliNoise", probabilities_="d")

    def __init__(self, p: ArrayLike | None = None) -> None:
        self.p = p

    def _fit(self, X: Floats, weights: Floats) -> None:
        check_bits(X)
        if self.p is None:
            self.probabilities_ = (weights @ X + 1) / (weights.sum() + 2)
            return
        if np.shape(self.p) not in ((), X.shape[1:]):
            raise ValueError(
                f"p must be a number or one number for each of the {X.shape[1]} "
                f"columns, got {self.p!r}."
            )
        each = np.broadcast_to(self.p, X.shape[1]).tolist()
        self.probabilities_ = np.array(
            [check_real("p", p, 0, 1, "neither") for p in each]
        )

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        uniform = rng.random((n_samples, len(self.probabilities_)))
        return (uniform < self.probabilities_).astype(np.float64)

    def _families(self) -> list[Family]:
        return []  # Bits have no continuous part.

    def _log_density(self, X: Floats) -> Floats:
        p = self.probabilities_
        log_mass = np.where(X == 1, np.log(p), np.log1p(-p)).sum(axis=1)
        return np.where(are_bits(X).all(axis=1), log_mass, -np.inf)


class SphereNoise(BaseRowNoise):
    """Uniform directions. It makes the sample space the vectors of length one.

    Densities are then with respect to the sphere's surface area.

    Attributes
    ----------
    log_area_ : float
        The log of the sphere's area.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce.noise import SphereNoise
    >>> noise = SphereNoise().fit([[1.0, 0.0], [0.6, 0.8]])
    >>> np.exp(-noise.score_samples([[0.0, 1.0]])) / np.pi
    array([2.])
    """

    sample_space = "sphere"
    _schema = Schema("SphereNoise", log_area_=fields.NUMBER)

    def _fit(self, X: Floats, weights: Floats) -> None:
        sphere.check(X)
        self.log_area_ = sphere.log_area(X.shape[1])

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return sphere.project(rng.standard_normal((n_samples, self.n_features_in_)))

    def _log_density(self, X: Floats) -> Floats:
        return np.where(sphere.contains(X), -self.log_area_, -np.inf)
