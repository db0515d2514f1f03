"""Checking the tables that make up the two sides of pairs."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from sknce._tables.reading import as_frame
from sknce._tables.scaling import check_rows
from sknce._utils.typing import Table


def as_columns(values: Any) -> Any:
    """Return a series or a vector as a table of one column, and a table as it is."""
    if nw.dependencies.is_into_series(values):
        return nw.from_native(values, series_only=True).to_frame().to_native()
    if sparse.issparse(values) or as_frame(values) is not None:
        return values
    values = np.asarray(values)
    return values[:, None] if values.ndim == 1 else values


def check_side(values: Any, name: str) -> Table:
    """Return a checked table, of which a vector is the only column."""
    return check_rows(None, as_columns(values), name=name)


def is_categorical(column: Any) -> bool:
    """Tell whether a vector, or a table of one column, is declared as categories."""
    if (frame := as_frame(as_columns(column))) is not None:
        return frame.schema.dtypes()[0] in (nw.Categorical, nw.Enum)
    # The bare arrays of pandas and pyarrow are not series to narwhals.
    return hasattr(column, "categories") or hasattr(column, "dictionary")


def column_names(table: Any) -> list[str] | None:
    """Return the names of a frame's columns, if they are all strings."""
    names = [] if (frame := as_frame(table)) is None else frame.columns
    return names if names and all(isinstance(name, str) for name in names) else None
