"""Spreading out data that has no volume, where a density would grow without limit."""

import numpy as np

from sknce._tables.box import Box
from sknce._tables.grids import integer_step
from sknce._tables.statistics import VARIANCE_FLOOR, location_scale
from sknce._utils.typing import Floats, Mask


def dequantize(X: Floats, may_move: Mask, box: Box, rng: np.random.Generator) -> Floats:
    """Draw each value on a grid anew from its cell, in the columns that `may_move`."""
    steps = may_move * [integer_step(np.unique(column), len(X)) for column in X.T]
    if steps.any():
        X = X.copy()
    for j in np.flatnonzero(steps):
        low = np.maximum(X[:, j] - steps[j] / 2, box.low[j])
        high = np.minimum(X[:, j] + steps[j] / 2, box.high[j])
        X[:, j] = rng.uniform(low, high)
    return X


def thicken(X: Floats, box: Box, rng: np.random.Generator) -> Floats:
    """Return `X` with the least variance in each direction in which it has none."""
    mean, scale = location_scale(X, np.ones(len(X)))
    U = (X - mean) / scale
    variances, directions = np.linalg.eigh(U.T @ U / len(X))
    flat = directions[:, variances < VARIANCE_FLOOR**2]
    if not flat.size:
        return X
    jitter = rng.normal(0, VARIANCE_FLOOR**0.5, (len(X), flat.shape[1])) @ flat.T
    return np.clip(X + jitter * scale, box.low, box.high)
