"""Find the model inside a search or a pipeline."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def unwrap(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the innermost fitted estimator, and `X` as that estimator sees it."""
    check_is_fitted(estimator)
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator, X)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        if X is not None and len(estimator) > 1:
            X = estimator[:-1].transform(X)
        return unwrap(estimator[-1], X)
    return estimator, X


def require(estimator: Any, attribute: str, fix: str) -> Any:
    """Return a fitted attribute, or say what to pass in place of this estimator."""
    if not hasattr(estimator, attribute):
        raise TypeError(f"This {type(estimator).__name__} has no {attribute}. {fix}")
    return getattr(estimator, attribute)
