"""Choosing the documents that early stopping scores."""

from dataclasses import replace

import numpy as np

from sknce._embedding.pooling import pool_documents
from sknce._training.holdout import find_copies, hold_out
from sknce._utils.typing import Mask, Rng
from sknce.text.encoding import Corpus

# A document of more than this share of the corpus is cut into pieces of the next share.
_LONGEST_SHARE = 1 / 8
_PIECE_SHARE = 1 / 64
_SHORTEST_PIECE = 16


def hold_out_documents(
    corpus: Corpus, fraction: float, rng: Rng
) -> tuple[Corpus, Mask]:
    """Return the corpus, with very long documents cut up, and the held-out ones."""
    offsets, n_tokens, n_ids = corpus.offsets, len(corpus.ids), len(corpus.tokens)
    step = max(int(_PIECE_SHARE * n_tokens), _SHORTEST_PIECE)
    long = np.flatnonzero(np.diff(offsets) > _LONGEST_SHARE * n_tokens)
    cuts = [np.arange(offsets[i], offsets[i + 1], step) for i in long]
    corpus = replace(corpus, offsets=np.unique(np.concatenate([offsets, *cuts])))

    has_pairs = np.diff(corpus.offsets) > 1
    if has_pairs.sum() < 2:
        raise ValueError(
            f"A corpus of {n_tokens} tokens is too short to hold some out. Pass more "
            "text, or use early_stopping=False."
        )
    # Copies of a document are recognized by their mean of a random vector for each id.
    marks = rng.random((n_ids, 2), np.float32)
    ids = np.arange(n_ids, dtype=np.int32)
    groups = find_copies(
        pool_documents(corpus, ids, np.ones(n_ids), marks)[has_pairs], continuous=True
    )
    is_held = np.zeros_like(has_pairs)
    is_held[has_pairs] = hold_out(groups, round(fraction * len(groups)), rng)
    return corpus, is_held
