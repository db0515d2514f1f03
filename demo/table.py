"""Read a delimited file into a DataFrame, and report all that is left out.

Rows are counted from 1, as a spreadsheet counts them.
"""

import io
import re
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import pandas as pd
from charset_normalizer import from_bytes

from demo.columns import convert_columns
from demo.numbers import find_decimal_mark, is_missing, parse_cells
from sknce._utils.files import open_decompressed

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MAX_BYTES, _MAX_CELLS, _CELLS_TO_JUDGE_BY = 20_000_000, 5_000_000, 20_000
_TOTALS = {"total", "totals", "sum", "grand total"}


class Grid(NamedTuple):
    """The stripped cells of a file's non-empty rows, by row number."""

    cells: pd.DataFrame
    #: How many cells each line has in the file. `cells` pads the short ones.
    lengths: list[int]

    @property
    def width(self) -> int:
        """The usual number of cells in a line."""
        return mode(reversed(self.lengths))


def read_table(
    path: Path, max_rows: int, max_columns: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return the usable columns, as floats or text with NaN for a gap, and notes."""
    notes: list[str] = []
    try:
        text = _read_text(path, notes)
        delimiter = max(",;\t|", key=lambda each: _plausibility(text, each))
        grid = _split(text, delimiter, max_rows, notes)
        sample = _spread(grid.cells.iloc[:, : grid.width])
        decimal = find_decimal_mark(sample.to_numpy().ravel().tolist())
        numeric = _numeric_columns(sample, decimal)
        cells = _take_header(grid, numeric, decimal, notes)
        is_numeric = [j in numeric for j in range(grid.width)]
        cells = _drop_footers(cells, is_numeric, decimal, notes)
        if cells.empty:
            raise ValueError("it has no rows below its header.")
        table = convert_columns(cells, is_numeric, decimal, max_columns, notes)
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as a table: {error}".strip()) from None
    return table.reset_index(drop=True), notes


def _read_text(path: Path, notes: list[str]) -> str:
    with open_decompressed(str(path)) as file:
        data = file.read(_MAX_BYTES)
        if file.read(1):
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r"))]
            notes.append(f"Only the first {len(data):,} bytes were read.")
    # With so high a threshold, no file is refused for looking unlike prose.
    text = from_bytes(data, cp_isolation=_ENCODINGS, threshold=9).best()
    if text is None or "\0" in str(text):
        raise ValueError("it is not a text file in UTF-8. Save it as CSV in UTF-8.")
    if not re.search(r'[^\s,;|"]', str(text)):
        raise ValueError("it is empty.")
    return re.sub(r"\r+\n?", "\n", str(text))


def _split(text: str, delimiter: str, max_rows: int, notes: list[str]) -> Grid:
    """Split the first rows at a delimiter."""
    lines = re.sub(r'(?<!\w)"[^"]*"', "_", text).split("\n", max_rows)[:max_rows]
    lengths = [x.count(delimiter) + 1 for x in lines if x.strip(f"{delimiter} \t")]
    longest = max(lengths, default=1)
    max_rows = min(max_rows, _MAX_CELLS // longest)
    if max_rows < 2:
        raise ValueError(f"it has a line of {longest:,} cells.")
    cells = pd.read_csv(
        io.StringIO(text),
        sep=delimiter,
        names=range(longest),
        index_col=False,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        nrows=max_rows,
    ).map(str.strip)
    if len(cells) == max_rows and text.rstrip().count("\n") >= max_rows:
        notes.append(f"Only the first {max_rows:,} rows were read.")
    cells.index += 1
    return Grid(cells[(cells != "").any(axis=1)], lengths or [1])


def _plausibility(text: str, delimiter: str) -> tuple[int, int]:
    """Rank a delimiter by the characters that it leaves in numbers, then by columns."""
    if delimiter != "," and delimiter not in text:
        return -1, 0
    try:
        grid = _split(text, delimiter, 50, [])
    except ValueError:
        return -1, 1
    if delimiter != "," and grid.width == 1:
        return -1, 0
    cells = grid.cells.iloc[:, :200]
    is_number = parse_cells(cells, ".").notna() | parse_cells(cells, ",").notna()
    return int((cells.map(len) * is_number).sum(axis=None)), grid.width


def _spread(cells: pd.DataFrame) -> pd.DataFrame:
    """Return a few evenly spaced rows, which are enough to judge the columns by."""
    n_rows = max(20, _CELLS_TO_JUDGE_BY // cells.shape[1])
    return cells.iloc[:: max(1, len(cells) // n_rows)]


def _numeric_columns(cells: pd.DataFrame, decimal: str) -> list[int]:
    """Return the columns in which most filled cells, a name aside, are numbers."""
    n_numbers = parse_cells(cells, decimal).count()
    n_others = (~cells.map(is_missing)).sum() - n_numbers
    return list(cells.columns[(n_numbers > 0) & (n_numbers >= n_others)])


def _take_header(
    grid: Grid, numeric: list[int], decimal: str, notes: list[str]
) -> pd.DataFrame:
    """Return the rows below the header, with a distinct name for each column."""
    cells, width = grid.cells.iloc[:, : grid.width], grid.width
    top = cells.head(200)
    n_filled = (top != "").sum(axis=1)
    n_numbers = parse_cells(top[numeric], decimal).count(axis=1)
    has_words = (~top[numeric].map(is_missing)).sum(axis=1) > n_numbers
    is_data = (n_numbers > 0) & ~has_words & (2 * n_filled > n_filled.max())
    start = [cell for cell in top.iloc[0] if cell]
    if len(start) > 1 and start == list(map(str, range(len(start)))):
        first = 1  # pandas numbers the columns that have no names.
    elif is_data.any():
        first = int(is_data.argmax())
    else:  # With no numbers to go by, the first full row is the header.
        first = int(n_filled.argmax()) + 1

    names = [""] * width
    if first:
        header = n_filled.iloc[:first].idxmax()
        names = list(cells.loc[header])
        n_named = max((j + 1 for j in range(width) if names[j]), default=0)
        if min(grid.lengths) < width and n_named <= max(numeric, default=-1):
            raise ValueError(
                f"row {header} names {n_named} of the {width} columns. Name them all; "
                "if commas mark decimals, divide cells by semicolons."
            )
        # Between the header and the first full row of numbers may lie rows with gaps.
        while top.index[first - 1] > header and n_numbers.iloc[first - 1]:
            first -= 1
        _note(notes, "above the table", top.index[:first].drop(header))
    beyond = (grid.cells.iloc[first:, width:] != "").any(axis=1)
    if beyond.any():
        raise ValueError(
            f"row {beyond.idxmax()} has more cells than the {width} of most rows. Put "
            "quotes round any cell that holds the delimiter."
        )

    cells = cells.iloc[first:]
    is_repeat = (cells == names).all(axis=1)
    _note(notes, "as the header again", cells.index[is_repeat])
    distinct: dict[str, None] = {}
    for j, name in enumerate(names, 1):
        name = name or f"column {j}"
        distinct[f"{name} (column {j})" if name in distinct else name] = None
    return cells[~is_repeat].set_axis(list(distinct), axis=1)


def _drop_footers(
    cells: pd.DataFrame, is_numeric: list[bool], decimal: str, notes: list[str]
) -> pd.DataFrame:
    """Drop rows that hold only a remark, and a last row of totals."""
    if any(is_numeric) and len(is_numeric) > 1:
        lone = cells[(cells != "").sum(axis=1) == 1]
        remarks = lone.index[parse_cells(lone, decimal).count(axis=1) == 0]
        _note(notes, "as a remark with no numbers", remarks)
        cells = cells.drop(remarks)
    if len(cells) and any(x.lower().rstrip(":") in _TOTALS for x in cells.iloc[-1]):
        _note(notes, "as a row of totals", cells.index[-1:])
        cells = cells.iloc[:-1]
    return cells


def _note(notes: list[str], reason: str, rows: pd.Index) -> None:
    if len(rows):
        shown = ", ".join(map(str, rows[:5]))
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        notes.append(f"Left out, {reason}: row{'s' * (len(rows) > 1)} {shown}{more}.")
