"""From the estimator's `energy` parameter to an energy that is ready to train."""

from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, Protocol

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from sknce._utils.validation import check_option
from sknce.energy.autoregressive import AutoregressiveEnergy
from sknce.energy.base import BaseEnergy
from sknce.energy.mlp import MLPEnergy
from sknce.energy.monte_carlo.target import Scored
from sknce.energy.parametric.gaussian import GaussianEnergy
from sknce.energy.parametric.ica import ICAEnergy
from sknce.energy.protocol import Energy
from sknce.noise.rows import noise_traits

_BY_NAME = {
    "autoregressive": AutoregressiveEnergy,
    "mlp": MLPEnergy,
    "gaussian": GaussianEnergy,
    "ica": ICAEnergy,
}


class FittedEnergy(Energy, Scored, Protocol):
    """An energy to which the estimator has given its sample space."""


def adopt(energy: Any) -> FittedEnergy:
    """Give a user's own object the method `energy`, which every ``energy_`` has."""
    if not hasattr(energy, "energy"):
        energy.energy = partial(BaseEnergy.energy, energy)
    return energy


def make_energy(energy: Any, noise: Any, previous: object = None) -> FittedEnergy:
    """Return a copy of `energy`, which is unfitted unless `energy` is frozen.

    `previous` is the energy that a warm start goes on from. A network keeps its noise
    then, so "auto" keeps that kind of network.
    """
    if isinstance(energy, str):
        if check_option("energy", energy, ["auto", *_BY_NAME]) == "auto":
            if isinstance(previous, AutoregressiveEnergy | MLPEnergy):
                return type(previous)()
            is_table = noise_traits(noise).sample_space != "sphere"
            energy = "autoregressive" if is_table else "mlp"
        return _BY_NAME[energy]()
    if isinstance(energy, FrozenEstimator):
        frozen = energy.estimator
        if not isinstance(frozen, Energy) or not hasattr(frozen, "space_"):
            raise ValueError(
                f"The frozen energy {frozen!r} is not fitted. Freeze the energy_ of a "
                "fitted NCEDensityEstimator."
            )
        return adopt(deepcopy(frozen))
    if isinstance(energy, type) or not isinstance(energy, Energy):
        raise TypeError(
            f"energy={energy!r} is not an energy. Use one of "
            f"{', '.join(map(repr, _BY_NAME))}, an object from sknce.energy, or an "
            "object with the methods train, log_score, log_partition and sample. "
            "CustomEnergy takes a function."
        )
    return adopt(clone(energy, safe=False))


def is_table_model(energy: object, noise: object) -> bool:
    """Tell whether the two parameters, which may be invalid, choose the table model."""
    if isinstance(energy, str) and energy == "auto":
        with suppress(TypeError, ValueError):
            return noise_traits(noise).sample_space != "sphere"
    if isinstance(energy, str):
        return energy == "autoregressive"
    return isinstance(getattr(energy, "estimator", energy), AutoregressiveEnergy)
