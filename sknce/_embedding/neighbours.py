"""Reading a query for neighbours, and the cosines that answer it."""

from collections.abc import Container, Iterable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np

from sknce._utils.typing import Floats
from sknce.text.vocabulary import as_list


def is_one_token(query: object) -> bool:
    """Tell a single token from a collection of tokens."""
    return isinstance(query, str | bytes) or not isinstance(query, Iterable)


def read_terms(
    query: Any, n_components: int, vocabulary: Container[object]
) -> Iterator[tuple[Any, float]]:
    """Yield each token or vector of a query, with its weight."""
    if is_one_token(query):
        yield query, 1.0
        return
    terms = as_list(query)
    # A bare pair of integers is two tokens, as any other sequence of them is.
    is_pair = _is_weighted(query) and not isinstance(query[1], Integral)
    # Integer tokens may arrive as floats, as from a column that had gaps.
    is_vector = _is_vector(terms) and (
        len(terms) == n_components or not all(x in vocabulary for x in terms)
    )
    for term in [query] if is_pair else [terms] if is_vector else terms:
        weight = 1.0
        if _is_weighted(term):
            term, weight = term[0], float(term[1])
        if not is_one_token(term):
            term = list(term)
            if len(term) != n_components or not _is_vector(term):
                raise TypeError(
                    "A query is a flat list of tokens, (token, weight) pairs and "
                    f"vectors of {n_components} floats, but it holds {term!r:.80}."
                )
            term = np.asarray(term, np.float64)
        if not np.isfinite([weight, *([] if is_one_token(term) else term)]).all():
            raise ValueError("The query holds NaN or infinity. Pass finite numbers.")
        yield term, weight


def _is_weighted(term: object) -> bool:
    return (
        isinstance(term, tuple)
        and len(term) == 2
        and isinstance(term[1], Real)
        and not isinstance(term[0], float | np.floating)
    )


def _is_vector(values: list[object]) -> bool:
    is_whole = all(isinstance(x, Integral) for x in values)
    return all(isinstance(x, Real) for x in values) and not is_whole


def lengths(vectors: Floats) -> Floats:
    """Return each row's length, or 1 for a zero row, whose cosines are thus 0."""
    found = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.where(found > 0, found, 1)


def unit(vectors: Floats) -> Floats:
    """Return a vector, or each row of a matrix, scaled to a length of 1."""
    return vectors / lengths(vectors)[..., None]
