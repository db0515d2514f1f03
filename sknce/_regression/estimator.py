"""The regressor."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from sknce._base import atomic_fit
from sknce._regression.model import TargetModel
from sknce._regression.targets import as_matrix, fit_target, read_targets
from sknce._table_model.fitting import mean_history
from sknce._table_model.heads import Outcomes, weighted_mean
from sknce._table_model.predictors import BaseTablePredictor, Trainer
from sknce._tables.columns import Column
from sknce._tables.inference import ColumnTypes, Reading, declared_types, infer_space
from sknce._tables.numbers import fit_numbers
from sknce._tables.reading import RawColumn, RawTable
from sknce._tables.space import TableSpace
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Rng, Seed
from sknce._utils.validation import check_flag, check_int, check_real, make_rng

_ROWS_AT_ONCE, _ANSWERS_AT_ONCE = 512, 2**13
# The mean is a sum over this many nodes of each bump. Rounding them takes more.
_N_NODES, _N_ROUNDED_NODES = 16, 64


class NCERegressor(RegressorMixin, BaseTablePredictor):
    """A regressor that gives the whole distribution of y, fitted by NCE.

    Each of some networks gives ``p(y | x)`` as a mixture, which may be skewed or have
    several modes. NCE sets each y against `k` noise samples and learns log Z, and the
    exact Z of each row normalizes all results. Held-out rows weigh detailed networks
    against smooth ones and a linear model, and calibrate their spread.

    `X` may hold text, dates and missing cells, and needs no scaling. `y` may be real,
    whole, mostly zero, or several columns. See :ref:`regression`.

    Parameters
    ----------
    noise : {"auto", "mixture", "gaussian", "uniform"} or object, default="auto"
        The noise q. ``"auto"`` is each network's own distribution, held fixed. Any
        other is as for :class:`NCEDensityEstimator`, and is fitted to y alone.
    k : int, default=4
        Noise samples for each observation. Raising it brings the estimate closer to
        maximum likelihood, and takes longer. With the default noise, every ``k`` is
        nearly maximum likelihood, at the same cost.
    objective : {"binary", "ranking", "importance"}, default="binary"
        The loss; see :mod:`sknce.objectives`. Only ``"binary"`` learns log Z.
    column_types : str or mapping, default="auto"
        The types of the columns of `X`, as for :class:`NCEDensityEstimator`.
    point_masses : bool, default=True
        Whether a value of y that far more rows share than its neighbours, such as zero
        or a cap, gets a probability of its own. False makes y smooth.
    min_frequency : int, default=5
        In a plain text column of over 50 levels, those with fewer rows are pooled.
    n_networks : int or "auto", default="auto"
        The number of detailed networks, and of smooth ones: ``"auto"`` is 10 on tiny
        tables, 5 on most, and 2 on long ones.
    n_units : int or "auto", default="auto"
        The width of their layers: ``"auto"`` is 32 to 128, by kind and by rows.
    n_blocks : int, default=2
        The number of residual blocks, each of two layers.
    n_bumps : int, default=4
        The number of logistic curves, at most 32, in each network's mixture.
    dropout : float, default=0.1
        The share of a block's inner units that each training row goes without.
    max_iter : int or "auto", default="auto"
        The number of epochs: ``"auto"`` is up to 250, falling to 2 on long tables, and
        about a third of that for the smooth networks.
    alpha : float or "auto", default="auto"
        The weight decay: ``"auto"`` is 0.05.
    learning_rate : float or "auto", default="auto"
        The starting rate, which falls linearly to zero: ``"auto"`` is 0.01.
    batch_size : int or "auto", default="auto"
        The rows in each step: ``"auto"`` is 32 to 512.
    early_stopping : bool, default=True
        Whether each network holds some rows out. They choose a smooth network's best
        epoch, and calibrate the distributions, which are otherwise far too narrow.
    validation_fraction : float, default=0.1
        The share of rows that each network holds out, up to 4,000 of them.
    n_iter_no_change : int, default=20
        Stop a smooth network after this many epochs that are clearly not its best.
    tol : float, default=1e-5
        The gain in nats that an epoch needs to count as better.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted networks. It holds out the same rows only
        if it is given the same table.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the fit.
    n_jobs : int, default=None
        The number of threads, which changes no result. None is one, and -1 is all.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    column_types_ : dict
        The type of each column of `X`, by its name or its position.
    log_partition_ : float
        The log Z that the networks have learned, on average.
    n_outputs_ : int
        The number of columns of y.
    n_iter_ : int
        The number of epochs run.
    loss_curve_ : list of float
        The negative log-likelihood in each, as a mean over networks and outputs.
    validation_scores_ : list of float or None
        The smooth networks' held-out log-likelihood after each of their epochs.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce import NCERegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 4, size=(1000, 1))
    >>> y = rng.normal(10 * X[:, 0], 0.6)
    >>> model = NCERegressor(n_units=16, random_state=0).fit(X, y)
    >>> model.predict([[2.0]]).round()
    array([20.])
    >>> model.predict_interval([[2.0]], level=0.9).round()
    array([[19., 21.]])
    """

    _schema = Schema(
        "NCERegressor",
        n_outputs_=fields.count(),
        is_flat=fields.of(bool).at("_is_flat"),
        models=fields.list_of(fields.part(TargetModel)).at("_models"),
    )

    #: One model for each output given X, and then one for each output but the first,
    #: given X and the outputs before it.
    _models: list[TargetModel]

    def __init__(
        self,
        *,
        noise: Any = "auto",
        k: int = 4,
        objective: str = "binary",
        column_types: ColumnTypes = "auto",
        point_masses: bool = True,
        min_frequency: int = 5,
        n_networks: int | str = "auto",
        n_units: int | str = "auto",
        n_blocks: int = 2,
        n_bumps: int = 4,
        dropout: float = 0.1,
        max_iter: int | str = "auto",
        alpha: float | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 20,
        tol: float = 1e-5,
        warm_start: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.noise = noise
        self.k = k
        self.objective = objective
        self.column_types = column_types
        self.point_masses = point_masses
        self.min_frequency = min_frequency
        self.n_networks = n_networks
        self.n_units = n_units
        self.n_blocks = n_blocks
        self.n_bumps = n_bumps
        self.dropout = dropout
        self.max_iter = max_iter
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(
        self, X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train the networks, and calibrate them on their held-out rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The inputs, which may hold text, dates and missing cells.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, which are finite numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, whose scale does not matter.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        settings = self._check_params()
        table, streams, goes_on = self._start(X)
        outputs = read_targets(y, len(table.columns[0].numbers))
        used, weights = self._weigh(table, sample_weight)
        outputs = [raw._replace(numbers=raw.numbers[used]) for raw in outputs]
        if not goes_on:
            self._space = self._infer_space(table.take(used))
        inputs = self._space.read(table)[used]
        del table  # A long table would otherwise be in memory once more.
        with Workers(self.n_jobs) as workers:
            if goes_on:
                self._models = deepcopy(self._models)
            else:
                self.n_outputs_ = len(outputs)
                self._is_flat = np.asarray(y).ndim == 1
                self._models = self._new_models(
                    inputs, outputs, weights, streams.jitter
                )
            Y, histories = as_matrix(outputs, self._targets), []
            trainer = Trainer(settings, streams, workers)
            for model, (j, n_given) in zip(self._models, self._tasks, strict=True):
                given = _beside(inputs, Y[:, :n_given])
                histories.append(model.train(given, Y[:, j], weights, trainer))
        networks = [
            x for model in self._models for kind in model.kinds[:-1] for x in kind
        ]
        self._record(mean_history(histories), networks)
        return self

    def _infer_space(self, table: RawTable) -> TableSpace:
        """A column that is missing in every row is left out, as an identifier is."""
        kinds = declared_types(self.column_types, table.names)
        columns, types = list(table.columns), dict(zip(table.names, kinds, strict=True))
        for j, raw in enumerate(columns):
            if np.isnan(raw.numbers).all():
                columns[j] = RawColumn(raw.name, "float", np.zeros(len(raw.numbers)))
                types[raw.name] = "identifier"
        reading = Reading(types, None, False, False, self.min_frequency)
        return infer_space(table._replace(columns=columns), reading)

    def _new_models(
        self, X: Floats, outputs: list[RawColumn], weights: Floats, rng: Rng
    ) -> list[TargetModel]:
        targets = [fit_target(raw, self.point_masses) for raw in outputs]
        Y = as_matrix(outputs, targets)
        earlier = [fit_numbers(raw, "auto", False, False) for raw in outputs[:-1]]
        return [
            TargetModel(
                self._space.columns + earlier[:n_given],
                targets[j],
                _beside(X, Y[:, :n_given]),
                Y[:, j],
                weights,
                rng,
            )
            for j, n_given in self._tasks
        ]

    @property
    def _tasks(self) -> list[tuple[int, int]]:
        """For each model, its output and the number of outputs that it is given."""
        outputs = range(self.n_outputs_)
        return [(j, 0) for j in outputs] + [(j, j) for j in outputs[1:]]

    @property
    def _targets(self) -> list[Column]:
        return [x.parts.space.columns[0] for x in self._models[: self.n_outputs_]]

    @property
    def _chain(self) -> list[TargetModel]:
        """The models of each output, given X and the outputs before it."""
        return self._models[:1] + self._models[self.n_outputs_ :]

    def _by_block(
        self, answer: Callable[[slice], Floats], n_rows: int, n_answers: int = 1
    ) -> Floats:
        """Join the answers, of shape (n_outputs, n_answers, n), for blocks of rows."""
        n_bytes = 16 * n_rows * n_answers * self.n_outputs_
        check_memory(n_bytes, f"{n_answers} results for each row", "Ask for fewer.")
        size = int(np.clip(_ANSWERS_AT_ONCE // n_answers, 1, _ROWS_AT_ONCE))
        with Workers(self.n_jobs) as workers:
            result = np.concatenate(workers.map(answer, blocks(n_rows, size)), axis=2)
        result = np.ascontiguousarray(result.transpose(2, 0, 1))
        return result[:, 0] if self._is_flat else result

    def _for_each_output(
        self, X: Floats, answer: Callable[[Outcomes], Floats], n_answers: int
    ) -> Floats:
        def of_block(rows: slice) -> Floats:
            heads = (x.head(X[rows]) for x in self._models[: self.n_outputs_])
            return np.array([answer(head.within_walls()) for head in heads])

        return self._by_block(of_block, len(X), n_answers)

    def predict(
        self, X: ArrayLike, return_std: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """Return the conditional mean of y.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The inputs.
        return_std : bool, default=False
            Whether to return the conditional standard deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The means.
        std : ndarray of the same shape
            Only if `return_std`.
        """
        check_flag("return_std", return_std)
        moments = self._for_each_output(self._read(X), _moments, 2)
        mean, std = moments[..., 0].copy(), moments[..., 1].copy()
        return (mean, std) if return_std else mean

    def predict_quantiles(self, X: ArrayLike, quantiles: ArrayLike) -> Floats:
        """Return conditional quantiles of y, which never cross.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The inputs.
        quantiles : array-like of shape (n_quantiles,)
            The levels, strictly between 0 and 1, in any order.

        Returns
        -------
        y : ndarray of shape (n_samples, n_quantiles) or \
(n_samples, n_outputs, n_quantiles)
            For each level, the least value at or below which y has that probability.
        """
        table, given = self._read(X), np.atleast_1d(np.asarray(quantiles, dtype=object))
        if given.ndim != 1 or not len(given):
            raise ValueError(
                f"quantiles must be a list such as [0.1, 0.5, 0.9], got {quantiles!r}."
            )
        checked = [check_real("Each of quantiles", x, 0, 1, "neither") for x in given]
        levels, places = np.unique(checked, return_inverse=True)
        result = self._for_each_output(
            table, lambda x: x.quantiles(levels), len(levels)
        )
        return result[..., places]

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> Floats:
        """Return central intervals, which leave y equally likely below and above.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The inputs.
        level : float, default=0.9
            The probability that y lies in its interval, strictly between 0 and 1. With
            its ends, an interval of whole numbers or of point masses holds more.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and the upper ends.
        """
        level = check_real("level", level, 0, 1, "neither")
        return self.predict_quantiles(X, [(1 - level) / 2, (1 + level) / 2])

    def log_density(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """Return each row's exactly normalized ``log p(y | x)``.

        A rounded or whole y scores the probability of its step, over the step's width.
        If y is not rounded, a point mass scores its bare probability.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. Several outputs are scored jointly.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            In nats, and in the units of y.
        """
        table = self._read(X)
        Y = as_matrix(read_targets(y, len(table)), self._targets)

        def of_block(rows: slice) -> Floats:
            logs = [
                model.log_density(_beside(table[rows], Y[rows, :j]), Y[rows, j])
                for j, model in enumerate(self._chain)
            ]
            return np.sum(logs, axis=0)[None, None]

        return self._by_block(of_block, len(table)).ravel()

    def sample_y(
        self, X: ArrayLike, n_samples: int = 1, random_state: Seed = None
    ) -> Floats:
        """Draw values of y for each row. Several outputs are drawn jointly.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The inputs.
        n_samples : int, default=1
            The number of draws for each row.
        random_state : int, RandomState, Generator or None, default=None
            The seed. The estimator's own is not used.

        Returns
        -------
        y : ndarray of shape (n_rows, n_samples) or (n_rows, n_outputs, n_samples)
            Independent draws. They are never negative if no training y was.
        """
        table, n_samples = self._read(X), check_int("n_samples", n_samples)
        seed, (first, *later) = make_rng(random_state).integers(2**63), self._chain

        def of_block(rows: slice) -> Floats:
            rng, given = np.random.default_rng([seed, rows.start]), table[rows]
            Y = rng.random((self.n_outputs_, n_samples, len(given)))
            outcomes = first.head(given).within_walls()
            for span in blocks(n_samples, _ANSWERS_AT_ONCE):
                some = Y[:, span]  # Each uniform number gives way to its draw.
                some[0] = outcomes.draw(some[0])
                for j, model in enumerate(later, 1):
                    copies = np.tile(given, (some.shape[1], 1))
                    head = model.head(_beside(copies, some[:j].reshape(j, -1).T))
                    some[j].flat = head.within_walls().draw(some[j].reshape(1, -1))
            return Y

        return self._by_block(of_block, len(table), n_samples)

    def score(
        self, X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R² of the means. :func:`log_likelihood_scorer` judges distributions.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        score : float
            At most 1, and 0 for a constant guess of the mean.
        """
        return super().score(X, y, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_state(self, check: fields.Check) -> None:
        is_whole = len(self._models) == 2 * self.n_outputs_ - 1
        check.require(is_whole, "models", "two for each output but the first")
        for model, (_, n_given) in zip(self._models, self._tasks, strict=True):
            n_inputs = check.checked[id(model)].sizes["n_inputs"]
            check.shape("models", (n_inputs - n_given,), "d")


def _beside(X: Floats, Y: Floats) -> Floats:
    return np.hstack([X, Y]) if Y.size else X


def _moments(outcomes: Outcomes) -> Floats:
    """Return the means and the standard deviations."""
    column = outcomes.margin.column
    is_whole = column.type == "integer"
    x, shares = outcomes.nodes(_N_ROUNDED_NODES if is_whole else _N_NODES)
    x = column.nearest(x) if is_whole else x
    mean = weighted_mean(x, shares)
    unit = np.abs(x - mean).max(axis=0) + 1e-300  # The squares could underflow.
    variance = (((x - mean) / unit) ** 2 * shares).sum(axis=0)
    return np.array([mean, unit * np.sqrt(variance)])
