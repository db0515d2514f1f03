"""A density's score in the one measure that the pipeline's input sets.

An unrounded number counts by its density. A rounded one counts by the probability of
its *span*, the interval of the numbers that round to it, over that span's width. A
point mass in an unrounded column counts by its bare probability, which for a smooth
density is that of a narrow span around it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import qmc

from sknce._density import NCEDensityEstimator
from sknce._tables.checking import check_weights
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.wrappers import Step, transform_copy
from sknce.metrics._cells import Cells, with_columns
from sknce.metrics._jacobian import IDENTITY, ORDER, SLOPE, follow, name_step, refusal
from sknce.metrics._measures import Kind, is_on_sphere, measures_of
from sknce.metrics._scorer import weighted_mean

_N_POINTS = 16
# A spike on a point mass may be far narrower than its span. So the span is searched in
# this many nested parts, each of which is narrower than the last by `_N_POINTS`.
_N_PARTS = 4
# Beside its value, a narrower span is lost in the error of floating-point numbers.
_NARROWEST = 1e-10


def density_score(
    steps: list[Step], density: Any, X: Any, sample_weight: ArrayLike | None
) -> float:
    """Return the mean log-likelihood of `X` under some steps and then a density."""
    if not steps and len(np.shape(X)) != 2:
        return _own_score(density, X, sample_weight)
    conversion = _Conversion(steps, density, X)
    score = _own_score(density, conversion.image.table, sample_weight)
    if np.isnan(score):
        return score
    if not conversion.is_averaged.any():
        return score + weighted_mean(conversion.log_factors(), sample_weight)
    weights = check_weights(sample_weight, len(conversion.cells.values))
    return weighted_mean(conversion.averaged_scores(weights), weights)


def _own_score(density: Any, X: Any, sample_weight: ArrayLike | None) -> float:
    if isinstance(density, NCEDensityEstimator):
        # Its score is NaN if log Z is in doubt, which score_samples only warns of.
        return density.score(X, sample_weight=sample_weight)
    return weighted_mean(density.score_samples(X), sample_weight)


def _points(
    shifts: Floats, centres: Floats, is_point: Mask
) -> Iterator[tuple[Floats, Floats]]:
    """Yield shares of the way through all spans, and the log of each row's weight."""
    n_parts, narrowing = _N_PARTS if is_point.any() else 1, _N_POINTS**is_point
    for point in qmc.Sobol(shifts.shape[1], scramble=False).random(_N_POINTS):
        shares = (point + shifts) % 1
        widened = centres + (shares - centres) * narrowing
        is_in_next = ((widened >= 0) & (widened <= 1) | ~is_point).all(axis=1)
        for part in range(n_parts):
            log_weights = -np.log(_N_POINTS) * (1 + part * is_point.sum(axis=1))
            log_weights[is_in_next & (part < n_parts - 1)] = -np.inf
            yield centres + (shares - centres) / narrowing**part, log_weights


class _Conversion:
    """How each cell of `X` gets from the density's measure to the input's."""

    def __init__(self, steps: list[Step], density: Any, X: Any) -> None:
        self.steps, self.density, self.X = steps, density, X
        self.image = image = follow(steps, X)
        self.cells = cells = Cells.of(X)
        rounding, widths = (x * (not is_on_sphere(density)) for x in cells.widths())
        self.widths = widths
        kinds, own_widths, is_exact = (
            each[:, image.places] for each in measures_of(density, image.table)
        )
        is_bent, are_levels = image.bent_by != "", cells.are_levels
        is_rounded = widths > _NARROWEST * np.abs(cells.values)

        # After a linear step, the density's own steps are those of the input. Any other
        # steps or boxes give a rounded cell their probability, and another a density.
        is_foreign = (kinds == Kind.BOX) | (kinds == Kind.STEP) & (is_bent | are_levels)
        is_recast = is_foreign & (is_rounded | are_levels)
        is_mass = (kinds == Kind.MASS) | is_recast
        #: The cells for which the density is averaged over the span.
        self.is_averaged = (kinds == Kind.DENSITY) & is_rounded
        self.is_point = self.is_averaged & (rounding == 0)
        # Where one step of the density holds several spans, each gets only its share.
        is_shared = is_recast & ~is_exact & ~are_levels
        is_stretched = self.is_averaged & is_bent & ~image.is_mixed
        is_spanned = is_shared | is_stretched

        is_whole = is_mass | (kinds == Kind.UNITLESS)
        self.has_slope = ~is_whole & ~is_spanned
        self.needs = SLOPE * self.has_slope | ORDER * is_spanned | IDENTITY * is_whole
        image.require(self.needs)

        self.is_drawn = self.is_averaged & ~image.is_mixed
        self.lows, self.spans = self._spans(is_spanned | self.is_drawn)
        for i, j in np.argwhere(is_spanned & is_bent & ~(self.spans > 0))[:1]:
            where = f"where column {j} of X is {cells.values[i, j]:g}"
            raise refusal(image.bent_by[j], f"is flat {where}")
        # With the slopes, these factors make probabilities of the cells' scores.
        factors = np.select(
            [is_shared & (self.spans > 0), is_recast, is_stretched, self.is_averaged],
            [np.minimum(own_widths, self.spans), own_widths, self.spans, widths],
            default=1.0,
        )
        has_width = (is_mass | self.is_averaged) & (rounding > 0) & ~are_levels
        self.log_fixed = np.log(factors / np.where(has_width, widths, 1)).sum(axis=1)

    def log_factors(self, log_slopes: Floats | None = None) -> Floats:
        """Return what to add to each row's score."""
        log_slopes = self.image.log_slopes if log_slopes is None else log_slopes
        return self.log_fixed + log_slopes.sum(axis=1, where=self.has_slope)

    def averaged_scores(self, weights: Floats | None) -> Floats:
        """Return each row's score, with the density averaged over the rounded cells.

        The points are even, and shifted at random for each row. So the average has no
        bias, and its log errs on the low side, however narrow the density's spikes are.
        """
        x, image = self.cells.values, self.image
        is_moved = self.is_averaged & image.is_mixed
        # Shifts go to the sorted rows, so that the given order has no effect.
        order = np.lexsort(x.T if weights is None else [weights, *x.T])
        shifts = np.random.default_rng(0).random(x.shape)[np.argsort(order)]
        sources: Indices = np.argsort(image.places)
        is_drawn, y = self.is_drawn[:, sources], Cells.of(image.table).values
        # The share of its span that lies below each cell, after the steps.
        centres = np.full(x.shape, 0.5)
        is_known = self.is_drawn & (self.spans > 0)
        np.divide(y[:, image.places] - self.lows, self.spans, centres, where=is_known)
        total = np.full(len(x), -np.inf)
        for shares, log_volumes in _points(shifts, centres, self.is_point):
            if is_moved.any():  # The spans of mixed columns have no simple image.
                image = follow(self.steps, self._moved(is_moved, shares))
                image.require(self.needs)
            draws = np.where(is_drawn, (self.lows + shares * self.spans)[:, sources], y)
            Y = with_columns(image.table, draws, is_drawn.any(axis=0))
            scores = self.density.score_samples(Y) + self.log_factors(image.log_slopes)
            total = np.logaddexp(total, scores + log_volumes)
        return total

    def _moved(self, is_moved: Mask, shares: Floats | float) -> Any:
        """Return `X` with some cells at these shares of the way through their spans."""
        x = self.cells.values + is_moved * self.widths * (shares - 0.5)
        return with_columns(self.X, x, is_moved.any(axis=0))

    def _spans(self, is_wanted: Mask) -> tuple[Floats, Floats]:
        """Return where the steps make some cells' spans start, and how wide."""
        if not is_wanted.any():
            return np.zeros(is_wanted.shape), np.zeros(is_wanted.shape)
        ends = np.array([self._send(self._moved(is_wanted, x)) for x in (0, 0.5, 1)])
        # A span may reach beyond what a step is defined for, as that of 0 under a root.
        ends = np.where(np.isfinite(ends), ends, ends[1])[:, :, self.image.places]
        return ends.min(axis=0), np.ptp(ends, axis=0)

    def _send(self, X: Any) -> Floats:
        for name, step in self.steps:
            try:
                with np.errstate(all="ignore"):
                    X = transform_copy(step, X)
            except ValueError as error:
                problem = "refuses values that round to those it is given"
                raise refusal(name_step(name, step), problem) from error
        return Cells.of(X).values
