"""The classifier's model: scaled columns, dense layers, and a vector for each class."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from sknce._nn import MLP, Parameter, SampledOutput
from sknce._tables.scaling import ColumnScaler
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng, Table

_ROWS_AT_ONCE = 512
_ROW_SIZE = 2.0


class ClassifierNetwork(Stored):
    """Scores ``s(class, x) = weights[class] . body(x) + bias[class]``."""

    _schema = Schema(
        "ClassifierNetwork",
        scaler=fields.part(ColumnScaler, d="d"),
        input_size=fields.NUMBER,
        body=fields.part(MLP, n_outputs="width"),
        output=fields.part(
            SampledOutput, n_outcomes="n_outcomes", n_components="width"
        ),
        log_partition=Parameter.field("1"),
    )

    def __init__(
        self,
        scaler: ColumnScaler,
        widths: Sequence[int],
        counts: NDArray[np.float64],
        rng: Rng,
    ) -> None:
        self.scaler, self.input_size = scaler, _ROW_SIZE
        self.body = MLP(
            (scaler.width, *widths),
            rng,
            sparse_input=scaler.sparse_input,
            output_scale=0.3,
        )
        self.output = SampledOutput(counts, widths[-1], rng, scale=0.05)
        self.log_partition = Parameter([0.0], decay=0)

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return [*self.body.parameters, *self.output.parameters, self.log_partition]

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of outputs of each dense layer."""
        return tuple(len(bias.value) for bias in self.body.biases)

    @property
    def n_steps(self) -> int:
        """The number of steps taken so far."""
        return self.log_partition.n_steps

    def observe(self, X: Table) -> None:
        """Let the scaling follow more rows, and give weights to any new columns."""
        self.scaler.update(X)
        first = self.body.weights[0]
        if n_new := self.scaler.width - len(first.value):
            first.append(np.zeros((n_new, first.value.shape[1])))

    def inputs(self, X: Table, dtype: type) -> Table:
        """Return what the first layer reads."""
        scaled = self.scaler.transform(X, dtype)
        # Adam moves all weights equally fast, so the scores of a long row would change
        # faster than those of a short one. Rows are brought to one typical length.
        scaled *= (self.input_size / max(self.scaler.row_size, 1)) ** 0.5
        return scaled

    def map_hidden(
        self, function: Callable[[Floats, slice], object], X: Table, workers: Workers
    ) -> None:
        """Call `function` on the float64 hidden vectors of each block of rows."""

        def work(rows: slice) -> None:
            function(self.body.predict(self.inputs(X[rows], np.float64)), rows)

        workers.map(work, blocks(X.shape[0], _ROWS_AT_ONCE))

    def log_likelihoods(
        self, X: Table, targets: NDArray[np.int32], workers: Workers
    ) -> NDArray[np.float64]:
        """Return the normalized log-probability of each row's target."""
        result = np.empty(len(targets))

        def fill(hidden: Floats, rows: slice) -> None:
            result[rows] = self.output.log_likelihood(hidden, targets[rows])

        self.map_hidden(fill, X, workers)
        return result

    def _check_state(self, check: fields.Check) -> None:
        self.scaler.check_feeds(check, "body", self.body.input_form)
