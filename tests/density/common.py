import numpy as np
from sklearn.preprocessing import FunctionTransformer

from sknce import NCEDensityEstimator
from sknce.energy import ExponentialFamily, MLPEnergy


def small(**params):
    """A network estimator that fits in a moment."""
    defaults = {"random_state": 0, "max_partition_samples": 20_000}
    return NCEDensityEstimator(MLPEnergy((24, 24)), **defaults | params)


def parametric(energy, **params):
    defaults = {"noise": "gaussian", "random_state": 0, "max_partition_samples": 40_000}
    return NCEDensityEstimator(energy, **defaults | params)


def family(statistics, **params):
    """An estimator of the exponential family with these statistics."""
    energy = ExponentialFamily(FunctionTransformer(statistics))
    return NCEDensityEstimator(energy, random_state=0, **params)


def ising_chain(n_rows, n_spins, coupling, rng):
    """Draw an open chain of spins -1 and 1 exactly."""
    agree = rng.random((n_rows, n_spins)) < 1 / (1 + np.exp(-2 * coupling))
    agree[:, 0] = rng.random(n_rows) < 0.5
    return np.where(agree, 1, -1).cumprod(axis=1)


def grid(low, high, n=120):
    """Return the midpoints of a square grid, and the area of a cell."""
    edges = np.linspace(low, high, n + 1)
    axis = (edges[1:] + edges[:-1]) / 2
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    return points, ((high - low) / n) ** 2


def finite_differences(function, x, step=1e-6):
    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(function(x + move) - function(x - move)) / (2 * step) for move in moves]
    return np.array(slopes)
