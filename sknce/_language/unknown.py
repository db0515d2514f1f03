"""How likely a word outside the vocabulary is, and its share of "<unk>".

New text holds more unknown words than the training text, whose own words chose the
vocabulary. With ``min_count=1`` the training text holds none at all.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from sknce._language.vocabulary import UNKNOWN
from sknce._training import blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Mask, Rng
from sknce.text.encoding import Corpus
from sknce.text.vocabulary import Counts, Tokens

# Even in a text whose words all occur once, a quarter of them must be left to learn.
_HIGHEST_RATE = 0.75
_N_BLOCKS = 4
# Bursts add at most this multiple of the Good-Turing estimate. Text can be sorted so
# that each block has its own words, and yet hold all the words that there are.
_MOST_FOR_BURSTS = 2
_IDS_AT_ONCE = 2**20


class Masking(NamedTuple):
    """Reads known words as "<unk>" at random, as often as new text has new words.

    An occurrence would have been unknown, had it been left out of training, if its word
    has just the least count that the vocabulary asks for (Good 1953). That many
    occurrences are masked. Each word gives up the same number of its own, as in
    absolute discounting (Ney et al. 1994), so most are those of rare words.
    """

    #: For each token, how often it has been seen, or 0 if it is never masked.
    counts: Counts
    #: For each token, the probability that an occurrence is masked.
    rates: Floats
    least_count: int
    unknown: int

    @classmethod
    def of(cls, counts: Counts, min_count: int, unknown: int) -> Self:
        """Return the masking of words that had to occur `min_count` times."""
        least = max(min_count, 1)
        counts = np.where(counts >= least, counts, 0)
        share = int(np.sum(counts == least)) / max(int(np.sum(counts > 0)), 1)
        discount = least * min(share, _HIGHEST_RATE)
        rates = (counts > 0) * discount / np.maximum(counts, 1)
        return cls(counts, rates, least, unknown)

    def with_bursts(self, ids: NDArray[np.int32], lookup: NDArray[np.int32]) -> Self:
        """Return a masking that also expects the words of a new subject to recur.

        The text, ``lookup[ids]``, is cut into a few blocks. Left out of training, a
        block would have more unknown words than as many scattered tokens would. That
        excess is masked too, among the words that would be unknown.
        """
        counts, least = self.counts, self.least_count
        lost, by_chance, known = np.zeros(len(counts)), 0.0, counts[counts > 0]
        for block in blocks(len(ids), 1 + int(counts.sum()) // _N_BLOCKS):
            inside = np.zeros(len(counts), np.int64)
            for part in blocks(len(ids[block]), _IDS_AT_ONCE):
                inside += np.bincount(lookup[ids[block][part]], minlength=len(counts))
            inside *= counts > 0
            lost += inside * (counts - inside < least)
            share = inside.sum() / max(counts.sum(), 1)
            by_chance += share * known @ bdtr(least - 1, known - 1, 1 - share)
        most = _MOST_FOR_BURSTS * self.rates @ counts
        excess = np.clip(lost.sum() - by_chance, 0, most)
        unmasked = lost * (1 - self.rates)
        added = excess * unmasked / max(unmasked.sum(), 1) / np.maximum(counts, 1)
        return self._replace(rates=np.minimum(self.rates + added, _HIGHEST_RATE))

    def shift(self, counts: Counts) -> Floats:
        """Return by how much masking changes each of `counts`, on average."""
        shift = -self.rates * counts
        shift[self.unknown] = -shift.sum()
        return shift

    def apply(self, words: NDArray[np.int32], rng: Rng) -> None:
        """Mask some of `words`, in place."""
        words[rng.random(len(words)) < self.rates[words]] = self.unknown

    def without(self, words: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return what each token would be read as, had `words` not been seen."""
        rest = self.counts - np.bincount(words, minlength=len(self.counts))
        is_lost = (self.counts > 0) & (rest < self.least_count)
        return np.where(is_lost, self.unknown, np.arange(len(rest))).astype(np.int32)


class UnknownWords(Stored):
    """Counts of what training read as "<unk>".

    Scoring uses them to give each unknown word a share of that token's probability.
    Otherwise a model could raise its likelihood just by knowing fewer words.
    """

    _schema = Schema(
        "UnknownWords",
        n_literal=fields.count(),
        n_folded=fields.count(),
        n_masked=fields.count(),
        n_left_out=fields.count(),
        n_unseen=fields.count(),
    )

    def __init__(self) -> None:
        #: Occurrences: of "<unk>" itself, of words left out, and of masked words.
        self.n_literal = self.n_folded = self.n_masked = 0
        #: Distinct words: those left out, and an estimate of those never seen.
        self.n_left_out = self.n_unseen = 0

    def add(
        self, corpus: Corpus, is_unknown: Mask, word_counts: Counts, n_masked: float
    ) -> None:
        """Count in a training corpus, whose tokens marked `is_unknown` were folded.

        `word_counts` and `n_masked` are those of the known words in all text so far.
        """
        is_literal = corpus.tokens == UNKNOWN
        folded = corpus.counts[is_unknown & ~is_literal]
        self.n_literal += int(corpus.counts[is_literal].sum())
        self.n_folded += int(folded.sum())
        self.n_masked = round(n_masked)
        self.n_left_out += len(folded)
        # The estimate of Chao (1984), which is the same for every choice of vocabulary.
        once, twice = (int(np.sum(np.append(word_counts, folded) == n)) for n in (1, 2))
        self.n_unseen = max(self.n_unseen, once * (once - 1) // (2 * twice + 2))

    def log_shares(self, tokens: Tokens, is_shared: Mask) -> Floats:
        """Return each of `tokens`' log-share of its probability, then 0 for the end.

        Only those marked `is_shared` get less than the whole.
        """
        n_words = self.n_folded + self.n_masked + 1
        total = self.n_literal + n_words
        log_shares = np.zeros(len(is_shared) + 1)
        (ids,) = is_shared.nonzero()
        share = n_words / (total * (self.n_left_out + self.n_unseen + 1))
        log_shares[ids] = math.log(share)
        if self.n_literal:
            literal = ids[tokens[ids] == UNKNOWN]
            log_shares[literal] = math.log(self.n_literal / total)
        return log_shares
