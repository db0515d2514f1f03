"""Reading the columns of any table, whatever they hold. Frames go through narwhals."""

from collections.abc import Hashable, Iterator
from datetime import date, time, timedelta
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from sknce._utils.typing import Floats, Indices
from sknce._utils.validation import is_missing

#: How a table keeps a column's values.
STORAGES = ("float", "integer", "boolean", "category", "text")

_TEMPORAL = (date, time, timedelta, np.datetime64, np.timedelta64)


class RawColumn(NamedTuple):
    """One column of a user's table."""

    #: The column's name, or its position in an array.
    name: Hashable
    storage: str
    #: The cells, with NaN where one is missing. Text is given as indices of `labels`.
    numbers: Floats
    #: The distinct texts, or None if the column holds none.
    labels: list[str] | None = None

    def find_word(self) -> str | None:
        """Return a text that does not spell a number, if there is one."""
        for label in self.labels or ():
            try:
                float(label)
            except ValueError:
                return label
        return None

    def replace_labels(self, values: list[float]) -> Floats:
        """Return the cells with each of the labels replaced by one of `values`."""
        places = np.nan_to_num(self.numbers, nan=len(values)).astype(np.intp)
        return np.append(values, np.nan)[places]

    def as_numbers(self, table: str = "X", fix: str = "") -> Floats:
        """Return the cells as numbers; raise if one is text that spells none."""
        if self.labels is None:
            return self.numbers
        if (word := self.find_word()) is not None:
            raise ValueError(
                f"Column {self.name!r} of {table} holds text, such as {word!r}. {fix}"
            )
        return self.replace_labels([float(label) for label in self.labels])


class RawTable(NamedTuple):
    """A user's table, column by column."""

    columns: list[RawColumn]
    #: The library in whose data frames to answer.
    library: str

    @classmethod
    def of(cls, X: object) -> "RawTable":
        """Read a data frame or an array."""
        return cls(list(read_columns(X)), library_of(X))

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
    """Return a table that is not a data frame as a matrix of numbers or objects."""
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # NumPy would spell out the numbers among text.
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def read_columns(
    X: Any, table: str = "X", *, skip_numeric: bool = False
) -> Iterator[RawColumn]:
    """Go through the columns of a data frame or an array. Raise at one of dates."""
    if (frame := as_frame(X)) is None:
        array = as_array(X)
        storage = {"b": "boolean", "f": "float"}.get(array.dtype.kind, "integer")
        for j, column in enumerate(array.T):
            if array.dtype.kind not in "biuf":
                yield read_objects(j, list(column), table)
            elif not skip_numeric:
                yield RawColumn(j, storage, column.astype(np.float64))
        return
    for series in map(frame.get_column, frame.columns):
        dtype = series.dtype
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            column = read_objects(series.name, _objects(series), table)
            is_category = dtype in (nw.Categorical, nw.Enum)
            yield column._replace(storage="category") if is_category else column
        elif not skip_numeric:
            storage = "integer" if dtype.is_integer() else "float"
            numbers = np.asarray(series.cast(nw.Float64).to_numpy(), dtype=np.float64)
            yield RawColumn(
                series.name, "boolean" if dtype == nw.Boolean else storage, numbers
            )


def _objects(series: nw.Series[Any]) -> list[object]:
    # Dates are refused, and one of them is enough for the message.
    is_temporal = series.dtype.is_temporal()
    return (series.drop_nulls().head(1) if is_temporal else series).to_list()


def read_objects(name: Hashable, cells: list[Any], table: str) -> RawColumn:
    """Return the column with these cells, which may be of any type."""
    places: dict[Any, int] = {}
    try:
        codes = [places.setdefault(cell, len(places)) for cell in cells]
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} of {table} holds a cell of {error}, where the argument "
            "must be a string or a number. Drop the column, or spread it over several."
        ) from None
    known = {}
    for value, place in places.items():
        value = value.decode() if isinstance(value, bytes) else value
        if is_missing(value) or (isinstance(value, str) and not value.strip()):
            continue
        if isinstance(value, _TEMPORAL) or hasattr(value, "to_timestamp"):
            raise ValueError(
                f"Column {name!r} of {table} holds dates or times, such as {value!r}. "
                "Drop it, or turn it into numbers first, such as the days since a "
                "fixed date, the month or the weekday."
            )
        known[place] = value
    numbers = np.full(len(places), np.nan)
    # Any other object that is no number, such as an interval, counts as its text.
    if any(isinstance(x, str) or not hasattr(x, "__float__") for x in known.values()):
        labels = sorted({str(value) for value in known.values()})
        index = {label: i for i, label in enumerate(labels)}
        numbers[list(known)] = [index[str(value)] for value in known.values()]
        return RawColumn(name, "text", numbers[codes], labels)
    numbers[list(known)] = [float(value) for value in known.values()]
    is_boolean = {type(value) for value in known.values()} in ({bool}, {np.bool_})
    return RawColumn(name, "boolean" if is_boolean else "float", numbers[codes])
