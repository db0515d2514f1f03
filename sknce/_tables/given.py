"""The parameter ``given``: values, ranges or lists of levels for some columns."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from sknce._tables.columns import Column
from sknce._tables.grids import OFF_GRID
from sknce._tables.reading import read_objects
from sknce._tables.space import TableSpace, listing, position, read_range
from sknce._utils.typing import Floats, Mask


class Given(NamedTuple):
    """What is asked of the rows that are drawn, by each column's position."""

    #: The fixed values, and NaN in the other columns.
    row: Floats
    ranges: dict[int, Floats]
    choices: dict[int, Floats]

    @classmethod
    def read(cls, given: Mapping[Hashable, object], space: TableSpace) -> Self:
        """Check and encode the parameter."""
        if not isinstance(given, Mapping):
            raise TypeError(
                "given must be a mapping from columns to values, such as "
                f"{{{space.names[0]!r}: ...}}, got {given!r}."
            )
        self = cls(np.full(len(space.columns), np.nan), {}, {})
        for key, value in given.items():
            column = space.columns[j := position("given", key, space.names)]
            if isinstance(value, tuple) and column.type != "categorical":
                self.ranges[j] = read_range(column, value, "given", may_be_point=True)
                continue
            many = [value]
            if isinstance(value, Iterable) and not isinstance(value, str | bytes):
                many = list(value)
            values = _read_values(column, many)
            if len(values) == 1:
                self.row[j] = values[0]
            else:
                self.choices[j] = column.snap(values)
        return self

    @property
    def is_named(self) -> Mask:
        """Which columns something is asked of."""
        is_named = ~np.isnan(self.row)
        is_named[[*self.ranges, *self.choices]] = True
        return is_named

    def admits(self, X: Floats) -> Mask:
        """Tell which rows lie in the ranges and the lists."""
        is_admitted = np.ones(len(X), dtype=bool)
        for j, (low, high) in self.ranges.items():
            is_admitted &= (low <= X[:, j]) & (X[:, j] <= high)
        for j, values in self.choices.items():
            is_admitted &= np.isin(X[:, j], values)
        return is_admitted


def _read_values(column: Column, values: list[object]) -> Floats:
    x = column.encode(read_objects(column.name, values, "given"), "given")
    if column.type == "identifier":
        is_bad, fix = x == x, "It is an identifier, which the model does not store."
    elif column.type == "categorical":
        is_bad = ~column.is_value(x) | (column.log_discount(x) < 0)
        levels = getattr(column, "labels", None) or column.values.tolist()
        fix = f"Its levels are {listing(levels)}."
    else:
        low, high = np.clip(column.bounds, *column.form.limits)
        is_bad = ~((low <= x) & (x <= high) & np.isfinite(x))
        if step := column.form.resolution:
            is_bad[~is_bad] = np.abs((x[~is_bad] / step + 0.5) % 1 - 0.5) > OFF_GRID
        low, high = map(column.show, column.bounds)
        fix = (
            f"Give a finite value within the bounds ({low}, {high}) that the column's "
            "dtype can hold."
        )
    if is_bad.any() or not values:
        value = values[is_bad.argmax()] if values else values
        raise ValueError(f"Column {column.name!r} cannot be given {value!r}. {fix}")
    return x
