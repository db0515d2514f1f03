"""A value of log Z that owes nothing to the one that was learned."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import logsumexp

from sknce._tables.spaces import Binary, Box
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats
from sknce.energy.monte_carlo.cover import Cover, StudentCover
from sknce.energy.protocol import Partition
from sknce.noise import RowNoise
from sknce.noise.rows import draw, log_density

if TYPE_CHECKING:
    from sknce.energy.base import BaseEnergy

#: Binary vectors of up to this many bits are enumerated.
MAX_BITS = 18
#: Under this effective sample size an estimate of log Z is not to be trusted.
MIN_EFFECTIVE_SIZE = 100
#: Draws from each of the noise and the cover in one round.
ROUND_SIZE = 2048
# Beyond this many standard deviations, an energy that is not finite has overflowed.
_FAR = 20.0


_DIVERGENT = Partition(math.nan, math.nan, 0.0)


def enumerate_states(energy: "BaseEnergy", workers: Workers) -> Floats | None:
    """Return the log-score of every binary vector, if they are few enough."""
    d = energy.n_features_in_
    if not isinstance(energy.space_, Binary) or d > MAX_BITS:
        return None
    codes = np.arange(2**d)
    return np.concatenate(
        [
            energy.score_rows(Binary.states(codes[span], d), workers)
            for span in blocks(len(codes), 2**14)
        ]
    )


class Importance(NamedTuple):
    """Importance sampling of an energy, half from the noise and half from a cover."""

    energy: "BaseEnergy"
    noise: RowNoise
    cover: Cover
    workers: Workers

    def log_score(self, X: Floats) -> Floats:
        """Return ``-E`` at points of our own choosing, which may be very far out."""
        scores = self.energy._unchecked_scores(X, self.workers)
        broken = ~(scores < np.inf)
        if broken.any() and isinstance(self.cover, StudentCover):
            distances = self.cover.whitener.squared_distance(X) / X.shape[1]
            scores[broken & (distances > _FAR**2)] = -np.inf
        if np.isnan(scores).any():
            raise ValueError(
                f"{type(self.energy).__name__} is NaN at {X[np.isnan(scores).argmax()]}"
                ", which lies in the sample space. Narrow that with bounds, to where "
                "the energy is defined."
            )
        return scores

    def round(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return fresh draws, those of the noise first, and their log-weights."""
        shape = (ROUND_SIZE, self.energy.n_features_in_)
        X = np.vstack([draw(self.noise, shape, rng), self.cover.sample(shape[0], rng)])
        log_q = log_density(self.noise, X)
        scores = self.energy._scores_from_noise(X, self.noise, log_q, self.workers)
        if scores is None:
            scores = self.log_score(X)
        log_proposal = np.logaddexp(log_q, self.cover.log_density(X)) - math.log(2)
        return X, scores - log_proposal


def _summarize(log_weights: Floats) -> Partition:
    """`log_weights` has a row for the noise's draws and a row for the cover's."""
    top = log_weights.max()
    if not np.isfinite(top):
        return _DIVERGENT
    weights = np.exp(log_weights - top)
    mean = weights.mean()
    error = math.sqrt(weights.var(axis=1).mean() / weights.size) / mean
    effective_size = weights.sum() ** 2 / (weights**2).sum()
    return Partition(float(top + math.log(mean)), float(error), float(effective_size))


def _escapes(sampler: Importance, X: Floats, rng: np.random.Generator) -> bool:
    """Tell whether the density falls too slowly on some ray to have a finite integral.

    The rays lead far beyond what any draw reaches.
    """
    box, cover = sampler.energy.space_, sampler.cover
    if not isinstance(box, Box) or not isinstance(cover, StudentCover):
        return False
    d, whitener = X.shape[1], cover.whitener
    X = X[rng.integers(len(X), size=2 * d + 512)]
    random = rng.standard_normal((512, d)) @ whitener.factor
    rays = np.vstack([np.eye(d), -np.eye(d), random])
    rays = np.where(np.isinf(np.where(rays > 0, box.high, box.low)), rays, 0)
    lengths = np.linalg.norm(rays, axis=1, keepdims=True)
    X, rays = X[lengths[:, 0] > 0], (rays / (lengths + 1e-300))[lengths[:, 0] > 0]
    if not len(X):
        return False
    peak = sampler.log_score(X).max()
    return any(
        sampler.log_score(X + radius * rays * whitener.scale).max() + math.log(radius)
        > peak + 1
        for radius in (1e3, 1e6)
    )


def estimate_partition(
    sampler: Importance, X: Floats, max_draws: int, rng: np.random.Generator
) -> Partition:
    """Return log Z: exactly if that is possible, and NaN if Z is infinite."""
    energy = sampler.energy
    exact = energy._exact_log_partition()
    if (
        exact is None
        and (states := enumerate_states(energy, sampler.workers)) is not None
    ):
        exact = logsumexp(states)
    if exact is not None:
        return (
            Partition(float(exact), 0.0, math.inf) if np.isfinite(exact) else _DIVERGENT
        )
    if not energy._is_always_normalizable and _escapes(sampler, X, rng):
        return _DIVERGENT

    # Enough that the error is small beside the sampling error of a score.
    wanted = np.clip(0.2 / math.sqrt(len(X)), 0.002, 0.01)
    log_weights = np.empty((2, 0))
    while True:
        log_weights = np.hstack([log_weights, sampler.round(rng)[1].reshape(2, -1)])
        result = _summarize(log_weights)
        if result.standard_error < wanted or log_weights.size >= max_draws:
            return result
