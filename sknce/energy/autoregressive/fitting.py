"""The steps of a fit: the noise, the sizes and schedule, and the networks."""

from copy import deepcopy
from typing import Any

import numpy as np

from sknce._tables.columns import TableSpace
from sknce._tables.grids import integer_step
from sknce._training import History, Rule, Streams, Workers, or_auto
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce._utils.validation import check_int, is_auto
from sknce.energy.autoregressive.ensemble import Ensemble
from sknce.energy.autoregressive.margin import POSITION, Margin, encode
from sknce.energy.autoregressive.network import Sizes, TableNetwork
from sknce.energy.autoregressive.noise import FixedProposal, TableNoise
from sknce.energy.autoregressive.regression import fit_moments
from sknce.energy.autoregressive.training import (
    CellTask,
    Examples,
    Schedule,
    train_network,
)
from sknce.energy.problem import Plan, Problem
from sknce.noise import MixtureNoise, RowNoise
from sknce.noise.rows import resolve_noise

# These go by the number of training rows.
_BATCH_SIZE = Rule({640: 32, 10_000: 256, 100_000: 256, 400_000: 512})
_EPOCHS = Rule({1000: 40, 15_000: 30, 30_000: 16, 100_000: 6, 1_000_000: 2})
_SPARSITY = Rule({4000: 0.5, 10_000: 0.3})
_UNITS = Rule({1000: 48, 4000: 64, 12_000: 128})
_ROWS_FOR_MOMENTS = 50_000
# A column with more levels comes first in every order. Its frequencies then describe it
# exactly, and all other columns can depend on it.
_MANY_LEVELS = 128


def fit_noise(problem: Problem, plan: Plan, margins: list[Margin], rows: Mask) -> Any:
    """Return the noise fitted to the numeric columns of some rows, or None if none are.

    Integers are spread over their steps first, as a density needs.
    """
    columns = np.flatnonzero([not margin.column.is_text for margin in margins])
    if not len(columns):
        return None
    rng = deepcopy(
        problem.streams.jitter
    )  # Each row gets the same jitter in every fit.
    X = problem.X[:, columns]
    is_complete = ~np.isnan(X).any(axis=1)
    if (is_complete & rows).sum() >= max(20, rows.sum() / 4):
        rows = rows & is_complete
    bounds = np.array([margins[j].bounds for j in columns])
    noise = plan.noise
    is_bits = getattr(resolve_noise(noise), "sample_space", None) == "binary"
    has_own_bounds = getattr(resolve_noise(noise), "bounds", None) is not None
    for x, j, edges in zip(X.T, columns, bounds, strict=True):
        is_known = ~np.isnan(x)
        x[~is_known] = rng.choice(x[is_known], np.count_nonzero(~is_known))
        if not is_bits and (step := _jitter_step(margins[j], x, plan)):
            if margins[j].is_integer and not has_own_bounds:
                edges[:] = margins[j].edges
            x[:] = margins[j].snap(x)
            x[:] = rng.uniform(*np.clip([x - step / 2, x + step / 2], *edges))
    return problem.fit_noise(
        rows,
        columns,
        values=X[rows],
        noise=_automatic_noise(margins, rows.sum()) if is_auto(noise) else noise,
        bounds=None if plan.bounds is None else tuple(bounds.T),
    )


def _jitter_step(margin: Margin, x: Floats, plan: Plan) -> float:
    if margin.is_integer:
        return margin.column.step
    is_plain = not is_auto(plan.dequantize) and not plan.dequantize
    if margin.has_body or is_plain:
        return 0.0
    return integer_step(np.unique(x), len(x))


def _automatic_noise(margins: list[Margin], n_rows: int) -> MixtureNoise:
    """Return a warped mixture: a small one if it cannot rival the networks anyway.

    The noise treats each column without a body as independent of all others.
    """
    n_bodies = sum(margin.has_body for margin in margins)
    n_levelled = sum(not x.has_body and len(x.specials) > 1 for x in margins)
    if n_levelled > n_bodies:
        return MixtureNoise(1, max_samples=10_000)
    if n_levelled and n_rows > 2000:
        return MixtureNoise(4, warp=True, max_samples=5000)
    return MixtureNoise(warp=True)


def on_table(noise: RowNoise | None, margins: list[Margin]) -> TableNoise:
    """Return a fitted noise as a distribution over the table's rows."""
    families = [] if noise is None else noise._families()  # type: ignore[attr-defined]
    return TableNoise(families, margins, getattr(noise, "probabilities_", None))


def fit_margins(problem: Problem, space: TableSpace, held_out: Mask) -> list[Margin]:
    """Return each column's margin, fitted to the rows that are not held out."""
    bounds = np.column_stack([space.box.low, space.box.high])
    weights = problem.weights[~held_out]
    return [
        Margin(column, edges.copy(), x[~held_out], weights, x)
        for column, edges, x in zip(space.columns, bounds, problem.X.T, strict=True)
    ]


def new_networks(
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


def count_units(n_units: int | str, n_rows: int) -> int:
    """Return the layers' width. An automatic one is a whole number of vectors."""
    return (
        16 * round(_UNITS.at(n_rows) / 16)
        if is_auto(n_units)
        else check_int("n_units", n_units)
    )


def make_schedule(plan: Plan, n_rows: int, dropout: float) -> Schedule:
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


def train_networks(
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
    is_adaptive = problem.noise is None or hasattr(problem.noise, "mixture_")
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
