"""Finding the model inside a search or a pipeline."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def unwrap(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the innermost estimator, and `X` as that estimator sees it."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator, X)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            # A step may be "passthrough", or a sampler that acts only in fit.
            if X is not None and hasattr(step, "transform"):
                X = step.transform(X)
        return unwrap(estimator[-1], X)
    return estimator, X
