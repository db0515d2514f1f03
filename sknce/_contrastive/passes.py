"""Running a network for prediction, or for training with a backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sknce._nn import MLP, Gradients
from sknce._nn.dense import Tape
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats, Rng, Table

#: Takes the gradient by an output, appends the parameters' gradients to the list, and
#: returns the gradient by the input, if that is another network's output.
Backward = Callable[[Floats, Gradients], Floats]

_MIN_SHARD, _MAX_SHARD = 128, 1024


class Pass(Protocol):
    """A way to run networks."""

    def __call__(
        self, network: MLP, X: Table, *, inner: bool = False
    ) -> tuple[Floats, Backward]:
        """Return the outputs. `inner` says that X is another network's output."""


def predicting(
    network: MLP, X: Table, *, inner: bool = False
) -> tuple[Floats, Backward]:
    """Return the outputs in the precision of X, and a backward pass that is idle."""
    return network.predict(X), lambda d_output, gradients: d_output


@dataclass
class Training:
    """Runs networks in float32 with dropout, sharing the rows out among threads."""

    rng: Rng
    workers: Workers
    dropout: float = 0.0
    input_dropout: float = 0.0

    def __call__(
        self, network: MLP, X: Table, *, inner: bool = False
    ) -> tuple[Floats, Backward]:
        """Return the outputs and their backward pass. Input dropout overwrites X."""
        n = X.shape[0]
        size = min(max(-(-n // self.workers.n_threads), _MIN_SHARD), _MAX_SHARD)
        shards = blocks(n, size)
        rngs = self.rng.spawn(len(shards)) if len(shards) > 1 else [self.rng]

        def forward(i: int) -> tuple[Floats, Tape]:
            return network.forward(
                X[shards[i]] if len(shards) > 1 else X,
                rngs[i],
                dropout=self.dropout,
                input_dropout=0.0 if inner else self.input_dropout,
            )

        outputs, tapes = zip(
            *self.workers.map(forward, range(len(shards))), strict=True
        )

        def backward(d_output: Floats, gradients: Gradients) -> Floats:
            results = self.workers.map(
                lambda i: network.backward(
                    tapes[i], d_output[shards[i]], to_input=inner
                ),
                range(len(shards)),
            )
            gradients.extend(term for terms, _ in results for term in terms)
            return np.vstack([d_input for _, d_input in results]) if inner else d_output

        return np.vstack(outputs), backward
