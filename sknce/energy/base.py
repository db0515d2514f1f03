"""The base class of the energies, with a default for all that they may leave out."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sknce._tables.checking import check_weights
from sknce._tables.lattice import Lattice
from sknce._tables.spaces import Box
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng
from sknce._utils.validation import is_auto
from sknce.energy.contrast import best_offset, contrast
from sknce.energy.dequantize import dequantize, thicken
from sknce.energy.monte_carlo.importance import Importance
from sknce.energy.monte_carlo.partition import estimate_partition
from sknce.energy.monte_carlo.sampling import sample
from sknce.energy.problem import Plan, Problem, Space
from sknce.energy.protocol import Fit, Partition, Sampling
from sknce.energy.spaces import read_rows, read_training
from sknce.noise import RowNoise
from sknce.noise.base import weighted_rows
from sknce.noise.rows import log_density

_BLOCK_ROWS = 4096

#: Maps a count and a generator to those of that many proposals that it accepted.
RejectionSampler = Callable[[int, Rng], Floats]


class BaseEnergy(Stored, BaseEstimator):
    """An :class:`Energy` that needs only `train` and `log_score` to be written.

    By default log Z is estimated by Monte Carlo, and draws come from Markov chains.
    Override `log_partition` or `sample` where there is a closed form. The other
    methods are the steps of the estimator's own methods; few energies change them.

    Attributes
    ----------
    space_ : object
        The sample space, which is set before `train` is called.
    n_features_in_ : int
        The number of columns, likewise.
    """

    _schema = Schema(
        None,
        **fields.COLUMNS,
        space_=fields.part("BoxSpace", "BinarySpace", "SphereSpace", "Lattice", d="d"),
        # The value of each column that was constant in training, and NaN elsewhere.
        constants=fields.array(np.float64, "d").optional().at("_constants"),
    )

    #: Whether `log_partition` or `sample` may use the heavy-tailed fit to the data.
    needs_cover: ClassVar[bool] = True
    #: The estimator's parameters whose first values a warm start keeps. A change of
    #: one of them is reported.
    kept_by_warm_start: ClassVar[tuple[str, ...]] = ()
    # What dequantize="auto" means.
    _dequantizes: ClassVar[bool] = False
    # Whether the density grows without limit on data that lies in a plane.
    _needs_volume: ClassVar[bool] = False
    # Whether one far row would decide the fit, so that wild rows must be left out.
    _has_light_tails: ClassVar[bool] = False
    # Whether each row has its own exact Z, so that no score rests on a single log Z.
    _is_normalized_by_row: ClassVar[bool] = False
    # Whether the density is at most a fixed multiple of the noise's. Z is then finite,
    # and importance sampling needs no better proposal than the noise.
    _is_bounded_by_noise: ClassVar[bool] = False

    space_: Space
    n_features_in_: int

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Fit the parameters to ``problem.X``, going on from `previous` if given."""
        raise NotImplementedError(f"{type(self).__name__} must define train.")

    def log_score(self, X: Floats) -> Floats:
        """Return ``-E`` for each of some float64 rows of the sample space."""
        raise NotImplementedError(f"{type(self).__name__} must define log_score.")

    def log_partition(self, problem: Problem, plan: Plan) -> Partition:
        """Return a value of log Z that does not rely on the learned one."""
        return estimate_partition(self, problem, plan)

    def sample(self, n_samples: int, rng: Rng, sampling: Sampling) -> Floats:
        """Return `n_samples` rows drawn from the density."""
        assert sampling.cover is not None
        sampler = Importance.of(self, sampling.noise, sampling.cover, sampling.workers)
        return sample(sampler, sampling.log_partition, n_samples, sampling.n_steps, rng)

    def energy(self, X: ArrayLike) -> Floats:
        """Return E: the negative log of the unnormalized density.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        energy : ndarray of shape (n_samples,)
            Infinite for a row outside the sample space.
        """
        if not hasattr(self, "space_"):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted. Pass it to "
                "NCEDensityEstimator, fit that, and use its energy_."
            )
        table = self.read(self, X)
        with Workers() as workers:
            return -self.score_rows(table, workers)

    def can_continue(self, previous: "BaseEnergy") -> bool:
        """Tell whether a warm start can go on from the fitted energy `previous`."""
        return type(previous) is type(self)

    def read_training(
        self,
        owner: BaseEstimator,
        X: Any,
        plan: Plan,
        fitted: Self | None,
        sample_weight: Any = None,
    ) -> Floats:
        """Return the training table as a float64 matrix, and set `space_`.

        The number and names of the columns are recorded on the estimator `owner`.
        `fitted` is the energy that the fit goes on from, or this one if it is frozen.
        A row whose `sample_weight` is zero must not shape the sample space.
        """
        if fitted is self and isinstance(self.space_, Lattice):
            table = read_rows(owner, X, self.space_, reset=True)
        else:
            table, self.space_ = read_training(owner, X, plan, sample_weight)
        if fitted is not self:
            rows = weighted_rows(table, sample_weight)[0]
            self._constants = np.where((rows == rows[0]).all(axis=0), rows[0], np.nan)
        names = getattr(owner, "feature_names_in_", None)
        if isinstance(self.space_, Lattice):
            # A row of weight zero may hold a level that the space lacks.
            weights = check_weights(sample_weight, len(table))
            if weights is not None:
                table[weights == 0] = table[weights.argmax()]
        self.space_.check(table, names)
        return table

    def read(self, owner: BaseEstimator, X: Any) -> Floats:
        """Return rows to be scored as a matrix, if they have the columns of `owner`."""
        return read_rows(owner, X, self.space_)

    def jitter(self, problem: Problem, plan: Plan) -> Floats:
        """Return the rows to train on, spread out where they would have no volume."""
        X, space, rng = problem.X, problem.space, problem.streams.jitter
        if not isinstance(space, Box):
            return X
        if self._dequantizes if is_auto(plan.dequantize) else plan.dequantize:
            X = dequantize(X, space, rng)
        if self._needs_volume and len(X) > X.shape[1]:
            X = thicken(X, space, rng)
        return X

    def train_frozen(self, problem: Problem, plan: Plan) -> Fit:
        """Learn only log Z, for an energy that keeps an earlier fit."""
        X, weights, workers = problem.X, problem.weights, problem.workers
        problem.check_memory(self, len(X))
        log_q, draws, draws_log_q = problem.noise_sample()
        ratios = self.score_rows(X, workers) - log_q
        noise_ratios = self._unchecked_scores(draws, workers) - draws_log_q
        offset = best_offset(ratios, noise_ratios, weights)
        loss = contrast(problem.objective, ratios, noise_ratios, offset, weights).loss
        return Fit(offset, [loss / len(X)])

    def score_rows(self, X: Floats, workers: Workers) -> Floats:
        """Return ``-E`` for a matrix from `read`: ``-inf`` outside the sample space."""
        scores = self._unchecked_scores(X, workers)
        if np.isnan(scores).any():
            row = int(np.isnan(scores).argmax())
            raise ValueError(
                f"{type(self).__name__} is NaN at row {row} of X, {X[row]}. If the "
                "energy is not defined there, exclude such rows with bounds."
            )
        return scores

    def log_density_ratio(
        self, X: Floats, log_partition: float, noise: RowNoise, workers: Workers
    ) -> Floats:
        """Return ``log p - log q`` for a matrix from `read`."""
        log_p = self.score_rows(X, workers) - log_partition
        return np.subtract(
            log_p, log_density(noise, X), out=log_p, where=log_p > -np.inf
        )

    def outlier_scores(
        self, X: Floats, log_partition: float, workers: Workers
    ) -> Floats:
        """Return the scores that ``offset_`` is a quantile of: low for an outlier."""
        # Rows can be ranked even if Z is infinite, and log Z therefore NaN.
        scores = self.score_rows(X, workers) - float(np.nan_to_num(log_partition))
        if hasattr(self, "_constants"):
            # The fit gives a constant column an arbitrary width, which must not excuse
            # a change in it. The tolerance allows for single precision.
            with np.errstate(over="ignore"):
                changes = np.abs(X - self._constants) > 1e-6 * np.abs(self._constants)
            scores[changes.any(axis=1)] = -np.inf
        return scores

    def _sample_given(
        self, given: Mapping[Any, Any], n_samples: int, rng: Rng, workers: Workers
    ) -> Floats:
        raise self._has_no_conditionals("sample(given=...)")

    def _impute(self, X: Floats, rng: Rng | None, workers: Workers) -> Floats:
        raise self._has_no_conditionals("impute")

    def _cell_pvalues(self, X: Floats, workers: Workers) -> Floats:
        raise self._has_no_conditionals("cell_pvalues")

    def _has_no_conditionals(self, method: str) -> ValueError:
        return ValueError(
            f"{method} needs a model of each cell given the others, which "
            f"{type(self).__name__} is not. Fit with energy='autoregressive'."
        )

    def _unchecked_scores(self, X: Floats, workers: Workers) -> Floats:
        """Return ``-E``, evaluating only rows of the sample space, block by block."""
        scores = np.full(len(X), -np.inf)

        def fill(rows: slice) -> None:
            block = X[rows].astype(np.float64, copy=False)
            inside = self.space_.contains(block)
            if inside.any():
                values = self.log_score(block[inside])
                if np.shape(values) != (inside.sum(),):
                    raise ValueError(
                        f"log_score returned shape {np.shape(values)} for "
                        f"{inside.sum()} rows. It must return one number for each row."
                    )
                scores[rows][inside] = values

        with np.errstate(all="ignore"):
            workers.map(fill, blocks(len(X), _BLOCK_ROWS))
        return scores

    def _scores_from_noise(
        self, X: Floats, noise: RowNoise, log_q: Floats, workers: Workers
    ) -> Floats | None:
        """Return ``-E`` if it follows quickly from `log_q`, the noise's log-density."""
        return None

    def _exact_log_partition(self) -> float | None:
        """Return log Z if it has a closed form; infinity if Z is known to diverge."""
        return None

    def _exact_sampler(self) -> tuple[RejectionSampler, float] | None:
        """Return a rejection sampler, if there is one, and its envelope's log mass.

        The sampler's draws may lie outside the sample space.
        """
        return None
