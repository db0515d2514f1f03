"""What the two ways of fitting an energy are given, and what they return."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from sknce._tables.spaces import Space
from sknce._training import Workers
from sknce._utils.typing import Floats
from sknce.noise.rows import draw, log_density
from sknce.objectives import BinaryNCE, ImportanceSampling, LossGradient

# Stands for the log of zero, which the losses' arithmetic would turn into NaN.
_NO_DENSITY = -1e30


@dataclass
class Problem:
    """Weighted rows, to be told from `k` draws each of a fitted noise."""

    X: Floats
    weights: Floats
    #: Each row's number in the user's table, for messages.
    row_numbers: NDArray[np.intp]
    space: Space
    k: int
    objective: Any
    rng: np.random.Generator
    workers: Workers
    noise: Any = None

    def draw(
        self, n_rows: int, may_miss: bool = False
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return `k` draws for each of `n_rows`, and which are in the sample space.

        The model's density is zero at the others. They are replaced by a training
        row, so that no energy is evaluated outside its space.
        """
        draws = draw(self.noise, (n_rows * self.k, self.X.shape[1]), self.rng)
        inside = self.space.contains(draws)
        if not may_miss and not inside.any():
            raise ValueError(
                f"None of {len(draws)} draws of the noise lies within bounds. Use "
                "noise='auto' or noise='uniform', which follow the bounds."
            )
        return np.where(inside[:, None], draws, self.X[0]), inside

    def checked_log_q(self) -> Floats:
        """Return the noise's log-density at the rows; raise if it is not finite."""
        log_q = log_density(self.noise, self.X)
        if not np.isfinite(log_q).all():
            i = int(np.isfinite(log_q).argmin())
            raise ValueError(
                f"The noise's density is {'zero' if log_q[i] < 0 else 'infinite'} at "
                f"row {self.row_numbers[i]} of X, {self.X[i]}. It must be positive and "
                "finite wherever the data is: use a wider noise, or noise='auto'."
            )
        return log_q


@dataclass
class Fit:
    """The outcome of training, apart from the energy itself."""

    log_partition: float
    loss_curve: list[float]
    validation_scores: list[float] | None = None
    standard_errors: dict[str, Any] | None = None


def contrast(
    objective: Any,
    ratios: Any,
    noise_ratios: Any,
    offset: float,
    weights: Any,
) -> LossGradient:
    """Apply an objective to the log-ratios ``s - log q`` of rows and of their draws.

    A draw's log-ratio is minus infinity where the model has no density.
    """
    noise_ratios = noise_ratios.reshape(len(ratios), -1)
    if isinstance(objective, ImportanceSampling):
        # A row whose draws all miss would estimate Z as zero.
        weights = weights * (noise_ratios.max(axis=1) != -np.inf)
    return objective.loss_gradient(
        ratios,
        np.maximum(noise_ratios, _NO_DENSITY),
        0.0,
        0.0,
        log_partition=offset,
        sample_weight=weights,
    )


def best_offset(ratios: Floats, noise_ratios: Floats, weights: Floats) -> float:
    """Return the log Z that minimizes the binary loss of given log-ratios."""

    def slope(offset: float) -> float:
        result = contrast(BinaryNCE(), ratios, noise_ratios, offset, weights)
        return float(result.d_log_partition.sum())

    centre, reach = float(np.median(ratios)), 1.0
    while not slope(centre - reach) <= 0 <= slope(centre + reach):
        reach *= 16
        if reach > -_NO_DENSITY:
            return centre if math.isfinite(centre) else 0.0
    return brentq(slope, centre - reach, centre + reach, xtol=1e-8, disp=False)
