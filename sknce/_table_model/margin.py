"""What is learned about each column alone, and how its cells appear to a network.

A column's probability is divided among *terms*. Each of its *special values* (levels,
point masses, or the values of a column that has at most two) belongs to a term. The
last term is the *body*, which holds all other numbers, if there are enough of them. A
column without a body sets a small, fixed probability aside for unseen values.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from sknce._table_model.warp import ColumnWarp
from sknce._tables.columns import Column, find
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask
from sknce.noise.families import log_normal_density, log_normal_mass

#: The fields of an encoded cell. The kernels read the first three. POSITION is the
#: warped value as an input, or NaN. LEVEL picks the cell's embedding.
TERM, LOW, WIDTH, POSITION, LEVEL = range(5)

# Rarer levels than this many share one term, which they divide by their frequencies.
_MAX_TERMS = 128
# A constant column has never changed, so a change must count as an outlier.
_CHANGE_OF_A_CONSTANT = 1e-15
# Steps that are narrower on the warped scale are jittered in training.
_NARROW_STEP = 0.01


class Encoded(NamedTuple):
    """Rows as the networks and the noise take them."""

    #: The rows as numbers, of shape (n, d).
    X: Floats
    #: The fields of each cell in single precision, of shape (n, 5, d).
    cells: Floats
    #: Each row's sum of the log-probabilities that no model decides.
    log_fixed: Floats
    #: Each row's sum of the warps' log-slopes, over the cells of bodies.
    log_slope: Floats


class Margin(Stored):
    """One column's terms with their frequencies, and the warp of its body."""

    _schema = Schema(
        "Margin",
        column=fields.part(Column),
        specials="n_specials?",
        terms=fields.array(np.int64, "n_specials?", non_negative=True),
        log_shares="n_specials?",
        frequencies=fields.array(np.float64, "n_terms", non_negative=True),
        has_body=fields.of(bool),
        log_unseen=fields.NUMBER,
        warp=fields.part(ColumnWarp),
        wide_steps="2 n_steps?",
    )

    def __init__(
        self, column: Column, x: Floats, weights: Floats, seen: Floats
    ) -> None:
        """Fit to weighted cells `x`. `seen` has the held-out cells as well."""
        self.column = column
        seen = seen[~np.isnan(seen)]
        x, weights = x[~np.isnan(x)], weights[~np.isnan(x)]
        if not len(x):
            x, weights = seen, np.ones(len(seen))
        weights = weights / weights.mean()
        self.specials = self._find_specials(seen)
        x = self.column.snap(x)
        place = find(self.specials, x)
        rest = np.unique(x[place < 0])
        self.has_body = column.type != "categorical" and (
            len(rest) > 1 or not len(self.specials)
        )
        step = column.step * self.is_integer
        if self.has_body:
            self.warp = ColumnWarp.fit(
                x[place < 0], weights[place < 0], step, self.specials
            )
        else:
            self.warp = ColumnWarp.around(np.r_[self.specials, rest], step)
        self.wide_steps = np.empty((2, 0))
        if self.has_body and self.is_integer:
            steps = np.array(self.interval(rest))
            self.wide_steps = steps[:, steps[1] >= _NARROW_STEP].copy()
        counts = np.bincount(place + 1, weights, len(self.specials) + 1)
        self._share_out(counts[1:], counts[0])

    def _find_specials(self, seen: Floats) -> Floats:
        if not self.is_integer:
            return self.column.values
        first, last = self.column.span
        if last - first < 2:
            return self.column.point(np.arange(first, last + 1))
        distinct = np.unique(self.column.snap(seen))
        return distinct if len(distinct) <= 2 else distinct[:0]

    def _share_out(self, counts: Floats, n_others: float) -> None:
        """Set the probabilities of the terms, and of each special value within its."""
        n_rows = counts.sum() + n_others
        self.log_unseen = -math.inf
        if not self.has_body and self._room() > 1e-9:
            # The estimate of Good and Turing: the share of rows that have a value
            # to themselves.
            n_alone = np.count_nonzero((counts > 0) & (counts < 1.5)) + n_others
            share = min(0.5, (n_alone + 0.05) / (n_rows + 1))
            is_constant = len(counts) == 1 and not n_others
            self.log_unseen = math.log(_CHANGE_OF_A_CONSTANT if is_constant else share)
        counts = counts + 0.5
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        self.terms = np.minimum(ranks, _MAX_TERMS - 1).astype(np.int64)
        totals = np.bincount(self.terms, counts)
        self.log_shares = np.log(counts / totals[self.terms])
        self.log_shares += math.log1p(-math.exp(self.log_unseen)) - self.log_step
        totals = np.append(totals, [n_others + 0.5] * self.has_body)
        self.frequencies = totals / totals.sum()

    @property
    def is_integer(self) -> bool:
        """Whether the column's values are the points of a grid."""
        return self.column.type == "integer"

    @property
    def log_step(self) -> float:
        """The log of the width by which a step's probability is divided."""
        return math.log(self.column.step) if self.is_integer else 0.0

    @property
    def n_values(self) -> int:
        """The number of terms apart from the body, which is also the body's number."""
        return len(self.frequencies) - self.has_body

    @property
    def n_levels(self) -> int:
        """The number of embeddings: the special values', any other value's, a gap's."""
        return len(self.specials) + 2

    @property
    def edges(self) -> Floats:
        """Where the body ends: at the bounds, or at the outer edges of the steps."""
        if not self.is_integer:
            return self.column.bounds
        halves = self.column.span + np.array([-0.5, 0.5])
        return self.column.origin + halves * self.column.step

    @property
    def warped_edges(self) -> Floats:
        """The same on the warped scale."""
        return self.warp.forward(self.edges)[0]

    def interval(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the warped start and width of the step of the grid around each `x`."""
        step, edges = self.column.step, self.edges
        low, log_slope = self.warp.forward(np.maximum(x - step / 2, edges[0]))
        high, _ = self.warp.forward(np.minimum(x + step / 2, edges[1]))
        # Far out, subtracting the two loses every digit of the width.
        is_exact = high - low > 1e-7
        return low, np.where(is_exact, high - low, np.exp(log_slope) * step + 1e-300)

    def encode(
        self, x: Floats, *, jitter: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """Return the fields of cells, and their fixed log-probabilities and log-slopes.

        With `jitter`, a rounded continuous cell is the whole interval it stands for.
        """
        cells, (log_fixed, log_slope) = np.zeros((5, len(x))), np.zeros((2, len(x)))
        is_known: Mask = ~np.isnan(x)
        x = self.column.snap(x)
        place = find(self.specials, x)
        is_special = place >= 0
        is_other = is_known & ~is_special
        cells[TERM], cells[POSITION], cells[LEVEL] = -1, np.nan, self.n_levels - 1
        place, others = place[is_special], x[is_other]
        cells[TERM, is_special], cells[LEVEL, is_special] = self.terms[place], place
        log_fixed[is_special] = self.log_shares[place]
        if not self.has_body:
            log_fixed[is_other] = self._log_unseen(others) if len(others) else 0
            return cells, log_fixed, log_slope

        cells[TERM, is_other], cells[LEVEL, is_other] = self.n_values, self.n_levels - 2
        if self.is_integer:
            low, width = self.interval(others)
            position = _median(low, width)
            log_slope[is_other] = np.log(width) - self.log_step
        else:
            position, log_slope[is_other] = self.warp.forward(others)
            is_spread = jitter and self.column.step
            low, width = self.interval(others) if is_spread else (position, 0 * others)
        cells[LOW, is_other], cells[WIDTH, is_other] = low, width
        cells[POSITION, is_other] = position
        return cells, log_fixed, log_slope

    def decode(self, terms: Indices, u: Floats, uniforms: Floats) -> Floats:
        """Return the values for drawn terms and warped positions.

        `uniforms` choose among the levels that share the last term.
        """
        x = (
            self.column.round(self.warp.inverse(u))
            if self.has_body
            else np.empty(len(u))
        )
        if len(self.specials):
            by_term = np.argsort(self.terms, kind="stable")
            rare = np.cumsum(np.exp(self.log_shares[by_term[self.n_values - 1 :]]))
            within = np.searchsorted(rare[:-1], uniforms * rare[-1])
            is_special = terms < self.n_values
            places = terms + within * (terms == self.n_values - 1)
            x[is_special] = self.specials[by_term[places[is_special]]]
        return x

    def _room(self) -> float:
        """Return the standard normal mass of the warped values that are not special."""
        if self.column.type == "categorical":
            return 1.0
        room = np.diff(ndtr(self.warped_edges))[0]
        if self.is_integer:
            low, width = self.interval(self.specials)
            room -= (ndtr(low + width) - ndtr(low)).sum()
        return float(room)

    def _log_unseen(self, x: Floats) -> Floats:
        """Spread the unseen values' probability as a normal on the warped scale.

        The unseen levels of a categorical column are one outcome together.
        """
        if self.column.type == "categorical" or self.log_unseen == -math.inf:
            return np.full(len(x), self.log_unseen)
        u, log_slope = self.warp.forward(x)
        log_density = log_normal_density(u) + log_slope
        if self.is_integer:
            low, width = self.interval(x)
            log_mass = log_normal_mass(low, low + width) - self.log_step
            log_density = np.where(width > 1e-6, log_mass, log_density)
        return self.log_unseen + log_density - math.log(self._room())

    def _check_state(self, check: fields.Check) -> None:
        is_whole = np.array_equal(np.unique(self.terms), np.arange(self.n_values))
        check.require(is_whole, "terms", "all the terms of values")


def _median(low: Floats, width: Floats) -> Floats:
    """Return the median of a standard normal within each interval."""
    centre = low + width / 2
    is_wide = (width > 0.1) & (low < 5) & (low + width > -5)
    centre[is_wide] = ndtri((ndtr(low[is_wide]) + ndtr((low + width)[is_wide])) / 2)
    return centre


def encode(margins: list[Margin], X: Floats, *, jitter: bool = False) -> Encoded:
    """Return the rows of a table in the form that the models take."""
    cells = np.empty((len(X), 5, len(margins)), dtype=np.float32)
    log_fixed, log_slope = np.zeros((2, len(X)))
    for j, margin in enumerate(margins):
        fields, fixed, slope = margin.encode(X[:, j], jitter=jitter)
        cells[:, :, j] = fields.T
        log_fixed += fixed
        log_slope += slope
    return Encoded(X, cells, log_fixed, log_slope)
