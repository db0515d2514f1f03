"""Rows with a wild cell, such as a 999999 that stands for "missing".

They would spoil the scale and the warp for all other rows, so the mixture is fitted
without them. A single one is left to the heavy tail. A code that recurs will recur in
new data too, and gets a broad component of its own.
"""

import numpy as np

from sknce._tables.statistics import column_moments, pull_in_wild
from sknce._utils.typing import Floats, Indices
from sknce.noise.mixture.em import Gaussians
from sknce.noise.mixture.search import WarpedMixture

# A component is at least this wide beside its distance from the origin. A narrower one
# could not be evaluated accurately.
_RELATIVE_WIDTH = 1e-4


def find_wild(X: Floats, min_tame: int) -> Indices:
    """Return 0 for each tame row, and for the others a code for the first wild cell.

    The code tells its column and side. All rows count as tame if fewer than `min_tame`
    would be left.
    """
    tamed = pull_in_wild(X)
    sides = (tamed < X).astype(np.int8) - (tamed > X)
    columns = (sides != 0).argmax(axis=1)
    codes = (columns + 1) * sides[np.arange(len(X)), columns]
    return codes if (codes == 0).sum() >= min_tame else np.zeros_like(codes)


def with_wild_components(
    fit: WarpedMixture, U: Floats, weights: Floats, codes: Indices
) -> WarpedMixture:
    """Add a component for each of the `codes` that several of the points `U` share."""
    parts, masses = [fit.gaussians], [weights[codes == 0].sum()]
    values, counts = np.unique(codes[codes != 0], return_counts=True)
    for code in values[counts > 1]:
        rows = codes == code
        Z = U[:, rows] if fit.warp is None else fit.warp.forward(U[:, rows])[0]
        mean, deviation = column_moments(Z.T, weights[rows])
        variances = 1 + deviation**2 + (_RELATIVE_WIDTH * mean) ** 2
        parts.append(Gaussians(np.ones(1), mean[None], np.diag(variances)[None]))
        masses.append(weights[rows].sum())
    if len(parts) == 1:
        return fit
    return WarpedMixture(fit.warp, Gaussians.average(parts, np.array(masses)))
