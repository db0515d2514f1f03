"""An LSTM layer over sequences of different lengths."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sknce._kernels import recurrent
from sknce._nn.parameters import Gradients, Parameter
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng

_N_GATES = 4  # Input, forget, candidate and output, in that order.


class Packing:
    """The order of rows in which sequences advance together, without padding.

    All first items come first, then all second items, and so on. The `lengths` must be
    positive, and sorted from the longest down.
    """

    def __init__(self, lengths: NDArray[np.int64]) -> None:
        self.lengths = lengths
        steps = np.arange(lengths[0])
        #: How many sequences have an item at each step.
        self.sizes = np.searchsorted(-lengths, -steps).astype(np.int64)
        first_rows = np.cumsum(self.sizes) - self.sizes
        #: For each row, its place in its sequence, and which sequence that is.
        self.step = np.repeat(steps, self.sizes)
        self.sequence = np.arange(len(self.step)) - first_rows[self.step]
        #: The row of each sequence's last item.
        self.last = first_rows[lengths - 1] + np.arange(len(lengths))


class Memory(NamedTuple):
    """How much a new layer is inclined to remember."""

    #: The slowest cell starts out keeping its content for about this many steps. The
    #: slower a cell is, the less it lets in (Tallec and Ollivier 2018).
    span: float
    #: Multiplies the weight decay of the gates.
    decay: float


SHORT_MEMORY = Memory(np.e, 1.0)


class LSTMTape(NamedTuple):
    """A forward pass. `outputs` and `cells` begin with the starting states."""

    packing: Packing
    gates: Floats
    outputs: Floats
    cells: Floats


class LSTMLayer(Stored):
    """The LSTM of Hochreiter and Schmidhuber (1997), with a forget gate.

    The caller multiplies the inputs by `input_weights`, so that an input that occurs in
    many rows needs only one product. A state is the output and the cell, side by side.
    """

    _schema = Schema(
        "LSTMLayer",
        input_weights=Parameter.field("n_inputs n_gates"),
        state_weights=Parameter.field("width n_gates"),
        bias=Parameter.field("n_gates"),
    )

    def __init__(
        self, n_inputs: int, width: int, rng: Rng, memory: Memory = SHORT_MEMORY
    ) -> None:
        self.input_weights = Parameter.uniform((n_inputs, _N_GATES * width), width, rng)
        self.state_weights = Parameter.uniform((width, _N_GATES * width), width, rng)
        self.input_weights.decay = self.state_weights.decay = memory.decay
        self.bias = Parameter(np.zeros(_N_GATES * width), decay=0)
        keeping = np.log(np.linspace(np.e, memory.span, width))
        self.bias.value[: 2 * width] = np.append(1 - keeping, keeping)

    @property
    def width(self) -> int:
        """The number of cells."""
        return len(self.state_weights.value)

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return [self.input_weights, self.state_weights, self.bias]

    def strips(self) -> Floats:
        """Return the copy of `state_weights` that `forward` reads."""
        return recurrent.to_strips(self.state_weights.value)

    def forward(
        self, products: Floats, packing: Packing, state: Floats, strips: Floats
    ) -> tuple[Floats, Floats, LSTMTape]:
        """Return each row's output, each sequence's last state, and a tape.

        `products` holds each row's input times `input_weights`, and is overwritten.
        """
        n, width = len(packing.lengths), self.width
        if products.shape != (len(packing.step), _N_GATES * width):
            raise ValueError(f"Products {products.shape} do not fit the layer.")
        outputs, cells = np.empty((2, n + len(products), width), dtype=np.float32)
        outputs[:n], cells[:n] = state[:, :width], state[:, width:]
        bias = self.bias.value
        recurrent.forward(packing.sizes, products, cells, outputs, bias, strips)
        state = np.hstack([outputs[n + packing.last], cells[n + packing.last]])
        return outputs[n:], state, LSTMTape(packing, products, outputs, cells)

    def backward(self, tape: LSTMTape, d_outputs: Floats) -> tuple[Gradients, Floats]:
        """Return the gradients of `state_weights` and `bias`, and that by `products`.

        The tape and `d_outputs` are overwritten. The starting state gets no gradient.
        """
        packing, gates, outputs, cells = tape
        transposed = recurrent.to_strips(self.state_weights.value.T)
        recurrent.backward(packing.sizes, gates, cells, d_outputs, transposed)
        # A row's previous output lies one step's rows before its own.
        n = len(packing.lengths)
        back = np.append(n, packing.sizes)[packing.step]
        previous = outputs[n + np.arange(len(gates)) - back]
        d_bias = np.ones(len(gates), dtype=np.float32) @ gates
        return [(self.state_weights, previous.T @ gates), (self.bias, d_bias)], gates

    def _check_state(self, check: fields.Check) -> None:
        check.shape("bias", (_N_GATES * self.width,), "n_gates")
