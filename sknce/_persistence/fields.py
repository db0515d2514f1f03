"""The list of classes that may be stored, and the means to check their attributes."""

from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Damaged(Exception):
    """What is wrong with a file, as a clause."""


class Layout(NamedTuple):
    """A class that may be stored."""

    #: Stands in files, and so must stay the same if the class is renamed.
    name: str
    cls: type
    check: "Check"


Check = Callable[["Fields"], None]

BY_NAME: dict[str, Layout] = {}
BY_CLASS: dict[type, Layout] = {}


def stored(**classes: type) -> Callable[[Check], Check]:
    """Allow classes in files, under these names, if the decorated check passes."""

    def register(check: Check) -> Check:
        for name, cls in classes.items():
            BY_NAME[name] = BY_CLASS[cls] = Layout(name, cls, check)
        return check

    return register


class Checker:
    """Runs the check of each instance once."""

    def __init__(self) -> None:
        self._checked: dict[int, Fields] = {}

    def check(self, instance: Any) -> "Fields":
        if id(instance) not in self._checked:
            layout = BY_CLASS[type(instance)]
            fields = Fields(layout.name, instance, self)
            layout.check(fields)
            self._checked[id(instance)] = fields
        return self._checked[id(instance)]


class Fields:
    """Reads an instance's attributes, refusing any of the wrong type or shape.

    A shape is written like ``"n_outcomes 1"``. Its names are the keys of `sizes`: each
    stands for one length of at least 1 throughout the instance, or of at least 0 if it
    ends in ``?``.
    """

    def __init__(self, name: str, instance: Any, checker: Checker) -> None:
        self.name = name
        self.instance = instance
        self.checker = checker
        self.sizes: dict[str, int] = {}
        self.seen: set[str] = set()

    def __contains__(self, attribute: str) -> bool:
        return attribute in vars(self.instance)

    def require(self, condition: Any, attribute: str, expected: str) -> None:
        if not condition:
            raise Damaged(f"{self.name}.{attribute} should be {expected}")

    def of(self, attribute: str, *classes: type) -> Any:
        """Return an attribute, which is an instance of one of the classes."""
        self.require(attribute in self, attribute, "present")
        self.seen.add(attribute)
        return self._typed(attribute, vars(self.instance)[attribute], classes)

    def has(self, attribute: str) -> bool:
        """Tell whether an attribute, which must be present, is other than None."""
        return self.of(attribute, object) is not None

    def numbers(self, *attributes: str) -> None:
        for attribute in attributes:
            number = self.of(attribute, Real)
            is_float = not isinstance(number, int) or abs(number) < 2**63
            self.require(is_float, attribute, "within 64 bits")

    def count(self, attribute: str, size: str | None = None) -> int:
        """Return a non-negative integer, which may be the length called ``size``."""
        value = self.of(attribute, Integral)
        self.require(0 <= value < 2**62, attribute, "a count")
        if size is not None:
            self.shape(attribute, (int(value),), size)
        return int(value)

    def option(self, attribute: str, options: Collection[str]) -> str:
        value = self.of(attribute, str)
        self.require(value in options, attribute, f"one of {', '.join(options)}")
        return value

    def array(self, attribute: str, dtype: type, shape: str | None) -> NDArray[Any]:
        array = self.of(attribute, np.ndarray)
        is_right = np.issubdtype(array.dtype, dtype)
        self.require(is_right, attribute, f"an array of {dtype.__name__}")
        if shape is not None:
            self.shape(attribute, array.shape, shape)
        return array

    def floats(self, **shapes: str) -> None:
        for attribute, shape in shapes.items():
            self.array(attribute, np.float64, shape)

    def weights(self, attribute: str, dtype: type, shape: str) -> NDArray[Any]:
        """Return an array of finite, non-negative values."""
        array = self.array(attribute, dtype, shape)
        is_right = (np.isfinite(array) & (array >= 0)).all()
        self.require(is_right, attribute, "finite and non-negative")
        return array

    def part(self, attribute: str, *classes: type, **sizes: str) -> Any:
        """Return a fitted part. ``sizes`` gives our name for some of its own."""
        part = self.of(attribute, *classes)
        self._share_sizes(attribute, part, sizes)
        return part

    def parts(self, attribute: str, cls: type, **sizes: str) -> list[Any]:
        """Return a list of parts, each checked as by `part`."""
        parts = self.of(attribute, list, tuple)
        for part in parts:
            self._share_sizes(attribute, self._typed(attribute, part, (cls,)), sizes)
        return parts

    def shape(self, attribute: str, actual: tuple[int, ...], shape: str) -> None:
        names = shape.split()
        self.require(len(actual) == len(names), attribute, f"{len(names)}-dimensional")
        for name, length in zip(names, actual, strict=True):
            size = int(name) if name.isdigit() else self.sizes.setdefault(name, length)
            self.require(length == size, attribute, f"of {name} {size}, not {length}")
            self.require(length or name.endswith("?"), attribute, "non-empty")

    def _typed(self, attribute: str, value: Any, classes: tuple[type, ...]) -> Any:
        expected = " or ".join(cls.__name__ for cls in classes)
        self.require(isinstance(value, classes), attribute, f"of type {expected}")
        return value

    def _share_sizes(self, attribute: str, part: Any, sizes: dict[str, str]) -> None:
        theirs = self.checker.check(part).sizes
        for their_name, name in sizes.items():
            if their_name in theirs:
                self.shape(attribute, (theirs[their_name],), name)
