"""The energy for tables, which predicts each cell from the columns before it."""

from sknce.energy.autoregressive.energy import AutoregressiveEnergy

__all__ = ["AutoregressiveEnergy"]
