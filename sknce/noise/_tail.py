"""A small heavy-tailed component, so that a far row still has a finite log-density."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import betaln

from sknce._tables.statistics import location_scale
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats
from sknce.noise.families import Family, student_family


class HeavyTail(Stored):
    """Independent Student's t columns, to be mixed into a density with `weight`."""

    _schema = Schema(
        "HeavyTail",
        location="d",
        scale="d",
        weight=fields.NUMBER,
        degrees=fields.NUMBER,
    )

    def __init__(self, X: Floats, weights: Floats, weight: float) -> None:
        self.location, self.scale = location_scale(X, weights, robust=True)
        self.weight, self.degrees = weight, 3

    def mix_log_density(self, X: Floats, body: Floats) -> Floats:
        """Return the mixture's log-density, given the body's own."""
        # Halve before subtracting, and square as a logarithm, so that even the largest
        # floats do not overflow.
        with np.errstate(divide="ignore"):
            log_distance = np.log(np.abs(X / 2 - self.location / 2))
        log_scale, nu = np.log(self.scale), self.degrees
        log_peak = -betaln(nu / 2, 0.5) - math.log(nu) / 2
        log_square = 2 * (log_distance - log_scale) + math.log(4 / nu)
        columns = log_peak - (nu + 1) / 2 * np.logaddexp(0, log_square)
        tail = columns.sum(axis=1) - log_scale.sum() + math.log(self.weight)
        return np.logaddexp(tail, body + math.log1p(-self.weight))

    def mix_families(self, body: Family) -> list[Family]:
        """Return the mixture's families, given the body's."""
        tail = student_family(self.location, self.scale, self.degrees)
        return [
            body._replace(log_weights=body.log_weights + math.log1p(-self.weight)),
            tail._replace(log_weights=np.log([self.weight])),
        ]

    def mix_sample(
        self,
        n_samples: int,
        body: Callable[[int], Floats],
        rng: np.random.Generator,
    ) -> Floats:
        """Draw from the mixture in random order, given a sampler of the body."""
        n_tail = rng.binomial(n_samples, self.weight)
        tail = rng.standard_t(self.degrees, (n_tail, len(self.scale)))
        X = np.vstack([body(n_samples - n_tail), tail * self.scale + self.location])
        return X[rng.permutation(n_samples)]
