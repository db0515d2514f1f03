"""Reporting the changes of parameters that a continued fit cannot follow."""

import inspect
import re
import warnings
from collections.abc import Iterable, Mapping, Set
from functools import partial
from numbers import Number
from os import PathLike
from types import FunctionType
from typing import Any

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
    if value is None or isinstance(value, str | bytes | Number | PathLike):
        return repr(value)
    if isinstance(value, Mapping):
        value = list(value.items())
    elif hasattr(value, "__array__") and not isinstance(value, type):
        value = np.atleast_1d(np.asarray(value)).tolist()
    if isinstance(value, list | tuple | range | Set):
        items = [_describe(each) for each in value]
        text = ", ".join(sorted(items) if isinstance(value, Set) else items)
        is_short = len(text) < 60
        return f"[{text}]" if is_short else f"[{text[:40]}... {joblib.hash(text)[:8]}]"
    return _describe_object(value)


def _describe_object(value: Any) -> str:
    """Describe a function by its name, and another object by how it was made."""
    name = getattr(value, "__qualname__", type(value).__name__)
    if isinstance(value, FunctionType) and value.__name__ == "<lambda>":
        constants = [x for x in value.__code__.co_consts if not inspect.iscode(x)]
        return f"<lambda of {_describe([*value.__code__.co_names, *constants])}>"
    if isinstance(value, type) or inspect.isroutine(value):
        owner = getattr(value, "__self__", None)
        return f"{owner!r}.{value.__name__}" if isinstance(owner, re.Pattern) else name
    if isinstance(value, BaseEstimator):
        arguments = value.get_params(deep=False)
    elif isinstance(value, partial):
        arguments = {"func": value.func, "args": value.args, **value.keywords}
    elif hasattr(value, "dist") and hasattr(value, "kwds"):  # Frozen, from scipy.stats.
        name, arguments = value.dist.name, {"args": value.args, **value.kwds}
    elif " at 0x" not in repr(value):
        return repr(value)
    else:
        names = inspect.signature(type(value).__init__).parameters
        arguments = {key: getattr(value, key) for key in names if hasattr(value, key)}
    text = ", ".join(f"{key}={_describe(each)}" for key, each in arguments.items())
    return f"{name}({text})"
