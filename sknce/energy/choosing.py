"""From the estimator's `energy` parameter to an energy that is ready to train."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Rng
from sknce._utils.validation import check_option
from sknce.energy.autoregressive import AutoregressiveEnergy
from sknce.energy.autoregressive.noise import has_conditionals
from sknce.energy.base import BaseEnergy
from sknce.energy.mlp import MLPEnergy
from sknce.energy.parametric.gaussian import GaussianEnergy
from sknce.energy.parametric.ica import ICAEnergy
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Energy, Fit, Partition, Sampling
from sknce.noise.rows import resolve_noise

_BY_NAME = {
    "autoregressive": AutoregressiveEnergy,
    "mlp": MLPEnergy,
    "gaussian": GaussianEnergy,
    "ica": ICAEnergy,
}


class WrappedEnergy(BaseEnergy):
    """A user's object with the methods of `Energy`, whose attributes it shows."""

    _schema = Schema("WrappedEnergy", pickle_only=True)

    needs_cover = False

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "wrapped":
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.wrapped, name)

    def can_continue(self, previous: BaseEnergy) -> bool:
        """Tell whether `previous` wraps an object of the same class."""
        return type(getattr(previous, "wrapped", None)) is type(self.wrapped)

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Train the wrapped object."""
        return self.wrapped.train(problem, plan, previous and previous.wrapped)

    def log_score(self, X: Floats) -> Floats:
        """Return the wrapped object's log-scores."""
        return self.wrapped.log_score(X)

    def log_partition(self, problem: Problem, plan: Plan) -> Partition:
        """Return the wrapped object's log Z."""
        return self.wrapped.log_partition(problem, plan)

    def sample(self, n_samples: int, rng: Rng, sampling: Sampling) -> Floats:
        """Return the wrapped object's draws."""
        return np.asarray(self.wrapped.sample(n_samples, rng, sampling))


def make_energy(energy: Any, noise: Any, previous: object = None) -> BaseEnergy:
    """Return a copy of `energy`, which is unfitted unless `energy` is frozen.

    `previous` is the energy that a warm start goes on from. A network keeps its noise
    then, so "auto" keeps that kind of network.
    """
    if isinstance(energy, str):
        if check_option("energy", energy, ["auto", *_BY_NAME]) == "auto":
            if isinstance(previous, AutoregressiveEnergy | MLPEnergy):
                return type(previous)()
            is_served = has_conditionals(resolve_noise(noise))
            energy = "autoregressive" if is_served else "mlp"
        return _BY_NAME[energy]()
    if isinstance(energy, FrozenEstimator):
        frozen = energy.estimator
        if not isinstance(frozen, BaseEnergy) or not hasattr(frozen, "space_"):
            raise ValueError(
                f"The frozen energy {frozen!r} is not fitted. Freeze the energy_ of a "
                "fitted NCEDensityEstimator."
            )
        return deepcopy(frozen)
    if isinstance(energy, type) or not isinstance(energy, Energy):
        raise TypeError(
            f"energy={energy!r} is not an energy. Use one of "
            f"{', '.join(map(repr, _BY_NAME))}, an object from sknce.energy, or an "
            "object with the methods train, log_score, log_partition and sample. "
            "CustomEnergy takes a function."
        )
    energy = clone(energy, safe=False)
    return energy if isinstance(energy, BaseEnergy) else WrappedEnergy(energy)


def takes_any_table(energy: Any, noise: Any) -> bool:
    """Tell whether the two parameters, which may be invalid, allow missing cells."""
    try:
        return isinstance(make_energy(energy, noise), AutoregressiveEnergy)
    except (TypeError, ValueError):
        return False
