"""The three ways to make positive pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from sknce._tables.checking import check_table
from sknce._tables.labels import check_labels, check_one_per_row, index_labels
from sknce._tables.scaling import ColumnScaler
from sknce._utils.typing import Indices


class Pairs(Protocol):
    """Numbered pairs, of which a critic sees the two sides."""

    n_pairs: int
    #: Pairs this close in number overlap, so they are held out together.
    run_length: int

    def take(self, pairs: Indices, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return new scaled rows for each side."""


class AlignedPairs:
    """Row i of one scaled table with row i of another."""

    run_length = 1

    def __init__(self, X: Any, y: Any) -> None:
        self.X, self.y = X, y
        self.n_pairs = X.shape[0]

    def take(self, pairs: Indices, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return the rows of X and those of y."""
        return self.X[pairs], self.y[pairs]


class ResampledPairs:
    """Two copies of a scaled row, in which some cells come from other rows.

    This is the corruption of SCARF (Bahri et al. 2022).
    """

    run_length = 1

    def __init__(self, X: Any, corruption: float) -> None:
        self.X, self.corruption = X, corruption
        self.n_pairs = X.shape[0]

    def take(self, pairs: Indices, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return two corruptions of each row."""
        return self._corrupt(self.X[pairs], rng), self._corrupt(self.X[pairs], rng)

    def _corrupt(self, rows: Any, rng: np.random.Generator) -> Any:
        if sparse.issparse(rows):
            # One donor for the whole row, since most cells are zero in any donor.
            change = self.X[rng.integers(self.n_pairs, size=rows.shape[0])] - rows
            change.data *= rng.random(len(change.data)) < self.corruption
            return rows + change
        cells = np.flatnonzero(rng.random(rows.size, np.float32) < self.corruption)
        donors = rng.integers(self.n_pairs, size=len(cells))
        rows.put(cells, self.X[donors, cells % rows.shape[1]])
        return rows


@dataclass
class AugmentedPairs:
    """Two results of the user's function, which works in the input's units."""

    X: Any
    augment: Callable[..., Any]
    scaler: ColumnScaler
    dtype: type
    #: The share of copies that are augmented. The others are the row itself.
    rate: float = 1.0

    def __post_init__(self) -> None:
        self.n_pairs, self.run_length = self.X.shape[0], 1

    def take(self, pairs: Indices, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return two augmentations of each row."""
        n = len(pairs)
        copies = [augmented(self.augment, self.X[pairs], rng) for _ in range(2)]
        scaled = [
            self.scaler.transform(c, self.dtype) for c in (*copies, self.X[pairs])
        ]
        stack = (
            sparse.vstack(scaled, "csr") if self.scaler.is_sparse else np.vstack(scaled)
        )
        chosen = np.where(rng.random((2, n)) < self.rate, [[0], [1]], 2)
        first, second = n * chosen + np.arange(n)
        return stack[first], stack[second]


def augmented(augment: Callable[..., Any], rows: Any, rng: np.random.Generator) -> Any:
    """Return the checked result of `augment`, which may overwrite `rows`."""
    shape = rows.shape
    result = augment(rows.astype(np.float64, copy=False), rng)
    if np.shape(result) != shape:
        got = "None" if result is None else f"shape {np.shape(result)}"
        raise ValueError(
            f"augment returned {got} for rows of shape {shape}. It must return one "
            "changed row for each row, with the same columns."
        )
    return check_table(None, result, accept_sparse=True, name="The result of augment")


class Sequences:
    """The rows of X as sequences: those of one group, in the order they stand in."""

    def __init__(self, n_rows: int, groups: Any) -> None:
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


class FuturePairs:
    """The last `context_size` scaled rows of a sequence, with the next `horizon`."""

    def __init__(
        self, X: Any, groups: Any, context_size: int, horizon: int, skip_short: bool
    ) -> None:
        self.X, self.context_size, self.horizon = X, context_size, horizon
        self.sequences = Sequences(X.shape[0], groups)
        self.anchors = self.sequences.anchors(context_size, horizon, skip_short)
        self.n_pairs = len(self.anchors)
        self.run_length = 2 * (context_size + horizon)

    def take(self, pairs: Indices, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return the past rows, pair by pair, and the future rows, step by step."""
        anchors = self.anchors[pairs]
        past = self.sequences.past(anchors, self.context_size)
        future = self.sequences.rows[anchors + np.arange(1, self.horizon + 1)[:, None]]
        return self.X[past.ravel()], self.X[future.ravel()]

    def last_rows(self, pairs: Indices) -> Indices:
        """Return the row of X at which each pair's past ends."""
        return self.sequences.rows[self.anchors[pairs]]
