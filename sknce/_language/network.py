"""The language model's network: from a context to a score for every token."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sknce._language.context import Context, Reading
from sknce._language.normalizer import Normalizer
from sknce._language.text import Batch, Positions, Text
from sknce._language.window import Window
from sknce._nn import MLP, OutputLoss, SampledOutput
from sknce._training import Workers
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng
from sknce.text.vocabulary import Counts

_STARTING_LENGTH = 0.6


class Architecture(NamedTuple):
    """The estimator's parameters that fix the network's shape."""

    n_components: int
    context_size: int
    history_size: int
    history_decay: float
    hidden_layer_sizes: tuple[int, ...]

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        """The widths of the dense layers, from input to output."""
        n_slots = self.context_size + (self.history_decay > 0)
        return n_slots * self.n_components, *self.hidden_layer_sizes, self.n_components

    def context(self, rng: Rng) -> Context:
        """Return a new context of this shape."""
        size = self.history_size if self.history_decay else 0
        weights = self.history_decay ** np.arange(size)
        history = (weights / np.linalg.norm(weights)).astype(np.float32)
        return Window(self.context_size, history, MLP(self.layer_sizes, rng))

    def n_weights(self, n_tokens: int) -> int:
        """Return the number of weights, biases aside."""
        dense = sum(n_in * n_out for n_in, n_out in pairwise(self.layer_sizes))
        return dense + n_tokens * self.n_components

    def n_bytes(self, n_tokens: int, k: int, batch_size: int) -> int:
        """Return about the memory needed to train."""
        return (
            OutputLoss.n_bytes(n_tokens, self.n_components, k, batch_size)
            + MLP.n_bytes(self.layer_sizes, batch_size)
            + 8 * batch_size * (self.layer_sizes[0] + self.history_size)
        )


class Network(Stored):
    """A context that reads word vectors, and an output layer that shares them."""

    _schema = Schema(
        "LanguageNetwork",
        context=fields.part(Window, width="width"),
        output=fields.part(
            SampledOutput, n_outcomes="n_outcomes", n_components="width"
        ),
        normalizer=fields.part(Normalizer),
    )

    def __init__(self, architecture: Architecture, counts: Counts, rng: Rng) -> None:
        self.context = architecture.context(rng)
        width = architecture.n_components
        self.output = SampledOutput(counts, width, rng, _STARTING_LENGTH / width**0.5)
        self.normalizer = Normalizer()

    def grow(self, counts: Counts, rng: Rng) -> None:
        """Add vectors for the tokens at the new end of `counts`."""
        width = self.output.weights.value.shape[1]
        self.output.grow(counts, rng, _STARTING_LENGTH / width**0.5)

    def learned_log_partition(self, batch: Batch) -> Floats:
        """Return the learned log Z of each context."""
        return self.normalizer.forward(batch.recent)[0]

    def log_partition(self, batch: Batch, hidden: Floats) -> Floats:
        """Return the exact log Z of each context."""
        return self.output.log_partition(hidden)

    def log_likelihood(self, batch: Batch, hidden: Floats) -> Floats:
        """Return the exact log-probability of each target."""
        return self.output.log_likelihood(hidden, batch.targets)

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
    ) -> Floats:
        """Return ``function(batch, hidden)`` for sorted `positions`, block by block."""
        result = np.empty(len(positions)) if out is None else out

        def run(job: Iterator[Reading]) -> None:
            for rows, batch, hidden in job:
                result[rows] = function(batch, hidden)

        workers.map(run, self.context.read(self.output.weights.value, text, positions))
        return result
