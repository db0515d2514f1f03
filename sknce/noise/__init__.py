"""Noise distributions: the q that a model learns to tell its data from."""

from sknce.noise.discrete import CategoricalNoise, UnigramNoise
from sknce.noise.mixture.noise import MixtureNoise
from sknce.noise.protocols import OutcomeNoise, RowNoise
from sknce.noise.simple import BernoulliNoise, GaussianNoise, SphereNoise, UniformNoise

__all__ = [
    "BernoulliNoise",
    "CategoricalNoise",
    "GaussianNoise",
    "MixtureNoise",
    "OutcomeNoise",
    "RowNoise",
    "SphereNoise",
    "UniformNoise",
    "UnigramNoise",
]
