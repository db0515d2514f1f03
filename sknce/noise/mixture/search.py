"""A mixture of warped columns, and fitting one of a given size.

Points are columns of standardized values, as in ``em``.
"""

from typing import Self

import numpy as np

from sknce._training import Workers, some_rows
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Mask, Rng
from sknce.noise.mixture.em import Gaussians, run_em, start
from sknce.noise.mixture.points import Block, make_blocks
from sknce.noise.mixture.warp import Warp, WarpFit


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

    def __init__(self, U: Floats, weights: Floats, rng: Rng, workers: Workers) -> None:
        self.U, self.weights, self.rng, self.workers = U, weights, rng, workers
        #: The share by which correlations are pulled toward zero.
        self.shrinkage = 0.0
        self._last: tuple[Warp | None, Floats, list[Block]] | None = None

    def subset(self, mask: Mask) -> Self:
        """Return a fitter of the marked points."""
        U = np.compress(mask, self.U, axis=1)
        return type(self)(U, self.weights[mask], self.rng, self.workers)

    def single_warp(self) -> Warp:
        """Return the warp that suits one Gaussian, as found from the best of a few."""
        starts = [
            each.standardized(self.U, self.weights) for each in Warp.starts(self.U)
        ]
        fits = [self.refine(self.fresh(1, each), 8) for each in starts]
        best = max(fits, key=lambda fit: fit.log_density(self.U) @ self.weights)
        return self.better_warp(best, 15)

    def fresh(self, size: int, warp: Warp | None, max_iter: int = 20) -> WarpedMixture:
        """Fit `size` components from a new start, under a fixed warp."""
        gaussians = start(self._warped(warp)[0], self.weights, size, self.rng)
        return self._em(gaussians, warp, max_iter)

    def refine(
        self, fit: WarpedMixture, n_steps: int = 15, max_iter: int = 80
    ) -> WarpedMixture:
        """Improve the warp for `n_steps`, and then the components for `max_iter`."""
        warp = None if fit.warp is None else self.better_warp(fit, n_steps)
        return self._em(fit.gaussians, warp, max_iter)

    def better_warp(self, fit: WarpedMixture, n_steps: int) -> Warp:
        """Return the warp of `fit` after about `n_steps` steps of the optimizer."""
        assert fit.warp is not None
        limit = max(12_000, 100 * len(fit.gaussians))
        rows = some_rows(len(self.weights), limit, self.rng)
        U, weights = self.U.take(rows, axis=1), self.weights[rows]
        problem = WarpFit(fit.warp, fit.gaussians, U, weights, self.shrinkage)
        return problem.solve(n_steps).standardized(self.U, self.weights)

    def _em(self, start: Gaussians, warp: Warp | None, max_iter: int) -> WarpedMixture:
        points = self._warped(warp)[1]
        gaussians = run_em(
            start, points, self.workers, max_iter=max_iter, shrinkage=self.shrinkage
        )
        return WarpedMixture(warp, gaussians)

    def _warped(self, warp: Warp | None) -> tuple[Floats, list[Block]]:
        """Return the warped points, whole and in blocks. Many fits share one warp."""
        if self._last is None or self._last[0] is not warp:
            Z = self.U if warp is None else warp.forward(self.U)[0]
            self._last = warp, Z, make_blocks(Z, self.weights)
        return self._last[1:]


def fit_size(fitter: Fitter, size: int, warp: bool) -> WarpedMixture:
    """Fit one mixture of a given size."""
    fit = fitter.fresh(size, fitter.single_warp() if warp else None)
    return fitter.refine(fit)
