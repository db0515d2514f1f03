"""The density estimator, which gives any energy the methods of scikit-learn."""

from sknce._density.estimator import NCEDensityEstimator

__all__ = ["NCEDensityEstimator"]
