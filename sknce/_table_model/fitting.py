"""The steps of a fit: margins, the noise, the networks, and their weights."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from sknce._table_model.margin import POSITION
from sknce._table_model.model import TableModel
from sknce._table_model.network import Design, TableNetwork
from sknce._table_model.noise import TableNoise, has_conditionals
from sknce._table_model.noise_fitting import NoiseFitter, choose_noise_weight
from sknce._table_model.parts import Encoded, Parts
from sknce._table_model.proposal import Proposal
from sknce._table_model.regression import fit_moments
from sknce._table_model.settings import Settings
from sknce._table_model.small_groups import find_small_groups, start_from_groups
from sknce._table_model.training import CellTask, Examples, tame, train_network
from sknce._tables.space import TableSpace
from sknce._training import History, Streams, Workers, group_copies, some_rows
from sknce._training.holdout import find_copies, hold_out_share
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce.noise.rows import noise_traits, resolve_noise

_MAX_HELD_OUT = 2000
# Up to this many rows, a tenth more rows is worth a second fit of the noise.
_REFIT_UP_TO = 5000
# On so few rows, fitting the noise holds the GIL and would only stall the networks.
_NOISE_ALONE_UP_TO = 1500
_ROWS_FOR_MOMENTS = 50_000
# A column with more levels comes first in every order. Its frequencies then describe it
# exactly, and all other columns can depend on it.
_MANY_LEVELS = 128
# A column with more gaps comes last, so that its gaps can depend on all other columns.
_MANY_GAPS = 0.05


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
    is_fine = np.array(
        [x.type == "continuous" and not x.is_closed for x in space.columns]
    )
    groups = find_copies(X, continuous=is_fine)
    folds = [np.zeros(len(X), dtype=bool)]
    if settings.early_stopping:
        # A date is a column like any other, so every stretch of it must be trained on.
        is_dated = any(column.storage == "datetime" for column in space.columns)
        apart = groups if is_dated else group_copies(X, continuous=is_fine)
        folds = hold_out_folds(apart, settings.validation_fraction, 2, streams.hold_out)
    held_out = folds[0]
    model = deepcopy(previous)
    parts = model.parts if model else Parts(space, X, weights, settings.point_masses)
    rows = tame(parts.encode(parts.expand(X), jitter=True))
    fitter = NoiseFitter(parts, X, weights, groups, settings, streams)
    # A mixture's conditionals cost more than a network's, and the network's own are
    # closer to the data. So with a mixture, each network draws from itself.
    is_carried = has_conditionals(resolve_noise(settings.noise))
    is_adaptive = is_carried and noise_traits(settings.noise).may_overfit
    carried = settings.noise if is_carried else "auto"
    is_withheld = noise_traits(carried).may_overfit
    jobs: list[Callable[[], object]] = []
    if model is None:
        networks = _new_networks(parts, rows, weights, held_out, settings, streams)
        fitted = None if is_adaptive else fitter.fit(settings.noise)
        jobs.append(
            partial(fitter.fit, carried, ~held_out) if is_withheld else lambda: fitted
        )
    else:
        networks, fitted = model.networks, None if is_adaptive else model.contrasted
    proposal = None if fitted is None else Proposal(fitted, parts, streams.draws)
    schedule = settings.schedule(int(np.sum(~held_out)))

    def train(network: TableNetwork, fold: Mask, streams: Streams) -> History:
        noise = proposal.conditionals(network, rows) if proposal else None
        training, judges = Examples.split(rows, weights, fold)
        task = CellTask(network, training, noise, settings, schedule, streams)
        return train_network(task, judges, bar)

    # With two folds, all rows are trained on. The first fold also judges the noise.
    n_judges = len(networks) if len(networks) < 4 else (len(networks) + 3) // 4 * 2
    for i, network in enumerate(networks):
        fold = folds[0 if i < n_judges else -1]
        jobs.append(partial(train, network, fold, Streams.from_seed(streams.order)))
    with settings.progress_bar(len(networks) * schedule.max_iter) as bar:
        is_alone = model is None and len(X) <= _NOISE_ALONE_UP_TO
        results: list = [jobs.pop(0)()] if is_alone else []
        results += workers.map(lambda job: job(), jobs)
    if model is None:
        noise = results.pop(0)
        members = [*networks, TableNoise(noise, parts)]
        model = TableModel(parts, members, noise if is_carried else fitted)  # type: ignore[arg-type]

    some: Indices = np.flatnonzero(held_out)
    if not settings.early_stopping:
        some = some_rows(len(X), _MAX_HELD_OUT, streams.hold_out)
    # After a warm start, or without held-out rows, the noise has seen its judges.
    is_fair = previous is None and settings.early_stopping
    trained = _judge(model, n_judges, results, X[some], weights[some], is_fair)
    if is_fair and is_withheld and model.weights[-1] and len(X) <= _REFIT_UP_TO:
        model.members[-1] = TableNoise(noise := fitter.fit(carried), parts)
        model.contrasted = noise if is_carried else fitted
    return trained


def hold_out_folds(groups: Indices, share: float, count: int, rng: Rng) -> list[Mask]:
    """Return `count` sets of rows to hold out, which overlap only if they must."""
    folds: list[Mask] = []
    is_free = np.ones(len(groups), dtype=bool)
    for _ in range(count):
        if is_free.mean() < 2 * share or len(np.unique(groups[is_free][:1000])) < 4:
            is_free[:] = True
        own = np.unique(groups[is_free], return_inverse=True)[1] if folds else groups
        folds.append(np.zeros(len(groups), dtype=bool))
        folds[-1][is_free] = hold_out_share(
            own, share / is_free.mean(), _MAX_HELD_OUT, rng
        )
        is_free &= ~folds[-1]
    return folds


def _judge(
    model: TableModel,
    n_judges: int,
    histories: list[History],
    X: Floats,
    weights: Floats,
    choose_weights: bool,
) -> Trained:
    parts = model.parts
    rows = parts.encode(parts.expand(X))
    log_q = model.noise.score(rows)
    log_p, log_z = np.transpose([x.sums(rows) for x in model.networks], (1, 0, 2))
    log_p = log_p[:n_judges]
    log_p = (
        np.logaddexp.reduce(log_p)
        - np.log(len(log_p))
        + rows.log_fixed
        + rows.log_slope
    )
    if choose_weights:
        model.weigh(choose_noise_weight(log_p, log_q, weights, model.noise.is_blind))
    if share := model.weights[-1]:
        log_p = np.logaddexp(log_p + np.log1p(-share), log_q + np.log(share))
    mean_log_z, mean_log_q, mean_log_p = np.average(
        [log_z.mean(axis=0), log_q, log_p], axis=1, weights=weights
    ).tolist()
    history = mean_history(histories)
    if scores := mean_history(histories[:n_judges]).validation_scores:
        scores += scores[-1:] * (history.n_iter - len(scores))
        history.validation_scores = [x - mean_log_q for x in scores]
    return Trained(model, history, mean_log_z, mean_log_p - mean_log_q)


def mean_history(histories: list[History]) -> History:
    """Return the networks' mean curves. One that stopped early keeps its last value."""
    n_iter = max(history.n_iter for history in histories)

    def mean(curves: list[list[float]]) -> list[float]:
        return np.mean(
            [x + x[-1:] * (n_iter - len(x)) for x in curves], axis=0
        ).tolist()

    scores = [x.validation_scores for x in histories if x.validation_scores]
    return History(
        mean([x.loss_curve for x in histories]), mean(scores) if scores else None
    )


def _new_networks(
    parts: Parts,
    rows: Encoded,
    weights: Floats,
    held_out: Mask,
    settings: Settings,
    streams: Streams,
) -> list[TableNetwork]:
    """Return untrained networks, each with its own order of the columns."""
    n = len(weights)
    count, n_units = settings.count_networks(n), settings.count_units(n)
    n_weights = n_units * (2 * settings.n_blocks * n_units + 160 * len(parts.margins))
    what = f"Fitting {count} networks of {n_units} units"
    check_memory(20 * count * n_weights, what, "Use fewer or smaller networks.")
    some = slice(None, None, -(-n // _ROWS_FOR_MOMENTS))
    moments = fit_moments(rows.cells[some, :, POSITION], weights[some], held_out[some])
    design = Design(n_units, settings.n_blocks, settings.n_bumps, is_tied=True)
    groups = find_small_groups(parts, rows.cells[some], held_out[some])
    networks = [
        TableNetwork(parts, *rank_parts(parts, order), moments, design, streams.weights)
        for order in _orders(parts, count, [group.column for group in groups])
    ]
    for network in networks:
        start_from_groups(network, groups)
    return networks


def _orders(parts: Parts, count: int, early: list[int]) -> list[list[int]]:
    """Return the table's order and then shuffled ones, each followed by its reverse.

    Some orders suit a table better than others, so all seeds get the same ones.
    """
    columns, rng = parts.space.columns, np.random.default_rng(0)
    # Other columns follow the season more easily than a date follows them.
    is_early = [
        j in early or x.type == "datetime" or len(x.values) > _MANY_LEVELS
        for j, x in enumerate(columns)
    ]
    is_late = [x.gap_share > _MANY_GAPS or x.type == "identifier" for x in columns]
    tiers = 2 * np.array(is_late) - is_early
    orders = [np.arange(len(columns))]
    while len(orders) < count:
        is_pair_open = len(orders) % 2
        orders.append(
            orders[-1][::-1] if is_pair_open else rng.permutation(len(columns))
        )
    orders = [order[np.argsort(tiers[order], kind="stable")] for order in orders]
    return [parts.space.sources_first(order.tolist()) for order in orders]


def rank_parts(parts: Parts, columns: Iterable[int]) -> tuple[Indices, Indices]:
    """Return the parts of some columns, and ranks by which each sees all before it."""
    spellings = [parts.spellings[j] for j in columns]
    order = np.array([part for spelling in spellings for part in spelling.parts])
    is_input = ~np.isin(order, [spelling.gap for spelling in spellings])
    ranks: Indices = np.cumsum(is_input) - is_input
    has_head = ~np.isin(order, [spelling.month for spelling in spellings])
    return order, np.array([ranks, np.where(has_head, ranks, -1)])
