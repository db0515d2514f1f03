"""The columns of polars."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from sknce._tables.forms import Form
from sknce._tables.objects import read_cells, read_distinct, to_objects
from sknce._tables.raw import RawColumn
from sknce._tables.values import Values, read_categories, read_values
from sknce._utils.typing import Indices, Mask

# The dtypes that polars would not choose for their values.
_NAMED = {"Int128": "int128", "UInt128": "uint128", "Object": None}


def read(name: Hashable, column: pl.Series, table: str) -> RawColumn:
    dtype = column.dtype
    details: dict[str, Any] = {"library": "polars"}
    if isinstance(dtype, pl.Enum):
        codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return read_categories(read(name, dtype.categories, table), codes, ordered=True)
    if isinstance(dtype, pl.Categorical):
        # Its categories are shared with other columns, and are no part of the dtype.
        raw = read(name, column.cast(pl.String), table)._replace(storage="category")
        details["categories"] = ()
        if (pool := getattr(dtype, "categories", None)) is not None:
            details["layout"] = pool.name(), pool.namespace(), str(pool.physical())
    elif dtype in (pl.String, pl.Binary):
        distinct = column.drop_nulls().unique()
        codes = np.full(len(column), -1)
        if len(distinct):
            places = pl.Series(np.arange(len(distinct)))
            codes = column.replace_strict(distinct, places, default=-1).to_numpy()
        raw = read_distinct(name, distinct.to_list(), codes)
        details["kind"] = "str" if dtype == pl.String else "bytes"
    elif isinstance(dtype, pl.Decimal):  # By way of text, each gets its nearest float.
        raw = read_values(name, column.cast(pl.String).cast(pl.Float64).to_numpy())
        details.update(kind="decimal", digits=dtype.precision or 38, scale=dtype.scale)
    elif isinstance(dtype, pl.Datetime):
        raw = read_values(name, column.to_numpy(), zone=dtype.time_zone)
    elif dtype == pl.Time:
        ticks = column.to_physical().cast(pl.Duration("ns"))
        raw = read_values(name, ticks.to_numpy(), kind="time")
    elif dtype.is_temporal() or dtype.is_float():
        raw = read_values(name, column.to_numpy())
    elif str(dtype) not in _NAMED and (dtype.is_integer() or dtype == pl.Boolean):
        values = column.fill_null(strategy="zero").to_numpy()
        raw = read_values(name, values, column.is_null().to_numpy())
    else:
        raw = read_cells(name, column.to_list(), table)
        details.update(
            kind=_NAMED.get(str(dtype)) or raw.form.kind, dtype=(str(dtype),)
        )
    return raw._replace(form=replace(raw.form, **details))


def build(values: Values, gaps: Mask, form: Form) -> pl.Series:
    if form.library == "polars" and form.dtype and form.dtype[0] in _NAMED:
        cells = to_objects(values, gaps, form).tolist()
        return pl.Series(cells, dtype=getattr(pl, form.dtype[0]))
    if form.storage == "text":
        dtype = pl.Binary if form.kind == "bytes" else pl.String
        return pl.Series(values.tolist(), dtype=dtype)
    if form.kind == "null":
        return pl.Series([None] * len(values))
    if form.kind == "time":
        column = pl.Series(values.astype("m8[ns]").view(np.int64)).cast(pl.Time)
    elif values.dtype.kind in "Mm" and form.kind != "date":
        unit = form.unit if form.unit in ("ns", "us") else "ms"
        column = pl.Series(values.astype(f"{values.dtype.kind}8[{unit}]"))
    else:
        column = pl.Series(values.tolist() if values.dtype == object else values)
    if form.kind == "decimal":
        column = column.cast(pl.String).cast(pl.Decimal(form.digits or 38, form.scale))
    if form.date_zone:
        column = column.dt.replace_time_zone("UTC").dt.convert_time_zone(form.date_zone)
    return column.scatter(np.flatnonzero(gaps), None) if gaps.any() else column


def categorize(categories: pl.Series, codes: Indices, form: Form) -> pl.Series:
    if categories.dtype == pl.String:  # polars has no other categories.
        dtype = pl.Enum(categories) if form.ordered else pl.Categorical()
        if form.library == "polars" and form.layout:
            name, namespace, physical = form.layout
            dtype = pl.Categorical(
                pl.Categories(name, namespace, getattr(pl, physical))
            )
        categories = categories.cast(dtype)
    return categories.extend_constant(None, 1).gather(codes)


def splice(column: pl.Series, cells: pl.Series, rows: Indices) -> pl.Series:
    if column.dtype != cells.dtype:
        column = column.cast(pl.String) if column.dtype == pl.Enum else column
        column = column.cast(cells.dtype)
    return pl.concat([column, cells]).gather(rows)


def make_frame(columns: dict[Hashable, pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(name): column for name, column in columns.items()})


def with_columns(frame: pl.DataFrame, columns: dict[int, pl.Series]) -> pl.DataFrame:
    return frame.with_columns(x.alias(frame.columns[j]) for j, x in columns.items())
