"""Tables drawn from densities whose parameters and normalizer are known."""

import math

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import ortho_group
from sklearn.utils import Bunch

from sknce._utils.typing import Seed
from sknce._utils.validation import check_int, check_real, make_rng

_MAX_SPINS = 16


def make_ica(
    n_samples: int = 1000, n_features: int = 4, *, random_state: Seed = None
) -> Bunch:
    """Mix independent Laplace sources of unit variance by a random rotation.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_features : int, default=4
        The number of sources and of columns, at least 2.
    random_state : int, RandomState, Generator or None, default=None
        The seed.

    Returns
    -------
    truth : Bunch
        ``data`` of shape (n_samples, n_features); ``components``, the unmixing matrix
        of :class:`~sknce.energy.ICAEnergy`; and ``log_partition``.

    Examples
    --------
    >>> from sknce.datasets import make_ica
    >>> truth = make_ica(100, random_state=0)
    >>> truth.data.shape, round(truth.log_partition, 3)
    ((100, 4), 1.386)
    """
    shape = check_int("n_samples", n_samples), check_int("n_features", n_features, 2)
    rng = make_rng(random_state)
    components = ortho_group.rvs(n_features, random_state=rng)
    return Bunch(
        data=rng.laplace(scale=math.sqrt(0.5), size=shape) @ components,
        components=components,
        log_partition=n_features * math.log(2) / 2,
    )


def make_ising(
    n_samples: int = 1000,
    n_spins: int = 10,
    *,
    strength: float = 0.5,
    random_state: Seed = None,
) -> Bunch:
    """Draw binary vectors exactly from an Ising model with random parameters.

    The log-probability of x is ``coef . T(x) - log_partition``. T is
    ``PolynomialFeatures(2, interaction_only=True, include_bias=False)``: the bits,
    then the products of their pairs.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_spins : int, default=10
        The number of columns, at most 16.
    strength : float, default=0.5
        The standard deviation of the coefficients.
    random_state : int, RandomState, Generator or None, default=None
        The seed.

    Returns
    -------
    truth : Bunch
        ``data`` of zeros and ones, of shape (n_samples, n_spins); ``coef``; and
        ``log_partition``, by enumeration.

    Examples
    --------
    >>> from sknce.datasets import make_ising
    >>> truth = make_ising(100, n_spins=4, random_state=0)
    >>> truth.data.shape, truth.coef.shape
    ((100, 4), (10,))
    """
    check_int("n_samples", n_samples)
    if check_int("n_spins", n_spins) > _MAX_SPINS:
        raise ValueError(
            f"n_spins must be at most {_MAX_SPINS}, got {n_spins}: every state is "
            "enumerated."
        )
    rng = make_rng(random_state)
    states = (np.arange(2**n_spins)[:, None] >> np.arange(n_spins) & 1).astype(float)
    i, j = np.triu_indices(n_spins, 1)
    statistics = np.hstack([states, states[:, i] * states[:, j]])
    coef = rng.normal(0, check_real("strength", strength, 0), statistics.shape[1])
    scores = statistics @ coef
    return Bunch(
        data=rng.choice(states, n_samples, p=softmax(scores)),
        coef=coef,
        log_partition=float(logsumexp(scores)),
    )
