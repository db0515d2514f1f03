"""The imputer."""

from copy import deepcopy
from typing import Any, Self, cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sknce._base import atomic_fit
from sknce._imputation.filling import Filler
from sknce._imputation.training import score_cells, train_imputer
from sknce._table_model.network import TableNetwork
from sknce._table_model.parts import Parts
from sknce._table_model.predictors import BaseTablePredictor, Trainer
from sknce._tables.checking import check_columns
from sknce._tables.inference import ColumnTypes, Reading, infer_space
from sknce._tables.reading import RawTable, as_frame
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.compat import output_library
from sknce._utils.stored import Schema
from sknce._utils.typing import Mask, Seed
from sknce._utils.validation import check_flag, make_rng
from sknce.noise.base import weighted_rows

# A row takes about a number for each level of each part, and these many more.
_NUMBERS_AT_ONCE, _NUMBERS_PER_PART = 2**21, 30


class NCEImputer(OneToOneFeatureMixin, TransformerMixin, BaseTablePredictor):
    """Fills in the missing cells of any table, from the other cells of their rows.

    Networks are trained by NCE to predict cells that are hidden from them at random,
    so the training rows may have gaps, and any column can be filled. Observed cells
    and dtypes come through unchanged, and filled cells keep the table's walls and
    rules. See :ref:`imputation`.

    Parameters
    ----------
    sample_posterior : bool, default=False
        If False, a number gets its conditional mean, and a categorical cell its
        likeliest level. If True, each row's gaps get a joint draw, which differs from
        call to call, for multiple imputation.
    add_indicator : bool, default=False
        Whether to add, for each column that had gaps in training, a column that tells
        where it was missing.
    noise : {"auto", "mixture", "gaussian", "uniform"} or object, default="auto"
        The noise q. ``"auto"`` is each network's own distribution, held fixed. Any
        other is as for :class:`NCEDensityEstimator`, and draws each cell on its own.
    k : int, default=4
        Noise samples for each hidden cell. With the default noise, every ``k`` is
        nearly maximum likelihood, at the same cost.
    objective : {"binary", "ranking", "importance"}, default="binary"
        The loss; see :mod:`sknce.objectives`. Only ``"binary"`` learns log Z.
    column_types : str or mapping, default="auto"
        The columns' types, as for :class:`NCEDensityEstimator`.
    point_masses : bool, default=True
        Whether a value that far more rows share than its neighbours gets a probability
        of its own.
    rules : bool, default=True
        Whether to look for rules among the columns, such as ``total = net + shipping``,
        and for walls, such as zero under an amount.
    min_frequency : int, default=5
        In a plain text column of over 50 levels, those with fewer rows are pooled. They
        are not stored, and are filled in as made-up names.
    n_networks : int or "auto", default="auto"
        The number of networks: ``"auto"`` falls from 4 to 2 with the number of rows.
    n_units : int or "auto", default="auto"
        The width of their layers: ``"auto"`` grows from 48 to 128.
    n_blocks : int, default=2
        The number of residual blocks, each of two layers.
    n_bumps : int, default=4
        The number of logistic curves, at most 32, whose sum is a number's density.
    dropout : float, default=0.1
        The share of a block's inner units that each training row goes without.
    max_iter : int or "auto", default="auto"
        The number of epochs: ``"auto"`` is 100, falling to 2 on long tables.
    alpha : float or "auto", default="auto"
        The weight decay: ``"auto"`` is 0.05.
    learning_rate : float or "auto", default="auto"
        The starting rate, which falls linearly to zero: ``"auto"`` is 0.01.
    batch_size : int or "auto", default="auto"
        The rows in each step: ``"auto"`` is 32 to 512.
    early_stopping : bool, default=True
        Whether each network holds some rows out, which choose its best epoch.
    validation_fraction : float, default=0.1
        The share of rows that each network holds out, up to 2,000 of them.
    n_iter_no_change : int, default=30
        Stop after this many epochs that are clearly worse than the best.
    tol : float, default=1e-5
        The gain in nats that an epoch needs to count as better.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted networks.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the fit, and of the draws that follow it.
    n_jobs : int, default=None
        The number of threads, which changes no result. None is one, and -1 is all.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    column_types_ : dict
        Each column's type, by its name or its position.
    rules_ : list of str
        The rules that were found among the columns.
    log_partition_ : float
        The log Z that the networks have learned, summed over a row's cells.
    n_iter_ : int
        The number of epochs run.
    loss_curve_ : list of float
        For each, the negative log-likelihood of a row's hidden cells, on the scales
        that make the columns about normal.
    validation_scores_ : list of float or None
        Likewise the held-out log-likelihood.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce import NCEImputer
    >>> X = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 2], [0, 0.2]]
    >>> imputer = NCEImputer(n_units=16, random_state=0).fit(X)
    >>> imputer.transform([[1.0, np.nan], [np.nan, -2.0]]).round()
    array([[ 1.,  2.],
           [-1., -2.]])
    """

    _schema = Schema(
        "NCEImputer",
        networks=fields.list_of(fields.part(TableNetwork, d="d")).at("_networks"),
        rules_=fields.list_of(fields.of(str)),
        generator=fields.GENERATOR.at("_generator"),
    )

    _networks: list[TableNetwork]

    def __init__(
        self,
        *,
        sample_posterior: bool = False,
        add_indicator: bool = False,
        noise: Any = "auto",
        k: int = 4,
        objective: str = "binary",
        column_types: ColumnTypes = "auto",
        point_masses: bool = True,
        rules: bool = True,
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
        n_iter_no_change: int = 30,
        tol: float = 1e-5,
        warm_start: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.sample_posterior = sample_posterior
        self.add_indicator = add_indicator
        self.noise = noise
        self.k = k
        self.objective = objective
        self.column_types = column_types
        self.point_masses = point_masses
        self.rules = rules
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
        self, X: ArrayLike, y: object = None, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train the networks.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Rows in which NaN, None or NA marks a missing cell.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, whose scale does not matter.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        settings = self._check_params()
        check_flag("sample_posterior", self.sample_posterior)
        check_flag("add_indicator", self.add_indicator)
        table, streams, goes_on = self._start(X)
        used, weights = self._weigh(table, sample_weight)
        if not goes_on:
            given = self.point_masses, self.rules, self.min_frequency
            reading = Reading(self.column_types, None, *given)
            self._space = infer_space(table.take(used), reading)
        rows = self._space.read(table)[used]
        del table  # A long table would otherwise be in memory once more.
        with Workers(self.n_jobs) as workers:
            if networks := deepcopy(self._networks) if goes_on else []:
                parts = networks[0].parts
            else:
                parts = Parts(self._space, rows, weights, self.point_masses)
            trainer = Trainer(settings, streams, workers)
            networks, history = train_imputer(parts, networks, rows, weights, trainer)
        self._networks, self._space = networks, parts.space
        self._generator = make_rng(streams.partition)
        self.rules_ = [str(rule) for rule in self._space.rules if str(rule)]
        self._record(history, networks)
        return self

    def _blocks(self, n_rows: int) -> list[slice]:
        margins = self._networks[0].parts.margins
        size = _NUMBERS_AT_ONCE // sum(x.n_levels + _NUMBERS_PER_PART for x in margins)
        return blocks(n_rows, int(np.clip(size, 32, 4096)))

    def transform(self, X: ArrayLike) -> Any:
        """Fill in the missing cells.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Rows in which NaN, None or NA marks a missing cell.

        Returns
        -------
        X_filled : ndarray or data frame of shape (n_samples, n_features_out)
            A copy of `X` with no cell missing, followed by any indicators. Unless
            ``set_output`` says otherwise, it is the same kind of container. A mean is
            rounded if its dtype holds integers, or if a rule ties it to other cells.
        """
        check_is_fitted(self)
        table = self._space.read(raw := RawTable.of(check_columns(self, X)))
        is_drawn = check_flag("sample_posterior", self.sample_posterior)
        seed = int(self._generator.integers(2**63)) if is_drawn else 0
        filled, gaps = table.copy(), np.isnan(table)
        wanted = np.flatnonzero(gaps.any(axis=1))

        def fill(span: slice) -> None:
            rng = np.random.default_rng([seed, span.start]) if is_drawn else None
            rows = wanted[span]
            filled[rows] = Filler(self._networks, table[rows], rng).fill()

        with Workers(self.n_jobs) as workers:
            workers.map(fill, self._blocks(len(wanted)))
        result = self._space.fill(X, table, filled, np.random.default_rng(seed), raw)
        if (marked := self._marked()).any():
            names = self.get_feature_names_out().tolist()
            result = _append(result, gaps[:, marked], names)
        # scikit-learn would lose the dtypes of another library's frame.
        if raw.is_frame and (library := output_library(self)) in ("pandas", "polars"):
            frame = nw.from_native(cast(IntoDataFrame, result), eager_only=True)
            return frame.to_pandas() if library == "pandas" else frame.to_polars()
        return result

    def _marked(self) -> Mask:
        """Tell which columns get an indicator."""
        had_gaps = np.array([column.gap_share > 0 for column in self._space.columns])
        return had_gaps & check_flag("add_indicator", self.add_indicator)

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> NDArray[np.object_]:
        """Return the names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input's columns. By default, those that `fit` saw.

        Returns
        -------
        names : ndarray of str
            Those names, and then ``missingindicator_<name>`` for each indicator.
        """
        names = super().get_feature_names_out(input_features)
        more = [f"missingindicator_{name}" for name in names[self._marked()]]
        return np.array([*names, *more], dtype=object)

    def score(
        self, X: ArrayLike, y: object = None, *, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return how well each observed cell is predicted from the rest of its row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Held-out rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights in the mean.

        Returns
        -------
        score : float
            The mean over rows of the sum of their cells' normalized log-likelihoods.
            It compares imputers of one table, and is not a density's score.
        """
        table, weights, _ = weighted_rows(self._read(X), sample_weight)
        with Workers(self.n_jobs) as workers:
            scores = workers.map(
                lambda rows: score_cells(self._networks, table[rows]),
                self._blocks(len(table)),
            )
        return float(np.average(np.concatenate(scores), weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_state(self, check: fields.Check) -> None:
        owners = {id(network.parts) for network in self._networks}
        is_own = len(owners) == 1 and self._networks[0].parts.space is self._space
        check.require(is_own, "networks", "some of its space")


def _append(table: Any, gaps: Mask, names: list[str]) -> Any:
    """Return a table with indicators beside it, which are booleans in a data frame.

    `names` are those of all columns. scikit-learn refuses numbers beside text names.
    """
    if (frame := as_frame(table)) is None:
        is_plain = table.dtype.kind in "biuf"
        return np.hstack([table if is_plain else table.astype(object), gaps])
    if not all(isinstance(name, str) for name in frame.columns):
        frame = frame.rename(dict(zip(frame.columns, names, strict=False)))
    names = names[frame.shape[1] :]
    if taken := set(names) & set(frame.columns):
        raise ValueError(
            f"X already has a column {min(taken)!r}, which add_indicator=True would "
            "overwrite. Rename it, or use add_indicator=False."
        )
    new = [
        nw.new_series(name, x, backend=frame.implementation)
        for name, x in zip(names, gaps.T.copy(), strict=True)
    ]
    return frame.with_columns(*new).to_native()
