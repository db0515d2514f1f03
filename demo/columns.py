"""Give a table's columns their types, and leave out those that no density can use."""

import re

import pandas as pd

from demo.numbers import is_missing, parse

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"^\d+[-/.] ?\d+[-/.] ?\d|^\d{4}-\d\d$|\d:\d\d"
    rf"|\b{_MONTH}\W+\d|\d\W+{_MONTH}\b",
    re.IGNORECASE,
)
# A spreadsheet may save a date as its number of days since 1900: here, 1927 to 2119.
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|fecha)(?![a-z]))|[a-z]Date$")
_SERIAL_DATES = 10_000, 80_000
_ID_NAME = re.compile(r"(?i:^id$|[ _]id$)|[a-z]I[Dd]$")


def convert_columns(
    cells: pd.DataFrame,
    is_numeric: list[bool],
    decimal: str,
    max_columns: int,
    notes: list[str],
) -> pd.DataFrame:
    """Return the first usable columns as floats or text, with NaN for each gap."""
    columns: dict[str, pd.Series] = {}
    left_out: dict[str, list[str]] = {}
    for j, (name, column) in enumerate(cells.items()):
        # In a column of text, "None" is more often an answer than a gap.
        is_gap = column.map(is_missing) & (
            is_numeric[j] | (column.str.lower() != "none")
        )
        given = column[~is_gap]
        if given.empty:
            if name != f"column {j + 1}":
                left_out.setdefault("empty", []).append(repr(name))
        elif len(columns) == max_columns:
            notes.append(f"Only the first {max_columns} usable columns were read.")
            break
        else:
            values = given.apply(parse, decimal=decimal) if is_numeric[j] else given
            if reason := _why_unusable(
                values, may_number_rows=j == 0 < len(is_numeric) - 1
            ):
                example = f"{name!r} ({given.iloc[0][:20]!r})"
                left_out.setdefault(reason, []).append(example)
            elif is_numeric[j]:
                columns[name] = values
                _note_non_numbers(given[values.isna()], notes)
            else:
                columns[name] = _merge_spellings(given, notes)
    said = [f"Left out, as {why}: {', '.join(x)}." for why, x in left_out.items()]
    if not columns:
        raise ValueError(
            "no column holds numbers or categories. Cells must be divided by commas, "
            f"semicolons, tabs or bars. {' '.join(said)}"
        )
    notes += said
    return pd.DataFrame(columns, index=cells.index).dropna(how="all")


def _why_unusable(values: pd.Series, may_number_rows: bool) -> str | None:
    """Say what a column holds, if it is neither measures nor categories."""
    if values.dtype != float:
        if values.head(200).map(_DATE.search).notna().mean() > 0.5:
            return "dates or times"
        is_unique = values.nunique() > len(values) / 2
        return "text that hardly repeats" if is_unique else None
    if _DATE_NAME.search(values.name) and values.between(*_SERIAL_DATES).all():
        return "dates or times"
    if len(values) < 3 or not values.is_unique or (values % 1 != 0).any():
        return None
    counts_up = values.iloc[0] in (0, 1) and (values.diff().iloc[1:] == 1).all()
    is_id = (may_number_rows and counts_up) or _ID_NAME.search(values.name)
    return "ids or row numbers" if is_id else None


def _note_non_numbers(cells: pd.Series, notes: list[str]) -> None:
    if len(cells):
        notes.append(
            f"Taken as gaps: {len(cells):,} of the cells under {cells.name!r}, which "
            f"are not numbers, such as {cells.iloc[0][:20]!r} in row {cells.index[0]}."
        )


def _merge_spellings(cells: pd.Series, notes: list[str]) -> pd.Series:
    """Give words that differ only in case, width or a last dot their usual spelling."""
    keys = cells.str.normalize("NFKC").str.casefold().str.rstrip(".")
    # In a short code, such as the genotype Aa, letter case may carry the meaning.
    keys = keys.where(cells.str.len() > 2, cells)
    merged = cells.groupby(keys).transform(lambda group: group.mode().iloc[0])
    if (changed := merged != cells).any():
        row = changed.idxmax()
        notes.append(
            f"Respelled: {changed.sum():,} of the cells under {cells.name!r}, such as "
            f"{cells[row][:20]!r} to {merged[row][:20]!r} in row {row}."
        )
    return merged
