"""Read a delimited file into a DataFrame, and report all that is left out.

Rows are counted from 1, as a spreadsheet counts them. Dates and identifiers stay text,
for the estimator to read.
"""

import csv
import io
import re
from itertools import islice, zip_longest
from pathlib import Path
from unicodedata import normalize

import pandas as pd
from charset_normalizer import from_bytes

from sknce._utils.files import open_decompressed

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MAX_BYTES = 20_000_000
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "?", "-", "."]
_PLAIN = str.maketrans(",\N{MINUS SIGN}", ".-")
_TOTALS = r"(?i)(totals?|sum|grand total):?"
_SPREADSHEET_DATES = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y"]
_MAY_BE_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"
# A number whose groups of three digits cannot be mistaken for decimals.
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<mark>[ ']|,(?=\d+[,.])|\.(?=[\d.]+,))"
    r"\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?"
)


def read_table(
    path: Path, max_rows: int, max_columns: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return columns of numbers or of text, with NaN for a gap, and notes."""
    notes: list[str] = []
    try:
        cells = _split(_read_text(path, notes), max_rows, max_columns, notes)
        cells = _drop_remarks(_take_header(cells, notes), notes)
        if cells.empty:
            raise ValueError("it has no rows below its header.")
        return _convert(cells).reset_index(drop=True), notes
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {path} as a table: {error}") from None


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
    return normalize("NFC", str(text))


def _split(
    text: str, max_rows: int, max_columns: int, notes: list[str]
) -> pd.DataFrame:
    """Return the cells of the rows and columns that hold any, by their numbers."""
    lines = [line for line in text.splitlines() if line.strip()]
    middle = lines[len(lines) // 3 : 2 * len(lines) // 3 + 1]  # No title or footer.
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;|,")  # A comma beside another mark is a decimal one.
    try:
        delimiter = sniffer.sniff("\n".join(middle[:20]), "\t;|,").delimiter
    except csv.Error:  # There is only one column.
        delimiter = ","
    file = io.StringIO(text, newline=None)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = [row[: max_columns + 1] for row in islice(reader, max_rows)]
    if next(reader, None):
        notes.append(f"Only the first {max_rows:,} rows were read.")
    if any(any(row[max_columns:]) for row in rows):
        notes.append(f"Only the first {max_columns} columns were read.")
    columns = dict(enumerate(zip_longest(*rows, fillvalue="")))
    cells = pd.DataFrame(columns, range(1, len(rows) + 1), dtype=object)
    cells = cells.iloc[:, :max_columns].map(str.strip)
    cells = cells.mask(cells.map(str.lower).isin(_MISSING))
    if cells.isna().all(axis=None):
        raise ValueError("it is empty.")
    return cells.dropna(how="all").dropna(axis=1, how="all")


def _numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """Return each cell's number, which may have a decimal comma, or NaN."""
    plain = cells.map(
        lambda cell: _ungrouped(cell).translate(_PLAIN), na_action="ignore"
    )
    return plain.apply(pd.to_numeric, errors="coerce")


def _ungrouped(cell: str) -> str:
    """Return a cell in plain characters and, if a number, without thousands marks."""
    cell = normalize("NFKC", cell)
    match = _GROUPED.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))
    return cell.replace(match["mark"], "") if match else cell


def _take_header(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Return the rows below the header, with a distinct name for each column."""
    top = cells.head(200)
    numbers, n_filled = _numbers(top), top.count(axis=1)
    is_numeric = 2 * numbers.count() >= top.count().clip(lower=1)
    has_words = (top.notna() & numbers.isna()).loc[:, is_numeric].any(axis=1)
    is_data = numbers.notna().any(axis=1) & ~has_words & (2 * n_filled > n_filled.max())
    start = top.iloc[0].dropna().tolist()
    if len(start) > 1 and start == list(map(str, range(len(start)))):
        above = top.iloc[:1]  # pandas numbers the columns that have no names.
    else:
        above = top.iloc[: is_data.argmax()] if is_numeric.any() else top
    names = pd.Series([f"column {j + 1}" for j in cells], cells.columns)
    if len(above):
        header = above.count(axis=1).idxmax()
        if (named := cells.loc[header].last_valid_index()) != cells.columns[-1]:
            row = cells.iloc[:, -1].first_valid_index()
            raise ValueError(
                f"row {row} has more cells than the {named + 1} of the header in row "
                f"{header}. Name all columns, and put quotes round any cell that holds "
                "the delimiter."
            )
        names = cells.loc[header].fillna({j: f"Unnamed: {j}" for j in cells})
        _note(notes, "above the table", cells.index[cells.index < header])
        cells = cells[cells.index > header]
    names = names.mask(names.duplicated(), [f"{x} ({j + 1})" for j, x in names.items()])
    return cells.set_axis(names.tolist(), axis=1)


def _drop_remarks(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop repeats of the header, totals, and lone words among rows with numbers."""
    is_remark = ((cells == cells.columns) | cells.isna()).all(axis=1)
    has_number = _numbers(cells).notna().any(axis=1)
    if has_number.mean() > 0.5:
        is_remark |= ~has_number & (cells.count(axis=1) == 1) & (cells.shape[1] > 1)
        is_remark.iloc[-1] |= cells.iloc[-1].dropna().str.fullmatch(_TOTALS).any()
    _note(notes, "as a header, a remark or totals", cells.index[is_remark])
    return cells[~is_remark].dropna(axis=1, how="all")


def _convert(cells: pd.DataFrame) -> pd.DataFrame:
    """Turn each column of numbers into numbers. A stray word among them is an error."""
    given = cells.mask(cells == "None")  # Among text, this may be an answer.
    numbers = _numbers(given)
    numbers = numbers.loc[:, numbers.count() > 0.9 * given.count()]
    written = given[numbers.columns].stack().dropna().map(_ungrouped).astype(str)
    unclear = numbers.stack().reindex(written.index).isna()
    if unclear.any():
        row, name = unclear.idxmax()
        raise ValueError(
            f"{written[row, name][:20]!r} in row {row} under {name!r} is not a plain "
            "number, as the other cells there are. Correct it, or leave it empty."
        )
    commas = written[written.str.contains(",")]
    points = written[written.str.contains(".", regex=False)]
    if len(commas) and (len(points) or commas.str.fullmatch(_MAY_BE_THOUSANDS).all()):
        examples = " and ".join(map(repr, [commas.iloc[0], *points.head(1)]))
        raise ValueError(
            f"in {examples}, it is unclear what marks decimals. Save the numbers with "
            "a decimal point and no thousands separator."
        )
    return pd.DataFrame(
        {x: numbers[x] if x in numbers else _with_iso_dates(cells[x]) for x in cells}
    )


def _with_iso_dates(cells: pd.Series) -> pd.Series:
    """Return a column of text, in which a spreadsheet's dates become ISO 8601 ones."""
    tries = (
        pd.to_datetime(cells, format=x, errors="coerce") for x in _SPREADSHEET_DATES
    )
    readings = [dates for dates in tries if dates.count() == cells.count()]
    if any(not dates.equals(readings[0]) for dates in readings):
        raise ValueError(
            f"under {cells.name!r}, it is unclear whether days or months come first. "
            "Save the dates in the form 2024-01-31."
        )
    return readings[0].dt.strftime("%Y-%m-%d") if readings else cells


def _note(notes: list[str], reason: str, rows: pd.Index) -> None:
    if len(rows):
        shown = ", ".join(map(str, rows[:5]))
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        notes.append(f"Left out, {reason}: row{'s' * (len(rows) > 1)} {shown}{more}.")
