"""What networks say about one part of some rows, as distributions in NumPy.

The arrays here have a line for each term, and a column for each row. All that is said
about a row depends on no other row.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, softmax

from sknce._kernels.knots import interpolate
from sknce._table_model.margin import LOW, TERM, WIDTH, Margin
from sknce._table_model.network import TableNetwork
from sknce._table_model.parts import Encoded
from sknce._tables.heaps import are_far
from sknce._training import checkpoint
from sknce._utils.typing import Floats, Indices, Mask

# In its own scales, a bump's tail is exponential this far from its location.
_TAIL = 20.0
# The nodes of a bump reach this far, as normal scores.
_OUTER_NODE = 4.0
_N_HALVINGS = 44


class Head(NamedTuple):
    """A part's distribution: single values, and logistic bumps on the warped scale."""

    margin: Margin
    #: The probabilities of the terms of special values, and then those of copies.
    singles: Floats
    #: The values that the copies stand for.
    copied: Floats
    #: The bumps' probabilities, locations and scales.
    weights: Floats
    locations: Floats
    scales: Floats

    @classmethod
    def average(cls, heads: Sequence["Head"], shares: Floats | None = None) -> "Head":
        """Return the mixture of some heads of the same part and rows."""
        shares = np.full(len(heads), 1 / len(heads)) if shares is None else shares
        pairs = list(zip(heads, shares, strict=True))
        return heads[0]._replace(
            singles=np.sum([x.singles * share for x, share in pairs], axis=0),
            weights=np.concatenate([x.weights * share for x, share in pairs]),
            locations=np.concatenate([x.locations for x in heads]),
            scales=np.concatenate([x.scales for x in heads]),
        )

    @property
    def centre(self) -> Floats:
        """The mean of each row's bumps."""
        total = self.weights.sum(axis=0) + 1e-300
        return (self.weights * self.locations).sum(axis=0) / total

    def log_probability(self, cells: Floats) -> Floats:
        """Score encoded cells as the kernel does. The part has no bounds or copies."""
        terms = cells[:, TERM].astype(np.intp)
        low, width = cells[:, LOW].astype(float), cells[:, WIDTH].astype(float)
        is_single, is_wide = (terms >= 0) & (terms < len(self.singles)), width > 0
        own = np.zeros(len(cells))
        own[is_single] = self.singles[terms[is_single], is_single] + 1e-300
        a, length = (low - self.locations) / self.scales, width / self.scales + 1e-300
        # A logistic's mass up to b is sigmoid(b) sigmoid(-a) (1 - exp(a - b)).
        logs = np.minimum(a + length, 0) - np.maximum(a, 0)
        top = logs.max(axis=0, initial=-np.inf)
        bumps = np.exp(logs - top) * -np.expm1(-length) / length / self.scales
        bumps /= (1 + np.exp(-np.abs(a))) * (1 + np.exp(-np.abs(a + length)))
        with np.errstate(divide="ignore"):
            body = top + np.log((bumps * (self.weights + 1e-300)).sum(axis=0))
            own = np.log(own / np.where(is_wide, width, 1))
        scores = np.logaddexp(own, np.where(is_single & ~is_wide, -np.inf, body))
        return np.where(terms < 0, 0, scores)

    def within_walls(self) -> "Outcomes":
        """Return the distribution of what may be drawn or filled in."""
        margin, column, n = self.margin, self.margin.column, self.singles.shape[1]
        is_own = margin.terms < margin.n_values
        values = np.broadcast_to(margin.specials[is_own, None], (is_own.sum(), n))
        masses = self.singles[margin.terms[is_own]]
        if not margin.has_body:
            shares = np.exp(margin.log_shares)
            shares /= np.bincount(margin.terms, shares)[margin.terms]
            masses *= shares[:, None]
        if len(copied := self.copied):
            is_usable = column.permits(copied) & ~np.isnan(copied)
            values = np.vstack([values, np.where(is_usable, copied, column.origin)])
            masses = np.vstack([masses, self.singles[margin.n_values :] * is_usable])
        if not margin.has_body:
            masses /= masses.sum(axis=0)
            return Outcomes(margin, values, masses, *np.empty((5, 0, n)))

        reach, scales = column.reach, self.scales
        if column.has_steps:
            halves = column.span(reach) + np.array([-0.5, 0.5])
            reach = column.origin + halves * column.step
        ends = margin.warp.forward(np.append(reach, margin.edges))[0]
        locations = self.locations.clip(
            ends[0] - _TAIL * scales, ends[1] + _TAIL * scales
        )
        start, stop, first, last = expit((ends[:, None, None] - locations) / scales)
        weights = self.weights * (stop - start) / (last - first) + 1e-300
        total = masses.sum(axis=0) + weights.sum(axis=0)
        bumps = weights / total, locations, scales, start, stop - start
        return Outcomes(margin, values, masses / total, *bumps)


class Outcomes(NamedTuple):
    """Single `values` with their `masses`, and bumps that are cut off at the walls."""

    margin: Margin
    values: Floats
    masses: Floats
    weights: Floats
    locations: Floats
    scales: Floats
    #: The shares of each whole bump that lie below the walls, and between them.
    below: Floats
    between: Floats

    def take(self, rows: Indices) -> "Outcomes":
        """Return those of some of the rows."""
        return Outcomes(self.margin, *(x[:, rows] for x in self[1:]))

    def nodes(self, count: int) -> tuple[Floats, Floats]:
        """Return the single values and `count` of each bump, with their probabilities.

        Each bump's nodes are shifted, so that together they resolve a column's steps.
        """
        n_bumps, n = self.weights.shape
        levels, shares = _node_shares(count, n_bumps)
        levels = self.below + levels * self.between
        with np.errstate(divide="ignore"):
            u = self.locations + self.scales * np.log(levels / (1 - levels))
        # The warp's tails grow so fast that they would decide a mean, so they are cut.
        warp = self.margin.warp
        ends = warp.values[[0, -1]] + [-1, 1]
        grid = np.concatenate([ends[:1], warp.values, ends[1:]])
        x = interpolate(grid, warp.inverse(grid), u)[0]
        return (
            np.vstack([self.values, x.reshape(-1, n)]),
            np.vstack([self.masses, (shares * self.weights).reshape(-1, n)]),
        )

    def quantiles(self, levels: Floats) -> Floats:
        """Return a line of quantiles for each of the rising `levels`."""
        warp, n = self.margin.warp, self.masses.shape[1]
        places = warp.forward(self.values)[0]
        reach = 3 * _TAIL * self.scales
        ends = np.vstack([places, self.locations - reach, self.locations + reach])
        low = np.tile(ends.min(axis=0) - 1, (len(levels), 1))
        width = ends.max(axis=0) + 1 - low[0]
        for _ in range(_N_HALVINGS):
            width = width / 2
            u = (low + width)[:, None]
            shares = expit((u - self.locations) / self.scales) - self.below
            total = (np.clip(shares / self.between, 0, 1) * self.weights).sum(axis=1)
            total += ((places <= u) * self.masses).sum(axis=1)
            low += width * (total < levels[:, None])
        x = self._as_values(low + width / 2).reshape(-1, n)
        for value, place in zip(self.values, places, strict=True):
            np.copyto(x, value, where=np.abs(place - low) <= 2 * width)
        # Rounding may carry a value past a heap that lies between two steps.
        return np.maximum.accumulate(x)

    def draw(self, uniforms: Floats) -> Floats:
        """Return a draw for each of `uniforms`, which has one or more lines of rows."""
        shares = np.vstack([self.masses, self.weights])
        ends = np.cumsum(shares, axis=0)
        uniforms = uniforms * ends[-1]
        terms = (ends[:-1, None] <= uniforms).sum(axis=0)
        x, rows = np.empty(terms.shape), np.indices(terms.shape)[1]
        is_single = terms < len(self.masses)
        x[is_single] = self.values[terms[is_single], rows[is_single]]
        # What is left of the uniform number places the draw within its bump.
        term, row = terms[~is_single], rows[~is_single]
        rest = (ends[term, row] - uniforms[~is_single]) / shares[term, row]
        at = term - len(self.masses), row
        share = self.below[at] + np.clip(1 - rest, 0, 1) * self.between[at]
        offsets = logit(np.clip(share, 1e-300, 1 - 1e-16))
        x[~is_single] = self._as_values(self.locations[at] + self.scales[at] * offsets)
        return x

    def _as_values(self, u: Floats) -> Floats:
        return self.margin.column.nearest(self.margin.warp.inverse(u))


def predict_heads(
    networks: Sequence[TableNetwork], rows: Encoded, wanted: Mapping[int, Mask]
) -> dict[int, list[Head]]:
    """Return each network's heads of some parts, each for the rows that it marks."""
    parts, marks = networks[0].parts, np.array(list(wanted.values()))
    described = []
    for network in networks:
        checkpoint()
        places = np.array([network.order.tolist().index(x) for x in wanted], np.int64)
        described.append(network.kernel.describe(rows.cells, rows.flags, places, marks))
    heads: dict[int, list[Head]] = {part: [] for part in wanted}
    for part, *by_network in zip(wanted, *described, strict=True):
        margin, sources = parts.margins[part], parts.copies.get(part, [])
        copied = rows.values.T[[j for j, _ in sources]][:, wanted[part]]
        copied = margin.column.snap(copied) if sources else copied
        n_singles = margin.n_values + len(sources)
        for lines in by_network:
            bumps = lines[n_singles:].reshape(3, -1, lines.shape[1])
            shares = lines[: n_singles + len(bumps[0])]
            shares /= shares.sum(axis=0)
            heads[part].append(Head(margin, lines[:n_singles], copied, *bumps))
    return heads


def first_heads(networks: Sequence[TableNetwork], rows: Encoded) -> list[Head]:
    """Return each network's head of the first part, for all rows."""
    return predict_heads(networks, rows, {0: np.ones(len(rows.cells), dtype=bool)})[0]


def weighted_mean(values: Floats, shares: Floats) -> Floats:
    """Return the mean of nodes, which rounding does not carry outside them."""
    return (values * shares).sum(axis=0).clip(values.min(axis=0), values.max(axis=0))


def estimate(margin: Margin, values: Floats, shares: Floats, is_exact: bool) -> Floats:
    """Return what fills a gap in a number: the mean of nodes, rounded if `is_exact`.

    A far code, such as -999, is no part of a mean. It fills the gap if it is likelier
    than all other values together.
    """
    column, codes = margin.column, margin.specials[margin.is_apart & margin.has_body]
    codes = codes[are_far(codes, *margin.warp.inverse(np.array([-2.5, 2.5])))]
    if len(codes):
        own = shares * np.isin(values, codes)
        is_code = own.sum(axis=0) > shares.sum(axis=0) / 2
        shares = np.where(is_code, own == own.max(axis=0), shares - own)
    x = weighted_mean(values, shares / shares.sum(axis=0))
    if is_exact or (column.is_closed and margin.has_body):
        return column.nearest(x)
    return column.within_walls(x)


@cache
def _node_shares(count: int, n_bumps: int) -> tuple[Floats, Floats]:
    """Return the share of each bump that lies below each node, and the node's own."""
    shifts = (np.arange(n_bumps) * (5**0.5 - 1) / 2 + 0.5) % 1
    scores = (2 * (np.arange(count)[:, None] + shifts) / count - 1) * _OUTER_NODE
    return ndtr(scores)[..., None], softmax(-(scores**2) / 2, axis=0)[..., None]
