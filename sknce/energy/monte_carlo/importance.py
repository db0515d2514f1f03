"""Weighted draws from an energy, by plain or annealed importance sampling."""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from sknce._tables.space import TableSpace
from sknce._tables.statistics import column_moments
from sknce._training import Workers
from sknce._utils.typing import Floats, Mask, Rng
from sknce.energy.covers.chain import ChainNoise
from sknce.energy.covers.fitting import Cover, StudentCover, fit_close_cover
from sknce.energy.monte_carlo.target import Target, unchecked_scores
from sknce.noise import RowNoise
from sknce.noise.rows import draw, log_density, noise_traits

#: The number of draws that are made at once.
ROUND_SIZE = 4096
# Beyond this many standard deviations, an energy that is not finite has overflowed.
_FAR = 20.0
# Likewise within this many standard deviations of a bound.
_NEAR = 1e-9
_MAX_REFITS = 4


def effective_size(log_weights: Floats) -> float:
    """Return how many independent draws some weighted ones are worth."""
    top = log_weights.max()
    if not np.isfinite(top):
        return 0.0
    weights = np.exp(log_weights - top)
    return float(weights.sum() ** 2 / (weights**2).sum())


def _lean_toward(X: Floats, log_weights: Floats, rng: Rng) -> Floats:
    """Resample draws by as high a power of their weights as keeps a tenth effective."""
    n_possible = np.isfinite(log_weights).sum()
    while effective_size(log_weights) < n_possible / 10:
        log_weights = 0.7 * log_weights
    return rng.choice(X, len(X), p=softmax(log_weights))


def _walls(space: TableSpace) -> list[tuple[int, float, int]]:
    """Return the column, value and inward sign of each finite bound of reals."""
    return [
        (int(j), side[j], sign)
        for side, sign in zip(space.box, (1, -1), strict=True)
        for j in np.flatnonzero(np.isfinite(side) & ~space.is_discrete)
    ]


class Importance(NamedTuple):
    """Importance sampling of an energy.

    The proposal is equal parts of the noise and a cover, or the cover alone.
    """

    energy: Target
    noise: RowNoise | None
    cover: Cover
    workers: Workers

    @classmethod
    def of(
        cls, energy: Target, noise: RowNoise, cover: Cover, workers: Workers
    ) -> Self:
        """Return the sampler. A discrete space's omits a noise that may miss it."""
        is_bits = noise_traits(noise).sample_space == "binary"
        is_usable = is_bits or not energy.space_.is_discrete.any()
        return cls(energy, noise if is_usable else None, cover, workers)

    def is_far(self, X: Floats) -> Mask:
        """Tell which rows are so far from the data that an energy may overflow."""
        if not isinstance(self.cover, StudentCover | ChainNoise):
            return np.zeros(len(X), dtype=bool)
        return self.cover.whitener.squared_distance(X) / X.shape[1] > _FAR**2

    def is_at_bound(self, X: Floats) -> Mask:
        """Tell which rows are so near a real column's bound that an energy may fail."""
        space = self.energy.space_
        is_near = np.zeros(len(X), dtype=bool)
        if isinstance(self.cover, StudentCover | ChainNoise):
            for j, bound, _ in _walls(space):
                is_near |= (
                    np.abs(X[:, j] - bound) < _NEAR * self.cover.whitener.scale[j]
                )
        return is_near

    def log_score(self, X: Floats, is_extreme: Mask | None = None) -> Floats:
        """Return ``-E`` at points of our own choosing, which may be very far out.

        An overflow counts as no density at a point that `is_extreme`, or else is far.
        """
        scores = unchecked_scores(self.energy, X, self.workers)
        broken = ~(scores < np.inf)
        if broken.any():
            is_extreme = self.is_far(X) if is_extreme is None else is_extreme
            scores[broken & is_extreme] = -np.inf
        if np.isnan(scores).any():
            raise ValueError(
                f"{type(self.energy).__name__} is NaN at {X[np.isnan(scores).argmax()]}"
                ", which lies in the sample space. Narrow that with bounds, to where "
                "the energy is defined."
            )
        return scores

    def propose(self, size: int, rng: Rng) -> Floats:
        """Return an even number of draws of the proposal, those of the noise first."""
        if self.noise is None:
            return self.cover.sample(size, rng)
        shape = (size // 2, len(self.energy.space_.columns))
        return np.vstack(
            [draw(self.noise, shape, rng), self.cover.sample(shape[0], rng)]
        )

    def log_proposal(self, X: Floats, log_q: Floats | None = None) -> Floats:
        """Return the proposal's log-density. `log_q` is the noise's, if it is known."""
        if self.noise is None:
            return self.cover.log_density(X)
        log_q = log_density(self.noise, X) if log_q is None else log_q
        return np.logaddexp(log_q, self.cover.log_density(X)) - math.log(2)

    def round(self, rng: Rng, size: int = ROUND_SIZE) -> tuple[Floats, Floats]:
        """Return fresh draws and their log-weights. The weights' mean estimates Z."""
        X, log_q, scores = self.propose(size, rng), None, None
        if self.noise is not None:
            log_q = log_density(self.noise, X)
            scores = self.energy._scores_from_noise(X, self.noise, log_q, self.workers)
        if scores is None:
            scores = self.log_score(X)
        return X, scores - self.log_proposal(X, log_q)

    def anneal(self, rng: Rng, size: int, n_steps: int) -> Floats:
        """Return the log-weights of annealed importance sampling (Neal 2001).

        Each draw takes a Metropolis step under each of `n_steps` densities that lead
        from the proposal to the energy. The weights' mean still estimates Z.
        """
        X = self.propose(size, rng)
        base = self.log_proposal(X)
        ratios = self.log_score(X) - base
        log_weights = np.zeros(len(X))
        # The log-ratios vary most under the proposal, so the first steps are small.
        for before, share in pairwise(np.linspace(0, 1, n_steps + 1) ** 3):
            log_weights += (share - before) * ratios
            moved = self.cover.move(X, rng)
            moved_base = self.log_proposal(moved)
            with np.errstate(invalid="ignore"):  # A step to no density is refused.
                moved_ratios = self.log_score(moved) - moved_base
                loss = base - moved_base + share * (ratios - moved_ratios)
            taken = rng.standard_exponential(len(X)) > loss
            X[taken], base[taken] = moved[taken], moved_base[taken]
            ratios[taken] = moved_ratios[taken]
        return log_weights

    def walk(self, X: Floats, n_steps: int, rng: Rng) -> Floats:
        """Return the rows after `n_steps` Metropolis steps under the energy."""
        X, scores = X.copy(), self.log_score(X)
        for _ in range(n_steps):
            moved = self.cover.move(X, rng)
            moved_scores = self.log_score(moved)
            with np.errstate(invalid="ignore"):  # A step to no density is refused.
                taken = rng.standard_exponential(len(X)) > scores - moved_scores
            X[taken], scores[taken] = moved[taken], moved_scores[taken]
        return X

    def improved(
        self, X: Floats, efficiency: float, wanted: float, rng: Rng
    ) -> tuple[Self, float, int]:
        """Return a sampler with a cover refitted to the energy, if that does better.

        A sampler's efficiency is its effective share of draws, and `efficiency` is this
        one's. The cover is fitted to Markov chains, which start at the rows `X`
        and later at resampled draws. They need not have converged, since the weights
        correct any proposal. The new efficiency and the draws spent follow it.
        """
        best, walker, n_spent = self, self, 0
        points = X[rng.integers(len(X), size=ROUND_SIZE)]
        for _ in range(_MAX_REFITS):
            if efficiency >= wanted:
                break
            points = walker.walk(points, int(np.clip(X.shape[1], 20, 100)), rng)
            cover = fit_close_cover(self.energy.space_, points, rng)
            walker = self._replace(noise=None, cover=cover)
            draws, log_weights = walker.round(rng)
            found = effective_size(log_weights) / ROUND_SIZE
            n_spent += ROUND_SIZE
            if found > efficiency:
                best, efficiency = walker, found
            if found:
                points = _lean_toward(draws, log_weights, rng)
        return best, efficiency, n_spent

    def probes(
        self, X: Floats, rng: Rng, radii: tuple[float, ...] = (1e3, 1e6, 1e12)
    ) -> tuple[Floats, Floats]:
        """Return points with next to no mass if Z is finite, and their log-volumes.

        They lie on rays from the training rows `X`: far beyond what any draw reaches,
        or very near a bound. `radii` and volumes are in standard deviations.
        """
        space, cover = self.energy.space_, self.cover
        if not isinstance(cover, StudentCover | ChainNoise):
            return X[:0], np.empty(0)
        low, high = space.index_bounds()
        d, whitener = X.shape[1], cover.whitener
        # The cover ignores a wild cell, which a fitted density may well reach.
        scale = np.maximum(whitener.scale, column_moments(X)[1])
        X = X[rng.integers(len(X), size=2 * d + 512)]
        random = rng.standard_normal((512, d)) @ whitener.factor
        rays = np.vstack([np.eye(d), -np.eye(d), random])
        rays = np.where(np.isinf(np.where(rays > 0, high, low)), rays, 0)
        lengths = np.linalg.norm(rays, axis=1, keepdims=True)
        is_open = lengths[:, 0] > 0
        starts, rays = X[is_open], rays[is_open] / lengths[is_open]
        groups = [(space.snap(starts + x * rays * scale), x) for x in radii]
        for j, bound, sign in _walls(space):
            near = X[:8].copy()
            near[:, j] = bound + sign * 1e-12 * whitener.scale[j]
            groups.append((near, 1e-12))
        points, volumes = zip(*groups, strict=True)
        return np.vstack(points), np.repeat(np.log(volumes), [*map(len, points)])

    def escapes(self, X: Floats, rng: Rng) -> bool:
        """Tell whether the density at any of `probes` is too high for a finite Z."""
        points, log_volumes = self.probes(X, rng)
        if not len(points):
            return False
        scores = self.log_score(points, self.is_far(points) | (log_volumes < 0))
        peak = self.log_score(X[:: 1 + len(X) // 512]).max()
        return bool((scores + log_volumes).max() > peak + 1)
