"""Runs of positions in a text, and the choice of those to hold out."""

import numpy as np

from sknce._language.text import Positions, Text
from sknce._training import group_copies, hold_out
from sknce._utils.typing import Indices, Rng

_MOST_RUNS = 2**16  # Bounds the memory that splitting a long corpus takes.
_FEWEST_HELD_OUT_RUNS = 10
_TOKENS_COMPARED = 12


class Spans:
    """Runs of consecutive positions, laid end to end and numbered as rows."""

    def __init__(self, starts: Positions, lengths: Positions) -> None:
        self.starts, self.lengths = starts, lengths
        self._first_rows = np.cumsum(lengths) - lengths
        self.n_rows = int(lengths.sum())

    def positions(self, rows: Indices | slice = slice(None)) -> Positions:
        """Return the positions of some rows, by default of all."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.n_rows))
        run = np.searchsorted(self._first_rows, rows, side="right") - 1
        return self.starts[run] + (rows - self._first_rows[run])


def covering(text: Text, positions: Positions | range, reach: int | None) -> Spans:
    """Return the spans that lead up to the sorted `positions` within their documents.

    With `reach`, a span begins at most that far before its first such position.
    """
    starts = text.starts
    if len(positions) == text.n_positions:
        return Spans(starts, np.diff(text.offsets) + 1)
    positions = np.asarray(positions)
    starts = starts[np.searchsorted(starts, positions, side="right") - 1]
    if reach is not None:
        starts = np.maximum(starts, positions - reach)
    begins = starts > np.append(-1, positions[:-1])
    return Spans(starts[begins], positions[np.roll(begins, -1)] + 1 - starts[begins])


def split(text: Text, n_held_out: int, rng: Rng) -> tuple[Spans, Spans]:
    """Return the spans to train on, and others of about `n_held_out` positions.

    Whole documents are held out where they are short enough, and otherwise parts of
    them. Copies of a document stay on one side.
    """
    n = text.n_positions
    starts = text.starts[:: 1 + len(text.offsets) // _MOST_RUNS]
    lengths = np.diff(starts, append=n)
    if not n_held_out:
        return Spans(starts, lengths), Spans(starts[:0], lengths[:0])
    longest = max(1, n_held_out // _FEWEST_HELD_OUT_RUNS, n // _MOST_RUNS)
    n_parts = -(-lengths // longest)
    parts = Spans(np.zeros_like(starts), n_parts).positions()
    starts = np.repeat(starts, n_parts) + longest * parts
    lengths = np.diff(starts, append=n)

    # Runs count as copies if they agree in length and in evenly spaced tokens.
    probes = np.linspace(starts, starts + lengths - 1, _TOKENS_COMPARED, axis=1)
    batch = text.batch(probes.astype(np.int64).ravel(), 1)
    marks = np.column_stack([lengths, batch.ids.reshape(probes.shape)])
    groups = group_copies(marks, continuous=True)
    is_held = hold_out(groups, round(len(groups) * n_held_out / n), rng)

    # Neighbouring parts of a document that fell on the same side are joined again.
    begins = (parts == 0) | (is_held != np.roll(is_held, 1))
    starts, is_held = starts[begins], is_held[begins]
    lengths = np.diff(starts, append=n)
    training, held_out = (Spans(starts[m], lengths[m]) for m in (~is_held, is_held))
    return training, held_out
