"""Find the numbers in a delimited file, and report all that is left out."""

import csv
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demo.numbers import count_numbers, find_decimal_mark, is_missing, parse
from sknce.text import LineCorpus

_MAX_CHARACTERS = 20_000_000
_CELLS_TO_JUDGE_BY = 20_000
_TOTALS = {"total", "totals", "sum", "grand total"}


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(
    path: Path, max_lines: int, max_columns: int
) -> tuple[NDArray[np.float64], list[str], list[str]]:
    """Return the complete rows of the numeric columns, their names, and notes."""
    notes: list[str] = []
    try:
        rows = _split(_read_lines(path, max_lines, notes))
        width = _usual_width(rows)
        sample = _spread([row for row in rows if len(row.cells) == width], width)
        decimal = find_decimal_mark([cell for row in sample for cell in row.cells])
        columns = [j for j in range(width) if _is_numeric(sample, j, decimal)]
        if not columns:
            raise ValueError(
                "no column holds numbers. Cells must be divided by commas, semicolons "
                f"or tabs; line {rows[-1].line} starts {rows[-1].cells[0][:40]!r}."
            )
        names, rows = _take_header(rows, width, columns, decimal, notes)
        columns = _choose_columns(rows, names, columns, max_columns, notes)
        values = _convert(rows, names, columns, decimal, notes)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {path} as a table: {error}") from None
    return values, [names[j] for j in columns], notes


def _read_lines(path: Path, max_lines: int, notes: list[str]) -> list[str]:
    def read(encoding: str | None) -> list[str]:
        lines, room = [], _MAX_CHARACTERS
        for line in LineCorpus(path, encoding=encoding):
            if len(lines) == max_lines or room < 0:
                notes.append(f"Only the first {len(lines):,} lines were read.")
                break
            lines.append(line)
            room -= len(line)
        return lines

    try:
        lines = read(None)
    except ValueError:
        lines = read("latin-1")  # Numbers are the same in all one-byte encodings.
    if any("\0" in line for line in lines):
        raise ValueError("it is not a text file. Save it as CSV in UTF-8.")
    if not any(line.strip().strip(',;\t "') for line in lines):
        raise ValueError("it is empty.")
    return lines


def _split(lines: list[str]) -> list[Row]:
    """Split the lines at the delimiter that leaves the most of them as numbers."""

    def split(delimiter: str, limit: int | None = None) -> list[Row]:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = (Row(reader.line_num, [x.strip() for x in cells]) for cells in reader)
        return list(islice((row for row in rows if any(row.cells)), limit))

    def digits(delimiter: str) -> int:
        rows = split(delimiter, 50)
        if not rows or (delimiter != "," and _usual_width(rows) == 1):
            return -1
        cells = (cell for row in rows for cell in row.cells)
        return sum(
            len(cell)
            for cell in cells
            if count_numbers([cell], ".") or count_numbers([cell], ",")
        )

    csv.field_size_limit(_MAX_CHARACTERS)
    return split(max(",;\t", key=digits))


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _spread(rows: list[Row], width: int) -> list[Row]:
    return rows[:: max(1, len(rows) // max(20, _CELLS_TO_JUDGE_BY // width))]


def _is_numeric(rows: list[Row], column: int, decimal: str) -> bool:
    return 2 * count_numbers((row.cells[column] for row in rows), decimal) > len(rows)


def _take_header(
    rows: list[Row], width: int, columns: list[int], decimal: str, notes: list[str]
) -> tuple[list[str], list[Row]]:
    """Return the names of all columns, and the rows below them."""

    def is_data(row: Row) -> bool:
        cells = [row.cells[j] for j in columns if j < len(row.cells)]
        given = [cell for cell in cells if not is_missing(cell)]
        return len(row.cells) == width and 0 < count_numbers(given, decimal) == len(
            given
        )

    first = next((i for i, row in enumerate(rows) if is_data(row)), 0)
    start = [cell for cell in rows[0].cells if cell]
    if not first and len(start) > 1 and start == list(map(str, range(len(start)))):
        first = 1  # pandas numbers the columns that have no names.
    names = [""] * width
    if first:
        above = rows[:first]
        header = max(above, key=lambda row: sum(map(bool, row.cells[:width])))
        if len(header.cells) <= columns[-1]:
            raise ValueError(
                f"line {header.line} names {len(header.cells)} of the {width} columns. "
                "Name them all; if commas mark decimals, divide cells by semicolons."
            )
        names = (header.cells + names)[:width]
        if skipped := [row.line for row in above if row is not header]:
            notes.append(f"Left out above the numbers: {_lines(skipped)}.")
    return [name or f"column {j + 1}" for j, name in enumerate(names)], rows[first:]


def _choose_columns(
    rows: list[Row], names: list[str], columns: list[int], limit: int, notes: list[str]
) -> list[int]:
    def cells(j: int) -> list[str]:
        return [row.cells[j] for row in rows[:200] if j < len(row.cells)]

    others = [j for j in sorted(set(range(len(names))) - set(columns)) if any(cells(j))]
    if others:
        shown = (
            f"{names[j]!r} ({next(filter(None, cells(j)))[:20]!r})" for j in others
        )
        notes.append(f"Left out, as mostly not numbers: {', '.join(shown)}.")
    numbering = cells(0)
    if (
        len(columns) > 1
        and len(numbering) > 2
        and any(
            numbering == [str(start + i) for i in range(len(numbering))]
            for start in (0, 1)
        )
    ):
        notes.append(f"Left out, as it only numbers the rows: {names[0]!r}.")
        columns = columns[1:]
    if len(columns) > limit:
        notes.append(f"Only the first {limit} of {len(columns):,} columns were read.")
    return columns[:limit]


def _convert(
    rows: list[Row],
    names: list[str],
    columns: list[int],
    decimal: str,
    notes: list[str],
) -> NDArray[np.float64]:
    if any(cell.lower().rstrip(":") in _TOTALS for cell in rows[-1].cells):
        notes.append(f"Left out, as a row of totals: line {rows[-1].line}.")
        rows = rows[:-1]
    values = np.full((len(rows), len(columns)), np.nan)
    for i, (line, cells) in enumerate(rows):
        if any(cells[len(names) :]):
            raise ValueError(
                f"line {line} has {len(cells)} cells where most have {len(names)}. Put "
                "quotes round any cell that holds the delimiter."
            )
        if len(cells) > columns[-1]:
            values[i] = [parse(cells[j], decimal) for j in columns]
    gaps = np.isnan(values)
    if bad := np.flatnonzero(gaps.any(axis=1)).tolist():
        cells, j = rows[bad[0]].cells, columns[gaps[bad[0]].argmax()]
        example = (
            f"{cells[j][:20]!r} under {names[j]!r}"
            if len(cells) > columns[-1]
            else "too few cells"
        )
        lines = _lines([rows[i].line for i in bad])
        notes.append(f"Left out, as a number is missing ({example}): {lines}.")
    return values[~gaps.any(axis=1)]


def _lines(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}"
