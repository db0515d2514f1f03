"""An encoded corpus."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from sknce.text.vocabulary import Counts, Token, Tokens, check_same_kind


@dataclass(frozen=True, eq=False)
class Corpus:
    """Documents as ids: document ``i`` is ``ids[offsets[i]:offsets[i + 1]]``.

    The ids index ``tokens`` and ``counts``, which hold every distinct token, by
    falling count and then by first appearance. ``ids`` may be a read-only map.
    """

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]
    tokens: Tokens
    counts: Counts

    @property
    def n_documents(self) -> int:
        return len(self.offsets) - 1

    def lookup(
        self, vocabulary: Mapping[Token, int], unknown: int = -1
    ) -> NDArray[np.int32]:
        """Return a model's index for each id of this corpus."""
        check_same_kind(vocabulary, self.tokens)
        indices = map(vocabulary.get, self.tokens, repeat(unknown))
        return np.fromiter(indices, dtype=np.int32, count=len(self.tokens))
