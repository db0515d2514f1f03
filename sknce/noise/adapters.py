"""Other libraries' distributions, given the methods of a noise."""

import copyreg
import math
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from scipy import stats
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.neighbors import KernelDensity

from sknce._tables.box import Box
from sknce._training import blocks
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats
from sknce.noise.base import BaseRowNoise
from sknce.noise.protocols import RowNoise, SpaceName


def _reduce_normal(
    normal: object,
) -> tuple[Callable[..., object], tuple[type, float], object]:
    # Given any argument, Normal.__new__ keeps its class.
    return copyreg.__newobj__, (type(normal), 0.0), vars(normal)  # type: ignore[attr-defined]


# Copying or pickling scipy.stats.Normal(mu=50, sigma=10) gives a standard normal, as of
# SciPy 1.17. Searches and worker processes copy a noise before any code of this package
# sees it, so the copying itself must be mended. The pickles do not refer to sknce.
if hasattr(stats, "Normal") and type(copy(stats.Normal(mu=1.0))) is not stats.Normal:
    copyreg.pickle(stats.Normal, _reduce_normal)


def is_scipy_distribution(noise: object) -> bool:
    """Tell whether `noise` scores and draws as the distributions of SciPy do."""
    scores = hasattr(noise, "logpdf") or hasattr(noise, "logpmf")
    return scores and (hasattr(noise, "rvs") or hasattr(noise, "icdf"))


def adapt_fitted(noise: RowNoise, X: Floats) -> RowNoise:
    """Return a fitted noise, wrapped if it is one of scikit-learn's densities."""
    if isinstance(noise, GaussianMixture | BayesianGaussianMixture | KernelDensity):
        return EstimatorNoise(noise).fit(X[:1])
    return noise


class ScipyNoise(BaseRowNoise):
    """A SciPy distribution, never fitted. A univariate one serves each column."""

    _schema = Schema(
        "ScipyNoise",
        pickle_only=True,
        univariate_=fields.of(bool),
        shape_=fields.of(tuple),
        # Where the one turn begins to which a periodic distribution is confined.
        turn_=fields.array(np.float64, "d").optional(),
    )

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution

    @property
    def sample_space(self) -> SpaceName:
        """The integers for a discrete distribution, and otherwise the reals."""
        given = self.distribution
        if hasattr(given, "logpdf") and hasattr(given, "logpmf"):
            # SciPy's newer classes have both methods, whichever kind they are. A
            # discrete one has infinite density on the integers, and none between them.
            on, between = (given.logpdf(given.median() + shift) for shift in (0, 0.5))
            is_discrete = bool(np.any((on == np.inf) & (between == -np.inf)))
        else:
            is_discrete = hasattr(given, "logpmf")
        return "integer" if is_discrete else "real"

    def _log_terms(self, X: Floats | float) -> Floats:
        if self.sample_space == "integer":
            return self.distribution.logpmf(X)
        return self.distribution.logpdf(X)

    def _fit(self, X: Floats, weights: Floats) -> None:
        # Of SciPy's distributions, the univariate ones have an inverse CDF.
        self.univariate_ = any(hasattr(self.distribution, f) for f in ("ppf", "icdf"))
        if self.univariate_:
            shape = np.shape(self._log_terms(0.0))
        else:
            shape = np.shape(self.distribution.rvs(size=2, random_state=0))[1:]
        if shape not in ((), X.shape[1:]) or (
            not self.univariate_ and not shape and X.shape[1] > 1
        ):
            raise ValueError(
                f"noise draws values of shape {shape}, and X has {X.shape[1]} columns "
                f"for it. Use a univariate distribution, or one of {X.shape[1]} "
                "dimensions. The default energy gives it no column of levels."
            )
        self.shape_ = shape

    def confine(self, X: Floats, box: Box) -> None:
        """Confine a periodic distribution to the turn in which the angles `X` lie.

        SciPy's von Mises density repeats without end, and is drawn from -pi to pi.
        """
        if getattr(getattr(self.distribution, "dist", None), "name", "") == "vonmises":
            start = np.where(X.max(axis=0) > math.pi, 0.0, -math.pi)
            self.turn_ = np.clip(
                start, *np.sort([box.low, box.high - math.tau], axis=0)
            )

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        shape = (n_samples, self.n_features_in_)
        if not hasattr(self.distribution, "rvs"):  # The classes of SciPy 1.15 and up.
            draws = self.distribution.sample(shape[: 2 - len(self.shape_)], rng=rng)
        else:
            size = shape if self.univariate_ else n_samples
            draws = self.distribution.rvs(size=size, random_state=rng)
        X = np.reshape(draws, shape)
        return (X - self.turn_) % math.tau + self.turn_ if hasattr(self, "turn_") else X

    def _log_density(self, X: Floats) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            log_q = np.reshape(self._log_terms(X), (len(X), -1)).sum(axis=1)
        if hasattr(self, "turn_"):
            log_q[~Box(self.turn_, self.turn_ + math.tau).contains(X)] = -np.inf
        return log_q


class EstimatorNoise(BaseRowNoise):
    """A fitted density of scikit-learn's, whose fitted attributes it shows."""

    _schema = Schema("EstimatorNoise", pickle_only=True)

    def __init__(
        self, estimator: GaussianMixture | BayesianGaussianMixture | KernelDensity
    ) -> None:
        self.estimator = estimator

    def __getattr__(self, name: str) -> object:
        is_fitted_name = name.endswith("_") and not name.startswith("_")
        if not is_fitted_name or name == "feature_names_in_":
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.estimator, name)

    def _fit(self, X: Floats, weights: Floats) -> None:
        kernel = getattr(self.estimator, "kernel", "gaussian")
        if kernel not in ("gaussian", "tophat"):
            raise ValueError(
                f"noise is a KernelDensity with kernel={kernel!r}, which cannot draw "
                "samples. Use kernel='gaussian' or kernel='tophat'."
            )
        metric = getattr(self.estimator, "metric", "euclidean")
        is_minkowski = metric in ("minkowski", "p")
        power = (
            (self.estimator.metric_params or {}).get("p", 2) if is_minkowski else None
        )
        if X.shape[1] > 1 and metric not in ("euclidean", "l2") and power != 2:
            raise ValueError(
                f"noise is a KernelDensity with metric={metric!r}. It draws and "
                "normalizes as if the metric were Euclidean, so its density is wrong. "
                "Use metric='euclidean'."
            )

    def _plain(self) -> GaussianMixture | KernelDensity:
        """Return a shallow copy that takes arrays, and scores what it draws."""
        estimator = copy(self.estimator)
        if isinstance(estimator, BayesianGaussianMixture):
            # Its own scores are a variational bound, which integrates to less than 1.
            estimator = GaussianMixture()
            vars(estimator).update(vars(self.estimator))
        vars(estimator).pop("feature_names_in_", None)
        return estimator

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        seed = int(rng.integers(2**32))
        if isinstance(self.estimator, KernelDensity):
            return self.estimator.sample(n_samples, random_state=seed)
        # A seeded GaussianMixture repeats its draws, and sorts them by component.
        X, _ = self._plain().set_params(random_state=seed).sample(n_samples)
        return rng.permutation(X)

    def _log_density(self, X: Floats) -> Floats:
        estimator = self._plain()
        # A kernel density is slow, so work in blocks between which Ctrl-C is handled.
        size = 128 if isinstance(estimator, KernelDensity) else len(X)
        parts = [estimator.score_samples(X[rows]) for rows in blocks(len(X), size)]
        return np.concatenate(parts)
