"""The language model's tokens: the chosen words, and two of its own."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from sknce._utils.typing import Mask
from sknce.text.encoding import Corpus
from sknce.text.vocabulary import (
    Counts,
    Token,
    Tokens,
    extend_vocabulary,
    select_vocabulary,
)

UNKNOWN = "<unk>"
END = "</s>"


def choose_tokens(
    corpus: Corpus,
    old: tuple[Tokens, Counts] | None,
    min_count: int,
    max_vocab_size: int | None,
    vocabulary: Iterable[Token] | None,
) -> tuple[Tokens, Counts]:
    """Return the model's tokens and their counts, added to the `old` ones if any.

    The other arguments choose among the words; "<unk>" and "</s>" come on top of them.
    """
    has_word = is_word(corpus.tokens)
    words, counts = corpus.tokens[has_word], corpus.counts[has_word]
    known, n_known = old or (np.array([END, UNKNOWN], object), np.zeros(2, np.int64))
    was_word = is_word(known)
    extend = partial(extend_vocabulary, known[was_word], n_known[was_word])
    if old or has_word.any() or not corpus.counts.any():
        words, counts = (extend if old else select_vocabulary)(
            words,
            counts,
            min_count=min_count,
            max_vocab_size=max_vocab_size,
            vocabulary=vocabulary,
        )
    words, counts = words[keep := is_word(words)], counts[keep]

    n_old, n_words = was_word.sum(), counts.sum() - n_known[was_word].sum()
    n_end = corpus.n_documents + corpus.counts[corpus.tokens == END].sum()
    n_unknown = corpus.n_documents + len(corpus.ids) - n_end - n_words
    updated = n_known + n_end * (known == END) + n_unknown * (known == UNKNOWN)
    updated[was_word] = counts[:n_old]
    if old:
        return np.append(known, words[n_old:]), np.append(updated, counts[n_old:])
    order = np.argsort(-np.append(counts, updated), kind="stable")
    return np.append(words, known)[order], np.append(counts, updated)[order]


def is_word(tokens: Tokens) -> Mask:
    """Mark the tokens that are not the model's own two."""
    return (tokens != UNKNOWN) & (tokens != END)
