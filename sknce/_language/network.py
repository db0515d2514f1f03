"""The language model's network: from a context to a score for every token."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from sknce._language.architecture import Architecture
from sknce._language.context import Reading
from sknce._language.ngrams import NGrams
from sknce._language.normalizer import Normalizer
from sknce._language.recurrent import Recurrent
from sknce._language.text import Batch, Positions, Text
from sknce._language.window import Window
from sknce._nn import SampledOutput, SparseRows
from sknce._training import Workers
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng

_STARTING_LENGTH = 0.6


class Network(Stored):
    """A context that reads word vectors, and an output layer that shares them."""

    _schema = Schema(
        "LanguageNetwork",
        context=fields.part(Window, Recurrent, width="width"),
        output=fields.part(
            SampledOutput, n_outcomes="n_outcomes", n_components="width"
        ),
        ngrams=fields.part(NGrams, width="width"),
        normalizer=fields.part(Normalizer),
    )

    def __init__(self, architecture: Architecture, counts: Floats, rng: Rng) -> None:
        self.context = architecture.context(rng)
        width = architecture.n_components
        self.output = SampledOutput(counts, width, rng, _STARTING_LENGTH / width**0.5)
        self.ngrams = NGrams(architecture.ngram_size, width)
        self.normalizer = Normalizer()

    @property
    def width(self) -> int:
        """The length of word vectors and context vectors."""
        return self.output.weights.value.shape[1]

    @property
    def settings(self) -> dict[str, object]:
        """The estimator's parameters that a continued fit cannot change, by name."""
        return self.context.settings | {"ngram_size": self.ngrams.size}

    def grow(self, counts: Floats, rng: Rng) -> None:
        """Add vectors for the tokens at the new end of `counts`."""
        self.output.grow(counts, rng, _STARTING_LENGTH / self.width**0.5)

    def learned_log_partition(self, batch: Batch) -> Floats:
        """Return the learned log Z of each context."""
        return self.normalizer.forward(batch.recent)[0]

    def log_partition(self, batch: Batch, hidden: Floats) -> Floats:
        """Return the exact log Z of each context."""
        return self.output.log_partition(hidden)

    def log_likelihood(self, batch: Batch, hidden: Floats) -> Floats:
        """Return the exact log-probability of each target."""
        return self.output.log_likelihood(hidden, batch.targets)

    def probabilities(self, hidden: Floats) -> Floats:
        """Return the probability of every token. Each row sums to 1 as a double."""
        scores = hidden @ self.output.weights.value.T
        scores += self.output.bias.value[:, 0]
        scores -= scores.max(axis=1, keepdims=True)
        np.exp(scores, out=scores)  # Several times as fast in single precision.
        return scores * (1 / scores.sum(axis=1, keepdims=True, dtype=np.float64))

    def trusted_score(self, batch: Batch, hidden: Floats) -> Floats:
        """Return the log-probability of each target if the learned log Z is right."""
        scores = self.output.scores(hidden, batch.targets).astype(np.float64)
        return scores - self.learned_log_partition(batch)

    def evaluate(
        self,
        function: Callable[[Batch, Floats], Floats],
        text: Text,
        positions: Positions | range,
        workers: Workers,
        out: Floats | None = None,
        reach: int | None = None,
    ) -> Floats:
        """Return ``function(batch, hidden)`` for sorted `positions`, block by block."""
        result = np.empty(len(positions)) if out is None else out

        def run(job: Iterator[Reading]) -> None:
            for rows, batch, hidden in job:
                result[rows] = function(batch, hidden)

        workers.map(run, self._read(text, positions, reach))
        return result

    def mean_contexts(self, text: Text, workers: Workers) -> Floats:
        """Return the mean of each document's context vectors."""
        ends, everywhere = text.ends, range(text.n_positions)

        def run(job: Iterator[Reading]) -> list[tuple[Positions, Floats]]:
            parts = []
            for rows, _, hidden in job:
                owners = np.searchsorted(ends, np.r_[rows])
                documents, groups = np.unique(owners, return_inverse=True)
                parts.append((documents, SparseRows.summing(groups).times(hidden)))
            return parts

        jobs = self._read(text, everywhere, None)
        means = np.zeros((len(ends), self.width), np.float32)
        lengths = np.diff(ends, prepend=-1)
        for documents, sums in chain.from_iterable(workers.map(run, jobs)):
            means[documents] += sums / lengths[documents, None]
        return means

    def _read(
        self, text: Text, positions: Positions | range, reach: int | None
    ) -> Iterable[Iterator[Reading]]:
        """Return the context's jobs, with the n-grams added to what they read."""

        def with_ngrams(job: Iterator[Reading]) -> Iterator[Reading]:
            for rows, batch, hidden in job:
                yield rows, batch, self.ngrams.forward(text, batch.positions, hidden)[0]

        jobs = self.context.read(self.output.weights, text, positions, reach)
        return [with_ngrams(job) for job in jobs]
