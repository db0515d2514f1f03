"""Combining networks so that their distributions suit rows that they have not seen."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from sknce._table_model.heads import Head, first_heads
from sknce._table_model.margin import POSITION
from sknce._table_model.network import TableNetwork
from sknce._table_model.noise_fitting import choose_noise_weight
from sknce._table_model.parts import Encoded
from sknce._utils.typing import Floats, Indices

# A smaller share would only serve a few odd rows, and would bias the means of all.
_LEAST_SHARE = 0.2
# The means and the precisions of normal priors on the corrections, and their limits.
# The last is in units of the usual error: until held-out rows show otherwise, all of
# that error is taken to be the fit's own, of which a network's scales know nothing.
_GUESSES, _PRECISIONS = np.array([0, 0, 0.7, 0.9]), np.array([2, 2, 4, 16])
_LIMITS = [(-2, 3), (-2, 3), (0, 1), (0, 3)]
# In nats, how far below the usual score one wild row can count.
_WILD = 12


def combine(heads: Sequence[Head], corrections: Floats) -> Head:
    """Return the average of some heads, after four `corrections`.

    The first two are the logs of factors on the bumps' scales, and on their distances
    from their head's centre. The third is how far each centre moves toward the mean of
    all centres, from 0 to 1. The fourth is the scale of an error added to each bump.
    """
    (width, stretch), (pull, error) = np.exp(corrections[:2]), corrections[2:]
    centres = [x.centre for x in heads]
    common = np.mean(centres, axis=0)
    moved = [
        x._replace(
            locations=own + pull * (common - own) + stretch * (x.locations - own),
            scales=np.sqrt((x.scales * width) ** 2 + error**2),
        )
        for x, own in zip(heads, centres, strict=True)
    ]
    return Head.average(moved)


def calibrate(
    kinds: Sequence[Sequence[TableNetwork]],
    rows: Encoded,
    weights: Floats,
    folds: list[Indices],
) -> tuple[Floats, Floats]:
    """Return the corrections and the share of each kind, of which the last is linear.

    The networks i - 1 and i of each kind have not seen the rows of fold i.
    """
    numbers = np.concatenate(folds)
    cells, n_folds = rows.cells[numbers, 0], np.bincount(numbers)[numbers]
    # The weights add up to the effective number of distinct rows.
    weights = weights[numbers] / weights[numbers].max() / n_folds
    weights *= weights.sum() / (weights**2 @ n_folds)
    *pairs, linear = (_unseen_heads(networks, rows, folds) for networks in kinds)
    log_linear = Head.average(linear).log_probability(cells)
    floor = min(np.median(log_linear), 0) - _WILD

    def scores(corrections: Floats, pair: list[Head]) -> Floats:
        return np.logaddexp(combine(pair, corrections).log_probability(cells), floor)

    def correct(pair: list[Head]) -> Floats:
        errors = np.abs(Head.average(pair).centre - cells[:, POSITION])
        usual = 0 if np.isnan(errors).all() else np.nanmedian(errors)
        # Half of a logistic lies within log 3 scales of its location.
        units = np.array([1, 1, 1, usual / np.log(3)])

        def loss(x: Floats) -> float:
            prior = _PRECISIONS @ (x - _GUESSES) ** 2 / 2
            return (prior - scores(x * units, pair) @ weights) / weights.sum()

        return minimize(loss, _GUESSES, bounds=_LIMITS, tol=1e-5).x * units

    corrections = np.array([*map(correct, pairs), np.zeros(4)])
    mixed, *others = *map(scores, corrections, pairs), np.logaddexp(log_linear, floor)
    shares = np.ones(1)
    for other in others:
        share = choose_noise_weight(mixed, other, weights, is_blind=False)
        share = round(share) if min(share, 1 - share) < _LEAST_SHARE else share
        shares = np.append(shares * (1 - share), share)
        mixed = np.log((1 - share) * np.exp(mixed) + share * np.exp(other))
    # A spread from m rows is itself uncertain, and Student's t is wider by about 1 / m.
    corrections[:-1, 0] += 1 / weights.sum()
    corrections[:-1, 3] *= np.exp(1 / weights.sum())
    return corrections, shares


def _unseen_heads(
    networks: Sequence[TableNetwork], rows: Encoded, folds: list[Indices]
) -> list[Head]:
    """Return two heads for the rows of all folds, from networks that held them out."""
    by_fold = [
        first_heads([networks[i - 1], networks[i]], rows.take(fold))
        for i, fold in enumerate(folds)
    ]
    return [
        Head(heads[0].margin, *map(np.hstack, list(zip(*heads, strict=True))[1:]))
        for heads in zip(*by_fold, strict=True)
    ]
