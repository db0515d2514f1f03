"""Minibatch training, with each batch shared out among threads."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sknce._kernels.shuffle import shuffled
from sknce._nn.adamw import AdamW
from sknce._nn.parameters import Gradients, Parameter
from sknce._training import DivergenceError, Streams, Workers
from sknce._utils.typing import Floats, Rng


def shuffled_batches(n: int, n_steps: int, rng: Rng) -> Iterator[NDArray[np.int64]]:
    """Deal ``range(n)`` out in a random order, as `n_steps` batches of even size."""
    seed = int(rng.integers(2**63))
    for i in range(n_steps):
        yield shuffled(n, seed, n * i // n_steps, n * (i + 1) // n_steps)


class GradientTask(ABC):
    """A task for `run_epochs` that minimizes a sum of losses over observations.

    Threads only read the parameters while they compute, and their gradients are
    summed in a fixed order, so a fit is reproducible for any given number of them.
    """

    #: A thread takes at most `max_shard` rows at once, which keeps its work in cache.
    #: A batch is not cut into fewer than `min_shard` rows for the sake of threads.
    min_shard = 64
    max_shard = 512

    def __init__(
        self,
        parameters: Sequence[Parameter],
        *,
        n_samples: int,
        batch_size: int,
        alpha: float,
        streams: Streams,
        workers: Workers,
    ) -> None:
        self.n_samples = n_samples
        self.n_steps = -(-n_samples // batch_size)
        self.streams = streams
        self.workers = workers
        self.optimizer = AdamW(parameters, alpha, workers)
        self._top_rate = 0.0

    @abstractmethod
    def loss_gradient(
        self, rows: NDArray[np.int64], rng: np.random.Generator
    ) -> tuple[float, float, Gradients]:
        """Return the summed loss of `rows`, their total weight, and its gradient."""

    def order(self) -> Iterator[NDArray[np.int64]]:
        """Go through the observations in a new order, in batches of even size."""
        return shuffled_batches(self.n_samples, self.n_steps, self.streams.order)

    def batches(self) -> Iterator[NDArray[np.int64]]:
        """Yield one epoch's batches, then bring all weights up to date."""
        yield from self.order()
        self.optimizer.settle()
        for parameter in self.optimizer.parameters:
            # Adam's squared gradients overflow sooner than the loss does.
            if not np.isfinite(parameter.square.max() + parameter.value.sum()):
                raise DivergenceError.at(self._top_rate, "the weights overflowed")

    def step(
        self, batch: NDArray[np.int64], learning_rate: float
    ) -> tuple[float, float]:
        """Take one AdamW step on the mean loss of a batch."""
        self._top_rate = max(self._top_rate, learning_rate)
        n_threads = min(self.workers.n_threads, max(1, len(batch) // self.min_shard))
        n_shards = n_threads * -(-len(batch) // (n_threads * self.max_shard))
        seeds = self.streams.draws.integers(2**63, size=n_shards)
        losses, counts, gradients = zip(
            *self.workers.map(
                lambda job: self.loss_gradient(job[0], np.random.default_rng(job[1])),
                zip(np.array_split(batch, n_shards), seeds, strict=True),
            ),
            strict=True,
        )
        if sum(counts):
            terms = [term for shard in gradients for term in shard]
            self.optimizer.step(terms, learning_rate, 1 / sum(counts))
        return sum(losses), sum(counts)

    def snapshot(self) -> list[Floats]:
        """Return a copy of the weights."""
        return [parameter.value.copy() for parameter in self.optimizer.parameters]

    def restore(self, values: list[Floats]) -> None:
        """Go back to the weights of a snapshot."""
        for parameter, value in zip(self.optimizer.parameters, values, strict=True):
            parameter.value[...] = value
