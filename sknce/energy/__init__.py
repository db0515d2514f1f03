"""Unnormalized densities ``exp(-E(x))``, for :class:`sknce.NCEDensityEstimator`.

:ref:`extending` shows how to write another, from :class:`Energy` or
:class:`BaseEnergy`.
"""

from sknce.energy.autoregressive import AutoregressiveEnergy
from sknce.energy.autoregressive_noise import AutoregressiveNoise
from sknce.energy.base import BaseEnergy
from sknce.energy.mlp import MLPEnergy
from sknce.energy.parametric.custom import CustomEnergy
from sknce.energy.parametric.exponential import ExponentialFamily
from sknce.energy.parametric.gaussian import GaussianEnergy
from sknce.energy.parametric.ica import ICAEnergy
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Energy, Fit, Partition, Sampling

__all__ = [
    "AutoregressiveEnergy",
    "AutoregressiveNoise",
    "BaseEnergy",
    "CustomEnergy",
    "Energy",
    "ExponentialFamily",
    "Fit",
    "GaussianEnergy",
    "ICAEnergy",
    "MLPEnergy",
    "Partition",
    "Plan",
    "Problem",
    "Sampling",
]
