"""What the regressor and the imputer share: networks that predict cells from a row."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseNCE, clear_fitted
from sknce._kernels.table import MOST_BUMPS
from sknce._table_model.fitting import hold_out_folds, mean_history
from sknce._table_model.network import Design, TableNetwork
from sknce._table_model.noise import numeric_columns
from sknce._table_model.noise_fitting import NoiseFitter
from sknce._table_model.parts import Encoded, Parts
from sknce._table_model.proposal import Proposal
from sknce._table_model.queries import clamp
from sknce._table_model.settings import Schedule, Settings
from sknce._table_model.training import (
    CellTask,
    Examples,
    FixedNoise,
    tame,
    train_network,
)
from sknce._tables.checking import check_columns, check_weights
from sknce._tables.reading import RawTable
from sknce._tables.space import TableSpace
from sknce._training import (
    History,
    Rule,
    Streams,
    Workers,
    blocks,
    describe_params,
    find_copies,
    or_auto,
    require_same_params,
)
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import (
    check_flag,
    check_int,
    check_option,
    check_shared_params,
    is_auto,
)
from sknce.noise.rows import resolve_noise

_MIN_ROWS = 5
_CELLS_AT_ONCE = 2**19
_FORM = ("n_networks", "n_units", "n_blocks", "n_bumps")
_READING = ("column_types", "point_masses", "rules", "min_frequency")


class Recipe(NamedTuple):
    """What "auto" means for one kind of network, by the number of rows."""

    n_networks: Rule
    n_units: Rule
    max_iter: Rule
    batch_size: Rule
    sparsity: Rule
    frequencies: tuple[float, ...]

    def design(self, settings: Settings, parts: Parts, n: int) -> tuple[int, Design]:
        """Return the number of networks and their form, if they fit in memory."""
        count = self.n_networks.count(settings.n_networks, n)
        n_units = int(or_auto(settings.n_units, 16 * round(self.n_units.at(n) / 16)))
        size = n_units * (2 * settings.n_blocks * n_units + 160 * len(parts.margins))
        what = f"Fitting {count} networks of {n_units} units"
        check_memory(20 * count * size, what, "Use fewer or smaller networks.")
        sizes = n_units, settings.n_blocks, settings.n_bumps
        return count, Design(*sizes, self.frequencies, is_tied=True)

    def schedule(self, settings: Settings, n: int) -> Schedule:
        """Return how to train on `n` rows."""
        return settings.schedule(n)._replace(
            max_iter=self.max_iter.count(settings.max_iter, n),
            batch_size=min(self.batch_size.count(settings.batch_size, n), n),
            learning_rate=or_auto(settings.learning_rate, 0.01),
            hiding=0.0,
            sparsity=self.sparsity.at(n),
        )


class Job(NamedTuple):
    """A network, with the rows to train it on and those that choose its epoch."""

    network: TableNetwork
    schedule: Schedule
    training: Examples
    judges: Examples


class Trainer(NamedTuple):
    """The settings and the resources of one fit."""

    settings: Settings
    streams: Streams
    workers: Workers

    def hold_out(self, parts: Parts, X: Floats, share: float, count: int) -> list[Mask]:
        """Return `count` sets of rows to hold out, which may have to be empty."""
        if not self.settings.early_stopping:
            return [np.zeros(len(X), dtype=bool)] * count
        return hold_out_folds(_groups(parts, X), share, count, self.streams.hold_out)

    def propose(
        self, parts: Parts, X: Floats, weights: Floats, network: TableNetwork
    ) -> FixedNoise | None:
        """Return the noise for the columns of `parts`, which are the network's first.

        Each cell is drawn on its own. A noise that followed cells which the network
        cannot see would bias it. None stands for each network's own distribution.
        """
        if is_auto(self.settings.noise) or not numeric_columns(parts):
            return None
        given = parts, X, weights, _groups(parts, X), self.settings
        noise = NoiseFitter(*given, self.streams).fit(self.settings.noise)
        proposal = Proposal(noise, parts, self.streams.draws)  # type: ignore[arg-type]
        margins = network.parts.margins
        proposal.frequencies += [x.frequencies for x in margins[len(parts.margins) :]]
        proposal.covariance = np.eye(len(margins))
        blank = network.parts.encode(np.empty((1, len(margins))), [])
        return proposal.conditionals(network, blank)

    def train(
        self, jobs: list[Job], noise: FixedNoise | None, kind: type[CellTask] = CellTask
    ) -> History:
        """Train some networks side by side, and return their mean curves."""
        streams = [Streams.from_seed(self.streams.order) for _ in jobs]

        def train(i: int) -> History:
            network, schedule, training, judges = jobs[i]
            task = kind(network, training, noise, self.settings, schedule, streams[i])
            return train_network(task, judges, bar)

        with self.settings.progress_bar(sum(x.schedule.max_iter for x in jobs)) as bar:
            return mean_history(self.workers.map(train, range(len(jobs))))


def _groups(parts: Parts, X: Floats) -> Indices:
    """Return the groups of copies, which are held out together."""
    is_fine = [x.type == "continuous" and not x.is_closed for x in parts.space.columns]
    return find_copies(X, continuous=np.array(is_fine[: X.shape[1]]))


def used_parts(parts: Parts, columns: Sequence[int]) -> list[int]:
    """Return the parts of some columns, without those that only tell of gaps."""
    spellings = [parts.spellings[j] for j in columns]
    return [part for x in spellings for part in x.parts if part != x.gap]


def encode_inputs(parts: Parts, X: Floats) -> Encoded:
    """Encode rows only as inputs, which lie within the range of the training rows."""
    X = X.copy()
    for x, margin in zip(X.T, parts.margins, strict=False):
        # A number with two known values would read any other as their average.
        if not margin.has_body and margin.column.type != "categorical":
            np.clip(x, *margin.extent, out=x)
    rows = parts.encode(clamp(parts, parts.expand(X)), [])
    for part in used_parts(parts, range(X.shape[1])):
        parts.encode_part(rows, part)
    for j in parts.copies:
        parts.mark_copies(rows, j)
    return rows


def encode_all(encode: Callable[[slice], Encoded], n_rows: int, width: int) -> Encoded:
    """Return rows to train on, encoded in blocks and kept without their values."""
    cells = np.empty((n_rows, width, 5), dtype=np.float32)
    flags = np.empty((n_rows, width), dtype=np.uint16)
    rows = Encoded(np.empty((n_rows, 0)), cells, flags, *np.empty((2, n_rows)))
    for span in blocks(n_rows, 1 + _CELLS_AT_ONCE // width):
        for whole, some in zip(rows[1:], tame(encode(span))[1:], strict=True):
            whole[span] = some
    return rows


class BaseTablePredictor(BaseNCE):
    """Base of the estimators that predict cells of any table."""

    _schema = Schema(
        None,
        **fields.COLUMNS,
        **fields.HISTORY,
        space=fields.part(TableSpace, d="d").at("_space"),
        column_types_=fields.of(dict),
        log_partition_=fields.NUMBER,
        hold_out_seed=fields.count().at("_hold_out_seed"),
        started_with=fields.of(dict).at("_started_with"),
    )

    _space: TableSpace
    _started_with: dict[str, str]
    _hold_out_seed: int

    def _check_params(self) -> Settings:
        auto = ("max_iter", "alpha", "learning_rate", "batch_size")
        check_shared_params(self, auto=auto)
        params = self.get_params(deep=False)
        check_option("objective", self.objective, ("binary", "ranking", "importance"))
        resolve_noise(self.noise)
        for name in (*_FORM, "min_frequency"):
            if name not in ("n_networks", "n_units") or not is_auto(params[name]):
                check_int(name, params[name])
        for name in params.keys() & {"point_masses", "rules"}:
            check_flag(name, params[name])
        if self.n_bumps > MOST_BUMPS:
            raise ValueError(
                f"n_bumps must be at most {MOST_BUMPS}, got {self.n_bumps}. For a more "
                "flexible model, raise n_networks."
            )
        return Settings(**{x: params.get(x) for x in Settings.__annotations__})

    def _start(self, X: Any) -> tuple[RawTable, Streams, bool]:
        """Read the training table, and tell whether the fit goes on from the last."""
        streams = Streams.from_seed(self.random_state)
        if goes_on := self.warm_start and hasattr(self, "_space"):
            require_same_params(self, self._started_with)
        else:
            clear_fitted(self)
            kept = [name for name in (*_FORM, *_READING) if hasattr(self, name)]
            self._started_with = describe_params(self, kept)
            self._hold_out_seed = int(streams.hold_out.integers(2**32))
        # A further fit to the same table must hold the same rows out.
        streams = streams._replace(hold_out=np.random.default_rng(self._hold_out_seed))
        return RawTable.of(check_columns(self, X, reset=not goes_on)), streams, goes_on

    def _weigh(
        self, table: RawTable, sample_weight: ArrayLike | None
    ) -> tuple[Indices | slice, Floats]:
        """Return the rows that have weight, and their weights of mean 1."""
        n_rows = len(table.columns[0].numbers)
        given = check_weights(sample_weight, n_rows)
        weights = np.ones(n_rows) if given is None else given / given.max()
        used = slice(None) if weights.all() else np.flatnonzero(weights)
        if len(weights := weights[used]) < _MIN_ROWS:
            kind = (
                "rows" if len(weights) == n_rows else "rows of positive sample_weight"
            )
            raise ValueError(
                f"X has too few {kind}: n_samples={len(weights)}. "
                f"{type(self).__name__} needs at least {_MIN_ROWS} rows."
            )
        return used, weights / weights.mean()

    def _record(self, history: History, networks: Sequence[TableNetwork]) -> None:
        self.loss_curve_, self.n_iter_ = history.loss_curve, history.n_iter
        self.validation_scores_ = history.validation_scores
        self.column_types_ = {x.name: x.type for x in self._space.columns}
        self.log_partition_ = float(
            np.mean([x.learned_log_partition for x in networks])
        )

    def _read(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._space.read(RawTable.of(check_columns(self, X)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
