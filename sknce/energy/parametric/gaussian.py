"""The quadratic energy."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from sknce._tables.statistics import Whitener
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import check_real
from sknce.energy.monte_carlo.target import RejectionSampler
from sknce.energy.parametric.base import (
    ParametricEnergy,
    check_more_rows_than_columns,
    check_numeric,
    overflow_to_infinity,
    with_volume,
)
from sknce.energy.parametric.model import Model, Report, Training

# An eigenvalue of the whitened precision is penalized below this floor. The rows pull
# it down with a slope of at most 1/2, so this stiffness keeps it over half the floor.
_FLOOR, _STIFFNESS = 0.01, 100.0


class GaussianEnergy(ParametricEnergy):
    """``E(x) = (x - m)' P (x - m) / 2``. With bounds, a truncated graphical model.

    A direction in which the data has no variance is fitted with a millionth of a
    column's, so that P stays finite.

    Parameters
    ----------
    l1 : float, default=0.0
        Adds to the mean loss `l1` times the sum of ``abs(P[i, j])`` over ``i < j``,
        with P taken for standardized columns. Raising it sets more entries to
        exactly zero.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        m, in the input's units. With bounds it is the mean before truncation.
    precision_ : ndarray of shape (n_features, n_features)
        P, in the input's units. It is positive definite over the columns that have an
        open side. Columns of finite range need no such limit, and have none.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce import NCEDensityEstimator
    >>> X = np.random.default_rng(0).normal(3.0, 0.5, size=(5000, 1))
    >>> model = NCEDensityEstimator("gaussian", random_state=0).fit(X)
    >>> model.energy_.mean_.round(1), model.energy_.precision_.round()
    (array([3.]), array([[4.]]))
    """

    _schema = Schema("GaussianEnergy", mean_="d", precision_="d d")

    mean_: Floats
    precision_: Floats
    _prepare = staticmethod(with_volume)
    _parameters = ("mean", "precision")

    def __init__(self, l1: float = 0.0) -> None:
        self.l1 = l1

    def _make_model(self, training: Training) -> Model:
        check_numeric(self, training)
        l1 = check_real("l1", self.l1, 0)
        if not l1 and not training.is_penalized:
            check_more_rows_than_columns(self, training.X, "use GaussianEnergy(l1=0.1)")
        return _NaturalGaussian(training, l1)

    def _parameter_names(self) -> list[str]:
        names = self._column_names()
        pairs = zip(*np.triu_indices(len(names)), strict=True)
        precisions = [f"precision[{names[i]}, {names[j]}]" for i, j in pairs]
        return [f"mean[{name}]" for name in names] + precisions

    def _flatten(self, report: Report) -> Floats:
        precision = np.asarray(report["precision"])
        upper = precision[_upper(len(precision))]
        return super()._flatten(report | {"precision": upper})

    def _unflatten(self, values: Floats) -> Report:
        mean, precision = _split(values[:-1], self.n_features_in_)
        return {
            "mean": mean,
            "precision": precision,
            "log_partition": float(values[-1]),
        }

    def log_score(self, X: Floats) -> Floats:
        centred = X - self.mean_
        squares = np.einsum("ij,ij->i", centred @ self.precision_, centred)
        return -overflow_to_infinity(squares / 2)

    def _factor(self, columns: slice | Mask = slice(None)) -> Floats | None:
        """Return the Cholesky factor of a block of P, if that is positive definite."""
        return _cholesky(self.precision_[columns][:, columns])

    def _exact_log_partition(self) -> float | None:
        if not self.space_.is_box:
            return None
        factor = self._factor(np.all(np.isinf(self.space_.box), axis=0))
        if factor is None:
            return math.inf
        return _log_mass(factor) if self.space_.is_all_reals else None

    def _exact_sampler(self) -> tuple[RejectionSampler, float] | None:
        factor = self._factor()
        if factor is None or not self.space_.is_box:
            return None
        root = np.linalg.inv(factor)

        def sampler(n: int, rng: np.random.Generator) -> Floats:
            return rng.standard_normal((n, len(root))) @ root + self.mean_

        return sampler, _log_mass(factor)


def _cholesky(matrix: Floats) -> Floats | None:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None


def _log_mass(factor: Floats) -> float:
    """Return log Z on all real numbers, given the precision's Cholesky factor."""
    return len(factor) / 2 * math.log(math.tau) - np.log(np.diag(factor)).sum()


def _split(values: Floats, d: int) -> tuple[Floats, Floats]:
    """Return the first `d` values, and the symmetric matrix of the rest's triangle."""
    matrix, upper = np.empty((d, d)), _upper(d)
    matrix[upper] = matrix.T[upper] = values[d:]
    return values[:d], matrix


@lru_cache(maxsize=2)
def _upper(d: int) -> tuple[Indices, ...]:
    return np.triu_indices(d)


class _NaturalGaussian(Model):
    """``h . z - z' P z / 2`` of whitened rows, in which the loss is convex.

    `theta` is h followed by the upper triangle of P. Under an l1 penalty the columns
    are only standardized, so that zeros in P stay zeros.
    """

    is_linear = True

    def __init__(self, training: Training, l1: float) -> None:
        self.d = d = training.X.shape[1]
        self.whitener = Whitener(training.X, training.weights, decorrelate=not l1)
        self.upper = i, j = np.triu_indices(d)
        self.multiplicity = np.where(i == j, -0.5, -1.0)
        self.start = np.concatenate([np.zeros(d), i == j])
        self.starts_close = training.space.is_box
        self.has_closed_form = training.space.is_all_reals
        low, high = training.space.index_bounds()
        is_open = np.isinf(high - low) & (not training.space.on_sphere)
        #: The directions in which Z is finite only if the energy grows.
        self.open = np.linalg.qr(self.whitener.matrix[is_open].T)[0]
        if l1:
            self.l1 = np.concatenate([np.zeros(d), l1 * (i != j)])
            # The floor is set for the direction in which the rows vary most.
            roots = np.sqrt(training.weights / training.weights.sum())[:, None]
            self.open *= max(1.0, np.linalg.norm(roots * self.encode(training.X), 2))

    def encode(self, X: Floats) -> Floats:
        return self.whitener.whiten(X)

    def log_score(self, theta: Floats, U: Floats) -> Floats:
        shift, precision = _split(theta, self.d)
        return U @ shift - np.einsum("ij,ij->i", U @ precision, U) / 2

    def jacobian(self, theta: Floats, U: Floats) -> Floats:
        i, j = self.upper
        return np.hstack([U, U[:, i] * U[:, j] * self.multiplicity])

    def gradient(self, theta: Floats, U: Floats, factors: Floats) -> Floats:
        products = (U.T * factors) @ U
        return np.concatenate([factors @ U, products[self.upper] * self.multiplicity])

    def squares(self, theta: Floats, U: Floats, factors: Floats) -> Floats:
        return np.abs(self.gradient(theta, U**2, factors)) * np.append(
            np.ones(self.d), -self.multiplicity
        )

    def penalty(self, theta: Floats) -> tuple[float, Floats | float]:
        block = self.open.T @ _split(theta, self.d)[1] @ self.open
        block -= _FLOOR * np.eye(len(block))
        if not np.isfinite(block).all() or _cholesky(block) is not None:
            return 0.0, 0.0
        values, vectors = np.linalg.eigh(block)
        deficits, vectors = np.minimum(values, 0), self.open @ vectors
        slope = ((vectors * deficits) @ vectors.T)[self.upper] * -2 * self.multiplicity
        gradient = np.append(np.zeros(self.d), slope)
        return _STIFFNESS / 2 * float(deficits @ deficits), _STIFFNESS * gradient

    def log_partition(self, theta: Floats) -> tuple[float, Floats]:
        shift, precision = _split(theta, self.d)
        if (factor := _cholesky(precision)) is None:
            return math.inf, 0 * theta
        covariance = np.linalg.inv(precision)
        mean = covariance @ shift
        value = _log_mass(factor) + shift @ mean / 2 + self.whitener.log_volume
        products = (covariance + np.outer(mean, mean))[self.upper]
        return float(value), np.append(mean, products * self.multiplicity)

    def information(self, theta: Floats) -> Floats:
        # With 1 appended to z, each entry of the Jacobian is a product of two cells.
        # Their moments follow from the theorem of Isserlis (1918).
        (shift, precision), d = _split(theta, self.d), self.d
        covariance = np.linalg.inv(precision)
        mean = np.append(covariance @ shift, 1)
        second = np.pad(covariance, (0, 1)) + np.outer(mean, mean)
        i = np.concatenate([np.arange(d), self.upper[0], [d]])
        j = np.concatenate([np.full(d, d), self.upper[1], [d]])
        moments = second[np.ix_(i, i)] * second[np.ix_(j, j)]
        moments += second[np.ix_(i, j)] * second[np.ix_(j, i)]
        moments += np.outer(second[i, j], second[i, j])
        moments -= 2 * np.outer(mean[i] * mean[j], mean[i] * mean[j])
        factors = np.concatenate([np.ones(d), self.multiplicity, [-1]])
        return moments * np.outer(factors, factors)

    def report(self, theta: Floats, offset: float) -> Report:
        shift, precision = _split(theta, self.d)
        mean = np.linalg.lstsq(precision, shift, rcond=None)[0]
        matrix = self.whitener.matrix
        precision = matrix @ precision @ matrix.T
        return {
            "mean": self.whitener.color(mean),
            "precision": (precision + precision.T) / 2,
            "log_partition": offset - shift @ mean / 2,
        }

    def resume(self, previous: Mapping[str, Floats]) -> Floats:
        root = self.whitener.root
        precision = root @ previous["precision"] @ root.T
        shift = precision @ self.whitener.whiten(previous["mean"])
        return np.concatenate([shift, precision[self.upper]])
