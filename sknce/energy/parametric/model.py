"""What a parametric energy offers the solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._tables.space import TableSpace
from sknce._utils.typing import Floats, Rng, Table
from sknce.energy.problem import NoiseSample

#: An energy's fitted attributes, without their underscore, and "log_partition".
Report = dict[str, Floats | float]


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
    #: Whether `log_partition` works in this sample space.
    has_closed_form = False
    #: Whether the log-score is linear in `theta`, and so has no second derivative.
    is_linear = False
    #: Whether `confine` may succeed.
    can_confine = False
    #: How many evaluations of the log-score one call of `gradient` is worth.
    gradient_cost = 1
    #: The most parameters for which the solver may ask for whole Jacobians.
    max_dense = 600
    #: The number of directions of `theta` that are known to leave the density as it is.
    n_confounded = 0

    def encode(self, X: Floats) -> Table:
        """Return rows in the form `U` that the other methods take."""
        return X

    @abstractmethod
    def log_score(self, theta: Floats, U: Table) -> Floats:
        """Return the log-score of each row."""

    @abstractmethod
    def jacobian(self, theta: Floats, U: Table) -> Floats:
        """Return the derivative of each row's log-score by `theta`."""

    def gradient(self, theta: Floats, U: Table, factors: Floats) -> Floats:
        """Return the Jacobian's rows, multiplied by `factors` and summed."""
        return factors @ self.jacobian(theta, U)

    def pull(self, theta: Floats, U: Table, factors: Floats) -> Floats:
        """Return `gradient`, without the rows of factor zero: they may have none."""
        if not (used := factors != 0).any():
            return 0 * theta
        return self.gradient(theta, U if used.all() else U[used], factors[used])

    def squares(self, theta: Floats, U: Table, factors: Floats) -> Floats:
        """Return the squares of the Jacobian's rows, times `factors`, summed."""
        jacobian = np.nan_to_num(self.jacobian(theta, U), posinf=0.0, neginf=0.0)
        return np.einsum("i,ij,ij->j", factors, jacobian, jacobian)

    def log_partition(self, theta: Floats) -> tuple[float, Floats]:
        """Return the log of the integral of ``exp(log_score)``, and its gradient."""
        raise NotImplementedError

    def information(self, theta: Floats) -> Floats | None:
        """Return the second moments of the Jacobian with -1 appended, if known."""
        return None

    def confine(self, points: Floats, log_volumes: Floats) -> bool:
        """Let `penalty` keep the mass off some points, and tell whether it can."""
        return False

    def penalty(self, theta: Floats) -> tuple[float, Floats | float]:
        """Return a term of the loss that keeps `theta` valid, and its gradient."""
        return 0.0, 0.0

    @abstractmethod
    def report(self, theta: Floats, offset: float) -> Report:
        """Return the energy's attributes and "log_partition", in the input's units.

        The log-score minus `offset` is the normalized log-density.
        """

    @abstractmethod
    def resume(self, previous: Mapping[str, Floats]) -> Floats:
        """Return the `theta` of an earlier fit's attributes, named as in a report."""
