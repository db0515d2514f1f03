"""The energy of independent Laplace sources."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import k1
from scipy.stats import geninvgauss

from sknce._tables.statistics import Whitener
from sknce._training import some_rows
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats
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

_ROOT_TWO = math.sqrt(2)


def _smooth_abs(sources: Floats, smoothing: float) -> Floats:
    return np.sqrt(sources * sources + smoothing**2)


def _log_mass(unmixing: Floats, smoothing: float) -> float:
    """Return log Z on all real numbers."""
    one_source = 2 * smoothing * k1(_ROOT_TWO * smoothing)
    return len(unmixing) * math.log(one_source) - np.linalg.slogdet(unmixing)[1]


class ICAEnergy(ParametricEnergy):
    """``E(x) = sqrt(2) sum_i abs(b_i @ (x - m))``: independent Laplace sources.

    This is the model of Gutmann and Hyvärinen (2010). The sources have unit variance,
    and are found up to order and sign.

    Parameters
    ----------
    smoothing : float, default=0.02
        ``abs(u)`` is computed as ``sqrt(u**2 + smoothing**2)``. Raising it speeds up
        the solver and rounds off the density's peak.

    Attributes
    ----------
    components_ : ndarray of shape (n_features, n_features)
        The unmixing matrix, whose rows are the ``b_i``, in the input's units.
    mean_ : ndarray of shape (n_features,)
        m, in the input's units.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce import NCEDensityEstimator
    >>> X = np.random.default_rng(0).laplace(scale=2**-0.5, size=(2000, 2))
    >>> model = NCEDensityEstimator("ica", noise="gaussian", random_state=0).fit(X)
    >>> np.sort(abs(model.energy_.components_)).round()
    array([[0., 1.],
           [0., 1.]])
    """

    _schema = Schema("ICAEnergy", mean_="d", components_="d d")

    components_: Floats
    mean_: Floats
    _prepare = staticmethod(with_volume)
    _parameters = ("components", "mean")

    def __init__(self, *, smoothing: float = 0.02) -> None:
        self.smoothing = smoothing

    def _make_model(self, training: Training) -> Model:
        check_numeric(self, training)
        check_more_rows_than_columns(self, training.X, "use fewer columns")
        smoothing = check_real("smoothing", self.smoothing, 0, 10, closed="right")
        return _Unmixing(training, smoothing)

    def _parameter_names(self) -> list[str]:
        names = self._column_names()
        rows = [f"components[{i}, {name}]" for i in range(len(names)) for name in names]
        return rows + [f"mean[{name}]" for name in names]

    def log_score(self, X: Floats) -> Floats:
        sources = (X - self.mean_) @ self.components_.T
        energies = _ROOT_TWO * _smooth_abs(sources, self.smoothing).sum(axis=1)
        return -overflow_to_infinity(energies)

    def _log_mass(self) -> float:
        return _log_mass(self.components_, self.smoothing)

    def _exact_log_partition(self) -> float | None:
        is_free = self.space_.is_all_reals
        return self._log_mass() if is_free else None

    def _exact_sampler(self) -> tuple[RejectionSampler, float] | None:
        if not self.space_.is_box or self._log_mass() == math.inf:
            return None
        mixing = np.linalg.inv(self.components_)

        def sampler(n: int, rng: np.random.Generator) -> Floats:
            # A source is normal with a generalized inverse Gaussian variance.
            shape, b = (n, len(mixing)), _ROOT_TWO * self.smoothing
            variances = geninvgauss.rvs(1, b, scale=b / 2, size=shape, random_state=rng)
            return rng.normal(0, np.sqrt(variances)) @ mixing.T + self.mean_

        return sampler, self._log_mass()


def _rotation(Z: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """Return a start near the optimum, by the fixed point of Hyvärinen (1999).

    scikit-learn's FastICA takes no weights, and warns where a rough answer will do.
    """
    rotation = rng.standard_normal((Z.shape[1], Z.shape[1]))
    shares = weights / weights.sum()
    for _ in range(30):
        left, _, right = np.linalg.svd(rotation)
        rotation = left @ right
        pull = np.tanh(Z @ rotation.T)
        rotation = (pull.T * shares) @ Z - (shares @ (1 - pull**2))[:, None] * rotation
    left, _, right = np.linalg.svd(rotation)
    return left @ right


class _Unmixing(Model):
    """Sources ``W (z, 1)`` of whitened rows; `theta` is the flattened W."""

    def __init__(self, training: Training, smoothing: float) -> None:
        X, weights = training.X, training.weights
        self.smoothing, self.d = smoothing, X.shape[1]
        self.starts_close = training.space.is_box
        self.has_closed_form = training.space.is_all_reals
        self.whitener = Whitener(X, weights)
        rows = some_rows(len(X), 5000, training.rng)
        rotation = _rotation(self.whitener.whiten(X[rows]), weights[rows], training.rng)
        self.start = np.column_stack([rotation, np.zeros(self.d)]).ravel()

    def encode(self, X: Floats) -> Floats:
        return np.column_stack([self.whitener.whiten(X), np.ones(len(X))])

    def log_score(self, theta: Floats, U: Floats) -> Floats:
        sources = theta.reshape(self.d, -1) @ U.T
        return -_ROOT_TWO * _smooth_abs(sources, self.smoothing).sum(axis=0)

    def _slopes(self, theta: Floats, U: Floats) -> Floats:
        sources = theta.reshape(self.d, -1) @ U.T
        return -_ROOT_TWO * sources / _smooth_abs(sources, self.smoothing)

    def jacobian(self, theta: Floats, U: Floats) -> Floats:
        return (self._slopes(theta, U).T[:, :, None] * U[:, None]).reshape(len(U), -1)

    def gradient(self, theta: Floats, U: Floats, factors: Floats) -> Floats:
        return ((self._slopes(theta, U) * factors) @ U).ravel()

    def log_partition(self, theta: Floats) -> tuple[float, Floats]:
        unmixing = theta.reshape(self.d, -1)[:, :-1]
        if not math.isfinite(value := _log_mass(unmixing, self.smoothing)):
            return math.inf, 0 * theta
        slope = np.column_stack([-np.linalg.inv(unmixing).T, np.zeros(self.d)])
        return value + self.whitener.log_volume, slope.ravel()

    def report(self, theta: Floats, offset: float) -> Report:
        W = theta.reshape(self.d, -1)
        mean = np.linalg.lstsq(W[:, :-1], -W[:, -1], rcond=None)[0]
        return {
            "components": W[:, :-1] @ self.whitener.matrix.T,
            "mean": self.whitener.color(mean),
            "log_partition": offset,
        }

    def resume(self, previous: Mapping[str, Floats]) -> Floats:
        components = previous["components"]
        shift = components @ (self.whitener.mean - previous["mean"])
        return np.column_stack([components @ self.whitener.root.T, shift]).ravel()
