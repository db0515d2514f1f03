"""From an encoded matrix back to the kind of table that the user has."""

from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sknce._tables.columns import Column
from sknce._tables.reading import as_array, as_frame
from sknce._tables.space import TableSpace
from sknce._utils.typing import Floats, Indices


def make_frame(
    columns: dict[Any, NDArray[Any]], library: str = "pandas"
) -> nw.DataFrame[Any]:
    """Return a data frame of `library` with these columns."""
    if find_spec(library) is None:
        raise ImportError(
            f"A data frame needs {library}. Install it, or pass as_frame=False."
        )
    cells = {k: x.tolist() if x.dtype == object else x for k, x in columns.items()}
    return nw.from_dict(cells, backend=library)  # type: ignore[arg-type]


def to_table(X: Floats, space: TableSpace, as_frame: bool | None) -> Any:
    """Return complete rows as a data frame or an array. None means a frame for text."""
    has_text = any(column.is_text for column in space.columns)
    if not (has_text or as_frame):
        return X
    columns = {c.name: c.decode(x) for c, x in zip(space.columns, X.T, strict=True)}
    if as_frame is False:
        return np.column_stack([x.astype(object) for x in columns.values()])
    frame = make_frame(columns, space.library)
    for column in space.columns:
        is_castable = getattr(column, "labels", None) or space.library == "pandas"
        if column.storage == "category" and is_castable:
            frame = frame.with_columns(
                frame.get_column(column.name).cast(nw.Categorical)  # type: ignore[arg-type]
            )
    return frame.to_native()


def fill_gaps(table: Any, space: TableSpace, X: Floats, filled: Floats) -> Any:
    """Return a copy of `table`, which encodes to `X`, with its gaps from `filled`."""
    gaps = [
        (j, rows, space.columns[j], filled[rows, j])
        for j, rows in enumerate(map(np.flatnonzero, np.isnan(X).T))
        if len(rows)
    ]
    if (frame := as_frame(table)) is None:
        array = as_array(table)
        has_text = any(column.is_text for _, _, column, _ in gaps)
        array = array.astype(
            object if has_text or array.dtype.kind in "US" else array.dtype
        )
        for j, rows, column, x in gaps:
            array[rows, j] = _cells(column, x) if array.dtype == object else x
        return array
    if frame.implementation.is_pandas_like():
        table = table.copy()
        for j, rows, column, x in gaps:
            table.isetitem(j, _fill_pandas(table.iloc[:, j], rows, column, x))
        return table
    for j, rows, column, x in gaps:
        frame = frame.with_columns(_fill_series(frame[:, j], rows, column, x))
    return frame.to_native()


def _cells(column: Column, x: Floats, only_whole: bool = False) -> list[Any]:
    """Return values for cells. A mean is rounded if the container needs that."""
    if only_whole and column.type != "categorical":
        x = column.point(column.index(x)) if column.type == "integer" else x
        return np.round(x).astype(np.int64).tolist()
    return (column.decode(x) if column.type == "categorical" else x).tolist()


def _fill_pandas(series: Any, rows: Indices, column: Column, x: Floats) -> Any:
    """narwhals cannot add a category, nor keep pandas' choice among its types."""
    cells: Any = _cells(column, x, series.dtype.kind in "iu")
    series = series.copy()
    if series.dtype == "category":
        known = {str(each): each for each in series.cat.categories}
        cells = [known.get(each, each) for each in cells]
        new = [each for each in dict.fromkeys(cells) if each not in known.values()]
        series = series.cat.add_categories(new)
    elif series.dtype.kind == "f" and not getattr(column, "labels", None):
        cells = np.array(x, dtype=getattr(series.dtype, "numpy_dtype", series.dtype))
    try:
        series.iloc[rows] = cells
    except TypeError:  # The column's type cannot hold them, as when it was all NaN.
        series = series.astype(object)
        series.iloc[rows] = cells
    return series


def _fill_series(
    series: nw.Series[Any], rows: Indices, column: Column, x: Floats
) -> nw.Series[Any]:
    cells = np.array(series.to_list(), dtype=object)
    cells[rows] = _cells(column, x, series.dtype.is_integer())
    dtype = series.dtype
    if getattr(column, "labels", None) or dtype == nw.String:
        cells = np.array([str(each) for each in cells], dtype=object)
        keeps = dtype == nw.Categorical or (
            isinstance(dtype, nw.Enum) and set(cells) <= set(dtype.categories)
        )
        dtype = dtype if keeps else nw.String()
    elif not (dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean):
        cells, dtype = cells.astype(np.float64), nw.Float64()
    made = nw.new_series(series.name, cells.tolist(), backend=series.implementation)
    return made.cast(dtype)
