"""Training the network on a text."""

import numpy as np

from sknce._language.contexts import Positions, Text
from sknce._language.network import Network
from sknce._language.plan import Plan
from sknce._nn import Gradients, GradientTask, OutputLoss, RowGradient
from sknce._tables.statistics import hash_rows
from sknce._training import Streams, Workers, blocks

_HELD_OUT_RUNS = 20
_CALIBRATION_CONTEXTS = 2_000


class Split:
    """Holds out evenly spaced runs of positions.

    Runs, unlike whole documents, can be taken from any corpus; unlike single tokens,
    they do not leave their own sentences in the training text.
    """

    def __init__(self, n_positions: int, n_held_out: int) -> None:
        self.n_training = n_positions - n_held_out
        edges = np.arange(_HELD_OUT_RUNS + 1)
        #: Before each run, this many positions are trained on, and this many are not.
        self._trained = self.n_training * edges[1:] // _HELD_OUT_RUNS
        self._skipped = n_held_out * edges // _HELD_OUT_RUNS

    def training(self, rows: Positions) -> Positions:
        """Return the positions of the training rows with these numbers."""
        return rows + self._skipped[np.searchsorted(self._trained, rows, side="right")]

    def held_out(self) -> Positions:
        """Return all held-out positions."""
        shifts = np.repeat(self._trained, np.diff(self._skipped))
        return shifts + np.arange(len(shifts))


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
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.network, self.text, self.output_loss = network, text, output_loss
        self.dropout = plan.dropout
        self.split = Split(text.n_positions, plan.n_held_out)
        self.learns_log_partition = (
            output_loss.objective.learns_log_partition and normalizer != "fixed"
        )
        if self.learns_log_partition and normalizer == "per_context":
            self._add_contexts()
        super().__init__(
            [
                *network.output.parameters,
                *network.layers.parameters,
                *network.normalizer.parameters,
            ],
            n_samples=self.split.n_training,
            batch_size=plan.batch_size,
            alpha=plan.alpha,
            streams=Streams.from_seed(rng),
            workers=workers,
        )

    def loss_gradient(
        self, rows: Positions, rng: np.random.Generator
    ) -> tuple[float, float, Gradients]:
        """Return the summed loss of these training rows, their count and gradient."""
        network = self.network
        batch = network.batch(self.text, self.split.training(rows))
        hidden, tape = network.layers.forward(
            network.features(batch),
            rng,
            dropout=self.dropout,
            input_dropout=self.dropout,
        )
        log_z, used = network.normalizer.forward(
            batch.recent_words(network.context_size)
        )
        result = self.output_loss(hidden, batch.targets, rng, log_partition=log_z)
        gradients, d_features = network.layers.backward(
            tape, result.d_hidden, to_input=True
        )
        d_vectors = d_features.reshape(-1, hidden.shape[1])
        gradients.append(
            (network.output.weights, RowGradient(batch.contexts, d_vectors))
        )
        if self.learns_log_partition:
            gradients += network.normalizer.backward(used, result.d_log_partition)
        return result.loss, len(rows), gradients + result.gradients

    def held_out_score(self) -> float:
        """Return the exact mean log-likelihood of the held-out positions."""
        network = self.network
        scores = network.evaluate(
            network.log_likelihood, self.text, self.split.held_out(), self.workers
        )
        return float(scores.mean())

    def mean_log_partition(self) -> float:
        """Return the mean exact log Z of a sample of the training contexts."""
        n, network = self.n_samples, self.network
        rows = self.streams.partition.choice(
            n, min(n, _CALIBRATION_CONTEXTS), replace=False
        )
        values = network.evaluate(
            lambda _, hidden: network.output.log_partition(hidden),
            self.text,
            self.split.training(rows),
            self.workers,
        )
        return float(values.mean())

    def _add_contexts(self) -> None:
        network, keys = self.network, []
        for rows in blocks(self.split.n_training, 2**16):
            positions = self.split.training(np.arange(rows.start, rows.stop))
            words = network.batch(self.text, positions).recent_words(
                network.context_size
            )
            keys.append(np.unique(hash_rows(words)))
        network.normalizer.add_contexts(np.concatenate(keys))
