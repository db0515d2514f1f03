"""A monotone map of each column, learned together with the mixture that follows it.

The map's slope is positive and piecewise linear between knots, and constant beyond
them. So the map is a quadratic spline: it is linear in its slopes, has a closed-form
inverse, and leaves the density continuous. Points are columns, as in ``_em``.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from sknce._tables.statistics import VARIANCE_FLOOR, normal_knots
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats
from sknce.noise.mixture.em import (
    Gaussians,
    QuadraticForm,
    make_prior,
    maximize,
    share_out,
)

# The penalty, in nats for the whole table, on second differences of the log-slopes.
_SMOOTHNESS = 2.0
# A trial step changes no log-slope by more than this, so that nothing overflows.
_LONGEST_STEP = 20.0


class Warp(Stored):
    """Increasing splines, given by arrays of shape (n_features, n_knots)."""

    _schema = Schema("Warp", knots="d n_knots", slopes="d n_knots", values="d n_knots")

    def __init__(self, knots: Floats, slopes: Floats, first_values: Floats) -> None:
        self.knots = knots
        self.slopes = slopes
        rises = np.diff(knots) * (slopes[:, 1:] + slopes[:, :-1]) / 2
        self.values = np.cumsum(np.column_stack([first_values, rises]), axis=1)

    @classmethod
    def starts(cls, U: Floats) -> list[Self]:
        """Return the identity, and a map that makes each column roughly normal.

        If that would bend an exact linear relation, a third map spares its columns.
        """
        n_knots = int(np.clip(np.sqrt(U.shape[1]) / 3, 4, 40))
        knots, scores = normal_knots(U, n_knots)
        ones = np.ones_like(knots)
        slopes = np.gradient(scores) / np.gradient(knots, axis=1)
        starts = [cls(knots, each, knots[:, 0]) for each in (ones, slopes)]
        bent = _dependent(U) & ~_dependent(starts[1].forward(U)[0])
        if bent.any():
            starts.append(cls(knots, np.where(bent[:, None], 1, slopes), knots[:, 0]))
        return starts

    def forward(self, U: Floats) -> tuple[Floats, Floats]:
        """Return the warped points and the slope at each value."""
        return _Located(self.knots, U).evaluate(self)

    def inverse(self, Z: Floats) -> Floats:
        """Return the points that `forward` maps to `Z`."""
        left = _left_knots(self.values, Z)
        low, high = self.values.take(left), self.values.take(left + 1)
        start, width = self.knots.take(left), self.knots.take(left + 1)
        width -= start
        slope, next_slope = self.slopes.take(left), self.slopes.take(left + 1)
        inside = np.clip(Z, low, high)
        rise = inside - low
        squared = slope**2 + 2 * rise * (next_slope - slope) / width
        within = 2 * rise / (slope + np.sqrt(np.maximum(squared, 0)))
        return start + within + (Z - inside) / np.where(low > Z, slope, next_slope)

    def standardized(self, U: Floats, weights: Floats) -> "Warp":
        """Return this map, shifted and scaled to give `U` mean 0 and variance 1."""
        _, mean, deviation = _standardize(self.forward(U)[0], weights)
        first_values = (self.values[:, 0] - mean) / deviation
        return Warp(self.knots, self.slopes / deviation[:, None], first_values)

    def _check_state(self, check: fields.Check) -> None:
        check.require(check.sizes["n_knots"] > 1, "knots", "two or more")


def _left_knots(knots: Floats, U: Floats) -> NDArray[np.intp]:
    """Return, as flat indices of `knots`, where each value's interval starts."""
    left = np.empty(U.shape, dtype=np.intp)
    for j, (inner, column) in enumerate(zip(knots[:, 1:-1], U, strict=True)):
        left[j] = np.searchsorted(inner, column) + j * knots.shape[1]
    return left


class _Located:
    """Points placed among the knots, for evaluation under any slopes."""

    def __init__(self, knots: Floats, U: Floats) -> None:
        self.shape = knots.shape
        self.widths = np.diff(knots)
        self.left = _left_knots(knots, U)
        start = knots.take(self.left)
        width = knots.take(self.left + 1) - start
        self.offset = U - start
        self.share = np.clip(self.offset / width, 0, 1)
        # The integral of `share` from the left knot to the point.
        self.area = self.share * (self.offset - self.share * width / 2)

    def evaluate(self, warp: Warp) -> tuple[Floats, Floats]:
        """Return the warped points and the slope at each value."""
        slope = warp.slopes.take(self.left)
        change = warp.slopes.take(self.left + 1) - slope
        Z = warp.values.take(self.left) + slope * self.offset + change * self.area
        return Z, slope + change * self.share

    def backward(self, d_values: Floats, d_slopes: Floats) -> Floats:
        """Turn derivatives by `evaluate`'s results into those by the knots' slopes."""

        def by_interval(terms: Floats) -> Floats:
            size = self.shape[0] * self.shape[1]
            sums = np.bincount(self.left.ravel(), terms.ravel(), size)
            return sums.reshape(self.shape)

        right = by_interval(d_values * self.area + d_slopes * self.share)
        gradient = by_interval(d_values * self.offset + d_slopes) - right
        gradient[:, 1:] += right[:, :-1]
        later = np.cumsum(by_interval(d_values)[:, :0:-1], axis=1)[:, ::-1]
        gradient[:, :-1] += later * self.widths / 2
        gradient[:, 1:] += later * self.widths / 2
        return gradient


def _standardize(Z: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    mean = Z @ weights / weights.sum()
    Z = Z - mean[:, None]
    deviation = np.sqrt(Z**2 @ weights / weights.sum())
    deviation[np.ptp(Z, axis=1) == 0] = 1
    return Z / deviation[:, None], mean, deviation


def _dependent(Z: Floats) -> NDArray[np.bool_]:
    """Tell which columns are constant, or a linear function of the others."""
    Z, _, _ = _standardize(Z, np.ones(Z.shape[1]))
    correlation = Z @ Z.T / Z.shape[1] + 1e-12 * np.eye(len(Z))
    if Z.shape[1] <= 2 * len(Z):  # So few points can be dependent by chance.
        return np.diag(correlation) < 0.5
    return np.diag(np.linalg.inv(correlation)) > 1 / VARIANCE_FLOOR


class WarpFit:
    """The M-step for a warp: the mixture is solved for at each trial of the slopes.

    Each point keeps its responsibilities. Since the components' full covariances take
    part, columns that are linearly related are warped alike and stay so.
    """

    def __init__(
        self,
        warp: Warp,
        mixture: Gaussians,
        U: Floats,
        weights: Floats,
        shrinkage: float = 0.0,
    ) -> None:
        self.warp, self.weights = warp, weights
        self.located = _Located(warp.knots, U)
        self.form = form = QuadraticForm(mixture)
        Z, _ = self.located.evaluate(warp)
        self.blocks = [
            (rows, share_out(form.log_joint(form.expand(Z[:, rows])), weights[rows])[0])
            for rows in form.blocks(Z)
        ]
        Z, _, _ = _standardize(Z, weights)
        self.prior = make_prior(form.moments(self._sums(Z)), shrinkage)
        # Moving these could only spoil their relation, and would stall the others.
        self.varies = ~_dependent(Z)

    def _sums(self, Z: Floats) -> Floats:
        sums = np.zeros_like(self.form.coefficients)
        for rows, shares in self.blocks:
            sums += self.form.sums(self.form.expand(Z[:, rows]), shares)
        return sums

    def _with(self, log_slopes: Floats) -> Warp:
        return Warp(self.warp.knots, np.exp(log_slopes), self.warp.values[:, 0])

    def objective(self, log_slopes: Floats) -> tuple[float, Floats]:
        """Return the penalized log-likelihood, up to a constant, and its gradient."""
        weights, total = self.weights, self.weights.sum()
        warp = self._with(log_slopes)
        Z, slopes = self.located.evaluate(warp)
        Z, _, deviation = _standardize(Z, weights)
        moments = self.form.moments(self._sums(Z))
        best = QuadraticForm(maximize(moments, self.prior))
        value = -0.5 * (moments.counts + self.prior.n_rows) @ best.log_dets
        value += np.log(slopes).sum(axis=0) @ weights - total * np.log(deviation).sum()

        dZ = np.hstack([best.gradient(Z[:, rows], each) for rows, each in self.blocks])
        dZ -= Z * weights * ((dZ * Z).sum(axis=1, keepdims=True) / total + 1)
        gradient = self.located.backward(dZ / deviation[:, None], weights / slopes)

        second_difference = np.diff(np.eye(log_slopes.shape[1]), 2)
        bends = log_slopes @ second_difference
        value -= _SMOOTHNESS / 2 * (bends**2).sum()
        return value, gradient * warp.slopes - _SMOOTHNESS * bends @ second_difference.T

    def solve(self, max_iter: int) -> Warp:
        """Return a better warp, not yet standardized."""
        total = self.weights.sum()
        shares = np.broadcast_to(self.weights / total, self.located.left.shape)
        # A slope's curvature grows with the share of the points around its knot.
        mass = self.located.backward(np.zeros(shares.shape), shares)
        unit = self.varies[:, None] / np.sqrt(mass + 6 * _SMOOTHNESS / total + 0.01)
        origin = np.log(self.warp.slopes)

        def log_slopes(x: Floats) -> Floats:
            step = unit * x.reshape(unit.shape)
            return origin + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)

        def loss(x: Floats) -> tuple[float, Floats]:
            value, gradient = self.objective(log_slopes(x))
            return -value / total, -(gradient * unit).ravel() / total

        tolerance = 0.01 / total
        options = {"maxfun": max_iter, "ftol": tolerance, "gtol": tolerance}
        x = np.zeros(unit.size)
        result = minimize(loss, x, jac=True, method="L-BFGS-B", options=options)
        return self._with(log_slopes(result.x))
