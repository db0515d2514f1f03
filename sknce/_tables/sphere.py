"""The vectors of length one, whose densities are with respect to surface area."""

import math

import numpy as np

from sknce._utils.typing import Floats, Mask

#: How far from 1 the length of a unit vector may be, to allow for rounded files.
UNIT_TOLERANCE = 1e-3


def contains(X: Floats) -> Mask:
    """Tell which rows have length one."""
    with np.errstate(over="ignore"):
        return np.abs(np.linalg.norm(X, axis=1) - 1) <= UNIT_TOLERANCE


def check(X: Floats) -> None:
    """Raise unless all rows have length one."""
    if X.shape[1] < 2:
        raise ValueError(
            "SphereNoise needs at least 2 columns, got n_features=1. "
            "Give an angle as its cosine and sine."
        )
    if not (inside := contains(X)).all():
        i = int(inside.argmin())
        raise ValueError(
            f"SphereNoise needs unit vectors, and row {i} of X has length "
            f"{np.hypot.reduce(X[i]):.6g}. Scale the rows first, as "
            "sklearn.preprocessing.Normalizer does."
        )


def log_area(n_features: int) -> float:
    """Return the log of the sphere's area."""
    half = n_features / 2
    return math.log(2) + half * math.log(math.pi) - math.lgamma(half)


def project(X: Floats) -> Floats:
    """Return the rows scaled to length one."""
    return X / np.linalg.norm(X, axis=1, keepdims=True)
