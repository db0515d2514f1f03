"""Rare levels whose rows have clearly other numbers than the rest.

A network learns such a *small group* so slowly that it would stop, or smooth the group
away, before it has. So the level's column comes first in every order, and each network
starts with a hidden unit that moves the group's numbers.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sknce._table_model import wiring
from sknce._table_model.margin import LEVEL, POSITION
from sknce._table_model.network import TableNetwork
from sknce._table_model.parts import Parts
from sknce._table_model.regression import Regression
from sknce._tables.columns import Levels
from sknce._utils.typing import Floats, Mask

_FEWEST_ROWS, _LARGEST_SHARE = 5, 0.05
_MOST_GROUPS = 8
# One unit cannot pick a level out of the embeddings of many more than these.
_MOST_LEVELS = 32
# In standard deviations. A nearer group gains less than a fixed order costs.
_APART = 1.6
# The input of a group's unit, in the group's rows.
_SIGNAL = 3.0


class SmallGroup(NamedTuple):
    """A level of a column, with the positions of all parts in its rows."""

    column: int
    level: int
    positions: Floats


def find_small_groups(parts: Parts, cells: Floats, held_out: Mask) -> list[SmallGroup]:
    """Return the small groups among the rows not `held_out`, the clearest first."""
    found, rows = [], np.flatnonzero(~held_out)
    is_predicted = ~np.isin(parts.owners, list(parts.space.derivations))
    for j, column in enumerate(parts.space.columns):
        if not isinstance(column, Levels) or len(column.values) > _MOST_LEVELS:
            continue
        levels = cells[rows, j, LEVEL].astype(np.intp)
        counts = np.bincount(levels)[: len(parts.margins[j].specials)]
        is_small = (counts >= _FEWEST_ROWS) & (counts < _LARGEST_SHARE * len(rows))
        for level in np.flatnonzero(is_small):
            members = rows[levels == level]
            positions = cells[members, :, POSITION].clip(-6, 6).astype(float)
            if (gap := np.max(abs(_clear_means(positions)) * is_predicted)) > _APART:
                found.append((gap, SmallGroup(j, int(level), positions)))
    return [group for _, group in sorted(found, key=lambda x: -x[0])[:_MOST_GROUPS]]


def _clear_means(x: Floats) -> Floats:
    """Return the means of standard normal columns, or 0 if within five errors."""
    sums, sizes = np.nansum(x, axis=0), np.sum(~np.isnan(x), axis=0).clip(1)
    return sums / sizes * (abs(sums) > 5 * np.sqrt(sizes))


def start_from_groups(network: TableNetwork, groups: list[SmallGroup]) -> None:
    """Give each group a unit that moves its numbers to their means."""
    if not groups:
        return
    plan, weights = network.wiring, network.weights.value
    first, is_seen = plan.view(weights, wiring.FIRST)
    bodies = np.flatnonzero(plan.parts["body"] >= 0).tolist()
    regression = Regression.of(network.mean[None], network.factor[None])
    is_free = np.ones(network.n_units, dtype=bool)
    for column, level, positions in groups:
        place = network.order.tolist().index(column)
        table = plan.view(weights, plan.number(wiring.EMBEDDING, place))[0]
        table = table.reshape(plan.parts["n_levels"][place], -1)
        slots = plan.parts["first_input"][place] + np.arange(table.shape[1])
        if slots[-1] >= first.shape[1] or not np.any(is_free & is_seen[:, slots[-1]]):
            continue
        unit = np.argmax(is_free & is_seen[:, slots[-1]])
        is_free[unit] = False
        for layer in range(1, network.n_layers, 2):
            plan.view(weights, wiring.HIDDEN_LAYERS + layer)[0][unit] = 0
        is_level = np.arange(len(table)) == level
        first[unit] = 0
        first[unit, slots] = _SIGNAL * np.linalg.lstsq(table, is_level, rcond=1e-3)[0]
        x = positions[:, network.order[bodies]]
        centres, deviations = regression.condition(x[None])[..., 0]
        shifts = _clear_means(((x.T - centres) / deviations).T)
        for body, shift in zip(bodies, shifts, strict=True):
            last = plan.view(weights, plan.number(wiring.LAST, body))[0]
            n_bumps = plan.parts["n_bumps"][body]
            if n_bumps and unit < last.shape[1]:
                # This output is the place of the first bump, which the others follow.
                last[-2 * n_bumps, unit] = shift / (_SIGNAL * expit(_SIGNAL))
