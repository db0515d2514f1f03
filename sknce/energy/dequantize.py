"""Spreading out data that has no volume, where a density would grow without limit."""

import numpy as np

from sknce._tables.spaces import Box
from sknce._tables.statistics import VARIANCE_FLOOR, location_scale
from sknce._utils.typing import Floats

# How far off a grid, in steps, single precision or a text file may have left a value.
_OFF_GRID = 0.02
_MAX_LEVELS = 16


def grid_step(column: Floats) -> float:
    """Return the spacing of an integer-like or constant column, and otherwise 0.

    A few evenly spaced levels count too, as integers are after a scaler.
    """
    distinct = np.unique(column)
    if len(distinct) == 1:
        return max(1.0, 1e-6 * abs(distinct[0]))
    gaps = np.diff(distinct)
    if (distinct == np.round(distinct)).all() and np.abs(distinct).max() < 2**53:
        return float(np.gcd.reduce(gaps.astype(np.int64)))
    if len(distinct) > min(_MAX_LEVELS, len(column) / 2):
        return 0.0
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    multiples = gaps / step
    is_even = np.abs(multiples - np.round(multiples)).max() < _OFF_GRID
    return float(step) if is_even else 0.0


def dequantize(X: Floats, box: Box, rng: np.random.Generator) -> Floats:
    """Return `X` with each value on a grid drawn anew from its cell within `box`."""
    steps = np.array([grid_step(column) for column in X.T])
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
