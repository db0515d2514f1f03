"""The columns of pandas. Those with an ArrowDtype go to the module for pyarrow."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sknce._tables.forms import UNITS, Form
from sknce._tables.libraries import load
from sknce._tables.objects import period_unit, read_cells, read_distinct, to_objects
from sknce._tables.raw import RawColumn
from sknce._tables.values import Values, read_categories, read_values
from sknce._tables.zones import zone_name
from sknce._utils.typing import Indices, Mask


def read(name: Hashable, column: pd.Series, table: str) -> RawColumn:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = read(name, dtype.categories.to_series(), table)
        codes = column.cat.codes.to_numpy()
        return read_categories(categories, codes, ordered=bool(dtype.ordered))
    details: dict[str, Any] = {"library": "pandas", "dtype": (str(dtype),)}
    if isinstance(dtype, pd.ArrowDtype):
        raw = load("pyarrow").read(name, column.array.__arrow_array__(), table)
        details["dtype"] = "arrow", *raw.form.dtype
    elif isinstance(dtype, pd.SparseDtype):
        values = np.asarray(column.array)
        raw = read(name, pd.Series(values, dtype=values.dtype), table)
        fill = np.array(dtype.fill_value).item()
        fill = fill if isinstance(fill, str | int | float) and fill == fill else None
        details = {"layout": ("sparse", str(dtype.subtype), fill)}
    elif isinstance(dtype, pd.PeriodDtype):
        unit = period_unit(pd.Period("2000-01-03", dtype.freq))
        starts = column.dt.start_time.to_numpy()
        raw = read_values(name, starts, kind="datetime", unit=unit)
    elif isinstance(dtype, pd.DatetimeTZDtype):
        instants = column.dt.tz_convert(None).to_numpy()
        raw = read_values(name, instants, zone=zone_name(dtype.tz))
    elif dtype.kind in "Mm":
        raw = read_values(name, column.to_numpy())
    elif dtype.kind in "biuf":
        if isinstance(dtype, np.dtype):
            raw = read_values(name, column.to_numpy())
        else:
            values = column.to_numpy(dtype.numpy_dtype, na_value=0)
            raw = read_values(name, values, column.isna().to_numpy())
    elif isinstance(dtype, pd.StringDtype):
        if dtype.storage == "python":  # Here factorize would stop at a null character.
            raw = read_cells(name, column.to_numpy().tolist(), table)
        else:
            raw = _read_with_factorize(name, column)
        details["kind"] = "str"
        if dtype != pd.api.types.pandas_dtype("str"):
            details["dtype"] = "string", dtype.storage, dtype.na_value is pd.NA
    elif isinstance(dtype, pd.IntervalDtype):
        raw, details["kind"] = _read_with_factorize(name, column), "interval"
    else:
        raw, details["dtype"] = read_cells(name, column.tolist(), table), ("object",)
    return raw._replace(form=replace(raw.form, **details))


def _read_with_factorize(name: Hashable, column: pd.Series) -> RawColumn:
    codes, distinct = column.factorize()
    return read_distinct(name, distinct.tolist(), codes)


def build(values: Values, gaps: Mask, form: Form) -> pd.Series:
    if _is_arrow(form):
        return _from_arrow(load("pyarrow").build(values, gaps, _arrow_form(form)))
    is_own = form.library == "pandas"
    name, *options = form.dtype if is_own else ("",)
    if name == "object" or form.kind in ("decimal", "date", "time", "mixed", "null"):
        column = pd.Series(to_objects(values, gaps, form), dtype=object)
    elif form.kind == "interval" and is_own:
        column = _intervals(values, gaps, pd.api.types.pandas_dtype(name))
    elif form.kind == "str":
        column = pd.Series(values, dtype=_string_dtype(*options))
    elif values.dtype.kind in "Mm":
        column = _times(values, gaps, form)
        if name.startswith("period"):
            column = column.dt.to_period(pd.api.types.pandas_dtype(name).freq)
    elif values.dtype.kind == "O":
        column = pd.Series(np.where(gaps, np.array(None), values), dtype=object)
    elif name[:1].isupper() or name == "boolean" or _needs_mask(values, gaps):
        column = pd.Series(pd.array(values)).mask(gaps)
    else:
        column = pd.Series(values)
    return _sparse(column, *form.layout[1:]) if is_own and form.layout else column


def _needs_mask(values: Values, gaps: Mask) -> bool:
    return values.dtype.kind != "f" and bool(gaps.any())


def _string_dtype(storage: str | None = None, has_na: bool = True) -> Any:
    if storage is None:
        return "str"
    if has_na or storage == "pyarrow_numpy":
        return pd.StringDtype(storage)
    return pd.StringDtype(storage, na_value=np.nan)


def _times(values: Values, gaps: Mask, form: Form) -> pd.Series:
    unit = "s" if UNITS.get(form.unit, 0) > UNITS["s"] else form.unit
    column = pd.Series(values.astype(f"{values.dtype.kind}8[{unit}]")).mask(gaps)
    return (
        column.dt.tz_localize("UTC").dt.tz_convert(form.zone) if form.zone else column
    )


def _intervals(texts: Values, gaps: Mask, dtype: pd.IntervalDtype) -> pd.Series:
    codes, distinct = pd.factorize(texts)
    pairs = np.array([x[1:-1].split(", ") for x in distinct], object).reshape(-1, 2)
    left, right = (pd.Series(x, dtype=object).astype(dtype.subtype) for x in pairs.T)
    intervals = pd.arrays.IntervalArray.from_arrays(left, right, dtype.closed)
    return pd.Series(intervals.take(codes, allow_fill=bool(gaps.any())))


def _sparse(column: pd.Series, subtype: str, fill: object) -> pd.Series:
    is_masked = not isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu"
    dense = column.to_numpy(float, na_value=np.nan) if is_masked else column.to_numpy()
    if fill is None and dense.dtype.kind in "biu":
        fill = np.nan
    cells = pd.arrays.SparseArray(dense, fill_value=fill)
    if not pd.isna(cells.sp_values).any():
        cells = cells.astype(pd.SparseDtype(subtype, cells.fill_value))
    return pd.Series(cells)


def categorize(categories: pd.Series, codes: Indices, form: Form) -> pd.Series:
    if _is_arrow(form) and form.layout:
        listed = categories.array.__arrow_array__().combine_chunks()
        return _from_arrow(load("pyarrow").categorize(listed, codes, _arrow_form(form)))
    index = pd.Index(categories, dtype=categories.dtype)
    return pd.Series(pd.Categorical.from_codes(codes, index, form.ordered))


def splice(column: pd.Series, cells: pd.Series, rows: Indices) -> pd.Series:
    if isinstance(dtype := column.dtype, np.dtype) and dtype == cells.dtype:
        joined = np.concatenate([column.to_numpy(), cells.to_numpy()])
        return pd.Series(joined[rows], dtype=dtype, copy=False)
    if all(isinstance(x.dtype, pd.ArrowDtype) for x in (column, cells)):
        pair = (x.array.__arrow_array__() for x in (column, cells))
        return _from_arrow(load("pyarrow").splice(*pair, rows))
    if all(isinstance(x.dtype, pd.CategoricalDtype) for x in (column, cells)):
        # The column's categories may be objects of which a form knows only the text.
        place_of = {str(x): i for i, x in enumerate(column.cat.categories)}
        new = cells.cat.categories[
            [str(x) not in place_of for x in cells.cat.categories]
        ]
        column = column.cat.add_categories(new) if len(new) else column
        places = [
            place_of.setdefault(str(x), len(place_of)) for x in cells.cat.categories
        ]
        codes = np.array([*places, -1])[cells.cat.codes]
        cells = pd.Series(pd.Categorical.from_codes(codes, dtype=column.dtype))
    elif all(isinstance(x.dtype, pd.DatetimeTZDtype) for x in (column, cells)):
        cells = cells.dt.tz_convert(column.dt.tz)
    elif cells.dtype == object:
        column = column.astype(object)
    elif isinstance(dtype, pd.StringDtype) and dtype == cells.dtype:
        joined = column.array._concat_same_type([column.array, cells.array])
        return pd.Series(joined.take(rows), copy=False)
    return pd.concat([column, cells], ignore_index=True).take(rows)


def make_frame(columns: dict[Hashable, pd.Series]) -> pd.DataFrame:
    return pd.DataFrame(columns)


def with_columns(frame: pd.DataFrame, columns: dict[int, pd.Series]) -> pd.DataFrame:
    frame = frame.copy()
    for j, column in columns.items():
        frame.isetitem(j, column.set_axis(frame.index))
    return frame


def _is_arrow(form: Form) -> bool:
    return form.library == "pandas" and form.dtype[:1] == ("arrow",)


def _arrow_form(form: Form) -> Form:
    return replace(form, library="pyarrow", dtype=form.dtype[1:])


def _from_arrow(array: object) -> pd.Series:
    return pd.Series(pd.arrays.ArrowExtensionArray(array))
