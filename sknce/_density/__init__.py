"""The density estimator, which gives any energy the methods of scikit-learn."""

from sknce._density.estimator import NCEDensityEstimator
from sknce._density.summary import Summary

__all__ = ["NCEDensityEstimator", "Summary"]
