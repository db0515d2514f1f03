"""Checking the tables that make up the two sides of pairs."""

from typing import Any

import numpy as np
from scipy import sparse

from sknce._tables.checking import check_table

FLOATS: Any = [np.float64, np.float32]


def check_side(values: Any, name: str) -> Any:
    """Return a checked table, of which a vector is the only column."""
    if hasattr(values, "to_frame"):
        values = values.to_frame()
    elif not sparse.issparse(values) and not hasattr(values, "columns"):
        values = np.asarray(values)
        values = values[:, None] if values.ndim == 1 else values
    return check_table(None, values, dtype=FLOATS, accept_sparse=True, name=name)


def column_names(table: Any) -> list[str] | None:
    """Return the names of a frame's columns, if they are all strings."""
    names = list(getattr(table, "columns", []))
    return names if names and all(isinstance(name, str) for name in names) else None
