"""The contrastive encoder."""

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseNCE, atomic_fit, clear_fitted
from sknce._contrastive.bound import N_CANDIDATES, bound_terms, margins
from sknce._contrastive.critics import FutureCritic, TowerCritic
from sknce._contrastive.holdout import MOST_HELD_OUT, Judge, split_pairs
from sknce._contrastive.pairs import KINDS, Augment, Options, Pairs, kind_of_pairs
from sknce._contrastive.passes import Training
from sknce._contrastive.sides import check_side, column_names
from sknce._contrastive.task import ContrastTask
from sknce._tables.checking import check_weights
from sknce._tables.labels import check_one_per_row
from sknce._tables.scaling import ColumnScaler, check_rows
from sknce._training import (
    EarlyStopping,
    History,
    Streams,
    Workers,
    blocks,
    or_auto,
    require_unchanged,
    run_epochs,
    some_rows,
)
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema, State
from sknce._utils.typing import Floats, Indices, Rng, Seed, Table
from sknce._utils.validation import (
    ParameterError,
    check_flag,
    check_int,
    check_layer_sizes,
    check_option,
    check_real,
    check_shared_params,
    is_auto,
)

_LOWEST_TEMPERATURE = 1e-12
_FEWEST_TO_HOLD_OUT = 200
# Where no pairs are held out, this share decides whether the sides share a network.
_TRIAL_FRACTION, _FEWEST_FOR_A_TRIAL = 0.25, 20
_ROWS_AT_ONCE = 512


class _Trained(NamedTuple):
    pairs: Pairs
    critic: TowerCritic | FutureCritic
    temperature: float
    history: History

    def best_score(self) -> float:
        return max(self.history.validation_scores or [-math.inf])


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
        - "y": row i of X and row i of y, as in CLIP.
        - "future": a summary of the last `context_size` rows of a sequence and each
          of its next `horizon` rows, as in CPC. y is ignored.
    share_network : bool or "auto", default="auto"
        For ``pairs="y"``: whether one network encodes both sides, which must then have
        the same columns. That suits two views of one kind, such as a question and its
        paraphrase. If the columns are the same in number and in any names, "auto"
        trains both ways and keeps the one that scores held-out pairs better, which
        takes two or three times as long.
    hidden_layer_sizes : tuple of int, default=(256,)
        The widths of the hidden layers.
    k : int, default=255
        The negatives of each row: a batch has ``k + 1`` rows, or all if there are
        fewer. More give finer distinctions and take longer.
    temperature : float or "learn", default="learn"
        Divides the cosines; at least 1e-12. Lower values stress the nearest negatives.
        After training, a learned temperature is raised to the value that suits the
        held-out pairs or, with a given `augment`, fully augmented pairs.
    augment : callable, default=None
        For ``pairs="augment"``: ``augment(X, rng)`` returns changed rows of the same
        shape. It gets a float64 copy of a batch in the input's units, sparse if the
        input is, and a :class:`numpy.random.Generator`. By default, some columns of
        each row are resampled from other rows.
    augment_rate : float, default=0.5
        The share of copies that training passes through a given `augment`. The others
        stay unchanged, so that the encoder also learns the plain rows that it will
        transform. `score` augments all copies.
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
        The share of pairs held out, up to 10,000 pairs. Copies of a pair stay together,
        and so do neighbours in a series; see :ref:`held_out_rows`.
    n_iter_no_change : int, default=10
        With ``early_stopping=True``, stop after this many epochs without a gain of
        `tol`.
    tol : float, default=1e-4
        The smallest gain that counts, in nats.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's weights and scaling. `pairs` and the
        parameters that set the sizes of the networks must stay as they were.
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
    shared_network_ : bool
        Whether one network encodes the rows of both sides.
    n_iter_ : int
        The number of epochs run.
    loss_curve_ : list of float
        The mean training loss of each epoch. It is not comparable across `k`.
    validation_scores_ : list of float or None
        The score of the held-out pairs after each epoch. It is None if no pairs are
        held out.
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
        share_network: bool | str = "auto",
        hidden_layer_sizes: tuple[int, ...] = (256,),
        k: int = 255,
        temperature: float | str = "learn",
        augment: Augment | None = None,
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
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.pairs = pairs
        self.share_network = share_network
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
    def fit(self, X: Any, y: Any = None, *, groups: ArrayLike | None = None) -> Self:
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
        streams = Streams.from_seed(self.random_state)
        if resume := self.warm_start and hasattr(self, "temperature_"):
            require_unchanged(self._layout, layout)
            if self._kind.n_sides == 2 and not is_auto(self.share_network):
                fitted, wanted = self.shared_network_, self.share_network
                require_unchanged({"share_network": fitted}, {"share_network": wanted})
        else:
            clear_fitted(self)
            self._layout: State = layout
            self._seed = int(streams.hold_out.integers(2**32))
            self._n_candidates = N_CANDIDATES
        tables = self._check_tables(X, y, reset=not resume)
        if resume:
            ways = [self._make_pairs(tables, groups, np.float32)]
        else:
            ways = self._new_pairs(tables, groups, streams.jitter)
        split = self._split(ways[0])
        if len(ways) > 1 and not len(split[1]):
            trial = self._hold_out(ways[0], _TRIAL_FRACTION)
            ways = [self._train_best(ways, trial, streams).pairs]
        best = self._train_best(ways, split, streams)
        self._scalers: list[ColumnScaler] = list(best.pairs.scalers)
        self._critic: TowerCritic | FutureCritic = best.critic
        self.temperature_ = best.temperature
        self.loss_curve_ = best.history.loss_curve
        self.validation_scores_ = best.history.validation_scores
        self.n_iter_ = best.history.n_iter
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, groups: ArrayLike | None = None
    ) -> Floats:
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

    def transform(self, X: Any, *, groups: ArrayLike | None = None) -> Floats:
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
        y = self._check_y(y) if self._kind.n_sides == 2 else self._check_X(y)
        scale, encode = self._scalers[-1].transform, self._critic.encode_right
        return self._encode(y.shape[0], lambda rows: encode(scale(y[rows])))

    def similarity(
        self, X: Any, y: Any, *, groups: ArrayLike | None = None
    ) -> NDArray[np.float64]:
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
        self,
        X: Any,
        y: Any = None,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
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
        order = rng.permutation(len(pairs))
        if weights is not None:
            weights = check_weights(weights[pairs.rows[order]], len(order))
        with Workers():
            parts = margins(self._critic, pairs, order, self._n_candidates, rng)
            terms = [bound_terms(part, 1 / self.temperature_) for part in parts]
        return float(np.average(np.concatenate(terms), weights=weights))

    @property
    def shared_network_(self) -> bool:
        """Whether one network encodes the rows of both sides."""
        check_is_fitted(self)
        return len(self._critic.towers) == 1

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        return self._layout["n_components"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = tags.target_tags.multi_output = self.pairs == "y"
        return tags

    def _check_params(self) -> State:
        """Check all parameters, and return those that shape the networks."""
        check_shared_params(self, auto=("max_iter", "early_stopping"))
        check_real("corruption", self.corruption, 0, 1, "left")
        check_real("augment_rate", self.augment_rate, 0, 1, "right")
        if not is_auto(self.input_dropout):
            check_real("input_dropout", self.input_dropout, 0, 1, "left")
        check_flag("skip_short", self.skip_short)
        if not is_auto(self.share_network):
            check_flag("share_network", self.share_network)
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
            "pairs": check_option("pairs", self.pairs, KINDS),
            "n_components": int(self.n_components),
            "hidden_layer_sizes": hidden,
        }
        window = {
            "context_size": check_int("context_size", self.context_size),
            "horizon": check_int("horizon", self.horizon),
        }
        return layout | {name: window[name] for name in KINDS[self.pairs].shaping}

    def _check_X(self, X: Any, reset: bool = False) -> Table:
        return check_rows(self, X, reset=reset)

    def _check_y(self, y: Any, reset: bool = False) -> Table:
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

    def _check_tables(self, X: Any, y: Any, reset: bool = False) -> list[Table]:
        """Return X and, if pairs are made with it, y."""
        tables = [self._check_X(X, reset)]
        if self._kind.n_sides == 2:
            tables.append(self._check_y(y, reset))
            check_one_per_row(tables[0].shape[0], tables[1].shape[0])
        return tables

    @property
    def _kind(self) -> type[Pairs]:
        return kind_of_pairs(self._layout["pairs"], self.augment)

    def _make_pairs(
        self,
        tables: list[Table],
        groups: ArrayLike | None,
        dtype: DTypeLike,
        scalers: list[ColumnScaler] | None = None,
        share_network: bool = False,
    ) -> Pairs:
        window = {name: self._layout[name] for name in self._kind.shaping}
        options = Options(
            self.augment,
            self.corruption,
            skip_short=self.skip_short,
            share_network=share_network,
            **window,
        )
        return self._kind(tables, scalers or self._scalers, dtype, options, groups)

    def _new_pairs(
        self, tables: list[Table], groups: ArrayLike | None, rng: Rng
    ) -> list[Pairs]:
        """Return pairs with new scalers, for each value of `_ways_to_share`."""
        ways = []
        for share in self._ways_to_share(tables):
            if share:
                scalers = ColumnScaler.for_one_network(*tables)
            else:
                scalers = [ColumnScaler(table) for table in tables]
            ways.append(self._make_pairs(tables, groups, np.float32, scalers, share))
            ways[-1].widen_scalers(rng)
        return ways

    def _ways_to_share(self, tables: list[Table]) -> list[bool]:
        """Return the values of `share_network` that are to be tried."""
        if len(tables) == 1 or not self.share_network:
            return [False]
        (n_pairs, n_left), (_, n_right) = (table.shape for table in tables)
        names = list(getattr(self, "feature_names_in_", []))
        if is_auto(self.share_network):
            is_alike = not (names and self._y_names) or names == self._y_names
            can_try = n_left == n_right and is_alike and n_pairs >= _FEWEST_FOR_A_TRIAL
            return [False, True] if can_try else [False]
        if n_left != n_right:
            raise ValueError(
                f"share_network=True needs the same columns on both sides, but X has "
                f"{n_left} and y has {n_right}. Use share_network=False."
            )
        return [True]

    def _split(self, pairs: Pairs) -> tuple[Indices, Indices]:
        """Return the pairs to train on and those to hold out, which may be none."""
        n, members = len(pairs), np.arange(len(pairs))
        if n < 2:
            raise ValueError(
                "X gives only 1 sample of a pair, which has nothing to be contrasted "
                "with. Use more rows."
            )
        automatic = pairs.auto_holds_out and n >= _FEWEST_TO_HOLD_OUT
        if not or_auto(self.early_stopping, automatic):
            return members, members[:0]
        if n < 4:
            raise ValueError(
                f"early_stopping needs 2 pairs to train on and 2 to hold out, and "
                f"there are {n}. Use early_stopping=False."
            )
        return self._hold_out(pairs, self.validation_fraction)

    def _hold_out(self, pairs: Pairs, share: float) -> tuple[Indices, Indices]:
        count = min(math.ceil(share * len(pairs)), MOST_HELD_OUT)
        # The stored seed holds out the same pairs again after a warm start.
        rng = np.random.default_rng(self._seed)
        return split_pairs(np.arange(len(pairs)), pairs.relatives(), count, rng)

    def _make_critic(self, pairs: Pairs, rng: Rng) -> TowerCritic | FutureCritic:
        """Return a copy of a warm start's critic, or a new one if there is none."""
        widths = (*self._layout["hidden_layer_sizes"], self._layout["n_components"])
        check_memory(
            pairs.n_bytes(widths, min(max(int(self.k) + 1, 256), len(pairs))),
            f"Training with n_components={self.n_components}, "
            f"hidden_layer_sizes={self.hidden_layer_sizes} and k={self.k}",
            "Lower one of them.",
        )
        if hasattr(self, "temperature_"):
            return copy.deepcopy(self._critic)
        return pairs.make_critic(widths, rng)

    def _train_best(
        self, ways: list[Pairs], split: tuple[Indices, Indices], streams: Streams
    ) -> _Trained:
        """Train on each of `ways` from the same random numbers, and return the best."""
        with Workers(self.n_jobs) as workers:
            fits = (
                self._train(x, split, copy.deepcopy(streams), workers) for x in ways
            )
            return max(fits, key=_Trained.best_score)

    def _train(
        self,
        pairs: Pairs,
        split: tuple[Indices, Indices],
        streams: Streams,
        workers: Workers,
    ) -> _Trained:
        critic = self._make_critic(pairs, streams.weights)
        learn = isinstance(self.temperature, str)
        if not learn:
            critic.log_scale.value[0] = -math.log(float(self.temperature))
        members, held_out = split
        fullness = min(1, *(scaler.row_size / 64 for scaler in pairs.scalers))
        input_dropout = or_auto(self.input_dropout, pairs.auto_input_dropout * fullness)
        task = ContrastTask(
            critic,
            pairs.for_training(self.augment_rate),
            members,
            k=self.k,
            learn_scale=learn,
            alpha=self.alpha,
            streams=streams,
            run=Training(streams.draws, workers, self.dropout, input_dropout),
        )
        n_epochs = task.n_epochs(self.max_iter, pairs.auto_steps, most=200)
        judge, stopping = Judge(critic, pairs, held_out, self._seed, learn), None
        if len(held_out):
            stopping = EarlyStopping.watching(task, judge.score, self)
            if not or_auto(self.early_stopping, False):  # Keeps the best of all epochs.
                stopping.n_iter_no_change, stopping.warn = n_epochs, False
        elif task.pairs is not pairs:
            # Training saw easier pairs than `score` makes, so its temperature is low.
            some = some_rows(len(pairs), MOST_HELD_OUT, streams.hold_out)
            judge.members = streams.hold_out.permutation(some)
        history = run_epochs(
            task,
            max_iter=n_epochs,
            learning_rate=self.learning_rate,
            stopping=stopping,
            verbose=self.verbose,
        )
        temperature = 1 / judge.scale() if learn else float(self.temperature)
        return _Trained(pairs, critic, temperature, history)

    def _encode_X(self, X: Any, groups: ArrayLike | None) -> NDArray[np.float64]:
        check_is_fitted(self)
        X = self._check_X(X)
        read = self._make_pairs([X], groups, np.float64).left_rows()
        scale, encode = self._scalers[0].transform, self._critic.encode_left
        return self._encode(X.shape[0], lambda rows: encode(scale(X[read(rows)])))

    def _encode(self, n_rows: int, encode: Callable[[slice], Floats]) -> Floats:
        """Return the vectors that `encode` gives for each block of rows."""
        with Workers(self.n_jobs) as workers:
            return np.vstack(workers.map(encode, blocks(n_rows, _ROWS_AT_ONCE)))

    def _check_state(self, check: fields.Check) -> None:
        critic, scalers, name = self._critic, self._scalers, self._layout.get("pairs")
        check.require(name in list(KINDS), "layout", "of known pairs")
        kind, towers = self._kind, critic.towers
        check.type("critic", critic, kind.critic_class)
        check.require(len(scalers) == kind.n_sides, "scalers", "1 a side")
        check.require(len(towers) in (1, kind.n_sides), "critic", "of 1 tower a side")
        check.require(len(scalers) == 1 or hasattr(self, "_y_names"), "y_names", "set")
        check.shape("scalers", scalers[0].mean.shape, "d")
        for scaler, tower in (scalers[0], towers[0]), (scalers[-1], towers[-1]):
            scaler.check_feeds(check, "critic", tower.input_form)
        *hidden, width = (len(bias.value) for bias in towers[0].biases)
        layout = {
            "pairs": name,
            "n_components": width,
            "hidden_layer_sizes": tuple(hidden),
            **{option: getattr(critic, option) for option in kind.shaping},
        }
        check.require(self._layout == layout, "layout", str(layout))
