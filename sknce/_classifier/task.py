"""One step of training the classifier."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sknce._classifier.network import ClassifierNetwork
from sknce._nn import Gradients, GradientTask, OutputLoss


class Examples(NamedTuple):
    """Rows with the indices of their classes, and their weights."""

    X: Any
    targets: NDArray[np.int32]
    weights: NDArray[np.float64]

    def where(self, mask: NDArray[np.bool_]) -> Self:
        """Return the examples for which `mask` is true."""
        if mask.all():
            return self
        return type(self)(self.X[mask], self.targets[mask], self.weights[mask])

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """Hold out a share of the examples, but never the last of a class."""
        order = rng.permutation(len(self.targets))
        spare = np.delete(order, np.unique(self.targets[order], return_index=True)[1])
        if not spare.size:
            raise ValueError(
                "early_stopping has no row to hold out, since each class has only one. "
                "Use early_stopping=False."
            )
        held_out = np.zeros(len(order), dtype=bool)
        held_out[rng.permutation(spare)[: math.ceil(fraction * len(order))]] = True
        return self.where(~held_out), self.where(held_out)


class ClassifierTask(GradientTask):
    """Sets each row's class against noise classes."""

    def __init__(
        self,
        network: ClassifierNetwork,
        loss: OutputLoss,
        examples: Examples,
        *,
        dropout: float,
        **options: Any,
    ) -> None:
        super().__init__(network.parameters, n_samples=len(examples.targets), **options)
        self.network, self.loss, self.dropout = network, loss, dropout
        self.inputs = network.inputs(examples.X, np.float32)
        self.targets = examples.targets
        self.weights = examples.weights / examples.weights.mean()

    def loss_gradient(
        self, rows: NDArray[np.int64], rng: np.random.Generator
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
        # Dividing by a batch's own weight would favour the light rows.
        return result.loss, int(np.count_nonzero(weights)), gradients
