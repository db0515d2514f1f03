"""A stack of dense layers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sknce._kernels import layers
from sknce._nn.parameters import Gradients, Parameter, RowGradient, SparseRows
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Table


class Tape(NamedTuple):
    """What a forward pass leaves for the backward pass."""

    inputs: list[Floats | SparseRows]
    #: For each layer, the derivative of its input by the values it was made from.
    slopes: list[Floats | float | None]


class MLP(Stored):
    """Dense layers with an activation between them, and none after the last.

    Parameters
    ----------
    sizes : sequence of int
        The widths of the input, of each hidden layer and of the output.
    rng : Generator
        Draws the starting weights.
    activation : {"relu", "silu"}
        The activation of the hidden layers.
    sparse_input : float, optional
        If the input will be CSR matrices, about how many entries a row has. The first
        layer is then a table, and a step touches only the rows in use.
    output_scale : float
        Multiplies the last layer's starting weights.
    """

    _schema = Schema(
        "MLP",
        activation=fields.option("relu", "silu"),
        weights=fields.list_of(fields.part(Parameter)),
        biases=fields.list_of(fields.part(Parameter)),
    )

    def __init__(
        self,
        sizes: Sequence[int],
        rng: np.random.Generator,
        *,
        activation: str = "relu",
        sparse_input: float | None = None,
        output_scale: float = 1.0,
    ) -> None:
        self.activation = activation
        self.weights: list[Parameter] = []
        self.biases = [Parameter(np.zeros(size), decay=0) for size in sizes[1:]]
        for shape in pairwise(sizes):
            table = sparse_input is not None and not self.weights
            fan_in = max(1.0, sparse_input or 0) if table else shape[0]
            self.weights.append(Parameter.uniform(shape, fan_in, rng, table=table))
        self.weights[-1].value *= output_scale

    @staticmethod
    def n_bytes(sizes: Sequence[int], n_rows: int) -> int:
        """Return about the memory needed to train on batches of `n_rows`."""
        n_weights = sum(int(n_in) * int(n_out) for n_in, n_out in pairwise(sizes))
        return 4 * (4 * n_weights + 3 * n_rows * sum(map(int, sizes[1:])))

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return [*self.weights, *self.biases]

    @property
    def input_form(self) -> tuple[int, bool]:
        """The number of inputs, and whether they are sparse."""
        return len(self.weights[0].value), self.weights[0].is_table

    def predict(self, X: Table) -> Floats:
        """Return the outputs for dense or CSR input, in the precision of `X`."""
        values: Table = SparseRows.from_csr(X) if sparse.issparse(X) else X
        for depth in range(len(self.weights)):
            values, _ = self._layer(depth, values)
        return values

    def forward(
        self,
        X: Table,
        rng: np.random.Generator | None = None,
        *,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
    ) -> tuple[Floats, Tape]:
        """Return the outputs for float32 input, and a tape for `backward`.

        `input_dropout` overwrites `X`. Either kind of dropout needs `rng`.
        """
        if self.weights[0].is_table and not sparse.issparse(X):
            X = sparse.csr_matrix(X)
        elif sparse.issparse(X) and not self.weights[0].is_table:
            X = X.toarray()
        values: Table = SparseRows.from_csr(X) if sparse.issparse(X) else X
        slopes: Floats | float | None = None
        if input_dropout:
            entries = values.weights[None] if sparse.issparse(X) else values
            slopes = drop_out(entries, input_dropout, rng)
        tape = Tape([], [])
        for depth in range(len(self.weights)):
            tape.inputs.append(values)
            tape.slopes.append(slopes)
            values, slopes = self._layer(depth, values, True, dropout, _seed(rng))
        return values, tape

    def backward(
        self, tape: Tape, d_output: Floats, *, to_input: bool = False
    ) -> tuple[Gradients, Floats]:
        """Return the parameters' gradients and, if `to_input`, a dense input's."""
        gradients: Gradients = []
        delta = np.ascontiguousarray(d_output, dtype=np.float32)
        ones = np.ones(len(delta), dtype=np.float32)
        for depth in reversed(range(len(self.weights))):
            weights, inputs = self.weights[depth], tape.inputs[depth]
            term = (
                RowGradient(inputs, delta)
                if isinstance(inputs, SparseRows)
                else inputs.T @ delta
            )
            gradients += [(weights, term), (self.biases[depth], ones @ delta)]
            if depth or to_input:
                delta = _product(delta, weights.value.T)
                if (slopes := tape.slopes[depth]) is not None:
                    delta *= slopes
        return gradients, delta

    def _layer(
        self,
        depth: int,
        inputs: Floats | SparseRows,
        training: bool = False,
        dropout: float = 0.0,
        seed: int = 0,
    ) -> tuple[Floats, Floats | None]:
        weights = self.weights[depth].value
        if isinstance(inputs, SparseRows):
            values = inputs.times(weights)
        else:
            values = inputs @ weights.astype(inputs.dtype, copy=False)
        bias = self.biases[depth].value.astype(values.dtype, copy=False)
        if depth == len(self.weights) - 1:
            layers.activate(values, bias, None, "identity")
            return values, None
        slopes = np.empty_like(values) if training else None
        layers.activate(values, bias, slopes, self.activation, dropout, seed)
        return values, slopes

    def _check_state(self, check: fields.Check) -> None:
        depth = len(self.weights)
        check.require(len(self.biases) == depth > 0, "biases", "as many as the layers")
        sizes = ["n_inputs", *(f"width_{i}" for i in range(1, depth)), "n_outputs"]
        for i, (matrix, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            check.shape("weights", matrix.value.shape, f"{sizes[i]} {sizes[i + 1]}")
            check.shape("biases", bias.value.shape, sizes[i + 1])
        is_dense = not any(each.is_table for each in self.parameters[1:])
        check.require(is_dense, "weights", "dense after the first")

    @staticmethod
    def field(**sizes: str) -> fields.Field:
        """Return the stored field for an MLP of dense input, as `fields.part` does."""

        def verify(check: fields.Check, name: str, network: MLP) -> None:
            check.part(name, network, MLP, **sizes)
            check.require(not network.weights[0].is_table, name, "dense")

        return fields.Field(verify)


def drop_out(
    values: Floats, rate: float, rng: np.random.Generator | None
) -> Floats | float:
    """Zero a share `rate` of `values` in place, and return each value's factor."""
    if not rate:
        return 1.0
    factors = np.empty_like(values)
    layers.activate(values, None, factors, "identity", rate, _seed(rng))
    return factors


def _product(a: Floats, b: Floats) -> Floats:
    # NumPy's matmul does not hand an inner size of one to BLAS, and is slow at it.
    return a * b if a.shape[1] == 1 else a @ b


def _seed(rng: np.random.Generator | None) -> int:
    return 0 if rng is None else int(rng.integers(2**32))
