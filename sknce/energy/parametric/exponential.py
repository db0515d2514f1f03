"""Energies that are linear in features of the user's choice."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.compose import ColumnTransformer

from sknce._tables.columns import Levels, find
from sknce._tables.space import TableSpace
from sknce._tables.statistics import column_moments
from sknce._training import blocks, some_rows
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Mask, Rng, Table
from sknce._utils.validation import check_real
from sknce.energy.parametric.base import ParametricEnergy
from sknce.energy.parametric.inference import MAX_PARAMETERS
from sknce.energy.parametric.loss import scaled_eigh
from sknce.energy.parametric.model import Model, Report, Training

# A combination of standardized features with less variance than this is constant.
_CONSTANT = 1e-13
# A fit that would have no finite Z stays this far inside the limit, in coefficients of
# standardized features. That costs at most about as many nats for each row.
_MARGIN = 1e-3


class ExponentialFamily(ParametricEnergy):
    """``E(x) = -coef @ T(x)``, where T is any scikit-learn transformer.

    The loss is convex in `coef`. Where a feature, or a combination of features, is
    constant, it is confounded with log Z; the fit then has the smallest norm of
    ``(coef_, log_partition_)`` among those that give the same density. If the likeliest
    coefficients have no finite Z, ``noise="auto"`` stops just short of that limit.

    Parameters
    ----------
    transformer : object
        T, with ``fit(X)`` and ``transform(X)``. It is cloned and fitted on the
        training rows, and sees rows of the sample space in the input's units. They
        come as an array or, if it needs column names, as a pandas DataFrame. A
        categorical column of text comes as text. If T returns a sparse matrix, the
        features stay sparse throughout the fit.
    l1 : float, default=0.0
        Adds to the mean loss `l1` times the sum of ``abs(coef_)``. Raising it sets more
        coefficients to exactly zero. Give the features like scales, as for a lasso.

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
    _finds_whole = True

    def __init__(self, transformer: Any, *, l1: float = 0.0) -> None:
        self.transformer = transformer
        self.l1 = l1

    def _make_model(self, training: Training) -> Model:
        if not all(hasattr(self.transformer, name) for name in ("fit", "transform")):
            raise TypeError(
                f"transformer={self.transformer!r} lacks fit or transform. Wrap a "
                "plain function in sklearn.preprocessing.FunctionTransformer."
            )
        names = None if training.feature_names is None else training.space.names
        is_named = _selects_by_name(self.transformer)
        try:
            self._fit_transformer(training.X, names if is_named else None)
        except (IndexError, AttributeError):  # An array was asked for X["a"], or X.a.
            if is_named or names is None:
                raise
            self._fit_transformer(training.X, names)
        return _Linear(self._statistics, training, check_real("l1", self.l1, 0))

    def _fit_transformer(self, X: Floats, names: list[Hashable] | None) -> None:
        self.column_names_ = names
        self.transformer_ = clone(self.transformer, safe=False)
        with np.errstate(all="ignore"):
            self.transformer_.fit(self._as_input(X))
            self._statistics(X[:2])

    def _parameter_names(self) -> list[str]:
        columns = np.array(self._column_names(), dtype=object)
        try:
            names = [str(x) for x in self.transformer_.get_feature_names_out(columns)]
        except (AttributeError, TypeError, ValueError):  # It does not name its output.
            names = []
        is_named = len(names) == len(self.coef_)
        return names if is_named else [f"coef[{i}]" for i in range(len(self.coef_))]

    def _as_input(self, X: Floats) -> object:
        """Return a copy of the rows for the transformer, with levels as their texts."""
        columns = self.space_.columns
        texts = {
            j: np.array(each.labels, dtype=object)[find(each.values, X[:, j])]
            for j, each in enumerate(columns)
            if isinstance(each, Levels) and each.is_text
        }
        if self.column_names_ is None:
            table = X.astype(object if texts else np.float64)
            for j, cells in texts.items():
                table[:, j] = cells
            return table
        import pandas as pd

        names = enumerate(self.column_names_)
        return pd.DataFrame(
            {name: texts.get(j, X[:, j]) for j, name in names}, copy=True
        )

    def _statistics(self, X: Floats) -> Table:
        T = self.transformer_.transform(self._as_input(X))
        if sparse.issparse(T) and T.ndim == 2 and T.shape[0] == len(X) and T.shape[1]:
            T = sparse.csr_matrix(T, dtype=np.float64)
            T.sum_duplicates()
            return T
        T = np.asarray(T.toarray() if sparse.issparse(T) else T, dtype=np.float64)
        if T.ndim not in (1, 2) or len(T) != len(X) or not T.size:
            raise ValueError(
                f"transformer returned shape {T.shape} for {len(X)} rows. It must "
                f"return shape ({len(X)}, n_statistics)."
            )
        return T.reshape(len(X), -1)

    def log_score(self, X: Floats) -> Floats:
        return self._statistics(X) @ self.coef_


def _selects_by_name(transformer: object) -> bool:
    """Tell whether a ColumnTransformer within `transformer` needs a data frame."""
    parts = [transformer, *getattr(transformer, "get_params", dict)().values()]
    return any(
        np.asarray(columns).dtype.kind in "UO"
        for part in parts
        if isinstance(part, ColumnTransformer)
        for *_, columns in part.transformers
    )


def _dense_blocks(T: Table) -> Iterator[Floats]:
    for rows in blocks(T.shape[0], 1024):
        yield T[rows].toarray() if sparse.issparse(T) else T[rows]


def _are_finite(T: Table) -> Mask:
    """Tell which rows of features are finite."""
    return np.isfinite(np.asarray(abs(T).sum(axis=1)).ravel())


def _toward_ends(X: Floats, space: TableSpace, rng: Rng) -> Floats:
    """Return points of the space between the rows and their columns' extremes.

    With one far row and nothing in between, all features would seem proportional. A
    step beyond the extremes of a discrete column shows a value that no row has.
    """
    points, rows = X[rng.integers(len(X), size=256)], np.arange(256)
    j = rows % X.shape[1]
    ends = np.where(rng.random(256) < 0.5, X.min(axis=0)[j], X.max(axis=0)[j])
    points[rows, j] += rng.random(256) * (ends - points[rows, j])
    points = space.snap(points)
    indices, (low, high) = space.to_index(X), space.index_bounds()
    steps = np.eye(X.shape[1])[space.is_discrete]
    below = indices[indices.argmin(axis=0)[space.is_discrete]] - steps
    above = indices[indices.argmax(axis=0)[space.is_discrete]] + steps
    beyond = space.from_index(np.clip(np.vstack([below, above]), low, high))
    return np.vstack([points[space.contains(points)], beyond])


class _Linear(Model):
    """`theta` is the coefficients, and the features are centred on the data.

    Sparse features would lose their zeros by that, so `encode` leaves them as they are
    and the other methods subtract the centre, as `remainder`.
    """

    is_linear = True
    #: A matrix and a vector. `penalty` keeps ``matrix @ theta`` under the vector.
    limits: tuple[Floats, Floats] | None = None

    def __init__(
        self, statistics: Callable[[Floats], Table], training: Training, l1: float
    ) -> None:
        self.statistics, X, rng = statistics, training.X, training.rng
        some = statistics(X[:2])
        n_statistics = some.shape[1]
        if not sparse.issparse(some):
            what = f"The transformer's {n_statistics} features"
            fix = "Use a transformer that makes fewer, or a sparse matrix."
            check_memory(16.0 * n_statistics * len(X), what, fix)
        T = statistics(X)
        if not (finite := _are_finite(T)).all():
            row = int(finite.argmin())
            values = next(_dense_blocks(T[row : row + 1]))[0]
            column = int(np.isfinite(values).argmin())
            raise ValueError(
                f"transformer returned {values[column]} as feature {column} of row "
                f"{row} of X. Every feature must be finite on the training rows."
            )
        self.centre, deviation = column_moments(T, training.weights)
        self.scale = np.where(deviation > 1e-12 * abs(self.centre), deviation, np.inf)
        self.can_confine = n_statistics <= self.max_dense
        self.remainder = self.centre * sparse.issparse(T)
        self.start = np.zeros(n_statistics)
        self.l1 = np.full(n_statistics, l1) if l1 else None
        log_q, draws, draws_log_q = training.noise_sample()

        # Under an l1 penalty, moving along confounded directions would lose the zeros.
        self.confounded = np.zeros((n_statistics + 1, 0))
        if not l1 and n_statistics < MAX_PARAMETERS:
            draws = draws[np.isfinite(draws_log_q)]
            draws = draws[some_rows(len(draws), 10_000 + 10 * n_statistics, rng)]
            noise = statistics(np.vstack([draws, _toward_ends(X, training.space, rng)]))
            self._find_confounded([T, noise[_are_finite(noise)]])

        # Start at the member of the family that is most like the noise.
        rows = some_rows(len(X), 2000 + 10 * n_statistics, rng)
        if n_statistics < min(len(rows) / 2, self.max_dense):
            Z = self._standardized(T[rows])
            target = log_q[rows] - log_q[rows].mean()
            self.start = np.linalg.lstsq(Z, target, rcond=1e-6)[0] / self.scale

    def _standardized(self, T: Table) -> Floats:
        return (np.vstack(list(_dense_blocks(T))) - self.centre) / self.scale

    def confine(self, points: Floats, log_volumes: Floats) -> bool:
        # Each point's log-mass must be negative, which is a linear limit on theta. Far
        # out, the feature that grows fastest decides the limit's direction.
        Z = self._standardized(self.statistics(points))
        sizes = np.abs(Z).max(axis=1, keepdims=True)
        rows = np.column_stack([Z, log_volumes]) / sizes
        rows = rows[np.isfinite(rows).all(axis=1)]
        rows = rows[np.unique(rows.round(4), axis=0, return_index=True)[1]]
        Z, most = rows[:, :-1], -rows[:, -1] - _MARGIN
        if not len(Z) or not linprog(0 * Z[0], Z, most, bounds=(-100, 100)).success:
            return False
        self.limits = Z * np.where(self.scale < np.inf, self.scale, 0), most
        return True

    def penalty(self, theta: Floats) -> tuple[float, Floats | float]:
        if self.limits is None:
            return 0.0, 0.0
        matrix, most = self.limits
        excess = np.maximum(matrix @ theta - most, 0)
        return float(excess @ excess) / _MARGIN, 2 / _MARGIN * excess @ matrix

    def _find_confounded(self, tables: list[Table]) -> None:
        """Find the directions of (coef, log Z) that leave the density as it is."""

        def centred() -> Iterator[Floats]:
            return (block - self.centre for T in tables for block in _dense_blocks(T))

        scale = np.max([np.abs(block).max(axis=0) for block in centred()], axis=0)
        is_constant = scale <= 1e-12 * np.abs(self.centre)
        scale[is_constant] = 1
        products = np.zeros((len(scale), len(scale)))
        for block in centred():
            block *= ~is_constant / scale
            products += block.T @ block
        values, basis = scaled_eigh(products)
        flat = basis[:, values < _CONSTANT * len(values)] / scale[:, None]
        self.confounded = np.linalg.qr(np.vstack([flat, self.centre @ flat]))[0]
        self.n_confounded = flat.shape[1]

    def encode(self, X: Floats) -> Table:
        T = self.statistics(X)
        return T if sparse.issparse(T) else self._centred(T)

    def _centred(self, T: Floats) -> Floats:
        centred = T - self.centre
        centred[np.abs(centred) <= 1e-14 * np.abs(self.centre)] = 0  # Rounding error.
        return centred

    def log_score(self, theta: Floats, U: Table) -> Floats:
        return U @ theta - self.remainder @ theta

    def jacobian(self, theta: Floats, U: Table) -> Floats:
        return self._centred(U.toarray()) if sparse.issparse(U) else U

    def gradient(self, theta: Floats, U: Table, factors: Floats) -> Floats:
        return U.T @ factors - self.remainder * factors.sum()

    def squares(self, theta: Floats, U: Table, factors: Floats) -> Floats:
        if not sparse.issparse(U):
            return super().squares(theta, U, factors)
        plain = U.multiply(U).T @ factors
        result = plain - self.centre * (
            2 * (U.T @ factors) - self.centre * factors.sum()
        )
        return np.where(result > 1e-12 * plain, result, 0)

    def report(self, theta: Floats, offset: float) -> Report:
        joint = np.append(theta, offset + self.centre @ theta)
        joint -= self.confounded @ (self.confounded.T @ joint)
        return {"coef": joint[:-1], "log_partition": joint[-1]}

    def resume(self, previous: Mapping[str, Floats]) -> Floats:
        return previous["coef"]
