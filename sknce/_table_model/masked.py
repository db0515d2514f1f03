"""A residual network in which each output sees only the inputs that come before it."""

from typing import NamedTuple

import numpy as np

from sknce._kernels import layers
from sknce._nn.parameters import Gradients, Parameter
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Rng


class Ranks(NamedTuple):
    """The places of the inputs and of the outputs in an order."""

    inputs: Indices
    outputs: Indices
    #: This many of the first outputs also have direct linear links from the inputs.
    n_linked: int


class Tape(NamedTuple):
    """What a forward pass leaves for the backward pass."""

    inputs: Floats
    #: The result and the derivative of each activation.
    activations: list[tuple[Floats, Floats]]


class MaskedNetwork(Stored):
    """MADE (Germain et al. 2015) with residual blocks of two SiLU layers.

    Each hidden unit has a degree, and sees only the inputs of a lower rank and the
    units of no higher degree. An output sees the units whose degree is at most its
    rank. All other weights are zero. Arrays hold one observation in each column.
    """

    _schema = Schema(
        "MaskedNetwork",
        first=Parameter.field("n_units n_inputs"),
        hidden=Parameter.field("n_layers n_units n_units"),
        biases=Parameter.field("n_biases n_units"),
        last=Parameter.field("n_outputs n_units"),
        links=Parameter.field("n_linked n_inputs"),
        output_bias=Parameter.field("n_outputs"),
    )

    def __init__(
        self, ranks: Ranks, output_bias: Floats, n_units: int, n_blocks: int, rng: Rng
    ) -> None:
        """Start with outputs that equal `output_bias`, whatever the inputs."""
        n_inputs, n_layers = len(ranks.inputs), 2 * n_blocks
        self.first = Parameter(rng.uniform(-1, 1, (n_units, n_inputs)) / n_inputs**0.5)
        self.hidden = Parameter(
            rng.uniform(-1, 1, (n_layers, n_units, n_units)) / n_units**0.5
        )
        self.biases = Parameter(np.zeros((n_layers + 1, n_units)), decay=0)
        self.last = Parameter(np.zeros((len(output_bias), n_units)))
        self.links = Parameter(np.zeros((max(1, ranks.n_linked), n_inputs)))
        self.output_bias = Parameter(output_bias, decay=0)
        for parameter, mask in self.masks(ranks):
            parameter.value *= mask

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return list(self.to_state().values())

    def masks(self, ranks: Ranks) -> list[tuple[Parameter, Floats]]:
        """Return each matrix with the mask that training must reapply after a step."""
        n_units, last_rank = len(self.first.value), max(1, ranks.outputs.max())
        degrees = 1 + np.arange(n_units) * last_rank // n_units
        linked = ranks.outputs[: len(self.links.value), None]
        masks = [
            (self.first, degrees[:, None] > ranks.inputs),
            (self.hidden, degrees[:, None] >= degrees),
            (self.last, ranks.outputs[:, None] >= degrees),
            (self.links, linked > ranks.inputs),
        ]
        return [(parameter, mask.astype(np.float32)) for parameter, mask in masks]

    def forward(
        self, inputs: Floats, rng: Rng | None = None, dropout: float = 0.0
    ) -> tuple[Floats, Tape]:
        """Return the outputs for float32 inputs and, given `rng`, a full tape."""
        tape = Tape(inputs, [])

        def activate(values: Floats, bias: Floats, dropout: float = 0.0) -> Floats:
            values = values + bias[:, None]
            if rng is None:
                layers.activate(values, None, None, "silu")
            else:
                slopes, seed = np.empty_like(values), int(rng.integers(2**32))
                layers.activate(values, None, slopes, "silu", dropout, seed)
                tape.activations.append((values, slopes))
            return values

        stream, weights = self.first.value @ inputs, self.hidden.value
        biases = self.biases.value
        for i in range(0, len(weights), 2):
            inner = weights[i] @ activate(stream, biases[i])
            stream += weights[i + 1] @ activate(inner, biases[i + 1], dropout)
        outputs = self.last.value @ activate(stream, biases[-1])
        outputs += self.output_bias.value[:, None]
        if len(self.links.value) > 1:  # A single line is the stand-in for no links.
            outputs[: len(self.links.value)] += self.links.value @ inputs
        return outputs, tape

    def backward(self, tape: Tape, d_outputs: Floats) -> tuple[Gradients, Floats]:
        """Return the gradients of the parameters, not yet masked, and of the inputs."""
        weights = self.hidden.value
        d_weights, d_biases = np.empty_like(weights), np.empty_like(self.biases.value)
        ones = np.ones(d_outputs.shape[1], dtype=np.float32)

        def back(i: int, matrix: Floats, delta: Floats, d_matrix: Floats) -> Floats:
            values, slopes = tape.activations[i]
            np.matmul(delta, values.T, out=d_matrix)
            delta = matrix.T @ delta
            delta *= slopes
            d_biases[i] = delta @ ones
            return delta

        d_last = np.empty_like(self.last.value)
        d_stream = back(len(weights), self.last.value, d_outputs, d_last)
        for i in reversed(range(0, len(weights), 2)):
            d_inner = back(i + 1, weights[i + 1], d_stream, d_weights[i + 1])
            d_stream += back(i, weights[i], d_inner, d_weights[i])
        d_inputs = self.first.value.T @ d_stream
        d_linked = d_outputs[: len(self.links.value)]
        gradients: Gradients = [
            (self.first, d_stream @ tape.inputs.T),
            (self.hidden, d_weights),
            (self.biases, d_biases),
            (self.last, d_last),
            (self.output_bias, d_outputs @ ones),
        ]
        if len(d_linked) > 1:
            d_inputs += self.links.value.T @ d_linked
            gradients.append((self.links, d_linked @ tape.inputs.T))
        return gradients, d_inputs

    def _check_state(self, check: fields.Check) -> None:
        check.require(len(self.hidden.value) % 2 == 0, "hidden", "pairs of layers")
        check.shape("biases", (len(self.hidden.value) + 1,), "n_biases")
        is_part = check.sizes["n_linked"] <= check.sizes["n_outputs"]
        check.require(is_part, "links", "no more than the outputs")
