"""The shape of the network, with the sizes that "auto" chooses."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sknce._language.context import Context
from sknce._language.ngrams import NGrams, choose_size
from sknce._language.recurrent import Recurrent
from sknce._language.text import Text
from sknce._language.window import Window
from sknce._nn import MLP, SHORT_MEMORY, Memory, OutputLoss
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
# By the number of tokens. On a small text, the counts do as well what more units would.
FULL_UNITS = 384
_UNITS = Rule({5e4: 96, 1.5e5: FULL_UNITS})
# By the number of tokens. A small text needs so much weight decay that an LSTM would
# lose a faint memory before it found a use for it.
_MEMORY_SPAN = Rule({2e5: 256, 8e5: SHORT_MEMORY.span})
_GATE_DECAY = Rule({2e5: 0.1, 8e5: SHORT_MEMORY.decay})


class Architecture(NamedTuple):
    """The estimator's parameters that fix the network's shape."""

    name: str
    n_components: int
    context_size: int
    ngram_size: int
    history_size: int
    history_decay: float
    hidden_layer_sizes: tuple[int, ...]
    memory: Memory = SHORT_MEMORY

    @classmethod
    def resolve(
        cls,
        model: "NCELanguageModel",
        text: Text,
        kept: Mapping[str, object],
        is_partial: bool,
    ) -> Self:
        """Choose each "auto" by rule, or as the `kept` settings of an earlier fit."""
        name, n_tokens, n = model.architecture, len(model.tokens_), text.n_positions

        def choose(parameter: str, rule: Callable[[], object]) -> Any:
            value = getattr(model, parameter)
            if is_auto(value):
                return kept[parameter] if kept else rule()
            return value

        # The first chunk of a stream does not tell how much text will follow.
        is_narrow = name == "feedforward" and model.mixture and not is_partial
        units = round(_UNITS.at(n)) if is_narrow else FULL_UNITS
        sizes = choose("hidden_layer_sizes", lambda: units)
        return cls(
            name,
            int(choose("n_components", lambda: round(_WIDTH[name].at(n_tokens)))),
            int(model.context_size),
            int(choose("ngram_size", lambda: choose_size(text, n_tokens))),
            int(model.history_size),
            float(model.history_decay),
            check_layer_sizes("hidden_layer_sizes", sizes),
            Memory(_MEMORY_SPAN.at(n), _GATE_DECAY.at(n)),
        )

    def context(self, rng: Rng) -> Context:
        """Return a new context of this shape."""
        if self.name == "lstm":
            sizes = self.hidden_layer_sizes
            return Recurrent(
                self.n_components, sizes, self.context_size, self.memory, rng
            )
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
