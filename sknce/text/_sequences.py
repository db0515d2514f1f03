"""Turning a table of events into a corpus."""

import reprlib
from collections.abc import Hashable
from datetime import datetime
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sknce._utils.validation import ParameterError
from sknce.text.vocabulary import Token


class Sequences(dict[Hashable, list[Token]]):
    """A dict of documents that scikit-learn can split, as it splits an array.

    A key gives its document. A slice, or an array of positions, gives a part.
    """

    @property
    def shape(self) -> tuple[int]:
        """The number of documents, as a tuple of one."""
        return (len(self),)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        if not isinstance(key, slice | list | np.ndarray):
            return super().__getitem__(key)
        items, positions = list(self.items()), np.arange(len(self))[key]
        part = Sequences(items[i] for i in positions)
        if len(part) < len(positions):
            raise ValueError(
                "A mapping cannot hold a document twice. To draw documents with "
                "replacement, pass list(documents.values())."
            )
        return part


def sequences(
    events: Any,
    *,
    by: Hashable | list[Hashable],
    token: Hashable,
    order: Hashable | list[Hashable] | None = None,
) -> dict[Hashable, list[Token]]:
    """Turn a table with a row for each event into a document for each key.

    Read more in the :ref:`guide <recommending>`.

    Parameters
    ----------
    events : DataFrame
        A pandas or polars DataFrame, or a pyarrow Table. The columns that are named
        below must have no gaps.
    by : column name, or list of them
        Whose event a row is, such as a customer or a basket. A list gives tuples as
        keys.
    token : column name
        What happened, such as the product that was bought: text or whole numbers.
    order : column name, or list of them, default=None
        When it happened: numbers, dates, ordered categories, or ISO 8601 dates as text.
        Later columns break ties. Remaining ties, or all rows if this is None, keep the
        table's order.

    Returns
    -------
    documents : dict
        The list of tokens of each key, with the keys in order of first appearance. The
        text estimators and their scorers take it as a corpus, and answer in the order
        of its keys. Unlike a plain dict, it can be split by ``train_test_split`` and by
        a search. For their sake, an index that is a list gives the documents at those
        positions, and not those with these keys.

    Examples
    --------
    >>> import pandas as pd
    >>> from sknce.text import sequences
    >>> events = pd.DataFrame(
    ...     {"user": [7, 8, 7], "item": ["milk", "pen", "tea"], "day": [3, 1, 2]}
    ... )
    >>> sequences(events, by="user", token="item", order="day")
    {7: ['tea', 'milk'], 8: ['pen']}
    """
    frame = nw.from_native(events, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            "events must be a pandas or polars DataFrame, or a pyarrow Table, got "
            f"{type(events).__name__}. Make a DataFrame of it, or collect a lazy one."
        )
    owners = [column.to_list() for column in _read_columns(frame, "by", by)]
    keys = list(zip(*owners, strict=True)) if isinstance(by, list) else owners[0]
    tokens = _as_tokens(_read_column(frame, "token", token))
    rows = np.arange(len(frame))
    if order is not None:
        columns = _read_columns(frame, "order", order)
        rows = np.lexsort([_as_sortable(column) for column in reversed(columns)])
    documents: dict[Hashable, list[Token]] = {key: [] for key in dict.fromkeys(keys)}
    for row in rows.tolist():
        documents[keys[row]].append(tokens[row])
    return Sequences(documents)


def _read_columns(frame: nw.DataFrame, argument: str, names: object) -> list[nw.Series]:
    several = names if isinstance(names, list) and names else [names]
    return [_read_column(frame, argument, name) for name in several]


def _read_column(frame: nw.DataFrame, argument: str, name: Any) -> nw.Series:
    if not isinstance(name, Hashable) or name not in frame.columns:
        raise ParameterError(
            f"{argument} must name a column of events, got {reprlib.repr(name)}. The "
            f"columns are {frame.columns!r:.300}."
        )
    column = frame.get_column(name)
    is_gap = column.is_null()
    if column.dtype.is_float():
        is_gap = is_gap | column.is_nan()
    elif column.dtype == nw.String:  # pyarrow reads a CSV file's empty cells as "".
        is_gap = is_gap | (column.fill_null("") == "")
    if n_gaps := is_gap.sum():
        raise ValueError(
            f"Column {name!r} of events is empty in {n_gaps:,} of its {len(column):,} "
            "rows. Drop those rows, or fill them in."
        )
    return column


def _as_tokens(column: nw.Series) -> list[Token]:
    values = column.to_list()
    kinds = set(map(type, values))
    if all(issubclass(kind, str) for kind in kinds):
        return values
    if bool not in kinds and all(issubclass(kind, Integral) for kind in kinds):
        return list(map(int, values))
    # pandas keeps whole numbers as floats in a column that once had gaps.
    exact = 2**24 if column.dtype == nw.Float32 else 2**53
    if kinds == {float} and all(x.is_integer() and abs(x) < exact for x in values):
        return list(map(int, values))
    raise TypeError(
        f"Column {column.name!r} of events must hold only text or only whole numbers, "
        f"but it holds {' and '.join(sorted(kind.__name__ for kind in kinds))} values. "
        "Convert it to text."
    )


def _as_sortable(column: nw.Series) -> np.ndarray:
    """Return an array that sorts as the column's events follow each other."""
    if isinstance(column.dtype, nw.Enum):
        values, in_order = column.to_list(), list(column.dtype.categories)
    elif column.implementation.is_pyarrow() and nw.is_ordered_categorical(column):
        values, in_order = column.to_list(), column.cat.get_categories().to_list()
    elif (array := column.to_numpy()).dtype.kind in "biufmM":
        return array
    else:
        # Other text would sort by its spelling, with "10/1/2024" before "9/1/2024".
        try:
            values = [
                datetime.fromisoformat(x) if isinstance(x, str) else x
                for x in column.to_list()
            ]
            in_order = sorted(set(values))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {column.name!r} of events cannot be put in order ({error}). "
                "Convert it to numbers or to dates, for example with "
                "pandas.to_datetime and the format of its text."
            ) from None
    ranks = {value: rank for rank, value in enumerate(in_order)}
    return np.array([ranks[value] for value in values])
