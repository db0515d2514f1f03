"""A small share of heavy tail, which gives every finite row a finite log-density."""

import math
from collections.abc import Callable

import numpy as np

from sknce._tables.statistics import location_scale
from sknce._utils.typing import Floats

_DEGREES = 3
_LOG_PEAK = math.log(2 / (math.pi * math.sqrt(_DEGREES)))


class HeavyTail:
    """Independent Student's t columns, to be mixed into a density with `weight`."""

    def __init__(self, X: Floats, weights: Floats, weight: float) -> None:
        self.location, self.scale = location_scale(X, weights)
        self.weight = weight

    def mix_log_density(self, X: Floats, body: Floats) -> Floats:
        """Return the mixture's log-density, given the body's own."""
        # Halving and logarithms keep the largest floats from overflowing.
        with np.errstate(divide="ignore"):
            log_distance = np.log(np.abs(X / 2 - self.location / 2))
        log_scale = np.log(self.scale)
        log_square = 2 * (log_distance - log_scale) + math.log(4 / _DEGREES)
        columns = _LOG_PEAK - (_DEGREES + 1) / 2 * np.logaddexp(0, log_square)
        tail = columns.sum(axis=1) - log_scale.sum() + math.log(self.weight)
        return np.logaddexp(tail, body + math.log1p(-self.weight))

    def mix_sample(
        self,
        n_samples: int,
        body: Callable[[int], Floats],
        rng: np.random.Generator,
    ) -> Floats:
        """Draw from the mixture in random order, given a sampler of the body."""
        n_tail = rng.binomial(n_samples, self.weight)
        tail = rng.standard_t(_DEGREES, (n_tail, len(self.scale)))
        X = np.vstack([body(n_samples - n_tail), tail * self.scale + self.location])
        return X[rng.permutation(n_samples)]
