"""Exactly normalized probabilities from a pair of embedding matrices."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sknce._embedding.model import Vectors
from sknce._embedding.spans import Span
from sknce._kernels.documents import context_means
from sknce._nn import Parameter, SampledOutput
from sknce._training import Workers, blocks

_ROWS_AT_ONCE = 512


class Conditional(SampledOutput):
    """``p(w given h)``, in proportion to ``exp(outputs[w] . h + bias[w])``."""

    def __init__(
        self, inputs: Vectors, outputs: Vectors, bias: NDArray[np.float64]
    ) -> None:
        self.inputs = inputs
        self.weights = Parameter(outputs, table=True)
        self.bias = Parameter(bias[:, None], table=True)

    def logits(self, contexts: Vectors) -> Vectors:
        """Return the unnormalized log-probability of every token in each context."""
        logits = contexts @ self.weights.value.T
        logits += self.bias.value.T
        return logits

    def mean_log_likelihood(
        self, spans: Iterable[Span], reach: int, is_cbow: bool, workers: Workers
    ) -> float:
        """Average over each centre (CBOW), or each pair of centre and context word.

        The score is linear in the context vector, so a centre's pairs add up to
        their number times the score of their mean. And a word is context as often
        as it has context, which counts the uses of each word's normalizer.
        """
        total = count = 0.0
        uses = np.zeros(len(self.inputs))
        size = _ROWS_AT_ONCE * workers.n_threads
        for span in spans:
            for centres, n_context, means in context_means(
                span, self.inputs, reach, size
            ):
                scores = self.scores(means, centres)
                if is_cbow:
                    contexts = means.astype(np.float32)
                    everyone = np.arange(len(contexts))
                    scores -= self._log_partitions(contexts, everyone, workers)
                    total += scores.sum()
                    count += len(scores)
                else:
                    np.add.at(uses, centres, n_context.astype(np.float64))
                    total += float(scores @ n_context)
                    count += n_context.sum()
        if not count:
            raise ValueError(
                "There is nothing to score: no document holds two tokens that the "
                "model knows. Pass more text, or fit with a lower min_count."
            )
        if not is_cbow:
            used = np.flatnonzero(uses)
            log_partitions = self._log_partitions(self.inputs, used, workers)
            total -= float(uses[used] @ log_partitions)
        return float(total / count)

    def _log_partitions(
        self, vectors: Vectors, rows: NDArray[np.intp], workers: Workers
    ) -> NDArray[np.float64]:
        parts = [rows[part] for part in blocks(len(rows), _ROWS_AT_ONCE)]
        found = workers.map(lambda part: self.log_partition(vectors[part]), parts)
        return np.concatenate(found)
