"""Interpolated Kneser-Ney smoothing, as modified by Chen and Goodman (1998)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from sknce._kernels.counts import Places, Trie
from sknce._language.runs import NO_RUNS, Runs, add_runs, as_trie
from sknce._language.spans import Spans
from sknce._language.text import Text
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats
from sknce.text.vocabulary import Counts

_ARRAYS = fields.list_of(fields.array(np.int64, None, non_negative=True))


@dataclass(eq=False)
class KneserNey(Stored):
    """A model of the next word from the counts of runs of words. It never changes.

    Only plain counts are stored, since those can be added to. The probability of the
    runs that were not stored goes to the next shorter context.
    """

    _schema = Schema(
        "LanguageCounts",
        derived=["_trie", "_tables", "_pair_shares"],
        keys=_ARRAYS,
        counts=_ARRAYS,
        shift="n_outcomes",
        end=fields.count(),
    )

    #: The `Runs` of one word, of two words, and so on.
    keys: list[Counts]
    counts: list[Counts]
    #: What masking adds to the count of each word.
    shift: Floats
    end: int

    @classmethod
    def empty(cls, order: int, end: int) -> Self:
        """Return a model to `add` to, of runs of up to `order` words."""
        return cls([NO_RUNS.keys] * order, [NO_RUNS.counts] * order, np.empty(0), end)

    @property
    def levels(self) -> list[Runs]:
        """The runs of each length."""
        return list(map(Runs, self.keys, self.counts))

    def add(self, text: Text, spans: Spans, n_words: int, most: int) -> Self:
        """Return a model that has also counted `spans`; `most` runs of each length."""
        levels = add_runs(self.levels, text, spans, n_words, most)
        keys, counts = map(list, zip(*levels, strict=True))
        return type(self)(keys, counts, text.shift(counts[0]), self.end)

    def score(self, places: Places) -> Floats:
        """Return the probability of the word at each place."""
        return self._trie.score(places, *self._tables)

    def add_all(self, places: Places, scales: Floats, out: Floats) -> None:
        """Add `scales` times the probability of every word at each place to `out`."""
        self._trie.add_all(places, *self._tables, scales, out)

    def followers(self, places: Places, history: Floats) -> Floats:
        """Return how often each place's word follows the last few, and any does."""
        return self._trie.followers(places, self._pair_shares, history)

    def add_followers(
        self, places: Places, history: Floats, scales: Floats, out: Floats
    ) -> None:
        """Add `scales` times how often every word follows each history to `out`."""
        self._trie.add_followers(places, self._pair_shares, history, scales, out)

    @cached_property
    def _trie(self) -> Trie:
        return as_trie(self.levels)

    @cached_property
    def _pair_shares(self) -> Floats:
        """For each pair's node, its share of the pairs with the same first word."""
        words, pairs = self.levels[:2]
        totals = np.bincount(pairs.parents, pairs.counts)[pairs.parents]
        return np.append(np.zeros(len(words.keys)), pairs.counts / totals)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        """Each node's discounted share, and what it leaves to a shorter context."""
        levels = self.levels
        adjusted = _adjusted_counts(levels)
        words = np.maximum(adjusted[0] + self.shift, adjusted[0] / 4) + 1e-9
        kept, backoff = [words / words.sum()], []
        for (contexts, runs), counts in zip(
            pairwise(levels), adjusted[1:], strict=True
        ):
            parents, n = runs.parents, len(contexts.keys)
            # A context's occurrences that no stored run explains began runs seen once.
            n_once = np.maximum(
                contexts.counts - np.bincount(parents, runs.counts, n), 0
            )
            n_once[contexts.words == self.end] = 0
            totals = np.bincount(parents, counts, n) + n_once
            discounts = _discounts(counts, n_once.sum())[np.minimum(counts, 3)]
            kept.append((counts - discounts) / totals[parents])
            backoff.append(1 - np.bincount(parents, kept[-1], n))
        return np.concatenate(kept), np.concatenate(backoff)

    def _check_state(self, check: fields.Check) -> None:
        is_paired = len(self.keys) == len(self.counts) > 1
        check.require(is_paired, "keys", "as many as the counts, and two or more")
        n_words = len(self.shift)
        is_whole = np.array_equal(self.keys[0], np.arange(n_words))
        check.require(is_whole, "keys", "all words at first")
        check.require(np.isfinite(self.shift).all(), "shift", "finite")
        n_parents = 1
        for length, runs in enumerate(self.levels, 1):
            check.shape("keys", runs.keys.shape, f"n_runs_{length}?")
            check.shape("counts", runs.counts.shape, f"n_runs_{length}?")
            is_known = (runs.parents < n_parents) & (runs.keys % 2**32 < n_words)
            is_sound = is_known.all() and (np.diff(runs.keys) > 0).all()
            check.require(is_sound, "keys", "sorted runs of known words")
            check.require(length == 1 or runs.counts.all(), "counts", "positive")
            n_parents = len(runs.keys)


def _adjusted_counts(levels: list[Runs]) -> list[Counts]:
    """Return for each run how many different words came before it.

    The longest runs, and those that start a document, keep their plain counts.
    """
    adjusted = []
    # For each run, the row of that run without its first word, or -1 if it is missing.
    tails = np.zeros(len(levels[0].keys), np.int64)
    for shorter, runs in pairwise(levels):
        rows, is_found = shorter.find(tails[runs.parents] << 32 | runs.words)
        tails = np.where(is_found, rows, -1)
        repeats = np.bincount(tails + 1, runs.counts - 1, len(shorter.keys) + 1)[1:]
        adjusted.append(shorter.counts - repeats.astype(np.int64))
    adjusted.append(levels[-1].counts)
    return [np.maximum(counts, int(i > 0)) for i, counts in enumerate(adjusted)]


def _discounts(counts: Counts, n_not_stored: float) -> Floats:
    """Return what is taken from a count of 0, 1, 2, and 3 or more (their equation 26).

    One more run of each count, and the bounds, keep the estimate sound on little text.
    """
    n = np.bincount(np.minimum(counts, 5), minlength=6)[1:5] + 1.0
    n[0] += n_not_stored
    sizes = np.arange(1, 4)
    discounts = sizes - (sizes + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
    return np.append(0, np.clip(discounts, 0.1 * sizes, 0.95 * sizes))
