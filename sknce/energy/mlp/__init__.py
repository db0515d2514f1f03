"""The energy that tilts the noise with a network."""

from sknce.energy.mlp.energy import MLPEnergy

__all__ = ["MLPEnergy"]
