"""Word vectors as means of character n-grams' vectors (Bojanowski et al. 2017)."""

from collections.abc import Collection
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices
from sknce._utils.validation import ParameterError, check_int
from sknce.text.subwords import find_ngrams
from sknce.text.vocabulary import Counts, Tokens


def check_lengths(subwords: object) -> tuple[int, int]:
    """Return the shortest and the longest n-gram that the parameter asks for."""
    fix = "Use subwords=(3, 6) for n-grams of 3 to 6 characters, or None."
    if not isinstance(subwords, tuple | list) or len(subwords) != 2:
        raise ParameterError(f"subwords must be a pair, got {subwords!r}. {fix}")
    shortest = check_int("subwords[0]", subwords[0], fix=fix)
    return shortest, check_int("subwords[1]", subwords[1], shortest, fix=fix)


class Subwords(Stored):
    """The n-grams of a vocabulary: that with ``keys[i]`` has ``table[rows[i]]``.

    The table starts with a row for each word. N-grams that occur in exactly the same
    words would always get the same updates, so they share a row, and those of only one
    word share that word's row. That more than halves the table.
    """

    _schema = Schema(
        "Subwords",
        shortest=fields.count(),
        longest=fields.count(),
        keys=fields.array(np.uint64, "n_ngrams?"),
        rows=fields.array(np.int32, "n_ngrams?", non_negative=True),
        table=fields.array(np.float32, "n_rows width"),
    )

    table: NDArray[np.float32]

    def __init__(
        self, shortest: int, longest: int, keys: NDArray[np.uint64], rows: Indices
    ) -> None:
        self.shortest, self.longest = shortest, min(longest, 2**31)
        self.keys, self.rows = keys, rows.astype(np.int32)

    @classmethod
    def index(
        cls, words: Tokens, counts: Counts, lengths: tuple[int, int], limit: int
    ) -> tuple[Self, csr_array]:
        """Choose the `limit` commonest n-grams, and give each its row.

        Also return the matrix of words by rows that turns the table, which is still to
        be trained, into the words' vectors.
        """
        if not isinstance(words[0], str) or not isinstance(words[-1], str):
            raise TypeError(
                "subwords are made of characters, but X has int tokens. Pass strings, "
                "or use subwords=None."
            )
        n_words = len(words)
        owners, keys = find_ngrams(words, *lengths)
        order = np.argsort(keys)
        owners, keys = owners[order], keys[order]
        del order
        starts = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
        occurs = csr_array(
            (np.ones(len(keys), np.float32), owners, np.append(starts, len(keys))),
            shape=(len(starts), n_words),
        )
        occurs.sum_duplicates()
        keys = keys[starts]
        if len(keys) > limit:
            kept = np.sort(np.argsort(-(occurs @ counts), kind="stable")[:limit])
            keys, occurs = keys[kept], occurs[kept]

        # A set of words is recognized by the sum of a random number for each of them.
        marks = np.random.default_rng(0).integers(2**64, size=n_words, dtype=np.uint64)
        sets = np.add.reduceat(marks[occurs.indices], occurs.indptr[:-1])
        _, first, which = np.unique(
            np.concatenate([marks, sets]), return_index=True, return_inverse=True
        )
        rows = np.argsort(np.argsort(first))[which[n_words:]].astype(np.int32)
        own = np.arange(n_words, dtype=np.int32)
        uses = occurs.tocoo()
        weights = _means(
            np.concatenate([own, uses.col]),
            np.concatenate([own, rows[uses.row]]),
            np.concatenate([np.ones(n_words, np.float32), uses.data]),
            shape=(n_words, len(first)),
        )
        return cls(*lengths, keys, rows), weights

    def find(self, keys: NDArray[np.uint64]) -> Indices:
        """Return the row of each n-gram, or -1."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        at = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, self.rows[at], -1)

    def weigh(self, words: Collection[str]) -> csr_array:
        """Return the matrix that turns the table into the vectors of unseen words."""
        owners, keys = find_ngrams(words, self.shortest, self.longest)
        rows = self.find(keys)
        owners, rows = owners[rows >= 0], rows[rows >= 0]
        ones = np.ones(len(rows), np.float32)
        return _means(owners, rows, ones, shape=(len(words), len(self.table)))

    def _check_state(self, check: fields.Check) -> None:
        is_inside = self.rows.max(initial=0) < len(self.table)
        check.require(is_inside, "rows", "indices of the table")


def _means(
    words: Indices, rows: Indices, counts: Floats, shape: tuple[int, int]
) -> csr_array:
    """Return the matrix that averages each word's rows, each `counts` times."""
    totals = np.bincount(words, counts).astype(np.float32)
    return csr_array((counts / totals[words], (words, rows)), shape=shape)
