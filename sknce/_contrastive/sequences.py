"""The rows of a table, read as one or more sequences."""

import numpy as np
from numpy.typing import ArrayLike

from sknce._tables.labels import check_labels, check_one_per_row, index_labels
from sknce._utils.typing import Indices


class Sequences:
    """The rows of X as sequences: those of one group, in the order they stand in."""

    def __init__(self, n_rows: int, groups: ArrayLike | None) -> None:
        self.labels, codes = None, np.zeros(n_rows, dtype=np.int32)
        if groups is not None:
            self.labels, codes = index_labels(check_labels(groups, "groups"), "groups")
            check_one_per_row(n_rows, len(codes), "groups")
        #: The row at each position, when the sequences are laid end to end.
        self.rows = np.argsort(codes, kind="stable")
        self.lengths = np.bincount(codes)
        #: For each position, where its sequence starts.
        self.starts = np.repeat(np.cumsum(self.lengths) - self.lengths, self.lengths)

    def past(self, positions: Indices, size: int) -> Indices:
        """Return `size` rows up to each position, repeating a sequence's first."""
        window = positions[:, None] + np.arange(1 - size, 1)
        return self.rows[np.maximum(window, self.starts[positions, None])]

    def anchors(self, context_size: int, horizon: int, skip_short: bool) -> Indices:
        """Return the positions that have `horizon` more rows in their sequence."""
        needed = context_size + horizon
        short = self.lengths < needed
        if short.all() or (short.any() and not skip_short):
            first = int(short.argmax())
            subject, fix = "The sequence X", ""
            if self.labels is not None:
                subject = f"The sequence of group {self.labels.tolist()[first]!r}"
                fix = "" if short.all() else ", or set skip_short=True to leave it out"
            raise ValueError(
                f"{subject} has {self.lengths[first]} sample(s), which is shorter than "
                f"context_size + horizon = {needed}. Lower those two{fix}."
            )
        lengths = np.repeat(self.lengths, self.lengths)
        n_after = self.starts + lengths - 1 - np.arange(len(lengths))
        return np.flatnonzero((n_after >= horizon) & (lengths >= needed))
