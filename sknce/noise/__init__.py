"""Noise distributions: the q that a model learns to tell its data from."""

from sknce.noise._discrete import CategoricalNoise, UnigramNoise

__all__ = [
    "CategoricalNoise",
    "UnigramNoise",
]
