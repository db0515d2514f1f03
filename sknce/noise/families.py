"""A noise in the one form from which any column's conditional distribution follows.

That form is a list of families. A family is a mixture of Gaussians, after an increasing
map of each column. Independent columns of any distribution are a family too: a standard
normal, after the map to normal scores.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, log_ndtr, ndtr, ndtri, stdtr, stdtrit

from sknce._utils.typing import Floats

_LOG_ROOT_TAU = math.log(math.tau) / 2
# No double is this many standard deviations out, by its probability.
_FARTHEST_SCORE = 38.0
# Beyond this, the square of a standardized value could overflow.
_OUT_OF_REACH = 1e50


class Family(NamedTuple):
    """Gaussians with these weights, means and Cholesky factors, on mapped columns."""

    log_weights: Floats
    means: Floats
    factors: Floats
    #: Maps a column's number and its values to mapped values and the map's log-slope.
    forward: Callable[[int, Floats], tuple[Floats, Floats]]
    #: Maps a column's number and mapped values back.
    inverse: Callable[[int, Floats], Floats]


def log_normal_density(z: Floats) -> Floats:
    """Return the standard normal log-density."""
    return -0.5 * z * z - _LOG_ROOT_TAU


def log_normal_mass(a: Floats, b: Floats) -> Floats:
    """Return the log of the standard normal probability between `a` and `b`."""
    # The lower tail is the accurate one, so mirror intervals that lie above zero.
    a, b = np.minimum(a, -b), np.minimum(b, -a)
    below_b = log_ndtr(b)
    with np.errstate(divide="ignore", invalid="ignore"):
        return below_b + np.log(-np.expm1(np.fmin(log_ndtr(a) - below_b, 0)))


def standardize(x: Floats, location: Floats | float, scale: Floats | float) -> Floats:
    """Return standardized values that stay finite when they are squared."""
    with np.errstate(over="ignore"):
        return np.clip((x - location) / scale, -_OUT_OF_REACH, _OUT_OF_REACH)


def gaussian_family(location: Floats, scale: Floats, factor: Floats) -> Family:
    """Return the Gaussian whose standardized columns have covariance ``F @ F.T``."""

    def forward(j: int, x: Floats) -> tuple[Floats, Floats]:
        log_slope = np.full(x.shape, -math.log(scale[j]))
        return standardize(x, location[j], scale[j]), log_slope

    def inverse(j: int, z: Floats) -> Floats:
        return z * scale[j] + location[j]

    means = np.zeros((1, len(scale)))
    return Family(np.zeros(1), means, factor[None], forward, inverse)


def student_family(location: Floats, scale: Floats, degrees: float) -> Family:
    """Return independent columns of Student's t distribution."""
    log_peak = -betaln(degrees / 2, 0.5) - math.log(degrees) / 2

    def forward(j: int, x: Floats) -> tuple[Floats, Floats]:
        t = standardize(x, location[j], scale[j])
        z = np.copysign(ndtri(stdtr(degrees, -np.abs(t))), t)
        log_density = log_peak - (degrees + 1) / 2 * np.log1p(t * t / degrees)
        return _normal_scores(z, log_density - math.log(scale[j]))

    def inverse(j: int, z: Floats) -> Floats:
        t = np.copysign(stdtrit(degrees, ndtr(-np.abs(z))), z)
        return t * scale[j] + location[j]

    return gaussian_family(location, scale, np.eye(len(scale)))._replace(
        forward=forward, inverse=inverse
    )


def uniform_family(low: Floats, high: Floats) -> Family:
    """Return the uniform distribution over a box."""
    width = high - low

    def forward(j: int, x: Floats) -> tuple[Floats, Floats]:
        share = standardize(x, low[j], width[j])
        is_inside = (share >= 0) & (share <= 1)
        log_density = np.where(is_inside, -math.log(width[j]), -np.inf)
        return _normal_scores(ndtri(np.clip(share, 0, 1)), log_density)

    def inverse(j: int, z: Floats) -> Floats:
        return ndtr(z) * width[j] + low[j]

    return gaussian_family(low, width, np.eye(len(low)))._replace(
        forward=forward, inverse=inverse
    )


def _normal_scores(z: Floats, log_density: Floats) -> tuple[Floats, Floats]:
    """Return finite scores, and the log-slope under which they have that density."""
    z = np.clip(z, -_FARTHEST_SCORE, _FARTHEST_SCORE)
    return z, log_density - log_normal_density(z)
