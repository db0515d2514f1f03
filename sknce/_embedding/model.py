"""The parameters during training, in the padded layout of the window kernel."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sknce._embedding.subwords import Subwords
from sknce._kernels.window import aligned_zeros, padded_width
from sknce._training import blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Indices, Mask, Rng
from sknce.text.vocabulary import Counts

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

    def scale_change(self, start: Vectors, shares: NDArray[np.float64]) -> None:
        """Keep only the share ``shares[i]`` of row i's change since `start`."""
        for rows in self._blocks:
            change = self.values[rows] - start[rows]
            self.values[rows] = start[rows] + shares[rows, None] * change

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

    With `subwords`, the inputs are the rows of its table, and `weights` turns them into
    the words' vectors. `log_partition` stays None under negative sampling.
    """

    def __init__(
        self,
        n_tokens: int,
        n_components: int,
        rng: Rng,
        subwords: tuple[Subwords, csr_array] | None = None,
    ) -> None:
        self.subwords = subwords[0] if subwords else None
        self.weights = subwords[1] if subwords else None
        n_inputs = n_tokens if self.weights is None else self.weights.shape[1]
        check_memory(
            4 * (n_inputs + n_tokens) * padded_width(n_components),
            f"The vectors of {n_tokens:,} tokens, with n_components={n_components},",
            "Lower n_components, max_vocab_size or max_subwords, or raise min_count.",
        )
        self.inputs = PaddedMatrix(n_inputs, n_components)
        self.outputs = PaddedMatrix(n_tokens, n_components)
        self.inputs.randomize(rng, 1 / n_components)
        self.log_partition: float | None = None
        #: Whether a token's vector is anything more than its random start.
        self.has_vector = np.zeros(n_tokens, bool)

    def adopt(
        self, vectors: Vectors, origins: Indices, earlier: Subwords | None = None
    ) -> None:
        """Give token i the vector ``vectors[origins[i]]``, unless that index is -1.

        An n-gram starts from its `earlier` vector, or else from the mean of its words'.
        """
        self.has_vector |= origins >= 0
        if self.subwords is None or self.weights is None:
            self.inputs.copy_rows(vectors, origins)
            return
        words = np.flatnonzero(origins >= 0)
        weights, wanted = self.weights[words], vectors[origins[words]]
        table, uses = self.inputs.values, (weights.T > 0).astype(np.float32).tocsr()
        used = np.flatnonzero(n_uses := np.diff(uses.indptr))
        table[used] = (uses[used] @ wanted) / n_uses[used, None].astype(np.float32)
        if earlier is not None:
            rows, old_rows = self.subwords.rows, earlier.find(self.subwords.keys)
            sources = np.full(len(table), -1)
            sources[rows[old_rows >= 0]] = old_rows[old_rows >= 0]
            self.inputs.copy_rows(earlier.table, sources)
        # Each word's own row makes up the difference from its wanted vector.
        composed = (weights @ self.inputs.padded)[:, : table.shape[1]]
        table[words] += (wanted - composed) / self.weights.diagonal()[words, None]

    def mark_trained(self, is_trained: Mask) -> None:
        """Record that training moves these tokens, and those that share an n-gram."""
        if self.weights is not None:
            is_trained = self.weights @ (self.weights.T @ is_trained) > 0
        self.has_vector |= is_trained

    def word_vectors(self) -> Vectors:
        """Return each token's input vector, with its padding."""
        padded = self.inputs.padded
        return padded if self.weights is None else self.weights @ padded

    def finish(self) -> tuple[Vectors, Vectors]:
        """End training, and return each token's input and output vector."""
        inputs = self.inputs.compact()
        if self.subwords is not None and self.weights is not None:
            self.subwords.table, inputs = inputs, self.weights @ inputs
        return inputs, self.outputs.compact()

    def snapshot(self) -> _Snapshot:
        """Return a copy of the parameters."""
        return self.inputs.values.copy(), self.outputs.values.copy(), self.log_partition

    def temper(self, start: _Snapshot, new_counts: Counts, counts: Counts) -> None:
        """Undo some of the change since `start`, so that earlier text is remembered.

        Many epochs on a new piece of text fit the vectors to that piece alone. So each
        row keeps a share of its change: the square root of the share of its `counts`
        that are new. A new token keeps all, and one that the piece lacks keeps none.
        """

        def shares(new: NDArray, total: NDArray) -> NDArray[np.float64]:
            return np.sqrt(new / np.where(total > 0, total, 1))

        self.outputs.scale_change(start[1], shares(new_counts, counts))
        if self.weights is not None:
            new_counts, counts = self.weights.T @ new_counts, self.weights.T @ counts
        self.inputs.scale_change(start[0], shares(new_counts, counts))

    def restore(self, snapshot: _Snapshot) -> None:
        """Go back to a snapshot."""
        self.inputs.values[:], self.outputs.values[:], self.log_partition = snapshot
