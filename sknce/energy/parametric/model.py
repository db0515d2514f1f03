"""What a parametric energy offers the solver."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from sknce._utils.typing import Floats


class Training(NamedTuple):
    """What a parametric energy may look at to set up its model."""

    X: Floats
    weights: Floats
    #: The noise's log-density at `X`.
    log_q: Floats
    #: The noise draws that lie in the sample space.
    draws: Floats
    feature_names: Any
    is_penalized: bool
    rng: np.random.Generator


class Model(ABC):
    """An energy's log-score as a function of a vector `theta`, for the solver.

    The log-score may differ from ``-E`` by a term that depends on `theta` alone.
    """

    #: Where the solver starts.
    start: Floats
    #: The weight of each entry's absolute value in the penalty.
    l1: Floats | None = None

    def encode(self, X: Floats) -> Floats:
        """Return rows in the form `U` that the other methods take."""
        return X

    @abstractmethod
    def log_score(self, theta: Floats, U: Floats) -> Floats:
        """Return the log-score of each row."""

    @abstractmethod
    def jacobian(self, theta: Floats, U: Floats) -> Floats:
        """Return the derivative of each row's log-score by `theta`."""

    def gradient(self, theta: Floats, U: Floats, factors: Floats) -> Floats:
        """Return the Jacobian's rows, multiplied by `factors` and summed."""
        return factors @ self.jacobian(theta, U)

    @abstractmethod
    def report(self, theta: Floats, offset: float) -> dict[str, Any]:
        """Return the energy's attributes and "log_partition", in the input's units.

        The log-score minus `offset` is the normalized log-density.
        """

    @abstractmethod
    def resume(self, previous: Any) -> Floats:
        """Return the `theta` of a fitted energy of the same class."""
