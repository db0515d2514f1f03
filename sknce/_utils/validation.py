"""Checks of parameters, with errors that name the value and the fix."""

import math
from collections.abc import Callable, Collection, Sized
from numbers import Integral, Real
from typing import Any, Literal, TypeGuard

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from sknce._utils.typing import Seed


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


def _is_int(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_auto(value: object) -> bool:
    """Tell whether a parameter of any type is the string "auto"."""
    return isinstance(value, str) and value == "auto"


def check_int(name: str, value: object, low: int = 1, *, fix: str = "") -> int:
    """Return `value` as an int, if it is an integer of at least `low`."""
    if not _is_int(value) or value < low:
        kind = "a positive integer" if low == 1 else f"an integer of at least {low}"
        fix = fix or f"Use {name}={low} or more."
        raise ParameterError(f"{name} must be {kind}, got {value!r}. {fix}")
    return int(value)


def check_real(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    closed: Literal["both", "left", "right", "neither"] = "both",
) -> float:
    """Return `value` as a float, if it is a finite number from `low` to `high`."""
    with_low = closed in ("both", "left") and low > -math.inf
    with_high = closed in ("both", "right") and high < math.inf
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if (
            low < number < high
            or (with_low and number == low)
            or (with_high and number == high)
        ):
            return number
    interval = f"{'(['[with_low]}{low:g}, {high:g}{')]'[with_high]}"
    raise ParameterError(f"{name} must be a number in {interval}, got {value!r}.")


def check_option(name: str, value: object, options: Collection[str]) -> str:
    """Return `value`, if it is one of the strings in `options`."""
    if not isinstance(value, str) or value not in options:
        raise ParameterError(
            f"{name}={value!r} is not known here. "
            f"Use one of {', '.join(map(repr, options))}."
        )
    return value


def check_flag(name: str, value: object) -> bool:
    """Return `value`, if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ParameterError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_layer_sizes(name: str, value: Any) -> tuple[int, ...]:
    """Return layer widths as a tuple. One integer is one layer."""
    sizes = value if isinstance(value, list | tuple) or np.ndim(value) else (value,)
    if not all(_is_int(size) and size > 0 for size in sizes):
        raise ParameterError(
            f"{name} must hold positive integers, got {value!r}. "
            f"Give one width for each layer, such as {name}=(256,)."
        )
    return tuple(int(size) for size in sizes)


def check_n_jobs(name: str, value: object) -> None:
    """Raise unless `value` is a number of threads, as joblib counts them."""
    if value is not None and (not _is_int(value) or value == 0):
        raise ParameterError(
            f"{name} must be None or a non-zero integer, got {value!r}. "
            "Use None for one thread, or -1 for one on each core."
        )


# The check of each parameter that means the same in every estimator.
_SHARED: dict[str, Callable[[str, object], object]] = {
    "k": lambda name, value: check_int(
        name, value, fix="Use k=1 or more noise samples per observation."
    ),
    "n_components": check_int,
    "hidden_layer_sizes": check_layer_sizes,
    "max_iter": check_int,
    "batch_size": check_int,
    "n_iter_no_change": check_int,
    "learning_rate": lambda name, value: check_real(name, value, 0, closed="neither"),
    "alpha": lambda name, value: check_real(name, value, 0),
    "tol": lambda name, value: check_real(name, value, 0),
    "dropout": lambda name, value: check_real(name, value, 0, 1, "left"),
    "validation_fraction": lambda name, value: check_real(name, value, 0, 1, "neither"),
    "early_stopping": check_flag,
    "warm_start": check_flag,
    "n_jobs": check_n_jobs,
    "verbose": lambda name, value: (
        isinstance(value, bool | np.bool_) or check_int(name, value, 0)
    ),
}


def check_shared_params(estimator: BaseEstimator, auto: Collection[str] = ()) -> None:
    """Check the parameters that mean the same in every estimator that has them.

    Those named in `auto` may also be the string "auto".
    """
    for name, value in estimator.get_params(deep=False).items():
        if name in _SHARED and not (name in auto and is_auto(value)):
            _SHARED[name](name, value)


def make_rng(random_state: Seed) -> np.random.Generator:
    """Return a new generator, seeded from None, an integer or another generator."""
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**32, size=4))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        source = check_random_state(random_state)
        return np.random.default_rng(source.randint(2**31 - 1, size=4))
    fix = "Use None, a seed such as 0, or a NumPy RandomState or Generator."
    return np.random.default_rng(check_int("random_state", random_state, 0, fix=fix))


def is_missing(value: object) -> bool:
    """Tell whether an object is None, NaN, NaT or pandas' NA. No container is."""
    if isinstance(value, Sized):
        return False
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value.
        return True
