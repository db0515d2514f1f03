"""What an energy is given to train itself: the data and the estimator's settings."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_memory as make_cache

from sknce._tables.columns import ColumnTypes, TableSpace
from sknce._tables.lattice import Lattice
from sknce._tables.spaces import Binary, Box, Sphere
from sknce._training import Streams, Workers, group_copies, hold_out
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import is_auto
from sknce.energy.contrast import Objective
from sknce.energy.monte_carlo.chain import ChainNoise
from sknce.energy.monte_carlo.cover import Cover, fit_cover
from sknce.noise import RowNoise
from sknce.noise.adapters import is_scipy_distribution
from sknce.noise.rows import draw, fit_noise, log_density, noise_traits, resolve_noise
from sknce.objectives import make_objective

_OBJECTIVES = ("binary", "ranking", "importance")

Selection = slice | Indices | Mask
Space = Box | Binary | Sphere | TableSpace


@dataclass(frozen=True)
class Plan:
    """The estimator's parameters of these names, checked but otherwise as given.

    Each energy decides what ``"auto"`` means for it.
    """

    noise: Any = "auto"
    k: int = 4
    objective: str = "binary"
    bounds: Any = None
    column_types: ColumnTypes = "auto"
    point_masses: bool = True
    dequantize: bool | str = "auto"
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
    memory: Any = None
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


class Problem:
    """Weighted rows, each to be told from `k` draws of a noise.

    The estimator makes one for each fit, and passes it to :meth:`Energy.train`.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_features)
        The rows of positive weight, as float64. It may be the user's own array, so an
        energy that jitters the rows assigns a new array.
    weights : ndarray of shape (n_samples,)
        Their weights, whose mean is 1.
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

    def __init__(
        self,
        X: Floats,
        weights: Floats,
        row_numbers: Indices,
        feature_names: Any,
        space: Space,
        plan: Plan,
        streams: Streams,
        workers: Workers,
    ) -> None:
        self.X, self.weights = X, weights
        #: The rows before any jitter.
        self.observed = X
        #: Each row's number in the user's table, for messages.
        self.row_numbers = row_numbers
        self.feature_names, self.space = feature_names, space
        self.k = int(plan.k)
        self.objective: Objective = make_objective(plan.objective, _OBJECTIVES)
        self.streams, self.workers = streams, workers
        self._plan, self._cache = plan, make_cache(plan.memory)

    @cached_property
    def groups(self) -> Indices:
        """A number for each row, which copies of the row share, even after jitter."""
        return group_copies(self.observed)

    @cached_property
    def noise(self) -> RowNoise:
        """The fitted noise, which becomes the estimator's ``noise_``.

        Unless the energy has assigned one, it is fitted to all of `X` when first used.
        """
        return self.fit_noise(values=self._noise_rows)

    @cached_property
    def _rounding(self) -> Lattice | None:
        """The sample space if it is discrete and the noise continuous, or else None.

        The noise then serves through the cells around the discrete values. Telling
        spread-out rows from the noise is the same task as telling the rows from rounded
        noise, for a model that is level within each cell.
        """
        noise = self._plan.noise
        if not isinstance(self.space, Lattice) or is_auto(noise):
            return None
        if hasattr(resolve_noise(noise), "_on_space"):
            return None
        return self.space if noise_traits(noise).sample_space == "real" else None

    @cached_property
    def _noise_rows(self) -> Floats:
        """The rows as the noise sees them."""
        if self._rounding is None:
            return self.X
        return self._rounding.spread(self.X, self.streams.jitter)

    @cached_property
    def cover(self) -> Cover:
        """A heavy-tailed fit to `X`, for importance sampling."""
        if isinstance(self.space, Lattice) and is_auto(self._plan.noise):
            return cast(ChainNoise, self.noise)  # It is fitted as a cover would be.
        return fit_cover(self.space, self.X, self.weights, self.streams.partition)

    def hold_out(self, most: int = 20_000) -> Mask:
        """Mark `validation_fraction` of the rows, up to `most`, with their copies."""
        n_rows = len(self.X)
        count = min(round(self._plan.validation_fraction * n_rows), most)
        count = int(np.clip(count, 2, n_rows - 2))
        return hold_out(self.groups, count, self.streams.hold_out)

    def fit_noise(
        self,
        rows: Selection = slice(None),
        columns: Selection = slice(None),
        *,
        values: Floats | None = None,
        noise: Any = None,
        bounds: Any = None,
    ) -> RowNoise:
        """Return the noise fitted to a part of `X`, from `memory` if it is there.

        Parameters
        ----------
        rows, columns : slice, indices or mask, default=all
            The part. It also selects the weights, groups, bounds and names.
        values : ndarray, default=None
            What to fit in place of ``X[rows][:, columns]``, of the same shape.
        noise : str or object, default=None
            What to fit in place of the estimator's `noise`.
        bounds : (low, high), default=None
            The bounds of the chosen columns, in place of the estimator's.

        Returns
        -------
        noise : object
            The fitted noise. Assign it to `noise` if it is the one to report.
        """
        noise = self._plan.noise if noise is None else noise
        if isinstance(self.space, Lattice) and is_auto(noise):
            noise = ChainNoise(self.space)
        elif not isinstance(noise, FrozenEstimator):
            # A noise with this method can draw from any sample space that it is given.
            on_space = getattr(resolve_noise(noise), "_on_space", None)
            noise = noise if on_space is None else on_space(self.space)
        X = self.X[rows][:, columns] if values is None else values
        names = None if self.feature_names is None else self.feature_names[columns]
        seed = int(self.streams.noise_fit.integers(2**63))
        # Only a noise that is really fitted is worth a place in the cache.
        is_fixed = isinstance(noise, FrozenEstimator) or is_scipy_distribution(noise)
        fit = _fit if is_fixed else self._cache.cache(_fit, ignore=["n_jobs"])
        return fit(
            noise,
            np.ascontiguousarray(X),
            self.weights[rows],
            seed,
            self._plan.n_jobs,
            groups=self.groups[rows],
            feature_names=names,
            bounds=self._bounds(columns) if bounds is None else bounds,
        )

    def _bounds(self, columns: Selection) -> Any:
        bounds = self._plan.bounds
        is_all = isinstance(columns, slice) and columns == slice(None)
        if bounds is None or (is_all and self._rounding is None):
            return bounds
        box = Box.from_bounds(bounds, self.X.shape[1])
        low, high = box.low, box.high
        if (lattice := self._rounding) is not None:
            margin = lattice.cell_widths() / 2
            low, high = lattice.box.low - margin, lattice.box.high + margin
        return low[columns], high[columns]

    def draw(self, n_rows: int, may_miss: bool = False) -> tuple[Floats, Mask]:
        """Return `k` noise draws for each of `n_rows`, and which lie in the space.

        The model's density is zero at the draws outside the sample space. They are
        replaced by a training row, so that no energy is evaluated there. Unless
        `may_miss`, it is an error if all draws are outside.
        """
        if self._rounding is not None:
            raise ValueError(
                f"noise={self._plan.noise!r} is continuous, and this energy needs one "
                "that draws the integer and categorical columns. Use noise='auto'."
            )
        draws, inside = self._draw(n_rows, may_miss)
        return np.where(inside[:, None], draws, self.X[0]), inside

    def _draw(self, n_rows: int, may_miss: bool = False) -> tuple[Floats, Mask]:
        shape = (n_rows * self.k, self.X.shape[1])
        draws = draw(self.noise, shape, self.streams.draws)
        points = draws if self._rounding is None else self._rounding.snap(draws)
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
        if held_out_sample and not isinstance(self._plan.noise, FrozenEstimator):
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
        if (lattice := self._rounding) is not None:
            log_volume = np.log(lattice.cell_widths()[lattice.is_discrete]).sum()
            log_q, draws_log_q = log_q + log_volume, draws_log_q + log_volume
            draws = lattice.snap(draws)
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


def _fit(
    noise: Any, X: Floats, weights: Floats, seed: int, n_jobs: int | None, **rest: Any
) -> RowNoise:
    """Fit a noise. The result depends on these arguments alone, so it can be cached."""
    rng = np.random.default_rng(seed)
    return fit_noise(noise, X, weights, rng, n_jobs=n_jobs, **rest)
