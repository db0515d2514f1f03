"""The linear model from which each network starts, and the scales on which it holds.

Normal scores would bend a linear relation. So each number also has a *twin*, which is
its standardized value, and the target is warped only by a smooth curve, if at all.
"""

import numpy as np
from scipy.special import softmax

from sknce._table_model.regression import fit_moments
from sknce._table_model.warp import ColumnWarp
from sknce._utils.typing import Floats, Indices

# How far from its centre an arcsinh stays straight, as shares of the target's range.
_BENDS = (0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-6)
# In nats, what a bend must gain for each row, and in all.
_GAIN_PER_ROW, _GAIN = 0.03, 4.0
_KNOTS_PER_UNIT = 20
_PENALTIES = np.logspace(-3, 5, 17)
_LEAST_VARIANCE = 1e-6
# A value this many times as far from the median as the one before it is past a gap.
_GAP = 3
# Training rows are warped to within this distance of 0. A network takes up to 6.
_FARTHEST = 4.5


def _standardized(knots: Floats, values: Floats, x: Floats) -> ColumnWarp:
    """Return a warp through these points, but with mean 0 and variance 1 over `x`.

    The variance is smaller if a long tail would else lie beyond what a network takes.
    """
    knots, firsts = np.unique(knots, return_index=True)
    u = np.interp(x, knots, values[firsts])
    unit = max(u.std(), np.abs(u - u.mean()).max() / _FARTHEST)
    return ColumnWarp(knots, (values[firsts] - u.mean()) / unit)


def _upper_ends(x: Floats) -> tuple[float, float]:
    """Return limits for the rising values `x`, and for new ones.

    A value is wild if it is far from the bulk, and a gap parts it from the tail.
    """
    low, middle, high = x[[len(x) // 20, len(x) // 2, -1 - len(x) // 20]]
    if low == high:
        return x[-1], x[-1]
    with np.errstate(over="ignore"):
        limits = np.maximum(high + 2 * (high - low), middle + _GAP * (x - middle))
    limit = limits[np.append(x[1:] > limits[:-1], True).argmax()]
    last, earlier = np.minimum(x[[-1, -1 - min(10, len(x) // 3)]], limit)
    return last, min(last + 1.5 * (last - earlier), limit)


def twin_warp(x: Floats) -> ColumnWarp:
    """Return the straight warp of a column that is not constant.

    Inputs are kept within its knots. Those leave out wild cells, but go beyond a thin
    tail, as some new rows will.
    """
    x = np.sort(x[~np.isnan(x)])
    old, new = np.transpose([np.negative(_upper_ends(-x[::-1])), _upper_ends(x)])
    return _standardized(new, np.array([0.0, 1.0]), x.clip(*old))


def target_warp(y: Floats, twins: Floats, weights: Floats, step: float) -> ColumnWarp:
    """Return the warp under which `y` best fits a linear model with normal errors.

    As in Box and Cox (1964), but the curves are arcsinhs, which take any sign.
    """
    distinct = np.unique(y)
    # The most extreme values may be wild ones, if there are enough others.
    low, high = distinct[[1, -2] if len(distinct) > 20 else [0, -1]]
    is_kept, span = (low <= y) & (y <= high), high - low
    y, twins, weights = y[is_kept], twins[is_kept], weights[is_kept]
    ends = np.array([low - span, high + span])
    warps = [_standardized(ends, np.array([0.0, 1.0]), y)]
    usual = np.ptp(np.quantile(y, [0.05, 0.95]))
    bends = [
        x for x in np.r_[span * np.array(_BENDS), usual] if x > max(step, usual / 300)
    ]
    for centre in (low, np.median(y), high):
        for bend in bends:
            first, last = np.arcsinh((ends - centre) / bend)
            values = np.linspace(first, last, int((last - first) * _KNOTS_PER_UNIT))
            warps.append(_standardized(centre + bend * np.sinh(values), values, y))
    U, log_slopes = np.transpose([warp.forward(y) for warp in warps], (1, 2, 0))
    A = np.column_stack([np.ones(len(y)), np.nan_to_num(twins)])
    weighted = A.T * weights / weights.mean()
    U -= A @ np.linalg.solve(weighted @ A + np.diag(A.var(axis=0) + 1e-9), weighted @ U)
    variances = np.average(U**2, axis=0, weights=weights) + _LEAST_VARIANCE
    scores = np.average(log_slopes, axis=0, weights=weights) - np.log(variances) / 2
    scores[0] += _GAIN_PER_ROW + _GAIN / len(y)
    return warps[scores.argmax()]


def linear_moments(
    positions: Floats, weights: Floats, twins: Indices
) -> tuple[Floats, Floats]:
    """Return moments under which the first part is its ridge regression on the twins.

    The twins and the other inputs are whitened apart, since they nearly repeat each
    other. `positions` has NaN where a part lacks one.
    """
    d, nobody = positions.shape[1], np.zeros(len(weights), dtype=bool)
    mean, covariance = np.zeros(d), np.eye(d)
    for block in (twins, np.setdiff1d(np.arange(1, d), twins)):
        moments = fit_moments(positions[:, block], weights, nobody)
        mean[block], covariance[np.ix_(block, block)] = moments
    U = positions[:, np.r_[0, twins]].astype(np.float64)
    is_known = np.abs(U[:, 0]) < 6
    y, A = U[is_known, 0], np.nan_to_num(U[is_known, 1:] - mean[twins])
    if len(twins) and len(np.unique(y)) > 2:
        mean[0], slopes, variance = _bayesian_ridge(A, y, weights[is_known])
        shared = covariance[np.ix_(twins, twins)] @ slopes
        covariance[0, 0] = shared @ slopes + variance + _LEAST_VARIANCE
        covariance[0, twins] = covariance[twins, 0] = shared
    return mean, covariance


def _bayesian_ridge(
    A: Floats, y: Floats, weights: Floats
) -> tuple[float, Floats, float]:
    """Return the intercept, the slopes, and the variance of a new row's error.

    Each penalty counts by its posterior probability. The best one alone would, on few
    rows, often be one that fits them by chance.
    """
    shares, n = weights / weights.sum(), len(y)
    centre, level, roots = shares @ A, shares @ y, np.sqrt(n * shares)
    U, singular, V = np.linalg.svd((A - centre) * roots[:, None], full_matrices=False)
    y = (y - level) * roots
    along, kept = y @ U, singular**2 / (singular**2 + _PENALTIES[:, None])
    residuals = y - (kept * along) @ U.T
    log_evidence = np.log1p(-kept).sum(axis=1) - (n - 1) * np.log(residuals @ y)
    posterior = softmax(log_evidence / 2)
    slopes = (posterior @ (singular / (singular**2 + _PENALTIES[:, None])) * along) @ V
    left_out = residuals / np.maximum(1 - shares - kept @ U.T**2, 1e-12)
    # The variance is itself uncertain, which widens a normal to Student's t.
    variance = posterior @ np.mean(left_out**2, axis=1) * np.exp(2 * shares @ shares)
    return level - centre @ slopes, slopes, variance
