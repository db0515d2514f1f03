"""From a training table and the parameters to its sample space."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sknce._tables.box import Bounds
from sknce._tables.calendar import Dates
from sknce._tables.checking import check_finite
from sknce._tables.columns import Column, Levels, Reals, Steps
from sknce._tables.dates import as_dates
from sknce._tables.forms import DAY
from sknce._tables.grids import Grid
from sknce._tables.heaps import are_far, find_heaps
from sknce._tables.identifiers import Identifiers, names_rows, require_words
from sknce._tables.numbers import find_walls, fit_numbers, outer_heaps
from sknce._tables.reading import TEMPORAL, RawColumn, RawTable
from sknce._tables.rules.finding import find_rules
from sknce._tables.space import TableSpace, position
from sknce._tables.zones import summer_offset
from sknce._training.holdout import find_copies
from sknce._utils.typing import Mask
from sknce._utils.validation import check_option

TYPES = ("continuous", "integer", "categorical", "datetime", "identifier")
#: What the parameter ``column_types`` may be.
ColumnTypes = str | Mapping[Hashable, str]

# Rare levels are pooled only in a text column that has more than these.
_MANY_LEVELS = 50


class Reading(NamedTuple):
    """The estimator's parameters of these names, which say how to read a table."""

    column_types: ColumnTypes = "auto"
    bounds: Bounds = None
    point_masses: bool = True
    rules: bool = True
    min_frequency: int = 5


def declared_types(column_types: ColumnTypes, names: list[Hashable]) -> list[str]:
    """Return the type that the parameter gives each column, or "auto"."""
    options = ("auto", *TYPES)
    if not isinstance(column_types, Mapping):
        if not isinstance(column_types, str):
            raise TypeError(
                "column_types must be 'auto', one type for all columns, or a mapping "
                f"such as {{{names[0]!r}: 'integer'}}, got {column_types!r}."
            )
        return [check_option("column_types", column_types, options)] * len(names)
    kinds = ["auto"] * len(names)
    for key, kind in column_types.items():
        check_option(f"column_types[{key!r}]", kind, options)
        kinds[position("column_types", key, names)] = kind
    return kinds


def strict_space(table: RawTable, kinds: Sequence[str], bounds: Bounds) -> TableSpace:
    """Return the strict space whose columns have the types `kinds`."""
    columns: list[Column] = []
    for raw, kind in zip(table.columns, kinds, strict=True):
        if kind in ("datetime", "identifier") or raw.storage in TEMPORAL:
            raise ValueError(
                f"Column {raw.name!r} of X holds dates, times or identifiers, which "
                "only energy='autoregressive' takes. Drop it, or turn it into numbers "
                "first, such as the days since a fixed date, the month or the weekday."
            )
        if kind == "categorical":
            columns.append(Levels(_require_cells(raw)))
            continue
        raw.as_numbers(fix=f"It cannot be {kind}: drop it, or make it 'categorical'.")
        raw = _as_kept(raw, is_whole=kind == "integer")
        # Counts have a step of 1, even if those in the table are all even.
        columns.append(Steps(raw, Grid(0.0, 1.0)) if kind == "integer" else Reals(raw))
    return TableSpace.within(bounds, columns, table, is_strict=True)


def infer_space(table: RawTable, reading: Reading) -> TableSpace:
    """Return the space of a table of any contents."""
    kinds = declared_types(reading.column_types, table.names)
    # A table that was pasted twice has no more heaps or rules than it had before.
    cells = np.array([raw.numbers for raw in table.columns]).T
    firsts = find_copies(cells, continuous=False)
    counted = firsts == np.arange(len(firsts))
    # Rules among several columns with zones are about the time that has passed.
    zones = [raw.form.date_zone for raw in table.columns if raw.form.date_zone]
    offset = summer_offset(zones[0]) if len(zones) > 1 else None
    columns: list[Column] = []
    for raw, kind in zip(table.columns, kinds, strict=True):
        _require_cells(raw)
        if kind in ("auto", "datetime") and (
            dates := as_dates(raw, raw.form.date_zone)
        ):
            columns.append(_fit_dates(dates, offset, counted, reading))
        else:
            columns.append(_infer_column(raw, kind, counted, reading))
        columns[-1].gap_share = float(np.isnan(raw.numbers).mean())
    if all(column.type == "identifier" for column in columns):
        raise ValueError(
            "Every column of X is an identifier, such as a name or a number for each "
            "row, so there is nothing to learn. To keep a column, declare its type, as "
            f"in column_types={{{table.names[0]!r}: 'categorical'}}."
        )
    space = TableSpace.within(reading.bounds, columns, table, is_strict=False)
    if reading.rules:
        for x, column, raw in zip(cells.T, columns, table.columns, strict=True):
            x[:] = column.encode(raw)  # A second matrix would take longer.
        check_finite(cells, table.names, "X", allow_nan=True)
        X = cells if counted.all() else cells[counted]
        space.obey(find_rules(columns, X), X)
    return space


def _require_cells(raw: RawColumn) -> RawColumn:
    if np.isnan(raw.numbers).all():
        raise ValueError(
            f"Column {raw.name!r} of X is missing in every row, so there is nothing to "
            "learn about it. Drop the column."
        )
    return raw


def _as_kept(raw: RawColumn, is_whole: bool) -> RawColumn:
    """Return a column of numbers with a form that can hold what will be drawn."""
    if raw.storage == "float" or (is_whole and raw.storage in ("integer", "boolean")):
        return raw
    storage = "integer" if is_whole else "float"
    return raw._replace(storage=storage, form=raw.form.plain())


def _fit_dates(
    raw: RawColumn, offset: float | None, counted: Mask, reading: Reading
) -> Dates:
    low, high = raw.form.limits
    is_known = ~np.isnan(raw.numbers)
    middle = np.median(raw.numbers[is_known])
    if raw.storage == "datetime" and not low - DAY <= middle <= high + DAY:
        raise ValueError(
            f"Column {raw.name!r} of X holds mostly dates outside the years 1 to 9999. "
            "If it was converted from numbers, check their unit."
        )
    column = Dates(raw, offset)
    x = column.encode(raw)[counted & is_known]
    distinct, counts = np.unique(x, return_counts=True)
    if reading.point_masses:  # A date such as 9999-12-31 is a code.
        heaps = outer_heaps(
            distinct, distinct[find_heaps(distinct, counts, column.step)]
        )
        column.values = heaps[are_far(heaps, *np.setdiff1d(distinct, heaps)[[0, -1]])]
    if reading.rules:
        column.walls = find_walls(column, distinct, counts)
    return column


def _infer_column(raw: RawColumn, kind: str, counted: Mask, reading: Reading) -> Column:
    if kind == "datetime":
        raise ValueError(
            f"Column {raw.name!r} of X cannot be 'datetime': it holds neither dates "
            "nor ISO 8601 text like '2024-01-31'. Convert it to dates first."
        )
    if kind == "identifier" or (
        kind == "auto" and names_rows(raw._replace(numbers=raw.numbers[counted]))
    ):
        return Identifiers(raw)
    if kind == "auto" and raw.storage == "text":
        counts = np.unique(raw.numbers[~np.isnan(raw.numbers)], return_counts=True)[1]
        least = reading.min_frequency if len(counts) > _MANY_LEVELS else 1
        if counts[counts < least].sum() > counts.sum() / 2:
            require_words(raw)
        return Levels(raw, least)
    if kind == "categorical" or (kind == "auto" and _has_levels(raw)):
        return Levels(raw)
    x = raw.as_numbers(fix=f"It cannot be {kind}: make it 'categorical'.")
    if raw.storage not in ("float", "integer"):
        raw = _as_kept(raw, is_whole=bool(kind == "integer" and not np.nansum(x % 1)))
    raw = raw._replace(numbers=x[counted], labels=None)
    return fit_numbers(raw, kind, reading.point_masses, reading.rules)


def _has_levels(raw: RawColumn) -> bool:
    if raw.storage != "integer" or raw.labels is None:
        return raw.storage in ("boolean", "category")
    # Whole numbers that no float can hold are codes if they repeat, as accounts do.
    n_huge = sum(abs(int(x)) > 2**53 for x in raw.labels)
    return len(raw.labels) < 2 * n_huge and len(raw.labels) <= 0.9 * len(raw.numbers)
