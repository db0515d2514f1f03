"""The feed-forward context: the last few words, and a decayed sum of earlier ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sknce._kernels import recurrent, sentence
from sknce._language.context import Backward, Reading
from sknce._language.spans import Spans
from sknce._language.text import Batch, Positions, Text
from sknce._nn import (
    MLP,
    Gradients,
    Parameter,
    RowGradient,
    SampledOutput,
    shuffled_batches,
)
from sknce._training import blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng

_ROWS_AT_ONCE = 512


@dataclass(eq=False)
class Window(Stored):
    """A `Context` that passes a fixed number of vectors through dense layers."""

    _schema = Schema(
        "LanguageWindow",
        derived=["_packed"],
        context_size=fields.count("context_size"),
        history=fields.array(np.float32, "history_size?"),
        layers=MLP.field(n_inputs="n_inputs", n_outputs="width"),
    )

    context_size: int
    #: The weights in the decayed sum of the last word, the one before, and so on.
    history: NDArray[np.float32]
    layers: MLP

    @property
    def parameters(self) -> list[Parameter]:
        return self.layers.parameters

    @property
    def settings(self) -> dict[str, object]:
        *hidden, width = (len(bias.value) for bias in self.layers.biases)
        decay = self.history[1:2].sum() / self.history[0] if len(self.history) else 0
        return {
            "architecture": "feedforward",
            "n_components": width,
            "context_size": self.context_size,
            "hidden_layer_sizes": tuple(hidden),
            "history_decay": round(float(decay), 5),
            "history_size": len(self.history),
        }

    def feed(
        self,
        vectors: Parameter,
        text: Text,
        spans: Spans,
        batch_size: int,
        dropout: float,
    ) -> "_Feed":
        n_steps = -(-spans.n_rows // batch_size)
        return _Feed(self, vectors, text, spans, n_steps, dropout)

    def read(
        self,
        vectors: Parameter,
        text: Text,
        positions: Positions | range,
        reach: int | None,
    ) -> list[Iterator[Reading]]:
        def job(rows: slice) -> Iterator[Reading]:
            batch, features = self.features(vectors, text, _as_array(positions[rows]))
            yield rows, batch, self.layers.predict(features)

        return [job(rows) for rows in blocks(len(positions), _ROWS_AT_ONCE)]

    def extend(
        self, vectors: Parameter, text: Text, positions: Positions, state: Floats | None
    ) -> tuple[Floats, Floats]:
        features = self.features(vectors, text, positions[:, -1].copy())[1]
        return self.layers.predict(features), np.empty((len(positions), 0))

    def features(
        self,
        vectors: Parameter,
        text: Text,
        positions: Positions,
        rng: Rng | None = None,
    ) -> tuple[Batch, Floats]:
        """Return the predictions at `positions`, and the dense layers' inputs."""
        batch = text.batch(positions, self.context_size, self.history, rng)
        return batch, batch.inputs.times(vectors.value).reshape(len(positions), -1)

    def score_sentence(
        self, output: SampledOutput, words: list[int], log_partition: float
    ) -> Floats:
        """Return the self-normalized scores of `words`, which end in the end token."""
        tables = output.weights.value, output.bias.value
        window = self.context_size, self.history
        return sentence.score(words, *tables, *window, *self._packed, log_partition)

    @cached_property
    def _packed(self) -> tuple[list[tuple[Floats, Floats]], int]:
        """The layers as the kernel for one sentence reads them, and the largest width.

        Training never outdates this, since it works on a copy, which does not have it.
        """
        weights, biases = self.layers.weights, self.layers.biases
        layers = [
            (recurrent.to_strips(matrix.value), bias.value)
            for matrix, bias in zip(weights, biases, strict=True)
        ]
        return layers, max(max(matrix.value.shape) for matrix in weights)

    def _check_state(self, check: fields.Check) -> None:
        check.require(self.layers.activation == "relu", "layers", "of ReLU units")
        n_slots = self.context_size + (len(self.history) > 0)
        check.shape("layers", (n_slots * check.sizes["width"],), "n_inputs")


def _as_array(positions: Positions | range) -> Positions:
    if isinstance(positions, range):  # np.asarray would go through it item by item.
        return np.arange(positions.start, positions.stop, dtype=np.int64)
    return positions


@dataclass(eq=False)
class _Feed:
    """A `Feed` whose rows are single predictions, in random order."""

    window: Window
    vectors: Parameter
    text: Text
    spans: Spans
    n_steps: int
    dropout: float
    shard_sizes = 64, _ROWS_AT_ONCE

    def epoch(self, rng: Rng) -> Iterator[Positions]:
        return shuffled_batches(self.spans.n_rows, self.n_steps, rng)

    def forward(self, rows: Positions, rng: Rng) -> tuple[Batch, Floats, Backward]:
        layers, positions = self.window.layers, self.spans.positions(rows)
        batch, features = self.window.features(self.vectors, self.text, positions, rng)
        hidden, tape = layers.forward(
            features, rng, dropout=self.dropout, input_dropout=self.dropout
        )

        def backward(d_hidden: Floats) -> Gradients:
            gradients, d_features = layers.backward(tape, d_hidden, to_input=True)
            d_vectors = d_features.reshape(-1, hidden.shape[1])
            return [*gradients, (self.vectors, RowGradient(batch.inputs, d_vectors))]

        return batch, hidden, backward
