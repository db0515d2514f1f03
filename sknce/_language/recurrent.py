"""The recurrent context: LSTM layers that read a document word by word."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from sknce._language.context import Reading
from sknce._language.lanes import Lanes, Run
from sknce._language.spans import Spans, covering
from sknce._language.text import Positions, Text, Words
from sknce._nn import (
    Gradients,
    LSTMLayer,
    Memory,
    Packing,
    Parameter,
    RowGradient,
    SparseRows,
    drop_out,
)
from sknce._training import blocks, checkpoint
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng

# Word vectors are short, as suits the output layer, and so are an LSTM's outputs. Both
# are multiplied by this on their way in. Stored weights depend on it.
_GAIN = 2.0
_WORDS_PER_DROPOUT = 0.2  # Whole words are dropped at this share of the dropout rate.
_DOCUMENTS_AT_ONCE = 48
_ROWS_AT_ONCE = 1024


class Recurrent(Stored):
    """A `Context` whose vector is ``2 h W + x U``.

    ``x`` is twice the last word's vector, and ``h`` is the last layer's output. A
    document's first input is the end token.
    """

    _schema = Schema(
        "LanguageLSTM",
        context_size=fields.count("context_size"),
        layers=fields.list_of(fields.part(LSTMLayer)),
        projection=Parameter.field("n_cells width"),
        shortcut=Parameter.field("width width"),
    )

    def __init__(
        self,
        width: int,
        layer_sizes: Sequence[int],
        context_size: int,
        memory: Memory,
        rng: Rng,
    ) -> None:
        self.context_size = context_size
        self.layers = [
            LSTMLayer(*pair, rng, memory) for pair in pairwise([width, *layer_sizes])
        ]
        n_cells = layer_sizes[-1]
        self.projection = Parameter.uniform((n_cells, width), n_cells, rng)
        self.shortcut = Parameter.uniform((width, width), width, rng)

    @property
    def parameters(self) -> list[Parameter]:
        inner = [each for layer in self.layers for each in layer.parameters]
        return [*inner, self.projection, self.shortcut]

    @property
    def settings(self) -> dict[str, object]:
        return {
            "architecture": "lstm",
            "n_components": len(self.shortcut.value),
            "context_size": self.context_size,
            "hidden_layer_sizes": tuple(layer.width for layer in self.layers),
        }

    def feed(
        self,
        vectors: Parameter,
        text: Text,
        spans: Spans,
        batch_size: int,
        dropout: float,
    ) -> Lanes:
        def run(words: Words, packing: Packing, state: Floats, rng: Rng) -> Run:
            strips = self._strips()
            return self._run(vectors, words, packing, state, strips, rng, dropout)

        return Lanes(run, self._blank, text, spans, batch_size, self.context_size)

    def read(
        self,
        vectors: Parameter,
        text: Text,
        positions: Positions | range,
        reach: int | None,
    ) -> list[Iterator[Reading]]:
        spans, strips = covering(text, positions, reach), self._strips()

        def job(starts: Positions, lengths: Positions) -> Iterator[Reading]:
            state = self._blank(len(starts))
            while n := np.count_nonzero(lengths > 0):
                checkpoint()
                n_steps = _ROWS_AT_ONCE // n
                packing = Packing(np.minimum(lengths[:n], n_steps))
                read = starts[packing.sequence] + packing.step
                batch = text.batch(read, self.context_size)
                words = batch.recent[:, 0]
                hidden, state, _ = self._run(vectors, words, packing, state[:n], strips)
                starts, lengths = starts + n_steps, lengths - n_steps
                if len(positions) == text.n_positions:
                    yield read, batch, hidden
                    continue
                rows = np.searchsorted(positions, read)
                if (wanted := np.take(positions, rows, mode="clip") == read).any():
                    batch = text.batch(read[wanted], self.context_size)
                    yield rows[wanted], batch, hidden[wanted]

        order = np.argsort(-spans.lengths, kind="stable")
        groups = (order[rows] for rows in blocks(len(order), _DOCUMENTS_AT_ONCE))
        return [job(spans.starts[each], spans.lengths[each]) for each in groups]

    def extend(
        self, vectors: Parameter, text: Text, positions: Positions, state: Floats | None
    ) -> tuple[Floats, Floats]:
        state = self._blank(len(positions)) if state is None else state
        strips = self._strips()
        for steps in blocks(positions.shape[1], _ROWS_AT_ONCE):
            packing = Packing(np.full(len(positions), steps.stop - steps.start))
            inputs = text.batch(positions[:, steps].T.ravel(), 1).recent[:, 0]
            hidden, state, _ = self._run(vectors, inputs, packing, state, strips)
        return hidden[packing.last], state

    def _blank(self, n: int) -> Floats:
        """Return the state of `n` documents of which nothing has been read."""
        return np.zeros((n, 2 * sum(x.width for x in self.layers)), dtype=np.float32)

    def _strips(self) -> list[Floats]:
        return [layer.strips() for layer in self.layers]

    def _run(
        self,
        vectors: Parameter,
        words: Words,
        packing: Packing,
        state: Floats,
        strips: list[Floats],
        rng: Rng | None = None,
        dropout: float = 0.0,
    ) -> Run:
        """Read packed `words`; return context vectors, last states, a backward pass."""
        if rng is not None:
            is_dropped = rng.random(len(words)) < _WORDS_PER_DROPOUT * dropout
            words = np.where(is_dropped, -1, words)
        # All occurrences of a word share one dropout mask, and so one product with each
        # matrix. In running text that saves over half of the work on the inputs.
        distinct, which = np.unique(words, return_inverse=True)
        gains = np.where(distinct < 0, 0, _GAIN).astype(np.float32)
        picked = SparseRows.picking(np.maximum(distinct, 0), gains)
        inputs = [picked.times(vectors.value)]
        slopes = [drop_out(inputs[0], dropout, rng)]
        edges = np.cumsum([2 * layer.width for layer in self.layers])
        states, tapes = np.split(state, edges[:-1], axis=1), []
        for i, layer in enumerate(self.layers):
            products = inputs[i] @ layer.input_weights.value
            outputs, states[i], tape = layer.forward(
                products if i else products[which], packing, states[i], strips[i]
            )
            tapes.append(tape)
            inputs.append(outputs.copy() if dropout else outputs)
            slopes.append(drop_out(inputs[-1], dropout, rng))
        hidden = inputs[-1] @ self.projection.value
        hidden *= _GAIN
        hidden += (inputs[0] @ self.shortcut.value)[which]

        def backward(d_hidden: Floats) -> Gradients:
            by_word = SparseRows.summing(which)
            d_shortcut, d_projected = by_word.times(d_hidden), _GAIN * d_hidden
            gradients: Gradients = [
                (self.shortcut, inputs[0].T @ d_shortcut),
                (self.projection, inputs[-1].T @ d_projected),
            ]
            delta = d_projected @ self.projection.value.T
            for i, layer in reversed(list(enumerate(self.layers))):
                delta *= slopes[i + 1]
                inner, d_products = layer.backward(tapes[i], delta)
                d_products = d_products if i else by_word.times(d_products)
                gradients += [*inner, (layer.input_weights, inputs[i].T @ d_products)]
                delta = d_products @ layer.input_weights.value.T
            delta += d_shortcut @ self.shortcut.value.T
            delta *= slopes[0]
            return [*gradients, (vectors, RowGradient(picked, delta))]

        return hidden, np.hstack(states), backward

    def _check_state(self, check: fields.Check) -> None:
        check.require(self.layers, "layers", "non-empty")
        sizes = [
            "width",
            *(f"layer_{i}" for i in range(1, len(self.layers))),
            "n_cells",
        ]
        for layer, (n_inputs, width) in zip(self.layers, pairwise(sizes), strict=True):
            check.part("layers", layer, LSTMLayer, n_inputs=n_inputs, width=width)
