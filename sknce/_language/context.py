"""The seam between the language model and the network that reads a context."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from sknce._language.spans import Spans
from sknce._language.text import Batch, Positions, Text
from sknce._nn import Gradients, Parameter
from sknce._utils.typing import Floats, Rng

#: Takes the loss's derivative by the context vectors, and returns the gradients.
Backward = Callable[[Floats], Gradients]
#: Which of the requested positions were read, their predictions and context vectors.
Reading = tuple[slice | Positions, Batch, Floats]


class Feed(Protocol):
    """One fit's training text, as a context goes through it."""

    n_steps: int
    #: The fewest and the most rows of a batch that one thread should take at once.
    shard_sizes: tuple[int, int]

    def epoch(self, rng: Rng) -> Iterator[Positions]:
        """Yield `n_steps` batches of the rows that `forward` takes."""

    def forward(self, rows: Positions, rng: Rng) -> tuple[Batch, Floats, Backward]:
        """Return the predictions of `rows` and their context vectors, with dropout."""


class Context(Protocol):
    """Turns the words before each prediction into one vector, the context vector.

    `vectors` is always the table of word vectors, which the output layer owns.
    """

    #: How many of the last words a `Batch` lists as `recent`.
    context_size: int

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained, apart from the word vectors."""

    @property
    def settings(self) -> dict[str, object]:
        """The estimator's parameters that a continued fit cannot change, by name."""

    def feed(
        self,
        vectors: Parameter,
        text: Text,
        spans: Spans,
        batch_size: int,
        dropout: float,
    ) -> Feed:
        """Prepare to train on `spans` of `text`."""

    def read(
        self,
        vectors: Parameter,
        text: Text,
        positions: Positions | range,
        reach: int | None,
    ) -> Iterable[Iterator[Reading]]:
        """Return jobs that together read the sorted `positions`, on any threads.

        With `reach`, the context may ignore words more than that far back.
        """

    def extend(
        self, vectors: Parameter, text: Text, positions: Positions, state: Floats | None
    ) -> tuple[Floats, Floats]:
        """Read each row of consecutive `positions`; return context vectors and state.

        The vectors are those of the last column. `state` is None to begin documents,
        or has the row that the last call returned for each.
        """
