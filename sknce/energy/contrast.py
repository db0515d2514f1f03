"""The objectives applied to log-ratios ``s - log q``, and the log Z that they learn."""

import math

import numpy as np
from scipy.optimize import brentq

from sknce._utils.typing import Floats
from sknce.objectives import BinaryNCE, ImportanceSampling, LossGradient, RankingNCE

Objective = BinaryNCE | RankingNCE | ImportanceSampling

# Stands for the log of zero, which the losses' arithmetic would turn into NaN.
_NO_DENSITY = -1e30


def contrast(
    objective: Objective,
    ratios: Floats,
    noise_ratios: Floats,
    offset: float,
    weights: Floats | float,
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
