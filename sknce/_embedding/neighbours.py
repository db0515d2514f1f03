"""Queries by token: vectors, and nearest neighbours by cosine."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sknce._embedding.model import Vectors


def is_one_token(query: Any) -> bool:
    """Tell a single token from a collection of tokens."""
    return isinstance(query, str | bytes) or not isinstance(query, Iterable)


def find_rows(query: Any, vocabulary: Mapping[Any, int]) -> list[int]:
    """Return the row of a token, or of each of several."""
    rows = []
    for token in [query] if is_one_token(query) else query:
        if not is_one_token(token):
            raise TypeError(
                f"A query is a token or a flat list of tokens, but it holds {token!r}."
            )
        if token not in vocabulary:
            token = token.item() if isinstance(token, np.generic) else token
            raise KeyError(
                f"{token!r} is not in the vocabulary, whose first token is "
                f"{next(iter(vocabulary))!r}. Test with `token in model.vocabulary_`."
            )
        rows.append(vocabulary[token])
    return rows


def _lengths(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return each row's length, or 1 for a zero row, whose cosines are thus 0."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.where(lengths > 0, lengths, 1)


def nearest(
    vectors: Vectors, positive: list[int], negative: list[int], n: int
) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
    """Return the `n` other rows nearest to a signed sum of unit rows, and cosines.

    This is the vector offset method of Mikolov, Yih and Zweig (2013).
    """
    given = positive + negative
    signs = np.repeat([1.0, -1.0], [len(positive), len(negative)])
    query = (signs / _lengths(vectors[given])) @ vectors[given]
    query /= _lengths(query[None])
    cosines = vectors @ query.astype(np.float32) / _lengths(vectors)

    others = np.delete(np.arange(len(vectors)), given)
    if n < len(others):
        others = others[cosines[others] >= np.partition(cosines[others], -n)[-n]]
    best = others[np.argsort(-cosines[others], kind="stable")[:n]]
    return best, cosines[best]
