"""Picking the best tokens for many queries, without holding all their scores."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sknce._training import Workers, blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import check_flag, check_int
from sknce.text.corpus import Corpus
from sknce.text.vocabulary import RESERVED_TOKENS, Token, Tokens, mark_tokens

_SCORES_AT_ONCE = 2**22
_MIN_QUERIES_AT_ONCE = 8  # With fewer, the matrix product waits for memory.

#: What ``predict_top`` returns: tokens, or tokens and their probabilities.
Top = Tokens | tuple[Tokens, NDArray[np.float64]]


def top_tokens(
    probabilities: Callable[[slice], Floats],
    corpus: Corpus,
    tokens: Tokens,
    vocabulary: Mapping[Token, int],
    workers: Workers,
    *,
    n: int,
    exclude_seen: bool,
    candidates: Iterable[Token] | None,
    return_scores: bool,
) -> Top:
    """Answer ``predict_top``, whose arguments are the keywords here.

    `probabilities` gives, for a slice of the documents of `corpus`, a new matrix with a
    column for each of the model's `tokens`. The threads of `workers` call it. Reserved
    tokens are never answered. Where too few tokens remain, None fills the row, with a
    probability of 0.
    """
    check_flag("exclude_seen", exclude_seen)
    check_flag("return_scores", return_scores)
    is_allowed = _allowed(candidates, vocabulary)
    n = min(check_int("n", n), int(is_allowed.sum()))
    barred, rows = np.flatnonzero(~is_allowed), corpus.lookup(vocabulary)

    def score(documents: slice) -> Floats:
        scores = probabilities(documents)
        scores[:, barred] = -np.inf
        if exclude_seen:
            offsets = corpus.offsets[documents.start : documents.stop + 1]
            seen = rows[corpus.ids[offsets[0] : offsets[-1]]]
            owners = np.repeat(np.arange(len(scores)), np.diff(offsets))
            scores[owners[seen >= 0], seen[seen >= 0]] = -np.inf
        return scores

    scores, columns = rank(score, (corpus.n_documents, len(tokens)), n, workers)
    best, is_gap = tokens[columns], scores == -np.inf
    best[is_gap], scores[is_gap] = None, 0
    return (best, scores) if return_scores else best


def rank(
    score: Callable[[slice], Floats],
    shape: tuple[int, int],
    n: int,
    workers: Workers,
) -> tuple[NDArray[np.float64], Indices]:
    """Return the `n` highest scores of each query, best first, and their columns.

    `score` gives some rows of a matrix of `shape`, which is queries by tokens. Of equal
    scores, the earlier column comes first.
    """
    n_queries, n_tokens = shape
    check_memory(
        24 * n_queries * n,
        f"{n:,} tokens for each of {n_queries:,} queries",
        "Ask for fewer, or pass the queries in batches.",
    )
    values = np.empty((n_queries, n))
    columns = np.empty((n_queries, n), np.intp)

    def rank_block(queries: slice) -> None:
        scores = score(queries)
        least = np.partition(scores, -n, axis=1)[:, -n, None]
        # Ties may leave more than n candidates. The negation counts NaN in too.
        rows, found = np.divmod(np.flatnonzero(~(scores < least)), n_tokens)
        found = found[np.lexsort((-scores[rows, found], rows))]
        starts = rows.searchsorted(np.arange(len(scores)))
        columns[queries] = found[starts[:, None] + np.arange(n)]
        values[queries] = np.take_along_axis(scores, columns[queries], axis=1)

    if n:
        size = max(_SCORES_AT_ONCE // n_tokens, _MIN_QUERIES_AT_ONCE)
        workers.map(rank_block, blocks(n_queries, size))
    return values, columns


def _allowed(
    candidates: Iterable[Token] | None, vocabulary: Mapping[Token, int]
) -> Mask:
    """Mark the tokens that may be answered. Unknown candidates cannot be ranked."""
    is_word = ~mark_tokens("reserved", RESERVED_TOKENS, vocabulary)
    if candidates is None:
        return is_word
    is_allowed = is_word & mark_tokens("candidates", candidates, vocabulary)
    if not is_allowed.any():
        words = [x for x in islice(vocabulary, 5) if x not in RESERVED_TOKENS]
        raise ValueError(
            f"The model knows none of candidates={reprlib.repr(candidates)}. Pass "
            f"tokens that are in vocabulary_, such as {words[:3]}."
        )
    return is_allowed
