"""Unnormalized densities ``exp(-E(x))``, for :class:`sknce.NCEDensityEstimator`."""

from sknce.energy._custom import CustomEnergy
from sknce.energy._exponential import ExponentialFamily
from sknce.energy._gaussian import GaussianEnergy
from sknce.energy._ica import ICAEnergy
from sknce.energy.mlp import MLPEnergy

__all__ = [
    "CustomEnergy",
    "ExponentialFamily",
    "GaussianEnergy",
    "ICAEnergy",
    "MLPEnergy",
]
