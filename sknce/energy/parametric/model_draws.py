"""Draws from the current model, with its log Z, so that it can be its own noise."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sknce._training import blocks
from sknce._utils.typing import Floats, Rng
from sknce.energy.monte_carlo.grid import enumerate_states
from sknce.energy.monte_carlo.importance import ROUND_SIZE, Importance, effective_size
from sknce.energy.monte_carlo.partition import summarize
from sknce.energy.monte_carlo.sampling import reject
from sknce.energy.protocol import Partition

# The effective shares of proposals under which the proposal is refitted, and given up.
_REFIT_BELOW = 0.15
_GIVE_UP_BELOW = 0.01
# Resampling from this many effective proposals for each draw repeats few of them.
_SURPLUS = 1.5
_DRAWS_AT_ONCE = 8192


class ModelDraws(NamedTuple):
    """Nearly independent draws from an energy, and its log Z."""

    X: Floats
    partition: Partition


class ModelSampler:
    """Draws from an energy whose parameters change between calls."""

    def __init__(self, sampler: Importance, X: Floats, rng: Rng) -> None:
        self.sampler, self.X, self.rng = sampler, X, rng

    def diverges(self) -> bool:
        """Tell whether Z is infinite."""
        exact = self.sampler.energy._exact_log_partition()
        if exact is not None:
            return not math.isfinite(exact)
        return self.sampler.escapes(self.X, self.rng)

    def draw(self, n_draws: int) -> ModelDraws | None:
        """Return draws, or None if Z is infinite or no proposal is close enough."""
        if self.diverges():
            return None
        if (states := enumerate_states(self.sampler)) is not None:
            if not math.isfinite(states.log_partition):
                return None
            X = states.sample(n_draws, self.rng)
            return ModelDraws(X, Partition(states.log_partition, states.error))
        return self._by_rejection(n_draws) or self._by_resampling(n_draws)

    def _by_rejection(self, n_draws: int) -> ModelDraws | None:
        energy, workers = self.sampler.energy, self.sampler.workers
        if (exact := energy._exact_sampler()) is None:
            return None
        (propose, log_envelope), space = exact, energy.space_
        acceptance, error = 1.0, 0.0
        if not space.is_all_reals:
            trials = (propose(ROUND_SIZE, self.rng) for _ in range(32))
            n_kept = sum(int(space.contains(X).sum()) for X in trials)
            acceptance = n_kept / (32 * ROUND_SIZE)
            if acceptance < _REFIT_BELOW / 4:
                return None
            error = math.sqrt((1 - acceptance) / n_kept)
        X = reject(propose, space, acceptance, n_draws, self.rng, workers)
        return ModelDraws(X, Partition(log_envelope + math.log(acceptance), error))

    def _by_resampling(self, n_draws: int) -> ModelDraws | None:
        rng = self.rng
        pool = [self.sampler.round(rng)]
        efficiency = effective_size(pool[0][1]) / ROUND_SIZE
        if efficiency < _REFIT_BELOW:
            pool = []
            self.sampler, efficiency, _ = self.sampler.improved(
                self.X, efficiency, _REFIT_BELOW, rng
            )
        if efficiency < _GIVE_UP_BELOW:
            return None
        parts, all_log_weights = [], []
        for span in blocks(n_draws, _DRAWS_AT_ONCE):
            size, log_weights = span.stop - span.start, np.array([-np.inf])
            while effective_size(log_weights) < _SURPLUS * size:
                if len(pool) * ROUND_SIZE * _GIVE_UP_BELOW > _SURPLUS * size:
                    return None
                pool.append(self.sampler.round(rng))
                log_weights = np.concatenate([each[1] for each in pool])
            # Evenly spaced picks repeat no proposal that has under one draw's weight.
            spots = (rng.random() + np.arange(size)) / size
            ends = np.cumsum(softmax(log_weights))
            picks = np.searchsorted(ends, spots * ends[-1])
            parts.append(np.vstack([each[0] for each in pool])[rng.permutation(picks)])
            all_log_weights += [each[1].reshape(2, -1) for each in pool]
            pool = []
        return ModelDraws(np.vstack(parts), summarize(np.hstack(all_log_weights)))
