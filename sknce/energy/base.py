"""The base class of the energies, with a default for all that they may leave out."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sknce._tables.checking import check_columns
from sknce._tables.reading import RawTable
from sknce._tables.space import TableSpace
from sknce._training import Workers
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng
from sknce.energy.monte_carlo.importance import Importance
from sknce.energy.monte_carlo.partition import estimate_partition
from sknce.energy.monte_carlo.sampling import sample
from sknce.energy.monte_carlo.target import Target, score_rows
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Fit, Partition, Sampling


class BaseEnergy(Target, Stored, BaseEstimator):
    """An :class:`Energy` that needs only `train` and `log_score` to be written.

    By default log Z comes from a sum, quadrature or Monte Carlo, and draws come from
    Markov chains unless the states can be listed. Override `log_partition` or `sample`
    where there is a closed form.

    Attributes
    ----------
    space_ : object
        The sample space, which is set before `train` is called.
    n_features_in_ : int
        The number of columns, likewise.
    """

    _schema = Schema(
        None,
        **fields.COLUMNS,
        space_=fields.part(TableSpace, d="d"),
        # The value of each column that was constant in training, and NaN elsewhere.
        constants=fields.array(np.float64, "d").optional().at("_constants"),
    )

    #: The estimator's parameters whose first values a warm start keeps. A change of
    #: one of them is refused.
    kept_by_warm_start: ClassVar[tuple[str, ...]] = ()

    n_features_in_: int

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Fit the parameters to ``problem.X``, going on from `previous` if given."""
        raise NotImplementedError(f"{type(self).__name__} must define train.")

    def log_partition(self, problem: Problem, plan: Plan) -> Partition:
        """Return a value of log Z that does not rely on the learned one."""
        return estimate_partition(self, problem, plan)

    def sample(self, n_samples: int, rng: Rng, sampling: Sampling) -> Floats:
        """Return `n_samples` rows drawn from the density."""
        assert sampling.cover is not None
        sampler = Importance.of(self, sampling.noise, sampling.cover, sampling.workers)
        return sample(sampler, sampling.log_partition, n_samples, sampling.n_steps, rng)

    def energy(self, X: ArrayLike) -> Floats:
        """Return E: the negative log of the unnormalized density.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        energy : ndarray of shape (n_samples,)
            Infinite for a row outside the sample space.
        """
        if not hasattr(self, "space_"):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted. Pass it to "
                "NCEDensityEstimator, fit that, and use its energy_."
            )
        table = self.space_.read(RawTable.of(check_columns(self, X)))
        with Workers() as workers:
            return -score_rows(self, table, workers)

    def can_continue(self, previous: object) -> bool:
        """Tell whether a warm start can go on from the fitted energy `previous`."""
        return type(previous) is type(self)
