"""Read numbers that are written with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

import pandas as pd

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."}
_PLAIN = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "}
) | {ord(x) + 0xFEE0: x for x in "0123456789+-.,"}  # The full-width forms.
_SWAP_MARKS = str.maketrans(",.", ".,")
_NUMBER = re.compile(
    r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?([eE][+-]?\d+)?"
)
# Accounts write a negative number in brackets, or with its minus sign last.
_BOOKKEEPING = re.compile(r"^\((.+)\)$|^(.+)-$")
_GROUP_MARK = re.compile("[, ']")


def is_missing(cell: str) -> bool:
    """Tell whether a cell is blank, or a usual word for no value."""
    return cell.lower() in _MISSING


def parse(cell: str, decimal: str) -> float:
    """Return the finite number in a cell, or NaN."""
    if not cell.isascii():
        cell = cell.translate(_PLAIN)
    if cell.endswith((")", "-")):
        cell = _BOOKKEEPING.sub(r"-\1\2", cell)
    if decimal == ",":
        cell = cell.translate(_SWAP_MARKS)
    if not _NUMBER.fullmatch(cell):
        return math.nan
    number = float(_GROUP_MARK.sub("", cell))
    return number if math.isfinite(number) else math.nan


def parse_cells(cells: pd.DataFrame, decimal: str) -> pd.DataFrame:
    """Return the number in each cell of a table, or NaN."""
    return cells.map(parse, decimal=decimal).astype(float)


def _count_numbers(cells: Iterable[str], decimal: str) -> int:
    """Return how many cells hold a number."""
    return sum(not math.isnan(parse(cell, decimal)) for cell in cells)


def find_decimal_mark(cells: list[str]) -> str:
    """Return the mark under which more cells are numbers; refuse to guess 1,234."""
    with_point, with_comma = _count_numbers(cells, "."), _count_numbers(cells, ",")
    if with_point == with_comma:
        for cell in cells:
            if "," in cell and _count_numbers([cell], "."):
                raise ValueError(
                    f"the comma in {cell!r} may mark decimals or thousands. Save the "
                    "numbers with a decimal point and no thousands separator."
                )
    return "," if with_comma > with_point else "."
