"""A corpus as the language model sees it: a sequence of predictions."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sknce._kernels import contexts
from sknce._nn import SparseRows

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

    def batch(
        self,
        positions: Positions,
        context_size: int,
        history: NDArray[np.float32] = _NO_HISTORY,
    ) -> Batch:
        """Return the predictions at `positions`."""
        indptr, indices, weights, ids = contexts.gather(
            self.ids, self.offsets, self.lookup, positions, context_size, history
        )
        recent = indices[indptr[:-1].reshape(len(ids), -1)[:, :context_size]]
        inputs = SparseRows(indptr, indices, weights)
        return Batch(inputs, recent, ids, self.lookup[ids], positions)
