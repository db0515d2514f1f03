"""One vector for each document."""

import numpy as np
from numpy.typing import NDArray

from sknce._embedding.model import Vectors
from sknce._kernels.documents import pool
from sknce._utils.memory import check_memory
from sknce.text.encoding import Corpus

# Work in blocks, so that Python can handle Ctrl-C between kernel calls.
_TOKENS_AT_ONCE = 2**20


def pool_documents(
    corpus: Corpus,
    rows: NDArray[np.int32],
    weights: NDArray[np.float64],
    vectors: Vectors,
) -> Vectors:
    """Return each document's weighted mean of `vectors`.

    `rows` and `weights` have an entry for each of the corpus's ids.
    """
    shape = corpus.n_documents, vectors.shape[1]
    check_memory(
        4 * shape[0] * shape[1],
        f"The vectors of {shape[0]:,} documents",
        "Transform them in batches.",
    )
    pooled = np.empty(shape, dtype=np.float32)
    vectors = np.ascontiguousarray(vectors, dtype=np.float32)
    first = 0
    while first < len(pooled):
        start = corpus.offsets[first]
        stop = min(corpus.offsets.searchsorted(start + _TOKENS_AT_ONCE), len(pooled))
        offsets = corpus.offsets[first : stop + 1]
        ids = corpus.ids[start : offsets[-1]]
        pool(ids, offsets - start, rows, weights, vectors, pooled[first:stop])
        first = stop
    return pooled
