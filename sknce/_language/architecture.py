"""The shape of the network, with the sizes that "auto" chooses."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from sknce._language.context import Context
from sknce._language.ngrams import MAX_SIZE, NGrams
from sknce._language.recurrent import Recurrent
from sknce._language.window import Window
from sknce._nn import MLP, OutputLoss
from sknce._training import Rule
from sknce._utils.typing import Rng
from sknce._utils.validation import (
    ParameterError,
    check_int,
    check_layer_sizes,
    check_option,
    check_real,
    is_auto,
)
from sknce.text.vocabulary import Counts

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
        cls, params: Mapping[str, Any], counts: Counts, fitted: Mapping[str, Any]
    ) -> Self:
        """Check `params`, and choose any "auto" size as `fitted` has it, or by rule."""
        name = check_option("architecture", params["architecture"], _WIDTH)
        automatic = {
            "n_components": round(_WIDTH[name].at(len(counts))),
            "ngram_size": 1,
            **fitted,
        }
        n_components, ngram_size = (
            automatic[key] if is_auto(params[key]) else check_int(key, params[key])
            for key in ("n_components", "ngram_size")
        )
        if ngram_size > MAX_SIZE:
            raise ParameterError(
                f"ngram_size must be at most {MAX_SIZE}, got {ngram_size}. Longer runs "
                "seldom recur; try ngram_size=8."
            )
        context_size = check_int("context_size", params["context_size"])
        sizes = check_layer_sizes("hidden_layer_sizes", params["hidden_layer_sizes"])
        if name == "lstm" and not sizes:
            raise ParameterError(
                "hidden_layer_sizes must hold at least one width with "
                "architecture='lstm', got (). Use hidden_layer_sizes=(384,)."
            )
        history_size = check_int("history_size", params["history_size"])
        decay = check_real("history_decay", params["history_decay"], 0, 1)
        return cls(
            name, n_components, context_size, ngram_size, history_size, decay, sizes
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
