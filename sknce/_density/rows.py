"""The rows that a density is trained on, and those that set its outlier threshold."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sknce._tables.checking import check_weights
from sknce._tables.statistics import weighted_quantile
from sknce._training import group_copies, hold_out, some_rows
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce.energy.problem import MOST_COPIES, repeat_rows
from sknce.noise.base import weighted_rows

_MIN_ROWS = 5
_MAX_ROWS_FOR_THRESHOLD = 20_000
# Each pattern of missing cells makes outlier scores slow, so fewer rows are used then.
_MANY_PATTERNS, _ROWS_IF_MANY_PATTERNS = 500, 1000
# Under novelty, hold out enough rows to expect this many outliers, up to this share.
_EXPECTED_OUTLIERS, _MAX_SHARE = 100, 0.3


class Rows(NamedTuple):
    """Rows, their weights of mean 1, and their numbers in the user's table."""

    X: Floats
    weights: Floats
    numbers: Indices
    #: How many observations a weight of 1 stands for.
    unit: float

    def take(self, which: Indices | Mask, weights: Floats | None = None) -> "Rows":
        """Return some of the rows, with their own or with other weights."""
        weights = self.weights[which] if weights is None else weights
        mean = float(weights.mean())
        return Rows(
            self.X[which], weights / mean, self.numbers[which], self.unit * mean
        )


def training_rows(
    table: Floats, sample_weight: ArrayLike | None, are_counts: bool = False
) -> Rows:
    """Return the rows that have weight, if they are enough for a density.

    If the weights `are_counts`, a few rows may stand for enough.
    """
    X, weights, numbers = weighted_rows(table, sample_weight)
    given = check_weights(sample_weight, len(table))
    unit = 1.0 if given is None else float(given.max() / weights.max())
    rows, repeats = Rows(X, weights, numbers, unit), max(1.0, are_counts * unit)
    if repeats * len(rows.X) < _MIN_ROWS:
        kind = "rows" if len(rows.X) == len(table) else "rows of positive sample_weight"
        raise ValueError(
            f"X has too few {kind}: n_samples={len(rows.X)}. A density needs at least "
            f"{_MIN_ROWS} rows."
        )
    return rows


def split_rows(
    rows: Rows, contamination: float, novelty: bool, are_counts: bool, rng: Rng
) -> tuple[Rows, Rows]:
    """Return the rows to train on, and the rows that set the threshold."""
    judges = rows
    if novelty:
        if are_counts:  # A row that stands for many belongs on both sides.
            copies, weights = repeat_rows(rows.weights, rows.unit, MOST_COPIES)
            if len(copies) > len(rows.X):
                order = rng.permutation(len(copies))
                rows = rows.take(copies[order], weights[order])
        count = round(min(_EXPECTED_OUTLIERS / contamination, _MAX_SHARE * len(rows.X)))
        held_out = hold_out(group_copies(rows.X), count, rng)
        if np.count_nonzero(~held_out) < _MIN_ROWS:
            raise ValueError(
                f"novelty=True holds rows out, and would leave fewer than {_MIN_ROWS} "
                f"of n_samples={len(rows.X)}. Give more rows, or use novelty=False."
            )
        rows, judges = rows.take(~held_out), rows.take(held_out)
    judges = judges.take(some_rows(len(judges.X), _MAX_ROWS_FOR_THRESHOLD, rng))
    patterns = np.unique(np.packbits(np.isnan(judges.X), axis=1), axis=0)
    if len(patterns) > _MANY_PATTERNS:
        judges = judges.take(some_rows(len(judges.X), _ROWS_IF_MANY_PATTERNS, rng))
    return rows, judges


def threshold(
    scores: Floats,
    weights: Floats,
    contamination: float,
    novelty: bool,
    warn: bool = True,
) -> float:
    """Return the score below which about the share `contamination` of rows lie.

    Under `warn`, say so if ties leave no row below it.
    """
    level, n = contamination, len(scores)
    if novelty and n > 1:
        # A new row falls below the i-th lowest of n with probability i / (n + 1).
        level = max(0.0, (contamination * (n + 1) - 1) / (n - 1))
    offset = weighted_quantile(scores, weights, level)
    is_tied = np.isclose(scores, offset, rtol=1e-12, atol=1e-12)
    if np.count_nonzero(is_tied) < 2:
        return offset
    # Rows of equal score are flagged together or not at all.
    below = weights[(scores < offset) & ~is_tied].sum() / weights.sum()
    tied, higher = (
        weights[is_tied].sum() / weights.sum(),
        scores[~is_tied & (scores > offset)],
    )
    if len(higher) and below + tied - contamination <= contamination - below:
        return float(offset + higher.min()) / 2
    if warn and not below and len(higher):
        warnings.warn(
            f"No training row is an outlier, because the {tied:.1%} of the rows that "
            f"score lowest are tied, and contamination={contamination} is nearer to "
            f"none of them. To flag them all, use contamination={min(tied, 0.5):.3g}.",
            stacklevel=4,
        )
    return float(scores[is_tied].min())
