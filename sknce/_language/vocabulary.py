"""The language model's tokens: the chosen words, and two of its own."""

import hashlib
import math
from typing import Any

import numpy as np

from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Mask
from sknce.text.encoding import Corpus
from sknce.text.vocabulary import Counts, Tokens, extend_vocabulary, select_vocabulary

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
    corpus: Corpus, old: tuple[Tokens, Counts] | None, **rules: Any
) -> tuple[Tokens, Counts]:
    """Return the model's tokens and their counts, added to the `old` ones if any.

    `rules` choose among the words; "<unk>" and "</s>" come on top of them.
    """
    is_word = _is_word(corpus.tokens)
    found = corpus.tokens[is_word], corpus.counts[is_word]
    if old is None and not is_word.any() and corpus.counts.any():
        words, counts = found
    elif old is None:
        words, counts = select_vocabulary(*found, **rules)
    else:
        was_word = _is_word(old[0])
        words, counts = extend_vocabulary(
            old[0][was_word], old[1][was_word], *found, **rules
        )
    words, counts = words[keep := _is_word(words)], counts[keep]

    n_end = corpus.n_documents + corpus.counts[corpus.tokens == END].sum()
    n_known = counts.sum() - (0 if old is None else old[1][was_word].sum())
    n_unknown = corpus.n_documents + len(corpus.ids) - n_end - n_known
    if old is None:
        tokens = np.concatenate([words, np.array([END, UNKNOWN], dtype=object)])
        counts = np.append(counts, [n_end, n_unknown])
        order = np.argsort(-counts, kind="stable")
        return tokens[order], counts[order]
    n_old = was_word.sum()
    updated = old[1] + n_end * (old[0] == END) + n_unknown * (old[0] == UNKNOWN)
    updated[was_word] = counts[:n_old]
    return np.concatenate([old[0], words[n_old:]]), np.append(updated, counts[n_old:])


def _is_word(tokens: Tokens) -> Mask:
    return (tokens != UNKNOWN) & (tokens != END)
