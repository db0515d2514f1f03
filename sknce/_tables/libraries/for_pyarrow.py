"""The columns of pyarrow."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sknce._tables.forms import UNITS, Form
from sknce._tables.objects import read_cells, read_distinct
from sknce._tables.raw import RawColumn
from sknce._tables.values import Values, read_categories, read_values
from sknce._utils.typing import Indices, Mask

# Every kernel of pyarrow takes these types of text.
_TEXTS = {"str": pa.large_string(), "bytes": pa.large_binary()}
_DECIMALS = ("decimal32", "decimal64", "decimal128", "decimal256")


def read(name: Hashable, column: Any, table: str) -> RawColumn:
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        column = _whole(column)
        categories = read(name, column.dictionary, table)
        details: dict[str, Any] = {"layout": (str(dtype.index_type),)}
        return read_categories(
            categories, _codes(column), ordered=dtype.ordered, **details
        )
    details = {"library": "pyarrow", "dtype": (str(dtype),)}
    if kind := _text_kind(dtype):
        encoded = _whole(column.cast(_TEXTS[kind])).dictionary_encode()
        distinct = _to_numpy(encoded.dictionary).tolist()
        raw, details["kind"] = read_distinct(name, distinct, _codes(encoded)), kind
        if pa.types.is_fixed_size_binary(dtype):
            details["dtype"] = "fixed_size_binary", dtype.byte_width
    elif pa.types.is_decimal(dtype):  # By way of text, each gets its nearest float.
        raw = read_values(name, _to_numpy(column.cast(pa.string()).cast(pa.float64())))
        details.update(kind="decimal", digits=dtype.precision, scale=dtype.scale)
        details["dtype"] = (f"decimal{dtype.bit_width}",)
    elif pa.types.is_timestamp(dtype):
        raw, details["dtype"] = read_values(name, _to_numpy(column), zone=dtype.tz), ()
    elif pa.types.is_time(dtype):
        ticks = column.cast(f"int{dtype.bit_width}").cast(pa.int64())
        values = _to_numpy(ticks.cast(pa.duration(dtype.unit)))
        raw = read_values(name, values, kind="time")
    elif pa.types.is_date(dtype):
        raw = read_values(name, _to_numpy(column).astype("M8[D]"))
    elif pa.types.is_duration(dtype) or pa.types.is_floating(dtype):
        raw = read_values(name, _to_numpy(column))
    elif pa.types.is_integer(dtype) or pa.types.is_boolean(dtype):
        values = _to_numpy(column.fill_null(pa.scalar(0).cast(dtype)))
        raw = read_values(name, values, _to_numpy(column.is_null()))
    else:
        raw, details["dtype"] = read_cells(name, column.to_pylist(), table), ()
    return raw._replace(form=replace(raw.form, **details))


def build(values: Values, gaps: Mask, form: Form) -> Any:
    name, *options = (form.library == "pyarrow" and form.dtype) or ("",)
    if form.kind == "null":
        return pa.nulls(len(values))
    if form.kind == "decimal":
        make = getattr(pa, name if name in _DECIMALS else "decimal128")
        texts = pa.array(values, mask=gaps).cast(pa.string())
        return texts.cast(make(form.digits or 38, form.scale), safe=False)
    if form.storage == "text":
        column = pa.array(values, pa.binary() if form.kind == "bytes" else pa.string())
    elif form.kind == "time":
        column = pa.array(values.astype("m8[ns]").view(np.int64), mask=gaps)
        column, name = column.cast(pa.time64("ns")), name or "time64[us]"
    elif form.kind in ("datetime", "duration"):
        unit = "s" if UNITS.get(form.unit, 0) > UNITS["s"] else form.unit
        column = pa.array(values.astype(f"{values.dtype.kind}8[{unit}]"), mask=gaps)
        column = column.cast(pa.timestamp(unit, form.zone)) if form.zone else column
    else:
        column = pa.array(values, mask=gaps)
    if name == "fixed_size_binary":
        return column.cast(pa.binary(*options))
    return column.cast(pa.type_for_alias(name), safe=False) if name else column


def categorize(categories: Any, codes: Indices, form: Form) -> Any:
    (index,) = (form.library == "pyarrow" and form.layout) or ("int32",)
    index = index if len(categories) <= np.iinfo(index).max + 1 else "int32"
    indices = pa.array(codes.astype(index), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=form.ordered)


def splice(column: Any, cells: Any, rows: Indices) -> Any:
    kind = _text_kind(cells.type)
    parts = [
        _whole(x.cast(_TEXTS[kind] if kind else cells.type)) for x in (column, cells)
    ]
    return pa.concat_arrays(parts).take(rows).cast(cells.type)


def make_frame(columns: dict[Hashable, Any]) -> Any:
    return pa.table({str(name): column for name, column in columns.items()})


def with_columns(frame: Any, columns: dict[int, Any]) -> Any:
    for j, column in columns.items():
        frame = frame.set_column(j, frame.field(j).with_type(column.type), column)
    return frame


def _text_kind(dtype: Any) -> str | None:
    name = str(dtype).removeprefix("large_").removeprefix("fixed_size_")
    return {"string": "str", "binary": "bytes"}.get(name[:6])


def _whole(column: Any) -> Any:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _codes(column: Any) -> Indices:
    return _to_numpy(column.indices.cast(pa.int64()).fill_null(-1))


def _to_numpy(column: Any) -> Values:
    return column.to_numpy(zero_copy_only=False)
