"""The many-class classifier."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseNCE, atomic_fit, clear_fitted
from sknce._classifier.decay import BASE_ALPHA, DecayTuner
from sknce._classifier.network import ClassifierNetwork
from sknce._classifier.targets import (
    check_targets,
    find_classes,
    index_classes,
    scorable,
)
from sknce._classifier.task import ClassifierTask, Examples
from sknce._nn import MLP, OutputLoss
from sknce._tables.labels import check_labels, find_labels
from sknce._tables.scaling import ColumnScaler, check_rows
from sknce._training import (
    EarlyStopping,
    Rule,
    Streams,
    Workers,
    describe_params,
    or_auto,
    require_same_params,
    require_unchanged,
    run_epochs,
)
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Labels, Seed, Table
from sknce._utils.validation import (
    check_int,
    check_layer_sizes,
    check_shared_params,
    is_auto,
    make_rng,
)
from sknce.noise import OutcomeNoise
from sknce.noise.discrete import NOISE_FIELD, fit_discrete_noise
from sknce.objectives import make_objective

_Scalar = TypeVar("_Scalar", bound=np.generic)

# By the number of rows: small data gets many steps, and large data fast ones.
_BATCH_SIZE = Rule({32 * 32: 32, 32 * 512: 512})
# By the number of steps in an epoch.
_EPOCHS = Rule({7: 100, 350: 2})


class NCEClassifier(ClassifierMixin, BaseNCE):
    """Learn ``p(class | x)`` when the classes are too many to sum over in training.

    A row is mapped to a vector, whose product with a class's own vector, plus a bias,
    is that class's log-score. Training sets each row's class against `k` classes drawn
    from `noise`, so its cost does not grow with the number of classes. Predictions are
    exact and normalized. Columns are scaled inside, so their units do not matter.

    Read more in the :ref:`User Guide <classifier>`.

    Parameters
    ----------
    n_components : int, default=128
        The length of the vectors. Without hidden layers, the model is a multinomial
        logistic regression of at most this rank.
    hidden_layer_sizes : tuple of int, default=()
        The widths of ReLU layers between the input and its vector.
    k : int, default=256
        Noise classes for each row, drawn with replacement. More come closer to
        maximum likelihood and take longer.
    noise : {"unigram", "flattened", "uniform"} or object, default="unigram"
        The distribution of the noise classes: a name, or any
        :class:`~sknce.noise.OutcomeNoise`, such as :class:`~sknce.noise.UnigramNoise`.
    objective : str, default="ranking"
        One of "ranking", "binary", "softmax", "importance" and "negative_sampling":
        see :mod:`sknce.objectives`. "binary" needs a model that can normalize itself,
        which may take a hidden layer. "negative_sampling" is left uncorrected, so its
        probabilities are wrong by a factor of the noise.
    max_iter : int or "auto", default="auto"
        The number of epochs. "auto" gives about 700 steps, in 2 to 100 epochs.
    batch_size : int or "auto", default="auto"
        Rows in each step. "auto" is a 32nd of the rows, from 32 to 512.
    learning_rate : float, default=0.01
        AdamW's first step size, which falls linearly to zero over a `fit`.
    alpha : float or "auto", default="auto"
        Weight decay. With "auto", `fit` starts from a guess that is higher for fewer
        classes and rows. It holds back a tenth of the rows (at most 2,048) for the
        first 60% of its steps, and steers the decay until the model is neither
        overconfident nor underconfident about them; then it trains on all rows.
        `partial_fit` and a warm start do not tune the decay: they keep `alpha_`, or
        begin at 0.2.
    dropout : float, default=0.1
        The share of the hidden layers' units that is dropped in training.
    early_stopping : bool, default=False
        Whether `fit` holds out some rows, stops when their log-likelihood no longer
        rises, and keeps the best epoch. Each class keeps a row for training.
    validation_fraction : float, default=0.1
        The share of rows held out. Copies of a row stay together, and so do neighbours
        in a series; see :ref:`held_out_rows`.
    n_iter_no_change : int, default=3
        Stop after this many epochs without a gain of `tol`.
    tol : float, default=1e-4
        The smallest gain that counts, in nats.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's weights, keeping its classes.
        `n_components` and `hidden_layer_sizes` must stay as they were.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starting weights, the order of rows and the noise.
    n_jobs : int, default=None
        The number of threads, BLAS included. None is one, and -1 one on each core.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in order.
    class_count_ : ndarray of shape (n_classes,)
        The summed weight of each class's rows.
    noise_ : object
        The fitted noise. Its `probabilities_` follow `classes_`.
    alpha_ : float
        The weight decay at the end of training.
    n_iter_ : int
        The number of epochs run; each call of `partial_fit` adds one.
    loss_curve_ : list of float
        The mean training loss of each epoch. It is not comparable across objectives.
    validation_scores_ : list of float or None
        The held-out log-likelihood after each epoch. It is None without
        `early_stopping`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had string column names.

    See Also
    --------
    log_likelihood_scorer : Search on log-likelihood instead of accuracy.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sknce import NCEClassifier
    >>> X, y = make_blobs(3000, n_features=10, centers=100, random_state=0)
    >>> model = NCEClassifier(32, k=16, random_state=0).fit(X[:2500], y[:2500])
    >>> model.score(X[2500:], y[2500:]) > 0.95
    True
    >>> model.predict_top(X[2500:], 3).shape
    (500, 3)
    """

    _schema = Schema(
        "NCEClassifier",
        **fields.COLUMNS,
        **fields.HISTORY,
        classes_=fields.array(np.generic, "n_outcomes"),
        class_count_=fields.array(np.float64, "n_outcomes", non_negative=True),
        noise_=NOISE_FIELD,
        alpha_=fields.NUMBER,
        network=fields.part(ClassifierNetwork, d="d", n_outcomes="n_outcomes").at(
            "_network"
        ),
        rng=fields.GENERATOR.at("_rng"),
        started_with=fields.of(dict).at("_started_with"),
    )

    def __init__(
        self,
        n_components: int = 128,
        *,
        hidden_layer_sizes: tuple[int, ...] = (),
        k: int = 256,
        noise: str | OutcomeNoise = "unigram",
        objective: str = "ranking",
        max_iter: int | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float = 0.01,
        alpha: float | str = "auto",
        dropout: float = 0.1,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        tol: float = 1e-4,
        warm_start: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.hidden_layer_sizes = hidden_layer_sizes
        self.k = k
        self.noise = noise
        self.objective = objective
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.dropout = dropout
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Any, y: Any, *, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes: integers, strings, or other values that can be sorted.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the loss and in the counts of the classes.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_params()
        resume = self.warm_start and hasattr(self, "classes_")
        if not resume:
            clear_fitted(self)
        X = self._check_X(X, reset=not resume)
        labels, weights = check_targets(y, sample_weight, X.shape[0])
        if not resume:
            self.classes_ = find_classes(labels, "y")
        fix = "Use warm_start=False to fit afresh."
        targets = index_classes(labels, self.classes_, "raise", fix)
        self._rng = make_rng(self.random_state)
        self.class_count_ = np.bincount(targets, weights, len(self.classes_))
        examples, streams = self._prepare(Examples(X, targets, weights), resume)
        # After a warm start no row is sure to be new, so none can steer the decay.
        self._train(examples, streams, tune_alpha=is_auto(self.alpha) and not resume)
        return self

    @atomic_fit
    def partial_fit(
        self,
        X: Any,
        y: Any,
        *,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on more rows.

        The step size falls slowly from `learning_rate` as steps add up, and the noise
        follows the counts of all rows so far. There is no early stopping. Each call
        copies the model, so with many classes pass thousands of rows at a time.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        classes : array-like of shape (n_classes,), default=None
            All classes that will ever occur. Needed on the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the loss and in the counts of the classes.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_params()
        resume = hasattr(self, "classes_")
        X = self._check_X(X, reset=not resume)
        labels, weights = check_targets(y, sample_weight, X.shape[0])
        self._declare(classes)
        fix = "List all classes in `classes` on the first call to partial_fit."
        targets = index_classes(labels, self.classes_, "raise", fix)
        counts = np.bincount(targets, weights, len(self.classes_))
        if not resume:
            self.loss_curve_: list[float] = []
            self.validation_scores_: list[float] | None = None
        self._rng = copy.deepcopy(self._rng) if resume else make_rng(self.random_state)
        self.class_count_ = self.class_count_ + counts if resume else counts
        examples, streams = self._prepare(Examples(X, targets, weights), resume)
        rate = self.learning_rate / math.sqrt(1 + self._network.n_steps / 100)
        with Workers(self.n_jobs) as workers:
            history = run_epochs(
                self._make_task(examples, streams, workers),
                max_iter=1,
                learning_rate=rate,
                final_rate=1.0,
                verbose=self.verbose,
            )
        self.loss_curve_ = self.loss_curve_ + history.loss_curve
        self.n_iter_ = len(self.loss_curve_)
        return self

    def predict(self, X: Any) -> Labels:
        """Return the likeliest class of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The predicted classes.
        """
        return self.predict_top(X, 1)[:, 0]

    def predict_top(self, X: Any, n: int) -> Labels:
        """Return the `n` likeliest classes of each row, best first.

        Rows and classes are taken in blocks, so it needs little memory.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        n : int
            How many classes to return, at most as many as there are.

        Returns
        -------
        labels : ndarray of shape (n_samples, n)
            The predicted classes.
        """
        check_is_fitted(self)
        if check_int("n", n) > len(self.classes_):
            raise ValueError(
                f"n={n} is more than the number of classes. Use n={len(self.classes_)} "
                "or fewer."
            )
        top = self._predict(X, n, np.intp, lambda h: self._network.output.top(h, n))
        return self.classes_[top]

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the normalized log-probability of every class for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`.
        """
        check_is_fitted(self)
        output = self._network.output
        return self._predict(X, output.n_outcomes, np.float64, output.log_proba)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probability of every class for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`, and each row sums to 1.
        """
        log_proba = self.predict_log_proba(X)
        return np.exp(log_proba, out=log_proba)

    def log_likelihood(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: ArrayLike | None = None,
        unseen: str = "warn",
    ) -> float:
        """Return the mean normalized log-probability of the rows' classes.

        Rows and classes are taken in blocks, so it needs little memory.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the mean.
        unseen : {"warn", "ignore", "raise"}, default="warn"
            The model has no probability for a class outside `classes_`. Such rows are
            left out of the mean, with or without a warning, or are an error.

        Returns
        -------
        log_likelihood : float
            The mean of ``log p(y | x)`` in nats.
        """
        check_is_fitted(self)
        X = self._check_X(X)
        targets, weights = scorable(y, sample_weight, X.shape[0], self.classes_, unseen)
        with Workers(self.n_jobs) as workers:
            return self._mean_log_likelihood(Examples(X, targets, weights), workers)

    def score(self, X: Any, y: Any, *, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy. For the log-likelihood, see `log_likelihood`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes. A row of a class outside `classes_` counts as wrong.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the mean.

        Returns
        -------
        accuracy : float
            The share of rows whose class is predicted.
        """
        predicted = find_labels(self.predict(X), self.classes_)
        labels, weights = check_targets(y, sample_weight, len(predicted))
        right = predicted == find_labels(labels, self.classes_)
        return float(np.average(right, weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_params(self) -> None:
        check_shared_params(self, auto=("max_iter", "batch_size", "alpha"))
        make_objective(self.objective)

    def _check_X(self, X: Any, reset: bool = False) -> Table:
        return check_rows(self, X, reset=reset)

    def _declare(self, classes: ArrayLike | None) -> None:
        """Set the classes on the first call to `partial_fit`, and compare later."""
        if classes is not None:
            declared = find_classes(check_labels(classes, "classes"), "classes")
            if not hasattr(self, "classes_"):
                self.classes_ = declared
            elif not np.array_equal(declared, self.classes_):
                raise ValueError(
                    f"classes={declared!r} is not the same as on the last call to "
                    f"partial_fit, {self.classes_!r}. Call fit to start afresh."
                )
        elif not hasattr(self, "classes_"):
            raise ValueError(
                "classes must be passed on the first call to partial_fit. List every "
                "class that will occur."
            )

    def _prepare(self, examples: Examples, resume: bool) -> tuple[Examples, Streams]:
        """Fit the noise, make a network to train, and return what it trains with."""
        examples = examples.where(examples.weights > 0)
        streams = Streams.from_seed(self._rng)
        if not resume:
            self._started_with = describe_params(self, ["alpha"])
        elif is_auto(self.alpha):  # Only a first fit can tune the decay.
            require_same_params(self, self._started_with)
        self.alpha_: float = or_auto(self.alpha, self.alpha_ if resume else BASE_ALPHA)
        # The noise counts a class without rows as 1. Small weights are scaled up, so
        # that such a class never outweighs one that has rows.
        least = self.class_count_[self.class_count_ > 0].min()
        counts = self.class_count_ / min(1.0, least)
        self.noise_ = fit_discrete_noise(self.noise, counts, self.classes_)
        hidden = check_layer_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        widths = (*hidden, int(self.n_components))
        if resume:
            *layers, n_components = self._network.widths
            require_unchanged(
                {"hidden_layer_sizes": tuple(layers), "n_components": n_components},
                {"hidden_layer_sizes": hidden, "n_components": self.n_components},
            )
        scaler = self._network.scaler if resume else ColumnScaler(examples.X)
        batch = min(self._batch_size(examples), len(examples.targets))
        k = 1 if self.objective == "softmax" else self.k
        check_memory(
            MLP.n_bytes((scaler.width, *widths), batch)
            + OutputLoss.n_bytes(len(counts), widths[-1], k, batch),
            f"Training {len(counts):,} classes with n_components={self.n_components}, "
            f"hidden_layer_sizes={self.hidden_layer_sizes} and k={self.k}",
            "Lower one of them.",
        )
        if resume:
            self._network: ClassifierNetwork = copy.deepcopy(self._network)
            self._network.observe(examples.X)
        else:
            self._network = ClassifierNetwork(scaler, widths, counts, streams.weights)
        return examples, streams

    def _batch_size(self, examples: Examples) -> int:
        return _BATCH_SIZE.count(self.batch_size, len(examples.targets))

    def _make_task(
        self, examples: Examples, streams: Streams, workers: Workers
    ) -> ClassifierTask:
        network = self._network
        objective = make_objective(self.objective)
        return ClassifierTask(
            network,
            OutputLoss(network.output, objective, self.noise_.probabilities_, self.k),
            examples,
            dropout=self.dropout,
            batch_size=self._batch_size(examples),
            alpha=self.alpha_,
            streams=streams,
            workers=workers,
        )

    def _train(self, examples: Examples, streams: Streams, tune_alpha: bool) -> None:
        if self.early_stopping:
            count = math.ceil(self.validation_fraction * len(examples.targets))
            if not (is_held := examples.hold_out(count, streams.hold_out)).any():
                raise ValueError(
                    "early_stopping has no row to hold out, since each class has only "
                    "one. Use early_stopping=False."
                )
            examples, held_out = examples.where(~is_held), examples.where(is_held)
        with Workers(self.n_jobs) as workers:
            task, stopping = self._make_task(examples, streams, workers), None
            if self.early_stopping:
                score = partial(self._mean_log_likelihood, held_out, workers)
                stopping = EarlyStopping.watching(task, score, self)
            n_epochs = _EPOCHS.count(self.max_iter, task.n_steps)
            noise = self.noise_.probabilities_
            history = run_epochs(
                DecayTuner(task, examples, noise, n_epochs) if tune_alpha else task,
                max_iter=n_epochs,
                learning_rate=self.learning_rate,
                stopping=stopping,
                verbose=self.verbose,
            )
        self.alpha_ = task.optimizer.alpha
        self.loss_curve_ = history.loss_curve
        self.validation_scores_ = history.validation_scores
        self.n_iter_ = history.n_iter

    def _mean_log_likelihood(self, examples: Examples, workers: Workers) -> float:
        X, targets, weights = examples.where(examples.weights > 0)
        terms = self._network.log_likelihoods(X, targets, workers)
        return math.fsum(terms * weights) / math.fsum(weights)

    def _predict(
        self,
        X: Any,
        width: int,
        dtype: type[_Scalar],
        function: Callable[[Floats], ArrayLike],
    ) -> NDArray[_Scalar]:
        """Return `width` values for each row, as `function` of its hidden vector."""
        X = self._check_X(X)
        check_memory(
            8 * X.shape[0] * int(width),
            f"A result for {X.shape[0]:,} rows by {width:,} classes",
            "Pass fewer rows at a time, or use predict_top or log_likelihood.",
        )
        result = np.empty((X.shape[0], width), dtype=dtype)

        def fill(hidden: Floats, rows: slice) -> None:
            result[rows] = function(hidden)

        with Workers(self.n_jobs) as workers:
            self._network.map_hidden(fill, X, workers)
        return result
