"""Scores that rank rows as outliers, in any units and with any cells missing."""

import numpy as np

from sknce._table_model.ensemble import Ensemble
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats

_N_REFERENCE = 128
_PATTERNS_AT_ONCE = 64


def outlier_scores(ensemble: Ensemble, X: Floats, workers: Workers) -> Floats:
    """Return each row's log-density, as if it were complete and had no point masses.

    Rows with the same gaps are put on the scale of complete rows by the linear map
    that does so for a fixed sample of the model, given those gaps.
    """
    scores, gaps = _densities(ensemble, X, workers), np.isnan(X)
    rows = np.flatnonzero(gaps.any(axis=1))
    if not len(rows):
        return scores
    reference = ensemble.sample(_N_REFERENCE, np.random.default_rng(0), workers)
    complete = _densities(ensemble, reference, workers)
    patterns, numbers = np.unique(gaps[rows], axis=0, return_inverse=True)
    means, deviations = np.empty((2, len(patterns)))
    for span in blocks(len(patterns), _PATTERNS_AT_ONCE):
        hidden = np.where(patterns[span, None], np.nan, reference)
        partial = _densities(ensemble, hidden.reshape(-1, X.shape[1]), workers)
        partial = partial.reshape(-1, _N_REFERENCE)
        means[span], deviations[span] = partial.mean(axis=1), partial.std(axis=1)
    # A row that keeps almost nothing says almost nothing, and must not be magnified.
    stretch = complete.std() / np.maximum(deviations, 0.1 * complete.std() + 1e-9)
    numbers = numbers.ravel()
    scores[rows] = (scores[rows] - means[numbers]) * stretch[numbers] + complete.mean()
    return scores


def _densities(ensemble: Ensemble, X: Floats, workers: Workers) -> Floats:
    """Return log-likelihoods in which each point mass has a width.

    That width is one standard deviation on the warped scale, at the body's middle.
    """
    scores = ensemble.score(X, workers)
    for margin, x in zip(ensemble.margins, X.T, strict=True):
        if margin.column.type == "continuous" and len(margin.specials):
            low, high = margin.warp.inverse(np.array([-0.5, 0.5]))
            scores -= np.isin(x, margin.specials) * np.log(high - low)
    return scores
