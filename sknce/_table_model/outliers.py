"""Scores that rank rows as outliers, in any units and with any cells missing."""

import numpy as np
from scipy.special import log_ndtr

from sknce._table_model.ensemble import Ensemble
from sknce._table_model.margin import Margin
from sknce._table_model.sampling import sample
from sknce._tables.columns import find
from sknce._tables.given import Given
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats
from sknce.noise.families import log_normal_mass

_N_REFERENCE = 128
# On the warped scale, the values around a heap lie within this distance.
_NEAR = 0.2
_PATTERNS_AT_ONCE, _PATTERNS_KEPT = 64, 10_000


class OutlierScale:
    """Puts rows with gaps on the scale of complete rows, and remembers how.

    Rows with the same gaps get the linear map that does so for a fixed sample of the
    model, given those gaps.
    """

    def __init__(self) -> None:
        self.reference: Floats | None = None
        #: For each pattern of gaps, the mean and the deviation of the sample's scores.
        self.moments: dict[bytes, tuple[float, float]] = {}

    def scores(self, ensemble: Ensemble, X: Floats, workers: Workers) -> Floats:
        """Return each row's log-density, as if it had no gaps and no point masses."""
        scores = _densities(ensemble, X, workers)
        gaps = np.isnan(X) & [bool(x.digits) for x in ensemble.parts.spellings]
        rows = np.flatnonzero(gaps.any(axis=1))
        if len(rows):
            keys = [x.tobytes() for x in np.packbits(gaps[np.append(rows, rows[0])], 1)]
            keys[-1] = bytes(len(keys[0]))
            moments = self._find(ensemble, set(keys), workers)
            means, deviations = np.array([moments[key] for key in keys]).T
            # A row that keeps almost nothing says almost nothing, and is not magnified.
            stretch = deviations[-1] / np.maximum(
                deviations, 0.1 * deviations[-1] + 1e-9
            )
            scores[rows] = (scores[rows] - means[:-1]) * stretch[:-1] + means[-1]
        return scores

    def _find(
        self, ensemble: Ensemble, keys: set[bytes], workers: Workers
    ) -> dict[bytes, tuple[float, float]]:
        if self.reference is None:
            nothing = Given.read({}, ensemble.parts.space)
            rng = np.random.default_rng(0)
            self.reference = sample(
                ensemble, _N_REFERENCE, rng, workers, nothing, False
            )
        known, d = self.moments, self.reference.shape[1]
        found = {key: known[key] for key in keys if key in known}
        new = sorted(keys - found.keys())
        for some in (new[span] for span in blocks(len(new), _PATTERNS_AT_ONCE)):
            patterns = np.frombuffer(b"".join(some), np.uint8).reshape(len(some), 1, -1)
            hidden = np.where(np.unpackbits(patterns, 2, d), np.nan, self.reference)
            scores = _densities(ensemble, hidden.reshape(-1, d), workers)
            for key, each in zip(some, scores.reshape(len(some), -1), strict=True):
                found[key] = each.mean(), each.std()
        if new:
            self.moments = known | found if len(known) < _PATTERNS_KEPT else {}
        return found


def _densities(ensemble: Ensemble, X: Floats, workers: Workers) -> Floats:
    """Return log-likelihoods in which no heap of real numbers or of dates is a spike.

    A number that follows from a rule adds nothing to the likelihood, however extreme it
    is. Here it counts by its tail probability. Its density would not do, since that of
    a skewed column is highest near the smallest values.
    """
    scores, parts = ensemble.score(X, workers), ensemble.parts
    for j, (margin, x) in enumerate(zip(parts.margins, X.T, strict=False)):
        if j in parts.space.derivations:
            if margin.has_body and not margin.column.is_text:
                is_known = ~np.isnan(x)
                scores[is_known] += _log_tail(margin, x[is_known])
        elif margin.column.type in ("continuous", "datetime") and len(margin.specials):
            place = find(margin.specials, margin.column.snap(x))
            scores -= np.append(_log_excess(margin), 0)[place]
    return scores


def _log_tail(margin: Margin, x: Floats) -> Floats:
    """Return the log of twice the probability of a value at least as far out."""
    x, body = margin.column.snap(x), margin.frequencies[-1]
    low, width = margin.interval(x)
    heaps = np.append(margin.frequencies[:-1], 0)[margin.terms]
    up_to, from_on = np.cumsum([0, *heaps]), np.cumsum([0, *heaps[::-1]])[::-1]
    with np.errstate(divide="ignore"):
        below = np.log(up_to[np.searchsorted(margin.specials, x, "right")] / body)
        above = np.log(from_on[np.searchsorted(margin.specials, x)] / body)
    below = np.logaddexp(below, log_ndtr(low + width))
    above = np.logaddexp(above, log_ndtr(-low))
    return np.minimum(np.minimum(below, above) + np.log(2 * body), 0)


def _log_excess(margin: Margin) -> Floats:
    """Return by how much each heap's score is to be lowered.

    A heap is spread over one standard deviation of the warped scale, at its middle. But
    one that stands among ordinary values does not sink below them.
    """
    low, high = margin.warp.inverse(np.array([-0.5, 0.5]))
    # A date scores the probability of its step, and a number that over its width.
    is_date = margin.column.type == "datetime"
    log_step = np.log(margin.column.step) if is_date else margin.log_step
    excess = np.full(len(margin.specials), np.log(high - low) - log_step)
    if not margin.column.is_closed and (is_inner := ~margin.is_apart).any():
        x = margin.specials[is_inner]
        start, width = margin.interval(x)
        ends = np.array([start - _NEAR, start + width + _NEAR])
        log_height = log_normal_mass(*ends) + np.log(margin.frequencies[-1])
        log_height -= np.log(np.ptp(margin.warp.inverse(ends), axis=0))
        above = margin.score_alone(x, margin.encode(x)[0]) - log_height
        excess[is_inner] = np.minimum(excess[is_inner], above)
    return excess
