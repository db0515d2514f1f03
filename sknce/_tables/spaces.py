"""The sample spaces of a density: a box of reals, binary vectors or unit vectors."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats

#: How far from 1 the length of a unit vector may be, to allow for rounded files.
UNIT_TOLERANCE = 1e-3


def _label(column: int, names: Any) -> str:
    return repr(int(column) if names is None else names[column])


class Box(Stored):
    """The reals from `low` to `high`, which may be infinite, in each column."""

    _schema = Schema("BoxSpace", low="d", high="d")

    def __init__(self, low: Floats, high: Floats) -> None:
        self.low, self.high = low, high

    @classmethod
    def from_bounds(cls, bounds: Any, n_features: int) -> Self:
        """Return the box that the parameter `bounds` describes."""
        try:
            low, high = (
                np.broadcast_to(np.asarray(side, dtype=np.float64), n_features).copy()
                for side in ((-np.inf, np.inf) if bounds is None else bounds)
            )
        except (TypeError, ValueError):
            raise ValueError(
                "bounds must be (low, high), each a number or one number for each of "
                f"the {n_features} columns, got {bounds!r}."
            ) from None
        if not (low < high).all():
            j = int(np.argmin(low < high))
            raise ValueError(
                f"bounds must have low below high, got {low[j]} and {high[j]} for "
                f"column {j}. Use -np.inf or np.inf for an open side."
            )
        return cls(low, high)

    @property
    def is_unbounded(self) -> bool:
        """Whether the box is all of the reals."""
        return bool(np.isinf(self.low).all() and np.isinf(self.high).all())

    def contains(self, X: Floats) -> NDArray[np.bool_]:
        """Tell which rows lie in the space."""
        return np.all((self.low <= X) & (self.high >= X), axis=1)

    def check(self, X: Floats, names: Any = None) -> None:
        """Raise if a row lies outside the space."""
        outside = (self.low > X) | (self.high < X)
        if outside.any():
            i, j = divmod(int(outside.argmax()), X.shape[1])
            raise ValueError(
                f"X is {X[i, j]} at row {i}, column {_label(j, names)}, outside the "
                f"bounds ({self.low[j]}, {self.high[j]}). Widen bounds or drop the row."
            )


class Binary(Stored):
    """Vectors of zeros and ones."""

    _schema = Schema("BinarySpace")

    def contains(self, X: Floats) -> NDArray[np.bool_]:
        """Tell which rows lie in the space."""
        return ((X == 0) | (X == 1)).all(axis=1)

    def check(self, X: Floats, names: Any = None) -> None:
        """Raise if a row lies outside the space."""
        outside = (X != 0) & (X != 1)
        if outside.any():
            i, j = divmod(int(outside.argmax()), X.shape[1])
            raise ValueError(
                f"BernoulliNoise needs binary data, and X is {X[i, j]} at row {i}, "
                f"column {_label(j, names)}. Code values as 0 and 1, as (X + 1) / 2 "
                "does for spins, or use a continuous noise."
            )

    @staticmethod
    def states(codes: NDArray[np.integer[Any]], n_features: int) -> Floats:
        """Return the vectors whose bits spell the integers `codes`."""
        return ((codes[:, None] >> np.arange(n_features)) & 1).astype(np.float64)


class Sphere(Stored):
    """Vectors of length one. Densities are with respect to surface area."""

    _schema = Schema("SphereSpace")

    def contains(self, X: Floats) -> NDArray[np.bool_]:
        """Tell which rows lie in the space."""
        with np.errstate(over="ignore"):
            return np.abs(np.linalg.norm(X, axis=1) - 1) <= UNIT_TOLERANCE

    def check(self, X: Floats, names: Any = None) -> None:
        """Raise if a row lies outside the space."""
        if X.shape[1] < 2:
            raise ValueError(
                "SphereNoise needs at least 2 columns, got n_features=1. "
                "Give an angle as its cosine and sine."
            )
        inside = self.contains(X)
        if not inside.all():
            i = int(inside.argmin())
            raise ValueError(
                f"SphereNoise needs unit vectors, and row {i} of X has length "
                f"{np.hypot.reduce(X[i]):.6g}. Scale the rows first, as "
                "sklearn.preprocessing.Normalizer does."
            )

    @staticmethod
    def log_area(n_features: int) -> float:
        """Return the log of the sphere's area."""
        half = n_features / 2
        return math.log(2) + half * math.log(math.pi) - math.lgamma(half)

    @staticmethod
    def project(X: Floats) -> Floats:
        """Return the rows scaled to length one."""
        return X / np.linalg.norm(X, axis=1, keepdims=True)
