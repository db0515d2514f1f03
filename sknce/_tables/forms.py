"""How a table kept one column, as plain data that needs no frame library."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from sknce._tables.zones import from_clock
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored

DAY = 86_400_000_000
#: The microseconds in each of NumPy's units of time, from the coarsest.
UNITS = {"D": DAY, "h": DAY // 24, "m": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
#: The notation of dates like 20240131, and the years in which such a number is a date.
COMPACT, COMPACT_YEARS = "########", (1800, 2199)

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64, 128)]
# The storage of each kind of cell. "int" has any size, and "mixed" is text and numbers.
_STORAGES = {
    **dict.fromkeys(["plain", "null", "decimal"], "float"),
    **dict.fromkeys(["float16", "float32", "float64"], "float"),
    **dict.fromkeys(["int", *_INTEGERS], "integer"),
    **dict.fromkeys(["str", "bytes", "mixed", "interval"], "text"),
    **dict.fromkeys(["date", "datetime"], "datetime"),
    "bool": "boolean",
    "time": "time",
    "duration": "duration",
}
_ATOMS = fields.list_of(fields.of(str, int, float).or_none())


@dataclass(frozen=True)
class Form(Stored):
    """A column's dtype. It holds no cell, other than the categories of that dtype.

    The first attributes say what the cells are, in the terms of no library, so that
    any library can write them. For a column of categories they describe the categories.

    Attributes
    ----------
    kind : str
        The type of a cell: a NumPy name such as "uint8", or "decimal", "str", "date"...
    unit : str
        NumPy's name for the step of a date, a time or a duration.
    zone : str or None
        A time zone's name, or a fixed offset such as "+01:00".
    digits, scale : int
        A decimal's digits in all, or 0 for any number of them, and after the point.
    box : tuple
        The class of cells that were pandas objects, and its further arguments.
    categories : tuple or None
        The categories, as numbers or as labels. None if the dtype is not categorical.
    ordered : bool
        Whether the categories have an order.
    notation : str or None
        How text or numbers spell a date, with "#" for each digit: "####-##-##".
    library : str or None
        The library whose module in `libraries` wrote `dtype` and `layout`.
    dtype, layout : tuple
        The cells' exact dtype, and what else a sparse or a categorical dtype needs.
    """

    _schema = Schema(
        "Form",
        kind=fields.option(*_STORAGES),
        unit=fields.option(*UNITS, "ns"),
        zone=fields.of(str).or_none(),
        digits=fields.such_that(lambda x: x in range(77), "at most 76"),
        scale=fields.such_that(lambda x: x in range(-200, 201), "at most 200"),
        box=_ATOMS,
        categories=fields.list_of(fields.of(str, float)).or_none(),
        ordered=fields.of(bool),
        notation=fields.such_that(
            lambda x: isinstance(x, str) and re.fullmatch(r"(\W?T?##){4}[ -Z]{,30}", x),
            "the notation of a date",
        ).or_none(),
        library=fields.option("pandas", "polars", "pyarrow").or_none(),
        dtype=_ATOMS,
        layout=_ATOMS,
    )

    kind: str
    unit: str = "us"
    zone: str | None = None
    digits: int = 0
    scale: int = 0
    box: tuple[str, ...] = ()
    categories: tuple[Any, ...] | None = None
    ordered: bool = False
    notation: str | None = None
    library: str | None = None
    dtype: tuple[Any, ...] = ()
    layout: tuple[Any, ...] = ()

    @classmethod
    def plain(cls) -> "Form":
        """Return the form that knows no dtype, and leaves it to a column's storage."""
        return cls("plain")

    @property
    def storage(self) -> str:
        """The storage of a column of such cells, categories and notation apart."""
        return _STORAGES[self.kind]

    @property
    def date_zone(self) -> str | None:
        """The zone, if the cells are dates. Their numbers are then instants."""
        return self.zone if self.kind == "datetime" else None

    @property
    def resolution(self) -> float:
        """The finest step that the dtype holds, in a column's numbers, or 0."""
        if self.notation:
            n_digits = self.notation.count("#")
            coarse = {8: DAY, 10: UNITS["h"], 12: UNITS["m"]}
            return float(coarse.get(n_digits, 10 ** (20 - n_digits)))
        if self.storage in ("datetime", "time", "duration"):
            # A datetime's numbers are whole microseconds.
            finest = 1 if self.storage == "datetime" else 1e-3
            return float(UNITS.get(self.unit, finest))
        if self.kind == "decimal":
            return float(f"1e{-self.scale}")
        return float(self.storage in ("integer", "boolean"))

    @property
    def precision(self) -> float:
        """The relative error of rounding a number to the dtype."""
        return 2.0 ** {"float16": -11, "float32": -24}.get(self.kind, -53)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest of a column's numbers that the dtype holds."""
        low, high = self.exact_limits()
        return 0.0 - _at_most(-low), _at_most(high)

    def exact_limits(self) -> tuple[float, float]:
        """Return the limits, as integers where a float would round them."""
        if self.notation or self.storage in ("datetime", "duration"):
            return self._limits_in_time()
        if self.kind == "time":
            return 0, DAY - self.resolution
        if self.kind in _INTEGERS:
            size = 2 ** int(self.kind.partition("int")[2])
            return (0, size - 1) if self.kind[0] == "u" else (-size // 2, size // 2 - 1)
        if self.kind == "bool":
            return 0, 1
        high = math.inf
        if self.kind in ("float16", "float32"):
            high = float(np.finfo(self.kind).max)
        elif self.kind == "decimal" and self.digits:
            step = Fraction(10) ** -self.scale
            end = 10**self.digits * step
            high = min(float(end - step), math.nextafter(float(end), 0))
        return -high, high

    def _limits_in_time(self) -> tuple[int, int]:
        high = (2**63 - 1) // 1000 if self.unit == "ns" else 9 * 10**18
        high -= DAY * bool(self.zone)  # The local time must fit too.
        low = -high
        if self.kind != "duration":  # Time zones, text and Python need these years.
            first, last = COMPACT_YEARS if self.notation == COMPACT else (1, 9999)
            years = np.array([f"{first:04}", f"{last + 1}"], "M8[us]")
            start, end = years.astype(np.int64).tolist()
            early, late = from_clock(np.array([start, end], float), self.date_zone)
            low, high = max(low, start, int(early)), min(high, end - 1, int(late) - 1)
        step = math.ceil(self.resolution)
        return low + -low % step, high - high % step

    def without_categories(self) -> "Form":
        """Return the nearest form that holds any text, and lists no category.

        Numbers keep their dtype, since any form gives way to text when it gets a word.
        """
        if self.kind == "bytes" and self.dtype[-2:-1] == ("fixed_size_binary",):
            return replace(self, categories=None, dtype=(*self.dtype[:-2], "binary"))
        if self.storage in ("integer", "float") or self.kind in ("str", "bytes"):
            layout = self.layout if self.categories is None else ()
            return replace(
                self, categories=None, ordered=False, notation=None, layout=layout
            )
        return Form("mixed" if self.kind == "mixed" else "str")


def _at_most(x: float) -> float:
    return float(x) if float(x) <= x else math.nextafter(float(x), -math.inf)
