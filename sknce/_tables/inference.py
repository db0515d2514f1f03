"""From a training table and the parameters to its sample space."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from sknce._tables import grids
from sknce._tables.box import Bounds, Box
from sknce._tables.columns import Column, Levels, Reals, Steps
from sknce._tables.reading import RawColumn, RawTable
from sknce._tables.space import TableSpace, position
from sknce._utils.validation import check_option

TYPES = ("continuous", "integer", "categorical")
#: What the parameter ``column_types`` may be.
ColumnTypes = str | Mapping[Hashable, str]

# A text column with more levels than this share of its rows names its rows.
_NEARLY_EVERY_ROW = 0.9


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
        if kind == "categorical":
            columns.append(Levels(_require_cells(raw)))
            continue
        raw.as_numbers(fix=f"It cannot be {kind}: drop it, or make it 'categorical'.")
        # Counts have a step of 1, even if those in the table are all even.
        is_whole = kind == "integer"
        make = Steps if is_whole else Reals
        columns.append(make(raw.name, raw.storage, step=float(is_whole)))
    box = Box.from_bounds(bounds, len(columns))
    return TableSpace(columns, box, table.library, is_strict=True)


def infer_space(
    table: RawTable, column_types: ColumnTypes, bounds: Bounds, point_masses: bool
) -> TableSpace:
    """Return the space of a table of any contents."""
    kinds = declared_types(column_types, table.names)
    columns = [
        _infer_column(_require_cells(raw), kind, point_masses)
        for raw, kind in zip(table.columns, kinds, strict=True)
    ]
    box = Box.from_bounds(bounds, len(columns))
    return TableSpace(columns, box, table.library, is_strict=False)


def _require_cells(raw: RawColumn) -> RawColumn:
    if np.isnan(raw.numbers).all():
        raise ValueError(
            f"Column {raw.name!r} of X is missing in every row, so there is nothing to "
            "learn about it. Drop the column."
        )
    return raw


def _infer_column(raw: RawColumn, kind: str, point_masses: bool) -> Column:
    has_levels = raw.storage in ("boolean", "category") or raw.find_word()
    if kind == "categorical" or (kind == "auto" and has_levels):
        column, n_rows = Levels(raw), np.count_nonzero(~np.isnan(raw.numbers))
        labels = column.labels or []
        if kind == "auto" and len(labels) > max(10, _NEARLY_EVERY_ROW * n_rows):
            raise ValueError(
                f"Column {raw.name!r} of X has {len(labels):,} different texts in "
                f"{n_rows:,} rows, such as {raw.find_word() or labels[0]!r}, as names "
                "or identifiers do. Drop it. If it should hold numbers, make such "
                f"cells missing. To keep it, pass column_types={{{raw.name!r}: "
                "'categorical'}."
            )
        return column

    numbers = raw.as_numbers(fix=f"It cannot be {kind}: make it 'categorical'.")
    numbers = numbers[np.isfinite(numbers)]
    distinct, counts = np.unique(numbers, return_counts=True)
    if not len(distinct):  # All cells are infinite, which reading them will report.
        distinct, counts = np.zeros(1), np.ones(1, dtype=np.intp)
    step, masses = grids.integer_step(distinct, len(numbers)), None
    is_mass = len(distinct) == 1 and point_masses
    if is_whole := kind == "integer" or (kind == "auto" and step and not is_mass):
        if not (step := step or grids.even_step(distinct)):
            raise ValueError(
                f"Column {raw.name!r} of X cannot be 'integer': it holds "
                f"{distinct[(distinct % 1 != 0).argmax()]}, and its values are not "
                "evenly spaced. Round it, or make it 'continuous'."
            )
    else:
        step = grids.even_step(distinct) if 2 < len(distinct) < len(numbers) else 0.0
        if point_masses:
            masses = grids.find_point_masses(distinct, counts, step > 0)
    decimals = grids.count_decimals(distinct)
    if decimals is not None and len(distinct) > 1:
        step = round(step, decimals) or 10.0**-decimals
    origin = float(distinct[len(distinct) // 2])
    make = Steps if is_whole else Reals
    return make(raw.name, raw.storage, masses, origin, step, decimals)
