"""Finding the model inside a search or a pipeline."""

from copy import deepcopy
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

#: A transformer with its name in a pipeline.
Step = tuple[str, BaseEstimator]


def transforming_steps(steps: list[Step]) -> list[Step]:
    """Leave out "passthrough", and samplers that act only during the fit."""
    return [(name, step) for name, step in steps if hasattr(step, "transform")]


def transform_copy(step: BaseEstimator, X: Any) -> Any:
    """Transform `X` and leave it as it is, even if the step has ``copy=False``."""
    return step.transform(deepcopy(X) if hasattr(X, "shape") else X)


def split_steps(estimator: BaseEstimator) -> tuple[list[Step], BaseEstimator]:
    """Return the steps that lead to the innermost estimator, and that estimator."""
    if isinstance(estimator, FrozenEstimator):
        return split_steps(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return split_steps(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        later, model = split_steps(estimator[-1])
        return transforming_steps(estimator.steps[:-1]) + later, model
    return [], estimator


def unwrap(estimator: BaseEstimator, X: Any = None) -> tuple[BaseEstimator, Any]:
    """Return the innermost estimator, and `X` as that estimator sees it."""
    steps, model = split_steps(estimator)
    for _, step in steps if X is not None else ():
        X = transform_copy(step, X)
    return model, X
