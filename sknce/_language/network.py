"""The language model's network: from a context to a score for every token."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._language.contexts import Batch, Positions, Text
from sknce._language.normalizer import Normalizer
from sknce._nn import MLP, OutputLoss, SampledOutput
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats

_STARTING_LENGTH = 0.6
_ROWS_AT_ONCE = 512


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

    def history(self) -> NDArray[np.float32]:
        """Return the weights of the last word, the one before, and so on."""
        size = self.history_size if self.history_decay else 0
        weights = self.history_decay ** np.arange(size)
        return (weights / np.linalg.norm(weights)).astype(np.float32)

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
    """Word vectors, shared by input and output, with dense layers between."""

    _schema = Schema(
        "LanguageNetwork",
        context_size=fields.count("context_size"),
        history=fields.array(np.float32, "history_size?"),
        layers=MLP.field(n_inputs="n_inputs", n_outputs="width"),
        output=fields.part(
            SampledOutput, n_outcomes="n_outcomes", n_components="width"
        ),
        normalizer=fields.part(Normalizer),
    )

    def __init__(
        self, architecture: Architecture, counts: NDArray[Any], rng: np.random.Generator
    ) -> None:
        self.context_size = architecture.context_size
        self.history = architecture.history()
        self.layers = MLP(architecture.layer_sizes, rng)
        width = architecture.n_components
        self.output = SampledOutput(counts, width, rng, _STARTING_LENGTH / width**0.5)
        self.normalizer = Normalizer()

    def grow(self, counts: NDArray[Any], rng: np.random.Generator) -> None:
        """Add vectors for the tokens at the new end of `counts`."""
        width = self.output.weights.value.shape[1]
        self.output.grow(counts, rng, _STARTING_LENGTH / width**0.5)

    def has(self, architecture: Architecture) -> bool:
        """Tell whether this network is of that shape."""
        shapes = [weights.value.shape for weights in self.layers.weights]
        return (
            self.context_size == architecture.context_size
            and (shapes[0][0], *(n for _, n in shapes)) == architecture.layer_sizes
            and np.array_equal(self.history, architecture.history())
        )

    def batch(self, text: Text, positions: Positions) -> Batch:
        """Return the predictions at `positions`, with the contexts that it reads."""
        return text.batch(positions, self.context_size, self.history)

    def features(self, batch: Batch) -> Floats:
        """Return the recent words' vectors and the history's, side by side."""
        vectors = batch.contexts.times(self.output.weights.value)
        return vectors.reshape(len(batch.ids), -1)

    def learned_log_partition(self, batch: Batch) -> Floats:
        """Return the learned log Z of each context."""
        return self.normalizer.forward(batch.recent_words(self.context_size))[0]

    def log_likelihood(self, batch: Batch, hidden: Floats) -> NDArray[np.float64]:
        """Return the exact log-probability of each target."""
        return self.output.log_likelihood(hidden, batch.targets)

    def evaluate(
        self,
        function: Callable[[Batch, Floats], NDArray[Any]],
        text: Text,
        positions: Positions | range,
        workers: Workers,
        out: NDArray[Any] | None = None,
    ) -> NDArray[Any]:
        """Return ``function(batch, hidden)`` for all `positions`, a block at a time."""
        result = np.empty(len(positions)) if out is None else out

        def run(rows: slice) -> None:
            batch = self.batch(text, np.asarray(positions[rows], dtype=np.int64))
            result[rows] = function(batch, self.layers.predict(self.features(batch)))

        workers.map(run, blocks(len(positions), _ROWS_AT_ONCE))
        return result

    def _check_state(self, check: fields.Check) -> None:
        n_slots = self.context_size + (len(self.history) > 0)
        check.shape("layers", (n_slots * check.sizes["width"],), "n_inputs")
