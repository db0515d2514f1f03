"""The optimizer."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from sknce._kernels import adamw
from sknce._nn.parameters import Gradients, Parameter, RowGradient
from sknce._training import Workers
from sknce._utils.typing import Floats

_BETA1 = 0.9
_EPSILON = 1e-8
# With fewer values than this in a step, waking the threads costs more than it saves.
_WORTH_THREADS = 100_000


class AdamW:
    """Adam with decoupled weight decay `alpha` (Loshchilov and Hutter 2019).

    A step touches only those rows of a table that have a gradient, yet follows the
    dense method closely. A row catches up on the decay it has missed when it is next
    touched, or at `settle`. A table keeps no momentum: a row moves at once as far as
    momentum would have carried it over the following steps.

    If the gradient of the dense parameters is longer than `max_norm`, the whole
    gradient is scaled down to make it that long (Pascanu et al. 2013).
    """

    def __init__(
        self,
        parameters: Sequence[Parameter],
        alpha: float,
        workers: Workers,
        *,
        beta2: float = 0.999,
        max_norm: float | None = None,
    ) -> None:
        self.parameters = list(parameters)
        self.alpha = alpha
        self.beta2 = beta2
        self.max_norm = max_norm
        self.workers = workers
        self._tables = {
            parameter: _Table(parameter, workers.n_threads)
            for parameter in parameters
            if parameter.is_table
        }

    def step(self, gradients: Gradients, learning_rate: float, scale: float) -> None:
        """Move the parameters against `scale` times the sum of `gradients`."""
        dense: dict[Parameter, list[Floats]] = {}
        by_row: dict[Parameter, list[RowGradient]] = {}
        size = 0
        for parameter, term in gradients:
            if isinstance(term, RowGradient):
                by_row.setdefault(parameter, []).append(term)
                size += term.values.size
            else:
                dense.setdefault(parameter, []).append(term)
                size += term.size
        if self.max_norm is not None:
            scale /= max(1, scale * _norm(dense.values()) / self.max_norm)
        steps = {x: self._advance(x, learning_rate, scale) for x in [*dense, *by_row]}
        n_parts = self.workers.n_threads if size > _WORTH_THREADS else 1

        def update(part: int) -> None:
            for each, terms in dense.items():
                _update_dense(each, terms, steps[each], part, n_parts)
            for each, rows in by_row.items():
                self._tables[each].update(rows, steps[each], part, n_parts)

        self.workers.map(update, range(n_parts))

    def settle(self) -> None:
        """Apply the decay that rows of tables have missed."""
        for table in self._tables.values():
            table.settle()

    def _advance(
        self, parameter: Parameter, learning_rate: float, scale: float
    ) -> dict[str, float]:
        parameter.n_steps += 1
        log_keep = -learning_rate * self.alpha * parameter.decay
        correction = math.sqrt(1 - self.beta2**parameter.n_steps)
        rate = learning_rate * correction
        if parameter.is_table:
            self._tables[parameter].clock += (math.log(self.beta2), log_keep)
        else:
            rate /= 1 - _BETA1**parameter.n_steps
        return {
            "scale": scale,
            "rate": rate,
            "beta1": _BETA1,
            "beta2": self.beta2,
            "keep_square": self.beta2,
            "keep_value": math.exp(log_keep),
            "epsilon": _EPSILON * correction,
        }


def _norm(terms: Iterable[list[Floats]]) -> float:
    """Add each dense parameter's terms into its first; return the sums' length."""
    total = 0.0
    for parts in terms:
        while len(parts) > 1:
            parts[0] += parts.pop()
        total += float(np.vdot(parts[0], parts[0]))
    return math.sqrt(total)


def _update_dense(
    parameter: Parameter,
    terms: list[Floats],
    step: dict[str, float],
    part: int,
    n_parts: int,
) -> None:
    size = parameter.value.size
    share = slice(size * part // n_parts, size * (part + 1) // n_parts)
    gradient = terms[0].reshape(size)[share].astype(np.float32, copy=len(terms) > 1)
    for term in terms[1:]:
        gradient += term.reshape(size)[share]
    assert parameter.mean is not None
    arrays = parameter.value, parameter.mean, parameter.square
    value, mean, square = (array.reshape(size)[share] for array in arrays)
    adamw.update(value, mean, square, np.ascontiguousarray(gradient), step)


class _Table:
    """The bookkeeping that lets a step skip rows of one parameter."""

    def __init__(self, parameter: Parameter, n_threads: int) -> None:
        n_rows = len(parameter.value)
        self.parameter = parameter
        #: The logs of all decay so far: of the squares, and of the values.
        self.clock = np.zeros(2)
        #: The clock when each row was last brought up to date.
        self.settled = np.zeros((n_rows, 2))
        self.slots = np.full(n_rows + n_threads, -1, dtype=np.int32)

    def update(
        self, terms: list[RowGradient], step: dict[str, float], part: int, n_parts: int
    ) -> None:
        value, square = self.parameter.value, self.parameter.square
        n_rows = -(-len(value) // n_parts)
        capacity = min(n_rows, sum(len(term.rows.indices) for term in terms))
        sums = adamw.RowSums(
            part,
            n_parts,
            self.slots[part * n_rows : (part + 1) * n_rows],
            np.empty(capacity, dtype=np.int32),
            np.empty((capacity, value.shape[1]), dtype=np.float32),
        )
        for rows, values in terms:
            if values.shape != (len(rows.indptr) - 1, value.shape[1]):
                raise ValueError(f"Gradient rows {values.shape} do not fit the table.")
            sums.add(*rows, values)
        sums.apply(value, square, self.settled, self.clock, step)

    def settle(self) -> None:
        keep = np.exp(self.clock - self.settled).astype(np.float32)
        self.parameter.square *= keep[:, :1]
        self.parameter.value *= keep[:, 1:]
        self.settled[:] = self.clock
