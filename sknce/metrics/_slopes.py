"""The slopes of a step that transforms each column by itself."""

from typing import Any

import numpy as np
from sklearn import preprocessing

from sknce._utils.compat import power_transformer_scale
from sknce._utils.typing import Floats, Mask
from sknce.metrics._cells import Cells, with_columns

# A finite difference starts at this share of the column's range. It shrinks by _SHRINK,
# at most _N_TRIES times, until two log-slopes in a row agree within _AGREEMENT.
_FIRST_STEP, _SHRINK, _N_TRIES, _AGREEMENT = 1e-6, 16, 8, 1e-4


class NoJacobian(Exception):
    """A step has no Jacobian. The message says what it does, starting with a verb."""


def log_scales(step: Any) -> Floats | float | None:
    """Return the log-slopes of one of scikit-learn's scalers, and else None."""
    kind = type(step)  # A subclass may transform otherwise.
    if kind is preprocessing.FunctionTransformer and step.func is None:
        return 0.0
    if getattr(step, "clip", False):
        return None
    if kind is preprocessing.MinMaxScaler:
        return np.log(step.scale_, dtype=np.float64)
    if kind in (
        preprocessing.StandardScaler,
        preprocessing.RobustScaler,
        preprocessing.MaxAbsScaler,
    ):
        return 0.0 if step.scale_ is None else -np.log(step.scale_, dtype=np.float64)
    return None


def log_slopes(step: Any, X: Any, cells: Cells) -> Floats:
    """Return the log of the step's absolute slope at each cell of its input `X`.

    It is ``-inf`` where the step is flat, and NaN where it has no slope.
    """
    x = cells.values
    with np.errstate(all="ignore"):
        if type(step) is not preprocessing.PowerTransformer:
            return _by_differences(step, X, x, ~np.isnan(x) & ~cells.is_text)
        is_box_cox = step.method == "box-cox"
        base = np.log(x) if is_box_cox else np.sign(x) * np.log1p(np.abs(x))
        return (step.lambdas_ - 1) * base - np.log(power_transformer_scale(step))


def _by_differences(step: Any, X: Any, x: Floats, wanted: Mask) -> Floats:
    """Return log-slopes by forward differences, or NaN where those do not settle."""
    columns = wanted.any(axis=0)

    def transform(moves: Floats) -> Floats:
        try:
            return Cells.of(step.transform(with_columns(X, x + moves, columns))).values
        except ValueError:  # An encoder of levels refuses all other values.
            return np.full(x.shape, np.nan)

    logs = np.full(x.shape, np.nan)
    if not columns.any():
        return logs
    y = transform(np.zeros_like(x))
    # Moves stay small beside most values even if the column has a far outlier.
    known = np.where(wanted, x, np.nan)[:, columns]
    spread = np.zeros(x.shape[1])
    spread[columns] = np.nanmedian(np.abs(known - np.nanmedian(known, axis=0)), axis=0)
    moves = _FIRST_STEP * np.maximum(np.where(spread > 0, spread, 1), np.abs(x))
    moves = np.where(wanted, moves, 0)
    for j in np.flatnonzero(columns):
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
