"""Word vectors as means of character n-grams' vectors (Bojanowski et al. 2017)."""

from collections.abc import Collection
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Indices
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
        owners = owners[np.argsort(keys)]
        keys.sort()
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
        keys, edges = keys[starts], np.append(starts, len(keys))
        edges = edges.astype(np.int32 if edges[-1] < 2**31 else np.int64)
        occurs = csr_array(
            (np.ones(len(owners), np.float32), owners, edges),
            shape=(len(starts), n_words),
        )
        occurs.sum_duplicates()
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
        # Each n-gram counts for its row, and each word once for its own.
        counts_for = _count(np.arange(len(rows)), rows, (len(rows), len(first)))
        own = np.arange(n_words)
        uses = (counts_for.T @ occurs).T + _count(own, own, (n_words, len(first)))
        return cls(*lengths, keys, rows), normalize(uses.tocsr(), "l1", copy=False)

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
        shape = len(words), len(self.table)
        return normalize(_count(owners[rows >= 0], rows[rows >= 0], shape), "l1")

    def _check_state(self, check: fields.Check) -> None:
        is_inside = self.rows.max(initial=0) < len(self.table)
        check.require(is_inside, "rows", "indices of the table")


def _count(rows: Indices, columns: Indices, shape: tuple[int, int]) -> csr_array:
    """Return the matrix of how often each pair of a row and a column is given."""
    places = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((np.ones(len(rows), np.float32), places), shape=shape)
