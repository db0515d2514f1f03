"""The parameters during training, in the padded layout of the window kernel."""

import numpy as np
from numpy.typing import NDArray

from sknce._kernels.window import aligned_zeros, padded_width
from sknce._training import blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Indices, Rng

Vectors = NDArray[np.float32]

_FLOATS_AT_ONCE = 2**20


class PaddedMatrix:
    """A matrix of zeros whose rows are padded to whole vector registers.

    The padding has no gradient, so training leaves it zero.
    """

    def __init__(self, n_rows: int, n_components: int) -> None:
        self.padded = aligned_zeros(n_rows, padded_width(n_components))
        self.values = self.padded[:, :n_components]
        self._blocks = blocks(n_rows, max(1, _FLOATS_AT_ONCE // n_components))

    def randomize(self, rng: Rng, bound: float) -> None:
        """Fill with numbers drawn uniformly between `-bound` and `bound`."""
        for rows in self._blocks:
            draws = rng.random(self.values[rows].shape, dtype=np.float32)
            self.values[rows] = (2 * draws - 1) * bound

    def copy_rows(self, source: Vectors, origins: Indices) -> None:
        """Set row i to ``source[origins[i]]``, unless that index is negative."""
        for rows in self._blocks:
            found = origins[rows] >= 0
            self.values[rows][found] = source[origins[rows][found]]

    def is_finite(self) -> bool:
        """Tell whether no value is NaN or infinite."""
        return all(np.isfinite(self.padded[rows]).all() for rows in self._blocks)

    def compact(self) -> Vectors:
        """Remove the padding in place, and return the matrix. Training cannot go on."""
        result = self.padded.reshape(-1)[: self.values.size].reshape(self.values.shape)
        if self.values.size < self.padded.size:
            for rows in self._blocks:
                result[rows] = self.values[rows].copy()
        return result


_Snapshot = tuple[Vectors, Vectors, float | None]


class Model:
    """The input vectors, which start small and random, and the output vectors, at zero.

    `log_partition` stays None under negative sampling.
    """

    def __init__(self, n_tokens: int, n_components: int, rng: Rng) -> None:
        check_memory(
            2 * 4 * n_tokens * padded_width(n_components),
            f"The vectors of {n_tokens:,} tokens, with n_components={n_components},",
            "Lower n_components or max_vocab_size, or raise min_count.",
        )
        self.inputs = PaddedMatrix(n_tokens, n_components)
        self.outputs = PaddedMatrix(n_tokens, n_components)
        self.inputs.randomize(rng, 1 / n_components)
        self.log_partition: float | None = None

    def snapshot(self) -> _Snapshot:
        """Return a copy of the parameters."""
        return self.inputs.values.copy(), self.outputs.values.copy(), self.log_partition

    def restore(self, snapshot: _Snapshot) -> None:
        """Go back to a snapshot."""
        self.inputs.values[:], self.outputs.values[:], self.log_partition = snapshot
