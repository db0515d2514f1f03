"""A corpus as the language model sees it: a context for each prediction."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._kernels import contexts
from sknce._nn import SparseRows

Positions = NDArray[np.int64]


class Batch(NamedTuple):
    """Some predictions."""

    #: For each prediction, a row for each recent word and one for the history.
    contexts: SparseRows
    #: The corpus's id of each token to predict; -1 for the end of a document.
    ids: NDArray[np.int32]
    #: The model's index of each.
    targets: NDArray[np.int32]

    def recent_words(self, context_size: int) -> NDArray[np.int32]:
        """Return each prediction's last words, nearest first."""
        starts = self.contexts.indptr[:-1].reshape(len(self.ids), -1)
        return self.contexts.indices[starts[:, :context_size]]


@dataclass(frozen=True, eq=False)
class Text:
    """Documents with one position for each token and one for each document's end."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]
    #: The model's index for each id, followed by that of the end token.
    lookup: NDArray[np.int32]

    @property
    def n_positions(self) -> int:
        """The number of predictions."""
        return len(self.ids) + len(self.offsets) - 1

    @property
    def ends(self) -> Positions:
        """The position of each document's end."""
        return self.offsets[1:] + np.arange(len(self.offsets) - 1)

    def batch(
        self, positions: Positions, context_size: int, history: NDArray[np.float32]
    ) -> Batch:
        """Return the predictions at `positions`."""
        indptr, indices, weights, ids = contexts.gather(
            self.ids, self.offsets, self.lookup, positions, context_size, history
        )
        return Batch(SparseRows(indptr, indices, weights), ids, self.lookup[ids])
