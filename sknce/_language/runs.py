"""Counting the runs of words in a text, one length after another, in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._kernels.counts import Places, Trie
from sknce._language.spans import Spans
from sknce._language.text import Text, Words
from sknce._training import blocks
from sknce._utils.typing import Indices, Mask
from sknce.text.vocabulary import Counts

_POSITIONS_AT_ONCE = 2**19


class Runs(NamedTuple):
    """The runs of one length. Those of one word have the words' indices as keys."""

    #: Sorted. The upper half is the row of the run without its last word, among the
    #: runs that are one shorter, and the lower half is that word.
    keys: NDArray[np.int64]
    counts: Counts

    @property
    def parents(self) -> Indices:
        return self.keys >> 32

    @property
    def words(self) -> Words:
        return self.keys.astype(np.int32)

    def find(self, keys: NDArray[np.int64]) -> tuple[Indices, Mask]:
        """Return the row at which each key belongs, and whether it is there."""
        rows = np.searchsorted(self.keys, keys)
        is_found = rows < len(self.keys)
        is_found[is_found] = self.keys[rows[is_found]] == keys[is_found]
        return rows, is_found

    def where(self, is_kept: Mask) -> "Runs":
        return Runs(self.keys[is_kept], self.counts[is_kept])

    def plus(self, other: "Runs") -> "Runs":
        rows, is_found = self.find(other.keys)
        counts = self.counts.copy()
        counts[rows[is_found]] += other.counts[is_found]
        rows, new = rows[~is_found], other.where(~is_found)
        return Runs(
            np.insert(self.keys, rows, new.keys), np.insert(counts, rows, new.counts)
        )

    def commonest(self, most: int) -> "Runs":
        """Return at most `most` runs. Those of equal count stay or go together."""
        if len(self.keys) <= most:
            return self
        return self.where(self.counts > np.partition(self.counts, -most - 1)[-most - 1])


NO_RUNS = Runs(np.empty(0, np.int64), np.empty(0, np.int64))


def as_trie(levels: list[Runs]) -> Trie:
    """Return the kernel's view of the runs of one word, of two words, and so on."""
    ends = np.cumsum([len(runs.keys) for runs in levels])
    sizes = [
        np.bincount(longer.parents, minlength=len(runs.keys))
        for runs, longer in pairwise(levels)
    ]
    first = np.concatenate([ends[:1], *sizes]).cumsum(dtype=np.int64)
    return Trie(np.concatenate([runs.words for runs in levels]), first, len(levels))


def add_runs(
    levels: list[Runs], text: Text, spans: Spans, n_words: int, most: int
) -> list[Runs]:
    """Return `levels` with the runs added that end in `spans`; `most` of each length.

    A new run of three words or more is stored only if it recurs in `spans`. So each
    pass over the text need only look at what follows the runs of the pass before.
    """

    def places() -> Iterator[Places]:
        for rows in blocks(spans.n_rows, _POSITIONS_AT_ONCE):
            yield text.places(spans.positions(rows))

    counts = np.pad(levels[0].counts, (0, n_words - len(levels[0].counts)))
    for each in places():
        counts += np.bincount(each.words(), minlength=n_words)
    updated = [Runs(np.arange(n_words, dtype=np.int64), counts)]
    # The row in `updated` of each shorter run of `levels`, or -1 if it has gone.
    moved = np.arange(n_words)
    for length, old in enumerate(levels[1:], 2):
        old_keys = moved[old.parents] << 32 | old.words
        old = Runs(old_keys, old.counts).where(old_keys >= 0)
        trie, first_node = as_trie(updated), sum(len(x.keys) for x in updated[:-1])
        keys = (trie.extensions(each) - (first_node << 32) for each in places())
        new = _tally(keys, 2 * most)
        if length > 2:
            new = new.where((new.counts > 1) | old.find(new.keys)[1])
        updated.append(old.plus(new).commonest(most))
        rows, is_found = updated[-1].find(old_keys)
        moved = np.where(is_found, rows, -1)
    return updated


def _tally(batches: Iterable[NDArray[np.int64]], most: int) -> Runs:
    """Count keys, and forget the rarest whenever there are more than `most`."""
    total = NO_RUNS
    for keys in batches:
        total = total.commonest(most).plus(Runs(*np.unique(keys, return_counts=True)))
    return total
