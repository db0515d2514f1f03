"""Training the network, and then the average, on a text."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sknce._language.mixture import Mixture
from sknce._language.network import Network
from sknce._language.plan import Plan
from sknce._language.spans import split, without_overlaps
from sknce._language.text import Batch, Positions, Text
from sknce._nn import Gradients, GradientTask, OutputLoss
from sknce._training import Streams, Workers, blocks, some_rows
from sknce._utils.hashing import hash_rows
from sknce._utils.typing import Floats, Rng

_CALIBRATION_CONTEXTS = 2_000
# To judge a part of a long document, a recurrent context reads this many words before
# it. Reading from the document's start could take as long as an epoch.
_REACH = 64


class LanguageTask(GradientTask):
    """Predict each token of `text` from its context."""

    def __init__(
        self,
        network: Network,
        text: Text,
        output_loss: OutputLoss,
        *,
        normalizer: str,
        plan: Plan,
        streams: Streams,
        workers: Workers,
    ) -> None:
        self.network, self.text, self.output_loss = network, text, output_loss
        self.training, self.held_out = split(text, plan.n_held_out, streams.hold_out)
        #: The held-out positions that are as good as new text.
        self.fresh = without_overlaps(text, self.held_out)
        #: The text as a model would read it that had never seen the held-out part.
        self.new_text = text.as_new(self.held_out.positions())
        self.feed = network.context.feed(
            network.output.weights, text, self.training, plan.batch_size, plan.dropout
        )
        self.learns_log_partition = (
            output_loss.objective.learns_log_partition and normalizer != "fixed"
        )
        if self.learns_log_partition and normalizer == "per_context":
            self._add_contexts()
        else:
            network.normalizer.drop_contexts()
        network.ngrams.add_runs(text, self.training)
        super().__init__(
            [
                *network.output.parameters,
                *network.context.parameters,
                *network.ngrams.parameters,
                *network.normalizer.parameters,
            ],
            n_samples=self.training.n_rows,
            batch_size=plan.batch_size,
            alpha=plan.alpha,
            streams=streams,
            workers=workers,
        )
        self.optimizer.beta2, self.optimizer.max_norm = plan.beta2, plan.max_norm
        self.n_steps = self.feed.n_steps
        self.min_shard, self.max_shard = self.feed.shard_sizes
        # glibc hands freed memory back to the system once there is twice as much as the
        # largest block freed so far, and each step would then fault its arrays in anew.
        # Freeing one large, untouched block raises that threshold.
        np.empty(30_000_000, dtype=np.uint8)

    def order(self) -> Iterator[Positions]:
        """Go through the text in the batches that the context wants."""
        return self.feed.epoch(self.streams.order)

    def loss_gradient(
        self, rows: Positions, rng: Rng
    ) -> tuple[float, float, Gradients]:
        """Return the summed loss of these rows' predictions, their count, gradient."""
        normalizer, ngrams = self.network.normalizer, self.network.ngrams
        batch, hidden, backward = self.feed.forward(rows, rng)
        hidden, runs = ngrams.forward(self.text, batch.positions, hidden)
        log_z, used = normalizer.forward(batch.recent)
        result = self.output_loss(hidden, batch.targets, rng, log_partition=log_z)
        gradients = backward(result.d_hidden) + result.gradients
        gradients += ngrams.backward(runs, result.d_hidden)
        if self.learns_log_partition:
            gradients += normalizer.backward(used, result.d_log_partition)
        return result.loss, len(hidden), gradients

    def held_out_scores(self) -> Floats:
        """Return the exact log-likelihood of the fresh positions, if there are any."""
        positions = self.fresh if len(self.fresh) else self.held_out.positions()
        return self._evaluate(self.network.log_likelihood, self.new_text, positions)

    def held_out_score(self) -> float:
        """Return the mean of `held_out_scores`."""
        return float(self.held_out_scores().mean())

    def mean_log_partition(self) -> float:
        """Return the mean exact log Z of a sample of the training contexts."""
        rows = some_rows(self.n_samples, _CALIBRATION_CONTEXTS, self.streams.partition)
        positions = self.training.positions(rows)
        log_z = self._evaluate(self.network.log_partition, self.text, positions)
        return float(log_z.mean())

    def _evaluate(
        self,
        function: Callable[[Batch, Floats], Floats],
        text: Text,
        positions: Positions,
    ) -> Floats:
        return self.network.evaluate(
            function, text, positions, self.workers, reach=_REACH
        )

    def _add_contexts(self) -> None:
        size, keys = self.network.context.context_size, []
        for rows in blocks(self.training.n_rows, 2**16):
            batch = self.text.batch(self.training.positions(rows), size)
            keys.append(np.unique(hash_rows(batch.recent)))
        self.network.normalizer.add_contexts(np.concatenate(keys))


def fit_mixture(mixture: Mixture, task: LanguageTask, max_runs: int) -> Mixture:
    """Add the text of a finished `task` to the counts, and choose the weights.

    Held-out text chooses the weights first, and is counted afterwards.
    """
    text, n_words = task.text, task.network.output.n_outcomes
    counts = mixture.counts.add(text, task.training, n_words, max_runs)
    if len(task.fresh):
        places = task.new_text.places(task.fresh)
        mixture = replace(mixture, counts=counts).weighed(
            places, task.held_out_scores()
        )
    if task.held_out.n_rows:
        counts = counts.add(text, task.held_out, n_words, max_runs)
    return replace(mixture, counts=counts)
