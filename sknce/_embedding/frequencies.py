"""Weights that make common tokens count for less, in training and in pooling."""

import numpy as np
from numpy.typing import NDArray

from sknce._training import Rule, or_auto
from sknce._utils.typing import Auto

# By the size of the vocabulary. In a small one every token is common, so subsampling
# would drop most of the text. A threshold of 1 drops nothing.
_AUTO_SUBSAMPLE = Rule({500: 1.0, 1500: 1e-3})


def keep_probabilities(
    counts: NDArray[np.int64], subsample: float | Auto
) -> NDArray[np.float64]:
    """Return the probability that subsampling keeps a token, as word2vec has it."""
    keep, seen = np.ones(len(counts)), counts > 0
    if threshold := or_auto(subsample, _AUTO_SUBSAMPLE.at(max(seen.sum(), 1))):
        ratio = min(threshold, 1) * counts.sum() / counts[seen]
        keep[seen] = np.minimum(1, np.sqrt(ratio) + ratio)
    return keep


def pooling_weights(
    counts: NDArray[np.int64] | None, n_tokens: int, smoothing: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each token's weight, and its share of the weight of the whole corpus.

    The weights are the smooth inverse frequencies of Arora, Liang and Ma (2017). A
    vector file has no counts but lists common tokens first, so without `counts` they
    follow Zipf's law.
    """
    has_counts = counts is not None and counts.any()
    sizes = np.asarray(counts) if has_counts else 1 / np.arange(1, n_tokens + 1)
    weights = smoothing / (smoothing + sizes / sizes.sum())
    return weights, weights * sizes / (weights @ sizes)
