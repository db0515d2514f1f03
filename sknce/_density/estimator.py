"""The density estimator."""

import math
import warnings
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin, OutlierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseNCE, atomic_fit, clear_fitted
from sknce._density.cover import fit_cover
from sknce._density.dequantize import dequantize, thicken
from sknce._density.network import batch_rows, default_epochs, fit_network, learn_offset
from sknce._density.parametric import fit_offset, fit_parametric
from sknce._density.partition import MIN_EFFECTIVE_SIZE, Importance, estimate_partition
from sknce._density.problem import Fit, Problem
from sknce._density.sampling import sample
from sknce._nn import MLP
from sknce._tables.checking import check_table
from sknce._tables.spaces import Box, Space
from sknce._tables.statistics import weighted_quantile
from sknce._training import Workers, group_copies, hold_out, some_rows
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats
from sknce._utils.validation import (
    check_flag,
    check_int,
    check_option,
    check_real,
    check_shared_params,
    is_auto,
    make_rng,
)
from sknce.energy import GaussianEnergy, ICAEnergy, MLPEnergy
from sknce.energy.base import Energy
from sknce.noise.base import BaseRowNoise, weighted_rows
from sknce.noise.rows import fit_noise, log_density, noise_traits, sample_space
from sknce.objectives import make_objective

_ENERGY_BY_NAME = {"mlp": MLPEnergy, "gaussian": GaussianEnergy, "ica": ICAEnergy}
_OBJECTIVES = ("binary", "ranking", "importance")
_MIN_ROWS = 5
_MAX_HELD_OUT = 20_000
_ROWS_FOR_OFFSET = 100_000


class NCEDensityEstimator(OutlierMixin, DensityMixin, BaseNCE):
    """Density estimation by telling the data from noise.

    Fits ``p(x) = exp(-E(x) - log Z)``, learning log Z like any other parameter. With
    the defaults it is a density estimator for tables that needs no tuning. With a
    parametric `energy` it estimates a model whose normalizer is intractable, with
    standard errors. Everything is reported in the input's units.

    Parameters
    ----------
    energy : {"mlp", "gaussian", "ica"} or object, default="mlp"
        The form of E: a name, or an object from :mod:`sknce.energy`.
    noise : {"auto", "mixture", "gaussian", "uniform"} or object, default="auto"
        The noise q, best when it is close to the data. ``"auto"`` is a warped mixture.
        An object is from :mod:`sknce.noise`, a frozen :mod:`scipy.stats`
        distribution, a ``GaussianMixture``, a ``KernelDensity``, or anything with
        ``fit(X)``, ``sample(n_samples, random_state)`` and ``score_samples(X)``.
    k : int, default=4
        Noise samples for each observation. Raising it brings the estimate closer to
        maximum likelihood, at a cost in proportion to ``k + 1``.
    objective : {"binary", "ranking", "importance"}, default="binary"
        The loss; see :mod:`sknce.objectives`. Only ``"binary"`` learns log Z.
    bounds : (low, high), default=None
        The box outside which the density is zero. Each side is a number or one number
        for each column, and may be infinite. By default, all reals.
    contamination : float, default=0.1
        The share of training rows that `predict` calls outliers, in (0, 0.5].
    dequantize : "auto" or bool, default="auto"
        Whether to fit with uniform jitter of one step in columns that are constant,
        hold integers, or have up to 16 evenly spaced levels. Without it a density can
        grow spikes on their values. ``"auto"`` does so for the network energy. Scored
        rows are never jittered.
    max_iter : int or "auto", default="auto"
        For the network, epochs: ``"auto"`` is 40, falling to 2 on long tables. For
        other energies, iterations of the solver: ``"auto"`` is 500.
    alpha : float or "auto", default="auto"
        For the network, weight decay: ``"auto"`` is 0.01. For other energies, the
        weight of half the parameters' squared norm in the mean loss: ``"auto"`` is 0.
    learning_rate : float, default=0.003
        The network's starting rate, which falls linearly to zero.
    batch_size : int or "auto", default="auto"
        Observations in each of the network's steps: ``"auto"`` is 32 to 256.
    early_stopping : bool, default=True
        Whether to hold rows out of the network's training, keep its best epoch on
        them, and drop the network if it does not clearly improve on the noise.
    validation_fraction : float, default=0.1
        The share of rows to hold out, up to 20,000 of them.
    n_iter_no_change : int, default=10
        Stop after this many epochs without a gain of `tol` on the held-out rows.
    tol : float, default=1e-5
        For the network, that gain, in nats. The solver stops at a gradient this small,
        measured in the parameters' standard deviations for one observation.
    max_partition_samples : int, default=200_000
        The most draws that are spent on `log_partition_estimate_`.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted energy. A network keeps its noise too.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the fit.
    n_jobs : int, default=None
        The number of threads, those of BLAS included. None is one, and -1 is all.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    energy_ : object
        The fitted energy. ``energy_.energy(X)`` is E.
    noise_ : object
        The fitted noise.
    log_partition_ : float
        The learned log Z, or the estimate if the objective does not learn it.
    log_partition_estimate_ : float
        An independent value of log Z, which normalizes the scores. It is exact where
        there is a closed form or up to 18 binary columns, and otherwise from
        importance sampling. NaN if the energy cannot be normalized.
    log_partition_se_ : float
        The estimate's standard error: 0 if it is exact.
    effective_sample_size_ : float
        The effective number of draws behind the estimate: infinite if it is exact.
    standard_errors_ : dict
        Only for a parametric energy fitted by ``"binary"`` with no penalty. The keys
        are ``"log_partition"`` and the energy's attributes, such as ``"coef"``. An
        entry is infinite if the data cannot determine that parameter.
    offset_ : float
        The log-density under which a row is an outlier.
    n_iter_ : int
        The number of epochs or iterations run.
    loss_curve_ : list of float
        The mean training loss of each.
    validation_scores_ : list of float or None
        After each of the network's epochs, the held-out log-likelihood less the
        noise's: ``-inf`` if the model strays too far from the noise to be normalized.
        None if no rows were held out.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce import NCEDensityEstimator
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))  # Entropy 2.84.
    >>> model = NCEDensityEstimator(random_state=0).fit(X[:400])
    >>> round(model.score(X[400:]))
    -3
    >>> model.predict([[0.0, 0.0], [5.0, 5.0]])
    array([ 1, -1])
    """

    _schema = Schema(
        "NCEDensityEstimator",
        **fields.COLUMNS,
        **fields.HISTORY,
        noise_=fields.part(BaseRowNoise, "NCEDensityEstimator", d="d"),
        energy_=fields.part(Energy, d="d"),
        cover=fields.part("StudentCover", "BinaryCover", "SphereCover", d="d").at(
            "_cover"
        ),
        log_partition_=fields.NUMBER,
        log_partition_estimate_=fields.NUMBER,
        log_partition_se_=fields.NUMBER,
        effective_sample_size_=fields.NUMBER,
        offset_=fields.NUMBER,
        standard_errors_=fields.of(dict).optional(),
    )

    def __init__(
        self,
        energy: Any = "mlp",
        *,
        noise: Any = "auto",
        k: int = 4,
        objective: str = "binary",
        bounds: Any = None,
        contamination: float = 0.1,
        dequantize: bool | str = "auto",
        max_iter: int | str = "auto",
        alpha: float | str = "auto",
        learning_rate: float = 0.003,
        batch_size: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-5,
        max_partition_samples: int = 200_000,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.energy = energy
        self.noise = noise
        self.k = k
        self.objective = objective
        self.bounds = bounds
        self.contamination = contamination
        self.dequantize = dequantize
        self.max_iter = max_iter
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.max_partition_samples = max_partition_samples
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(
        self, X: ArrayLike, y: Any = None, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the noise and the energy, and estimate log Z independently.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The observations.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' relative weights. Their scale does not matter: each row counts as
            one observation in `standard_errors_`. A row of weight zero is left out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_params()
        objective = make_objective(self.objective, _OBJECTIVES)
        energy = self._make_energy()
        previous = self._previous_energy(energy)
        if previous is not None:
            check_table(self, X)
        clear_fitted(self)
        table = check_table(self, X, reset=True)
        space = sample_space(self.noise, self.bounds, table.shape[1])
        space.check(table, getattr(self, "feature_names_in_", None))
        observed, weights, row_numbers = self._weighted_rows(table, sample_weight)
        self._check_memory(energy, *observed.shape)
        rng = make_rng(self.random_state)

        with Workers(self.n_jobs) as workers:
            rows = self._with_volume(observed, energy, space, rng)
            problem = Problem(
                rows, weights, row_numbers, space, int(self.k), objective, rng, workers
            )
            energy.space_ = space
            if isinstance(self.energy, FrozenEstimator):
                self._fit_noise(problem)
                fit = fit_offset(energy, problem)
            elif isinstance(energy, MLPEnergy):
                fit = self._fit_network(energy, previous, problem)
            else:
                fit = self._fit_parametric(energy, previous, problem)
            self.noise_ = problem.noise
            self._record(energy, fit)
            self._normalize(problem, fit)
            some = some_rows(len(observed), _ROWS_FOR_OFFSET, rng)
            scores = energy._checked_log_score(observed[some], workers) - self._shift()
            self.offset_ = weighted_quantile(scores, weights[some], self.contamination)
        return self

    def _check_params(self) -> None:
        check_shared_params(self, auto=("max_iter", "alpha", "batch_size"))
        check_real("contamination", self.contamination, 0, 0.5, closed="right")
        check_int("max_partition_samples", self.max_partition_samples)
        if not is_auto(self.dequantize) and not isinstance(
            self.dequantize, bool | np.bool_
        ):
            raise ValueError(
                f"dequantize must be 'auto', True or False, got {self.dequantize!r}."
            )

    def _make_energy(self) -> Energy:
        if isinstance(self.energy, str):
            return _ENERGY_BY_NAME[
                check_option("energy", self.energy, _ENERGY_BY_NAME)
            ]()
        is_frozen = isinstance(self.energy, FrozenEstimator)
        energy = self.energy.estimator if is_frozen else self.energy
        if not isinstance(energy, Energy):
            raise TypeError(
                f"energy={self.energy!r} is not an energy. Use 'mlp', 'gaussian', "
                "'ica' or an object from sknce.energy; CustomEnergy takes a function."
            )
        if is_frozen and not hasattr(energy, "space_"):
            raise ValueError(
                f"The frozen energy {energy!r} is not fitted. Freeze the energy_ of a "
                "fitted NCEDensityEstimator."
            )
        return deepcopy(energy) if is_frozen else clone(energy)

    def _previous_energy(self, energy: Energy) -> Any:
        if not self.warm_start or not hasattr(self, "energy_"):
            return None
        previous = self.energy_
        if type(previous) is not type(energy) or (
            isinstance(energy, MLPEnergy)
            and isinstance(previous, MLPEnergy)
            and previous._layer_sizes(1) != energy._layer_sizes(1)
        ):
            raise ValueError(
                f"warm_start=True cannot go on from {previous!r} to {energy!r}. "
                "Use warm_start=False after changing the energy."
            )
        return previous

    def _weighted_rows(
        self, table: Floats, sample_weight: Any
    ) -> tuple[Floats, Floats, NDArray[np.intp]]:
        X, weights, row_numbers = weighted_rows(table, sample_weight)
        if len(X) < _MIN_ROWS:
            kind = "rows" if len(X) == len(table) else "rows of positive sample_weight"
            raise ValueError(
                f"X has too few {kind}: n_samples={len(X)}. A density needs at least "
                f"{_MIN_ROWS} rows."
            )
        return X, weights, row_numbers

    def _batch_size(self, n_rows: int) -> int:
        size = batch_rows(n_rows) if is_auto(self.batch_size) else self.batch_size
        return min(int(size), n_rows)

    def _check_memory(self, energy: Energy, n_rows: int, n_features: int) -> None:
        n_bytes, fix = 0, "Use a smaller k."
        if isinstance(energy, MLPEnergy):
            n_rows, fix = self._batch_size(n_rows), "Use a smaller k or network."
            sizes = energy._layer_sizes(n_features)
            n_bytes = MLP.n_bytes(sizes, max(1024, int(self.k) + 1))
        n_bytes += 24 * n_rows * int(self.k) * (n_features + 1)
        check_memory(n_bytes, f"Fitting {energy!r} with k={self.k}", fix)

    def _with_volume(
        self, X: Floats, energy: Energy, space: Space, rng: np.random.Generator
    ) -> Floats:
        if not isinstance(space, Box):
            return X
        wanted = self.dequantize
        if isinstance(energy, MLPEnergy) if is_auto(wanted) else wanted:
            X = dequantize(X, space, rng)
        if isinstance(energy, GaussianEnergy | ICAEnergy) and len(X) > X.shape[1]:
            X = thicken(X, space, rng)
        return X

    def _fit_noise(self, problem: Problem, rows: Any = slice(None)) -> None:
        X, weights = problem.X[rows], problem.weights[rows]
        problem.noise = fit_noise(
            self.noise,
            X,
            weights,
            problem.rng,
            feature_names=getattr(self, "feature_names_in_", None),
            bounds=self.bounds,
            n_jobs=self.n_jobs,
        )

    def _share_names(self, part: Any) -> None:
        if hasattr(self, "feature_names_in_"):
            part.feature_names_in_ = self.feature_names_in_

    def _fit_parametric(self, energy: Any, previous: Any, problem: Problem) -> Fit:
        self._fit_noise(problem)
        return fit_parametric(
            energy,
            problem,
            previous=previous,
            feature_names=getattr(self, "feature_names_in_", None),
            alpha=0.0 if is_auto(self.alpha) else float(self.alpha),
            max_iter=500 if is_auto(self.max_iter) else int(self.max_iter),
            tol=self.tol,
            verbose=self.verbose,
        )

    def _fit_network(self, energy: MLPEnergy, previous: Any, problem: Problem) -> Fit:
        n_rows = len(problem.X)
        held_out = np.zeros(n_rows, dtype=bool)
        if self.early_stopping:
            count = min(round(self.validation_fraction * n_rows), _MAX_HELD_OUT)
            held_out = hold_out(
                group_copies(problem.X), np.clip(count, 2, n_rows - 2), problem.rng
            )
        is_withheld = previous is None and self._noise_may_overfit(problem.X)
        if previous is None:
            self._fit_noise(problem, ~held_out if is_withheld else slice(None))
        else:
            problem.noise = previous.noise_
        if not noise_traits(problem.noise).is_positive:
            problem.checked_log_q()
        X, weights = problem.X[~held_out], problem.weights[~held_out]
        energy._initialize(X, weights, problem.noise, problem.rng)
        if previous is not None:
            energy.inputs_, energy._ceiling = previous.inputs_, previous._ceiling
            energy.network_ = deepcopy(previous.network_)
        is_planned = is_auto(self.max_iter)
        fit = fit_network(
            energy,
            problem,
            held_out,
            max_iter=default_epochs(n_rows) if is_planned else int(self.max_iter),
            learning_rate=self.learning_rate,
            batch_size=self._batch_size(n_rows),
            alpha=0.01 if is_auto(self.alpha) else float(self.alpha),
            n_iter_no_change=self.n_iter_no_change,
            tol=self.tol,
            warn=not is_planned,
            verbose=self.verbose,
        )
        if is_withheld and energy._constant_tilt() is not None:
            self._fit_noise(problem)
            energy.noise_ = problem.noise
            fit.log_partition = learn_offset(energy, problem)
        return fit

    def _noise_may_overfit(self, X: Floats) -> bool:
        """Tell whether the noise must not see the rows that judge the network.

        A mixture knows the rows of a small table too well. Sharpening it would look
        like a gain on them, and be a loss on new rows.
        """
        is_small = len(X) < 200 + 50 * X.shape[1]
        return self.early_stopping and is_small and noise_traits(self.noise).may_overfit

    def _record(self, energy: Energy, fit: Fit) -> None:
        self.energy_ = energy
        self._share_names(energy)
        self.loss_curve_, self.n_iter_ = fit.loss_curve, len(fit.loss_curve)
        self.validation_scores_ = fit.validation_scores
        if fit.standard_errors is not None:
            self.standard_errors_ = fit.standard_errors

    def _normalize(self, problem: Problem, fit: Fit) -> None:
        """Set the two values of log Z, and warn if either is in doubt."""
        X, rng = problem.X, problem.rng
        self._cover = fit_cover(problem.space, X, problem.weights, rng)
        sampler = self._sampler(problem.workers)
        estimate, error, size = estimate_partition(
            sampler, X, self.max_partition_samples, rng
        )
        self.log_partition_estimate_ = estimate
        self.log_partition_se_, self.effective_sample_size_ = error, size
        is_learned = problem.objective.learns_log_partition
        self.log_partition_ = fit.log_partition if is_learned else estimate
        if self._warn_if_unnormalized(stacklevel=5):
            return
        if abs(self.log_partition_ - estimate) > 0.1 + 4 * error + 2 / len(X) ** 0.5:
            warnings.warn(
                f"The learned log Z, {self.log_partition_:.3f}, disagrees with the "
                f"independent value, {estimate:.3f} +/- {error:.3f}. Scores use the "
                "latter; do not trust self_normalized=True. Use a noise that covers "
                "the data better (noise='auto'), a larger k or a more flexible energy.",
                stacklevel=4,
            )

    def _warn_if_unnormalized(self, stacklevel: int = 3) -> bool:
        if self.effective_sample_size_ >= MIN_EFFECTIVE_SIZE:
            return False
        if math.isnan(self.log_partition_estimate_):
            message = (
                "The fitted energy cannot be normalized: exp(-E) has no finite "
                "integral, as when a precision is not positive definite. So score is "
                "NaN. Set bounds, or use an energy that grows in every direction, a "
                "wider noise, or more rows."
            )
        else:
            message = (
                "The estimate of log Z rests on an effective sample size of "
                f"{self.effective_sample_size_:.1f}, under {MIN_EFFECTIVE_SIZE}, so "
                "score is NaN. Use a noise that covers the model better "
                "(noise='auto'), or raise max_partition_samples."
            )
        warnings.warn(message, stacklevel=stacklevel)
        return True

    def _sampler(self, workers: Workers) -> Importance:
        return Importance(self.energy_, self.noise_, self._cover, workers)

    def _shift(self) -> float:
        """Return log Z for ranking rows, which an infinite Z does not hinder."""
        return float(np.nan_to_num(self.log_partition_estimate_))

    def _table(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return check_table(self, X, dtype=(np.float64, np.float32))

    def _log_score(self, table: Floats) -> Floats:
        with Workers(self.n_jobs) as workers:
            return self.energy_._checked_log_score(table, workers)

    def score_samples(self, X: ArrayLike, *, self_normalized: bool = False) -> Floats:
        """Return the log-density of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        self_normalized : bool, default=False
            Whether to trust the learned `log_partition_` instead of normalizing with
            `log_partition_estimate_`.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            In nats; ``-inf`` outside the sample space.
        """
        scores = self._log_score(self._table(X))
        if check_flag("self_normalized", self_normalized):
            return scores - self.log_partition_
        self._warn_if_unnormalized()
        return scores - self.log_partition_estimate_

    def score(
        self, X: ArrayLike, y: Any = None, *, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean log-likelihood, normalized by the independent log Z.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Held-out rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights in the mean.

        Returns
        -------
        score : float
            In nats for each row. NaN, with a warning, if the energy cannot be
            normalized or `effective_sample_size_` is under 100.
        """
        table, weights, _ = weighted_rows(self._table(X), sample_weight)
        if self._warn_if_unnormalized():
            return math.nan
        mean = np.average(self._log_score(table), weights=weights)
        return float(mean - self.log_partition_estimate_)

    def log_density_ratio(self, X: ArrayLike) -> Floats:
        """Return ``log p - log q``: how much likelier the model finds a row than noise.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_ratio : ndarray of shape (n_samples,)
            In nats; ``-inf`` wherever the model's density is zero.
        """
        table = self._table(X)
        self._warn_if_unnormalized()
        ratios = self._log_score(table) - self.log_partition_estimate_
        with Workers():
            log_q = log_density(self.noise_, table)
        return np.subtract(ratios, log_q, out=ratios, where=ratios > -np.inf)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each row's log-density less `offset_`: negative for an outlier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        decision : ndarray of shape (n_samples,)
            In nats.
        """
        return self._log_score(self._table(X)) - self._shift() - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        """Return +1 for each ordinary row and -1 for each outlier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 where `decision_function` is negative.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def sample(
        self, n_samples: int = 1, random_state: Any = None, *, n_steps: int = 100
    ) -> Floats:
        """Draw rows from the fitted density.

        Draws are exact and independent for the network energy, for the Gaussian and
        ICA energies on real numbers, and for up to 18 binary columns. Otherwise they
        are approximate: importance resampling, then a Metropolis chain for each draw.

        Parameters
        ----------
        n_samples : int, default=1
            How many.
        random_state : int, RandomState, Generator or None, default=None
            The seed. The estimator's own is not used.
        n_steps : int, default=100
            The length of each Metropolis chain, where they are needed.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The draws.
        """
        check_is_fitted(self)
        n_samples = check_int("n_samples", n_samples)
        check_int("n_steps", n_steps, 0)
        n_bytes = 24 * n_samples * self.n_features_in_
        check_memory(n_bytes, f"n_samples={n_samples}", "Draw fewer at a time.")
        if math.isnan(self.log_partition_estimate_):
            raise ValueError(
                "The fitted energy cannot be normalized, so there is no distribution "
                "to draw from. Set bounds, or use an energy that grows in every "
                "direction."
            )
        self._warn_if_unnormalized()
        with Workers(self.n_jobs) as workers:
            sampler, rng = self._sampler(workers), make_rng(random_state)
            return sample(
                sampler, self.log_partition_estimate_, n_samples, n_steps, rng
            )
