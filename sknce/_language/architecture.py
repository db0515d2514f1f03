"""The shape of the network, with the sizes that "auto" chooses."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from sknce._language.context import Context
from sknce._language.ngrams import NGrams, choose_size
from sknce._language.recurrent import Recurrent
from sknce._language.text import Text
from sknce._language.window import Window
from sknce._nn import MLP, OutputLoss
from sknce._training import Rule
from sknce._utils.typing import Rng
from sknce._utils.validation import check_layer_sizes, is_auto

if TYPE_CHECKING:
    from sknce._language.estimator import NCELanguageModel

# By the size of the vocabulary: a few tokens need only short vectors.
_WIDTH = {
    "feedforward": Rule({64: 32, 1000: 128}),
    "lstm": Rule({64: 64, 1000: 192}),
}


class Architecture(NamedTuple):
    """The estimator's parameters that fix the network's shape."""

    name: str
    n_components: int
    context_size: int
    ngram_size: int
    history_size: int
    history_decay: float
    hidden_layer_sizes: tuple[int, ...]

    @classmethod
    def resolve(
        cls, model: "NCELanguageModel", text: Text, kept: tuple[int, int] | None
    ) -> Self:
        """Choose each "auto" by rule, or as the `kept` width and n-gram size."""
        name, n_tokens, size = model.architecture, len(model.tokens_), model.ngram_size
        if is_auto(size):
            size = kept[1] if kept else choose_size(text, n_tokens)
        width = kept[0] if kept and is_auto(model.n_components) else model.n_components
        return cls(
            name,
            _WIDTH[name].count(width, n_tokens),
            int(model.context_size),
            int(size),
            int(model.history_size),
            float(model.history_decay),
            check_layer_sizes("hidden_layer_sizes", model.hidden_layer_sizes),
        )

    def context(self, rng: Rng) -> Context:
        """Return a new context of this shape."""
        if self.name == "lstm":
            sizes = self.hidden_layer_sizes
            return Recurrent(self.n_components, sizes, self.context_size, rng)
        size = self.history_size if self.history_decay else 0
        weights = self.history_decay ** np.arange(size)
        history = (weights / np.linalg.norm(weights)).astype(np.float32)
        return Window(self.context_size, history, MLP(self._dense_sizes(), rng))

    def n_weights(self, n_tokens: int) -> int:
        """Return the number of weights, biases aside."""
        return sum(m * n for m, n in self._matrices()) + n_tokens * self.n_components

    def n_bytes(self, n_tokens: int, k: int, batch_size: int) -> int:
        """Return about the memory needed to train."""
        inner = sum(
            4 * m * n + batch_size * (2 * m + 3 * n) for m, n in self._matrices()
        )
        inputs = 2 * batch_size * (self.context_size + self.history_size)
        output = OutputLoss.n_bytes(n_tokens, self.n_components, k, batch_size)
        return output + 4 * (inner + inputs) + NGrams.n_bytes(self.ngram_size)

    def _dense_sizes(self) -> tuple[int, ...]:
        """Return the widths of a window's layers, from input to output."""
        n_slots = self.context_size + (self.history_decay > 0)
        return n_slots * self.n_components, *self.hidden_layer_sizes, self.n_components

    def _matrices(self) -> list[tuple[int, int]]:
        """Return the shapes of the context's weights."""
        if self.name != "lstm":
            return list(pairwise(self._dense_sizes()))
        width, sizes = self.n_components, self.hidden_layer_sizes
        layers = [(m + n, 4 * n) for m, n in pairwise([width, *sizes])]
        return [*layers, (sizes[-1] + width, width)]
