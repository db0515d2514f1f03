"""One part's distribution given the rest of its row.

The row is scored with each of some candidates in that part. Levels, codes, copies, the
commonest heaps and a short range of steps are all tried. The rest of the body is tried
on a coarse grid, then on a finer one where its mass lies, and is interpolated between.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sknce._table_model.heads import estimate
from sknce._table_model.margin import POSITION, WIDTH, Margin
from sknce._table_model.trials import NEVER, Trials
from sknce._utils.typing import Floats, Mask, Rng
from sknce.noise.families import log_normal_density

_MOST_STEPS = 24
_N_COARSE, _N_FINE = 9, 12
# In standard deviations of the peak that the noise expects.
_AROUND_PEAK = np.array([-5, -2.5, -1.2, 0, 1.2, 2.5, 5])
_PIECES = 4
_TRIED_HEAPS = 3


class Candidates(NamedTuple):
    """Pieces of a part's range. Each array has a line for each row."""

    #: A value for each piece, and how far it reaches to either side, when warped.
    values: Floats
    reach: Floats
    #: The width by which a piece's probability is divided to compare it with others.
    widths: Floats
    #: Each member's log-likelihood of the row with its cell in that piece.
    log_joint: Floats


class PartDistribution:
    """The distribution of a part in some rows, given the `values` of their other parts.

    Each network is conditioned separately, and the results are averaged. Otherwise the
    network that finds the rest of a row likeliest would decide alone. The noise counts
    against all of them by how likely it finds the rest of the row.
    """

    def __init__(self, trials: Trials) -> None:
        self.trials, self.margin = trials, trials.margin
        margin, self.part = trials.margin, trials.part
        self.own = margin.column.snap(trials.values[:, self.part])
        steps = _few_steps(margin)
        listed = np.union1d(margin.specials, [] if steps is None else steps)
        is_rare = ~margin.is_apart & (margin.terms >= _TRIED_HEAPS)
        rare = margin.specials[is_rare & (steps is None)]
        tried = np.setdiff1d(listed, rare)
        pieces = [self._listed(tried)] if len(tried) else []
        if steps is None:
            pieces += [*self._copies(listed), *self._grid(listed, rare)]
        self.values, self.reach, self.widths, log_joint = (
            np.concatenate(field, axis=-1) for field in zip(*pieces, strict=True)
        )
        self.probabilities = self._average(log_joint)

    def _average(self, log_joint: Floats) -> Floats:
        top = log_joint.max(axis=2, keepdims=True)
        shares = np.exp(log_joint - top)
        totals = shares.sum(axis=2, keepdims=True)
        evidence = top + np.log(totals)
        weights = np.exp(evidence - evidence.max(axis=0))
        n_networks = len(self.trials.networks)
        weights[:n_networks] = weights[:n_networks].mean(axis=0)
        return (shares * (weights / totals / weights.sum(axis=0))).sum(axis=0)

    def _listed(self, x: Floats, box: float = 1.0) -> Candidates:
        """Try single values. One without a step is one warped deviation wide."""
        margin, column = self.margin, self.margin.column
        log_sizes = np.log(box) + margin.log_step - column.log_discount(x)
        widths = np.exp(np.zeros(x.shape) - column.log_discount(x))
        if margin.has_body and column.has_steps:
            is_apart = np.isin(x, margin.specials[margin.is_apart])
            widths = np.where(is_apart, 1, margin.interval(x)[1])
        log_joint = self.trials.score(x) + log_sizes
        shape = log_joint.shape[1:]
        x, widths = np.broadcast_to(x, shape), np.broadcast_to(widths, shape)
        return Candidates(x, np.zeros(shape), widths, log_joint)

    def _copies(self, listed: Floats) -> list[Candidates]:
        """Try the value of each source that the part may copy, unless it is tried."""
        column = self.margin.column
        pieces: list[Candidates] = []
        fallback = column.round(self.margin.warp.inverse(np.zeros(1)))
        for source, rule in self.trials.parts.copies.get(self.part, ()):
            x = column.snap(self.trials.values[:, [source]])
            is_new = (column.round(x) == x) & ~np.isin(x, listed)
            for earlier in pieces:
                is_new &= x != earlier.values
            pieces.append(self._listed(np.where(is_new, x, fallback), rule.box or 1.0))
            pieces[-1].log_joint[:, ~is_new] = NEVER
        return pieces

    def _log_density(self, u: Floats) -> Floats:
        """Return the members' log-likelihoods with the body's density at warped `u`."""
        margin, column = self.margin, self.margin.column
        x = margin.warp.inverse(u.ravel())
        if column.has_steps:
            x = column.round(x)
        else:  # The density beside a point mass is wanted, not the mass.
            x = np.clip(x, *column.bounds)
            inward = np.where(x < column.bounds[1], np.inf, -np.inf)
            x = np.where(np.isin(x, margin.specials), np.nextafter(x, inward), x)
        log_slope = margin.encode(x)[2].reshape(u.shape)
        return self.trials.score(x.reshape(u.shape), only_body=True) - log_slope

    def _expected(self) -> Floats:
        """Return nodes around the noise's peak, which the grid might miss."""
        noise, n = self.trials.ensemble.noise, len(self.own)
        if not self.trials.noise_share or self.part not in noise.places:
            return np.empty((n, 0))
        values = self.trials.values.copy()
        values[:, self.part] = np.nan
        x = noise.around_peak(self.trials.parts.encode(values), self.part, _AROUND_PEAK)
        nodes = self.margin.warp.forward(x.ravel())[0].reshape(x.shape)
        return np.clip(nodes, *np.clip(self.margin.warped_edges, -8, 8))

    def _grid(self, listed: Floats, rare: Floats) -> list[Candidates]:
        margin, n = self.margin, len(self.own)
        outer = np.clip(margin.warp.values[[0, -1]] + [-1, 1], [-4.5, 3], [-3, 4.5])
        low, high = np.clip(outer, *margin.warped_edges)
        coarse = np.linspace(low, high, _N_COARSE)
        log_density = self._log_density(coarse)
        # A narrow peak lies beside the highest node, so an interval counts as its
        # higher end. The square root keeps some of the new nodes in the tails.
        heights = self._average(log_density)
        shares = np.sqrt(np.maximum(heights[:, 1:], heights[:, :-1])) + 1e-9
        ends = np.cumsum(np.insert(shares, 0, 0, axis=1), axis=1)
        ends = ends / ends[:, -1:] + 2 * np.arange(n)[:, None]
        levels = (np.arange(_N_FINE) + 0.5) / _N_FINE + ends[:, :1]
        more = [np.interp(levels, ends.ravel(), np.tile(coarse, n)), self._expected()]
        is_own = ~np.isnan(self.own) & ~np.isin(self.own, listed)
        if is_own.any():
            more.append(np.full((n, 1), low))
            more[-1][is_own, 0] = margin.warp.forward(self.own[is_own])[0]
        nodes = np.hstack([np.tile(coarse, (n, 1)), *more])
        finer = self._log_density(nodes[:, _N_COARSE:])
        log_density = np.concatenate([log_density, finer], axis=2)
        order = np.argsort(nodes, axis=1)
        nodes = np.take_along_axis(nodes, order, axis=1)
        log_density = np.take_along_axis(log_density, order[None], axis=2)

        u = _subdivide(nodes)
        widths = np.repeat(np.diff(nodes) / _PIECES, _PIECES, axis=1) + 1e-300
        values = margin.warp.inverse(u.ravel()).reshape(u.shape)
        log_joint = _subdivide(log_density) + np.log(widths)
        if len(listed) and margin.column.has_steps:
            log_joint[:, np.isin(margin.column.round(values), listed)] = NEVER
        # The row's own value joins as a piece too narrow to have any weight, so that
        # its density can be compared with the others'.
        tiny = np.full((n, 1), 1e-12)
        body = Candidates(
            np.column_stack([values, np.where(is_own, self.own, values[:, 0])]),
            np.column_stack([widths / 2, 0 * tiny]),
            np.column_stack([widths, tiny]),
            np.concatenate([log_joint, finer[:, :, -1:] + np.log(tiny)], axis=2),
        )
        return [body, self._rare(rare, nodes, log_density)] if len(rare) else [body]

    def _rare(self, x: Floats, nodes: Floats, log_density: Floats) -> Candidates:
        """Give heaps the body's density there, times their excess in all rows."""
        margin, n = self.margin, len(nodes)
        cells = margin.encode(x)[0]
        u, widths = cells[:, POSITION], np.maximum(cells[:, WIDTH], 1e-30)
        log_sizes = margin.score_alone(x, cells) + margin.log_step
        log_sizes -= log_normal_density(u) + np.log(margin.frequencies[-1])
        # One interpolation serves all rows, if they are laid end to end.
        shifts = 2 * np.ptp(nodes) * np.arange(n)[:, None]
        places = u.clip(nodes[:, :1], nodes[:, -1:]) + shifts, (nodes + shifts).ravel()
        heights = np.array([np.interp(*places, each.ravel()) for each in log_density])
        x, widths = (
            np.broadcast_to(x, (n, len(x))),
            np.broadcast_to(widths, (n, len(x))),
        )
        return Candidates(x, np.zeros(x.shape), widths, heights + log_sizes)

    def choose(
        self, rng: Rng | None, is_allowed: Callable[[Floats], Mask] | None
    ) -> Floats:
        """Return each row's likeliest level or its mean or, given `rng`, a draw.

        It keeps the walls. If `is_allowed` is given, it is a value of the part, and one
        that this function accepts if any candidate is.
        """
        margin, column, rows = self.margin, self.margin.column, np.arange(len(self.own))
        candidates = np.where(self.reach > 0, column.round(self.values), self.values)
        is_kept = margin.permits(candidates)
        if is_allowed:
            is_kept &= (allowed := is_allowed(candidates)) | ~allowed.any(
                1, keepdims=True
            )
        shares = (self.probabilities + 1e-300) * np.where(is_kept, 1, 1e-20)
        if rng:
            ends = np.cumsum(shares, axis=1)
            chosen = (ends < rng.random((len(rows), 1)) * ends[:, -1:]).sum(axis=1)
            x, reach = self.values[rows, chosen], self.reach[rows, chosen]
            if reach.any():
                u = margin.warp.forward(x)[0] + reach * rng.uniform(-1, 1, len(x))
                x = np.where(reach > 0, column.nearest(margin.warp.inverse(u)), x)
        elif column.type == "categorical":
            return candidates[rows, (shares / self.widths).argmax(axis=1)]
        else:
            x = estimate(margin, self.values.T, shares.T, is_exact=bool(is_allowed))
        if is_allowed:
            distances = np.where(is_kept, np.abs(candidates - x[:, None]), np.inf)
            nearest = candidates[rows, distances.argmin(axis=1)]
            x = np.where(is_allowed(x[:, None])[:, 0], x, nearest)
        return x

    def pvalues(self) -> Floats:
        """Return the probability of a value that is at most as likely as the row's."""
        densities = self.probabilities / self.widths
        is_own = (self.values == self.own[:, None]) & (self.reach == 0)
        own = np.where(is_own, densities, 0).max(axis=1, keepdims=True)
        # The tolerance keeps the pieces of one step together.
        pvalues = np.where(densities <= own * 1.001, self.probabilities, 0).sum(axis=1)
        return np.minimum(pvalues + np.exp(self.margin.log_unseen), 1)


def _subdivide(nodes: Floats) -> Floats:
    """Interpolate along the last axis, at the middle of each piece of each interval."""
    shares = (np.arange(_PIECES) + 0.5) / _PIECES
    pieces = nodes[..., :-1, None] + np.diff(nodes)[..., None] * shares
    return pieces.reshape(*nodes.shape[:-1], -1)


def _few_steps(margin: Margin) -> Floats | None:
    """Return the steps that complete the special values, or None if they are many."""
    column = margin.column
    if column.is_closed or not margin.has_body:
        return np.empty(0)
    if not column.has_steps:
        return None
    outer = margin.warp.inverse(np.array([-4.5, 4.5]))
    first, last = np.clip(
        column.index(outer) + np.array([-1, 1]), *column.span(column.bounds)
    )
    if last - first >= _MOST_STEPS:
        return None
    return column.round(column.point(np.arange(first, last + 1)))
