"""Exactly normalized probabilities from a pair of embedding matrices."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import logsumexp

from sknce._embedding.contexts import find_neighbours
from sknce._embedding.model import Vectors
from sknce._nn import Parameter, SampledOutput
from sknce._training import Workers, blocks, checkpoint
from sknce._utils.typing import Indices

_ROWS_AT_ONCE = 512
_SCORES_AT_ONCE = 2**23


class Conditional(SampledOutput):
    """The distribution of a token, given the vectors of the tokens in its context.

    A vector h gives token w a probability in proportion to
    ``exp(outputs[w] . h + bias[w])``. CBOW takes the mean of a context's vectors for h.
    Skip-gram was trained on one vector at a time, so it takes the mean of their
    distributions. An empty context gives `log_unigram`.
    """

    def __init__(
        self,
        outputs: Vectors,
        bias: NDArray[np.float64],
        log_unigram: NDArray[np.float64],
        is_cbow: bool,
    ) -> None:
        self.weights = Parameter(outputs, table=True)
        self.bias = Parameter(bias[:, None], table=True)
        self.log_unigram, self.is_cbow = log_unigram, is_cbow

    def probabilities(self, contexts: csr_array, vectors: Vectors) -> Vectors:
        """Return the probability of every token in each context.

        A row of `contexts` holds a weight for each of `vectors`. The weights add up to
        1, unless the context is empty.
        """
        if self.is_cbow:
            result = self._unnormalized(contexts @ vectors)
            result /= result.sum(axis=1, keepdims=True)
        else:
            result = np.zeros((contexts.shape[0], self.n_outcomes), np.float32)
            size = max(_SCORES_AT_ONCE // self.n_outcomes, 1)
            for part in blocks(len(vectors), size):
                checkpoint()
                masses = self._unnormalized(vectors[part])
                result += contexts[:, part].multiply(1 / masses.sum(axis=1)) @ masses
        result[np.diff(contexts.indptr) == 0] = np.exp(self.log_unigram)
        return result

    def total_log_likelihood(
        self,
        rows: NDArray[np.int32],
        offsets: NDArray[np.int64],
        vectors: Vectors,
        workers: Workers,
    ) -> float:
        """Sum the log-probability of each known token, given its known neighbours.

        `rows` holds the row of each token of some documents, or -1 for an unknown one.
        """
        targets = np.flatnonzero(rows >= 0)
        log_z = np.zeros(len(vectors))

        def fill_log_z(some_rows: Indices) -> None:
            log_z[some_rows] = self.log_partition(vectors[some_rows])

        def add_up(positions: Indices) -> float:
            around = find_neighbours(rows, offsets, positions)
            has_context = (around >= 0).any(axis=1)
            alone = self.log_unigram[rows[positions[~has_context]]].sum()
            tokens, around = rows[positions[has_context]], around[has_context]
            shares = (around >= 0) / (around >= 0).sum(axis=1, keepdims=True)
            if self.is_cbow:
                means = np.einsum("ij,ijk->ik", shares, vectors[around])
                each = self.log_likelihood(means.astype(np.float32), tokens)
            else:
                outputs = self.weights.value[tokens, :, None]
                scores = (vectors[around] @ outputs)[..., 0] + self.bias.value[tokens]
                scores = np.where(around >= 0, scores - log_z[around], -np.inf)
                each = logsumexp(scores, axis=1, b=shares)
            return float(alone + each.sum())

        if not self.is_cbow:  # Each distinct token needs its normalizer only once.
            workers.map(fill_log_z, _cut(np.unique(rows[targets])))
        return sum(workers.map(add_up, _cut(targets)))

    def _unnormalized(self, vectors: Vectors) -> Vectors:
        """Return the distribution given each vector, scaled to a maximum of 1."""
        scores = vectors @ self.weights.value.T
        scores += self.bias.value.T
        scores -= scores.max(axis=1, keepdims=True)
        return np.exp(scores, out=scores)


def _cut(indices: Indices) -> list[Indices]:
    return [indices[part] for part in blocks(len(indices), _ROWS_AT_ONCE)]
