"""Density estimation: fitting an energy, estimating its log Z and drawing from it."""

from sknce._density.estimator import NCEDensityEstimator

__all__ = ["NCEDensityEstimator"]
