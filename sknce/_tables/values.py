"""Between a column's numbers and its *values*: the NumPy array of its form's kind.

Values are what the frame libraries give and take. A date is a datetime64, in UTC if it
has a zone. A time of day is a timedelta64, a decimal a float, and a text an object.
"""

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sknce._tables.forms import UNITS, Form
from sknce._tables.raw import TEMPORAL, RawColumn, spell
from sknce._utils.typing import Floats, Indices, Mask

Values = NDArray[Any]


def read_values(
    name: Hashable, values: Values, gaps: Mask | None = None, **details: Any
) -> RawColumn:
    """Return the column of these numbers or times. `details` go into its form."""
    if values.dtype.kind in "Mm":
        numbers, form = _read_ticks(values)
    else:
        numbers = values.astype(np.float64)
        form = Form(values.dtype.name if values.itemsize <= 8 else "float64")
    if gaps is not None:
        numbers[gaps] = np.nan
    form = replace(form, **details)
    raw = RawColumn(name, form.storage, numbers, form=form)
    if values.dtype.kind in "iu" and (np.abs(numbers) >= 2**53).any():
        is_known, codes = ~np.isnan(numbers), np.full(len(values), -1)
        distinct, codes[is_known] = np.unique(values[is_known], return_inverse=True)
        return read_integers(raw, distinct.tolist(), codes)
    return raw


def read_integers(raw: RawColumn, distinct: list[int], codes: Indices) -> RawColumn:
    """Give `raw` the cells ``distinct[codes]``, as text if floats would round them."""
    if max(map(abs, distinct)) > 2**53:
        return raw.with_texts(list(map(str, distinct)), codes)
    return raw._replace(numbers=np.array([*distinct, np.nan])[codes])


def _read_ticks(values: Values) -> tuple[Floats, Form]:
    unit = np.datetime_data(values.dtype)[0]
    if unit not in UNITS:
        unit = "D" if unit in "YMW" else "ns"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    is_duration = values.dtype.kind == "m"
    if unit == "ns":
        numbers: Floats = ticks // 1000 + is_duration * (ticks % 1000 / 1000)
    else:
        numbers = ticks * float(UNITS[unit])
    numbers[np.isnat(values)] = np.nan
    kind = "duration" if is_duration else "date" if unit == "D" else "datetime"
    return numbers, Form(kind, unit)


def read_categories(categories: RawColumn, codes: Indices, **details: Any) -> RawColumn:
    """Return the column whose cells are ``categories[codes]``, with a gap for -1."""
    listed = categories.numbers[~np.isnan(categories.numbers)].tolist()
    if categories.labels is not None:
        listed = [categories.labels[int(i)] for i in listed]
    details.setdefault("categories", tuple(listed))
    form = replace(categories.form, **details)
    raw = categories.as_text() if categories.storage in TEMPORAL else categories
    numbers = np.append(raw.numbers, np.nan)[codes]
    return RawColumn(raw.name, "category", numbers, raw.labels, form)


def escape(cell: bytes) -> str:
    """Return the label of any bytes. Those that are not UTF-8 are written as codes."""
    return cell.replace(b"\\x", b"\\x5cx").decode(errors="backslashreplace")


def _unescape(label: str) -> bytes:
    return re.sub(
        rb"\\x([0-9a-f]{2})", lambda x: bytes([int(x[1], 16)]), label.encode()
    )


def settle(raw: RawColumn) -> RawColumn:
    """Return the column with a form that has a dtype, and that can hold its cells."""
    raw, form = raw.tidy(), raw.form
    if raw.labels and form.categories and form.storage in TEMPORAL:
        texts = spell(np.array(form.categories), form.storage)
        number_of = dict(zip(texts, form.categories, strict=True))
        if number_of.keys() >= set(raw.labels):
            numbers = raw.replace_labels([number_of[x] for x in raw.labels])
            return RawColumn(raw.name, form.storage, numbers, form=form)
    if form.kind == "plain" or (form.kind == "null" and not is_empty(raw)):
        form = Form(_plain_kind(raw))
        if raw.storage == "category":
            form = replace(form, categories=tuple(sorted(raw.labels or ())))
    if form.storage != "text" and raw.find_word() is not None:
        form = Form("str")
    return raw._replace(form=form)


def is_empty(raw: RawColumn) -> bool:
    """Tell whether all of a column's cells are missing."""
    return bool(np.isnan(raw.numbers).all())


def _plain_kind(raw: RawColumn) -> str:
    if raw.labels is not None:
        return "int" if raw.storage == "integer" else "str"
    if raw.storage in ("integer", "category"):
        x = raw.numbers[~np.isnan(raw.numbers)]
        return "int64" if ((x == np.rint(x)) & (abs(x) < 2**63)).all() else "float64"
    if raw.storage in TEMPORAL:
        return raw.storage
    return "bool" if raw.storage == "boolean" else "float64"


def to_values(raw: RawColumn) -> Values:
    """Return a settled column's cells, rounded to its form. A gap gets any value."""
    form = raw.form
    if form.storage == "text" or (form.storage == "integer" and raw.labels):
        raw = raw.as_text()
        labels: list[Any] = raw.labels or []
        codes = np.nan_to_num(raw.numbers, nan=-1).astype(np.intp)
        if form.storage == "integer":
            return _integers([_whole(x, form) for x in labels] + [0], form)[codes]
        labels = list(map(_unescape, labels)) if form.kind == "bytes" else labels
        return np.array([*labels, None], dtype=object)[codes]
    numbers = raw.numbers if raw.labels is None else raw.as_numbers()
    x = np.clip(numbers, *form.limits)
    if form.kind.startswith("float"):
        return np.where(np.isinf(numbers), numbers, x).astype(form.kind)
    x = np.nan_to_num(x)
    if form.storage in TEMPORAL:
        return _ticks(x, form)
    if form.storage == "integer":
        return _integers(np.rint(x), form)
    if form.kind == "decimal":  # Beyond 2**53 steps, a float has no digits to spare.
        is_fine = np.abs(x) < 2**53 * form.resolution
        x[is_fine] = np.round(x[is_fine], form.scale) + 0.0
    return x > 0.5 if form.kind == "bool" else x


def to_categories(raw: RawColumn) -> tuple[Values, Indices]:
    """Return the values of the form's categories, then of new ones, and the codes."""
    listed = list(raw.form.categories or ())
    distinct, codes = raw.factorize()
    if listed and isinstance(listed[0], str):
        known = raw._replace(numbers=np.arange(float(len(listed))), labels=listed)
    else:
        known = raw._replace(numbers=np.array(listed, dtype=np.float64), labels=None)
    values = np.append(to_values(known), to_values(raw._replace(numbers=distinct)))
    first: dict[object, int] = {}
    places = [first.setdefault(value, len(first)) for value in values.tolist()]
    kept = np.unique(places, return_index=True)[1]
    return values[kept], np.array([*places[len(listed) :], -1])[codes]


def _whole(label: str, form: Form) -> int:
    try:
        number = int(label)
    except ValueError:
        number = round(np.nan_to_num(float(label)))
    low, high = form.exact_limits()
    return int(min(max(number, low), high))


def _integers(whole: Floats | list[int], form: Form) -> Values:
    if form.kind not in ("int", "int128", "uint128"):
        return np.array(whole, dtype=form.kind)
    cells = list(map(int, whole))
    with suppress(OverflowError):
        return np.array(cells, dtype=np.int64)
    return np.array(cells, dtype=object)


def _ticks(x: Floats, form: Form) -> Values:
    if form.unit == "ns":
        whole = np.floor(x)
        ticks = whole.astype(np.int64) * 1000 + np.rint((x - whole) * 1000).astype(int)
    else:
        step, exact = UNITS[form.unit], np.rint(x).astype(np.int64)
        exact[x == form.limits[1]] = form.exact_limits()[1]  # No float is datetime.max.
        ticks = (exact + step // 2) // step
    return ticks.view(f"{'M' if form.storage == 'datetime' else 'm'}8[{form.unit}]")
