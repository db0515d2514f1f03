"""Coordinates on a sample space, in which an even grid integrates a density well."""

import math

import numpy as np
from scipy.special import expit, log_expit

from sknce._tables import sphere
from sknce._tables.space import TableSpace
from sknce._tables.statistics import Whitener
from sknce._utils.typing import Floats, Mask

# A smooth axis is linear up to about this many standard deviations, then logarithmic.
_BEND = 2.0
# A smooth axis ends here, which is 1e100 standard deviations out.
_END = 460.0
# A bound this many times the rows' range away is left out of the map, whose rounding
# errors it would magnify. The energy's mass still ends there.
_FAR_BOUND = 1e6


class _Logarithms:
    """Maps a box onto all reals, by the logarithm of the distance from each bound.

    A density that is a power of that distance, as a gamma density is, becomes smooth.
    """

    def __init__(self, X: Floats, low: Floats, high: Floats) -> None:
        reach = _FAR_BOUND * np.ptp(X, axis=0)
        self.low = np.where(X.min(axis=0) - low > reach, -np.inf, low)
        self.high = np.where(high - X.max(axis=0) > reach, np.inf, high)

    def forward(self, X: Floats) -> Floats:
        has_low, has_high = np.isfinite(self.low), np.isfinite(self.high)
        above = np.where(has_low, np.log(X - self.low), 0)
        below = np.where(has_high, np.log(self.high - X), 0)
        return np.where(has_low | has_high, above - below, X)

    def inverse(self, Y: Floats) -> tuple[Floats, Floats]:
        """Return the points and the log-Jacobian: ``-inf`` if rounded onto a bound."""
        X, log_slopes = Y.copy("F"), np.zeros(len(Y))
        for x, y, low, high in zip(X.T, Y.T, self.low, self.high, strict=True):
            if math.isfinite(width := high - low):
                gap = width * expit(-np.abs(y))
                x[:] = np.where(y < 0, low + gap, high - gap)
                log_slopes += math.log(width) + log_expit(y) + log_expit(-y)
            elif math.isfinite(low):
                x[:] = low + np.exp(y)
                log_slopes += y
            elif math.isfinite(high):
                x[:] = high - np.exp(-y)
                log_slopes -= y
            log_slopes[(x <= low) | (x >= high)] = -np.inf
        return X, log_slopes


class _Stereographic:
    """Maps a sphere onto a plane, with the rows' main direction at the origin."""

    def __init__(self, X: Floats) -> None:
        self.frame = np.linalg.eigh(X.T @ X)[1]
        self.frame *= math.copysign(1, X.sum(axis=0) @ self.frame[:, -1])

    def forward(self, X: Floats) -> Floats:
        turned = sphere.project(X) @ self.frame
        return turned[:, :-1] / (1 + turned[:, -1:])

    def inverse(self, Y: Floats) -> tuple[Floats, Floats]:
        """Return the points and the log-Jacobian."""
        stretch = 2 / (1 + (Y * Y).sum(axis=1, keepdims=True))
        X = np.hstack([stretch * Y, stretch - 1]) @ self.frame.T
        return X, Y.shape[1] * np.log(stretch[:, 0])


class Axes:
    """First the *listed* axes, which are columns in index form, then the *smooth* ones.

    The columns that are `smooth` are mapped onto all reals, whitened on the rows `X`,
    and compressed by an inverse hyperbolic sine, so that even a heavy tail falls off
    exponentially (Takahasi and Mori 1974). Whole numbers among them are rounded.
    """

    def __init__(self, space: TableSpace, X: Floats, smooth: Mask) -> None:
        self.space, self.smooth = space, smooth
        self.n_listed = int(np.count_nonzero(~smooth))
        self.n_smooth = int(np.count_nonzero(smooth)) - space.on_sphere
        low, high = space.index_bounds()
        #: The ends of each axis.
        self.low = np.append(low[~smooth], np.full(self.n_smooth, -_END))
        self.high = np.append(high[~smooth], np.full(self.n_smooth, _END))
        if not self.n_smooth:
            return
        X, half = X[:, smooth], space.is_discrete[smooth] / 2
        self.chart = (
            _Stereographic(X)
            if space.on_sphere
            else _Logarithms(X, low[smooth] - half, high[smooth] + half)
        )
        with np.errstate(all="ignore"):
            Y = self.chart.forward(X)
            Y = Y[np.isfinite(Y).all(axis=1)]  # A row on a bound is infinitely far.
            Y = Y if len(Y) else np.zeros((1, self.n_smooth))
            Y = np.clip(Y, *np.quantile(Y, [0.05, 0.95], axis=0))
        self.whitener = Whitener(Y, np.ones(len(Y)))
        # Slightly turned axes would cut across the ridges of independent columns.
        if np.abs(np.triu(self.whitener.factor, 1)).max() < 0.25:
            self.whitener = Whitener(Y, np.ones(len(Y)), decorrelate=False)

    def locate(self, X: Floats) -> Floats:
        """Return the coordinates of those rows that have finite ones."""
        points = self.space.to_index(X)[:, ~self.smooth]
        if self.n_smooth:
            with np.errstate(all="ignore"):
                Z = self.whitener.whiten(self.chart.forward(X[:, self.smooth]))
            points = np.hstack([points, _BEND * np.arcsinh(Z / _BEND)])
        return points[np.isfinite(points).all(axis=1)]

    def rows(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the rows at some coordinates, and the log-Jacobian of this map."""
        if not self.n_smooth:
            return self.space.from_index(points), np.zeros(len(points))
        listed, bent = points[:, : self.n_listed], points[:, self.n_listed :] / _BEND
        # Columns are few and long, so they are stored one after another.
        X = np.empty((len(points), len(self.smooth)), order="F")
        with np.errstate(all="ignore"):
            Y = self.whitener.color(_BEND * np.sinh(bent))
            X[:, self.smooth], log_slopes = self.chart.inverse(Y)
        log_slopes += np.log(np.cosh(bent)).sum(axis=1) + self.whitener.log_volume
        X[:, ~self.smooth] = listed
        return self.nearest(X), log_slopes

    def nearest(self, indices: Floats) -> Floats:
        """Return rows in index form as rows, with each discrete cell made a value."""
        space = self.space
        if space.on_sphere:
            return sphere.project(indices)
        if space.is_box:
            return indices
        whole = np.clip(np.round(indices), *space.index_bounds())
        return space.from_index(np.where(space.is_discrete, whole, indices))
