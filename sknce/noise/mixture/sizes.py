"""Choosing a mixture's sizes on held-out points, and averaging fits of several sizes.

An average of fits from different starts and of different sizes is much better than any
one of them. It also depends little on the seed, and on which size was found best.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from sknce._training import hold_out
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce.noise.mixture.em import Gaussians
from sknce.noise.mixture.search import Fitter, WarpedMixture
from sknce.noise.mixture.warp import Warp

_SHRINKAGES = (0.0, 0.003, 0.03, 0.1, 0.3, 0.6, 0.9)
# A table is cross-validated up to this many rows, and rows times squared columns.
_FEW_ROWS, _LITTLE_WORK = 1200, 10**8
_N_FOLDS = 6
# Iterations of EM for a fit that is judged on held-out points, and for a final one.
_SHORT_EM, _LONG_EM = 12, 40
# A size is left out of a stack if its weight is under this times its square root.
_NEGLIGIBLE = 0.01
# The share of a warp's slopes that its smoothness penalty leaves free.
_FREE_SLOPES = 0.6
# Doubling the size goes on while it gains this much held-out log-likelihood.
_WORTHWHILE_GAIN = 0.02
# The next size is taken if it loses less than this. One fold cannot tell the two apart,
# and the final average does better with the larger.
_NEAR_TIE = 0.1
# The final fits stop before their components times rows times monomials pass this.
_WORK_BUDGET = 220_000_000
# A second fit gains most. It is made for any number of rows, within this work for each.
_ROW_BUDGET = 35_000
# The final fits' sizes, as multiples of the best size. An average of fits can have more
# components than a single fit before it overfits.
_MULTIPLES = 2 ** (np.arange(10) / 5)


class _Folds(NamedTuple):
    """Disjoint sets of held-out points, each with a fitter of all other points."""

    everything: Fitter
    held_out: list[Mask]
    fitters: list[Fitter]
    #: The log-density that the heavy tail gives each point. Adding it to a fit's
    #: density keeps one far point from deciding a choice.
    log_floor: Floats

    @classmethod
    def of(cls, everything: Fitter, held_out: list[Mask], log_floor: Floats) -> Self:
        fitters = [everything.subset(~mask) for mask in held_out]
        return cls(everything, held_out, fitters, log_floor)

    @property
    def shares(self) -> Floats:
        """The held-out points' shares of their total weight."""
        weights = np.concatenate([self.everything.weights[m] for m in self.held_out])
        return weights / weights.sum()

    def scores(self, fits: list[WarpedMixture]) -> Floats:
        """Return each held-out point's log-density under its own fold's fit."""
        U, floor = self.everything.U, self.log_floor
        pairs = zip(fits, self.held_out, strict=True)
        return np.concatenate(
            [np.logaddexp(fit.log_density(U[:, m]), floor[m]) for fit, m in pairs]
        )

    def score(self, fits: list[WarpedMixture]) -> float:
        """Return the mean held-out log-density."""
        return float(self.scores(fits) @ self.shares)

    def fresh(self, size: int, warp: Warp | None) -> list[WarpedMixture]:
        """Return a quick fit of `size` components for each fold."""
        return [each.fresh(size, warp, _SHORT_EM) for each in self.fitters]

    def choose_shrinkage(self) -> None:
        """Give all fitters the shrinkage that is best for one Gaussian."""
        scores: dict[float, float] = {}
        for shrinkage in _SHRINKAGES:
            for each in self.fitters:
                each.shrinkage = shrinkage
            scores[shrinkage] = self.score(self.fresh(1, None))
            if scores[shrinkage] < max(scores.values()) - 0.1:  # Well past the peak.
                break
        for each in (self.everything, *self.fitters):
            each.shrinkage = max(scores, key=scores.__getitem__)


def fit_any_size(
    everything: Fitter,
    groups: Indices,
    log_floor: Floats,
    rng: Rng,
    *,
    warp: bool,
    max_size: int,
) -> tuple[WarpedMixture, int]:
    """Return an average of mixtures, and the size that was best on held-out points.

    `groups` numbers the distinct observations from zero; `rng` splits them.
    """
    n_groups, n_features = int(groups.max()) + 1, len(everything.U)
    is_small = n_groups <= _FEW_ROWS and len(groups) * n_features**2 <= _LITTLE_WORK
    if is_small:
        fold = rng.permutation(n_groups)[groups] % _N_FOLDS
        held_out = [fold == each for each in range(min(_N_FOLDS, n_groups))]
    else:
        held_out = [hold_out(groups, min(max(1, len(groups) // 5), 5000), rng)]
    folds = _Folds.of(everything, held_out, log_floor)
    folds.choose_shrinkage()
    largest = max(1, min(max_size, n_groups // (n_features + 3)))
    if is_small:
        return _stack_sizes(folds, warp, largest)
    best = _best_fit(folds, warp, largest)
    size = len(best.gaussians)
    return _average_around(everything, best, min(max_size, n_groups // 3)), size


def _is_past_the_best(size: int, best_size: int) -> bool:
    """Tell whether larger sizes than `size` are no longer worth a try."""
    return size > best_size and size >= min(32, 4 * best_size)


def _stack_sizes(folds: _Folds, warp: bool, largest: int) -> tuple[WarpedMixture, int]:
    """Average the folds' own fits of all sizes, weighted by cross-validation."""
    everything = folds.everything
    learned = _common_warp(everything, largest) if warp else None
    fits, size = _try_sizes(folds, learned, largest)
    if learned is not None:
        # A warp can bend straight relations. It has also seen the held-out points,
        # which flatters it by its effective number of parameters (Akaike 1974).
        flattery = _FREE_SLOPES * learned.knots.size / everything.weights.sum()
        if folds.score(folds.fresh(size, None)) > folds.score(fits[size]) - flattery:
            learned = None
            fits, size = _try_sizes(folds, None, largest)
    shares = _stacking_weights([folds.scores(each) for each in fits.values()], folds)
    fits[1] = [everything.fresh(1, learned)]
    by_size = [
        Gaussians.average([fit.gaussians for fit in each]) for each in fits.values()
    ]
    kept = np.flatnonzero(shares > _NEGLIGIBLE * np.array(list(fits)) ** 0.5)
    average = Gaussians.average([by_size[i] for i in kept], shares[kept])
    return WarpedMixture(learned, average), size


def _common_warp(fitter: Fitter, largest: int) -> Warp:
    """Return the mean of the warps that suit a few small mixtures."""
    warps = [fitter.single_warp()]
    sizes = np.geomspace(largest / 8, largest / 2, 4).round().astype(int)
    for size in sizes[sizes > 1]:
        warps.append(fitter.better_warp(fitter.fresh(size, warps[-1], _SHORT_EM), 8))
    return Warp.average(warps[-3:]).standardized(fitter.U, fitter.weights)


def _try_sizes(
    folds: _Folds, warp: Warp | None, largest: int
) -> tuple[dict[int, list[WarpedMixture]], int]:
    """Return the folds' fits for doubling sizes, and the size that scores best."""
    fits, scores = {}, {}
    for size in (2**i for i in range(largest.bit_length())):
        fits[size] = folds.fresh(size, warp)
        scores[size] = folds.score(fits[size])
        best_size = max(scores, key=scores.__getitem__)
        if _is_past_the_best(size, best_size):
            break
    return fits, best_size


def _stacking_weights(scores: list[Floats], folds: _Folds) -> Floats:
    """Return the weights under which an average of densities is likeliest.

    This is stacking (Smyth and Wolpert 1999), solved by EM.
    """
    densities = np.exp(scores - np.max(scores, axis=0))
    weights, shares = np.full(len(scores), 1 / len(scores)), folds.shares
    for _ in range(20):
        weights *= densities @ (shares / (weights @ densities))
    return weights


def _best_fit(folds: _Folds, warp: bool, largest: int) -> WarpedMixture:
    """Double the size, refining the warp, while that helps on the one fold."""
    (fitter,) = folds.fitters
    best = fit = fitter.fresh(1, fitter.single_warp() if warp else None)
    top_score, top_size = folds.score([best]), 1
    for size in (2**i for i in range(1, largest.bit_length())):
        fit = fitter.refine(fitter.fresh(size, fit.warp, 8), 10, _SHORT_EM)
        score = folds.score([fit])
        if score > top_score + _WORTHWHILE_GAIN:
            best, top_score, top_size = fit, score, size
        elif size == 2 * top_size > 4 and score > top_score - _NEAR_TIE:
            best = fit
        if _is_past_the_best(size, top_size):
            break
    if warp:
        # A warp can bend straight relations, and costs parameters.
        plain = fitter.fresh(len(best.gaussians), None)
        if folds.score([plain]) > top_score:
            return plain
    return best


def _average_around(fitter: Fitter, best: WarpedMixture, largest: int) -> WarpedMixture:
    """Refit `best` to all points, and average it with larger fits."""
    best, size = fitter.refine(best), len(best.gaussians)
    n_features, n_rows = fitter.U.shape
    sizes = np.minimum(size * _MULTIPLES, max(size, largest)).round().astype(int)
    work_per_row = np.cumsum(sizes) * math.comb(n_features + 2, 2)
    is_affordable = work_per_row * n_rows <= _WORK_BUDGET
    is_affordable[1] |= work_per_row[1] <= _ROW_BUDGET
    sizes = sizes[is_affordable & (size > 1)]
    others = [fitter.fresh(each, best.warp, _LONG_EM) for each in sizes[1:]]
    average = Gaussians.average([each.gaussians for each in [best, *others]])
    return WarpedMixture(best.warp, average)
