"""From a density estimator's `noise` parameter to a fitted noise, used with checks."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, check_memory, has_fit_parameter

from sknce._tables.box import Bounds, Box
from sknce._utils.release import __version__
from sknce._utils.stored import Stored
from sknce._utils.typing import Floats, Indices, Rng
from sknce._utils.validation import check_option
from sknce.noise._consistency import check_consistency
from sknce.noise.adapters import (
    EstimatorNoise,
    ScipyNoise,
    adapt_fitted,
    is_scipy_distribution,
)
from sknce.noise.base import BaseRowNoise, row_blocks
from sknce.noise.discrete import BaseOutcomeNoise
from sknce.noise.mixture.noise import MixtureNoise
from sknce.noise.protocols import RowNoise, Traits, missing_methods
from sknce.noise.simple import GaussianNoise, UniformNoise

_BY_NAME = {
    "auto": MixtureNoise(warp=True),
    "gaussian": GaussianNoise(),
    "mixture": MixtureNoise(),
    "uniform": UniformNoise(),
}


def name_noise(name: str, noise: BaseRowNoise) -> None:
    """Let `name` stand for a noise that is built on an energy, and so defined there."""
    _BY_NAME[name] = noise


def resolve_noise(noise: Any) -> RowNoise:
    """Return the object that the parameter `noise` stands for, without copying it.

    Raise if it is no noise over rows.
    """
    if isinstance(noise, str):
        return _BY_NAME[check_option("noise", noise, _BY_NAME)]
    noise = noise.estimator if isinstance(noise, FrozenEstimator) else noise
    if isinstance(noise, type):
        problem = f"is a class, where an object such as {noise.__name__}() belongs"
    elif is_scipy_distribution(noise):
        return ScipyNoise(noise)
    elif isinstance(noise, BaseOutcomeNoise):
        problem = "is discrete, and a density needs a noise over rows of numbers"
    elif missing := missing_methods(noise):
        problem = f"has no method {' or '.join(missing)}"
    else:
        return noise
    raise TypeError(
        f"noise={noise!r} {problem}. Use one of {', '.join(map(repr, _BY_NAME))}, "
        "BernoulliNoise() for binary data, a scipy.stats distribution, or an object "
        "with fit(X), sample(n_samples, random_state) and score_samples(X)."
    )


def noise_traits(noise: object) -> Traits:
    """Return what a fitted noise, or the parameter `noise`, says about itself."""
    resolved = resolve_noise(noise)
    said = [name for name in Traits._fields if hasattr(resolved, name)]
    traits = Traits(**{name: getattr(resolved, name) for name in said})
    spaces = ("real", "integer", "binary", "sphere")
    check_option("noise.sample_space", traits.sample_space, spaces)
    if isinstance(noise, FrozenEstimator):
        return traits._replace(may_overfit=False)
    return traits


def fit_noise(
    noise: object,
    X: Floats,
    weights: Floats,
    rng: Rng,
    *,
    groups: Indices | None = None,
    names: Sequence[Hashable] = (),
    bounds: Bounds = None,
    n_jobs: int | None = None,
    memory: joblib.Memory | str | None = None,
    is_scored: bool = True,
) -> RowNoise:
    """Return a fitted copy of the parameter `noise`, or the noise itself if frozen.

    Copies of a row share a number in `groups`, which must be computed before any
    jitter is added to `X`. The noises of this package record the columns' `names`, and
    take `bounds` and `n_jobs` where their own are None. If the noise `is_scored` too,
    one from elsewhere is checked against its own draws.
    """
    seed = int(np.random.default_rng(rng.integers(2**63)).integers(2**31))
    given = (
        noise,
        np.ascontiguousarray(X),
        weights,
        seed,
        groups,
        names,
        bounds,
        is_scored,
    )
    # Only a noise that is really fitted is worth a place in the cache.
    is_fixed = isinstance(noise, FrozenEstimator) or is_scipy_distribution(noise)
    cache = check_memory(memory)
    if is_fixed or memory is None:
        return _fit_noise(*given, n_jobs)
    # joblib writes the arguments that it knows into a file, so it gets only their hash.
    fit = partial(_fit_noise, *given, n_jobs)
    return cache.cache(_call, ignore=["fit"])(joblib.hash((__version__, given)), fit)


def _call(key: str, fit: partial[RowNoise]) -> RowNoise:
    return fit()


def _fit_noise(
    given: object,
    X: Floats,
    weights: Floats,
    seed: int,
    groups: Indices | None,
    names: Sequence[Hashable],
    bounds: Bounds,
    is_scored: bool,
    n_jobs: int | None,
) -> RowNoise:
    is_frozen, noise = isinstance(given, FrozenEstimator), resolve_noise(given)
    is_ours = isinstance(noise, BaseRowNoise)
    if is_frozen and not isinstance(noise, ScipyNoise):
        _check_frozen(noise, X.shape[1])
        noise = adapt_fitted(noise, X)
    else:
        noise = clone(noise, safe=False)
        inherited = {"bounds": bounds, "n_jobs": n_jobs} if is_ours else {}
        _fill_in(noise, random_state=seed, **inherited)
        # Another library's fit may change its input.
        _fit_weighted(noise, X if is_ours else X.copy(), weights, groups, seed)
        noise = adapt_fitted(noise, X)
        if isinstance(noise, BaseRowNoise) and set(map(type, names)) == {str}:
            noise.feature_names_in_ = np.array(names, dtype=object)
    if not is_scored:
        return noise
    box = Box.from_bounds(bounds, X.shape[1])
    if isinstance(noise, ScipyNoise):
        noise.confine(X, box)
    if isinstance(noise, ScipyNoise | EstimatorNoise) or not isinstance(noise, Stored):
        _check_outside_noise(noise, X, box, seed)
    return noise


def _check_outside_noise(noise: RowNoise, X: Floats, box: Box, seed: int) -> None:
    """Check a noise that was written elsewhere against its own draws."""
    rng = np.random.default_rng([seed, 1])
    check_consistency(
        _name(noise),
        lambda n: draw(noise, (n, len(box.low)), rng),
        lambda X: log_density(noise, X),
        noise_traits(noise).sample_space,
        X,
        box,
        rng,
    )


def _name(noise: RowNoise) -> str:
    if isinstance(noise, ScipyNoise):
        family = getattr(noise.distribution, "dist", None)
        return getattr(family, "name", type(noise.distribution).__name__)
    return type(
        noise.estimator if isinstance(noise, EstimatorNoise) else noise
    ).__name__


def _check_frozen(noise: RowNoise, n_features: int) -> None:
    if isinstance(noise, BaseEstimator):
        check_is_fitted(noise)
    n_fitted = getattr(noise, "n_features_in_", n_features)
    if n_fitted != n_features:
        raise ValueError(
            f"The frozen noise was fitted on {n_fitted} columns, and X has "
            f"{n_features}. Fit it on the same columns."
        )


def _fill_in(noise: RowNoise, **values: object) -> None:
    """Set those of the noise's parameters that are None and have a value here."""
    if isinstance(noise, BaseEstimator):
        unset = [name for name, value in noise.get_params().items() if value is None]
        noise.set_params(**{name: values[name] for name in unset if name in values})


def _fit_weighted(
    noise: RowNoise, X: Floats, weights: Floats, groups: Indices | None, seed: int
) -> None:
    """Call `fit` with what it takes. Resample the rows if it takes no weights."""
    extras = {}
    rows: slice | Indices = slice(None)
    if np.ptp(weights) > 0:
        if has_fit_parameter(noise, "sample_weight"):
            extras["sample_weight"] = weights
        else:
            rng = np.random.default_rng([seed, 2])
            rows = rng.choice(len(X), len(X), p=weights / weights.sum())
    if groups is not None and has_fit_parameter(noise, "groups"):
        extras["groups"] = groups[rows]
    noise.fit(X[rows], **extras)


def draw(noise: RowNoise, shape: tuple[int, int], rng: Rng) -> Floats:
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


def log_density(noise: RowNoise, X: Floats) -> Floats:
    """Return a fitted noise's log-density of rows that are known to be valid."""
    score = (
        noise._log_density if isinstance(noise, BaseRowNoise) else noise.score_samples
    )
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
