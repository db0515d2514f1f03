"""A monotone map of each column, learned together with the mixture that follows it.

The map's slope is positive and piecewise linear between knots, and constant beyond
them. So the map is a quadratic spline: it is linear in its slopes, has a closed-form
inverse, and leaves the density continuous. Points are columns, as in ``em``.
"""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from sknce._tables.statistics import VARIANCE_FLOOR, normal_knots
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask
from sknce.noise.mixture.em import Gaussians, Moments, make_prior, maximize
from sknce.noise.mixture.points import Block, make_blocks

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

    @classmethod
    def average(cls, warps: list[Self]) -> Self:
        """Return the map with the geometric mean of the slopes, on the same knots."""
        slopes = np.exp(np.mean([np.log(each.slopes) for each in warps], axis=0))
        return cls(warps[0].knots, slopes, warps[0].values[:, 0])

    def column(self, j: int) -> "Warp":
        """Return the map of one column."""
        return Warp(self.knots[[j]], self.slopes[[j]], self.values[[j], 0])

    def forward(self, U: Floats) -> tuple[Floats, Floats]:
        """Return the warped points and the slope at each value."""
        left, offset, share, area = _locate(self.knots, U)
        slope = self.slopes.take(left)
        change = self.slopes.take(left + 1) - slope
        Z = self.values.take(left) + slope * offset + change * area
        return Z, slope + change * share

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


def _left_knots(knots: Floats, U: Floats) -> Indices:
    """Return, as flat indices of `knots`, where each value's interval starts."""
    left = np.empty(U.shape, dtype=np.intp)
    for j, (inner, column) in enumerate(zip(knots[:, 1:-1], U, strict=True)):
        left[j] = np.searchsorted(inner, column) + j * knots.shape[1]
    return left


def _locate(knots: Floats, U: Floats) -> tuple[Indices, Floats, Floats, Floats]:
    """Place each value among the knots.

    Return its left knot, its offset from that knot, the share of the interval that lies
    before it, and the integral of that share from the knot to the value.
    """
    left = _left_knots(knots, U)
    start = knots.take(left)
    width = knots.take(left + 1) - start
    offset = U - start
    share = np.clip(offset / width, 0, 1)
    return left, offset, share, share * (offset - share * width / 2)


class _LinearForm:
    """`Warp.forward` of fixed points, as sparse matrices that any warp multiplies."""

    def __init__(self, knots: Floats, U: Floats) -> None:
        self.shape, self.widths = U.shape, np.diff(knots)
        left, offset, share, area = _locate(knots, U)

        def matrix(columns: list[Indices], entries: list[Floats]) -> sparse.csr_array:
            data, indices = (np.stack(each, -1).ravel() for each in (entries, columns))
            starts = np.arange(0, len(data) + 1, len(columns))
            return sparse.csr_array((data, indices, starts), (U.size, 2 * knots.size))

        # The matrices' columns stand for the knots' slopes, and then for their values.
        self.to_slopes = matrix([left, left + 1], [1 - share, share])
        self.to_values = matrix(
            [left, left + 1, left + knots.size], [offset - area, area, np.ones(U.shape)]
        )

    def evaluate(self, warp: Warp) -> tuple[Floats, Floats]:
        """Return the warped points and the slope at each value."""
        vector = np.concatenate([warp.slopes, warp.values]).ravel()
        Z, slopes = self.to_values @ vector, self.to_slopes @ vector
        return Z.reshape(self.shape), slopes.reshape(self.shape)

    def backward(self, d_values: Floats, d_slopes: Floats) -> Floats:
        """Turn derivatives by `evaluate`'s results into those by the knots' slopes."""
        both = self.to_values.T @ d_values.ravel() + self.to_slopes.T @ d_slopes.ravel()
        gradient, by_value = both.reshape(2, len(self.widths), -1)
        # The slopes at the two ends of an interval raise all values after it.
        later = np.cumsum(by_value[:, :0:-1], axis=1)[:, ::-1]
        gradient[:, :-1] += later * self.widths / 2
        gradient[:, 1:] += later * self.widths / 2
        return gradient


def _standardize(Z: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    mean = Z @ weights / weights.sum()
    Z = Z - mean[:, None]
    deviation = np.sqrt(Z**2 @ weights / weights.sum())
    deviation[np.ptp(Z, axis=1) == 0] = 1
    return Z / deviation[:, None], mean, deviation


def _dependent(Z: Floats) -> Mask:
    """Tell which columns are constant, or a linear function of the others."""
    Z, _, _ = _standardize(Z, np.ones(Z.shape[1]))
    correlation = Z @ Z.T / Z.shape[1] + 1e-12 * np.eye(len(Z))
    if Z.shape[1] <= 2 * len(Z):
        # With so few points, columns are dependent by chance. Keep to constant ones.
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
        self.form = _LinearForm(warp.knots, U)
        self.components = mixture.components()
        Z, _ = self.form.evaluate(warp)
        self.shares = [
            each.share(self.components)[0] for each in make_blocks(Z, weights)
        ]
        Z, _, _ = _standardize(Z, weights)
        self.prior = make_prior(self._moments(make_blocks(Z, weights)), shrinkage)
        # Columns in an exact linear relation keep their warp: changing it could only
        # spoil the relation, and would stall the optimizer for the other columns.
        self.varies = ~_dependent(Z)

    def _moments(self, points: list[Block]) -> Moments:
        pairs = zip(points, self.shares, strict=True)
        sums = np.sum([each.sums(self.components, share) for each, share in pairs], 0)
        return Moments.from_sums(sums, self.components.means)

    def _with(self, log_slopes: Floats) -> Warp:
        return Warp(self.warp.knots, np.exp(log_slopes), self.warp.values[:, 0])

    def objective(self, log_slopes: Floats) -> tuple[float, Floats]:
        """Return the penalized log-likelihood, up to a constant, and its gradient."""
        weights, total = self.weights, self.weights.sum()
        warp = self._with(log_slopes)
        Z, slopes = self.form.evaluate(warp)
        Z, _, deviation = _standardize(Z, weights)
        points = make_blocks(Z, weights)
        moments = self._moments(points)
        best = maximize(moments, self.prior).components()
        value = -0.5 * (moments.counts + self.prior.n_rows) @ best.log_dets
        value += np.log(slopes).sum(axis=0) @ weights - total * np.log(deviation).sum()

        pairs = zip(points, self.shares, strict=True)
        dZ = np.hstack(
            [each.gradient(best, share) for each, share in pairs], dtype=float
        )
        dZ -= Z * weights * ((dZ * Z).sum(axis=1, keepdims=True) / total + 1)
        gradient = self.form.backward(dZ / deviation[:, None], weights / slopes)

        second_difference = np.diff(np.eye(log_slopes.shape[1]), 2)
        bends = log_slopes @ second_difference
        value -= _SMOOTHNESS / 2 * (bends**2).sum()
        gradient = gradient * warp.slopes - _SMOOTHNESS * bends @ second_difference.T
        return float(value), gradient

    def solve(self, max_iter: int) -> Warp:
        """Return a better warp, not yet standardized."""
        total = self.weights.sum()
        shares = np.broadcast_to(self.weights / total, self.form.shape)
        # The objective is more curved in a slope that many points depend on. Measuring
        # each slope in its own unit evens that out for the optimizer.
        mass = self.form.backward(np.zeros(shares.shape), shares)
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
