"""Combining networks so that their distributions suit rows that they have not seen."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from sknce._table_model.heads import Head, Pass
from sknce._table_model.network import TableNetwork
from sknce._table_model.noise_fitting import choose_noise_weight
from sknce._table_model.parts import Encoded
from sknce._utils.typing import Floats

# A smaller share would only serve a few odd rows, and would bias the means of all.
_LEAST_SHARE = 0.2
# The means and the precisions of normal priors on the corrections, and their limits.
_GUESSES, _PRECISIONS = np.array([0.0, 0.0, 0.7]), np.array([4.0, 4.0, 4.0])
_LIMITS = [(-2, 3), (-2, 3), (0, 1)]
# In nats, how far below the usual score one wild row can count.
_WILD = 12
# Many networks err less together than the two that were judged. The log of their
# spread falls by about this factor times the fall in one over their number.
_NARROWING = 0.3


def combine(heads: Sequence[Head], corrections: Floats) -> Head:
    """Return the average of some heads, after three `corrections`.

    A head's centre is the mean of its bumps. The first two corrections are the logs of
    factors on the bumps' scales, and on their distances from that centre. The third is
    how far each centre moves toward the mean of all centres, from 0 to 1.
    """
    (width, stretch), pull = np.exp(corrections[:2]), corrections[2]
    centres = [
        (x.weights * x.locations).sum(axis=0) / (x.weights.sum(axis=0) + 1e-300)
        for x in heads
    ]
    common = np.mean(centres, axis=0)
    moved = [
        x._replace(
            locations=own + pull * (common - own) + stretch * (x.locations - own),
            scales=x.scales * width,
        )
        for x, own in zip(heads, centres, strict=True)
    ]
    return Head.average(moved)


def calibrate(
    kinds: Sequence[Sequence[TableNetwork]], folds: list[Encoded], weights: Floats
) -> tuple[Floats, Floats]:
    """Return the corrections and the share of each kind, of which the last is linear.

    The networks i - 1 and i of each kind have not seen the rows of fold i.
    """
    cells = np.concatenate([rows.cells[:, 0] for rows in folds])
    weights = weights / weights.mean()
    *pairs, linear = (_unseen_heads(networks, folds) for networks in kinds)
    log_linear = Head.average(linear).log_probability(cells)
    floor = min(np.median(log_linear), 0) - _WILD

    def scores(corrections: Floats, pair: list[Head]) -> Floats:
        return np.logaddexp(combine(pair, corrections).log_probability(cells), floor)

    def loss(corrections: Floats, pair: list[Head]) -> float:
        prior = _PRECISIONS @ (corrections - _GUESSES) ** 2 / 2
        return (prior - scores(corrections, pair) @ weights) / len(weights)

    best = [minimize(loss, _GUESSES, (x,), bounds=_LIMITS, tol=1e-5).x for x in pairs]
    mixed, *others = *map(scores, best, pairs), np.logaddexp(log_linear, floor)
    shares = np.ones(1)
    for other in others:
        share = choose_noise_weight(mixed, other, weights, is_blind=False)
        share = round(share) if min(share, 1 - share) < _LEAST_SHARE else share
        shares = np.append(shares * (1 - share), share)
        mixed = np.log((1 - share) * np.exp(mixed) + share * np.exp(other))
    corrections = np.array([*best, np.zeros(3)])
    corrections[:-1, :2] -= _NARROWING * max(0, 1 / 2 - 1 / len(folds))
    return corrections, shares


def _unseen_heads(networks: Sequence[TableNetwork], folds: list[Encoded]) -> list[Head]:
    """Return two heads for the rows of all folds, from networks that held them out."""
    by_fold = [
        Pass([networks[i - 1], networks[i]], rows).heads(0)
        for i, rows in enumerate(folds)
    ]
    return [
        Head(heads[0].margin, *map(np.hstack, list(zip(*heads, strict=True))[1:]))
        for heads in zip(*by_fold, strict=True)
    ]
