"""A corpus as the language model sees it: a sequence of predictions."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sknce._kernels import contexts
from sknce._kernels.counts import Places
from sknce._language.unknown import Masking
from sknce._nn import SparseRows
from sknce._utils.typing import Floats, Rng
from sknce.text.vocabulary import Counts

Positions = NDArray[np.int64]
#: Indices into the model's tokens.
Words = NDArray[np.int32]

_NO_HISTORY = np.empty(0, dtype=np.float32)


class Batch(NamedTuple):
    """Some predictions."""

    #: For each prediction, a row for each recent word and one for any history.
    inputs: SparseRows
    #: The last words before each prediction, nearest first.
    recent: Words
    #: The corpus's id of each token to predict; -1 for the end of a document.
    ids: NDArray[np.int32]
    #: The model's index of each token to predict.
    targets: Words
    #: Where in the text each prediction is.
    positions: Positions


@dataclass(frozen=True, eq=False)
class Text:
    """Documents with one position for each token and one for each document's end."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]
    #: The model's index for each id, followed by that of the end token.
    lookup: Words
    #: Which words training reads as unknown, if any.
    masking: Masking | None = None

    @classmethod
    def of_words(cls, words: Words, n_tokens: int, end: int) -> Self:
        """Return the text whose documents are the rows of `words`."""
        offsets = np.arange(len(words) + 1, dtype=np.int64) * words.shape[1]
        lookup = np.append(np.arange(n_tokens), end).astype(np.int32)
        return cls(words.ravel(), offsets, lookup)

    @property
    def n_positions(self) -> int:
        """The number of predictions."""
        return len(self.ids) + len(self.offsets) - 1

    @property
    def starts(self) -> Positions:
        """The position of each document's first prediction."""
        return self.offsets[:-1] + np.arange(len(self.offsets) - 1)

    @property
    def ends(self) -> Positions:
        """The position of each document's end."""
        return self.offsets[1:] + np.arange(len(self.offsets) - 1)

    def shift(self, counts: Counts) -> Floats:
        """Return by how much training changes each token's count, by masking."""
        return self.masking.shift(counts) if self.masking else np.zeros(len(counts))

    def as_new(self, positions: Positions) -> Self:
        """Return the text, with the words unknown that only `positions` made known."""
        if self.masking is None:
            return self
        read_as = self.masking.without(self.places(positions).words())
        return replace(self, lookup=read_as[self.lookup])

    def places(self, positions: Positions) -> Places:
        """Return `positions` as the kernels for counts read them."""
        return Places(self.ids, self.offsets, self.lookup, positions)

    def batch(
        self,
        positions: Positions,
        context_size: int,
        history: NDArray[np.float32] = _NO_HISTORY,
        rng: Rng | None = None,
    ) -> Batch:
        """Return the predictions at `positions`. With `rng`, mask words to train."""
        indptr, indices, weights, ids = contexts.gather(
            self.ids, self.offsets, self.lookup, positions, context_size, history
        )
        targets = self.lookup[ids]
        if rng is not None and self.masking and self.masking.rates.any():
            self.masking.apply(indices, rng)
            self.masking.apply(targets, rng)
        recent = indices[indptr[:-1].reshape(len(ids), -1)[:, :context_size]]
        inputs = SparseRows(indptr, indices, weights)
        return Batch(inputs, recent, ids, targets, positions)


def sentence_places(words: list[int]) -> Places:
    """Return all places of one document, whose `words` end in the end token."""
    n = len(words)
    ids, positions = np.arange(n, dtype=np.int32), np.arange(n, dtype=np.int64)
    offsets = np.array([0, n - 1], np.int64)
    return Places(ids, offsets, np.array(words, np.int32), positions)
