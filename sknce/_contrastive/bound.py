"""The InfoNCE bound, log N minus the loss, on pairs that are held out."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize_scalar

from sknce._contrastive.critics import Critic
from sknce._contrastive.pairs import Pairs
from sknce._contrastive.passes import predicting
from sknce._kernels import losses
from sknce._training import blocks
from sknce._utils.typing import Floats, Indices, Rng

N_CANDIDATES = 128
_SCORES_AT_ONCE = 2**20
# Scores shrunk by more than this are as good as zero.
_MOST_SHRINKAGE = 1e-4


def margins(
    critic: Critic,
    pairs: Pairs,
    order: Indices,
    n_candidates: int,
    rng: Rng,
) -> Iterator[Floats]:
    """Yield each candidate's score minus that of the true partner, before scaling.

    `order` is cut into runs of `n_candidates`, and a pair's candidates are those of its
    run. The last run borrows candidates from the first. The yielded blocks have shape
    (n_rankings, n_pairs, n_candidates), and follow `order`.
    """
    size = min(n_candidates, len(order))
    for run in blocks(len(order), size):
        n = run.stop - run.start
        members = np.concatenate([order[run], order[: size - n]])
        queries, keys, _ = critic.contrast(*pairs.take(members, rng), predicting)
        for rows in blocks(n, max(1, _SCORES_AT_ONCE // size)):
            scores = queries[:, rows] @ keys.transpose(0, 2, 1)
            yield scores - scores.diagonal(rows.start, 1, 2)[..., None]


def bound_terms(block: Floats, scale: float, doubt: float = 0.0) -> Floats:
    """Return log N minus the loss of each pair in a block of `margins`.

    The share `doubt` of the probability is spread evenly over the candidates. The
    result is still a lower bound, and no one pair can cost more than ``-log(doubt)``.
    """
    n_rankings, _, n_candidates = block.shape
    loss = losses.logsumexp((block * scale).reshape(-1, n_candidates))
    terms = math.log(n_candidates) - loss.reshape(n_rankings, -1)
    if doubt:
        terms = np.logaddexp(terms + math.log1p(-doubt), math.log(doubt))
    return terms.mean(axis=0)


def best_scale(block: Floats, at_most: float, doubt: float = 0.0) -> float:
    """Return the factor on the scores that gives the highest bound.

    Training makes a critic surer than new pairs warrant. The factor is never raised,
    since a few pairs that are all ranked right would raise it without end.
    """
    result = minimize_scalar(
        lambda shrink: -bound_terms(block, at_most * float(shrink), doubt).mean(),
        bounds=(_MOST_SHRINKAGE, 1),
        options={"xatol": 3e-3},
    )
    return at_most * float(result.x)
