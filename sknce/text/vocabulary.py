"""Choose a model's tokens from those of a corpus."""

import os
import reprlib
from collections.abc import Iterable, KeysView, Mapping, Set
from itertools import repeat
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from sknce._utils.typing import Mask
from sknce._utils.validation import ParameterError, check_int

# The language model's own tokens, which may stand among integer tokens too.
RESERVED_TOKENS = frozenset({"<unk>", "</s>"})

Token = str | int
Tokens = NDArray[np.object_]
Counts = NDArray[np.int64]


class VocabularyRules(TypedDict):
    """The parameters by which an estimator chooses its tokens."""

    min_count: int
    max_vocab_size: int | None
    vocabulary: Iterable[Token] | None


def select_vocabulary(
    tokens: Tokens, counts: Counts, **rules: Unpack[VocabularyRules]
) -> tuple[Tokens, Counts]:
    """Return the tokens to model and their counts, by falling count.

    ``tokens`` is in that order already. A ``vocabulary`` is taken whole, whatever
    ``min_count`` and ``max_vocab_size`` are; its unseen tokens come last, with count 0.
    """
    chosen = extend_vocabulary(tokens[:0], counts[:0], tokens, counts, **rules)
    if not counts.any():
        raise ValueError(
            "The vocabulary is empty, because the documents hold no tokens. Pass "
            "documents that are not blank."
        )
    if not len(chosen[0]):
        raise ValueError(
            f"The vocabulary is empty: no token occurs min_count={rules['min_count']} "
            f"times. The commonest occurs {counts.max()} times; lower min_count or "
            "pass more text."
        )
    if not chosen[1].any():
        raise ValueError(
            f"No token of vocabulary, such as {chosen[0][0]!r}, occurs in the "
            f"documents, whose commonest token is {tokens[0]!r}. Pass tokens that do, "
            "or vocabulary=None."
        )
    return chosen


def extend_vocabulary(
    old_tokens: Tokens,
    old_counts: Counts,
    tokens: Tokens,
    counts: Counts,
    *,
    min_count: int,
    max_vocab_size: int | None,
    vocabulary: Iterable[Token] | None,
) -> tuple[Tokens, Counts]:
    """Add a corpus's counts to the old tokens, and append the new ones that qualify.

    A new token qualifies by its count in this corpus alone, while there is room.
    """
    check_int("min_count", min_count, low=0)
    if max_vocab_size is not None:
        check_int("max_vocab_size", max_vocab_size)
    check_same_kind(old_tokens, tokens)
    positions = _positions(tokens, old_tokens)
    is_new = positions < 0
    old_counts = old_counts.astype(np.int64)
    old_counts[positions[~is_new]] += counts[~is_new]

    if vocabulary is None:
        room = None
        if max_vocab_size is not None:
            room = max(max_vocab_size - len(old_tokens), 0)
        added = np.flatnonzero(is_new & (counts >= min_count))[:room]
        unseen = tokens[:0]
    else:
        given = _check_vocabulary(vocabulary)
        check_same_kind(given, tokens)
        added = np.flatnonzero(is_new & (_positions(tokens, given) >= 0))
        known = np.concatenate([old_tokens, tokens[added]])
        unseen = given[_positions(given, known) < 0]
    return (
        np.concatenate([old_tokens, tokens[added], unseen]),
        np.concatenate([old_counts, counts[added], np.zeros(len(unseen), np.int64)]),
    )


def check_same_kind(known: Iterable[Token], tokens: Iterable[Token]) -> None:
    """Refuse int tokens for a vocabulary of strings, and the reverse."""
    old, new = (
        next((token for token in group if token not in RESERVED_TOKENS), None)
        for group in (known, tokens)
    )
    if None not in (old, new) and isinstance(old, str) != isinstance(new, str):
        raise TypeError(
            f"The vocabulary has {type(old).__name__} tokens, such as {old!r}, but X "
            f"has {type(new).__name__} tokens, such as {new!r}. Pass documents with "
            f"{type(old).__name__} tokens: str and int tokens do not mix."
        )


def as_list(values: Any) -> list[Any]:
    """Return the items of a collection, without NumPy's or pyarrow's scalar types."""
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    return [x.item() if isinstance(x, np.generic) else x for x in values]


def mark_tokens(name: str, tokens: Any, vocabulary: Mapping[Token, int]) -> Mask:
    """Mark the rows of those `tokens` that are known. `name` is the argument's."""
    # A frame would give its column names, and a mask would give the tokens 0 and 1.
    is_flat = _is_collection(tokens) and not hasattr(tokens, "columns")
    items = as_list(tokens) if is_flat else []
    inner = tokens.values() if isinstance(tokens, Mapping) else items
    if not is_flat or any(map(_is_collection, inner)) or bool in map(type, items):
        raise ParameterError(
            f"{name} must be one flat list of tokens, or None, got "
            f"{reprlib.repr(tokens)}. Pass the tokens themselves, such as a column."
        )
    is_marked = np.zeros(len(vocabulary), bool)
    is_marked[[vocabulary[x] for x in items if x in vocabulary]] = True
    return is_marked


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _positions(tokens: Tokens, among: Tokens) -> NDArray[np.intp]:
    """Return the index of each token in ``among``, or -1."""
    if not len(among):
        return np.full(len(tokens), -1)
    index = {token: position for position, token in enumerate(among)}
    return np.fromiter(map(index.get, tokens, repeat(-1)), np.intp, len(tokens))


def _check_vocabulary(vocabulary: object) -> Tokens:
    """Return the distinct tokens of the parameter, in a reproducible order."""
    if (
        isinstance(vocabulary, str | bytes | os.PathLike)
        or not isinstance(vocabulary, Iterable)
        or iter(vocabulary) is vocabulary
    ):
        raise TypeError(
            "vocabulary must be a list, array, set or dict of tokens, or None, got "
            f"{reprlib.repr(vocabulary)}."
        )
    tokens = as_list(vocabulary)
    if not tokens:
        raise ValueError("vocabulary is empty. Pass some tokens, or vocabulary=None.")
    for token in tokens:
        if not isinstance(token, str | int) or isinstance(token, bool):
            raise TypeError(
                f"vocabulary must hold str or int tokens, got {reprlib.repr(token)}."
            )
    if len({isinstance(x, str) for x in tokens if x not in RESERVED_TOKENS}) > 1:
        raise TypeError("vocabulary mixes str and int tokens. Pass tokens of one kind.")
    if isinstance(vocabulary, Set) and not isinstance(vocabulary, KeysView):
        tokens.sort(key=lambda token: (isinstance(token, str), token))
    return np.array(list(dict.fromkeys(tokens)), dtype=object)
