"""The encoder's models, which score a pair by the cosine of two vectors."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sknce._contrastive.passes import Backward, Pass, predicting
from sknce._nn import MLP, Gradients, Parameter
from sknce._tables.scaling import ColumnScaler
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng, Table


class Contrasts(NamedTuple):
    """Several rankings of one batch: in each, query i should prefer key i."""

    #: Both of shape (n_rankings, n_pairs, width). A score is their dot product.
    queries: Floats
    keys: Floats
    #: Turns the gradients by the queries and the keys into the parameters' gradients.
    backward: Callable[[Floats, Floats], Gradients]


class Critic(Protocol):
    """A model that scores pairs."""

    #: The log of a factor on all scores: minus the log of the temperature.
    log_scale: Parameter

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained, except `log_scale`."""

    def contrast(self, left: Table, right: Table, run: Pass) -> Contrasts:
        """Return the rankings for the two sides of a batch of pairs."""


class TowerCritic(Stored):
    """A tower for each side, or one for both. Each side ranks the other."""

    _schema = Schema(
        "TowerCritic",
        towers=fields.list_of(fields.part(MLP, n_outputs="width")),
        log_scale=Parameter.field("1"),
    )

    def __init__(
        self,
        scalers: Sequence[ColumnScaler],
        widths: Sequence[int],
        rng: Rng,
    ) -> None:
        self.towers = [_tower(scaler, widths, rng) for scaler in scalers]
        self.log_scale = _first_log_scale(widths[-1])

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained, except `log_scale`."""
        return [each for tower in self.towers for each in tower.parameters]

    def encode_left(self, rows: Table) -> Floats:
        """Return a unit vector for each scaled row of X."""
        return _unit(self.towers[0].predict(rows))[0]

    def encode_right(self, rows: Table) -> Floats:
        """Return a unit vector for each scaled row of y."""
        return _unit(self.towers[-1].predict(rows))[0]

    def contrast(self, left: Table, right: Table, run: Pass) -> Contrasts:
        """Return the two rankings of the symmetric loss (Radford et al. 2021)."""
        first, back_first = run(self.towers[0], left)
        second, back_second = run(self.towers[-1], right)
        vectors, back_unit = _unit(np.stack([first, second]))

        def backward(d_queries: Floats, d_keys: Floats) -> Gradients:
            gradients: Gradients = []
            d_first, d_second = back_unit(d_queries + d_keys[::-1])
            back_first(d_first, gradients)
            back_second(d_second, gradients)
            return gradients

        return Contrasts(vectors, vectors[::-1], backward)


class FutureCritic(Stored):
    """Contrastive predictive coding (van den Oord et al. 2018), over a window.

    One tower encodes every row. A summary of the window's codes is the prediction of
    the next row's code, and a linear map of the summary that of each later row.
    """

    _schema = Schema(
        "FutureCritic",
        context_size=fields.count(),
        tower=fields.part(MLP, n_outputs="width"),
        summary=MLP.field(n_inputs="n_inputs", n_outputs="width"),
        heads=fields.list_of(MLP.field(n_inputs="width", n_outputs="width")),
        log_scale=Parameter.field("1"),
    )

    def __init__(
        self,
        scaler: ColumnScaler,
        widths: Sequence[int],
        context_size: int,
        horizon: int,
        rng: Rng,
    ) -> None:
        width = widths[-1]
        self.context_size = context_size
        self.tower = _tower(scaler, widths, rng)
        self.summary = MLP((context_size * width, width), rng)
        self.heads = [MLP((width, width), rng) for _ in range(horizon - 1)]
        # Start by predicting that the next codes equal the recent ones. From a random
        # start, training collapses all rows to one vector and then stalls.
        recency = np.arange(1, context_size + 1) / math.comb(context_size + 1, 2)
        self.summary.weights[0].value[:] = np.kron(recency[:, None], np.eye(width))
        for head in self.heads:
            head.weights[0].value[:] = np.eye(width)
        self.log_scale = _first_log_scale(width)

    @property
    def towers(self) -> list[MLP]:
        """The networks that read rows."""
        return [self.tower]

    @property
    def horizon(self) -> int:
        """The number of rows predicted."""
        return len(self.heads) + 1

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained, except `log_scale`."""
        networks = [self.tower, self.summary, *self.heads]
        return [each for network in networks for each in network.parameters]

    def encode_left(self, rows: Table) -> Floats:
        """Return a unit vector for each run of `context_size` scaled rows."""
        return _unit(self._summarize(rows, predicting)[0])[0]

    def encode_right(self, rows: Table) -> Floats:
        """Return a unit vector for each scaled row."""
        return _unit(self.tower.predict(rows))[0]

    def contrast(self, left: Table, right: Table, run: Pass) -> Contrasts:
        """Return a ranking of future rows for each step ahead."""
        summary, back_summary = self._summarize(left, run)
        later = [run(head, summary, inner=True) for head in self.heads]
        queries, back_queries = _unit(np.stack([summary, *(each for each, _ in later)]))
        codes, back_codes = run(self.tower, right)
        keys, back_keys = _unit(codes.reshape(queries.shape))

        def backward(d_queries: Floats, d_keys: Floats) -> Gradients:
            gradients: Gradients = []
            d_summary, *d_later = back_queries(d_queries)
            for (_, back_head), d_head in zip(later, d_later, strict=True):
                d_summary += back_head(d_head, gradients)
            back_summary(d_summary, gradients)
            back_codes(back_keys(d_keys).reshape(codes.shape), gradients)
            return gradients

        return Contrasts(queries, keys, backward)

    def _summarize(self, rows: Table, run: Pass) -> tuple[Floats, Backward]:
        codes, back_codes = run(self.tower, rows)
        windows = codes.reshape(len(codes) // self.context_size, -1)
        summary, back_summary = run(self.summary, windows, inner=True)

        def backward(d_summary: Floats, gradients: Gradients) -> Floats:
            d_windows = back_summary(d_summary, gradients)
            return back_codes(d_windows.reshape(codes.shape), gradients)

        return summary, backward

    def _check_state(self, check: fields.Check) -> None:
        check.shape("summary", (self.context_size * check.sizes["width"],), "n_inputs")


def _tower(scaler: ColumnScaler, widths: Sequence[int], rng: Rng) -> MLP:
    tower = MLP(
        (scaler.width, *widths),
        rng,
        sparse_input=scaler.sparse_input,
        activation="silu",
    )
    # Without biases, a row of zeros would get no direction, and a row would get nearly
    # the same unit vector as its multiples.
    for bias in tower.biases:
        bias.value += rng.uniform(-0.1, 0.1, bias.value.shape)
    return tower


def _first_log_scale(width: int) -> Parameter:
    """Start at the temperature that gives random unit vectors scores of variance 1."""
    return Parameter([math.log(width) / 2], decay=0)


def _unit(vectors: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Return vectors of length one along the last axis, and their backward pass."""
    length = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    length[length == 0] = 1
    unit = vectors / length

    def backward(d_unit: Floats) -> Floats:
        along = np.einsum("...i,...i->...", d_unit, unit)[..., None]
        return (d_unit - along * unit) / length

    return unit, backward
