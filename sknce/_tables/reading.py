"""Reading the columns of any table, whatever they hold."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from sknce._tables import libraries
from sknce._tables.forms import Form
from sknce._tables.objects import read_cells
from sknce._tables.raw import STORAGES, TEMPORAL, RawColumn
from sknce._tables.values import read_values
from sknce._utils.typing import Indices

__all__ = [
    "STORAGES",
    "TEMPORAL",
    "RawColumn",
    "RawTable",
    "as_array",
    "as_frame",
    "library_of",
    "read_column",
    "read_columns",
    "read_objects",
]


class RawTable(NamedTuple):
    """A user's table, column by column."""

    columns: list[RawColumn]
    #: The library in whose data frames to answer.
    library: str
    #: Whether the table is a data frame, and not an array.
    is_frame: bool = False

    @classmethod
    def of(cls, X: object) -> "RawTable":
        """Read a data frame or an array."""
        return cls(list(read_columns(X)), library_of(X), as_frame(X) is not None)

    @property
    def names(self) -> list[Hashable]:
        """The columns' names, or their positions in an array."""
        return [column.name for column in self.columns]

    def take(self, rows: Indices | slice) -> "RawTable":
        """Return some of the rows."""
        columns = [raw._replace(numbers=raw.numbers[rows]) for raw in self.columns]
        return self._replace(columns=columns)


def library_of(X: object) -> str:
    """Return the library in whose data frames to answer someone who gave `X`."""
    frame = as_frame(X)
    name = "" if frame is None else frame.implementation.name.lower()
    return name if name in ("polars", "pyarrow") else "pandas"


def as_frame(X: object) -> nw.DataFrame[Any] | None:
    """Return X as a narwhals frame, or None if it is not a data frame."""
    is_frame = nw.dependencies.is_into_dataframe(X)
    return nw.from_native(X, eager_only=True) if is_frame else None


def as_array(X: Any) -> NDArray[Any]:
    """Return a table that is not a data frame as a matrix, with its mask if any."""
    if hasattr(X, "collect_schema"):
        raise TypeError(f"X is a {type(X).__name__}. Call its collect() first.")
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # NumPy would spell out the numbers among text.
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return np.ma.array(array, mask=X.mask) if np.ma.isMaskedArray(X) else array


def read_columns(
    X: Any, table: str = "X", *, skip_numeric: bool = False
) -> Iterator[RawColumn]:
    """Go through the columns of a data frame or an array."""
    if (frame := as_frame(X)) is None:
        array = as_array(X)
        if not (skip_numeric and array.dtype.kind in "biuf"):
            yield from (read_column(j, x, table) for j, x in enumerate(array.T))
        return
    for series in map(frame.get_column, frame.columns):
        if not (
            skip_numeric and (series.dtype.is_numeric() or series.dtype == nw.Boolean)
        ):
            yield read_column(series.name, series, table)


def read_column(
    name: Hashable, column: nw.Series[Any] | NDArray[Any], table: str = "X"
) -> RawColumn:
    """Read one column of a data frame or of an array."""
    if isinstance(column, nw.Series):
        library = column.implementation.name.lower()
        is_own = library in ("pandas", "polars", "pyarrow")
        native = column.to_native() if is_own else column.to_pandas()
        reader = libraries.load(library if is_own else "pandas")
        return _without_blanks(reader.read(name, native, table))
    if column.dtype.kind not in "biufMm":
        return read_objects(name, column.tolist(), table)  # A masked cell becomes None.
    raw = read_values(name, np.ma.getdata(column), np.ma.getmaskarray(column))
    return raw._replace(form=Form.plain()) if raw.form.kind == "float64" else raw


def read_objects(name: Hashable, cells: list[Any], table: str) -> RawColumn:
    """Return the column with these cells, which may be of any type."""
    raw = _without_blanks(read_cells(name, cells, table))
    return raw._replace(form=replace(raw.form, dtype=("object",)))


def _without_blanks(raw: RawColumn) -> RawColumn:
    """A blank text is a gap, and a column of gaps holds no text."""
    raw = raw.tidy(keep_blanks=raw.form.kind == "bytes")
    has_lost_text = raw.storage == "text" and raw.labels is None
    return raw._replace(storage="float") if has_lost_text else raw
