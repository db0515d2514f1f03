"""Noise distributions: the q that a model learns to tell its data from."""

from sknce.noise._discrete import CategoricalNoise, UnigramNoise
from sknce.noise._mixture import MixtureNoise
from sknce.noise._simple import BernoulliNoise, GaussianNoise, SphereNoise, UniformNoise

__all__ = [
    "BernoulliNoise",
    "CategoricalNoise",
    "GaussianNoise",
    "MixtureNoise",
    "SphereNoise",
    "UniformNoise",
    "UnigramNoise",
]
