"""Pairs and sequences whose hidden structure is known."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from sknce._utils.typing import Seed
from sknce._utils.validation import check_int, check_real, make_rng


def make_correlated_gaussians(
    n_samples: int = 1000,
    n_features: int = 20,
    *,
    information: float = 2.0,
    random_state: Seed = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Draw two standard normal tables with a given mutual information.

    Column j of X is correlated with column j of y, and with no other. All these pairs
    have the same correlation, ``sqrt(1 - exp(-2 information / n_features))``.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_features : int, default=20
        The number of columns on each side.
    information : float, default=2.0
        The mutual information between a row of X and its row of y, in nats.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draws.

    Returns
    -------
    X, y : ndarray of shape (n_samples, n_features)
        The two sides.

    Examples
    --------
    >>> from sknce.datasets import make_correlated_gaussians
    >>> X, y = make_correlated_gaussians(100, 3, information=1.0, random_state=0)
    >>> X.shape, y.shape
    ((100, 3), (100, 3))
    """
    shape = check_int("n_samples", n_samples), check_int("n_features", n_features)
    unshared = math.exp(-2 * check_real("information", information, 0) / n_features)
    X, noise = make_rng(random_state).standard_normal((2, *shape))
    return X, math.sqrt(1 - unshared) * X + math.sqrt(unshared) * noise


def make_slow_sequence(
    n_samples: int = 5000,
    n_features: int = 20,
    *,
    n_states: int = 2,
    time_scale: float = 30.0,
    noise: float = 3.0,
    random_state: Seed = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Draw a sequence in which a slow hidden state lies under loud, fast noise.

    Each state is a standard normal autoregression. A row is a random linear map of the
    states, plus noise that is new at every step: a loud part that fills half of all
    directions, and a part as strong as the signal in each column.

    Parameters
    ----------
    n_samples : int, default=5000
        The number of steps.
    n_features : int, default=20
        The number of observed columns.
    n_states : int, default=2
        The number of hidden columns.
    time_scale : float, default=30.0
        The number of steps in which a state's autocorrelation falls to 1/e.
    noise : float, default=3.0
        The size of the loud noise, relative to the signal.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draws.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The observed rows, in order of time.
    states : ndarray of shape (n_samples, n_states)
        The hidden state at each step.

    Examples
    --------
    >>> from sknce.datasets import make_slow_sequence
    >>> X, states = make_slow_sequence(100, random_state=0)
    >>> X.shape, states.shape
    ((100, 20), (100, 2))
    """
    shape = check_int("n_samples", n_samples), check_int("n_features", n_features)
    keep = math.exp(-1 / check_real("time_scale", time_scale, 0, closed="neither"))
    noise = check_real("noise", noise, 0)
    rng = make_rng(random_state)

    def mixed(sources: NDArray[np.float64]) -> NDArray[np.float64]:
        n_sources = sources.shape[1]
        return sources @ rng.standard_normal((n_sources, n_features)) / n_sources**0.5

    shocks = rng.standard_normal((n_samples, check_int("n_states", n_states)))
    shocks[1:] *= math.sqrt(1 - keep**2)
    states = lfilter([1], [1, -keep], shocks, axis=0)
    loud = mixed(rng.standard_normal((n_samples, max(1, n_features // 2))))
    return mixed(states) + noise * loud + rng.standard_normal(shape), states
