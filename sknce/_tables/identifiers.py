"""Columns that name their rows. A model learns only whether a cell is there."""

import math
import re

import numpy as np

from sknce._tables.columns import Column
from sknce._tables.dates import looks_like_dates_or_numbers
from sknce._tables.reading import RawColumn
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Rng

_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.[^\W\d]")
# Such as id, order_id, "Order ID", orderId and customer_no, or a file's row numbers.
# "Number" and a bare "id" end other names too, as in week_number and paid.
_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid|guid|key|pk|no|nr)$|^(?i:id)[\W_]|[a-z]I[Dd]$"
    r"|(?i:(account|card|case|client|customer|employee|invoice|item|member|order|patient"
    r"|phone|policy|product|record|row|serial|ticket|transaction|user)"
    r"[\W_]?(id|index|no|nr|num|number))$"
    r"|^(?i:index|phone|Unnamed: \d+|__index_level_\d+__|)$"
)
_NEARLY_EVERY_ROW = 0.9
_FEW_ROWS = 10
_FIXES = {
    "dates": "Convert it to dates, as pandas.to_datetime can",
    "numbers": "Convert it to numbers, as read_csv can with decimal= and thousands=",
}


class Identifiers(Column):
    """A cell is encoded as 0, and decoded as a made-up value.

    `first` is where made-up numbers start, and 0 for a column of text.
    """

    _schema = Schema("Identifiers", first=fields.count(), is_address=fields.of(bool))
    type = "identifier"
    is_text = True

    def __init__(self, raw: RawColumn) -> None:
        super().__init__(raw._replace(form=raw.form.without_categories()))
        self.values, self.is_closed = np.zeros(1), True
        self.is_address, self.first = _are_addresses(raw), 0
        if raw.storage in ("integer", "float"):
            # The next power of ten is above all real identifiers, and names none.
            top = np.nanmax(np.nan_to_num(raw.as_numbers(), posinf=0), initial=1)
            self.first = 10 ** min(math.floor(math.log10(top)) + 1, 18)
        else:
            self.storage = "text"
            self.form = self.form if raw.labels is not None else self.form.plain()

    def encode(self, raw: RawColumn, table: str = "X") -> Floats:
        return np.where(np.isnan(raw.numbers), np.nan, 0.0)

    def decode(self, x: Floats, rng: Rng) -> RawColumn:
        numbers: Floats = x + np.arange(len(x))
        labels = None
        if not self.first:
            prefix = f"made-up-{rng.integers(2**32):08x}"
            suffix = "@example.invalid" * self.is_address
            labels = [f"{prefix}-{i}{suffix}" for i in range(len(x))]
        elif self.first + len(x) > 2**53 and self.storage == "integer":
            labels = [str(self.first + i) for i in range(len(x))]
        else:
            low, high = self.form.limits
            high = min(high, 0.5 / self.form.precision)
            if len(x) > high - max(low, 0):
                raise ValueError(
                    f"The dtype of the identifier {self.name!r} cannot hold {len(x):,} "
                    "different numbers. Draw fewer rows, or fit with a wider dtype."
                )
            numbers = numbers + min(self.first, high + 1 - len(x))
        return RawColumn(self.name, self.storage, numbers, labels, self.form)


def _are_addresses(raw: RawColumn) -> bool:
    some = (raw.labels or [])[:: 1 + len(raw.labels or []) // 200]
    return sum(bool(_ADDRESS.search(x)) for x in some) > len(some) / 4


def names_rows(raw: RawColumn) -> bool:
    """Tell whether a column is an identifier; raise if it only looks like one."""
    known = raw.numbers[~np.isnan(raw.numbers)]
    if raw.storage in ("integer", "float"):
        is_named = _NAME.search(str(raw.name)) and len(known) > _FEW_ROWS
        return bool(
            is_named and (known % 1 == 0).all() and len(np.unique(known)) == len(known)
        )
    if _are_addresses(raw):
        return True
    if raw.storage != "text" or raw.labels is None:
        return False
    if len(np.unique(known)) <= max(_FEW_ROWS, _NEARLY_EVERY_ROW * len(known)):
        return False
    require_words(raw)
    return True


def require_words(raw: RawColumn) -> None:
    """Raise if text that is about to be left out reads as dates or as numbers."""
    labels = raw.tidy().labels or []
    if kind := looks_like_dates_or_numbers(labels):
        raise ValueError(
            f"Column {raw.name!r} of X holds text that reads as {kind}, such as "
            f"{labels[len(labels) // 2]!r}. {_FIXES[kind]}, with other cells missing. "
            f"Or pass column_types={{{raw.name!r}: 'identifier'}}, or 'categorical'."
        )
