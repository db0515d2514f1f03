"""The model behind `mutual_information`, which can fit any log density ratio."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sknce._contrastive.critics import Contrasts
from sknce._contrastive.passes import Backward, Pass
from sknce._nn import MLP, Gradients, Parameter
from sknce._tables.scaling import ColumnScaler
from sknce._utils.typing import Floats, Rng, Table


class RatioCritic:
    """Scores ``u(x) . v(y) + a(x) + b(y)``, with vectors of any length.

    A cosine is bounded, and has no term for one side alone; a log density ratio needs
    both. Here `a` is a free output plus a weighted sum of the squares of `u`, and `u`
    is a linear map plus a network. So the linear part alone is exact for Gaussian data,
    and the network need only learn the rest. The same goes for `b` and `v`.
    """

    def __init__(
        self,
        scalers: Sequence[ColumnScaler],
        widths: Sequence[int],
        rng: Rng,
    ) -> None:
        self.sides = [_Side(scaler, widths, rng) for scaler in scalers]
        self.log_scale = Parameter([0.0], decay=0)

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained, except `log_scale`."""
        return [each for side in self.sides for each in side.parameters]

    def contrast(self, left: Table, right: Table, run: Pass) -> Contrasts:
        """Return the ranking of y's given x, and that of x's given y."""
        first, back_first = self.sides[0](left, run)
        second, back_second = self.sides[1](right, run)
        # A query's own term adds the same to all its candidates, so it can be dropped.
        # The 1 in its place makes the dot product add the key's own term.
        queries, keys = np.stack([first, second]), np.stack([second, first])
        queries[..., -1] = 1

        def backward(d_queries: Floats, d_keys: Floats) -> Gradients:
            gradients: Gradients = []
            d_queries[..., -1] = 0
            back_first(d_queries[0] + d_keys[1], gradients)
            back_second(d_queries[1] + d_keys[0], gradients)
            return gradients

        return Contrasts(queries, keys, backward)


class _Side:
    """Maps a row to its vector, followed by its own term of the score."""

    def __init__(self, scaler: ColumnScaler, widths: Sequence[int], rng: Rng) -> None:
        *hidden, width = widths
        make = partial(MLP, rng=rng, sparse_input=scaler.sparse_input, output_scale=0.3)
        self.networks = [make((scaler.width, width + 1))]
        if hidden:
            network = make((scaler.width, *hidden, width + 1))
            # Random biases spread the ReLUs' bends over the range of the data.
            network.biases[0].value += rng.uniform(-0.5, 0.5, hidden[0])
            self.networks.append(network)
        self.curvature = Parameter(np.full(width, -0.5), decay=0)

    @property
    def parameters(self) -> list[Parameter]:
        weights = [each for network in self.networks for each in network.parameters]
        return [*weights, self.curvature]

    def __call__(self, rows: Table, run: Pass) -> tuple[Floats, Backward]:
        parts, ways_back = zip(
            *(run(each, rows) for each in self.networks), strict=True
        )
        output = np.add.reduce(parts)
        vectors = output[:, :-1]
        squares = vectors * vectors
        output[:, -1] += squares @ self.curvature.value

        def backward(d_output: Floats, gradients: Gradients) -> Floats:
            d_term = d_output[:, -1]
            gradients.append((self.curvature, d_term @ squares))
            d_output[:, :-1] += vectors * np.outer(d_term, 2 * self.curvature.value)
            for back in ways_back:
                back(d_output, gradients)
            return d_output

        return output, backward
