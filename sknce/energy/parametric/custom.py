"""An energy that the user writes as a function."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from sknce._training import some_rows
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Indices, Rng
from sknce.energy.parametric.base import ParametricEnergy
from sknce.energy.parametric.model import Model, Report, Training

_Function = Callable[[Floats, Floats], ArrayLike]
_Product = Callable[[Floats, Floats, Floats], ArrayLike]

# Random vector-Jacobian products from which the Hessian's diagonal is estimated.
_N_PROBES = 8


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
    vjp : callable, default=None
        ``vjp(theta, X, weights)`` returns the gradient of
        ``weights @ function(theta, X)`` by `theta`, of shape (n_params,), which is what
        automatic differentiation gives. Each step of the solver then takes one call of
        it, however many parameters there are. It is checked like `gradient`.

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
    _finds_whole = True

    def __init__(
        self,
        function: _Function,
        init: ArrayLike,
        gradient: _Function | None = None,
        *,
        vjp: _Product | None = None,
    ) -> None:
        self.function = function
        self.init = init
        self.gradient = gradient
        self.vjp = vjp

    def _make_model(self, training: Training) -> Model:
        if not callable(self.function):
            raise TypeError(f"function must be callable, got {self.function!r}.")
        for name, given in {"gradient": self.gradient, "vjp": self.vjp}.items():
            if given is not None and not callable(given):
                raise TypeError(f"{name} must be callable or None, got {given!r}.")
        model = _UserModel(self, self._checked_init(), training.rng)
        model.check(training.X)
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

    def _parameter_names(self) -> list[str]:
        return [f"theta[{i}]" for i in range(len(self.coef_))]

    def log_score(self, X: Floats) -> Floats:
        return -_call("function", self.function, (len(X),), self.coef_, X)


def _call(
    name: str,
    function: Callable[..., ArrayLike],
    shape: tuple[int, ...],
    theta: Floats,
    X: Floats,
    *rest: Floats,
) -> Floats:
    """Call a user's function on copies, which it may change, and check the result."""
    arguments = [each.copy() for each in (theta, X, *rest)]
    values = np.asarray(function(*arguments), dtype=np.float64)
    if values.shape != shape:
        raise ValueError(
            f"CustomEnergy's {name} returned shape {values.shape} for {len(X)} rows "
            f"and {len(theta)} parameters. It must return shape {shape}."
        )
    return values


class _UserModel(Model):
    def __init__(self, energy: CustomEnergy, start: Floats, rng: Rng) -> None:
        self.function, self.derivative = energy.function, energy.gradient
        self.product, self.start, self.rng = energy.vjp, start, rng
        # A parameter is as large as its start suggests, even while it passes zero.
        self.typical = np.where(start == 0, 0.01, np.minimum(0.01, abs(start)))
        if self.derivative is None and self.product is None:
            self.gradient_cost = 2 * len(start)
        elif self.derivative is None:
            self.max_dense = 30  # A whole Jacobian still takes finite differences.

    def log_score(self, theta: Floats, U: Floats) -> Floats:
        return -_call("function", self.function, (len(U),), theta, U)

    def jacobian(self, theta: Floats, U: Floats) -> Floats:
        if self.derivative is None:
            return self._differences(theta, U, 1e-5)
        return -_call("gradient", self.derivative, (len(U), len(theta)), theta, U)

    def gradient(self, theta: Floats, U: Floats, factors: Floats) -> Floats:
        if self.product is None:
            return super().gradient(theta, U, factors)
        return -_call("vjp", self.product, theta.shape, theta, U, factors)

    def squares(self, theta: Floats, U: Floats, factors: Floats) -> Floats:
        if self.product is None or self.derivative is not None:
            return super().squares(theta, U, factors)
        # With random signs, the products of different rows' terms average to zero.
        used = factors > 0
        signs = self.rng.choice([-1.0, 1.0], (_N_PROBES, used.sum()))
        probes = [
            self.gradient(theta, U[used], x * np.sqrt(factors[used])) for x in signs
        ]
        return np.nan_to_num(np.mean(np.square(probes), axis=0), posinf=0.0)

    def _differences(self, theta: Floats, U: Floats, relative_step: float) -> Floats:
        steps = relative_step * np.maximum(np.abs(theta), self.typical)
        columns = [
            self.log_score(theta + move, U) - self.log_score(theta - move, U)
            for move in np.diag(steps)
        ]
        return np.column_stack(columns) / (2 * steps)

    def check(self, X: Floats) -> None:
        """Raise if the function or its gradient is wrong at the start."""
        scores = self.log_score(self.start, X)
        if not np.isfinite(scores).all():
            row = int(np.isfinite(scores).argmin())
            value = "NaN" if np.isnan(scores[row]) else -scores[row]
            raise ValueError(
                f"CustomEnergy's function returned {value} at row {row} of X, with "
                f"init={self.start}. It must be finite on every training row."
            )
        if self.derivative is None and self.product is None:
            return
        rows = some_rows(len(X), 200, self.rng)
        # A start such as zero can hide a wrong term, so a nearby point is checked too.
        nearby = self.start * self.rng.uniform(1.05, 1.1, len(self.start))
        nearby[nearby == 0] = 0.05
        for theta in (self.start, nearby):
            if not np.isfinite(self.log_score(theta, X[rows])).all():
                continue
            if self.derivative is not None:
                self._check_gradient(theta, X, rows)
            if self.product is not None:
                self._check_product(theta, X[rows])

    def _check_product(self, theta: Floats, X: Floats) -> None:
        """Compare `vjp` with finite differences along a few random directions.

        The tolerance allows for single precision, and for a few rows on a kink.
        """
        weights = self.rng.uniform(0.5, 1.5, len(X))
        given = self.gradient(theta, X, weights)
        sizes = np.maximum(np.abs(theta), self.typical)
        for direction in sizes * self.rng.standard_normal((3, len(theta))):
            found = []
            for step in (1e-6, 1e-4, 1e-2):
                up, down = (
                    self.log_score(theta + x * direction, X) for x in (step, -step)
                )
                slopes = weights * (up - down) / (2 * step)
                slack = 0.02 * np.linalg.norm(slopes) + 0.01 * abs(slopes.sum()) + 1e-9
                found.append(slopes.sum())
                if abs(given @ direction - found[-1]) <= slack:
                    break
            else:
                raise ValueError(
                    f"CustomEnergy's vjp disagrees with its function at theta={theta}: "
                    f"along a random direction it gives {-given @ direction:.6g}, and "
                    f"finite differences give {-found[1]:.6g}. It must return the "
                    "gradient of weights @ function(theta, X). Correct it, or use "
                    "vjp=None."
                )

    def _check_gradient(self, theta: Floats, X: Floats, rows: Indices) -> None:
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

    def report(self, theta: Floats, offset: float) -> Report:
        return {"coef": theta, "log_partition": offset}

    def resume(self, previous: Mapping[str, Floats]) -> Floats:
        return previous["coef"]
