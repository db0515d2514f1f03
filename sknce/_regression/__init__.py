"""The regressor, which gives the whole distribution of y."""

from sknce._regression.estimator import NCERegressor

__all__ = ["NCERegressor"]
