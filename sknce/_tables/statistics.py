"""Weighted summaries of a table, from which densities take their scale and shape."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from sknce._utils.typing import Floats, Indices

#: Added to the variance of standardized columns, so that no covariance is singular.
VARIANCE_FLOOR = 1e-6


def location_scale(X: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, without overflow.

    A constant column's scale is its magnitude, or 1 if that is zero.
    """
    location, scale = np.empty((2, X.shape[1]))
    shares = weights / weights.sum()
    for j, column in enumerate(X.T):
        peak = np.abs(column).max() or 1.0
        unit = column / peak
        mean = unit[0] + shares @ (unit - unit[0])
        location[j] = mean * peak
        scale[j] = (math.sqrt(shares @ (unit - mean) ** 2) or 1.0) * peak
    return location, scale


def weighted_quantile(values: Floats, weights: Floats, level: float) -> float:
    """Return a quantile. With equal weights it is NumPy's default one."""
    order = np.argsort(values, kind="stable")
    positions = np.cumsum(weights[order]) - weights[order] / 2
    target = positions[0] + level * (positions[-1] - positions[0])
    return float(np.interp(target, positions, values[order]))


def normal_knots(columns: Floats, n_knots: int) -> tuple[Floats, Floats]:
    """Return rising quantiles of each of `columns`, and their even normal scores."""
    edge = -ndtri(min(0.25, 1 / columns.shape[1]))
    scores = np.linspace(-edge, edge, n_knots)
    knots = np.empty((len(columns), n_knots))
    for column, out in zip(columns, knots, strict=True):
        distinct = np.unique(column)
        if len(distinct) == 1:
            distinct = distinct + np.array([-1.0, 1.0]) * max(1.0, abs(distinct[0]))
        out[:] = np.quantile(distinct, ndtr(scores))
    return knots, scores


def hash_rows(rows: Indices) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row. Saved language models hold such hashes."""
    keys = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.T:
        keys += column.astype(np.uint64) + np.uint64(1)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


class Whitener:
    """The affine map that gives a table mean zero and the identity as covariance.

    With ``decorrelate=False`` it only standardizes each column.
    """

    def __init__(self, X: Floats, weights: Floats, decorrelate: bool = True) -> None:
        self.mean, self.scale = location_scale(X, weights)
        self.factor = np.eye(X.shape[1])
        if decorrelate:
            U = (X - self.mean) / self.scale
            U *= np.sqrt(weights / weights.sum())[:, None]
            values, vectors = np.linalg.eigh(U.T @ U)
            # The symmetric root, unlike the eigenvectors, is continuous in the data.
            roots = np.sqrt(np.maximum(values, VARIANCE_FLOOR))
            self.factor = (vectors * roots) @ vectors.T
        self.inverse_factor = np.linalg.inv(self.factor)

    @property
    def matrix(self) -> Floats:
        """The A for which a whitened row is ``(x - mean) @ A``."""
        return self.inverse_factor / self.scale[:, None]

    @property
    def root(self) -> Floats:
        """The inverse of `matrix`: the covariance is ``root.T @ root``."""
        return self.factor * self.scale

    @property
    def log_volume(self) -> float:
        """The log of the volume, in the table's units, of a unit whitened cube."""
        return float(np.linalg.slogdet(self.factor)[1] + np.log(self.scale).sum())

    def whiten(self, X: Floats) -> Floats:
        """Return rows in whitened coordinates."""
        return (X - self.mean) / self.scale @ self.inverse_factor

    def color(self, Z: Floats) -> Floats:
        """Return whitened rows in the table's units."""
        return Z @ self.factor * self.scale + self.mean

    def squared_distance(self, X: Floats) -> Floats:
        """Return squared Mahalanobis distances: infinite where they overflow."""
        with np.errstate(over="ignore", invalid="ignore"):
            Z = self.whiten(X)
            squares = np.einsum("ij,ij->i", Z, Z)
        return np.where(np.isnan(squares), np.inf, squares)
