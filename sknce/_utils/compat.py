"""Every use of a private or version-dependent name of scikit-learn."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils._metadata_requests import SIMPLE_METHODS
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import _get_feature_names

from sknce._utils.typing import Floats


class _NamedColumns:
    """An array with column names, in the form that older scikit-learn looks for."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.shape = frame, frame.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> np.ndarray:
        return np.asarray(self._frame, dtype=dtype)

    def __dataframe__(self) -> SimpleNamespace:
        return SimpleNamespace(column_names=lambda: self._frame.columns)


def with_visible_names(X: Any) -> Any:
    """Wrap a polars frame whose column names scikit-learn 1.6 would overlook."""
    is_polars = type(X).__module__.startswith("polars") and hasattr(X, "columns")
    return _NamedColumns(X) if is_polars and _get_feature_names(X) is None else X


def output_library(transformer: BaseEstimator) -> str:
    """Return the kind of frame that ``set_output`` has asked for, or "default"."""
    return _get_output_config("transform", transformer)["dense"]


def pop_settings(attributes: dict[str, Any]) -> dict[str, Any]:
    """Remove the choices of ``set_output`` and ``set_*_request``, and return them."""
    settings = {}
    if output := attributes.pop("_sklearn_output_config", {}).get("transform"):
        settings["output"] = output
    if (requests := attributes.pop("_metadata_request", None)) is not None:
        by_method = {name: getattr(requests, name).requests for name in SIMPLE_METHODS}
        settings["requests"] = {name: x for name, x in by_method.items() if x}
    return settings


def restore_settings(estimator: BaseEstimator, settings: dict[str, Any]) -> None:
    """Apply what `pop_settings` gave. Raise TypeError or ValueError if it is wrong."""
    if "output" in settings:
        if not isinstance(settings["output"], str):
            raise TypeError("the output must be a name")
        estimator._sklearn_output_config = {"transform": settings["output"]}
    if "requests" in settings:
        if not hasattr(estimator, "_get_metadata_request"):
            raise TypeError("only estimators request metadata")
        requests, by_method = (
            estimator._get_metadata_request(),
            dict(settings["requests"]),
        )
        for method in SIMPLE_METHODS:
            for param, alias in dict(by_method.get(method, {})).items():
                getattr(requests, method).add_request(param=param, alias=alias)
        estimator._metadata_request = requests


def _yes() -> bool:
    return True


def declare_weighted(scorer: object) -> None:
    """Tell searches without metadata routing that `scorer` takes ``sample_weight``."""
    vars(scorer)["_accept_sample_weight"] = _yes


def input_columns(column_transformer: BaseEstimator) -> dict[str, list[int]]:
    """Return the positions of the columns that each of its transformers is given."""
    return column_transformer._transformer_to_input_indices


def take_columns(X: Any, positions: list[int]) -> Any:
    """Return some columns of any table, as a ``ColumnTransformer`` passes them on."""
    return _safe_indexing(
        np.asarray(X) if isinstance(X, list) else X, positions, axis=1
    )


def power_transformer_scale(power_transformer: BaseEstimator) -> Floats | float:
    """Return what a ``PowerTransformer`` divides its columns by at the end."""
    return power_transformer._scaler.scale_ if power_transformer.standardize else 1.0
