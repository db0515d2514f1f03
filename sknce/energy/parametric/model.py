"""What a parametric energy offers the solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._tables.space import TableSpace
from sknce._utils.typing import Floats, Rng
from sknce.energy.problem import NoiseSample

#: A model's encoded rows: an array, or a CSR matrix.
Encoded = Any
#: An energy's fitted attributes, without their underscore, and "log_partition".
Report = dict[str, Any]


class Training(NamedTuple):
    """What a parametric energy may look at to set up its model."""

    X: Floats
    weights: Floats
    space: TableSpace
    #: Returns the noise's draws and log-densities, which are made on the first call.
    noise_sample: Callable[[], NoiseSample]
    feature_names: NDArray[np.object_] | None
    is_penalized: bool
    rng: Rng


class Model(ABC):
    """An energy's log-score as a function of a vector `theta`, for the solver.

    The log-score may differ from ``-E`` by a term that depends on `theta` alone.
    """

    #: Where the solver starts.
    start: Floats
    #: The weight of each entry's absolute value in the penalty.
    l1: Floats | None = None
    #: Whether the start is near enough to the fit to serve as its first noise.
    starts_close = False
    #: Whether the log-score is linear in `theta`, and so has no second derivative.
    is_linear = False
    #: How many evaluations of the log-score one call of `gradient` is worth.
    gradient_cost = 1
    #: The most parameters for which the solver may ask for whole Jacobians.
    max_dense = 600
    #: The number of directions of `theta` that are known to leave the density as it is.
    n_confounded = 0

    def encode(self, X: Floats) -> Encoded:
        """Return rows in the form `U` that the other methods take."""
        return X

    @abstractmethod
    def log_score(self, theta: Floats, U: Encoded) -> Floats:
        """Return the log-score of each row."""

    @abstractmethod
    def jacobian(self, theta: Floats, U: Encoded) -> Floats:
        """Return the derivative of each row's log-score by `theta`."""

    def gradient(self, theta: Floats, U: Encoded, factors: Floats) -> Floats:
        """Return the Jacobian's rows, multiplied by `factors` and summed."""
        return factors @ self.jacobian(theta, U)

    def squares(self, theta: Floats, U: Encoded, factors: Floats) -> Floats:
        """Return the squares of the Jacobian's rows, times `factors`, summed."""
        jacobian = np.nan_to_num(self.jacobian(theta, U), posinf=0.0, neginf=0.0)
        return np.einsum("i,ij,ij->j", factors, jacobian, jacobian)

    def can_match_draws(self, space: TableSpace) -> bool:
        """Tell whether `match_draws` works in this sample space."""
        return False

    def match_draws(self, theta: Floats, X: Floats, weights: Floats) -> Floats:
        """Return the model's draws, moved so that their mean Jacobian is exact."""
        raise NotImplementedError

    @abstractmethod
    def report(self, theta: Floats, offset: float) -> Report:
        """Return the energy's attributes and "log_partition", in the input's units.

        The log-score minus `offset` is the normalized log-density.
        """

    @abstractmethod
    def resume(self, previous: Any) -> Floats:
        """Return the `theta` of a fitted energy of the same class."""
