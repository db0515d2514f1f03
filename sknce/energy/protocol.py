"""What the density estimator asks of an energy, and what it gets back."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self, runtime_checkable

from sknce._training import Workers
from sknce._utils.typing import Floats, Rng
from sknce.energy.covers.fitting import Cover
from sknce.energy.problem import Plan, Problem
from sknce.noise import RowNoise


@dataclass
class Fit:
    """What :meth:`Energy.train` returns."""

    #: The learned log Z. It is ignored if the objective does not learn it.
    log_partition: float
    #: The mean training loss of each epoch or iteration.
    loss_curve: list[float]
    #: A held-out score for each of them, or None if no rows were held out.
    validation_scores: list[float] | None = None
    #: More fitted attributes for the estimator, by name, such as ``standard_errors_``.
    attributes: dict[str, object] = field(default_factory=dict)
    #: The problem as it was solved, if the energy used other rows or another noise.
    #: See :meth:`Problem.using`.
    problem: Problem | None = None


class Partition(NamedTuple):
    """What :meth:`Energy.log_partition` returns. ``Partition(value)`` is exact."""

    #: log Z, or NaN if Z is infinite.
    log_value: float
    #: The standard error of that value.
    standard_error: float = 0.0
    #: The effective number of draws behind it. Under 100, ``score`` is NaN.
    effective_size: float = float("inf")
    #: A proposal that was refitted to the energy on the way, for sampling to use.
    cover: Cover | None = None


class Sampling(NamedTuple):
    """What the estimator passes to :meth:`Energy.sample`, for those that need it."""

    #: The fitted noise.
    noise: RowNoise
    #: A heavy-tailed fit to the data, or None if the energy is no `BaseEnergy`.
    cover: Cover | None
    #: The independent value of log Z.
    log_partition: float
    #: The length of each Markov chain, if the draws come from chains.
    n_steps: int
    #: The threads.
    workers: Workers


@runtime_checkable
class Energy(Protocol):
    """An unnormalized density that trains itself.

    :class:`~sknce.NCEDensityEstimator` accepts any object with these four methods. It
    copies the object, and calls `train` and then `log_partition` on the copy.
    :class:`BaseEnergy` supplies the last two methods. See :ref:`extending`.
    """

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Fit the parameters to ``problem.X``.

        Under ``warm_start``, `previous` is the energy of the last fit, which must be
        left as it is. Otherwise it is None.
        """

    def log_score(self, X: Floats) -> Floats:
        """Return ``-E`` for each of some float64 rows of the sample space."""

    def log_partition(self, problem: Problem, plan: Plan) -> Partition:
        """Return a value of log Z that does not rely on the learned one."""

    def sample(self, n_samples: int, rng: Rng, sampling: Sampling) -> Floats:
        """Return `n_samples` rows drawn from the density."""
