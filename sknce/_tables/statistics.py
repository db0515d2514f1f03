"""Weighted summaries of a table, from which densities take their scale and shape."""

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from sknce._tables.extremes import Extremes
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Table

#: Added to the variance of standardized columns, so that no covariance is singular.
VARIANCE_FLOOR = 1e-6


def column_moments(X: Table, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, without overflow.

    X is an array, or a CSR matrix in which no cell is stored twice.
    """
    n_rows, n_columns = X.shape
    shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    if is_sparse := sparse.issparse(X):
        cells, columns, peak = X.data, X.indices, np.zeros(n_columns)
        np.maximum.at(peak, columns, np.abs(cells))
        shares = np.repeat(shares, np.diff(X.indptr))
        zero_share = 1 - np.bincount(columns, shares, n_columns)
        zero_share[np.bincount(columns, minlength=n_columns) == n_rows] = 0
    else:
        cells, columns, peak = X, slice(None), np.abs(X).max(axis=0)
    cells = cells / np.where(peak > 0, peak, 1)[columns]

    def moment(centre: Floats, power: int) -> Floats:
        terms = cells - centre[columns]
        if power == 2:
            terms *= terms
        if not is_sparse:
            return np.einsum("i,ij->j", shares, terms)
        of_zeros = zero_share * (-centre) ** power
        return np.bincount(columns, shares * terms, n_columns) + of_zeros

    mean = moment(np.zeros(n_columns), 1)
    mean += moment(mean, 1)  # Removes rounding, so a constant column has no variance.
    return mean * peak, np.sqrt(np.maximum(moment(mean, 2), 0)) * peak


def pull_in_wild(X: Floats) -> Floats:
    """Return X with its wild cells (see `Extremes`) moved close to the other values.

    A column is left alone if over a tenth of its cells would move, since a density
    must give that many rows their due.
    """
    tamed = np.clip(X, *Extremes().including(X).bounds(X.shape[1]))
    return np.where((tamed != X).sum(axis=0) <= max(1, len(X) // 10), tamed, X)


def location_scale(
    X: Floats, weights: Floats, *, robust: bool = False
) -> tuple[Floats, Floats]:
    """Return each column's mean and a positive standard deviation.

    If `robust`, wild cells are pulled in first. A constant column's scale is its
    magnitude, or 1 if that is zero.
    """
    mean, deviation = column_moments(pull_in_wild(X) if robust else X, weights)
    return mean, np.where(deviation > 0, deviation, np.abs(mean) + (mean == 0))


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


class Whitener(Stored):
    """The affine map that gives a table mean zero and the identity as covariance.

    With ``decorrelate=False`` it only standardizes each column.
    """

    _schema = Schema(
        "Whitener", mean="d", scale="d", factor="d d", inverse_factor="d d"
    )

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
