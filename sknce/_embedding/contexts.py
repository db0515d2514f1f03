"""Which tokens a prediction rests on: a token's neighbours, or a document's history."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sknce._utils.typing import Indices, Mask
from sknce.text.corpus import Corpus

# How many tokens on one side count. It does not follow `window`, so that models with
# different windows are asked the same questions.
_REACH = 5
# A token of a history has this share of the weight of the token after it.
_HISTORY_DECAY = 0.4


def find_neighbours(
    rows: NDArray[np.int32], offsets: NDArray[np.int64], positions: Indices
) -> Indices:
    """Return the `rows` on both sides of each position; -1 outside its document."""
    documents = offsets.searchsorted(positions, "right")[:, None] - 1
    places = positions[:, None] + np.r_[-_REACH:0, 1 : _REACH + 1]
    is_inside = (offsets[documents] <= places) & (places < offsets[documents + 1])
    return np.where(is_inside, rows.take(places, mode="clip"), -1)


def weigh_histories(
    corpus: Corpus, documents: slice, is_known: Mask, is_ordered: bool
) -> tuple[csr_array, Indices]:
    """Return the weight of some ids in the context that each document makes.

    The result is a matrix of documents by ids, and those ids. If order matters, only a
    document's last known tokens count, and the later ones more. A row adds up to 1,
    unless the document has no known token.
    """
    offsets = corpus.offsets[documents.start : documents.stop + 1]
    ids, n_documents = corpus.ids[offsets[0] : offsets[-1]], len(offsets) - 1
    owners = np.repeat(np.arange(n_documents), np.diff(offsets))[is_known[ids]]
    ids, weights = ids[is_known[ids]], np.ones(len(owners))
    if is_ordered:
        ages = owners.searchsorted(owners, "right") - 1 - np.arange(len(owners))
        recent = ages < _REACH
        ids, owners = ids[recent], owners[recent]
        weights = _HISTORY_DECAY ** ages[recent]
    weights /= np.bincount(owners, weights)[owners]
    ids, columns = np.unique(ids, return_inverse=True)
    shape = n_documents, len(ids)
    return csr_array((weights.astype(np.float32), (owners, columns)), shape), ids
