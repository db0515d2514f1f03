"""One column of a user's table, as numbers and labels."""

from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from sknce._tables.forms import Form
from sknce._utils.typing import Floats, Indices

#: The storages whose numbers are microseconds: since 1970, since midnight, and in all.
#: Dates with a time zone are counted in UTC.
TEMPORAL = ("datetime", "time", "duration")
#: How a table keeps a column's values.
STORAGES = ("float", "integer", "boolean", "category", "text", *TEMPORAL)


class RawColumn(NamedTuple):
    """One column of a user's table."""

    #: The column's name, or its position in an array.
    name: Hashable
    storage: str
    #: The cells, with NaN where one is missing. Text is given as indices of `labels`.
    numbers: Floats
    #: The distinct texts, or None if the column holds none. Integers are given as text
    #: if one of them is beyond 2**53, where floats would round them.
    labels: list[str] | None = None
    form: Form = Form.plain()

    def find_word(self) -> str | None:
        """Return a text that does not spell a number, if there is one."""
        for label in self.labels or ():
            try:
                float(label)
            except ValueError:
                return label
        return None

    def replace_labels(self, values: Sequence[float] | Floats) -> Floats:
        """Return the cells with each of the labels replaced by one of `values`."""
        places = np.nan_to_num(self.numbers, nan=len(values)).astype(np.intp)
        return np.append(values, np.nan)[places]

    def as_numbers(self, table: str = "X", fix: str = "") -> Floats:
        """Return the cells as numbers; raise at a date, or at text that spells none."""
        if self.storage in TEMPORAL and not np.isnan(self.numbers).all():
            first = self.numbers[[np.isnan(self.numbers).argmin()]]
            raise ValueError(
                f"Column {self.name!r} of {table} holds dates or times, such as "
                f"{spell(first, self.storage)[0]!r}. Drop it, or turn it into numbers "
                "first, such as the days since a fixed date, the month or the weekday."
            )
        if self.labels is None:
            return self.numbers
        if (word := self.find_word()) is not None:
            raise ValueError(
                f"Column {self.name!r} of {table} holds text, such as {word!r}. {fix}"
            )
        return self.replace_labels([float(label) for label in self.labels])

    def factorize(self) -> tuple[Floats, Indices]:
        """Return the distinct numbers, and each cell's place among them, or -1."""
        is_known, codes = ~np.isnan(self.numbers), np.full(len(self.numbers), -1)
        distinct, places = np.unique(self.numbers[is_known], return_inverse=True)
        codes[is_known] = places
        return distinct, codes

    def with_texts(self, texts: Sequence[str], codes: Indices) -> "RawColumn":
        """Return the column whose cells are ``texts[codes]``, with a gap for -1."""
        labels = sorted(set(texts))
        index = dict(zip(labels, range(len(labels)), strict=True))
        numbers = np.array([*map(index.__getitem__, texts), np.nan])[codes]
        return self._replace(numbers=numbers, labels=labels)

    def as_text(self) -> "RawColumn":
        """Return the column with a label for each cell, as categories of dates have."""
        if self.labels is not None:
            return self
        distinct, codes = self.factorize()
        return self.with_texts(spell(distinct, self.storage), codes)

    def tidy(self, *, keep_blanks: bool = True) -> "RawColumn":
        """Return the column without the labels that no cell has."""
        if self.labels is None:
            return self
        codes = self.numbers[~np.isnan(self.numbers)].astype(np.intp)
        is_kept = np.bincount(codes, minlength=len(self.labels)) > 0
        if not keep_blanks:
            is_kept &= np.fromiter(map(bool, map(str.strip, self.labels)), bool)
        if is_kept.all() and self.labels:
            return self
        numbers = self.replace_labels(np.where(is_kept, is_kept.cumsum() - 1, np.nan))
        labels = [self.labels[i] for i in np.flatnonzero(is_kept).tolist()]
        return self._replace(numbers=numbers, labels=labels or None)


def spell(numbers: Floats, storage: str) -> list[str]:
    """Return a text for each number of a column without labels. None may be NaN."""
    if storage == "datetime":
        moments = np.rint(numbers).astype(np.int64).view("M8[us]")
        texts = np.datetime_as_string(moments, unit="auto").tolist()
        return [text.replace("T", " ") for text in texts]
    values = numbers.tolist()
    if storage == "time":
        return [str((datetime.min + timedelta(microseconds=x)).time()) for x in values]
    if storage == "duration":
        texts = ["-" * (x < 0) + str(timedelta(microseconds=abs(x))) for x in values]
        return [text.removesuffix(", 0:00:00") for text in texts]
    if storage == "boolean":
        return [str(x > 0.5) for x in values]
    return [str(x + 0.0).removesuffix(".0") for x in values]
