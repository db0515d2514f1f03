"""Fitting warped mixtures, and choosing among them on held-out rows.

Points are columns of standardized values, as in ``_em``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from sknce._statistics import Floats, some_rows
from sknce._training import Workers
from sknce.noise._em import Gaussians, run_em, start
from sknce.noise._warp import Warp, WarpFit

_SHRINKAGES = (0.0, 0.003, 0.03, 0.1, 0.3, 0.6, 0.9)
# Doubling the size goes on while it gains this much held-out log-likelihood.
_WORTHWHILE_GAIN = 0.005
# Fits of the best size from other starts, made if size times rows is under the limit.
_N_REPEATS, _REPEAT_LIMIT = 2, 2_000_000
# A member that would weigh less in the blend is not worth its time.
_LIGHTEST_MEMBER = 0.04


class WarpedMixture:
    """A Gaussian mixture of warped columns, or of the columns themselves."""

    def __init__(self, warp: Warp | None, gaussians: Gaussians) -> None:
        self.warp, self.gaussians = warp, gaussians

    def log_density(self, U: Floats) -> Floats:
        """Return the log-density at each point."""
        if self.warp is None:
            return self.gaussians.log_density(U)
        Z, slopes = self.warp.forward(U)
        return self.gaussians.log_density(Z) + np.log(slopes).sum(axis=0)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        """Return points, grouped by component."""
        Z = self.gaussians.sample(n_samples, rng)
        return Z if self.warp is None else self.warp.inverse(Z)


class Fitter:
    """Fits mixtures to one set of weighted points."""

    def __init__(
        self, U: Floats, weights: Floats, rng: np.random.Generator, workers: Workers
    ) -> None:
        self.U, self.weights, self.rng, self.workers = U, weights, rng, workers
        self.shrinkage = 0.0

    def single(self, warp: bool) -> WarpedMixture:
        """Fit one Gaussian, after the better of two warps if `warp`."""
        if not warp:
            return self.fresh(1, None)
        fits = [
            self.refine(self.fresh(1, each.standardized(self.U, self.weights)), 30)
            for each in Warp.starts(self.U)
        ]
        return max(fits, key=lambda fit: fit.log_density(self.U) @ self.weights)

    def fresh(self, size: int, warp: Warp | None) -> WarpedMixture:
        """Fit `size` components from a new start, under a fixed warp."""
        gaussians = start(self._warped(warp), self.weights, size, self.rng)
        return self.em(WarpedMixture(warp, gaussians), 20)

    def em(self, fit: WarpedMixture, max_iter: int) -> WarpedMixture:
        """Improve the components under a fixed warp."""
        gaussians = run_em(
            fit.gaussians,
            self._warped(fit.warp),
            self.weights,
            self.workers,
            max_iter=max_iter,
            shrinkage=self.shrinkage,
        )
        return WarpedMixture(fit.warp, gaussians)

    def refine(self, fit: WarpedMixture, n_steps: int = 15) -> WarpedMixture:
        """Improve the warp, and then the components until they settle."""
        if fit.warp is not None:
            limit = max(12_000, 100 * len(fit.gaussians))
            rows = some_rows(len(self.weights), limit, self.rng)
            U, weights = self.U[:, rows], self.weights[rows]
            problem = WarpFit(fit.warp, fit.gaussians, U, weights, self.shrinkage)
            warp = problem.solve(n_steps).standardized(self.U, self.weights)
            fit = WarpedMixture(warp, fit.gaussians)
        return self.em(fit, 80)

    def _warped(self, warp: Warp | None) -> Floats:
        return self.U if warp is None else warp.forward(self.U)[0]


class Blend(NamedTuple):
    """Mixtures with their weights, and the size that did best alone."""

    members: list[WarpedMixture]
    weights: Floats
    size: int


def fit_size(fitter: Fitter, size: int, warp: bool) -> Blend:
    """Fit one mixture of a given size."""
    fit = fitter.single(warp)
    if size > 1:
        fit = fitter.refine(fitter.fresh(size, fit.warp))
    return Blend([fit], np.ones(1), size)


def search_sizes(
    everything: Fitter,
    held_out: NDArray[np.bool_],
    log_floor: Floats,
    warp: bool,
    max_size: int,
) -> Blend:
    """Double the size while that helps on the points `held_out`; blend the fits.

    `log_floor` is the log-density that the heavy tail gives each held-out point. It
    keeps one far point from deciding the choice.
    """
    U, weights = everything.U, everything.weights
    fitter = Fitter(
        U[:, ~held_out], weights[~held_out], everything.rng, everything.workers
    )
    V, shares = U[:, held_out], weights[held_out] / weights[held_out].sum()

    def log_density(fit: WarpedMixture) -> Floats:
        return np.logaddexp(fit.log_density(V), log_floor)

    def score_shrinkage(shrinkage: float) -> float:
        fitter.shrinkage = shrinkage
        return log_density(fitter.single(warp=False)) @ shares

    everything.shrinkage = fitter.shrinkage = max(_SHRINKAGES, key=score_shrinkage)
    fits: list[WarpedMixture] = []
    densities: list[Floats] = []

    def add(fit: WarpedMixture) -> float:
        fits.append(fit)
        densities.append(log_density(fit))
        return densities[-1] @ shares

    best = fitter.single(warp)
    best_score, size = add(best), 2
    n_features, n_rows = fitter.U.shape
    while size <= min(max_size, n_rows / (n_features + 3)):
        score = add(fitter.refine(fitter.fresh(size, fits[-1].warp)))
        if score > best_score + _WORTHWHILE_GAIN:
            best, best_score = fits[-1], score
        elif size >= min(32, 4 * len(best.gaussians)):
            break
        size *= 2

    size = len(best.gaussians)
    if size * n_rows <= _REPEAT_LIMIT:
        for _ in range(_N_REPEATS if size > 1 else 0):
            add(fitter.refine(fitter.fresh(size, best.warp)))
        if warp:
            add(fitter.refine(fitter.fresh(size, None)))
    blend = _stack(np.array(densities), shares)
    kept = np.flatnonzero(blend >= min(_LIGHTEST_MEMBER, blend.max()))
    members = [everything.em(fits[i], 10) for i in kept]
    return Blend(members, blend[kept] / blend[kept].sum(), size)


def _stack(log_densities: Floats, shares: Floats) -> Floats:
    """Return the weights that make the best mixture of the given densities, by EM."""
    log_weights = np.zeros((len(log_densities), 1))
    for _ in range(30):
        joint = log_densities + log_weights
        joint += np.log(shares) - np.logaddexp.reduce(joint, axis=0)
        log_weights = np.logaddexp.reduce(joint, axis=1, keepdims=True)
    return softmax(log_weights[:, 0])
