"""The language model's tokens: the chosen words, and two of its own."""

import hashlib
import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Mask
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


class UnknownWords(Stored):
    """Counts of the words that training read as "<unk>".

    Scoring uses them to give each unknown word a share of that token's probability.
    Otherwise a model could raise its likelihood just by knowing fewer words.
    """

    _schema = Schema(
        "UnknownWords",
        n_literal=fields.count(),
        n_folded=fields.count(),
        hashes=fields.array(np.uint64, "n_words?"),
    )

    def __init__(self) -> None:
        self.n_literal = 0
        self.n_folded = 0
        #: A hash of each distinct folded word, so that `partial_fit` counts it once.
        self.hashes = np.empty(0, dtype=np.uint64)

    def add(self, corpus: Corpus, is_unknown: Mask) -> None:
        """Count in a training corpus, whose tokens marked `is_unknown` were folded."""
        is_literal = corpus.tokens == UNKNOWN
        is_folded = is_unknown & ~is_literal
        self.n_literal += int(corpus.counts[is_literal].sum())
        self.n_folded += int(corpus.counts[is_folded].sum())
        digests = b"".join(
            hashlib.blake2b(ascii(token).encode(), digest_size=8).digest()
            for token in corpus.tokens[is_folded]
        )
        self.hashes = np.union1d(self.hashes, np.frombuffer(digests, dtype="<u8"))

    def log_shares(self, tokens: Tokens, is_shared: Mask) -> Floats:
        """Return each of `tokens`' log-share of its probability, then 0 for the end.

        Only those marked `is_shared` get less than the whole.
        """
        total = self.n_literal + self.n_folded + 1
        log_shares = np.zeros(len(is_shared) + 1)
        (ids,) = is_shared.nonzero()
        share = (self.n_folded + 1) / (total * (len(self.hashes) + 1))
        log_shares[ids] = math.log(share)
        if self.n_literal:
            literal = ids[tokens[ids] == UNKNOWN]
            log_shares[literal] = math.log(self.n_literal / total)
        return log_shares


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
    is_word = _is_word(corpus.tokens)
    words, counts = corpus.tokens[is_word], corpus.counts[is_word]
    known, n_known = old or (np.array([END, UNKNOWN], object), np.zeros(2, np.int64))
    was_word = _is_word(known)
    extend = partial(extend_vocabulary, known[was_word], n_known[was_word])
    if old or is_word.any() or not corpus.counts.any():
        words, counts = (extend if old else select_vocabulary)(
            words,
            counts,
            min_count=min_count,
            max_vocab_size=max_vocab_size,
            vocabulary=vocabulary,
        )
    words, counts = words[keep := _is_word(words)], counts[keep]

    n_old, n_words = was_word.sum(), counts.sum() - n_known[was_word].sum()
    n_end = corpus.n_documents + corpus.counts[corpus.tokens == END].sum()
    n_unknown = corpus.n_documents + len(corpus.ids) - n_end - n_words
    updated = n_known + n_end * (known == END) + n_unknown * (known == UNKNOWN)
    updated[was_word] = counts[:n_old]
    if old:
        return np.append(known, words[n_old:]), np.append(updated, counts[n_old:])
    order = np.argsort(-np.append(counts, updated), kind="stable")
    return np.append(words, known)[order], np.append(counts, updated)[order]


def _is_word(tokens: Tokens) -> Mask:
    return (tokens != UNKNOWN) & (tokens != END)
