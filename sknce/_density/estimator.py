"""The density estimator."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, Self, cast

import numpy as np
from joblib import Memory
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin, OutlierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseNCE, atomic_fit, clear_fitted
from sknce._density.diagnostics import (
    require_normalizable,
    warn_if_disagreeing,
    warn_if_unnormalized,
)
from sknce._density.energies import Normalized, train_frozen
from sknce._density.parametric import ParametricMixin
from sknce._density.rows import split_rows, threshold, training_rows
from sknce._table_model import TableModel
from sknce._tables.box import Bounds
from sknce._tables.checking import check_columns, check_weights
from sknce._tables.frames import write_table
from sknce._tables.given import Given
from sknce._tables.inference import ColumnTypes
from sknce._tables.reading import RawTable
from sknce._training import Streams, Workers, describe_params, require_same_params
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Seed
from sknce._utils.validation import (
    check_flag,
    check_int,
    check_real,
    check_shared_params,
    is_auto,
    make_rng,
)
from sknce.energy import AutoregressiveEnergy, BaseEnergy, Fit, Plan, Problem
from sknce.energy.choosing import FittedEnergy, is_table_model, make_energy
from sknce.energy.monte_carlo.target import score_rows
from sknce.energy.parametric.base import ParametricEnergy
from sknce.energy.spaces import choose_space
from sknce.noise.base import BaseRowNoise, weighted_rows


def _has_conditionals(estimator: "NCEDensityEstimator") -> bool:
    energy = getattr(estimator, "energy_", estimator.energy)
    if not is_table_model(energy, estimator.noise):
        raise AttributeError(
            f"This needs a model of each cell given the others, which {energy!r} is "
            "not. Fit with energy='autoregressive'."
        )
    return True


class NCEDensityEstimator(ParametricMixin, OutlierMixin, DensityMixin, BaseNCE):
    """Density estimation by telling the data from noise.

    Fits ``p(x) = exp(-E(x) - log Z)``, learning log Z like any other parameter. With
    the defaults it models any table, with text, dates and gaps, and needs no
    tuning: it scores rows, draws new ones, fills gaps and finds odd cells. With a
    parametric `energy` it estimates a model whose normalizer is intractable, with
    standard errors. Everything is reported in the input's units. See :ref:`density`.

    Parameters
    ----------
    energy : {"auto", "autoregressive", "mlp", "gaussian", "ica"} or object, \
default="auto"
        The form of E: a name, an object from :mod:`sknce.energy`, or any object with
        the methods of :class:`~sknce.energy.Energy`. The first two named energies are
        networks. ``"auto"`` is ``"autoregressive"``, the table model, for every noise
        but ``SphereNoise``, for which it is ``"mlp"``.
    noise : {"auto", "mixture", "gaussian", "uniform", "autoregressive"} or object, \
default="auto"
        The noise q, best when it is close to the data. ``"auto"`` is a warped mixture;
        a parametric energy then goes on to use its own fit as the noise.
        An object is from :mod:`sknce.noise`, a frozen :mod:`scipy.stats`
        distribution, a ``GaussianMixture``, a ``KernelDensity``, or anything with
        ``fit(X)``, ``sample(n_samples, random_state)`` and ``score_samples(X)``.
    k : int, default=4
        Noise samples for each observation. Raising it brings the estimate closer to
        maximum likelihood, and takes longer. With the default energy and noise, every
        ``k`` is nearly maximum likelihood, at the same cost.
    objective : {"binary", "ranking", "importance"}, default="binary"
        The loss; see :mod:`sknce.objectives`. Only ``"binary"`` learns log Z.
    bounds : (low, high) or mapping, default=None
        The box outside which the density is zero. Each side is a number or one number
        for each column, and may be infinite. A mapping gives some columns their own
        ``(low, high)``, by name or position. By default, all reals.
    column_types : str or mapping, default="auto"
        ``"continuous"``, ``"integer"``, ``"categorical"``, ``"datetime"`` or
        ``"identifier"``: one type for all columns, or a mapping from a column's name or
        position to its type. For the autoregressive energy, ``"auto"`` goes by each
        column's dtype and values; see :ref:`density`. For ``ExponentialFamily`` and
        ``CustomEnergy`` it makes whole numbers discrete; see :ref:`parametric`.
        Otherwise it is continuous, or integer if the noise is. Scores compare only
        between models with the same types. ``"mlp"`` jitters whole numbers by one step
        for the fit, unless they are declared ``"continuous"``.
    point_masses : bool, default=True
        Whether the autoregressive energy gives a probability of its own to a value that
        far more rows share than its neighbours, such as zero, a cap or a code.
    rules : bool, default=True
        Whether the autoregressive energy looks for rules among the columns, such as
        ``total = net + shipping``, and for walls, such as zero under an amount. Samples
        and imputed cells keep both.
    min_frequency : int, default=5
        In a plain text column of over 50 levels, the autoregressive energy pools those
        with fewer rows than this. They are not stored, and are drawn as made-up names.
    contamination : float, default=0.1
        The share of rows that `predict` calls outliers, in (0, 0.5].
    novelty : bool, default=False
        If False, `contamination` is a share of the training rows. A model knows those
        better than new rows, of which it flags more. If True, it is the rate of false
        alarms on new rows, and up to 30% of the rows are kept out of the fit for that.
    max_iter : int or "auto", default="auto"
        For a network, epochs: ``"auto"`` is 40, falling to 2 on long tables. For
        other energies, iterations of the solver: ``"auto"`` is 500.
    alpha : float or "auto", default="auto"
        For a network, weight decay: ``"auto"`` is 0.05, or 0.01 for ``"mlp"``. For
        other energies, the weight of half the parameters' squared norm in the mean
        loss: ``"auto"`` is 0.
    learning_rate : float or "auto", default="auto"
        A network's starting rate, which falls linearly to zero: ``"auto"`` is 0.012,
        or 0.003 for ``"mlp"``.
    batch_size : int or "auto", default="auto"
        Observations in each of a network's steps: ``"auto"`` is 32 to 512.
    early_stopping : bool, default=True
        Whether to hold rows out of a network's training. They choose its best epoch,
        and how much it counts beside the noise.
    validation_fraction : float, default=0.1
        The share of rows to hold out, up to 2,000 of them, or 20,000 for ``"mlp"``.
        Related rows stay together; see :ref:`held_out_rows`.
    n_iter_no_change : int, default=10
        Stop after this many epochs without a gain of `tol` on the held-out rows. The
        autoregressive energy counts only epochs that are clearly worse than its best.
    tol : float, default=1e-5
        For a network, that gain, in nats. The solver stops at a gradient this small,
        measured in the parameters' standard deviations for one observation.
    max_partition_samples : int, default=200_000
        The most draws that are spent on `log_partition_estimate_`. Where they
        have to be annealed, they take at most ten times this many steps in all.
    partition_tol : float or "auto", default="auto"
        The standard error at which estimating log Z stops. ``"auto"`` is
        ``0.2 / sqrt(n_samples)``, kept between 0.002 and 0.01.
    memory : str or joblib.Memory, default=None
        A folder in which to cache the fitted noise, by its data, settings and seed.
        With a fixed `random_state`, a search over `k` then fits it once for each fold.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted energy. A network keeps its noise too,
        and its sample space, and raises if a parameter of those has changed.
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
    noise_ : object or None
        The noise, fitted to the numeric columns. None if all columns are text.
    noise_gain_ : float
        Only for a network: the mean of `log_density_ratio` on the held-out rows, from
        the networks that did not train on them. Without `early_stopping` the table
        model uses training rows, which flatter it, and ``"mlp"`` has no such value.
    column_types_ : dict
        Each column's type, by its name, or by its position in an array. Only for an
        energy that tells types apart.
    point_masses_ : dict
        Likewise, the point masses, heaps or codes of each numeric column that has any.
    rules_ : list of str
        Only for the autoregressive energy: the rules that it found among the columns.
    log_partition_ : float
        The learned log Z, or the estimate if the objective does not learn it.
    log_partition_estimate_ : float
        An independent value of log Z, which normalizes the scores. It is exact where
        there is a closed form, up to 18 binary columns or, but for ``"mlp"``, up to
        three real ones, and otherwise from importance sampling.
        NaN if the energy cannot be normalized. The autoregressive
        energy has an exact log Z for each row, and this is their held-out mean.
    log_partition_se_ : float
        The estimate's standard error: 0 if it is exact.
    effective_sample_size_ : float
        The effective number of draws behind the estimate: infinite if it is exact.
    standard_errors_ : dict
        Only for a parametric energy fitted by ``"binary"`` with no penalty. The keys
        are ``"log_partition"`` and the energy's attributes, such as ``"coef"``. An
        entry is infinite if the data cannot determine that parameter.
    covariance_ : ndarray of shape (n_estimates, n_estimates)
        The covariance of the estimates, in the order of `summary`, with log Z last. It
        exists whenever `standard_errors_` does.
    n_parameters_ : int
        Only for a parametric energy: the number of free parameters, for `aic` and
        `bic`. Those that are not identified, or that ``l1`` set to zero, do not count.
    offset_ : float
        The log-density under which a row is an outlier.
    n_iter_ : int
        The number of epochs or iterations run.
    loss_curve_ : list of float
        The mean training loss of each. For the autoregressive energy it is the
        negative log-likelihood, averaged over the networks.
    validation_scores_ : list of float or None
        After each of a network's epochs, the held-out log-likelihood less the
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
        noise_=fields.part(
            BaseRowNoise, "NCEDensityEstimator", d="n_numeric"
        ).or_none(),
        energy_=fields.part(BaseEnergy, d="d"),
        cover=fields.part(
            "StudentCover",
            "SphereCover",
            "WarpedCover",
            "ChainNoise",
            d="d",
        )
        .or_none()
        .at("_cover"),
        log_partition_=fields.NUMBER,
        log_partition_estimate_=fields.NUMBER,
        log_partition_se_=fields.NUMBER,
        effective_sample_size_=fields.NUMBER,
        offset_=fields.NUMBER,
        standard_errors_=fields.of(dict).optional(),
        column_types_=fields.of(dict).optional(),
        point_masses_=fields.of(dict).optional(),
        rules_=fields.list_of(fields.of(str)).optional(),
        noise_gain_=fields.NUMBER.optional(),
        covariance_=fields.array(np.float64, "n_estimates n_estimates").optional(),
        n_parameters_=fields.count().optional(),
        started_with=fields.of(dict).at("_started_with"),
    )

    def __init__(
        self,
        energy: object = "auto",
        *,
        noise: Any = "auto",
        k: int = 4,
        objective: str = "binary",
        bounds: Bounds = None,
        column_types: ColumnTypes = "auto",
        point_masses: bool = True,
        rules: bool = True,
        min_frequency: int = 5,
        contamination: float = 0.1,
        novelty: bool = False,
        max_iter: int | str = "auto",
        alpha: float | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-5,
        max_partition_samples: int = 200_000,
        partition_tol: float | str = "auto",
        memory: Memory | str | None = None,
        warm_start: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.energy = energy
        self.noise = noise
        self.k = k
        self.objective = objective
        self.bounds = bounds
        self.column_types = column_types
        self.point_masses = point_masses
        self.rules = rules
        self.min_frequency = min_frequency
        self.contamination = contamination
        self.novelty = novelty
        self.max_iter = max_iter
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.max_partition_samples = max_partition_samples
        self.partition_tol = partition_tol
        self.memory = memory
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(
        self, X: ArrayLike, y: object = None, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the noise and the energy, and estimate log Z independently.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The observations. The autoregressive energy takes text, dates and gaps.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights. A parametric energy takes them as counts, so weight 3 is
            the row three times. For a network their scale does not matter. A row of
            weight zero is left out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_params()
        previous = getattr(self, "energy_", None) if self.warm_start else None
        plan, energy = Plan.of(self), make_energy(self.energy, self.noise, previous)
        self._check_continues(energy, previous, X)
        clear_fitted(self)
        table = self._read_training(energy, previous, X, plan, sample_weight)
        is_parametric = isinstance(energy, ParametricEnergy)
        rows = training_rows(table, sample_weight, is_parametric)
        streams = Streams.from_seed(self.random_state)
        rows, calibration = split_rows(
            rows, self.contamination, self.novelty, is_parametric, streams.hold_out
        )
        with Workers(self.n_jobs) as workers:
            parts = energy.space_, plan, streams, workers, rows.unit
            problem = Problem(rows.X, rows.weights, rows.numbers, *parts)
            if not isinstance(self.energy, FrozenEstimator):
                fit = energy.train(problem, plan, previous)
            elif isinstance(energy, AutoregressiveEnergy):
                fit = energy.train_frozen(problem)
            else:
                fit = train_frozen(energy, problem)
            self._record(energy, fit.problem or problem, fit)
            scores = self._density().outlier_scores(calibration.X, workers)
        self.offset_ = threshold(
            scores,
            calibration.weights,
            self.contamination,
            self.novelty,
            not is_parametric,
        )
        return self

    def _check_params(self) -> None:
        auto = ("max_iter", "alpha", "learning_rate", "batch_size")
        check_shared_params(self, auto=auto)
        check_real("contamination", self.contamination, 0, 0.5, closed="right")
        check_flag("point_masses", self.point_masses)
        check_flag("rules", self.rules)
        check_int("min_frequency", self.min_frequency)
        check_flag("novelty", self.novelty)
        check_int("max_partition_samples", self.max_partition_samples)
        if not is_auto(self.partition_tol):
            check_real("partition_tol", self.partition_tol, 0)

    def _check_continues(self, energy: object, previous: object, X: ArrayLike) -> None:
        """Raise if this fit is to go on from `previous`, and cannot."""
        if previous is None:
            kept = getattr(energy, "kept_by_warm_start", ())
            self._started_with = describe_params(self, kept)
            return
        is_like = type(energy) is type(previous)
        if not (
            energy.can_continue(previous) if isinstance(energy, BaseEnergy) else is_like
        ):
            raise ValueError(
                f"warm_start=True cannot go on from {previous!r} to {energy!r}. "
                "Use warm_start=False after changing the energy."
            )
        check_columns(self, X)
        require_same_params(self, self._started_with)

    def _read_training(
        self,
        energy: FittedEnergy,
        previous: FittedEnergy | None,
        X: ArrayLike,
        plan: Plan,
        sample_weight: ArrayLike | None,
    ) -> Floats:
        """Return the table as a matrix, and give the energy its sample space."""
        raw = RawTable.of(check_columns(self, X, reset=True))
        weights = check_weights(sample_weight, len(raw.columns[0].numbers))
        used = slice(None) if weights is None else np.flatnonzero(weights)
        is_frozen = isinstance(self.energy, FrozenEstimator)
        if previous is not None and not previous.space_.is_strict:
            energy.space_ = previous.space_
        elif not is_frozen or (
            energy.space_.is_strict and not energy.space_.is_discrete.any()
        ):
            if is_frozen:
                energy.space_.read(raw)  # Raises unless X has the energy's columns.
            choose = getattr(energy, "choose_space", choose_space)
            energy.space_ = choose(raw.take(used), plan)
        table = energy.space_.read(raw)
        if weights is not None:  # A row of weight zero may lie outside the space.
            table[weights == 0] = table[weights.argmax()]
        energy.space_.check(table)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self, name):
                setattr(energy, name, getattr(self, name))
        if energy.space_.is_strict and not is_frozen:
            is_constant = (table == table[0]).all(axis=0)
            vars(energy)["_constants"] = np.where(is_constant, table[0], np.nan)
        return table

    def _record(self, energy: FittedEnergy, problem: Problem, fit: Fit) -> None:
        """Set the attributes, with both values of log Z; warn if one is in doubt."""
        self.energy_, self.noise_ = energy, problem.noise
        self.loss_curve_, self.n_iter_ = fit.loss_curve, len(fit.loss_curve)
        self.validation_scores_ = fit.validation_scores
        space = energy.space_
        if space.is_discrete.any() or not space.is_strict:
            self.column_types_ = {x.name: x.type for x in space.columns}
            self.point_masses_ = {
                x.name: x.values.copy()
                for x in space.columns
                if x.type in ("continuous", "integer") and len(x.values)
            }
        if not space.is_strict:
            self.rules_ = [str(rule) for rule in space.rules if str(rule)]
        self.__dict__.update(fit.attributes)

        partition = energy.log_partition(problem, problem.plan)
        self.log_partition_estimate_ = estimate = float(partition.log_value)
        self.log_partition_se_ = float(partition.standard_error)
        self.effective_sample_size_ = float(partition.effective_size)
        is_learned = problem.objective.learns_log_partition
        self.log_partition_ = float(fit.log_partition) if is_learned else estimate
        self._cover = None
        if isinstance(energy, BaseEnergy) and space.is_strict:
            self._cover = problem.cover if partition.cover is None else partition.cover
        if space.is_strict and not self._warn_if_unnormalized(stacklevel=6):
            warn_if_disagreeing(self.log_partition_, partition, len(problem.X))

    def _warn_if_unnormalized(self, stacklevel: int = 4) -> bool:
        estimate, size = self.log_partition_estimate_, self.effective_sample_size_
        return warn_if_unnormalized(estimate, size, stacklevel)

    def _read(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.energy_.space_.read(RawTable.of(check_columns(self, X)))

    def _density(self, n_steps: int = 0) -> TableModel | Normalized:
        """Return the fitted model, which works on the rows that `_read` gives."""
        if isinstance(energy := self.energy_, AutoregressiveEnergy):
            return energy._model
        constants = getattr(energy, "_constants", np.array(np.nan))
        log_z = self.log_partition_estimate_
        return Normalized(energy, self.noise_, self._cover, log_z, constants, n_steps)

    def _table_model(self) -> TableModel:
        return cast(TableModel, self._density())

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
        table = self._read(X)
        with Workers(self.n_jobs) as workers:
            if check_flag("self_normalized", self_normalized):
                return score_rows(self.energy_, table, workers) - self.log_partition_
            self._warn_if_unnormalized()
            return self._density().score(table, workers)

    def score(
        self, X: ArrayLike, y: object = None, *, sample_weight: ArrayLike | None = None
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
        table, weights, _ = weighted_rows(self._read(X), sample_weight)
        if self._warn_if_unnormalized():
            return math.nan
        with Workers(self.n_jobs) as workers:
            scores = self._density().score(table, workers)
        return float(np.average(scores, weights=weights))

    def log_density_ratio(self, X: ArrayLike) -> Floats:
        """Return ``log p - log q``: how much likelier the model finds a row than noise.

        For the table model, q is the noise as it is averaged with the networks: carried
        over to the table's levels and steps. See :ref:`density`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_ratio : ndarray of shape (n_samples,)
            In nats; ``-inf`` wherever the model's density is zero.
        """
        table, density = self._read(X), self._density()
        self._warn_if_unnormalized()
        with Workers(self.n_jobs) as workers:
            ratios = density.score(table, workers)
            if (is_possible := ratios > -np.inf).any():
                ratios[is_possible] -= density.noise_score(table[is_possible], workers)
        return ratios

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each row's log-density less `offset_`: negative for an outlier.

        A point mass counts as a density here, and a row with missing cells is put on
        the scale of complete rows, so that the result does not depend on units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        decision : ndarray of shape (n_samples,)
            In nats.
        """
        table = self._read(X)
        require_normalizable(self.log_partition_estimate_)
        with Workers(self.n_jobs) as workers:
            return self._density().outlier_scores(table, workers) - self.offset_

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
        self,
        n_samples: int = 1,
        random_state: Seed = None,
        *,
        n_steps: int = 100,
        given: Mapping[Hashable, object] | None = None,
        gaps: bool = True,
        as_frame: bool | None = None,
    ) -> Any:
        """Draw rows from the fitted density. They carry no guarantee of privacy.

        Draws are exact and independent for the autoregressive and the "mlp" energies,
        for the Gaussian and ICA energies on real numbers, and for a small discrete
        space. Otherwise they are approximate: importance resampling, then a Metropolis
        chain for each draw.

        Parameters
        ----------
        n_samples : int, default=1
            How many.
        random_state : int, RandomState, Generator or None, default=None
            The seed. The estimator's own is not used.
        n_steps : int, default=100
            The length of each Metropolis chain, where they are needed.
        given : mapping, default=None
            For some columns, by name or by position: a value, a list of values, or a
            range as a tuple ``(low, high)``. The rows are drawn given those, by
            rejection sampling that is nearly exact. This needs the autoregressive
            energy.
        gaps : bool, default=True
            Whether to leave cells empty where training rows like them were.
        as_frame : bool, default=None
            Whether to return a data frame, of the training table's library or else of
            pandas. By default, a frame gives one, and so does an array with text.

        Returns
        -------
        X : ndarray or data frame of shape (n_samples, n_features)
            The draws. A frame has the training table's dtypes.
        """
        if as_frame is not None:
            as_frame = check_flag("as_frame", as_frame)
        check_is_fitted(self)
        n_samples = check_int("n_samples", n_samples)
        check_int("n_steps", n_steps, 0)
        check_flag("gaps", gaps)
        n_bytes = 24 * n_samples * self.n_features_in_
        check_memory(n_bytes, f"n_samples={n_samples}", "Draw fewer at a time.")
        require_normalizable(self.log_partition_estimate_)
        self._warn_if_unnormalized()
        rng, space = make_rng(random_state), self.energy_.space_
        with Workers(self.n_jobs) as workers:
            if not space.is_strict:
                wanted = Given.read({} if given is None else given, space)
                X = self._table_model().sample(n_samples, rng, workers, wanted, gaps)
            elif given is None:
                X = self._density(n_steps).sample(n_samples, rng, workers)
            else:
                raise ValueError(
                    "given needs a model of each cell given the others, which "
                    f"{self.energy_!r} is not. Fit with energy='autoregressive'."
                )
        if as_frame is None:
            as_frame = space.is_frame or any(x.is_text for x in space.columns)
        return write_table(space.write(X, rng), as_frame)

    @available_if(_has_conditionals)
    def impute(
        self, X: ArrayLike, *, draw: bool = False, random_state: Seed = None
    ) -> Any:
        """Fill in the missing cells, from the other cells of their rows.

        This needs the autoregressive energy. It is approximate: a number's conditional
        distribution is found on a grid, and a row's other gaps are left out.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Rows in which NaN, None or NA marks a missing cell.
        draw : bool, default=False
            If False, a number gets its conditional mean, and a categorical cell its
            likeliest level. A mean is rounded where the column's dtype, its codes or a
            rule need that. If True, each gap gets a draw, for multiple imputation.
        random_state : int, RandomState, Generator or None, default=None
            The seed of the draws.

        Returns
        -------
        X_filled : ndarray or data frame of shape (n_samples, n_features)
            A copy of `X`, in the same kind of container, with no cell missing.
        """
        table = self._read(X)
        rng = make_rng(random_state) if check_flag("draw", draw) else None
        with Workers(self.n_jobs) as workers:
            filled = self._table_model().impute(table, rng, workers)
        return self.energy_.space_.fill(X, table, filled, rng or make_rng(0))

    @available_if(_has_conditionals)
    def cell_pvalues(self, X: ArrayLike) -> Floats:
        """Tell how odd each cell is, given the rest of its row.

        This needs the autoregressive energy. It is approximate, as `impute` is, and
        each cell costs about five times as much as scoring its row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        pvalues : ndarray of shape (n_samples, n_features)
            The probability, given the row's other cells, of a value at most as likely
            as the cell's. Numbers are compared by their density after the warp that
            makes the column about normal. NaN for a gap or an identifier.
        """
        table = self._read(X)
        with Workers(self.n_jobs) as workers:
            return self._table_model().cell_pvalues(table, workers)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = is_table_model(self.energy, self.noise)
        return tags

    def _check_state(self, check: fields.Check) -> None:
        if self.energy_.space_.is_strict:
            check.part("noise_", self.noise_, object, d="d")
        else:
            check.type("energy_", self.energy_, AutoregressiveEnergy)
