"""The slopes of a step that transforms each column by itself."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn import preprocessing

from sknce._tables.reading import as_array, as_frame
from sknce._utils.compat import power_transformer_scale
from sknce._utils.typing import Floats, Mask
from sknce.metrics._cells import as_numbers

# A finite difference starts at this share of the column's range. It shrinks by _SHRINK,
# at most _N_TRIES times, until two log-slopes in a row agree within _AGREEMENT.
_FIRST_STEP, _SHRINK, _N_TRIES, _AGREEMENT = 1e-6, 16, 8, 1e-4


class NoJacobian(Exception):
    """A step has no Jacobian. The message says what it does, starting with a verb."""


def log_slopes(step: Any, X: Any, x: Floats, wanted: Mask) -> Floats:
    """Return the log of the step's absolute slope at the `wanted` cells, and else 0.

    `X` is the step's input, and `x` holds its cells as numbers.
    """
    with np.errstate(all="ignore"):
        logs = _closed_form(step, x)
        if logs is None:
            logs = _by_differences(step, X, x, wanted)
    logs = np.where(wanted, logs, 0.0)
    if not np.isfinite(logs).all():
        i, j = np.argwhere(~np.isfinite(logs))[0]
        problem = "is flat" if logs[i, j] == -np.inf else "jumps or has no slope"
        raise NoJacobian(f"{problem} at the value {x[i, j]:g} of its column {j}")
    return logs


def _closed_form(step: Any, x: Floats) -> Floats | float | None:
    """Return the log-slopes of one of scikit-learn's own steps, and else None."""
    kind = type(step)  # A subclass may transform otherwise.
    if kind is preprocessing.FunctionTransformer and step.func is None:
        return 0.0
    if getattr(step, "clip", False):
        return None
    if kind is preprocessing.MinMaxScaler:
        return np.log(step.scale_)
    if kind in (
        preprocessing.StandardScaler,
        preprocessing.RobustScaler,
        preprocessing.MaxAbsScaler,
    ):
        return 0.0 if step.scale_ is None else -np.log(step.scale_)
    if kind is preprocessing.PowerTransformer:
        is_box_cox = step.method == "box-cox"
        base = np.log(x) if is_box_cox else np.sign(x) * np.log1p(np.abs(x))
        return (step.lambdas_ - 1) * base - np.log(power_transformer_scale(step))
    return None


def _by_differences(step: Any, X: Any, x: Floats, wanted: Mask) -> Floats:
    """Return log-slopes by forward differences, or NaN where those do not settle."""
    columns = np.flatnonzero(wanted.any(axis=0)).tolist()

    def transform(moves: Floats) -> Floats:
        moved = _with_columns(X, {j: x[:, j] + moves[:, j] for j in columns})
        try:
            return as_numbers(step.transform(moved))[0]
        except ValueError as error:
            raise NoJacobian("refuses values close to those it is given") from error

    logs = np.full(x.shape, np.nan)
    if not columns:
        return logs
    y = transform(np.zeros_like(x))
    # Moves stay small beside most values even if the column has a far outlier.
    known = np.where(wanted, x, np.nan)[:, columns]
    spread = np.zeros(x.shape[1])
    spread[columns] = np.nanmedian(np.abs(known - np.nanmedian(known, axis=0)), axis=0)
    moves = _FIRST_STEP * np.maximum(np.where(spread > 0, spread, 1), np.abs(x))
    moves = np.where(wanted, moves, 0)
    for j in columns:
        changed = np.abs(transform(moves * (np.arange(x.shape[1]) == j)) - y) > 0
        if np.delete(changed, j, axis=1).any():
            raise NoJacobian("mixes or reorders columns")

    pending, before = wanted.copy(), logs.copy()
    for _ in range(_N_TRIES):
        now = np.log(np.abs((transform(moves) - y) / ((x + moves) - x)))
        settled = pending & np.isclose(now, before, rtol=0, atol=_AGREEMENT)
        logs[settled] = now[settled]
        pending &= ~settled
        if not pending.any():
            break
        moves, before = moves / _SHRINK, now
    return logs


def _with_columns(X: Any, columns: dict[int, Floats]) -> Any:
    """Return a copy of a table, of the same kind, with some columns replaced."""
    if (frame := as_frame(X)) is not None:
        series = [
            nw.new_series(frame.columns[j], values, backend=frame.implementation)
            for j, values in columns.items()
        ]
        return frame.with_columns(series).to_native()
    array = as_array(X.toarray() if sparse.issparse(X) else X)
    array = array.astype(np.float64 if array.dtype.kind in "biuf" else object)
    for j, values in columns.items():
        array[:, j] = values
    return array
