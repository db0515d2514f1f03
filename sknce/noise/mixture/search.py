"""Fitting warped mixtures, and choosing among them on held-out rows.

Points are columns of standardized values, as in ``_em``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._training import Workers, some_rows
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats
from sknce.noise.mixture.em import Gaussians, run_em, start
from sknce.noise.mixture.warp import Warp, WarpFit

_SHRINKAGES = (0.0, 0.003, 0.03, 0.1, 0.3, 0.6, 0.9)
# Doubling the size goes on while it gains this much held-out log-likelihood.
_WORTHWHILE_GAIN = 0.005
# Work is counted in rows times monomials. Up to this much, each size is tried 3 times.
_SMALL_TABLE = 600_000
# The final fits are as many as this much work times components allows, up to a limit.
_WORK_BUDGET, _MAX_FITS = 160_000_000, 10


class WarpedMixture(Stored):
    """A Gaussian mixture of warped columns, or of the columns themselves."""

    _schema = Schema(
        "WarpedMixture",
        gaussians=fields.part(Gaussians, d="d"),
        warp=fields.part(Warp, d="d").or_none(),
    )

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
        """Fit one Gaussian, after the best of a few warps if `warp`."""
        if not warp:
            return self.fresh(1, None)
        fits = [
            self.refine(self.fresh(1, each.standardized(self.U, self.weights)), 30)
            for each in Warp.starts(self.U)
        ]
        return max(fits, key=lambda fit: fit.log_density(self.U) @ self.weights)

    def fresh(self, size: int, warp: Warp | None, max_iter: int = 20) -> WarpedMixture:
        """Fit `size` components from a new start, under a fixed warp."""
        gaussians = start(self._warped(warp), self.weights, size, self.rng)
        return self.em(WarpedMixture(warp, gaussians), max_iter)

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


def fit_size(fitter: Fitter, size: int, warp: bool) -> WarpedMixture:
    """Fit one mixture of a given size."""
    fit = fitter.single(warp)
    return fit if size == 1 else fitter.refine(fitter.fresh(size, fit.warp))


class _Judge(NamedTuple):
    """Held-out points with their shares of the weight.

    `log_floor` is the log-density that the heavy tail gives each. It keeps one far
    point from deciding a choice.
    """

    U: Floats
    shares: Floats
    log_floor: Floats

    def scores(self, fits: list[WarpedMixture]) -> Floats:
        """Return the log-densities expected of the average of very many such fits."""
        each = np.logaddexp([fit.log_density(self.U) for fit in fits], self.log_floor)
        together = np.logaddexp.reduce(each) - np.log(len(fits))
        # The shortfall of an average of m fits falls about as 1 / m.
        return together + (together - each.mean(axis=0)) / max(1, len(fits) - 1)

    def compare(self, scores: Floats, others: Floats) -> tuple[float, float]:
        """Return the mean gain of `scores` over `others`, and its standard error."""
        gains = scores - others
        mean = float(self.shares @ gains)
        return mean, float(np.linalg.norm(self.shares * (gains - mean)))


def search_sizes(
    everything: Fitter,
    held_out: NDArray[np.bool_],
    log_floor: Floats,
    warp: bool,
    max_size: int,
) -> tuple[WarpedMixture, int]:
    """Double the size while that helps on the points `held_out`.

    Return the average of several fits to all points, and the best size.
    """
    U, weights = everything.U, everything.weights
    fitter = Fitter(
        U[:, ~held_out], weights[~held_out], everything.rng, everything.workers
    )
    shares = weights[held_out] / weights[held_out].sum()
    judge = _Judge(U[:, held_out], shares, log_floor)
    n_features, n_rows = U.shape
    work = n_rows * (n_features + 1) * (n_features + 2) / 2
    n_tries = 3 if work <= _SMALL_TABLE else 1

    def score_shrinkage(shrinkage: float) -> float:
        fitter.shrinkage = shrinkage
        return judge.scores([fitter.single(warp=False)]) @ shares

    def attempt(size: int, warp: Warp | None) -> tuple[WarpedMixture, Floats]:
        fit = fitter.refine(fitter.fresh(size, warp))
        others = [fitter.fresh(size, fit.warp) for _ in range(n_tries - 1)]
        return fit, judge.scores([fit, *others])

    everything.shrinkage = fitter.shrinkage = max(_SHRINKAGES, key=score_shrinkage)
    best = fit = fitter.single(warp)
    top_scores, top_size, size = judge.scores([best]), 1, 2
    while size <= min(max_size, n_rows // (n_features + 3)):
        fit, scores = attempt(size, fit.warp)
        gain, error = judge.compare(scores, top_scores)
        if gain > _WORTHWHILE_GAIN:
            best, top_scores, top_size = fit, scores, size
        else:
            # A tie goes to the larger size: the final fits see more rows.
            if size == 2 * top_size > 2 and gain > -2 * error:
                best = fit
            if size >= min(32, 4 * top_size):
                break
        size *= 2

    if warp:
        # A warp can bend straight relations, and costs parameters.
        plain, scores = attempt(top_size, None)
        best = plain if judge.compare(scores, top_scores)[0] > 0 else best
    size = len(best.gaussians)
    best = everything.refine(best)
    # An average of fits from different starts bears more components than one fit does.
    n_fits = 1 if size == 1 else int(np.clip(_WORK_BUDGET / work / size, 1, _MAX_FITS))
    sizes = np.minimum(
        size * 2 ** (np.arange(1, n_fits) / n_fits), min(max_size, n_rows // 3)
    )
    others = [everything.fresh(round(each), best.warp, 40) for each in sizes]
    average = Gaussians.average([each.gaussians for each in [best, *others]])
    return WarpedMixture(best.warp, average), size
