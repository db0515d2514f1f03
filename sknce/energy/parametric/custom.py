"""An energy that the user writes as a function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sknce._training import some_rows
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats
from sknce.energy.parametric.base import ParametricEnergy
from sknce.energy.parametric.model import Model, Training

_Function = Callable[[Floats, Floats], ArrayLike]


class CustomEnergy(ParametricEnergy):
    """``E(x) = function(theta, x)``, for any function and a vector `theta`.

    Parameters
    ----------
    function : callable
        ``function(theta, X)`` returns E for each row, of shape (n,). It sees rows of
        the sample space in the input's units, and should have no parameter that only
        adds a constant: log Z does that.
    init : array-like of shape (n_params,)
        Where the solver starts. It finds a local minimum.
    gradient : callable, default=None
        ``gradient(theta, X)`` returns the derivative of each row's E, of shape
        (n, n_params). It is checked against `function` before training. By default,
        central differences, at two calls of `function` for each parameter.

    Attributes
    ----------
    coef_ : ndarray of shape (n_params,)
        The fitted `theta`.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce import NCEDensityEstimator
    >>> from sknce.energy import CustomEnergy
    >>> X = np.random.default_rng(0).normal(scale=0.5, size=(5000, 1))
    >>> energy = CustomEnergy(lambda theta, X: theta[0] * X[:, 0] ** 2 / 2, [1.0])
    >>> NCEDensityEstimator(energy, random_state=0).fit(X).energy_.coef_.round()
    array([4.])
    """

    _schema = Schema("CustomEnergy", pickle_only=True, coef_="n_parameters")

    coef_: Floats

    def __init__(
        self, function: _Function, init: ArrayLike, gradient: _Function | None = None
    ) -> None:
        self.function = function
        self.init = init
        self.gradient = gradient

    def _make_model(self, training: Training) -> Model:
        if not callable(self.function):
            raise TypeError(f"function must be callable, got {self.function!r}.")
        if self.gradient is not None and not callable(self.gradient):
            raise TypeError(
                f"gradient must be callable or None, got {self.gradient!r}."
            )
        model = _UserModel(self.function, self.gradient, self._checked_init())
        with np.errstate(all="ignore"):
            model.check(training.X, training.rng)
        return model

    def _checked_init(self) -> Floats:
        try:
            start = np.array(self.init, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError):
            start = np.empty(0)
        if start.ndim != 1 or not start.size or not np.isfinite(start).all():
            raise ValueError(
                f"init must be a flat list of finite numbers, got {self.init!r}. "
                "Give one starting value for each parameter."
            )
        return start

    def log_score(self, X: Floats) -> Floats:
        return -_call("function", self.function, self.coef_, X, (len(X),))


def _call(
    name: str, function: _Function, theta: Floats, X: Floats, shape: tuple[int, ...]
) -> Floats:
    values = np.asarray(function(theta.copy(), X.copy()), dtype=np.float64)
    if values.shape != shape:
        raise ValueError(
            f"CustomEnergy's {name} returned shape {values.shape} for {len(X)} rows "
            f"and {len(theta)} parameters. It must return shape {shape}."
        )
    return values


class _UserModel(Model):
    def __init__(
        self, function: _Function, derivative: _Function | None, start: Floats
    ) -> None:
        self.function, self.derivative, self.start = function, derivative, start

    def log_score(self, theta: Floats, U: Floats) -> Floats:
        return -_call("function", self.function, theta, U, (len(U),))

    def jacobian(self, theta: Floats, U: Floats) -> Floats:
        if self.derivative is None:
            return self._differences(theta, U, 1e-5)
        return -_call("gradient", self.derivative, theta, U, (len(U), len(theta)))

    def _differences(self, theta: Floats, U: Floats, relative_step: float) -> Floats:
        # A parameter is as large as its start suggests, even while it passes zero.
        typical = np.where(self.start == 0, 0.01, np.minimum(0.01, abs(self.start)))
        steps = relative_step * np.maximum(np.abs(theta), typical)
        columns = [
            self.log_score(theta + move, U) - self.log_score(theta - move, U)
            for move in np.diag(steps)
        ]
        return np.column_stack(columns) / (2 * steps)

    def check(self, X: Floats, rng: np.random.Generator) -> None:
        """Raise if the function or its gradient is wrong at the start."""
        scores = self.log_score(self.start, X)
        if not np.isfinite(scores).all():
            row = int(np.isfinite(scores).argmin())
            value = "NaN" if np.isnan(scores[row]) else -scores[row]
            raise ValueError(
                f"CustomEnergy's function returned {value} at row {row} of X, with "
                f"init={self.start}. It must be finite on every training row."
            )
        if self.derivative is not None:
            rows = some_rows(len(X), 200, rng)
            self._check_gradient(self.start, X, rows)
            # A start such as zero can hide a wrong term.
            nearby = self.start * rng.uniform(1.05, 1.1, len(self.start))
            nearby[nearby == 0] = 0.05
            if np.isfinite(self.log_score(nearby, X[rows])).all():
                self._check_gradient(nearby, X, rows)

    def _check_gradient(self, theta: Floats, X: Floats, rows: Any) -> None:
        given = self.jacobian(theta, X[rows])
        noise_level = 1e-13 * np.abs(self.log_score(theta, X[rows]))[:, None]
        wrong = np.ones(given.shape, dtype=bool)
        for step in (1e-7, 1e-3, 1e-5):
            numeric = self._differences(theta, X[rows], step)
            size = np.abs(numeric) + np.abs(numeric).mean(axis=0) / 100
            wrong &= ~(np.abs(given - numeric) <= 1e-3 * size + 1e7 * noise_level)
        # A few rows may sit on a kink, where differences mean nothing.
        suspect = (wrong.mean(axis=0) > 0.02) | ~np.isfinite(given).all(axis=0)
        if suspect.any():
            j = int(suspect.argmax())
            i = int(wrong[:, j].argmax())
            raise ValueError(
                f"CustomEnergy's gradient disagrees with its function for parameter "
                f"{j}: at row {rows[i]} of X and theta={theta} it is "
                f"{-given[i, j]:.6g}, and finite differences give "
                f"{-numeric[i, j]:.6g}. It must be the derivative of the energy. "
                "Correct it, or use gradient=None."
            )

    def report(self, theta: Floats, offset: float) -> dict[str, Any]:
        return {"coef": theta, "log_partition": offset}

    def resume(self, previous: CustomEnergy) -> Floats:
        return previous.coef_
