"""Energies of few parameters, which a full-batch solver fits on fixed noise draws."""
