"""The steps of a fit, and what "auto" means for it."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from sknce._tables.columns import TableSpace
from sknce._training import History, Rule, Streams, Workers, or_auto, some_rows
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce._utils.validation import check_int, is_auto
from sknce.energy.autoregressive.ensemble import Ensemble
from sknce.energy.autoregressive.margin import POSITION, Margin, encode
from sknce.energy.autoregressive.network import Sizes, TableNetwork
from sknce.energy.autoregressive.noise_fitting import choose_noise_weight, fit_noise
from sknce.energy.autoregressive.proposal import FixedProposal
from sknce.energy.autoregressive.regression import fit_moments
from sknce.energy.autoregressive.training import (
    CellTask,
    Examples,
    Schedule,
    train_network,
)
from sknce.energy.problem import Plan, Problem
from sknce.noise.rows import noise_traits

# These go by the number of training rows.
_BATCH_SIZE = Rule({640: 32, 10_000: 256, 100_000: 256, 400_000: 512})
_EPOCHS = Rule({1000: 40, 15_000: 30, 30_000: 16, 100_000: 6, 1_000_000: 2})
_SPARSITY = Rule({4000: 0.5, 10_000: 0.3})
# Networks that have seen very many rows differ little, so averaging gains less.
_NETWORKS = Rule({100_000: 4, 400_000: 2})
_UNITS = Rule({1000: 48, 4000: 64, 12_000: 128})
_MAX_HELD_OUT = 2000
# Up to this many rows, a tenth more rows is worth a second fit of the noise.
_REFIT_UP_TO = 5000
_ROWS_FOR_MOMENTS = 50_000
# A column with more levels comes first in every order. Its frequencies then describe it
# exactly, and all other columns can depend on it.
_MANY_LEVELS = 128


class Trained(NamedTuple):
    """A fitted model, with what its judging rows say about it."""

    ensemble: Ensemble
    #: The networks' mean curves. The held-out scores are gains over the noise's.
    history: History
    #: The mean of the networks' exact log Z.
    log_partition: float
    noise_gain: float


def fit_ensemble(
    problem: Problem,
    plan: Plan,
    space: TableSpace,
    previous: Ensemble | None,
    *,
    n_networks: int,
    sizes: Sizes,
    dropout: float,
) -> Trained:
    """Fit the noise, train the networks, and choose the noise's weight.

    Going on from `previous`, only the networks are trained.
    """
    every = np.ones(len(problem.X), dtype=bool)
    held_out = problem.hold_out(_MAX_HELD_OUT) if plan.early_stopping else ~every
    is_withheld = previous is None and noise_traits(plan.noise).may_overfit
    if previous is None:
        margins = _fit_margins(problem, space, held_out)
        noise = fit_noise(problem, plan, margins, ~held_out if is_withheld else every)
        networks = _new_networks(problem, margins, held_out, n_networks, sizes)
        ensemble = Ensemble(margins, networks, noise, 1 / (n_networks + 1))
    else:
        ensemble = deepcopy(previous)
    schedule = _make_schedule(plan, int(np.sum(~held_out)), dropout)
    histories = _train_networks(ensemble, problem, plan, schedule, held_out)

    judges: Indices = np.flatnonzero(held_out)
    if not plan.early_stopping:
        judges = some_rows(len(every), _MAX_HELD_OUT, problem.streams.hold_out)
    # After a warm start, or without held-out rows, the noise has seen its judges.
    is_fair = previous is None and plan.early_stopping
    trained = _judge(ensemble, histories, problem, judges, choose_weight=is_fair)
    weight = ensemble.noise_weight
    if is_fair and is_withheld and weight and len(every) <= _REFIT_UP_TO:
        noise = fit_noise(problem, plan, margins, every)
        return trained._replace(ensemble=Ensemble(margins, networks, noise, weight))
    return trained


def _judge(
    ensemble: Ensemble,
    histories: list[History],
    problem: Problem,
    judges: Indices,
    choose_weight: bool,
) -> Trained:
    rows, weights = encode(ensemble.margins, problem.X[judges]), problem.weights[judges]
    log_q = ensemble.noise.score(rows)
    if choose_weight:
        ensemble.noise_weight = 0.0
        log_p = ensemble.score_encoded(rows)
        counts = ensemble.noise.count_gaps(rows.X) <= ensemble.max_gaps
        is_blind = any(len(margin.frequencies) > 1 for margin in ensemble.margins)
        ensemble.noise_weight = choose_noise_weight(
            log_p[counts], log_q[counts], weights[counts], is_blind
        )
    log_z = np.mean([x.log_partition(rows.cells) for x in ensemble.networks], axis=0)
    mean_log_z, mean_log_q, mean_log_p = np.average(
        [log_z, log_q, ensemble.score_encoded(rows)], axis=1, weights=weights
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
    return Trained(ensemble, history, mean_log_z, mean_log_p - mean_log_q)


def _fit_margins(problem: Problem, space: TableSpace, held_out: Mask) -> list[Margin]:
    """Return each column's margin, fitted to the rows that are not held out."""
    bounds = np.column_stack([space.box.low, space.box.high])
    weights = problem.weights[~held_out]
    return [
        Margin(column, edges.copy(), x[~held_out], weights, x)
        for column, edges, x in zip(space.columns, bounds, problem.X.T, strict=True)
    ]


def _new_networks(
    problem: Problem, margins: list[Margin], held_out: Mask, count: int, sizes: Sizes
) -> list[TableNetwork]:
    """Return untrained networks, each with its own order of the columns."""
    rows = slice(None, None, -(-len(held_out) // _ROWS_FOR_MOMENTS))
    positions = encode(margins, problem.X[rows]).cells[:, POSITION]
    moments = fit_moments(positions, problem.weights[rows], held_out[rows])
    rng = problem.streams.weights
    return [
        TableNetwork(margins, order, moments, sizes, rng)
        for order in _orders(margins, count, rng)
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


def count_networks(n_networks: int | str, n_rows: int) -> int:
    """Return the number of networks."""
    if not is_auto(n_networks):
        check_int("n_networks", n_networks)
    return _NETWORKS.count(n_networks, n_rows)


def count_units(n_units: int | str, n_rows: int) -> int:
    """Return the layers' width. An automatic one is a whole number of vectors."""
    return (
        16 * round(_UNITS.at(n_rows) / 16)
        if is_auto(n_units)
        else check_int("n_units", n_units)
    )


def _make_schedule(plan: Plan, n_rows: int, dropout: float) -> Schedule:
    """Return how to train on `n_rows`, with each "auto" of the plan decided."""
    return Schedule(
        max_iter=_EPOCHS.count(plan.max_iter, n_rows),
        batch_size=min(_BATCH_SIZE.count(plan.batch_size, n_rows), n_rows),
        learning_rate=or_auto(plan.learning_rate, 0.012),
        alpha=or_auto(plan.alpha, 0.05),
        dropout=float(dropout),
        hiding=0.3,
        sparsity=_SPARSITY.at(n_rows),
    )


def _train_networks(
    ensemble: Ensemble, problem: Problem, plan: Plan, schedule: Schedule, held_out: Mask
) -> list[History]:
    """Train the networks side by side, as far as there are threads."""
    margins, weights, X = ensemble.margins, problem.weights, problem.X[~held_out]
    examples = Examples(encode(margins, X, jitter=True), weights[~held_out])
    judges = None
    if held_out.any():
        judges = Examples(encode(margins, problem.X[held_out]), weights[held_out])
    # A mixture's conditionals cost more than a network's, and the network's own are
    # closer to the data. So with a mixture, each network draws from itself.
    noise = ensemble.fitted_noise
    is_adaptive = noise is None or noise_traits(noise).may_overfit
    n_threads = max(1, problem.workers.n_threads // len(ensemble.networks))

    def train(job: tuple[TableNetwork, Streams]) -> History:
        network, streams = job
        proposal = None if is_adaptive else FixedProposal(ensemble.noise, network, X)
        with Workers(n_threads) as workers:
            task = CellTask(
                network, examples, proposal, schedule, plan, streams, workers
            )
            return train_network(task, judges)

    streams = [Streams.from_seed(problem.streams.order) for _ in ensemble.networks]
    return problem.workers.map(train, zip(ensemble.networks, streams, strict=True))
