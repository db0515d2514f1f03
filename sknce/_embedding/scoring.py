"""Exactly normalized probabilities from a pair of embedding matrices."""

import numpy as np
from numpy.typing import NDArray

from sknce._embedding.model import Vectors
from sknce._embedding.spans import Span
from sknce._kernels.documents import context_means
from sknce._nn import Parameter, SampledOutput
from sknce._training import Workers, blocks
from sknce._utils.typing import Indices

_ROWS_AT_ONCE = 512


class Conditional(SampledOutput):
    """``p(w given h)``, in proportion to ``exp(outputs[w] . h + bias[w])``.

    A context of unknown tokens predicts `log_unigram` instead.
    """

    def __init__(
        self,
        inputs: Vectors,
        outputs: Vectors,
        bias: NDArray[np.float64],
        log_unigram: NDArray[np.float64],
    ) -> None:
        self.inputs = np.ascontiguousarray(inputs, dtype=np.float32)
        self.log_unigram = log_unigram
        self.weights = Parameter(outputs, table=True)
        self.bias = Parameter(bias[:, None], table=True)

    def logits(self, contexts: Vectors) -> Vectors:
        """Return the unnormalized log-probability of every token in each context."""
        logits = contexts @ self.weights.value.T
        logits += self.bias.value.T
        return logits

    def log_likelihood_of_windows(
        self, span: Span, reach: int, is_cbow: bool, workers: Workers
    ) -> tuple[float, float, float]:
        """Sum the known targets' log-probability, and count known and unknown ones.

        The token ``len(inputs)`` is unknown. In CBOW each centre is one target, and in
        skip-gram it is one for each of its context words. The score is linear in the
        context vector, so a centre's pairs add up to their number times the score of
        their mean. A word is context as often as it has context, which counts the uses
        of its normalizer.
        """
        total, n_known, n_targets = np.zeros(3)
        uses = np.zeros(len(self.inputs))
        size = _ROWS_AT_ONCE * workers.n_threads
        for batch in context_means(span, self.inputs, reach, size):
            centres, n_pairs, n_informed, means = batch
            if is_cbow:
                n_pairs, n_informed = np.minimum(n_pairs, 1), np.minimum(n_informed, 1)
            n_targets += n_pairs.sum()
            known = np.flatnonzero(centres < len(uses))
            n_known += n_pairs[known].sum()
            log_unigram = self.log_unigram[centres[known]]
            total += float((n_pairs - n_informed)[known] @ log_unigram)
            known = known[n_informed[known] > 0]
            scores = self.scores(means[known], centres[known])
            total += float(n_informed[known] @ scores)
            if is_cbow:
                contexts = means.astype(np.float32)
                total -= self._log_partitions(contexts, known, workers).sum()
            else:
                np.add.at(uses, centres[known], n_informed[known].astype(np.float64))
        used = np.flatnonzero(uses)
        total -= float(uses[used] @ self._log_partitions(self.inputs, used, workers))
        return float(total), float(n_known), float(n_targets - n_known)

    def _log_partitions(
        self, vectors: Vectors, rows: Indices, workers: Workers
    ) -> NDArray[np.float64]:
        parts = [rows[part] for part in blocks(len(rows), _ROWS_AT_ONCE)]
        found = workers.map(lambda part: self.log_partition(vectors[part]), parts)
        return np.concatenate([[], *found])
