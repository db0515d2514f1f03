"""Z as a sum over a grid: of the states of discrete columns, and by quadrature."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.fft import fftn
from scipy.special import logsumexp

from sknce._tables.statistics import column_moments
from sknce._utils.typing import Floats, Mask, Rng
from sknce.energy.covers.chain import ChainNoise
from sknce.energy.monte_carlo.axes import Axes
from sknce.energy.monte_carlo.importance import Importance

#: The most nodes that a grid may have.
MAX_NODES = 2**18
_MAX_SMOOTH_COLUMNS = 3
# Whole numbers over a wider range than this may be integrated as if they were reals.
_WIDE = 100
# A sum whose error in log Z stays above this is no better than Monte Carlo.
_WORST_ERROR = 1e-3
_N_PROBES = 2048


def tolerance(n_rows: float) -> float:
    """Return an error of log Z that does not show in the likelihood of so many rows."""
    return float(np.clip(0.05 / n_rows, 1e-9, 1e-5))


class Nodes(NamedTuple):
    """The points of a grid, as rows."""

    X: Floats
    #: The log of the volume that each stands for.
    log_volumes: Floats
    #: Which lie so far out, or so near a bound, that an energy may overflow there.
    is_extreme: Mask


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced points from `first` to `last` on each axis: the trapezoid rule."""

    sampler: Importance
    axes: Axes
    first: Floats
    last: Floats
    step: Floats

    @classmethod
    def around(cls, sampler: Importance, X: Floats, integrate: bool) -> Self | None:
        """Return a first grid that covers the rows, or None if it would be too large.

        Unless it may `integrate`, the grid has every value of each column's range.
        """
        space = sampler.energy.space_
        low, high = space.index_bounds()
        smooth = ~space.is_discrete
        if not smooth.any() and math.prod((high - low + 1).tolist()) <= MAX_NODES:
            return cls(sampler, Axes(space, X, smooth), low, high, np.ones(len(low)))
        is_level = np.array([each.type == "categorical" for each in space.columns])
        sizes = np.where(is_level, high, np.ptp(X, axis=0)) + 1
        n_states = math.prod(sizes[~smooth].tolist())
        if integrate and n_states * 32.0 ** smooth.sum().clip(0, 3) > MAX_NODES / 4:
            smooth |= (sizes > _WIDE) & ~is_level
        if smooth.sum() > _MAX_SMOOTH_COLUMNS * integrate:
            return None
        axes = Axes(space, X, smooth)
        is_whole = np.append(is_level[~smooth], np.zeros(axes.n_smooth, dtype=bool))
        if not space.on_sphere:
            # One far row makes a fitted density wide on both sides of the others.
            mean, deviation = column_moments(space.to_index(X))
            ends = axes.nearest(
                mean + 3 * np.vstack([np.diag(deviation), -np.diag(deviation)])
            )
            X = np.vstack([X, ends[space.contains(ends)]])
        if not len(points := axes.locate(X)):
            return None
        first = np.where(is_whole, axes.low, points.min(axis=0))
        last = np.where(is_whole, axes.high, points.max(axis=0))
        grid = cls(sampler, axes, first, last, np.ones(len(first))).widened()
        if axes.n_smooth:
            n_states = math.prod(grid.shape[: axes.n_listed].tolist())
            count = np.clip((8192 / n_states) ** (1 / axes.n_smooth), 16, 512)
            lengths = grid.last - grid.first
            grid.step[axes.n_listed :] = lengths[axes.n_listed :] / count
        return grid if grid.is_small else None

    @property
    def shape(self) -> Floats:
        """The number of points on each axis."""
        return np.floor((self.last - self.first) / self.step) + 1

    @property
    def size(self) -> float:
        """The number of nodes."""
        return math.prod(self.shape.tolist())

    @property
    def is_small(self) -> bool:
        """Whether the nodes are few enough to go through."""
        return self.size <= MAX_NODES

    def including(self, first: Floats, last: Floats) -> Self:
        """Return the grid extended to these coordinates, as far as the axes go."""
        first = np.clip(first, self.axes.low, self.first)
        return replace(self, first=first, last=np.clip(last, self.last, self.axes.high))

    def widened(self, below: Mask | bool = True, above: Mask | bool = True) -> Self:
        """Return the grid extended by a margin at some ends of the axes."""
        lengths, n = self.last - self.first, self.axes.n_listed
        margin = np.append(2 + lengths[:n] // 4, np.maximum(0.7, lengths[n:] / 6))
        return self.including(self.first - margin * below, self.last + margin * above)

    @cached_property
    def nodes(self) -> Nodes:
        """The nodes. The first axis changes fastest."""
        shape = self.shape.astype(np.intp)
        places = np.empty((int(self.size), len(shape)), order="F")
        for column, n, run in zip(places.T, shape, shape.cumprod(), strict=True):
            column.reshape(-1, n, run // n)[:] = np.arange(n)[:, None]
        X, log_slopes = self.axes.rows(self.first + places * self.step)
        is_extreme = np.zeros(len(X), dtype=bool)
        if self.axes.n_smooth or self.can_widen().any():
            is_extreme = self.sampler.is_far(X) | self.sampler.is_at_bound(X)
        return Nodes(X, log_slopes + np.log(self.step).sum(), is_extreme)

    def can_widen(self) -> Mask:
        """Tell which first and which last points are not the ends of their axes."""
        return np.array([self.first > self.axes.low, self.last < self.axes.high])


class Sum:
    """An energy's mass at the nodes of a grid."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        X, log_volumes, is_extreme = grid.nodes
        self.scores = grid.sampler.log_score(X, is_extreme)
        #: log Z. It is not finite if the energy has no mass, or an infinite one.
        self.log_partition = float(logsumexp(self.scores + log_volumes))
        with np.errstate(invalid="ignore"):
            self.shares = np.exp(self.scores + log_volumes - self.log_partition)
        #: An estimate of the error of log Z, which `settle` sets. 0 is negligible.
        self.error = 0.0

    def sample(self, n_samples: int, rng: Rng) -> Floats:
        """Return nodes, drawn in proportion to their mass."""
        shares = self.shares / self.shares.sum()
        return rng.choice(self.grid.nodes.X, n_samples, p=shares)

    def tails(self) -> Floats:
        """Return a generous guess of the share of mass beyond each end of each axis."""
        can_widen, shape = self.grid.can_widen(), self.grid.shape.astype(np.intp)
        tails = np.zeros(can_widen.shape)
        for j in np.flatnonzero(can_widen.any(axis=0)):
            slabs = self.shares.reshape(-1, shape[j], shape[:j].prod())
            tails[:, j] = shape[j] * np.array([slabs[:, :2].sum(), slabs[:, -2:].sum()])
        return tails * can_widen

    def ripples(self) -> Floats:
        """Return the error that comes from the step of each axis.

        The error of the trapezoid rule is the density's Fourier transform at one cycle
        a step. The grid shows that transform up to half a cycle, and it is carried on
        from there as a power, which is right for a kink and generous if there is none.
        """
        n, shape = self.grid.axes.n_listed, self.grid.shape.astype(np.intp)
        ripples = np.zeros(len(shape))
        if n < len(shape):
            shares = self.shares.reshape(*shape[n:][::-1], -1).sum(axis=-1).T
            spectrum = np.abs(fftn(shares))
            for j, size in enumerate(shares.shape):
                peaks = np.moveaxis(spectrum, j, 0).reshape(size, -1).max(axis=1)
                cycles = np.abs(np.fft.fftfreq(size))
                quarter, half = (peaks[cycles >= x].max() for x in (0.22, 0.44))
                ripples[n + j] = half * max(half / (quarter + 1e-300), 0.01)
        return ripples

    def strays(self) -> Floats:
        """Return the coordinates of points, near and far, at which the density is high.

        They find a mode that a valley separates from the grid. The points are the same
        in each call, so that the sum does not depend on a seed.
        """
        axes, rng = self.grid.axes, np.random.default_rng(0)
        points = axes.space.to_index(self.sample(_N_PROBES, rng))
        lengths = 10 ** rng.uniform(0, 3, (_N_PROBES, 1)) * points.std(axis=0)
        X = axes.nearest(points + lengths * rng.standard_normal(points.shape))
        has_mass = self.shares > 0
        typical = self.shares[has_mass] @ self.scores[has_mass]
        return axes.locate(X[self.grid.sampler.log_score(X) > typical - 10])


def settle(grid: Grid | None, tol: float) -> Sum | None:
    """Widen and refine a grid until its error is under `tol`, or it can grow no more.

    The result is None if the error stays large.
    """
    if grid is None:
        return None
    found = Sum(grid)
    if math.isfinite(found.log_partition) and grid.can_widen().any():
        strays = np.vstack([grid.first, grid.last, found.strays()])
        wider = grid.including(strays.min(axis=0), strays.max(axis=0))
        if not wider.is_small:
            return None
        found = Sum(wider) if wider.size > grid.size else found
    # A few more states cost little, so a sum over counts goes on to rounding error.
    least_tail = tol * (0.1 if grid.axes.n_smooth else 1e-5)
    while math.isfinite(found.log_partition):
        grid, tails, ripples = found.grid, found.tails(), found.ripples()
        if (is_cut := tails > max(least_tail, 0.01 * ripples.max())).any():
            grid = grid.widened(*is_cut)
        elif (is_coarse := ripples > tol).any():
            grid = replace(grid, step=grid.step / 2 ** (is_coarse / is_coarse.sum()))
        else:
            break
        if not grid.is_small:
            error = float(tails.sum() + ripples.sum())
            found.error = error if error > tol else 0.0
            return found if error < _WORST_ERROR else None
        found = Sum(grid)
    return found


def enumerate_states(sampler: Importance) -> Sum | None:
    """Return the sum over a discrete space, if few enough states hold all its mass."""
    space, cover = sampler.energy.space_, sampler.cover
    if not space.is_discrete.all():
        return None
    assert isinstance(cover, ChainNoise)
    corners = np.transpose([bins.inner + np.array([0.5, -0.5]) for bins in cover.bins_])
    grid = Grid.around(sampler, space.from_index(corners), integrate=False)
    return settle(grid, tolerance(1))
