"""The learned log Z: one value, and perhaps an offset for each context seen."""

import numpy as np
from numpy.typing import NDArray

from sknce._language.keyed import Keys, add_rows, find_rows
from sknce._nn import Gradients, Parameter, RowGradient, SparseRows
from sknce._utils import fields
from sknce._utils.hashing import hash_rows
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats


class Normalizer(Stored):
    """log Z for a context: `shared`, plus its offset if it is among `keys`."""

    _schema = Schema(
        "LanguageNormalizer",
        shared=Parameter.field("1"),
        keys=fields.array(np.uint64, "n_contexts?"),
        offsets=Parameter.field("n_contexts? 1", table=True),
    )

    def __init__(self) -> None:
        self.shared = Parameter([0.0], decay=0)
        self.drop_contexts()

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return [self.shared, self.offsets] if len(self.keys) else [self.shared]

    def drop_contexts(self) -> None:
        """Forget all offsets."""
        self.keys = np.empty(0, dtype=np.uint64)
        self.offsets = Parameter(np.empty((0, 1)), table=True)

    def add_contexts(self, keys: Keys) -> None:
        """Give an offset, at first 0, to each of these contexts that has none."""
        self.keys = add_rows(self.keys, self.offsets, keys)

    def forward(self, words: NDArray[np.int32]) -> tuple[Floats, SparseRows | None]:
        """Return log Z after each row of recent words, and the offsets it used."""
        log_z = self.shared.value.repeat(len(words))
        if not len(self.keys):
            return log_z, None
        used = find_rows(self.keys, hash_rows(words)[:, None])
        return log_z + used.times(self.offsets.value)[:, 0], used

    def backward(self, used: SparseRows | None, d_log_z: Floats) -> Gradients:
        """Return the gradients of the parameters."""
        gradients: Gradients = [(self.shared, d_log_z.sum(keepdims=True))]
        if used is not None:
            gradients.append((self.offsets, RowGradient(used, d_log_z.reshape(-1, 1))))
        return gradients
