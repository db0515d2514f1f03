"""Minimizing the loss of a parametric energy, by preconditioned L-BFGS."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize

from sknce._training import ProgressBar
from sknce._utils.typing import Floats
from sknce.energy.parametric.loss import Loss, scaled_eigh

_FIRST_ROUND = 12
# Far from the minimum a row has almost no curvature, which would make steps huge.
_LEAST_CURVATURE = 0.02


class Settings(NamedTuple):
    """The solver's settings, with no "auto" among them."""

    alpha: float
    max_iter: int
    tol: float
    #: The one bar of a fit, which may solve several times.
    bar: ProgressBar


class Solution(NamedTuple):
    """Where the solver ended."""

    loss: Loss
    x: Floats
    #: The loss after each iteration.
    curve: list[float]
    has_converged: bool


def _preconditioner(loss: Loss, x: Floats, alpha: float, dense: bool) -> Floats:
    """Return a matrix, or a diagonal, in whose coordinates the loss is nearly round."""
    decay = np.append(np.full(len(x) - 1, alpha), 0)
    if not dense:
        diagonal = loss.diagonal(x, _LEAST_CURVATURE) + decay
        return np.where(diagonal > 0, diagonal, 1) ** -0.5
    hessian = np.nan_to_num(loss.curvature(x, _LEAST_CURVATURE), posinf=0, neginf=0)
    values, basis = scaled_eigh(hessian + np.diag(decay))
    # A flat direction has no gradient, and is best left at the ordinary scale.
    return basis / np.sqrt(np.where(values > 1e-13, values, 1))


class _Round:
    """Some iterations of L-BFGS under one preconditioner.

    The solver's variables `v` give ``x = origin + matrix @ v``. An entry with an l1
    penalty is the difference of two variables that are not negative, which makes the
    penalty smooth and its zeros exact.
    """

    def __init__(self, loss: Loss, x: Floats, alpha: float) -> None:
        self.loss, self.alpha = loss, alpha
        l1 = loss.model.l1
        dense = l1 is None and len(x) <= loss.model.max_dense
        scale = _preconditioner(loss, x, alpha, dense)
        self.matrix = scale if dense else sparse.diags(scale, format="csc")
        self.origin, self.start = x, np.zeros(len(x))
        self.costs, self.bounds = np.zeros(len(x)), None
        if l1 is not None:
            split = np.flatnonzero(l1)
            self.matrix = sparse.hstack([self.matrix, -self.matrix[:, split]])
            self.origin = x.copy()
            self.origin[split] = 0
            self.start[split] = np.maximum(x / scale, 0)[split]
            self.start = np.append(self.start, np.maximum(-x / scale, 0)[split])
            costs = np.append(l1, 0) * scale
            self.costs = np.append(costs, costs[split])
            self.bounds = Bounds(np.where(self.costs > 0, 0, -np.inf), np.inf)
        self.last_finite: tuple[float, Floats] = (np.inf, np.zeros(len(self.start)))

    def point(self, v: Floats) -> Floats:
        """Return the `x` for the solver's variables."""
        return self.origin + self.matrix @ v

    def __call__(self, v: Floats) -> tuple[float, Floats]:
        x = self.point(v)
        value, gradient = self.loss(x)
        penalty, slope = self.loss.model.penalty(x[:-1])
        value += penalty + float(self.alpha / 2 * x[:-1] @ x[:-1] + self.costs @ v)
        gradient[:-1] += slope + self.alpha * x[:-1]
        gradient = self.matrix.T @ gradient + self.costs
        if np.isfinite(value + gradient.sum()):
            self.last_finite = value, gradient
            return value, gradient
        if self.last_finite[0] == np.inf:
            raise ValueError(
                f"The loss or its gradient is NaN or infinite at theta={x[:-1]}. Start "
                "the energy inside the range where it is defined and differentiable."
            )
        # The line search cannot digest NaN. A step uphill makes it back off.
        return self.last_finite[0] + 1, -self.last_finite[1]

    def run(
        self, max_iter: int, tol: float, observe: Callable[[float], None]
    ) -> tuple[Floats, bool]:
        """Return the new `x`, and whether the round ended before its iterations did."""
        result = minimize(
            self,
            self.start,
            jac=True,
            method="L-BFGS-B",
            bounds=self.bounds,
            callback=lambda intermediate_result: observe(intermediate_result.fun),
            options={"maxiter": max_iter, "gtol": tol, "ftol": 1e-13, "maxls": 40},
        )
        return self.point(result.x), result.status != 1


def solve(loss: Loss, x: Floats, settings: Settings) -> Solution:
    """Return the minimum reached from `x`, and the loss after each iteration.

    Far from the minimum the Hessian is a poor guide, so it is computed anew after
    rounds of doubling length. The solver is done when a fresh round finds little to do.
    """
    alpha, max_iter, tol, bar = settings
    curve: list[float] = []
    length = _FIRST_ROUND

    def observe(value: float) -> None:
        curve.append(float(value))
        bar.set_postfix_str(f"loss {value:.6f}", refresh=False)
        bar.update()

    while True:
        n_before, attempt = len(curve), _Round(loss, x, alpha)
        x, stopped = attempt.run(min(length, max_iter - n_before), tol, observe)
        before = curve[n_before - 1] if n_before else np.inf
        if stopped and (
            len(curve) in (n_before, max_iter) or before - curve[-1] < tol**2 + 1e-9
        ):
            return Solution(loss, x, curve or [attempt.last_finite[0]], True)
        if len(curve) >= max_iter:
            return Solution(loss, x, curve, False)
        length *= 2
