"""Weights that make common tokens count for less, in training and in pooling."""

import numpy as np
from numpy.typing import NDArray


def keep_probabilities(
    counts: NDArray[np.int64], subsample: float
) -> NDArray[np.float64]:
    """Return the probability that subsampling keeps a token, as word2vec has it."""
    keep = np.ones(len(counts))
    if subsample:
        seen = counts > 0
        ratio = min(subsample, 1) * counts.sum() / counts[seen]
        keep[seen] = np.minimum(1, np.sqrt(ratio) + ratio)
    return keep


def pooling_weights(
    counts: NDArray[np.int64] | None, n_tokens: int, smoothing: float
) -> NDArray[np.float64]:
    """Return the smooth inverse frequencies of Arora, Liang and Ma (2017).

    A vector file has no counts but lists common tokens first, so without `counts`
    they follow Zipf's law.
    """
    sizes = 1 / np.arange(1, n_tokens + 1) if counts is None else counts
    return smoothing / (smoothing + sizes / max(sizes.sum(), 1))
