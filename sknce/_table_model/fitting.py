"""The steps of a fit: margins, the noise, the networks, and their weights."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from sknce._table_model.margin import POSITION, Margin, encode
from sknce._table_model.model import TableModel
from sknce._table_model.network import Sizes, TableNetwork
from sknce._table_model.noise import TableNoise
from sknce._table_model.noise_fitting import choose_noise_weight, fit_table_noise
from sknce._table_model.proposal import FixedProposal
from sknce._table_model.regression import fit_moments
from sknce._table_model.settings import Settings
from sknce._table_model.training import CellTask, Examples, train_network
from sknce._tables.space import TableSpace
from sknce._training import History, Streams, Workers, group_copies, some_rows
from sknce._training.holdout import hold_out_share
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce.noise.rows import noise_traits

_MAX_HELD_OUT = 2000
# Up to this many rows, a tenth more rows is worth a second fit of the noise.
_REFIT_UP_TO = 5000
_ROWS_FOR_MOMENTS = 50_000
# A column with more levels comes first in every order. Its frequencies then describe it
# exactly, and all other columns can depend on it.
_MANY_LEVELS = 128
_FREQUENCIES = np.array([1.0, 2.5, 6.0, 15.0])


class Trained(NamedTuple):
    """A fitted model, with what its judging rows say about it."""

    model: TableModel
    #: The networks' mean curves. The held-out scores are gains over the noise's.
    history: History
    #: The mean of the networks' exact log Z.
    log_partition: float
    noise_gain: float


def fit_table_model(
    space: TableSpace,
    X: Floats,
    weights: Floats,
    settings: Settings,
    streams: Streams,
    workers: Workers,
    previous: TableModel | None = None,
) -> Trained:
    """Fit the noise, train the networks, and choose the members' weights.

    Going on from `previous`, only the networks are trained.
    """
    groups, every = group_copies(X), np.ones(len(X), dtype=bool)
    held_out = ~every
    if settings.early_stopping:
        share = settings.validation_fraction
        held_out = hold_out_share(groups, share, _MAX_HELD_OUT, streams.hold_out)
    is_withheld = previous is None and noise_traits(settings.noise).may_overfit

    def fit_noise(rows: Mask) -> TableNoise:
        return fit_table_noise(margins, X, weights, groups, rows, settings, streams)

    if previous is None:
        margins = [
            Margin(column, x[~held_out], weights[~held_out], x)
            for column, x in zip(space.columns, X.T, strict=True)
        ]
        networks = _new_networks(margins, X, weights, held_out, settings, streams)
        noise = fit_noise(~held_out if is_withheld else every)
        model = TableModel(space, margins, [*networks, noise])
    else:
        model = deepcopy(previous)
    histories = _train(model, X, weights, held_out, settings, streams, workers)

    judges: Indices = np.flatnonzero(held_out)
    if not settings.early_stopping:
        judges = some_rows(len(X), _MAX_HELD_OUT, streams.hold_out)
    # After a warm start, or without held-out rows, the noise has seen its judges.
    is_fair = previous is None and settings.early_stopping
    trained = _judge(model, histories, X[judges], weights[judges], is_fair)
    if is_fair and is_withheld and model.weights[-1] and len(X) <= _REFIT_UP_TO:
        model.members[-1] = fit_noise(every)
    return trained


def _judge(
    model: TableModel,
    histories: list[History],
    X: Floats,
    weights: Floats,
    choose_weights: bool,
) -> Trained:
    rows = encode(model.margins, X)
    log_q = model.noise.score(rows)
    if choose_weights:
        model.weigh(0.0)
        counts = model.noise.takes_part(X)
        is_blind = any(len(margin.frequencies) > 1 for margin in model.margins)
        log_p = model.score_encoded(rows)[counts]
        model.weigh(
            choose_noise_weight(log_p, log_q[counts], weights[counts], is_blind)
        )
    log_z = np.mean([x.log_partition(rows.cells) for x in model.networks], axis=0)
    mean_log_z, mean_log_q, mean_log_p = np.average(
        [log_z, log_q, model.score_encoded(rows)], axis=1, weights=weights
    ).tolist()
    # A network that stopped early keeps its last value in the mean curves.
    n_iter = max(history.n_iter for history in histories)

    def mean(curves: list[list[float]]) -> Floats:
        return np.mean([x + x[-1:] * (n_iter - len(x)) for x in curves], axis=0)

    scores = [x.validation_scores for x in histories if x.validation_scores]
    history = History(
        mean([each.loss_curve for each in histories]).tolist(),
        (mean(scores) - mean_log_q).tolist() if scores else None,
    )
    return Trained(model, history, mean_log_z, mean_log_p - mean_log_q)


def _new_networks(
    margins: list[Margin],
    X: Floats,
    weights: Floats,
    held_out: Mask,
    settings: Settings,
    streams: Streams,
) -> list[TableNetwork]:
    """Return untrained networks, each with its own order of the columns."""
    count, n_units = settings.count_networks(len(X)), settings.count_units(len(X))
    n_weights = n_units * (2 * settings.n_blocks * n_units + 160 * len(margins))
    check_memory(
        20 * count * n_weights + 192 * settings.k * settings.n_bumps,
        f"Fitting {count} networks of {n_units} units with k={settings.k}",
        "Use a smaller k or smaller networks.",
    )
    rows = slice(None, None, -(-len(X) // _ROWS_FOR_MOMENTS))
    positions = encode(margins, X[rows]).cells[:, POSITION]
    moments = fit_moments(positions, weights[rows], held_out[rows])
    sizes = Sizes(n_units, settings.n_blocks, settings.n_bumps, _FREQUENCIES)
    return [
        TableNetwork(margins, order, moments, sizes, streams.weights)
        for order in _orders(margins, count, streams.weights)
    ]


def _orders(margins: list[Margin], count: int, rng: Rng) -> list[Indices]:
    """Return the table's order and then random ones, each followed by its reverse."""
    is_late = np.array([len(margin.specials) <= _MANY_LEVELS for margin in margins])
    orders = [np.arange(len(margins))]
    while len(orders) < count:
        is_pair_open = len(orders) % 2
        orders.append(
            orders[-1][::-1] if is_pair_open else rng.permutation(len(margins))
        )
    return [order[np.argsort(is_late[order], kind="stable")] for order in orders]


def _train(
    model: TableModel,
    table: Floats,
    weights: Floats,
    held_out: Mask,
    settings: Settings,
    streams: Streams,
    workers: Workers,
) -> list[History]:
    """Train the networks side by side, as far as there are threads."""
    X, judges = table[~held_out], None
    examples = Examples(encode(model.margins, X, jitter=True), weights[~held_out])
    if held_out.any():
        judges = Examples(encode(model.margins, table[held_out]), weights[held_out])
    # A mixture's conditionals cost more than a network's, and the network's own are
    # closer to the data. So with a mixture, each network draws from itself.
    noise = model.noise.fitted
    is_adaptive = noise is None or noise_traits(noise).may_overfit
    n_threads = max(1, workers.n_threads // len(model.networks))

    def train(job: tuple[TableNetwork, Streams]) -> History:
        network, streams = job
        proposal = None if is_adaptive else FixedProposal(model.noise, network, X)
        with Workers(n_threads) as workers:
            task = CellTask(network, examples, proposal, settings, streams, workers)
            return train_network(task, judges)

    own = [Streams.from_seed(streams.order) for _ in model.networks]
    return workers.map(train, zip(model.networks, own, strict=True))
