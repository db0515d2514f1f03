"""The cells of any table as numbers, with the steps to which they were rounded."""

from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sknce._tables.grids import find_grid
from sknce._tables.heaps import find_heaps
from sknce._tables.reading import TEMPORAL, RawColumn, as_array, as_frame, read_columns
from sknce._utils.typing import Floats, Indices, Mask


class Cells(NamedTuple):
    """A table as a matrix, in which a text has its rank and a gap is NaN."""

    values: Floats
    #: Whether each column holds text or dates, which cannot be moved by a small amount.
    is_text: Mask
    columns: list[RawColumn]

    @classmethod
    def of(cls, X: Any) -> Self:
        """Read a data frame, an array or a sparse matrix."""
        columns = list(read_columns(X.toarray() if sparse.issparse(X) else X))
        is_text = [x.storage in TEMPORAL or x.find_word() is not None for x in columns]
        values = [
            _ranks(column) if text else column.as_numbers()
            for column, text in zip(columns, is_text, strict=True)
        ]
        return cls(np.column_stack(values), np.array(is_text), columns)

    @property
    def are_levels(self) -> Mask:
        """Whether each column has no units, by its dtype or by its contents."""
        return self.is_text | [column.storage == "category" for column in self.columns]

    def widths(self) -> tuple[Floats, Floats]:
        """Return each column's rounding step, and the width of each cell's span.

        In a column without steps, only a point mass has a span. It is as wide as the
        usual gap between values, and holds no other value.
        """
        steps, widths = np.zeros(len(self.columns)), np.zeros(self.values.shape)
        for j in np.flatnonzero(~self.is_text):
            x, precision = self.values[:, j], self.columns[j].form.precision
            distinct, counts = np.unique(x[np.isfinite(x)], return_counts=True)
            widths[:, j] = steps[j] = _rounding_step(distinct, counts, precision)
            if not steps[j] and len(gaps := np.diff(distinct)):
                gaps = np.minimum(np.pad(gaps, 1, "edge"), np.median(gaps))
                for i in np.flatnonzero(find_heaps(distinct, counts, 0)):
                    widths[x == distinct[i], j] = gaps[i : i + 2].min()
        return steps, widths


def _ranks(column: RawColumn) -> Floats:
    if column.labels is None:
        return column.numbers
    return column.replace_labels(np.argsort(np.argsort(column.labels)).astype(float))


def _rounding_step(distinct: Floats, counts: Indices, precision: float) -> float:
    if len(distinct) < 2:  # A constant has the width 1, as it has in the table model.
        return float(((counts > 1) | (distinct % 1 == 0)).any())
    grid = find_grid(distinct, precision)
    # Any two values lie on a grid, so they must be round numbers or else repeat.
    is_chance = len(distinct) == 2 and grid.decimals is None and counts.min() == 1
    return 0.0 if is_chance else grid.step


def with_columns(X: Any, values: Floats, is_replaced: ArrayLike) -> Any:
    """Return a table of the same kind as `X`, with some columns taken from `values`."""
    columns = np.flatnonzero(is_replaced).tolist()
    if (frame := as_frame(X)) is not None:
        series = [
            nw.new_series(frame.columns[j], values[:, j], backend=frame.implementation)
            for j in columns
        ]
        return frame.with_columns(series).to_native()
    array = as_array(X.toarray() if sparse.issparse(X) else X)
    array = array.astype(np.float64 if array.dtype.kind in "biuf" else object)
    array[:, columns] = values[:, columns]
    return array
