"""What an energy is given to train itself: the data and the estimator's settings."""

from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np
from joblib import Memory
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from sknce._tables.box import Bounds
from sknce._tables.inference import ColumnTypes
from sknce._tables.space import TableSpace
from sknce._training import Streams, Workers, group_copies
from sknce._training.holdout import find_copies, hold_out_share
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import is_auto
from sknce.energy.contrast import Objective
from sknce.energy.covers.chain import ChainNoise
from sknce.energy.covers.fitting import Cover, fit_cover
from sknce.noise import GaussianNoise, RowNoise
from sknce.noise.rows import draw, fit_noise, log_density, noise_traits, resolve_noise
from sknce.objectives import make_objective

if TYPE_CHECKING:
    from sknce.energy.monte_carlo.grid import Grid

#: Weights that count rows are turned into up to this many rows.
MOST_COPIES = 50_000
_OBJECTIVES = ("binary", "ranking", "importance")


def repeat_rows(weights: Floats, unit: float, most_rows: int) -> tuple[Indices, Floats]:
    """Return each row's index ``unit * weight`` times, and each copy's part of it.

    If that would make over about `most_rows`, the copies are fewer and heavier.
    """
    share = min(unit, most_rows / len(weights)) * (len(weights) < most_rows)
    copies = np.maximum(np.round(share * weights), 1).astype(np.intp)
    rows = np.repeat(np.arange(len(copies)), copies)
    return rows, (weights / copies)[rows]


@dataclass(frozen=True)
class Plan:
    """The estimator's parameters of these names, checked but otherwise as given.

    Each energy decides what ``"auto"`` means for it.
    """

    noise: object = "auto"
    k: int = 4
    objective: str = "binary"
    bounds: Bounds = None
    column_types: ColumnTypes = "auto"
    point_masses: bool = True
    rules: bool = True
    min_frequency: int = 5
    max_iter: int | str = "auto"
    alpha: float | str = "auto"
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    early_stopping: bool = True
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-5
    max_partition_samples: int = 200_000
    partition_tol: float | str = "auto"
    memory: Memory | str | None = None
    n_jobs: int | None = None
    verbose: int = 0

    @classmethod
    def of(cls, estimator: BaseEstimator) -> Self:
        """Return the plan that an estimator's parameters make."""
        return cls(**{each.name: getattr(estimator, each.name) for each in fields(cls)})


class NoiseSample(NamedTuple):
    """Noise draws for all the rows, with the noise's log-density at both."""

    #: The log-density at the training rows.
    log_q: Floats
    #: The same number of draws for each row, in the rows' order. A draw outside the
    #: sample space is replaced by a training row, so that no energy is evaluated there.
    draws: Floats
    #: The log-density at the draws. It is infinite for a replaced one, which makes the
    #: model's share of that draw zero.
    draws_log_q: Floats

    @classmethod
    def of(
        cls, X: Floats, log_q: Floats, draws: Floats, draws_log_q: Floats, inside: Mask
    ) -> Self:
        """Return the sample with the draws that are not `inside` replaced."""
        draws = np.where(inside[:, None], draws, X[0])
        return cls(log_q, draws, np.where(inside, draws_log_q, np.inf))


@dataclass(frozen=True, eq=False)
class Problem:
    """Weighted rows, each to be told from `k` draws of a noise.

    The estimator makes one for each fit, and passes it to :meth:`Energy.train`. It
    cannot be changed; `using` returns another.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_features)
        The rows of positive weight, as float64.
    weights : ndarray of shape (n_samples,)
        Their weights, whose mean is 1.
    total_weight : float
        The sum of the user's weights: the number of observations that `X` stands for.
    feature_names : ndarray of shape (n_features,) or None
        The names of the columns.
    space : object
        The sample space. ``space.contains(X)`` tells which rows lie in it.
    k : int
        The number of noise draws for each row.
    objective : object
        The loss, from :mod:`sknce.objectives`.
    streams : object
        One random generator for each use: ``hold_out``, ``jitter``, ``weights`` (for
        starting values), ``order``, ``draws`` and ``partition`` (for log Z).
    workers : object
        The threads. ``workers.map(function, items)`` returns a list.
    """

    X: Floats
    weights: Floats
    #: Each row's number in the user's table, for messages.
    row_numbers: Indices
    space: TableSpace
    plan: Plan
    streams: Streams
    workers: Workers
    #: The mean of the user's weights for these rows.
    mean_weight: float = 1.0
    #: The grid over which training summed Z, if it did.
    grid: "Grid | None" = None

    def __post_init__(self) -> None:
        objective = make_objective(self.plan.objective, _OBJECTIVES)
        vars(self).update(objective=objective, _observed=self.X)

    def using(self, **parts: object) -> Self:
        """Return this problem with another `noise`, `cover`, `grid` or like `X`."""
        other = copy(self)
        vars(other).update(parts)
        return other

    def repeated(self, most_rows: int) -> Self:
        """Return the problem in which a row of weight 3 is three rows of weight 1.

        Each copy gets its own noise draws. `most_rows` is as in `repeat_rows`.
        """
        rows, weights = repeat_rows(self.weights, self.mean_weight, most_rows)
        if len(rows) == len(self.X):
            return self
        return replace(
            self,
            X=self.X[rows],
            weights=weights / weights.mean(),
            row_numbers=self.row_numbers[rows],
            mean_weight=self.mean_weight * float(weights.mean()),
        )

    def with_covering_noise(self) -> Self:
        """Return the problem with a noise under which no row is next to impossible.

        NCE ignores such a row. Only a Gaussian noise lacks a heavy tail that covers it.
        """
        noise = self.noise
        if type(noise) is GaussianNoise and not isinstance(
            self.plan.noise, FrozenEstimator
        ):
            return self.using(noise=noise.covering(self._noise_rows, self.weights))
        return self

    @property
    def total_weight(self) -> float:
        return self.mean_weight * len(self.X)

    @property
    def objective(self) -> Objective:
        return vars(self)["objective"]

    @property
    def k(self) -> int:
        return int(self.plan.k)

    @property
    def feature_names(self) -> NDArray[np.object_] | None:
        names = self.space.names
        return np.array(names, dtype=object) if set(map(type, names)) == {str} else None

    @cached_property
    def groups(self) -> Indices:
        """A number for each row, shared by those that would give each other away."""
        return group_copies(vars(self)["_observed"])

    @cached_property
    def noise(self) -> RowNoise:
        """The noise, which is fitted to all of `X` when it is first used."""
        return self.fit_noise()

    @cached_property
    def _is_rounded(self) -> bool:
        """Whether the sample space is discrete, and the noise continuous.

        The noise then serves through the cells around the discrete values. Telling
        spread-out rows from the noise is the same task as telling the rows from rounded
        noise, for a model that is level within each cell.
        """
        noise = self.plan.noise
        if is_auto(noise) or hasattr(resolve_noise(noise), "_on_space"):
            return False
        is_continuous = noise_traits(noise).sample_space == "real"
        return is_continuous and bool(self.space.is_discrete.any())

    @cached_property
    def _noise_rows(self) -> Floats:
        """The rows as the noise sees them."""
        X = self.X
        return self.space.spread(X, self.streams.jitter) if self._is_rounded else X

    @property
    def _is_chained(self) -> bool:
        return is_auto(self.plan.noise) and bool(self.space.is_discrete.any())

    @cached_property
    def cover(self) -> Cover:
        """A heavy-tailed fit to `X`, for importance sampling."""
        if self._is_chained:
            return cast(ChainNoise, self.noise)  # It is fitted as a cover would be.
        return fit_cover(self.space, self.X, self.weights, self.streams.partition)

    def hold_out(self, most: int = 20_000) -> Mask:
        """Mark `validation_fraction` of the rows, up to `most`, with their copies."""
        share = self.plan.validation_fraction
        return hold_out_share(self.groups, share, most, self.streams.hold_out)

    def fit_noise(self, rows: slice | Indices | Mask = slice(None)) -> RowNoise:
        """Return the noise fitted to some rows, from `memory` if it is there."""
        noise, bounds = self.plan.noise, self.plan.bounds
        if self._is_chained:
            noise = ChainNoise(self.space)
        elif not isinstance(noise, FrozenEstimator):
            # A noise with this method can draw from any sample space that it is given.
            on_space = getattr(resolve_noise(noise), "_on_space", None)
            noise = noise if on_space is None else on_space(self.space)
        if bounds is not None:
            margin = self._is_rounded * self.space.cell_widths() / 2
            bounds = self.space.box.low - margin, self.space.box.high + margin
        return fit_noise(
            noise,
            self._noise_rows[rows],
            self.weights[rows],
            self.streams.noise_fit,
            groups=find_copies(vars(self)["_observed"])[rows],
            names=self.space.names,
            bounds=bounds,
            n_jobs=self.plan.n_jobs,
            memory=self.plan.memory,
        )

    def draw(self, n_rows: int, may_miss: bool = False) -> tuple[Floats, Mask]:
        """Return `k` noise draws for each of `n_rows`, and which lie in the space.

        The model's density is zero at the draws outside the sample space. They are
        replaced by a training row, so that no energy is evaluated there. Unless
        `may_miss`, it is an error if all draws are outside.
        """
        if self._is_rounded:
            raise ValueError(
                f"noise={self.plan.noise!r} is continuous, and this energy needs one "
                "that draws the integer and categorical columns. Use noise='auto'."
            )
        draws, inside = self._draw(n_rows, may_miss)
        return np.where(inside[:, None], draws, self.X[0]), inside

    def _draw(self, n_rows: int, may_miss: bool = False) -> tuple[Floats, Mask]:
        shape = (n_rows * self.k, self.X.shape[1])
        draws = draw(self.noise, shape, self.streams.draws)
        points = self.space.snap(draws) if self._is_rounded else draws
        inside = self.space.contains(points)
        if not may_miss and not inside.any():
            raise ValueError(
                f"None of {len(draws)} draws of the noise lies within bounds. Use "
                "noise='auto' or noise='uniform', which follow the bounds."
            )
        return draws, inside

    def noise_sample(self) -> NoiseSample:
        """Return `k` noise draws for every row, and the noise's log-densities."""
        # A noise with this method can leave each row out of the fit that it meets.
        held_out_sample = getattr(self.noise, "_held_out_sample", None)
        if held_out_sample and not isinstance(self.plan.noise, FrozenEstimator):
            return held_out_sample(self)
        log_q = self.checked_log_q()
        draws, inside = self._draw(len(self.X))
        draws_log_q = np.zeros(len(draws))
        draws_log_q[inside] = self.log_q(draws[inside])
        if (draws_log_q == -np.inf).any():
            raise ValueError(
                f"The noise drew {draws[draws_log_q.argmin()]}, where its "
                "score_samples is -inf. The two must describe the same distribution."
            )
        if self._is_rounded:
            log_volume = np.log(self.space.cell_widths()[self.space.is_discrete]).sum()
            log_q, draws_log_q = log_q + log_volume, draws_log_q + log_volume
            draws = self.space.snap(draws)
        return NoiseSample.of(self.X, log_q, draws, draws_log_q, inside)

    def log_q(self, X: Floats) -> Floats:
        """Return the noise's log-density at the rows of `X`."""
        return log_density(self.noise, X)

    def checked_log_q(self) -> Floats:
        """Return the noise's log-density at the training rows, which must be finite."""
        log_q = self.log_q(self._noise_rows)
        if not np.isfinite(log_q).all():
            i = int(np.isfinite(log_q).argmin())
            raise ValueError(
                f"The noise's density is {'zero' if log_q[i] < 0 else 'infinite'} at "
                f"row {self.row_numbers[i]} of X, {self.X[i]}. It must be positive and "
                "finite wherever the data is: use a wider noise, or noise='auto'."
            )
        return log_q

    def check_memory(
        self, energy: object, n_rows: int, more_bytes: float = 0, fix: str = ""
    ) -> None:
        """Raise if the draws for `n_rows`, and `more_bytes`, cannot fit in memory."""
        n_bytes = 24 * n_rows * self.k * (self.X.shape[1] + 1) + more_bytes
        what = f"Fitting {energy!r} with k={self.k}"
        check_memory(n_bytes, what, fix or "Use a smaller k.")
