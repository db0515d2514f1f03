"""Training networks to predict the cells that are hidden from them."""

import numpy as np

from sknce._table_model.margin import HIDDEN, OWN_NOISE, POSITION, UNCOUNTED, UNTRAINED
from sknce._table_model.network import TableNetwork
from sknce._table_model.parts import Encoded, Flags, Parts
from sknce._table_model.predictors import Job, Recipe, Trainer, encode_all, used_parts
from sknce._table_model.regression import fit_moments
from sknce._table_model.training import CellTask, Examples
from sknce._training import History, Rule
from sknce._utils.typing import Floats, Mask, Rng

_RECIPE = Recipe(
    n_networks=Rule({1000: 4, 10_000: 2}),
    n_units=Rule({1000: 48, 4000: 64, 12_000: 128}),
    max_iter=Rule({1000: 100, 15_000: 60, 30_000: 30, 100_000: 8, 1_000_000: 2}),
    batch_size=Rule({640: 32, 10_000: 256, 100_000: 256, 400_000: 512}),
    sparsity=Rule({4000: 0.3, 10_000: 0.1}),
    frequencies=(1.0, 2.5, 6.0, 15.0),
)
# A row hides one cell, and each other at a rate up to this, or up to about this many.
_TOP_RATE, _MOST_HIDDEN = 0.5, 30
_ROWS_FOR_MOMENTS = 50_000
# Few held-out rows are repeated up to this number, each time with other hidden cells.
_JUDGES, _MOST_REPEATS = 1000, 8


def hide(parts: Parts, flags: Flags, hidden: Mask) -> None:
    """Make encoded flags hide some columns, and train and count only those."""
    parts.hide(flags, hidden)
    flags &= ~np.uint16(OWN_NOISE)
    flags |= (flags & HIDDEN == 0) * np.uint16(UNTRAINED | UNCOUNTED)
    for j, spelling in enumerate(parts.spellings):
        if spelling.difference >= 0:  # It serves to fill either of its two columns.
            own = flags[:, spelling.difference]
            own &= ~((own & HIDDEN > 0) * np.uint16(UNTRAINED))
            own |= ~hidden[:, j] * np.uint16(UNCOUNTED)


def _hide_at_random(parts: Parts, flags: Flags, rng: Rng) -> None:
    n, d = len(flags), len(parts.spellings)
    rates = rng.random((n, 1), dtype=np.float32) * min(_TOP_RATE, _MOST_HIDDEN / d)
    hidden = rng.random((n, d), dtype=np.float32) < rates
    hidden[np.arange(n), rng.integers(d, size=n)] = True
    hide(parts, flags, hidden)


class HidingTask(CellTask):
    """Hides other cells of each row in each epoch."""

    def hide(self, flags: Flags) -> None:
        _hide_at_random(self.network.parts, flags, self.streams.draws)


def train_imputer(
    parts: Parts,
    networks: list[TableNetwork],
    X: Floats,
    weights: Floats,
    trainer: Trainer,
) -> tuple[list[TableNetwork], History]:
    """Train the `networks` further or, if there are none, train new ones."""
    n, streams, settings = len(X), trainer.streams, trainer.settings
    count, design = _RECIPE.design(settings, parts, n)
    count = len(networks) or count
    folds = trainer.hold_out(parts, X, settings.validation_fraction, count)

    def encode(rows: slice) -> Encoded:
        return parts.encode(parts.expand(X[rows]), jitter=True)

    rows = encode_all(encode, n, len(parts.margins))
    rows.log_fixed[:] = rows.log_slope[:] = 0  # They are sums over all cells.
    order = np.array(used_parts(parts, range(X.shape[1])))
    has_head = ~np.isin(order, [x.month for x in parts.spellings])
    ranks = np.array([0 * order, np.where(has_head, 1, -1)])
    some = slice(None, None, -(-n // _ROWS_FOR_MOMENTS))
    networks = networks or [
        TableNetwork(
            parts,
            order,
            ranks,
            fit_moments(rows.cells[some, :, POSITION], weights[some], fold[some]),
            design._replace(is_two_way=True),
            streams.weights,
        )
        for fold in folds
    ]
    jobs = []
    for network, fold in zip(networks, folds, strict=True):
        training, (_, own, _) = Examples.split(rows, weights, fold)
        own = np.tile(own, min(1 + _JUDGES // (len(own) + 1), _MOST_REPEATS))
        judges = Examples(rows.take(own), np.arange(len(own)), weights[own])
        _hide_at_random(parts, judges.rows.flags, streams.hold_out)
        jobs.append(Job(network, _RECIPE.schedule(settings, n), training, judges))
    noise = trainer.propose(parts, X, weights, networks[0])
    return networks, trainer.train(jobs, noise, HidingTask)


def score_cells(networks: list[TableNetwork], X: Floats) -> Floats:
    """Return the sum of the log-likelihoods of a row's cells, each given the rest."""
    parts = networks[0].parts
    rows = parts.encode(parts.expand(X))
    total = rows.log_fixed + rows.log_slope
    for column in np.eye(X.shape[1], dtype=bool):
        hide(parts, flags := rows.flags.copy(), np.tile(column, (len(X), 1)))
        logs = [network.sums(rows._replace(flags=flags))[0] for network in networks]
        total += np.logaddexp.reduce(logs) - np.log(len(logs))
    return total
