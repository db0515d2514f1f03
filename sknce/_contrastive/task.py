"""One step of InfoNCE training: rank each pair's partner among its batch."""

import math
import sys
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sknce._contrastive.critics import Critic
from sknce._contrastive.pairs import Pairs
from sknce._contrastive.passes import Training
from sknce._nn import Gradients, GradientTask
from sknce._training import DivergenceError, Rule, Streams, Workers, blocks, checkpoint
from sknce._utils.typing import Floats, Indices, Rng
from sknce.objectives import Softmax

# Several small batches make up one step, so that a small k does not mean more steps.
_PAIRS_PER_STEP = 256
_SCORES_AT_ONCE = 2**20
_LARGEST_LOG_SCALE = 30


class ContrastTask(GradientTask):
    """Trains a critic on the pairs `members`, in batches of exactly k + 1 or of all."""

    # The loss of a pair depends on its whole batch, so a batch is never cut up.
    # `Training` shares the networks' rows among the threads instead.
    min_shard = max_shard = sys.maxsize

    def __init__(
        self,
        critic: Critic,
        pairs: Pairs,
        members: Indices,
        *,
        k: int,
        learn_scale: bool,
        alpha: float,
        streams: Streams,
        run: Training,
    ) -> None:
        self.critic, self.pairs, self.members, self.run = critic, pairs, members, run
        self.learn_scale = learn_scale
        self.batch_size = min(int(k) + 1, len(members))
        self.step_size = self.batch_size * max(
            1, min(_PAIRS_PER_STEP, len(members)) // self.batch_size
        )
        super().__init__(
            [*critic.parameters, critic.log_scale],
            n_samples=-(-len(members) // self.step_size),
            batch_size=1,
            alpha=alpha,
            streams=streams,
            workers=run.workers,
        )

    def n_epochs(self, max_iter: int | str, n_steps: int, most: int) -> int:
        """Return `max_iter`. "auto" is about `n_steps` steps, in 4 to `most` epochs."""
        rule = Rule({n_steps / most: most, n_steps / 4: 4})
        return rule.count(max_iter, self.n_steps)

    def batches(self) -> Iterator[NDArray[np.int64]]:
        """Go through the pairs in a new order, wrapping round to fill the last step."""
        order = self.streams.order.permutation(self.members)
        steps = np.resize(order, (self.n_steps, self.step_size))
        for (step,) in super().batches():
            yield steps[step]

    def step(
        self, batch: NDArray[np.int64], learning_rate: float
    ) -> tuple[float, float]:
        """Take one step, and raise if the temperature has diverged."""
        result = super().step(batch, learning_rate)
        if abs(self.critic.log_scale.value[0]) > _LARGEST_LOG_SCALE:
            raise DivergenceError.at(learning_rate, "the temperature ran away")
        return result

    def loss_gradient(
        self, rows: NDArray[np.int64], rng: Rng
    ) -> tuple[float, float, Gradients]:
        """Return the summed loss of the pairs `rows`, their count, and its gradient."""
        queries, keys, backward = self.critic.contrast(
            *self.pairs.take(rows, rng), self.run
        )
        scale = math.exp(self.critic.log_scale.value[0])
        scaled = queries * scale
        loss, d_scaled, d_keys = in_batch_loss(
            scaled, keys, self.batch_size, self.workers
        )
        gradients = backward(d_scaled * scale, d_keys)
        if self.learn_scale:
            d_log_scale = np.atleast_1d(np.vdot(d_scaled, scaled))
            gradients.append((self.critic.log_scale, d_log_scale))
        return loss, len(queries) * len(rows), gradients


def in_batch_loss(
    queries: Floats, keys: Floats, batch_size: int, workers: Workers
) -> tuple[float, Floats, Floats]:
    """Return the summed InfoNCE loss, and its gradients by `queries` and `keys`.

    It is the softmax loss of each query over the keys of its batch. Both arrays have
    shape (n_rankings, n_pairs, width), and a batch is a run of `batch_size` pairs.
    """
    d_queries, d_keys = np.empty(queries.shape, queries.dtype), np.zeros_like(queries)
    stacked = (-1, batch_size, queries.shape[-1])

    def rank(i: int) -> float:
        query, key, d_query, d_key = (
            each[i].reshape(stacked) for each in (queries, keys, d_queries, d_keys)
        )
        total = 0.0
        for rows in blocks(batch_size, max(32, _SCORES_AT_ONCE // batch_size)):
            checkpoint()
            scores = query[:, rows] @ key.transpose(0, 2, 1)
            targets = np.tile(np.arange(rows.start, rows.stop), len(scores))
            loss, d_scores = Softmax().loss_gradient(
                scores.reshape(-1, batch_size), targets, copy=False
            )
            d_scores = d_scores.reshape(scores.shape)
            d_query[:, rows] = d_scores @ key
            d_key += d_scores.transpose(0, 2, 1) @ query[:, rows]
            total += loss
        return total

    return sum(workers.map(rank, range(len(queries)))), d_queries, d_keys
