"""Feeding a text to a recurrent network, with its state carried from batch to batch."""

from collections.abc import Callable, Iterator

import numpy as np

from sknce._language.context import Backward
from sknce._language.spans import Spans
from sknce._language.text import Batch, Positions, Text, Words
from sknce._nn import Packing
from sknce._utils.typing import Floats, Rng

#: Context vectors, each sequence's last state, and the backward pass.
Run = tuple[Floats, Floats, Backward]

#: A lane advances by at least this many tokens in a step, and then its gradient is cut.
STRIDE = 64


class Lanes:
    """A `Feed` that lays the documents end to end and cuts them into equal lanes.

    Each step trains on the next stretch of every lane, so all batches are of one size,
    whatever the documents' lengths. A row is the number of such a stretch. A document
    that goes on in its lane's next stretch starts there from the state that it reached.
    """

    shard_sizes = 4, 32

    def __init__(
        self,
        run: Callable[[Words, Packing, Floats, Rng], Run],
        blank: Callable[[int], Floats],
        text: Text,
        spans: Spans,
        batch_size: int,
        context_size: int,
    ) -> None:
        self.run, self.blank, self.context_size = run, blank, context_size
        self.text, self.spans = text, spans
        self.n_lanes = max(1, min(batch_size, spans.n_rows) // STRIDE)
        self.n_steps = max(1, spans.n_rows // max(batch_size, STRIDE))
        #: For each lane, its state, and the position at which that state goes on.
        self.states = blank(self.n_lanes)
        self.next_positions = np.full(self.n_lanes, -1)

    def epoch(self, rng: Rng) -> Iterator[Positions]:
        order = rng.permutation(len(self.spans.starts))
        self.spans = Spans(self.spans.starts[order], self.spans.lengths[order])
        self.next_positions[:] = -1
        for step in range(self.n_steps):
            yield np.arange(self.n_lanes) * self.n_steps + step

    def forward(self, rows: Positions, rng: Rng) -> tuple[Batch, Floats, Backward]:
        lanes, n_stretches = rows // self.n_steps, self.n_lanes * self.n_steps
        start, stop = np.array([rows, rows + 1]) * self.spans.n_rows // n_stretches
        positions = self.spans.positions(Spans(start, stop - start).positions())
        lane_ends = np.cumsum(stop - start) - 1

        # A sequence stops where its lane, its document or its span does.
        ends_document = self.text.batch(positions, 1).ids < 0
        is_last = ends_document | (np.diff(positions, append=-1) != 1)
        is_last[lane_ends] = True
        (lasts,) = is_last.nonzero()
        lengths = np.diff(lasts, prepend=-1)
        starts = positions[lasts] - lengths + 1
        closing = np.searchsorted(lasts, lane_ends)
        opening = np.append(0, closing[:-1] + 1)

        state = self.blank(len(starts))
        goes_on = starts[opening] == self.next_positions[lanes]
        state[opening[goes_on]] = self.states[lanes[goes_on]]
        order = np.argsort(-lengths, kind="stable")
        packing = Packing(lengths[order])
        packed = starts[order][packing.sequence] + packing.step
        batch = self.text.batch(packed, self.context_size, rng=rng)
        hidden, state[order], backward = self.run(
            batch.recent[:, 0], packing, state[order], rng
        )
        self.states[lanes] = state[closing]
        self.next_positions[lanes] = np.where(
            ends_document[lane_ends], -1, positions[lane_ends] + 1
        )
        return batch, hidden, backward
