"""Between a column and Python objects, as lists and arrays of objects hold them."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from sknce._tables.forms import UNITS, Form
from sknce._tables.raw import TEMPORAL, RawColumn
from sknce._tables.values import Values, escape, read_integers
from sknce._tables.zones import EPOCH, MICROSECOND, from_clock, make_zone, zone_name
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import is_missing

# A subclass comes before its base.
_KINDS: dict[str, Any] = {
    "str": str,
    "bytes": bytes,
    "bool": bool | np.bool_,
    "duration": timedelta | np.timedelta64,
    "datetime": datetime | np.datetime64,
    "date": date,
    "time": time,
    "int": int | np.integer,
    "decimal": Decimal,
    "float16": np.float16,
    "float32": np.float32,
}
_NUMBERS = {"bool", "int", "decimal", "float16", "float32", "float64"}
_BOXES = ("Timestamp", "Timedelta", "Period")


def read_cells(name: Hashable, cells: Sequence[Any], table: str) -> RawColumn:
    """Return the column with these cells, which may be of any type."""
    try:
        places = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} of {table} holds a cell of {error}, where the argument "
            "must be a string or a number. Drop the column, or spread it over several."
        ) from None
    codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    return read_distinct(name, list(places), codes)


def read_distinct(name: Hashable, distinct: list[Any], codes: Indices) -> RawColumn:
    """Return the column whose cells are ``distinct[codes]``, with a gap for -1."""
    if set(map(type, distinct)) == {str}:
        raw = RawColumn(name, "text", np.empty(0), form=Form("str"))
        return raw.with_texts(distinct, codes)
    is_known = [type(x) is str or not is_missing(x) for x in distinct]
    if any(
        k and not isinstance(x, str) for x, k in zip(distinct, is_known, strict=True)
    ):
        # A blank among numbers or dates must not turn them into text.
        is_known = [
            bool(x.strip()) if isinstance(x, str) else known
            for x, known in zip(distinct, is_known, strict=True)
        ]
    values = [x for x, known in zip(distinct, is_known, strict=True) if known]
    codes = np.append(np.where(is_known, np.cumsum(is_known) - 1, -1), -1)[codes]
    codes, form = codes.astype(np.intp), _form_of(values)
    raw = RawColumn(name, form.storage, np.empty(0), form=form)
    if form.storage == "text":
        texts = [escape(x) if isinstance(x, bytes) else str(x) for x in values]
        return raw.with_texts(texts, codes)
    if form.storage == "integer":
        return read_integers(raw, list(map(int, values)), codes)
    if form.storage in TEMPORAL:
        numbers = read_times(values, form.date_zone)
    else:
        numbers = np.array(list(map(float, values)))
    return raw._replace(numbers=np.append(numbers, np.nan)[codes])


def _kind_of(cls: type) -> str:
    for kind, base in _KINDS.items():
        if issubclass(cls, base):
            return kind
    if hasattr(cls, "to_timestamp"):  # A period of pandas.
        return "datetime"
    # Any other object that is no number counts as its text.
    return "float64" if hasattr(cls, "__float__") else "str"


def _form_of(values: list[Any]) -> Form:
    classes = set(map(type, values))
    kinds = set(map(_kind_of, classes))
    if not kinds:
        return Form("null")
    if kinds in ({"decimal"}, {"decimal", "int"}):
        powers = [x.as_tuple().exponent for x in values if isinstance(x, Decimal)]
        scale = max([0, *(-x for x in powers if isinstance(x, int))])
        is_finite = all(isinstance(x, int) for x in powers)
        return Form("decimal", scale=min(scale, 200)) if is_finite else Form("float64")
    kinds = {"datetime"} if kinds == {"date", "datetime"} else kinds
    if len(kinds) > 1:
        if kinds <= _NUMBERS:
            return Form("float64")
        is_literal = all(_literal(str(x)) == x for x in values)
        return Form("mixed" if is_literal else "str")
    form = Form(kinds.pop())
    if form.storage not in TEMPORAL:
        return form
    first = values[0]
    unit, box = "D" if form.kind == "date" else "us", (type(first).__name__,)
    form = replace(form, unit=unit, zone=zone_name(getattr(first, "tzinfo", None)))
    if len(classes) > 1 or box[0] not in _BOXES:
        return form
    if box[0] == "Period":
        return replace(form, unit=period_unit(first), box=(*box, first.freqstr))
    return replace(form, box=box)


def _literal(label: str) -> object:
    """Return the number or the flag that is written exactly so, or else the text."""
    for convert in (int, float):
        with suppress(ValueError):
            if str(convert(label)) == label != "nan":
                return convert(label)
    return {"True": True, "False": False}.get(label, label)


def read_times(cells: Sequence[Any], zone: str | None) -> Floats:
    """Return each cell on its own clock or, given a `zone`, as an instant.

    A cell without an offset is then taken to be in that zone.
    """
    clock = np.array(list(map(microseconds, cells)))
    if zone is None:
        return clock
    offsets = np.array(
        [x.utcoffset() if isinstance(x, datetime) else None for x in cells], "m8[us]"
    ) / np.timedelta64(1, "us")
    return np.where(np.isnan(offsets), from_clock(clock, zone), clock - offsets)


def microseconds(cell: Any) -> float:
    """Return the number of one date, time, period or duration."""
    if isinstance(cell, np.datetime64):
        return float(cell.astype("M8[us]").astype(np.int64))
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "us"))
    if isinstance(cell, timedelta):
        return cell / MICROSECOND
    cell = cell.start_time if hasattr(cell, "to_timestamp") else cell
    if isinstance(cell, datetime):
        day, clock = cell.date(), cell.time()
    else:
        day, clock = (EPOCH, cell) if isinstance(cell, time) else (cell, time())
    return (datetime.combine(day, clock, None) - EPOCH) / MICROSECOND


def period_unit(period: Any) -> str:
    """Return the coarsest unit in which pandas' periods like this one start."""
    length = microseconds(period + 1) - microseconds(period)
    return next(unit for unit, step in UNITS.items() if length % step == 0)


def to_objects(values: Values, gaps: Mask, form: Form) -> Values:
    """Return values as the Python objects of their form, with None for a gap."""
    values = values[~gaps]
    if form.kind in ("datetime", "time", "duration"):
        values = values.astype(f"{values.dtype.kind}8[us]")
    cells = values.tolist()
    if form.kind == "decimal":
        cells = [Decimal(f"{Decimal(str(x)):.{max(form.scale, 0)}f}") for x in cells]
    elif form.kind == "mixed":
        cells = list(map(_literal, cells))
    elif form.kind == "time":
        cells = [(EPOCH + x).time() for x in cells]
    if form.zone:
        zone = make_zone(form.zone)
        cells = [x.replace(tzinfo=zone) for x in cells]
        cells = list(map(zone.fromutc, cells)) if form.date_zone else cells
    if form.box and form.box[0] in _BOXES:
        import pandas as pd

        cells = [getattr(pd, form.box[0])(x, *form.box[1:]) for x in cells]
    objects = np.full(len(gaps), None)
    objects[~gaps] = np.fromiter(cells, object, len(cells))
    return objects
