"""The kinds of field that a stored class can declare, each with its check.

Kernels trust the shapes and indices of fitted state, and a file may hold anything. So
the checks of a class must cover whatever reaches a kernel.

A shape is written like ``"n_outcomes 1"``. Each name in it stands for one length
throughout an instance. That length is at least 1, unless the name ends in ``?``. By
convention, ``d`` is the number of columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np


class Damaged(Exception):
    """What is wrong with a stored object, as a clause."""


class Check:
    """The check of one instance, which collects the lengths of its shapes.

    `checked` holds the finished checks by the id of their instance, so that a part
    with several owners is checked once.
    """

    def __init__(self, instance: Any, checked: dict[int, "Check"]) -> None:
        self.instance, self.checked = instance, checked
        self.sizes: dict[str, int] = {}

    def require(self, condition: object, name: str, expected: str) -> None:
        """Raise unless `condition` holds: the field `name` should be `expected`."""
        if not condition:
            raise Damaged(f"{self.instance._schema.name}.{name} should be {expected}")

    def type(self, name: str, value: object, *classes: type | str) -> None:
        """Require an instance of one of the classes. A string is a stored name."""
        stored_name = getattr(getattr(value, "_schema", None), "name", None)
        self.require(
            any(
                x == stored_name if isinstance(x, str) else isinstance(value, x)
                for x in classes
            ),
            name,
            f"of type {' or '.join(str(getattr(x, '__name__', x)) for x in classes)}",
        )

    def shape(self, name: str, actual: tuple[int, ...], shape: str) -> None:
        """Require lengths to fit `shape`, and remember those of its new names."""
        sizes = shape.split()
        self.require(len(actual) == len(sizes), name, f"{len(sizes)}-dimensional")
        for size, length in zip(sizes, actual, strict=True):
            known = int(size) if size.isdigit() else self.sizes.setdefault(size, length)
            self.require(length == known, name, f"of {size} {known}, not {length}")
            self.require(length or size.endswith("?"), name, "non-empty")

    def part(self, name: str, value: Any, *classes: Any, **sizes: str) -> None:
        """Require a sound, fitted part. `sizes` maps its lengths' names to ours."""
        self.type(name, value, *classes)
        self.require(hasattr(value, "_schema"), name, "a part of sknce")
        theirs = value._schema.check(value, self.checked).sizes
        for their_size, size in sizes.items():
            if their_size in theirs:
                self.shape(name, (theirs[their_size],), size)


@dataclass(frozen=True)
class Field:
    """One stored attribute. `verify` gets the `Check`, its name and its value."""

    verify: Callable[[Check, str, Any], object]
    attribute: str | None = None
    is_optional: bool = False
    allows_none: bool = False

    def at(self, attribute: str) -> Self:
        """Name the attribute, where it differs from the field's name in files."""
        return replace(self, attribute=attribute)

    def optional(self) -> Self:
        """Allow a fitted instance to lack the attribute."""
        return replace(self, is_optional=True)

    def or_none(self) -> Self:
        """Allow the value None."""
        return replace(self, allows_none=True)


def of(*classes: type) -> Field:
    """Plain data of one of these types."""
    return Field(lambda check, name, value: check.type(name, value, *classes))


def such_that(condition: Callable[[Any], object], expected: str) -> Field:
    """Plain data for which `condition` holds. `expected` describes it in an error."""
    return Field(lambda check, name, x: check.require(condition(x), name, expected))


def option(*options: str) -> Field:
    """One of these strings."""
    expected = f"one of {', '.join(options)}"
    return such_that(lambda x: isinstance(x, str) and x in options, expected)


def count(size: str | None = None) -> Field:
    """A non-negative integer, which may be the length called `size`."""

    def verify(check: Check, name: str, value: Any) -> None:
        check.type(name, value, Integral)
        check.require(0 <= value < 2**62, name, "a count")
        if size is not None:
            check.shape(name, (int(value),), size)

    return Field(verify)


def array(dtype: type, shape: str | None, *, non_negative: bool = False) -> Field:
    """An array of this shape, or of any if None. `non_negative` also means finite."""

    def verify(check: Check, name: str, value: Any) -> None:
        check.type(name, value, np.ndarray)
        is_right = dtype is np.generic or np.issubdtype(value.dtype, dtype)
        check.require(is_right, name, f"an array of {dtype.__name__}")
        if shape is not None:
            check.shape(name, value.shape, shape)
        if non_negative:
            is_right = (np.isfinite(value) & (value >= 0)).all()
            check.require(is_right, name, "finite and non-negative")

    return Field(verify)


def part(*classes: type | str, **sizes: str) -> Field:
    """A fitted instance of a stored class, checked as by `Check.part`."""
    return Field(lambda check, name, value: check.part(name, value, *classes, **sizes))


def list_of(item: Field) -> Field:
    """A list or a tuple, each of whose items is such a field."""

    def verify(check: Check, name: str, values: Any) -> None:
        check.type(name, values, list, tuple)
        for value in values:
            if value is not None or not item.allows_none:
                item.verify(check, name, value)

    return Field(verify)


def _verify_column_names(check: Check, name: str, names: Any) -> None:
    array(np.object_, "d").verify(check, name, names)
    check.require(all(isinstance(each, str) for each in names), name, "strings")


NUMBER = such_that(
    lambda x: isinstance(x, Real) and (not isinstance(x, int) or abs(x) < 2**63),
    "a number within 64 bits",
)
GENERATOR = of(np.random.Generator)
CURVE = list_of(of(float, np.floating))

#: What scikit-learn records about the columns of a table.
COLUMNS: dict[str, Any] = {
    "n_features_in_": count("d"),
    "feature_names_in_": Field(_verify_column_names).optional(),
}
#: What an estimator records about its epochs.
HISTORY: dict[str, Any] = {
    "n_iter_": count(),
    "loss_curve_": CURVE,
    "validation_scores_": CURVE.or_none(),
}
