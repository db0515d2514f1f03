"""Every use of a private or version-dependent name of scikit-learn."""

from typing import Any

from sklearn.utils._metadata_requests import SIMPLE_METHODS


def pop_settings(attributes: dict[str, Any]) -> dict[str, Any]:
    """Take out what ``set_output`` and ``set_*_request`` left, as plain data."""
    settings = {}
    if output := attributes.pop("_sklearn_output_config", {}).get("transform"):
        settings["output"] = output
    if (requests := attributes.pop("_metadata_request", None)) is not None:
        by_method = {name: getattr(requests, name).requests for name in SIMPLE_METHODS}
        settings["requests"] = {name: x for name, x in by_method.items() if x}
    return settings


def restore_settings(estimator: Any, settings: dict[str, Any]) -> None:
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
