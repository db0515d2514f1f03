"""From columns back to the kind of table that the user has."""

import re
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from sknce._tables import libraries
from sknce._tables.dates import as_dates, in_notation, in_zone
from sknce._tables.forms import DAY, Form
from sknce._tables.objects import to_objects
from sknce._tables.raw import RawColumn, spell
from sknce._tables.reading import RawTable, as_array, library_of, read_column
from sknce._tables.reading import as_frame as to_narwhals
from sknce._tables.values import Values, is_empty, settle, to_categories, to_values
from sknce._utils.typing import Indices

_NUMERIC = ("float", "integer", "boolean")


def write_table(table: RawTable, as_frame: bool) -> Any:
    """Return a data frame in which each column has its form's dtype, or an array.

    The array is of float64 if that holds all columns, and otherwise of objects.
    """
    columns = [settle(in_notation(raw)) for raw in table.columns]
    if as_frame:
        library = libraries.load(table.library)
        return library.make_frame({raw.name: _write(raw, library) for raw in columns})
    if all(raw.form.storage in _NUMERIC and raw.labels is None for raw in columns):
        cells = [np.where(np.isnan(x.numbers), np.nan, to_values(x)) for x in columns]
        return np.column_stack(cells).astype(np.float64, copy=False)
    return np.column_stack([_objects(raw) for raw in columns])


def fill_gaps(
    X: Any,
    filled: dict[int, tuple[Indices, RawColumn]],
    read: list[RawColumn] | None = None,
) -> Any:
    """Return a copy of `X` in which column j has the cells ``filled[j]`` at their rows.

    Those cells have the training column's form. They take X's dtype where it holds
    them, and no other cell is read or written as a number, so none is rounded.
    `read` has the columns of `X`, if they have been read.
    """
    filled = {j: each for j, each in filled.items() if len(each[0])}
    if (frame := to_narwhals(X)) is None:
        return _fill_array(as_array(X), filled)
    if (name := library_of(X)) == "pandas" and not frame.implementation.is_pandas():
        return type(X)(fill_gaps(frame.to_pandas(), filled))
    library, columns = libraries.load(name), {}
    for j, (rows, raw) in filled.items():
        series = frame.get_column(frame.columns[j])
        own = read[j] if read else read_column(series.name, series)
        cells = _adapt(raw, own)
        if is_empty(own) and cells.form != own.form:
            numbers = np.full(len(frame), np.nan)
            numbers[rows] = cells.numbers
            columns[j] = _write(cells._replace(numbers=numbers), library)
        else:
            order = np.arange(len(frame))
            order[rows] = len(frame) + np.arange(len(rows))
            columns[j] = library.splice(
                series.to_native(), _write(cells, library), order
            )
    return library.with_columns(frame.to_native(), columns)


def _write(raw: RawColumn, library: ModuleType) -> Any:
    if raw.form.categories is None:
        return library.build(to_values(raw), np.isnan(raw.numbers), raw.form)
    values, codes = to_categories(raw)
    categories = library.build(values, np.zeros(len(values), dtype=bool), raw.form)
    return library.categorize(categories, codes, raw.form)


def _objects(raw: RawColumn) -> Values:
    return to_objects(to_values(raw), np.isnan(raw.numbers), raw.form)


def _fill_array(X: Values, filled: dict[int, tuple[Indices, RawColumn]]) -> Values:
    array = X.copy()
    for j, (rows, raw) in filled.items():
        cells = _adapt(raw, read_column(j, X[:, j]))
        values, kind = to_values(cells), array.dtype.kind
        if kind in "US":
            text = Form("str" if kind == "U" else "bytes")
            values = to_values(cells._replace(form=text)).astype(kind)
        elif not (
            {kind, values.dtype.kind} <= set("biuf") or kind == values.dtype.kind != "O"
        ):
            values = _objects(cells)
        array = array.astype(np.promote_types(array.dtype, values.dtype), copy=False)
        array[rows, j] = values
    return array


def _adapt(raw: RawColumn, own: RawColumn) -> RawColumn:
    """Return the new cells of the column `own`, settled in the form that they take."""
    raw = settle(raw)
    form = Form("float64") if own.form.kind == "plain" else own.form
    if raw.storage == "datetime":
        if form.storage == "datetime":
            if is_empty(own) and not _holds(form, raw):
                return raw
            return _require_room(in_zone(raw, form.zone)._replace(form=form), own)
        if text := as_dates(own):
            offset = re.search(r"Z|[+-]\d.*", text.form.notation or "")
            if offset and raw.form.zone:
                raw = in_zone(raw, offset[0])
            raw = _require_room(in_zone(raw, None)._replace(form=text.form), own)
        raw = in_notation(raw)
    # The objects that a column happens to hold do not bind its other cells.
    is_loose = form.dtype == ("object",) and form.categories is None
    if is_empty(own) and not _are_alike(form, raw):
        is_mean = raw.form.storage == "integer" and (raw.numbers % 1 > 0).any()
        form = Form("float64") if is_mean else raw.form
    elif is_loose and raw.form.kind == "mixed":
        form = replace(form, kind="mixed")
    elif is_loose and form.kind == "int" and raw.form.storage == "float":
        form = replace(form, kind="float64")
    elif form.storage != "text" and raw.find_word() is not None:
        form = Form("mixed")
    elif form.kind == "decimal" and not form.digits:  # Each object has its own scale.
        form = replace(form, scale=max(form.scale, raw.form.scale))
    elif raw.form.storage in _NUMERIC and form.categories is None:
        form = _widened(form, raw)
    return raw._replace(form=form)


def _holds(form: Form, dates: RawColumn) -> bool:
    """Tell whether dates are in a form's range, but for their time of day.

    Nanoseconds cannot hold 9999-12-31.
    """
    excess = np.abs(np.clip(dates.numbers, *form.limits) - dates.numbers)
    return not (excess > DAY).any()


def _require_room(dates: RawColumn, own: RawColumn) -> RawColumn:
    if not _holds(dates.form, dates):
        farthest = dates.numbers[[np.nanargmax(np.abs(dates.numbers))]]
        raise ValueError(
            f"A gap in column {own.name!r} of X is to be filled with "
            f"{spell(farthest, 'datetime')[0]}, which that column's dtype cannot hold. "
            "Give it the dtype that it had in the training table."
        )
    return dates


def _are_alike(form: Form, raw: RawColumn) -> bool:
    """Tell whether a dtype is meant for such cells, or is just an empty column's."""
    if form.kind != "null" and form.storage in ("float", "integer"):
        is_number = raw.form.storage in ("float", "integer")
        return is_number or (raw.storage == "text" and raw.labels is None)
    return form.kind != "null" and form.storage == raw.form.storage


def _widened(form: Form, raw: RawColumn) -> Form:
    """Return `form`, or a wider one for cells that only the training dtype holds."""
    x, (low, high) = np.clip(raw.as_numbers(), *raw.form.limits), form.limits
    margin = form.resolution / 2
    if ((x < low - margin) | (x > high + margin)).any():
        if form.kind == "decimal" and form.digits < 38:
            return Form("decimal", digits=38, scale=form.scale)
        if form.storage == "integer" and high < 2**32:
            return Form("int64")
    return form
