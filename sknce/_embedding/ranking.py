"""Picking the best tokens for many queries, without holding all their scores."""

from collections.abc import Callable

import numpy as np

from sknce._training import Workers, blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Floats, Indices

_SCORES_AT_ONCE = 2**22
_MIN_QUERIES_AT_ONCE = 8  # With fewer, the matrix product waits for memory.


def rank(
    score: Callable[[slice], Floats],
    shape: tuple[int, int],
    n: int,
    workers: Workers,
) -> tuple[Floats, Indices]:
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
    values = np.empty((n_queries, n), np.float32)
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
