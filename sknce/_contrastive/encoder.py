"""The contrastive encoder."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseNCE, atomic_fit, clear_fitted
from sknce._contrastive.bound import N_CANDIDATES, bound_terms, margins
from sknce._contrastive.critics import FutureCritic, TowerCritic
from sknce._contrastive.holdout import Holdout
from sknce._contrastive.pairs import (
    AlignedPairs,
    AugmentedPairs,
    FuturePairs,
    Pairs,
    ResampledPairs,
    Sequences,
    augmented,
)
from sknce._contrastive.passes import Training
from sknce._contrastive.sides import FLOATS, check_side, column_names
from sknce._contrastive.task import ContrastTask
from sknce._nn import MLP
from sknce._tables.checking import check_table, check_weights
from sknce._tables.labels import check_one_per_row
from sknce._tables.scaling import ColumnScaler
from sknce._training import EarlyStopping, Workers, blocks, run_epochs
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Indices
from sknce._utils.validation import (
    ParameterError,
    check_flag,
    check_int,
    check_layer_sizes,
    check_option,
    check_real,
    check_shared_params,
    is_auto,
    make_rng,
)

_LOWEST_TEMPERATURE = 1e-12
_FEWEST_TO_HOLD_OUT = 200
_ROWS_AT_ONCE = 512


class InfoNCEEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseNCE):
    """Learn unit vectors that are close for the two sides of a pair.

    A network learns to pick each row's partner from among the `k` other rows of its
    batch, by the cosine of their vectors over a temperature. Columns are scaled
    inside, so their units do not matter.

    Read more in the :ref:`User Guide <contrastive>`.

    Parameters
    ----------
    n_components : int, default=32
        The length of the vectors.
    pairs : {"augment", "y", "future"}, default="augment"
        What makes a pair.

        - "augment": two corruptions of one row, as in SimCLR. y is ignored.
        - "y": row i of X and row i of y, each with its own network, as in CLIP.
        - "future": a summary of the last `context_size` rows of a sequence and each
          of its next `horizon` rows, as in CPC. y is ignored.
    hidden_layer_sizes : tuple of int, default=(256,)
        The widths of the hidden layers.
    k : int, default=255
        The negatives of each row: a batch has ``k + 1`` rows, or all if there are
        fewer. More give finer distinctions and take longer.
    temperature : float or "learn", default="learn"
        Divides the cosines; at least 1e-12. Lower values stress the nearest negatives.
        A learned one is in the end raised to what suits held-out or fully augmented
        pairs, if there are any.
    augment : callable, default=None
        For ``pairs="augment"``: ``augment(X, rng)`` returns changed rows of the same
        shape. It gets a float64 copy of a batch in the input's units, sparse if the
        input is, and a :class:`numpy.random.Generator`. By default, some columns of
        each row are resampled from other rows.
    augment_rate : float, default=0.5
        The share of copies that training passes through a given `augment`. The others
        keep the encoder in touch with the plain rows that it will transform. `score`
        augments all.
    corruption : float, default=0.3
        The share of columns that the default `augment` resamples.
    context_size : int, default=8
        For ``pairs="future"``: the number of rows summarized, the current one included.
    horizon : int, default=2
        For ``pairs="future"``: the number of rows predicted.
    skip_short : bool, default=False
        Whether `fit` and `score` leave out sequences of fewer than ``context_size +
        horizon`` rows. Otherwise these are an error. `transform` takes any length.
    max_iter : int or "auto", default="auto"
        The number of epochs. "auto" gives about 800 steps of 256 pairs or one
        batch (400 with ``pairs="future"``), in 4 to 200 epochs.
    learning_rate : float, default=0.01
        AdamW's first step size, which falls linearly to zero.
    alpha : float, default=0.1
        Weight decay.
    dropout : float, default=0.15
        The share of hidden units that is dropped in training.
    input_dropout : float or "auto", default="auto"
        The share of input cells that is dropped in training, so that no few columns
        suffice to tell rows apart. For rows of 64 values or more, "auto" is 0.5 with a
        given `augment`, 0 with ``pairs="future"``, and otherwise 0.1. For shorter rows
        it falls in proportion.
    early_stopping : bool or "auto", default="auto"
        If True, hold out some pairs, stop when their score no longer rises, and keep
        the best epoch. "auto" also keeps the best epoch but runs all of them. It holds
        out nothing with ``pairs="augment"``, or with fewer than 200 pairs.
    validation_fraction : float, default=0.1
        The share of pairs held out, up to 10,000 pairs.
    n_iter_no_change : int, default=10
        With ``early_stopping=True``, stop after this many epochs without a gain of
        `tol`.
    tol : float, default=1e-4
        The smallest gain that counts, in nats.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's weights and scaling.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starting weights, the batches, the corruptions and `score`.
    n_jobs : int, default=None
        The number of threads, BLAS included. None is one, and -1 one on each core.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    temperature_ : float
        The temperature that `score` uses.
    n_iter_ : int
        The number of epochs run.
    loss_curve_ : list of float
        The mean training loss of each epoch. It is not comparable across `k`.
    validation_scores_ : list of float
        The score of the held-out pairs after each epoch; empty if there are none.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had string column names.

    See Also
    --------
    mutual_information : Measure dependence with the same bound.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sknce import InfoNCEEncoder
    >>> images = load_digits().data
    >>> top, bottom = images[:, :32], images[:, 32:]
    >>> encoder = InfoNCEEncoder(16, pairs="y", max_iter=10, random_state=0)
    >>> encoder.fit(top[:1500], bottom[:1500]).transform(top[1500:]).shape
    (297, 16)
    >>> encoder.score(top[1500:], bottom[1500:]) > 1
    True
    """

    _schema = Schema(
        "InfoNCEEncoder",
        **fields.COLUMNS,
        **fields.HISTORY,
        temperature_=fields.NUMBER,
        seed=fields.count().at("_seed"),
        n_candidates=fields.count("n_candidates").at("_n_candidates"),
        layout=fields.of(dict).at("_layout"),
        critic=fields.part(TowerCritic, FutureCritic).at("_critic"),
        scalers=fields.list_of(fields.part(ColumnScaler)).at("_scalers"),
        y_names=fields.of(list).or_none().optional().at("_y_names"),
    )

    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__transform: ClassVar = {"groups": True}
    __metadata_request__score: ClassVar = {"groups": True}

    def __init__(
        self,
        n_components: int = 32,
        *,
        pairs: str = "augment",
        hidden_layer_sizes: tuple[int, ...] = (256,),
        k: int = 255,
        temperature: float | str = "learn",
        augment: Callable[[Any, np.random.Generator], Any] | None = None,
        augment_rate: float = 0.5,
        corruption: float = 0.3,
        context_size: int = 8,
        horizon: int = 2,
        skip_short: bool = False,
        max_iter: int | str = "auto",
        learning_rate: float = 0.01,
        alpha: float = 0.1,
        dropout: float = 0.15,
        input_dropout: float | str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.pairs = pairs
        self.hidden_layer_sizes = hidden_layer_sizes
        self.k = k
        self.temperature = temperature
        self.augment = augment
        self.augment_rate = augment_rate
        self.corruption = corruption
        self.context_size = context_size
        self.horizon = horizon
        self.skip_short = skip_short
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Fit the encoder.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows; for ``pairs="future"``, in order of time.
        y : array-like or sparse matrix of shape (n_samples, n_outputs), default=None
            For ``pairs="y"``, each row's partner; a vector is one column. Otherwise
            ignored.
        groups : array-like of shape (n_samples,), default=None
            For ``pairs="future"``, the sequence that each row belongs to. By default
            all rows are one sequence. Otherwise ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        layout = self._check_params()
        rng = make_rng(self.random_state)
        if self.warm_start and hasattr(self, "temperature_"):
            if layout != self._layout:
                raise ValueError(
                    f"warm_start cannot go from {self._layout} to {layout}. Set these "
                    "back, or use warm_start=False."
                )
            tables = self._check_tables(X, y)
            self._critic: Any = copy.deepcopy(self._critic)
        else:
            clear_fitted(self)
            self._layout: dict[str, Any] = layout
            tables = self._check_tables(X, y, reset=True)
            self._seed, self._n_candidates = int(rng.integers(2**32)), N_CANDIDATES
            self._scalers = self._fit_scalers(tables, rng)
            self._critic = None
        pairs = self._make_pairs(tables, groups, np.float32)
        self._check_memory(pairs.n_pairs)
        self._critic = self._critic or self._make_critic(rng)
        with Workers(self.n_jobs) as workers:
            self._train(
                pairs, Training(rng, workers, self.dropout, self._input_dropout())
            )
        return self

    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None) -> Any:
        """Fit the encoder, and return the vectors of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like or sparse matrix of shape (n_samples, n_outputs), default=None
            For ``pairs="y"``, each row's partner.
        groups : array-like of shape (n_samples,), default=None
            For ``pairs="future"``, the sequence that each row belongs to.

        Returns
        -------
        vectors : ndarray of shape (n_samples, n_components)
            Rows of length one.
        """
        return self.fit(X, y, groups=groups)._encode_X(X, groups)

    def transform(self, X: Any, *, groups: Any = None) -> Any:
        """Return the vector of each row of X.

        With ``pairs="future"`` it summarizes that row and those before it, never a
        later one. Where a sequence has too few before it, its first row is repeated.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        groups : array-like of shape (n_samples,), default=None
            For ``pairs="future"``, the sequence that each row belongs to.

        Returns
        -------
        vectors : ndarray of shape (n_samples, n_components)
            Rows of length one.
        """
        return self._encode_X(X, groups)

    def transform_y(self, y: Any) -> NDArray[np.float64]:
        """Return the vector of each row of the other side, in the same space.

        Parameters
        ----------
        y : array-like or sparse matrix of shape (n_samples, n_outputs)
            With ``pairs="y"``, rows like the y of `fit`. Otherwise rows like X: with
            "future", each is taken alone, as a candidate for the next row.

        Returns
        -------
        vectors : ndarray of shape (n_samples, n_components)
            Rows of length one.
        """
        check_is_fitted(self)
        y = self._check_y(y) if self._layout["pairs"] == "y" else self._check_X(y)
        scale, encode = self._scalers[-1].transform, self._critic.encode_right
        return self._encode(y.shape[0], lambda rows: encode(scale(y[rows])))

    def similarity(self, X: Any, y: Any, *, groups: Any = None) -> NDArray[np.float64]:
        """Return the cosine between each row of X and each row of y.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples_X, n_features)
            Rows for `transform`.
        y : array-like or sparse matrix of shape (n_samples_y, n_outputs)
            Rows for `transform_y`.
        groups : array-like of shape (n_samples_X,), default=None
            For ``pairs="future"``, the sequence that each row of X belongs to.

        Returns
        -------
        cosines : ndarray of shape (n_samples_X, n_samples_y)
            Higher for likelier partners.
        """
        left, right = self._encode_X(X, groups), self.transform_y(y)
        check_memory(
            8 * len(left) * len(right),
            f"The cosines of {len(left):,} rows by {len(right):,}",
            "Pass fewer rows at a time, or search among the vectors of transform_y.",
        )
        cosines = np.empty((len(left), len(right)))
        with Workers(self.n_jobs) as workers:
            workers.map(
                lambda rows: np.matmul(left[rows], right.T, out=cosines[rows]),
                blocks(len(left), _ROWS_AT_ONCE),
            )
        return cosines

    def score(
        self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the InfoNCE bound, log N minus the loss, with N = 128 whatever `k` is.

        On new rows it is a lower bound on the information that the two sides of a pair
        share: 0 for guessing, and at most log N = 4.85. With fewer than 128 pairs, N is
        their number. Candidates and corruptions are drawn from a seed stored by `fit`,
        so the score is the same on every call, but depends on the order of the rows.

        Scores compare only for the same pairs: a search over `augment`, `corruption`
        or `horizon` would pick the easiest task, not the best vectors.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like or sparse matrix of shape (n_samples, n_outputs), default=None
            For ``pairs="y"``, each row's partner.
        groups : array-like of shape (n_samples,), default=None
            For ``pairs="future"``, the sequence that each row belongs to.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight in the mean of each row's pair. Candidates are not weighted.

        Returns
        -------
        bound : float
            In nats. Higher is better.
        """
        check_is_fitted(self)
        tables = self._check_tables(X, y)
        weights = check_weights(sample_weight, tables[0].shape[0])
        pairs = self._make_pairs(tables, groups, np.float64)
        rng = np.random.default_rng(self._seed)
        order = rng.permutation(pairs.n_pairs)
        if weights is not None:
            rows = pairs.last_rows(order) if isinstance(pairs, FuturePairs) else order
            weights = check_weights(weights[rows], len(rows))
        with Workers():
            parts = margins(self._critic, pairs, order, self._n_candidates, rng)
            terms = [bound_terms(part, 1 / self.temperature_) for part in parts]
        return float(np.average(np.concatenate(terms), weights=weights))

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        return self._layout["n_components"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = tags.target_tags.multi_output = self.pairs == "y"
        return tags

    def _check_params(self) -> dict[str, Any]:
        """Check all parameters, and return those that shape the networks."""
        check_shared_params(self, auto=("max_iter", "early_stopping"))
        check_real("corruption", self.corruption, 0, 1, "left")
        check_real("augment_rate", self.augment_rate, 0, 1, "right")
        if not is_auto(self.input_dropout):
            check_real("input_dropout", self.input_dropout, 0, 1, "left")
        check_flag("skip_short", self.skip_short)
        if isinstance(self.temperature, str):
            if self.temperature != "learn":
                raise ParameterError(
                    f"temperature={self.temperature!r} is not known. Use 'learn', or a "
                    "positive number such as 0.1."
                )
        else:
            check_real("temperature", self.temperature, _LOWEST_TEMPERATURE)
        if self.augment is not None and not callable(self.augment):
            raise ParameterError(
                f"augment must be a function of (X, rng), got {self.augment!r}. Use "
                "None to resample columns."
            )
        hidden = check_layer_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        layout = {
            "pairs": check_option("pairs", self.pairs, ("augment", "y", "future")),
            "n_components": int(self.n_components),
            "hidden_layer_sizes": hidden,
        }
        window = {
            "context_size": check_int("context_size", self.context_size),
            "horizon": check_int("horizon", self.horizon),
        }
        return layout | window if self.pairs == "future" else layout

    def _check_X(self, X: Any, reset: bool = False) -> Any:
        return check_table(self, X, reset=reset, dtype=FLOATS, accept_sparse=True)

    def _check_y(self, y: Any, reset: bool = False) -> Any:
        if y is None:
            raise ValueError(
                "pairs='y' requires y to be passed, but the target y is None. Give "
                "each row's partner as y, or use pairs='augment'."
            )
        table, names = check_side(y, "y"), column_names(y)
        if reset:
            self._y_names = names
        elif table.shape[1] != (expected := len(self._scalers[-1].mean)):
            raise ValueError(
                f"y has {table.shape[1]} features, but the y given to fit had "
                f"{expected}. Pass rows with the same columns."
            )
        elif names and self._y_names and names != self._y_names:
            raise ValueError(
                f"The feature names of y are {names}. They should match those passed "
                f"to fit, in the same order: {self._y_names}."
            )
        return table

    def _check_tables(self, X: Any, y: Any, reset: bool = False) -> list[Any]:
        """Return X and, if pairs are made with it, y."""
        tables = [self._check_X(X, reset)]
        if self._layout["pairs"] == "y":
            tables.append(self._check_y(y, reset))
            check_one_per_row(tables[0].shape[0], tables[1].shape[0])
        return tables

    def _fit_scalers(
        self, tables: list[Any], rng: np.random.Generator
    ) -> list[ColumnScaler]:
        scalers = [ColumnScaler(table) for table in tables]
        if self.pairs == "augment" and self.augment is not None:
            # A column that hardly varies, like an image's edge, may once augmented.
            order = rng.permutation(tables[0].shape[0])
            for rows in blocks(len(order), _ROWS_AT_ONCE):
                scalers[0].update(augmented(self.augment, tables[0][order[rows]], rng))
        return scalers

    def _make_pairs(self, tables: list[Any], groups: Any, dtype: type) -> Pairs:
        layout, scalers = self._layout, self._scalers
        if layout["pairs"] == "augment" and self.augment is not None:
            return AugmentedPairs(tables[0], self.augment, scalers[0], dtype)
        scaled = [s.transform(t, dtype) for s, t in zip(scalers, tables, strict=True)]
        if layout["pairs"] == "augment":
            return ResampledPairs(scaled[0], self.corruption)
        if layout["pairs"] == "y":
            return AlignedPairs(*scaled)
        window = layout["context_size"], layout["horizon"]
        return FuturePairs(scaled[0], groups, *window, self.skip_short)

    @property
    def _widths(self) -> tuple[int, ...]:
        return (*self._layout["hidden_layer_sizes"], self._layout["n_components"])

    def _check_memory(self, n_pairs: int) -> None:
        n_rows = min(max(int(self.k) + 1, 256), n_pairs)
        context, horizon = (self._layout.get(n, 1) for n in ("context_size", "horizon"))
        shapes = [(scaler.width, *self._widths) for scaler in self._scalers]
        if self.pairs == "future":
            shapes.append(((context + horizon) * self._widths[-1], *self._widths))
        check_memory(
            sum(MLP.n_bytes(sizes, n_rows * (context + horizon)) for sizes in shapes),
            f"Training with n_components={self.n_components}, "
            f"hidden_layer_sizes={self.hidden_layer_sizes} and k={self.k}",
            "Lower one of them.",
        )

    def _make_critic(self, rng: np.random.Generator) -> TowerCritic | FutureCritic:
        if self.pairs != "future":
            return TowerCritic(self._scalers, self._widths, rng)
        window = self._layout["context_size"], self._layout["horizon"]
        return FutureCritic(self._scalers[0], self._widths, *window, rng)

    def _input_dropout(self) -> float:
        if not is_auto(self.input_dropout):
            return float(self.input_dropout)
        most = {"augment": 0.1 if self.augment is None else 0.5, "y": 0.1, "future": 0}
        row_size = min(scaler.row_size for scaler in self._scalers)
        return most[self.pairs] * min(row_size / 64, 1)

    def _train(self, pairs: Pairs, run: Training) -> None:
        if pairs.n_pairs < 2:
            raise ValueError(
                "X gives only 1 sample of a pair, which has nothing to be contrasted "
                "with. Use more rows."
            )
        critic = self._critic
        members: Indices = np.arange(pairs.n_pairs)
        learn = isinstance(self.temperature, str)
        if not learn:
            critic.log_scale.value[0] = -math.log(float(self.temperature))
        only_guard = is_auto(self.early_stopping)
        holdout = stopping = None
        if (
            self.pairs != "augment" and pairs.n_pairs >= _FEWEST_TO_HOLD_OUT
            if only_guard
            else self.early_stopping
        ):
            fraction = self.validation_fraction
            holdout = Holdout(
                critic, pairs, members, fraction, self._seed, learn_scale=learn
            )
            members = holdout.training
        training_pairs = pairs
        if isinstance(pairs, AugmentedPairs):
            training_pairs = replace(pairs, rate=self.augment_rate)
        task = ContrastTask(
            critic,
            training_pairs,
            members,
            k=self.k,
            learn_scale=learn,
            alpha=self.alpha,
            run=run,
        )
        n_steps = 400 if self.pairs == "future" else 800
        n_epochs = task.n_epochs(self.max_iter, n_steps, most=200)
        if holdout is not None:
            patience = n_epochs if only_guard else self.n_iter_no_change
            stopping = EarlyStopping(
                holdout.score,
                task.snapshot,
                task.restore,
                patience,
                self.tol,
                warn=not only_guard,
            )
        history = run_epochs(
            task,
            max_iter=n_epochs,
            learning_rate=self.learning_rate,
            stopping=stopping,
            verbose=self.verbose,
        )
        if holdout is None and training_pairs is not pairs and len(members) >= 4:
            # The pairs that `score` makes are harder than those of training.
            holdout = Holdout(critic, pairs, members, 1, self._seed, learn_scale=learn)
        scale = holdout.scale() if holdout else math.exp(critic.log_scale.value[0])
        self.temperature_ = 1 / scale if learn else float(self.temperature)
        self.loss_curve_ = history.loss_curve
        self.validation_scores_ = history.validation_scores
        self.n_iter_ = history.n_iter

    def _encode_X(self, X: Any, groups: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        X = self._check_X(X)
        n, scale, encode = (
            X.shape[0],
            self._scalers[0].transform,
            self._critic.encode_left,
        )
        if self._layout["pairs"] != "future":
            return self._encode(n, lambda rows: encode(scale(X[rows])))
        sequences, size = Sequences(n, groups), self._layout["context_size"]
        positions = np.argsort(sequences.rows)
        return self._encode(
            n,
            lambda rows: encode(
                scale(X[sequences.past(positions[rows], size).ravel()])
            ),
        )

    def _encode(self, n_rows: int, encode: Callable[..., Any]) -> NDArray[np.float64]:
        """Return the vectors that `encode` gives for each block of rows."""
        with Workers(self.n_jobs) as workers:
            return np.vstack(workers.map(encode, blocks(n_rows, _ROWS_AT_ONCE)))

    def _check_state(self, check: fields.Check) -> None:
        critic, scalers, pairs = self._critic, self._scalers, self._layout.get("pairs")
        check.require(pairs in ("augment", "y", "future"), "layout", "of known pairs")
        check.type("critic", critic, FutureCritic if pairs == "future" else TowerCritic)
        check.require(pairs != "y" or hasattr(self, "_y_names"), "y_names", "present")
        towers = [critic.tower] if pairs == "future" else critic.towers
        n_sides = 1 + (pairs == "y")
        check.require(len(scalers) == len(towers) == n_sides, "scalers", "one a side")
        check.shape("scalers", scalers[0].mean.shape, "d")
        for scaler, tower in zip(scalers, towers, strict=True):
            scaler.check_feeds(check, "critic", tower.input_form)
        *hidden, width = (len(bias.value) for bias in towers[0].biases)
        layout = {
            "pairs": pairs,
            "n_components": width,
            "hidden_layer_sizes": tuple(hidden),
        }
        if pairs == "future":
            layout.update(
                context_size=critic.context_size, horizon=len(critic.heads) + 1
            )
        check.require(self._layout == layout, "layout", str(layout))
