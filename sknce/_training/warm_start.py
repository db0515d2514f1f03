"""Reporting the changes of parameters that a continued fit cannot follow."""

import warnings
from collections.abc import Iterable, Mapping, Set
from numbers import Number

import joblib
import numpy as np
from sklearn.base import BaseEstimator

_FIX = "Set it back, or call fit with warm_start=False."


def require_unchanged(
    fitted: Mapping[str, object], wanted: Mapping[str, object]
) -> None:
    """Raise if a setting that shaped the fitted model now has another value."""
    for name, value in wanted.items():
        if value != fitted.get(name):
            raise ValueError(
                f"Cannot continue the fit with {name}={value!r}, because the fitted "
                f"model has {name}={fitted.get(name)!r}. {_FIX}"
            )


def describe_params(estimator: BaseEstimator, names: Iterable[str]) -> dict[str, str]:
    """Return the named parameters as text, which a fit stores for `warn_if_changed`."""
    return {name: _describe(getattr(estimator, name)) for name in names}


def warn_if_changed(estimator: BaseEstimator, started_with: Mapping[str, str]) -> None:
    """Warn of each change to a parameter that only the first fit looks at."""
    for name, now in describe_params(estimator, started_with).items():
        if now != started_with[name]:
            warnings.warn(
                f"{name}={now} does not take effect in full, because the fit continues "
                f"from a model that was started with {name}={started_with[name]}. "
                + _FIX,
                stacklevel=4,
            )


def _describe(value: object) -> str:
    """Return text that is the same for equal values, in any process."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | Number):
        return repr(value)
    if isinstance(value, BaseEstimator):
        params = describe_params(value, value.get_params(deep=False))
        text = ", ".join(f"{name}={each}" for name, each in params.items())
        return f"{type(value).__name__}({text})"
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple | range | np.ndarray | Set):
        items = [_describe(x) for x in (value if np.iterable(value) else [value[()]])]
        text = ", ".join(sorted(items) if isinstance(value, Set) else items)
        is_short = len(text) < 60
        return f"[{text}]" if is_short else f"[{text[:40]}... {joblib.hash(text)[:8]}]"
    return getattr(value, "__qualname__", type(value).__name__)
