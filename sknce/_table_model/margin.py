"""What is learned about each part alone, and how its cells appear to a network.

A part's probability is divided among *terms*. Its *special values* are its levels, its
heaps, or the values of a column that has at most two. The last term is the *body*,
which spreads over all numbers, if there are enough of them. A heap on a grid has the
body's mass on its step as well as its own term. A part without a body sets a small
probability aside for unseen values.
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from sknce._table_model.warp import ColumnWarp
from sknce._tables.columns import Column, find
from sknce._tables.numbers import outer_heaps
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce.noise.families import log_normal_density, log_normal_mass

#: The fields of an encoded cell: its term, or -1; the warped start and width of its
#: step; its warped value as an input, or NaN; and the level that picks its embedding.
TERM, LOW, WIDTH, POSITION, LEVEL = range(5)
#: The flags of a cell. It is hidden as an input; no target of training; no part of the
#: score; or trained against the network's own distribution, whatever the noise.
HIDDEN, UNTRAINED, UNCOUNTED, OWN_NOISE = 1, 2, 4, 8
#: Shifted by a copy's number: the cell equals its source, or that source is of no use.
COPIED, UNCOPIABLE = 16, 128

# Rarer levels than this many share one term, and rarer heaps have only the body.
_MAX_TERMS = 128
# The warp's tails grow so fast that a draw beyond this could be millions of deviations
# out. Scores need those tails, to stay moderate for a wild cell.
_WILD = 4.5
# A constant column has never changed, so a change must count as an outlier.
_CHANGE_OF_A_CONSTANT = 1e-15


class Margin(Stored):
    """One part's terms with their frequencies, and the warp of its body.

    A special value `is_apart` if it lies beyond the body or off its grid, as a code or
    a cap does. It then has no position.
    """

    _schema = Schema(
        "Margin",
        derived=["edges", "_tame"],
        column=fields.part(Column),
        specials="n_specials?",
        is_apart=fields.array(np.bool_, "n_specials?"),
        terms=fields.array(np.int64, "n_specials?", non_negative=True),
        log_shares="n_specials?",
        frequencies=fields.array(np.float64, "n_terms", non_negative=True),
        has_body=fields.of(bool),
        log_unseen=fields.NUMBER,
        warp=fields.part(ColumnWarp),
        extent="2",
    )

    def __init__(self, column: Column, x: Floats, weights: Floats) -> None:
        """Fit to weighted cells."""
        self.column = column
        x, weights = column.snap(x[~np.isnan(x)]), weights[~np.isnan(x)]
        weights, distinct = weights / weights.mean(), np.unique(x)
        #: The range of the training cells, apart from wild ones.
        self.extent = distinct[[0, -1]]
        self.specials = specials = self._find_specials(distinct)
        self.is_apart = np.ones(len(specials), dtype=bool)
        if column.has_steps and len(distinct) > 2:
            self.is_apart = np.isin(specials, outer_heaps(distinct, specials))
            self.is_apart |= ~column.is_value(specials)
        n_others = np.isin(distinct, specials[self.is_apart], invert=True).sum()
        self.has_body = bool(n_others > 1 or not len(specials))
        self.is_apart |= not self.has_body
        place = find(specials, x)
        counts = np.bincount(place + 1, weights, len(specials) + 1)[1:]
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        self.terms = np.minimum(ranks, _MAX_TERMS - 1).astype(np.int64)
        step = column.step * column.has_steps
        if not self.has_body:
            self.warp = ColumnWarp.around(np.r_[specials, distinct], step)
            self._share_out(counts, weights[place < 0].sum())
            return
        in_term = np.where(self.is_apart, 1, self.term_share) * (ranks < _MAX_TERMS - 1)
        weights = weights * (1 - np.append(in_term, 0)[place])
        step *= not getattr(column, "is_smooth", False)
        self.warp = ColumnWarp.fit(
            x[weights > 0], weights[weights > 0], step, specials[counts > 0]
        )
        # The outer knots skip the most extreme rows.
        self.extent = self.extent.clip(
            *self.warp.inverse(self.warp.values[[0, -1]] + [-1, 1])
        )
        self.log_unseen, self.log_shares = -math.inf, np.zeros(len(specials))
        if column.is_closed:  # The body holds this share. Only p-values need it.
            self.log_unseen = math.log((np.sum(counts < 1.5) + 0.05) / (len(x) + 1))
        totals = np.bincount(self.terms, counts * in_term)[: _MAX_TERMS - 1]
        shares = np.append(totals, weights.sum()) + 0.5
        self.frequencies = shares / shares.sum()

    def _find_specials(self, distinct: Floats) -> Floats:
        column = self.column
        if column.has_steps:
            first, last = column.span(column.bounds)
            if last - first < 2:
                return column.point(np.arange(first, last + 1))
            if len(distinct) <= 2:
                return distinct
        return column.values

    def _share_out(self, counts: Floats, n_others: float) -> None:
        """Without a body, set the terms' probabilities, and each value's within its."""
        self.log_unseen = -math.inf
        if self.column.n_unseen and self._room() > 1e-9:
            # The estimate of Good and Turing: the share of rows that have a value
            # to themselves.
            n_alone = np.count_nonzero((counts > 0) & (counts < 1.5)) + n_others
            share = min(0.5, (n_alone + 0.05) / (counts.sum() + n_others + 1))
            is_constant = len(counts) == 1 and not n_others
            self.log_unseen = math.log(_CHANGE_OF_A_CONSTANT if is_constant else share)
        counts = counts + 0.5
        totals = np.bincount(self.terms, counts)
        self.log_shares = np.log(counts / totals[self.terms])
        self.log_shares += math.log1p(-math.exp(self.log_unseen)) - self.log_step
        self.frequencies = totals / totals.sum()

    @property
    def term_share(self) -> float:
        """The share of its rows with which the term of a heap within the body starts.

        The others widen its step on the warped scale, so the body draws it too.
        """
        return 0.5 if self.column.is_closed else 0.95

    @property
    def log_step(self) -> float:
        """The log of the width by which a step's probability is divided."""
        return math.log(getattr(self.column, "width", 1.0))

    @property
    def n_values(self) -> int:
        """The number of terms apart from the body, which is also the body's number."""
        return len(self.frequencies) - self.has_body

    @property
    def n_levels(self) -> int:
        """The number of embeddings: the special values', any other value's, a gap's."""
        return len(self.specials) + 2

    @cached_property
    def edges(self) -> Floats:
        """Where the body ends: at the bounds, or at the outer edges of the steps."""
        column = self.column
        if not column.has_steps:
            return column.bounds
        halves = column.span(column.bounds) + np.array([-0.5, 0.5])
        return column.origin + halves * column.step

    @property
    def warped_edges(self) -> Floats:
        """The same on the warped scale."""
        return self.warp.forward(self.edges)[0]

    def interval(self, x: Floats, step: float = 0.0) -> tuple[Floats, Floats]:
        """Return the warped start and width of the step, or of `step`, at `x`."""
        step, edges = step or self.column.step, self.edges
        ends = (x + np.multiply.outer([-step / 2, step / 2], np.ones(x.shape))).clip(
            *edges
        )
        (low, high), (log_slope, _) = self.warp.forward(ends)
        # Far out, subtracting the two loses every digit of the width.
        is_exact = high - low > 1e-7
        return low, np.where(is_exact, high - low, np.exp(log_slope) * step + 1e-300)

    def encode(self, x: Floats, jitter: bool = False) -> tuple[Floats, Floats, Floats]:
        """Return the fields of cells, and their fixed log-probabilities and log-slopes.

        With `jitter`, a rounded cell without steps is the interval that it stands for.
        """
        column = self.column
        cells = np.empty((5, len(x)), dtype=np.float32)
        cells[:] = np.array([[-1, 0, 0, np.nan, self.n_levels - 1]]).T
        log_fixed, log_slope = np.zeros((2, len(x)))
        log_fixed += column.log_discount(x)
        x, in_body = column.snap(x), ~np.isnan(x)
        if self.has_body:
            cells[TERM, in_body], cells[LEVEL, in_body] = (
                self.n_values,
                self.n_levels - 2,
            )
        rows = apart = np.flatnonzero((place := find(self.specials, x)) >= 0)
        if len(rows):
            place = place[rows]
            cells[TERM, rows], cells[LEVEL, rows] = self.terms[place], place
            log_fixed[rows] += self.log_shares[place]
            apart = rows[self.is_apart[place]]
            if self.has_body and column.has_steps:  # Only a heap off the grid is left.
                rows = rows[~column.is_value(x[rows])]
                log_fixed[rows] -= self.log_step
            in_body[rows] = False
        if not in_body.any():
            return cells.T, log_fixed, log_slope
        x = x[in_body]
        if not self.has_body:
            log_fixed[in_body] += self._log_unseen(x)
        elif column.has_steps:
            low, width = self.interval(x)
            cells[LOW, in_body], cells[WIDTH, in_body] = low, np.maximum(width, 1e-30)
            cells[POSITION, in_body] = _median(low, width)
            cells[POSITION, apart] = np.nan
            log_slope[in_body] = np.log(width) - self.log_step
        else:
            position, log_slope[in_body] = self.warp.forward(x)
            cells[LOW, in_body] = cells[POSITION, in_body] = position
            if jitter and column.step:
                cells[LOW, in_body], cells[WIDTH, in_body] = self.interval(x)
        return cells.T, log_fixed, log_slope

    def decode(self, terms: Indices, x: Floats, uniforms: Floats) -> Floats:
        """Return the values for drawn terms, and for the body's unrounded draws `x`.

        `uniforms` choose among the levels that share the last term.
        """
        x = self.column.round(x) if self.has_body else np.empty(len(x))
        if len(self.specials):
            by_term = np.argsort(self.terms, kind="stable")
            is_special, places = terms < self.n_values, terms
            if not self.has_body:
                rare = np.cumsum(np.exp(self.log_shares[by_term[self.n_values - 1 :]]))
                within = np.searchsorted(rare[:-1], uniforms * rare[-1])
                places = terms + within * (terms == self.n_values - 1)
            x[is_special] = self.specials[by_term[places[is_special]]]
        return x

    def permits(self, x: Floats) -> Mask:
        """Tell which values may be drawn or filled in. A gap may."""
        if self.has_body:
            return self.column.permits(x)
        return np.isnan(x) | (find(self.specials, x) >= 0)

    @cached_property
    def _tame(self) -> Floats:
        ends = self.warp.values[[0, -1]]
        return self.warp.inverse(np.maximum(np.abs(ends) + 1, _WILD) * [-1, 1])

    def pull_in(self, x: Floats) -> Floats:
        """Return drawn values, of which none lies absurdly far beyond the rows."""
        return np.where(find(self.specials, x) < 0, x.clip(*self._tame), x)

    def _room(self) -> float:
        """Return the standard normal mass of the warped values that are not special."""
        if self.column.is_closed:
            return 1.0
        room = np.diff(ndtr(self.warped_edges))[0]
        if self.column.has_steps:
            low, width = self.interval(self.specials)
            room -= (ndtr(low + width) - ndtr(low)).sum()
        return float(room)

    def log_normal(self, x: Floats) -> Floats:
        """Return the scores of values under a standard normal on the warped scale."""
        u, log_slope = self.warp.forward(x)
        log_density = log_normal_density(u) + log_slope
        if not self.column.has_steps:
            return log_density
        low, width = self.interval(x)
        log_mass = log_normal_mass(low, low + width)
        log_density += math.log(self.column.step)
        return np.where(width > 1e-6, log_mass, log_density) - self.log_step

    def add_terms(
        self, cells: Floats, log_body: Floats, frequencies: Floats | None = None
    ) -> Floats:
        """Return the scores of encoded cells whose terms have their frequencies.

        `log_body` has a line of scores under the body for each. A gap scores zero.
        """
        log_terms = np.log(self.frequencies if frequencies is None else frequencies)
        terms = cells[:, TERM].astype(np.intp)
        own = np.append(log_terms, 0)[terms, None]
        if not self.has_body:
            return own
        scores = log_body + log_terms[-1]
        is_both = (terms < self.n_values) & (cells[:, WIDTH] > 0)
        scores[is_both] = np.logaddexp(scores[is_both], own[is_both] - self.log_step)
        is_single = (terms < self.n_values) & ~is_both
        scores[is_single] = own[is_single]
        return scores

    def score_alone(
        self, x: Floats, cells: Floats, frequencies: Floats | None = None
    ) -> Floats:
        """Return `add_terms` for a body that is standard normal when warped."""
        log_body = np.zeros(len(x))
        if self.has_body:
            log_body = self.log_normal(self.column.snap(np.nan_to_num(x)))
            log_body -= log_normal_mass(*self.warped_edges)
        return self.add_terms(cells, log_body[:, None], frequencies)[:, 0]

    def draw_alone(self, n: int, rng: Rng, frequencies: Floats | None = None) -> Floats:
        """Return draws of the distribution that `score_alone` describes."""
        frequencies = self.frequencies if frequencies is None else frequencies
        terms = rng.choice(len(frequencies), n, p=frequencies)
        x = self.warp.inverse(truncated_normal(self.warped_edges, rng, n))
        return self.decode(terms, x, rng.random(n))

    def _log_unseen(self, x: Floats) -> Floats | float:
        """Unseen numbers share their probability as a normal, and levels equally."""
        if self.column.is_closed or self.log_unseen == -math.inf:
            return self.log_unseen - math.log(max(self.column.n_unseen, 1))
        return self.log_unseen + self.log_normal(x) - math.log(self._room())

    def _check_state(self, check: fields.Check) -> None:
        n_terms = self.n_values + (self.has_body and len(self.terms) >= _MAX_TERMS)
        is_whole = np.array_equal(np.unique(self.terms), np.arange(n_terms))
        check.require(is_whole, "terms", "all the terms of values")


def truncated_normal(limits: Floats, rng: Rng, n: int) -> Floats:
    """Return standard normal draws between two limits, or two lines of them."""
    sign = np.where(
        limits[0] > -limits[1], -1, 1
    )  # The lower tail is the accurate one.
    a, b = ndtr(sign * limits[0]), ndtr(sign * limits[1])
    return sign * ndtri(np.clip(a + rng.random(n) * (b - a), 1e-300, 1 - 1e-16))


def _median(low: Floats, width: Floats) -> Floats:
    """Return the median of a standard normal within each interval."""
    centre = low + width / 2
    is_wide = (width > 0.1) & (low < 5) & (low + width > -5)
    centre[is_wide] = ndtri((ndtr(low[is_wide]) + ndtr((low + width)[is_wide])) / 2)
    return centre
