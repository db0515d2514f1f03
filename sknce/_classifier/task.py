"""One step of training the classifier."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sknce._classifier.network import ClassifierNetwork
from sknce._nn import Gradients, GradientTask, OutputLoss
from sknce._training import Streams, Workers, group_examples, hold_out
from sknce._utils.typing import Mask, Rng, Table


class Examples(NamedTuple):
    """Rows with the indices of their classes, and their weights."""

    X: Table
    targets: NDArray[np.int32]
    weights: NDArray[np.float64]

    def where(self, mask: Mask) -> Self:
        """Return the examples for which `mask` is true."""
        if mask.all():
            return self
        return type(self)(self.X[mask], self.targets[mask], self.weights[mask])

    def hold_out(self, count: int, rng: Rng) -> Mask:
        """Mark about `count` examples, or fewer, so that each class keeps one."""
        n = len(self.targets)
        turns = np.argsort(rng.permutation(n))
        # Each class keeps the rows that it has in one group. If each class lies within
        # one group, as one row and its copies do, the groups must be broken up.
        for groups in group_examples(self.X, self.targets[:, None]), np.arange(n):
            kept = np.full(self.targets.max() + 1, n)
            np.minimum.at(kept, self.targets, turns[groups])
            if (is_spare := turns[groups] > kept[self.targets]).any():
                break
        if is_spare.any():
            spare_groups = np.unique(groups[is_spare], return_inverse=True)[1]
            is_spare[is_spare.copy()] = hold_out(spare_groups, count, rng)
        return is_spare


class ClassifierTask(GradientTask):
    """Sets each row's class against noise classes."""

    def __init__(
        self,
        network: ClassifierNetwork,
        loss: OutputLoss,
        examples: Examples,
        *,
        dropout: float,
        batch_size: int,
        alpha: float,
        streams: Streams,
        workers: Workers,
    ) -> None:
        super().__init__(
            network.parameters,
            n_samples=len(examples.targets),
            batch_size=batch_size,
            alpha=alpha,
            streams=streams,
            workers=workers,
        )
        self.network, self.loss, self.dropout = network, loss, dropout
        self.inputs = network.inputs(examples.X, np.float32)
        self.targets = examples.targets
        self.weights = examples.weights / examples.weights.mean()

    def loss_gradient(
        self, rows: NDArray[np.int64], rng: Rng
    ) -> tuple[float, float, Gradients]:
        """Return the summed loss of `rows`, their number, and its gradient."""
        body, log_partition = self.network.body, self.network.log_partition
        hidden, tape = body.forward(self.inputs[rows], rng, dropout=self.dropout)
        weights = self.weights[rows]
        result = self.loss(
            hidden,
            self.targets[rows],
            rng,
            log_partition=log_partition.value[0],
            sample_weight=weights,
        )
        gradients = result.gradients + body.backward(tape, result.d_hidden)[0]
        gradients.append((log_partition, result.d_log_partition.sum(keepdims=True)))
        # The step divides by the count. Dividing by the batch's total weight would give
        # a batch of light rows as large a step as a batch of heavy ones.
        return result.loss, int(np.count_nonzero(weights)), gradients
