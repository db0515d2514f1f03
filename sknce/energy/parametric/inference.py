"""The covariance of a parametric energy's estimates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sknce._utils.typing import Floats
from sknce.energy.parametric.loss import Loss, scaled_eigh

#: The work grows with the rows times the square of the number of parameters.
MAX_PARAMETERS = 3000
_FLAT = 1e-12
_STEP = 1e-3
# An estimate with under this share of the variance that the model expects has run off.
_SILENT = 1e-7
# The log-score's second derivative is left out if it would cost more evaluations.
_MAX_BENDING_COST = 2000


class Covariance(NamedTuple):
    """The covariance of the estimates, and how many of them the data determines."""

    matrix: Floats
    n_identified: int


def estimate_covariance(
    loss: Loss, x: Floats, estimates: Callable[[Floats], Floats]
) -> Covariance:
    """Return the covariance of ``estimates(x)``, whose last entry is log Z.

    The covariance of `x` is the sandwich ``H^-1 V H^-1`` (Gutmann and Hyvärinen 2012,
    theorem 3), which holds for a wrong model too. The delta method carries it over to
    the estimates. One that changes along a direction in which the loss is flat is not
    identified: its variance is infinite, and its covariances are NaN. The same goes for
    one that runs off to infinity, as the coefficient of an unseen level does.
    """
    hessian, spread = loss.sandwich(x)
    centre = estimates(x)
    if not np.isfinite(hessian + spread).all():
        return Covariance(np.full((len(centre), len(centre)), np.nan), len(x) - 1)

    values, basis = scaled_eigh(hessian)
    is_flat = values < _FLAT * len(x)
    # In the coordinates of `basis` the Gauss-Newton Hessian is the identity.
    basis, flat = basis[:, ~is_flat] / np.sqrt(values[~is_flat]), basis[:, is_flat]
    variances, axes = np.linalg.eigh(basis.T @ spread @ basis)

    def slopes(directions: Floats) -> Floats:
        result = np.empty((len(centre), directions.shape[1]))
        for column, move in zip(result.T, _STEP * directions.T, strict=True):
            column[:] = (estimates(x + move) - estimates(x - move)) / (2 * _STEP)
        return result

    root = slopes(_correct_for_bending(loss, x, basis) @ axes)
    matrix = (root * np.maximum(variances, 0)) @ root.T
    matrix[-1, -1] += loss.own_error**2
    errors, drifts = np.sqrt(np.diag(matrix)), np.linalg.norm(slopes(flat), axis=1)
    is_silent = errors**2 < _SILENT * (root**2).sum(axis=1)
    free = np.flatnonzero(is_silent | (drifts > 1e-3 * errors + 1e-9 * abs(centre)))
    matrix[free] = matrix[:, free] = np.nan
    matrix[free, free] = np.inf
    return Covariance(matrix, basis.shape[1] - 1)


def _correct_for_bending(loss: Loss, x: Floats, basis: Floats) -> Floats:
    """Return `basis` times the inverse of the whole Hessian in its coordinates.

    The Gauss-Newton Hessian is the whole one if the model is linear or right. A column
    of `basis` is about one standard error long, so a difference over that length
    measures the curvature that matters, even across a kink of the energy.
    """
    model = loss.model
    if model.is_linear or len(x) * model.gradient_cost > _MAX_BENDING_COST:
        return basis
    hessian = loss.whole_hessian(x, basis)
    hessian = (hessian + hessian.T) / 2
    is_minimum = np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > 0
    return basis @ np.linalg.inv(hessian) if is_minimum else basis
