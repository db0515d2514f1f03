"""Where a network's weights lie in one vector, and which inputs each of them sees.

The network is MADE (Germain et al. 2015) with residual blocks of two SiLU layers. Each
part has a rank as an input and a rank as an output, and each hidden unit has a degree.
A unit sees the inputs of a lower rank and the units of no higher degree. An output sees
the units whose degree is at most its rank. ``_kernels/table.h`` defines the tables.
"""

from typing import TYPE_CHECKING

import numpy as np

from sknce._kernels.table import N_NOISE_BUMPS, PADDING
from sknce._table_model.margin import UNCOPIABLE
from sknce._utils.typing import Floats, Indices, Mask

if TYPE_CHECKING:
    from sknce._table_model.network import TableNetwork

#: The numbers of the matrices. The hidden layers follow, and then those of each part.
FIRST, BIASES, FREQUENCIES, LOG_PARTITIONS, HIDDEN_LAYERS = range(5)
EMBEDDING, LAST, LINKS, OUTPUT_BIAS = range(4)

_PART = "cell body first_input n_slots n_levels n_values n_copies n_bumps n_units flags"
# Direct links from the inputs would cost too much for more heaps than these.
_MOST_LINKED_HEAPS = 32


class Wiring:
    """The tables that the kernel needs, which follow from a network's fields."""

    def __init__(self, network: "TableNetwork") -> None:
        self.n_units, self.n_layers = network.n_units, network.n_layers
        self.is_two_way, self.is_tied = network.is_two_way, network.is_tied
        margins = [network.parts.margins[part] for part in network.order]
        inward, outward = network.ranks
        self.parts = parts = np.zeros(len(margins), [(x, "i8") for x in _PART.split()])
        has_body = np.array([margin.has_body for margin in margins])
        self.n_bodies, n_waves = int(has_body.sum()), len(network.amplitudes)
        copies = [network.parts.copies.get(part, []) for part in network.order]
        parts["n_copies"] = list(map(len, copies)) * (outward >= 0)
        widths = has_body * (2 + 2 * n_waves) + network.n_slots + parts["n_copies"]
        self.n_inputs = int(widths.sum())
        self.edges = np.array([margin.warped_edges for margin in margins])
        degrees = 1 + np.arange(self.n_units) * max(1, outward.max()) // self.n_units
        input_ranks = np.repeat(inward, widths)

        parts["cell"], parts["n_slots"] = network.order, network.n_slots
        parts["body"] = np.where(has_body, np.cumsum(has_body) - 1, -1)
        parts["first_input"] = np.cumsum(widths) - widths
        parts["n_levels"] = [margin.n_levels for margin in margins]
        parts["n_values"] = [margin.n_values for margin in margins] * (outward >= 0)
        parts["n_bumps"] = network.n_bumps * has_body * (outward >= 0)
        parts["n_units"] = np.searchsorted(
            degrees, np.maximum.accumulate(outward), "right"
        )
        rank_of = dict(zip(network.order.tolist(), inward, strict=True))
        for part, rank, own in zip(parts, outward, copies, strict=True):
            for number, (source, _) in enumerate(own):
                is_later = rank_of.get(source, rank) >= rank
                part["flags"] |= (UNCOPIABLE << number) * is_later
        n_single = parts["n_values"] + parts["n_copies"]
        self.n_outputs = int(n_single.max()) + 3 * max(network.n_bumps, N_NOISE_BUMPS)

        self.n_weights, self._n_counts = 0, self.n_bodies
        self._counts: list[Indices] = [np.arange(self.n_bodies)]
        self._matrices: list[tuple[int, ...]] = []
        self._add(np.searchsorted(input_ranks, degrees), decay=1, shrink=2)
        self._add(np.full(self.n_layers + 1, self.n_units))
        self._add(np.array([self.n_bodies * n_waves]))
        self._add(np.array([len(parts)]))
        for _ in range(self.n_layers):
            self._add(np.searchsorted(degrees, degrees, "right"), decay=1)
        for part, n, rank in zip(parts, n_single, outward, strict=True):
            n_outputs = n + 3 * part["n_bumps"]
            n_linked = (
                0 if part["n_bumps"] and part["n_values"] > _MOST_LINKED_HEAPS else n
            )
            self._add(np.array([part["n_levels"] * part["n_slots"]]), decay=1)
            self._add(np.full(n_outputs, part["n_units"]), decay=1, shrink=2)
            self._add(
                np.full(n_linked, input_ranks.searchsorted(rank)), decay=1, shrink=1
            )
            self._add(np.array([n_outputs]))
        self.matrices = np.array(self._matrices)
        self.counts = np.concatenate(self._counts)

    def _add(self, counts: Indices, decay: int = 0, shrink: int = 0) -> None:
        stride = -(-int(counts[-1]) // PADDING) * PADDING if len(counts) else 0
        row = self.n_weights, len(counts), stride, self._n_counts, decay, shrink
        self._matrices.append(row)
        self._counts.append(counts)
        self.n_weights += len(counts) * stride
        self._n_counts += len(counts)

    def number(self, kind: int, place: int) -> int:
        """Return the number of a matrix of the part at some place in the order."""
        return HIDDEN_LAYERS + self.n_layers + 4 * place + kind

    def view(self, weights: Floats, number: int) -> tuple[Floats, Mask]:
        """Return a matrix within `weights`, and which of its entries are in use."""
        start, n_rows, stride, first, *_ = self.matrices[number]
        counts = self.counts[first : first + n_rows]
        width = counts.max(initial=0)
        matrix = weights[start : start + n_rows * stride].reshape(n_rows, stride)
        return matrix[:, :width], np.arange(width) < counts[:, None]

    def put(self, weights: Floats, number: int, values: Floats) -> None:
        """Set the entries in use of a matrix, from `values` of at least its size."""
        matrix, is_used = self.view(weights, number)
        matrix[:] = np.atleast_2d(values)[: len(matrix), : matrix.shape[1]] * is_used
