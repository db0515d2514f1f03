"""Reading y: its checks, and the values that each of its columns may take."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from sknce._tables.columns import Column
from sknce._tables.numbers import fit_numbers
from sknce._tables.reading import RawColumn, read_columns
from sknce._tables.reading import as_frame as to_frame
from sknce._utils.typing import Floats

# Beyond this, the square of a difference would overflow.
_LARGEST = 1e150


def read_targets(y: Any, n_rows: int) -> list[RawColumn]:
    """Return the columns of `y`, if it has a finite number in each for every row."""
    if y is None:
        raise ValueError(
            "NCERegressor requires y to be passed, but the target y is None."
        )
    if to_frame(y) is None:
        mask = y.mask if np.ma.isMaskedArray(y) else False
        options = {"ensure_2d": False, "ensure_all_finite": False, "input_name": "y"}
        y = np.ma.array(check_array(y, dtype=None, **options), mask=mask)
        y = y.reshape(len(y), -1)
    columns = []
    for raw in read_columns(y, "y"):
        x = raw.as_numbers(
            "y", "A regressor needs numbers; for classes, use a classifier."
        )
        if len(x) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows and y has {len(x)}, which are inconsistent "
                "numbers of samples. Give one y for each row."
            )
        if (bad := np.flatnonzero(~(np.abs(x) < _LARGEST))).size:
            problem = f"infinity or a value beyond {_LARGEST:g}"
            raise ValueError(
                f"y contains {'NaN' if np.isnan(x[bad[0]]) else problem} at row "
                f"{bad[0]}. Drop the rows whose y is missing or not finite."
            )
        # A dtype tells how y was rounded, but the limits of an integer's are no walls.
        form = raw.form if raw.storage == "float" else raw.form.plain()
        columns.append(RawColumn(raw.name, "float", x, None, form))
    return columns


def as_matrix(columns: list[RawColumn], targets: list[Column]) -> Floats:
    """Return the columns of `y` as the fitted `targets` encode them."""
    if len(columns) != len(targets):
        raise ValueError(
            f"y has {len(columns)} columns, and the regressor was fitted on "
            f"{len(targets)}. Give it the same outputs."
        )
    return np.column_stack(
        [x.encode(y, "y") for x, y in zip(targets, columns, strict=True)]
    )


def fit_target(raw: RawColumn, point_masses: bool) -> Column:
    """Return the values of one output, whose only wall is that at zero."""
    column = fit_numbers(raw, "auto", point_masses, has_walls=False)
    column.is_closed = False
    if raw.numbers.min() >= 0:
        column.walls = np.array([0, np.inf])
    return column
