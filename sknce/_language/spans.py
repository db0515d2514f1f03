"""Runs of positions in a text, and the choice of those to hold out."""

import numpy as np

from sknce._language.text import Positions, Text
from sknce._training.holdout import find_copies
from sknce._utils.hashing import hash_rows
from sknce._utils.typing import Indices, Rng

_MOST_RUNS = 2**16  # Bounds the memory that splitting a long corpus takes.
_HELD_OUT_BLOCKS = 4
_TOKENS_COMPARED = 12
# Documents overlap if they have more than this share of their phrases in common.
_PHRASE_LENGTH, _CHANCE_OVERLAP = 4, 0.25
_LONGEST_WINDOW = 10_000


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

    Text is held out in a few long blocks, since neighbouring documents share their
    topic, or even overlap, and would give each other away. A block is made of whole
    documents where they are short enough. Copies of a document stay on one side.
    """
    n = text.n_positions
    starts = text.starts[:: 1 + len(text.offsets) // _MOST_RUNS]
    lengths = np.diff(starts, append=n)
    if not n_held_out:
        return Spans(starts, lengths), Spans(starts[:0], lengths[:0])
    longest = max(1, n_held_out // _HELD_OUT_BLOCKS, n // _MOST_RUNS)
    n_parts = -(-lengths // longest)
    parts = Spans(np.zeros_like(starts), n_parts).positions()
    starts = np.repeat(starts, n_parts) + longest * parts
    lengths = np.diff(starts, append=n)

    # Take groups in a random order, as far as comes nearest to the wanted size.
    turns = rng.permutation(len(starts))[_group(text, starts, lengths, longest)]
    turns = np.unique(turns, return_inverse=True)[1]
    sizes = np.bincount(turns, lengths).cumsum()[:-1]
    is_held = turns <= np.abs(sizes - n_held_out).argmin()

    # Neighbouring parts of a document that fell on the same side are joined again.
    begins = (parts == 0) | (is_held != np.roll(is_held, 1))
    starts, is_held = starts[begins], is_held[begins]
    lengths = np.diff(starts, append=n)
    training, held_out = (Spans(starts[m], lengths[m]) for m in (~is_held, is_held))
    return training, held_out


def without_overlaps(text: Text, held_out: Spans) -> Positions:
    """Return the held-out positions, less the documents that overlap training text.

    Windows that slide over one text are such documents. From each end of a span, they
    go for as long as they share many phrases with the document beyond that end.
    """
    starts, ends = text.starts, text.ends

    def phrases(document: int) -> set[tuple[int, ...]]:
        ids = text.ids[text.offsets[document] : text.offsets[document + 1]].tolist()
        return set(zip(*(ids[i:] for i in range(_PHRASE_LENGTH)), strict=False))

    dropped = []
    firsts = np.searchsorted(starts, held_out.starts)
    stops = np.searchsorted(ends, held_out.starts + held_out.lengths)
    for first, stop in zip(firsts, stops, strict=True):
        whole = range(first, stop)
        for beyond, inward in [(first - 1, whole), (stop, whole[::-1])]:
            is_short = (
                0 <= beyond < len(ends)
                and ends[beyond] - starts[beyond] < _LONGEST_WINDOW
            )
            known = phrases(beyond) if whole and is_short else set()
            for document in inward:
                own = phrases(document)
                # A copy is here only if it is so common that new text will repeat it.
                if own == known or len(own & known) <= _CHANCE_OVERLAP * len(own):
                    break
                dropped.append(document)
    positions = held_out.positions()
    return positions[~np.isin(np.searchsorted(ends, positions), dropped)]


def _group(text: Text, starts: Positions, lengths: Positions, size: int) -> Indices:
    """Give runs one number if they are copies, or else lie in one block of `size`."""
    # Runs count as copies if they agree in length and in evenly spaced tokens.
    probes = np.linspace(starts, starts + lengths - 1, _TOKENS_COMPARED, axis=1)
    ids = text.batch(probes.astype(np.int64).ravel(), 1).ids
    marks = np.column_stack([lengths, ids.reshape(probes.shape)])
    _, kinds, counts = np.unique(
        hash_rows(marks), return_inverse=True, return_counts=True
    )
    groups = find_copies(marks, continuous=True)
    (single,) = np.nonzero(counts[kinds] == 1)
    blocks = starts[single] // size
    groups[single] = single[np.searchsorted(blocks, blocks)]
    return groups
