"""Refusing the changes of parameters that a continued fit cannot follow."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Set
from datetime import date, time, timedelta
from functools import partial
from numbers import Number
from os import PathLike
from types import FunctionType
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator


def require_unchanged(
    fitted: Mapping[str, object],
    wanted: Mapping[str, object],
    show: Callable[[object], str] = repr,
) -> None:
    """Raise if a setting that shaped the fitted model now has another value."""
    for name, value in wanted.items():
        if value != fitted.get(name):
            raise ValueError(
                f"Cannot continue the fit with {name}={show(value)}, because the "
                f"fitted model has {name}={show(fitted.get(name))}. Set it back, or "
                "call fit with warm_start=False."
            )


def describe_params(estimator: object, names: Iterable[str]) -> dict[str, str]:
    """Return the named parameters as text, for a first fit to store."""
    return {name: _describe(getattr(estimator, name)) for name in names}


def require_same_params(estimator: object, started_with: Mapping[str, str]) -> None:
    """Raise unless the parameters are still as `describe_params` gave them."""
    require_unchanged(started_with, describe_params(estimator, started_with), str)


def _describe(value: object) -> str:
    """Return text that is the same for equal values, in any process."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | Number | PathLike):
        return repr(value)
    if isinstance(
        value, date | time | timedelta
    ):  # Those of pandas load as plain ones.
        return str(value.total_seconds() if isinstance(value, timedelta) else value)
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
