"""From a density estimator's `noise` parameter to a fitted noise, used with checks."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from sknce._tables.spaces import Binary, Box, Space, Sphere
from sknce._utils.typing import Floats
from sknce._utils.validation import check_option
from sknce.noise.adapters import EstimatorNoise, ScipyNoise
from sknce.noise.base import RowNoise, row_blocks
from sknce.noise.discrete import CategoricalNoise, UnigramNoise
from sknce.noise.mixture.noise import MixtureNoise
from sknce.noise.simple import BernoulliNoise, GaussianNoise, SphereNoise, UniformNoise

_BY_NAME = {
    "auto": MixtureNoise(warp=True),
    "gaussian": GaussianNoise(),
    "mixture": MixtureNoise(),
    "uniform": UniformNoise(),
}
_PROTOCOL = ("fit", "sample", "score_samples")


def _unfrozen(noise: Any) -> Any:
    return noise.estimator if isinstance(noise, FrozenEstimator) else noise


def sample_space(noise: Any, bounds: Any, n_features: int) -> Space:
    """Return the sample space that the parameters `noise` and `bounds` choose."""
    noise = _unfrozen(noise)
    if not isinstance(noise, BernoulliNoise | SphereNoise):
        return Box.from_bounds(bounds, n_features)
    if bounds is not None:
        raise ValueError(
            f"{type(noise).__name__} sets the sample space, so bounds={bounds!r} "
            "cannot apply. Use bounds=None."
        )
    return Binary() if isinstance(noise, BernoulliNoise) else Sphere()


def _check_kind(noise: Any) -> None:
    missing = [name for name in _PROTOCOL if not callable(getattr(noise, name, None))]
    if isinstance(noise, UnigramNoise | CategoricalNoise) or hasattr(noise, "logpmf"):
        problem = "is discrete, and a density needs a noise over rows of numbers"
    elif isinstance(noise, type):
        problem = f"is a class, where an object such as {noise.__name__}() belongs"
    elif missing:
        problem = f"has no method {' or '.join(missing)}"
    else:
        return
    raise TypeError(
        f"noise={noise!r} {problem}. Use one of {', '.join(map(repr, _BY_NAME))}, "
        "BernoulliNoise() for binary data, a continuous scipy.stats distribution, or "
        "an object with fit(X), sample(n_samples, random_state) and score_samples(X)."
    )


def fit_noise(
    noise: Any,
    X: Floats,
    weights: Floats,
    rng: np.random.Generator,
    **inherited: Any,
) -> Any:
    """Return a fitted copy of `noise`, or the noise itself if it is frozen.

    Our own noises take the parameters `inherited` where theirs are None.
    """
    seed = int(rng.integers(2**31))
    if isinstance(noise, str):
        noise = _BY_NAME[check_option("noise", noise, _BY_NAME)]
    is_frozen, noise = isinstance(noise, FrozenEstimator), _unfrozen(noise)
    if hasattr(noise, "logpdf") and not isinstance(noise, type):
        if not hasattr(noise, "rvs") and not hasattr(noise, "icdf"):
            _check_kind(noise)
        return ScipyNoise(clone(noise, safe=False)).fit(X[:1])
    _check_kind(noise)
    if is_frozen:
        if isinstance(noise, BaseEstimator):
            check_is_fitted(noise)
        if getattr(noise, "n_features_in_", X.shape[1]) != X.shape[1]:
            raise ValueError(
                f"The frozen noise was fitted on {noise.n_features_in_} columns, and X "
                f"has {X.shape[1]}. Fit it on the same columns."
            )
    else:
        noise = clone(noise, safe=False)
        inherited = inherited if isinstance(noise, RowNoise) else {}
        _fill_in(noise, random_state=seed, **inherited)
        _fit_weighted(noise, X, weights, rng)
    if isinstance(noise, GaussianMixture | KernelDensity):
        return EstimatorNoise(noise).fit(X[:1])
    return noise


def _fill_in(noise: Any, **values: Any) -> None:
    if isinstance(noise, BaseEstimator):
        unset = [name for name, value in noise.get_params().items() if value is None]
        noise.set_params(**{name: values[name] for name in unset if name in values})


def _fit_weighted(
    noise: Any, X: Floats, weights: Floats, rng: np.random.Generator
) -> None:
    X = X if isinstance(noise, RowNoise) else X.copy()
    if np.ptp(weights) == 0:
        noise.fit(X)
    elif has_fit_parameter(noise, "sample_weight"):
        noise.fit(X, sample_weight=weights)
    else:
        noise.fit(X[rng.choice(len(X), len(X), p=weights / weights.sum())])


def draw(noise: Any, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Return fresh, finite rows from a fitted noise."""
    seed = int(rng.integers(2**31))
    draws = noise.sample(shape[0], random_state=seed)
    if isinstance(draws, tuple) or np.shape(draws) != shape:
        got = "a tuple" if isinstance(draws, tuple) else f"shape {np.shape(draws)}"
        raise ValueError(
            f"noise.sample({shape[0]}) returned {got}. It must return one array of "
            f"shape {shape}."
        )
    draws = np.asarray(draws, dtype=np.float64)
    if not np.isfinite(draws).all():
        raise ValueError("noise.sample returned NaN or infinity. Draws must be finite.")
    return draws


def log_density(noise: Any, X: Floats) -> Floats:
    """Return a fitted noise's log-density of rows that are known to be valid."""
    score = noise._log_density if isinstance(noise, RowNoise) else noise.score_samples
    result = np.empty(len(X))
    for rows in row_blocks(X):
        values = np.asarray(score(X[rows].astype(np.float64)), dtype=np.float64)
        if values.shape != result[rows].shape:
            raise ValueError(
                f"noise.score_samples returned shape {values.shape}. It must return "
                f"one log-density for each row, of shape {result[rows].shape}."
            )
        result[rows] = values
    if np.isnan(result).any():
        raise ValueError(
            f"noise.score_samples returned NaN at {X[np.isnan(result).argmax()]}. "
            "It must return a log-density, or -inf where the density is zero."
        )
    return result
