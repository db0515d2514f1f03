"""What the displays need from a model."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sknce._utils.wrappers import unwrap


def fitted_model(estimator: BaseEstimator, X: Any = None) -> tuple[BaseEstimator, Any]:
    """Return the model inside a fitted search or pipeline, and `X` as it sees it."""
    check_is_fitted(estimator)
    return unwrap(estimator, X)


def modelled_columns(model: BaseEstimator) -> list[int]:
    """Return the positions of the columns that are not identifiers."""
    types = getattr(model, "column_types_", {}).values() or [""] * model.n_features_in_
    return [j for j, kind in enumerate(types) if kind != "identifier"]


def require(estimator: BaseEstimator, attribute: str, fix: str) -> Any:
    """Return a fitted attribute, or say what to pass in place of this estimator."""
    if not hasattr(estimator, attribute):
        raise TypeError(f"This {type(estimator).__name__} has no {attribute}. {fix}")
    return getattr(estimator, attribute)
