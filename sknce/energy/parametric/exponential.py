"""Energies that are linear in features of the user's choice."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from sknce._tables.statistics import Whitener
from sknce._training import some_rows
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats
from sknce.energy.parametric.base import ParametricEnergy
from sknce.energy.parametric.model import Model, Training

# A combination of standardized features with less variance than this is constant.
_CONSTANT = 1e-13


class ExponentialFamily(ParametricEnergy):
    """``E(x) = -coef @ T(x)``, where T is any scikit-learn transformer.

    The loss is convex in `coef`. Where a feature, or a combination of features, is
    constant, it is confounded with log Z; the fit then has the smallest norm of
    ``(coef_, log_partition_)`` among those that give the same density.

    Parameters
    ----------
    transformer : object
        T, with ``fit(X)`` and ``transform(X)``. It is cloned and fitted on the
        training rows, and sees rows of the sample space in the input's units. They
        come as an array or, if it needs column names, as a pandas DataFrame.

    Attributes
    ----------
    coef_ : ndarray of shape (n_statistics,)
        The natural parameters.
    transformer_ : object
        The fitted T.

    Examples
    --------
    A gamma distribution of shape 3 and rate 1 has the coefficients -1 and 2:

    >>> import numpy as np
    >>> from sklearn.preprocessing import FunctionTransformer
    >>> from sknce import NCEDensityEstimator
    >>> from sknce.energy import ExponentialFamily
    >>> X = np.random.default_rng(0).gamma(3.0, size=(5000, 1))
    >>> T = FunctionTransformer(lambda X: np.hstack([X, np.log(X)]))
    >>> model = NCEDensityEstimator(
    ...     ExponentialFamily(T), bounds=(0, np.inf), random_state=0
    ... )
    >>> model.fit(X).energy_.coef_.round()
    array([-1.,  2.])
    """

    _schema = Schema(
        "ExponentialFamily",
        coef_="n_statistics",
        transformer_=fields.part(object, d="d"),
        column_names_=fields.of(list).or_none(),
    )

    coef_: Floats

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def _make_model(self, training: Training) -> Model:
        if not all(hasattr(self.transformer, name) for name in ("fit", "transform")):
            raise TypeError(
                f"transformer={self.transformer!r} lacks fit or transform. Wrap a "
                "plain function in sklearn.preprocessing.FunctionTransformer."
            )
        try:
            self._fit_transformer(training.X, None)
        except (ValueError, LookupError, AttributeError):
            if training.feature_names is None:
                raise
            self._fit_transformer(training.X, list(training.feature_names))
        return _Linear(self, training)

    def _fit_transformer(self, X: Floats, column_names: list[str] | None) -> None:
        self.column_names_ = column_names
        self.transformer_ = clone(self.transformer, safe=False)
        with np.errstate(all="ignore"):
            self.transformer_.fit(self._as_input(X))
            self._statistics(X[:2])

    def _as_input(self, X: Floats) -> Any:
        if self.column_names_ is None:
            return X.copy()  # A transformer may work in place.
        import pandas as pd

        return pd.DataFrame(X, columns=self.column_names_, copy=True)

    def _statistics(self, X: Floats) -> Floats:
        T = self.transformer_.transform(self._as_input(X))
        T = np.asarray(T.toarray() if sparse.issparse(T) else T, dtype=np.float64)
        if T.ndim not in (1, 2) or len(T) != len(X) or not T.size:
            raise ValueError(
                f"transformer returned shape {T.shape} for {len(X)} rows. It must "
                f"return shape ({len(X)}, n_statistics)."
            )
        return T.reshape(len(X), -1)

    def log_score(self, X: Floats) -> Floats:
        return self._statistics(X) @ self.coef_


class _Linear(Model):
    """`theta` is the coefficients, and the features are centred on the data."""

    def __init__(self, energy: ExponentialFamily, training: Training) -> None:
        self.statistics = energy._statistics
        with np.errstate(all="ignore"):
            n_statistics = self.statistics(training.X[:2]).shape[1]
            check_memory(
                8.0 * n_statistics * (len(training.X) + 6 * n_statistics),
                f"The transformer's {n_statistics} features",
                "Use a transformer that makes fewer.",
            )
            T = self.statistics(training.X)
        if not np.isfinite(T).all():
            row, column = np.argwhere(~np.isfinite(T))[0]
            raise ValueError(
                f"transformer returned {T[row, column]} as feature {column} of row "
                f"{row} of X. Every feature must be finite on the training rows."
            )
        whitener = Whitener(T, training.weights, decorrelate=False)
        self.centre = whitener.mean
        self.start = np.zeros(n_statistics)
        rows = some_rows(len(training.draws), 10_000 + 10 * n_statistics, training.rng)
        with np.errstate(all="ignore"):
            noise = self.encode(training.draws[rows])
        self._find_confounded(
            np.vstack([T - self.centre, noise[np.isfinite(noise).all(1)]])
        )
        # Start at the member of the family that is most like the noise.
        rows = some_rows(len(T), 2000 + 10 * n_statistics, training.rng)
        if len(rows) > 2 * n_statistics:
            Z, target = whitener.whiten(T[rows]), training.log_q[rows]
            Z[:, self.is_constant] = 0
            fit = np.linalg.lstsq(Z, target - target.mean(), rcond=1e-6)[0]
            self.start = fit / whitener.scale

    def _find_confounded(self, centred: Floats) -> None:
        """Find the directions of (coef, log Z) that leave the density as it is."""
        scale = np.abs(centred).max(axis=0)
        self.is_constant = scale <= 1e-12 * np.abs(self.centre)
        scale[self.is_constant] = 1
        centred /= scale
        centred[:, self.is_constant] = 0
        norms = np.linalg.norm(centred, axis=0) + self.is_constant
        values, vectors = np.linalg.eigh(centred.T @ centred / np.outer(norms, norms))
        flat = vectors[:, values < _CONSTANT * len(values)] / (scale * norms)[:, None]
        self.confounded = np.linalg.qr(np.vstack([flat, self.centre @ flat]))[0]

    def encode(self, X: Floats) -> Floats:
        centred = self.statistics(X) - self.centre
        centred[np.abs(centred) <= 1e-14 * np.abs(self.centre)] = 0  # Rounding error.
        return centred

    def log_score(self, theta: Floats, U: Floats) -> Floats:
        return U @ theta

    def jacobian(self, theta: Floats, U: Floats) -> Floats:
        return U

    def report(self, theta: Floats, offset: float) -> dict[str, Any]:
        joint = np.append(theta, offset + self.centre @ theta)
        joint -= self.confounded @ (self.confounded.T @ joint)
        return {"coef": joint[:-1], "log_partition": joint[-1]}

    def resume(self, previous: ExponentialFamily) -> Floats:
        return previous.coef_
