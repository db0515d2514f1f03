"""Standard errors of a parametric energy fitted by binary NCE."""

import warnings
from typing import Any

import numpy as np

from sknce._utils.typing import Floats
from sknce.energy.parametric.loss import FixedNoiseLoss, scaled_eigh

#: The work grows with the rows times the square of the number of parameters.
MAX_PARAMETERS = 3000
_FLAT = 1e-12
_STEP = 1e-3


def standard_errors(loss: FixedNoiseLoss, x: Floats) -> dict[str, Any] | None:
    """Return the standard error of everything that the model reports.

    A row with its draws is one independent term of the loss, so the covariance of `x`
    is the sandwich ``H^-1 V H^-1`` (Gutmann and Hyvärinen 2012, theorem 3). The delta
    method carries it over to the input's units. Whatever changes along a direction in
    which the loss is flat is not identified, and its standard error is infinite.
    """
    if len(x) > MAX_PARAMETERS:
        warnings.warn(
            f"standard_errors_ is left out for an energy of {len(x) - 1} parameters. "
            f"It is computed for fewer than {MAX_PARAMETERS}.",
            stacklevel=5,
        )
        return None
    hessian, spread = np.zeros((2, len(x), len(x)))
    for root, gradients in loss.terms(x):
        hessian += root.T @ root
        spread += gradients.T @ gradients
    centre = loss.model.report(x[:-1], x[-1])
    if not np.isfinite(hessian + spread).all():
        return {name: np.nan * value for name, value in centre.items()}

    values, basis = scaled_eigh(hessian)
    is_flat = values < _FLAT * len(x)
    inverse = basis[:, ~is_flat] / values[~is_flat]
    basis, flat = basis[:, ~is_flat], basis[:, is_flat]
    variances, axes = np.linalg.eigh(basis.T @ spread @ basis)
    root_covariance = inverse @ (axes * np.sqrt(np.maximum(variances, 0)))

    def norms(directions: Floats) -> dict[str, Any]:
        squares = {name: 0.0 * value for name, value in centre.items()}
        for direction in directions.T:
            up, down = (
                loss.model.report(moved[:-1], moved[-1])
                for moved in (x + _STEP * direction, x - _STEP * direction)
            )
            for name in squares:
                squares[name] += ((up[name] - down[name]) / (2 * _STEP)) ** 2
        return {name: np.sqrt(value) for name, value in squares.items()}

    errors, drifts = norms(root_covariance), norms(flat)
    for name, error in errors.items():
        is_free = drifts[name] > 1e-3 * error + 1e-9 * np.abs(centre[name]).max()
        errors[name] = np.where(is_free, np.inf, error)
    errors["log_partition"] = float(errors["log_partition"])
    return errors
