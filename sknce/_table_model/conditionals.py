"""One cell's distribution given the rest of its row, for imputing and for p-values.

The row is scored with each of some candidates in that cell. Levels, point masses and a
short range of integers are all tried. The rest of the body is tried on a coarse grid,
then on a finer one where its mass lies, and is interpolated in between.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sknce._table_model.ensemble import Ensemble
from sknce._table_model.margin import Margin, encode
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats, Indices, Rng

_MOST_STEPS = 48
_N_COARSE, _N_FINE = 16, 20
# In standard deviations of the peak that the noise expects.
_AROUND_PEAK = np.array([-5, -2.5, -1.2, 0, 1.2, 2.5, 5])
_PIECES = 6
_BLOCK_CELLS = 2**11


class Candidates(NamedTuple):
    """Parts of a column's range. Each array has a line for each row."""

    #: A value for each part, and how far to either side on the warped scale it reaches.
    values: Floats
    reach: Floats
    #: The width by which a part's probability is divided to compare it with others.
    widths: Floats
    #: Each member's log-likelihood of the row with its cell in that part.
    log_joint: Floats


class CellDistribution:
    """The distribution of column `j` in each of the rows `X`, given their other cells.

    Each network is conditioned separately, and the results are averaged. Otherwise the
    network that finds the rest of a row likeliest would decide alone. The noise counts
    against all of them by how likely it finds the rest of the row.
    """

    def __init__(self, ensemble: Ensemble, X: Floats, j: int) -> None:
        self.ensemble, self.X, self.j = ensemble, X, j
        self.margin = margin = ensemble.margins[j]
        self.own = margin.column.snap(X[:, j])
        parts = [self._specials()] if len(margin.specials) else []
        if margin.has_body:
            steps = _few_steps(margin)
            parts.append(self._grid() if steps is None else self._steps(steps))
        self.values, self.reach, self.widths, log_joint = (
            np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)
        )
        self.probabilities = self._average(log_joint)

    def _score(self, values: Floats) -> Floats:
        """Return each member's log-likelihood of each row with each value in it."""
        n, n_values = len(self.X), values.shape[-1]
        trials = np.repeat(self.X, n_values, axis=0)
        trials[:, self.j] = np.broadcast_to(values, (n, n_values)).ravel()
        rows = encode(self.ensemble.margins, trials)
        scores, weights = self.ensemble.member_scores(rows)
        if not np.isnan(values).any():
            self.member_weights = weights[:, ::n_values, None]
        return np.maximum(scores.reshape(-1, n, n_values), -1e30)

    def _average(self, log_joint: Floats) -> Floats:
        top = log_joint.max(axis=2, keepdims=True)
        shares = np.exp(log_joint - top)
        totals = shares.sum(axis=2, keepdims=True)
        evidence = top + np.log(totals)
        weights = self.member_weights * np.exp(evidence - evidence.max(axis=0))
        n_networks = len(self.ensemble.networks)
        weights[:n_networks] = weights[:n_networks].mean(axis=0)
        return (shares * (weights / totals / weights.sum(axis=0))).sum(axis=0)

    def _discrete(
        self, values: Floats, widths: Floats, log_joint: Floats
    ) -> Candidates:
        shape = log_joint.shape[1:]
        values, widths = np.broadcast_to(values, shape), np.broadcast_to(widths, shape)
        return Candidates(values, np.zeros(shape), widths, log_joint)

    def _specials(self) -> Candidates:
        margin, specials = self.margin, self.margin.specials
        is_rare = margin.terms == margin.n_values - 1
        is_rare &= is_rare.sum() > 1
        tried = self._score(specials[~is_rare])
        log_joint = np.empty((*tried.shape[:2], len(specials)))
        log_joint[:, :, ~is_rare] = tried
        if is_rare.any():
            # Trying thousands of rare levels would take too long. They keep their
            # frequencies, with the other cells scored as if this one were missing.
            log_prior = np.log(margin.frequencies[-1]) + margin.log_shares[is_rare]
            without = self._score(np.array([np.nan]))
            log_joint[:, :, is_rare] = without + log_prior
        # A point mass counts as one standard deviation wide on the warped scale.
        return self._discrete(specials, np.ones(1), log_joint)

    def _steps(self, steps: Floats) -> Candidates:
        widths = self.margin.interval(steps)[1]
        return self._discrete(steps, widths, self._score(steps) + self.margin.log_step)

    def _log_density(self, u: Floats) -> Floats:
        """Return the members' log-likelihoods with the cell's density at warped `u`."""
        margin = self.margin
        x = margin.column.snap(
            np.clip(margin.warp.inverse(u.ravel()), *margin.column.bounds)
        )
        # The density beside a point mass is wanted, not the mass.
        inward = np.where(x < margin.column.bounds[1], np.inf, -np.inf)
        x = np.where(np.isin(x, margin.specials), np.nextafter(x, inward), x)
        log_slope = margin.encode(x)[2]
        return self._score(x.reshape(u.shape)) - log_slope.reshape(u.shape)

    def _expected(self) -> Floats:
        """Return nodes around the noise's peak, which the grid might miss."""
        ensemble, X = self.ensemble, self.X.copy()
        if not ensemble.weights[-1]:
            return np.empty((len(X), 0))
        X[:, self.j] = np.nan
        some = ensemble.noise.takes_part(X, n_spare=1)
        x = ensemble.noise.around_peak(X[some], self.j, _AROUND_PEAK)
        nodes = np.zeros((len(X), len(_AROUND_PEAK)))
        nodes[some] = self.margin.warp.forward(x.ravel())[0].reshape(x.shape)
        return np.clip(nodes, *np.clip(self.margin.warped_edges, -8, 8))

    def _grid(self) -> Candidates:
        margin, n = self.margin, len(self.X)
        outer = margin.warp.values[[0, -1]] + [-1, 1]
        low, high = np.clip([min(outer[0], -3), max(outer[1], 3)], *margin.warped_edges)
        nodes = np.tile(np.linspace(low, high, _N_COARSE), (n, 1))
        log_density = self._log_density(nodes)
        # A narrow peak lies beside the highest node, so an interval counts as its
        # higher end. The square root keeps some of the new nodes in the tails.
        heights = self._average(log_density)
        shares = np.sqrt(np.maximum(heights[:, 1:], heights[:, :-1])) + 1e-9
        ends = np.cumsum(np.insert(shares, 0, 0, axis=1), axis=1)
        levels = (np.arange(_N_FINE) + 0.5) / _N_FINE
        more = np.array([np.interp(levels * e[-1], e, nodes[0]) for e in ends])
        is_own = ~np.isnan(self.own) & ~np.isin(self.own, margin.specials)
        own = np.full(n, low)
        own[is_own] = margin.warp.forward(self.own[is_own])[0]
        more = np.column_stack([more, self._expected(), own])
        nodes = np.hstack([nodes, more])
        log_density = np.concatenate([log_density, self._log_density(more)], axis=2)
        own_log_density = log_density[:, :, -1:]
        order = np.argsort(nodes, axis=1)
        nodes = np.take_along_axis(nodes, order, axis=1)
        log_density = np.take_along_axis(log_density, order[None], axis=2)

        u = _subdivide(nodes)
        widths = np.repeat(np.diff(nodes) / _PIECES, _PIECES, axis=1) + 1e-300
        values = margin.warp.inverse(u.ravel()).reshape(u.shape)
        log_joint = _subdivide(log_density) + np.log(widths)
        # The row's own value joins as a part too narrow to have any weight, so that
        # its density can be compared with the others'.
        tiny = np.full((n, 1), 1e-12)
        own_log_joint = own_log_density + np.log(tiny)
        return Candidates(
            np.column_stack([values, np.where(is_own, self.own, values[:, 0])]),
            np.column_stack([widths / 2, 0 * tiny]),
            np.column_stack([widths, tiny]),
            np.concatenate([log_joint, own_log_joint], axis=2),
        )

    def estimate(self) -> Floats:
        """Return each row's likeliest level, or its conditional mean."""
        if self.margin.column.type == "categorical":
            return self.values[0, self.probabilities.argmax(axis=1)]
        mean = np.einsum("ij,ij->i", self.probabilities, self.values)
        return np.clip(mean, self.values.min(axis=1), self.values.max(axis=1))

    def draw(self, rng: Rng) -> Floats:
        """Return a draw for each row."""
        margin, rows = self.margin, np.arange(len(self.X))
        ends = np.cumsum(self.probabilities, axis=1)
        chosen = (ends < rng.random((len(rows), 1)) * ends[:, -1:]).sum(axis=1)
        x, reach = self.values[rows, chosen], self.reach[rows, chosen]
        if (is_part := reach > 0).any():
            u = margin.warp.forward(x)[0] + reach * rng.uniform(-1, 1, len(x))
            x = np.where(is_part, margin.column.round(margin.warp.inverse(u)), x)
        return x

    def pvalues(self) -> Floats:
        """Return the probability of a value that is at most as likely as the row's."""
        densities = self.probabilities / self.widths
        is_own = (self.values == self.own[:, None]) & (self.reach == 0)
        own = np.where(is_own, densities, 0).max(axis=1, keepdims=True)
        # The tolerance keeps the parts of one step together.
        pvalues = np.where(densities <= own * 1.001, self.probabilities, 0).sum(axis=1)
        return np.minimum(pvalues + np.exp(self.margin.log_unseen), 1)


def _subdivide(nodes: Floats) -> Floats:
    """Interpolate along the last axis, at the middle of each piece of each interval."""
    shares = (np.arange(_PIECES) + 0.5) / _PIECES
    pieces = nodes[..., :-1, None] + np.diff(nodes)[..., None] * shares
    return pieces.reshape(*nodes.shape[:-1], -1)


def _few_steps(margin: Margin) -> Floats | None:
    """Return the integers in and just around a column's range, if they are few."""
    if not margin.is_integer:
        return None
    column, bounds = margin.column, margin.column.span
    outer = margin.warp.inverse(np.array([-4.5, 4.5]))
    first, last = np.clip(column.index(outer) + np.array([-1, 1]), *bounds)
    if last - first >= _MOST_STEPS:
        return None
    return margin.column.round(column.point(np.arange(first, last + 1)))


def _jobs(ensemble: Ensemble, wanted: Floats, j: int) -> Iterator[Indices]:
    """Cut the rows for which column `j` is wanted into blocks of bounded memory."""
    rows = np.flatnonzero(wanted[:, j])
    rows = rows[np.lexsort(wanted[rows].T)]  # Rows with the same gaps share work.
    width = max(wanted.shape[1], len(ensemble.margins[j].specials) // 100)
    return (rows[span] for span in blocks(len(rows), max(1, _BLOCK_CELLS // width)))


def impute(ensemble: Ensemble, X: Floats, rng: Rng | None, workers: Workers) -> Floats:
    """Return `X` with estimates in its gaps or, given `rng`, with draws.

    An estimate uses only the observed cells. A draw also uses the draws before it.
    """
    filled, is_missing = X.copy(), np.isnan(X)
    for j in np.flatnonzero(is_missing.any(axis=0)).tolist():

        def fill(job: tuple[Indices, int], j: int = j) -> None:
            rows, seed = job
            cell = CellDistribution(ensemble, (filled if rng else X)[rows], j)
            filled[rows, j] = (
                cell.draw(np.random.default_rng(seed)) if rng else cell.estimate()
            )

        jobs = _jobs(ensemble, is_missing, j)
        workers.map(fill, [(x, int(rng.integers(2**63)) if rng else 0) for x in jobs])
    return filled


def cell_pvalues(ensemble: Ensemble, X: Floats, workers: Workers) -> Floats:
    """Return each cell's p-value, or NaN where the cell is missing."""
    pvalues, is_known = np.full(X.shape, np.nan), ~np.isnan(X)

    def fill(job: tuple[Indices, int]) -> None:
        rows, j = job
        pvalues[rows, j] = CellDistribution(ensemble, X[rows], j).pvalues()

    columns = range(X.shape[1])
    workers.map(fill, [(x, j) for j in columns for x in _jobs(ensemble, is_known, j)])
    return pvalues
