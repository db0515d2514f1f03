"""The ways to make positive pairs, with all else that differs among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from sknce._contrastive.critics import FutureCritic, TowerCritic
from sknce._contrastive.sequences import Sequences
from sknce._nn import MLP
from sknce._tables.checking import check_table
from sknce._tables.scaling import ColumnScaler
from sknce._training import block_length, blocks, find_copies, group_examples
from sknce._utils.typing import Indices, Rng, Table

Augment = Callable[[Table, Rng], Table]

# A sequence with more than this share of the pairs is too much to hold out whole.
_LONGEST_HELD_OUT = 0.2


class Options(NamedTuple):
    """The encoder's parameters of the same names. Each kind of pairs reads its own."""

    augment: Augment | None = None
    corruption: float = 0.0
    context_size: int = 1
    horizon: int = 1
    skip_short: bool = False
    share_network: bool = False


@dataclass
class Pairs:
    """Numbered pairs. In this base class, pair i is row i of X with row i of y."""

    #: X and, if there are two sides, y, in the input's units.
    tables: Sequence[Table]
    scalers: Sequence[ColumnScaler]
    dtype: DTypeLike = np.float32
    options: Options = field(default_factory=Options)
    groups: ArrayLike | None = None

    n_sides = 2
    critic_class: ClassVar[type] = TowerCritic
    #: The names of the options that shape the networks.
    shaping: ClassVar[tuple[str, ...]] = ()
    #: What "auto" means: the steps of a fit, the input dropout of long rows, and
    #: whether the critic overfits so readily that held-out pairs must pick the epoch.
    auto_steps = 800
    auto_input_dropout = 0.1
    auto_holds_out = True

    @cached_property
    def scaled(self) -> list[Table]:
        """The tables as the networks read them."""
        sides = zip(self.scalers, self.tables, strict=True)
        return [scaler.transform(table, self.dtype) for scaler, table in sides]

    @cached_property
    def rows(self) -> Indices:
        """The row of X that stands for each pair, and gives it its weight."""
        return np.arange(self.tables[0].shape[0])

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, pairs: Indices, rng: Rng) -> tuple[Table, Table]:
        """Return new scaled rows for each side of these pairs."""
        return self.scaled[0][pairs], self.scaled[1][pairs]

    def relatives(self) -> Indices:
        """Return groups for `hold_out`, of pairs that would give each other away."""
        return group_examples(*self.tables)

    def widen_scalers(self, rng: Rng) -> None:
        """Show new scalers any values that pairs have and the tables lack."""

    def for_training(self, augment_rate: float) -> Self:
        """Return the pairs to train on, which may be easier than those to score."""
        return self

    def make_critic(
        self, widths: Sequence[int], rng: Rng
    ) -> TowerCritic | FutureCritic:
        """Return an untrained model for these pairs."""
        n_towers = 1 if self.options.share_network else self.n_sides
        return TowerCritic(self.scalers[:n_towers], widths, rng)

    def n_bytes(self, widths: Sequence[int], n_pairs: int) -> int:
        """Return about the memory that its critic needs for a step of `n_pairs`."""
        return sum(MLP.n_bytes((s.width, *widths), 2 * n_pairs) for s in self.scalers)

    def left_rows(self) -> Callable[[slice], Indices | slice]:
        """Return a function from some rows of X to the rows that their vectors read."""
        return lambda rows: rows


class ResampledPairs(Pairs):
    """Two copies of a row, in which some cells come from other rows.

    This is the corruption of SCARF (Bahri et al. 2022).
    """

    n_sides = 1
    auto_holds_out = False

    def take(self, pairs: Indices, rng: Rng) -> tuple[Table, Table]:
        """Return two corruptions of each row."""
        return self._corrupt(pairs, rng), self._corrupt(pairs, rng)

    def _corrupt(self, pairs: Indices, rng: Rng) -> Table:
        X, share = self.scaled[0], self.options.corruption
        rows = X[pairs]
        if sparse.issparse(rows):
            # One donor serves the whole row, since most cells are zero in any donor.
            change = X[rng.integers(len(self), size=len(pairs))] - rows
            change.data *= rng.random(len(change.data)) < share
            return rows + change
        cells = np.flatnonzero(rng.random(rows.size, np.float32) < share)
        donors = rng.integers(len(self), size=len(cells))
        rows.put(cells, X[donors, cells % rows.shape[1]])
        return rows


@dataclass
class AugmentedPairs(Pairs):
    """Two results of the user's function, which works in the input's units."""

    #: The share of copies that are augmented. The others are the row itself.
    rate: float = 1.0

    n_sides = 1
    auto_input_dropout = 0.5
    auto_holds_out = False

    def take(self, pairs: Indices, rng: Rng) -> tuple[Table, Table]:
        """Return two augmentations of each row."""
        n, scaler = len(pairs), self.scalers[0]
        copies = [self._augment(pairs, rng) for _ in range(2)] + [self.tables[0][pairs]]
        scaled = [scaler.transform(each, self.dtype) for each in copies]
        stack = sparse.vstack(scaled, "csr") if scaler.is_sparse else np.vstack(scaled)
        chosen = np.where(rng.random((2, n)) < self.rate, [[0], [1]], 2)
        first, second = n * chosen + np.arange(n)
        return stack[first], stack[second]

    def widen_scalers(self, rng: Rng) -> None:
        """Scale by augmented rows too. An image's blank edge varies once it shifts."""
        order = rng.permutation(len(self))
        for rows in blocks(len(order), 512):
            self.scalers[0].update(self._augment(order[rows], rng))

    def for_training(self, augment_rate: float) -> Self:
        """Return pairs in which only the share `augment_rate` of copies is changed."""
        return replace(self, rate=augment_rate)

    def _augment(self, pairs: Indices, rng: Rng) -> Table:
        assert self.options.augment is not None
        rows = self.tables[0][pairs].astype(np.float64, copy=False)
        shape = rows.shape
        result = self.options.augment(rows, rng)
        if np.shape(result) != shape:
            got = "None" if result is None else f"shape {np.shape(result)}"
            raise ValueError(
                f"augment returned {got} for rows of shape {shape}. It must return one "
                "changed row for each row, with the same columns."
            )
        return check_table(
            None, result, accept_sparse=True, name="The result of augment"
        )


class FuturePairs(Pairs):
    """The last `context_size` rows of a sequence, with the next `horizon` rows."""

    n_sides = 1
    critic_class = FutureCritic
    shaping = ("context_size", "horizon")
    auto_steps = 400
    auto_input_dropout = 0.0

    @cached_property
    def sequences(self) -> Sequences:
        """The rows of X, sorted into their sequences."""
        return Sequences(self.tables[0].shape[0], self.groups)

    @cached_property
    def anchors(self) -> Indices:
        """The position, among `sequences`, at which each pair's past ends."""
        return self.sequences.anchors(*self._window, self.options.skip_short)

    @cached_property
    def rows(self) -> Indices:
        """The row of X at which each pair's past ends."""
        return self.sequences.rows[self.anchors]

    @property
    def _window(self) -> tuple[int, int]:
        return self.options.context_size, self.options.horizon

    def take(self, pairs: Indices, rng: Rng) -> tuple[Table, Table]:
        """Return the past rows, pair by pair, and the future rows, step by step."""
        anchors, (size, horizon) = self.anchors[pairs], self._window
        past = self.sequences.past(anchors, size)
        future = self.sequences.rows[anchors + np.arange(1, horizon + 1)[:, None]]
        return self.scaled[0][past.ravel()], self.scaled[0][future.ravel()]

    def relatives(self) -> Indices:
        """Group whole sequences or blocks of long ones, and those that begin alike."""
        starts = self.sequences.starts[self.anchors]
        _, sequence, sizes = np.unique(starts, return_inverse=True, return_counts=True)
        is_long = sizes[sequence] > _LONGEST_HELD_OUT * len(self)
        # Neighbouring pairs share rows, even where the rows are independent.
        length = max(block_length(self.tables, self.rows), 2 * sum(self._window))
        place = self.anchors - starts
        begins_run = np.where(is_long, place % length, place) == 0
        runs = find_copies(self.tables[0][self.rows[begins_run]])
        return runs[np.cumsum(begins_run) - 1]

    def make_critic(self, widths: Sequence[int], rng: Rng) -> FutureCritic:
        """Return an untrained model for these pairs."""
        return FutureCritic(self.scalers[0], widths, *self._window, rng)

    def n_bytes(self, widths: Sequence[int], n_pairs: int) -> int:
        """Return about the memory that its critic needs for a step of `n_pairs`."""
        length = sum(self._window)
        inputs = self.scalers[0].width, length * widths[-1]
        return sum(MLP.n_bytes((n, *widths), length * n_pairs) for n in inputs)

    def left_rows(self) -> Callable[[slice], Indices]:
        """Return a function from some rows of X to the windows that end at them."""
        positions, size = np.argsort(self.sequences.rows), self.options.context_size
        return lambda rows: self.sequences.past(positions[rows], size).ravel()


#: The kind of pairs for each value of the encoder's parameter `pairs`.
KINDS: dict[str, type[Pairs]] = {
    "augment": ResampledPairs,
    "y": Pairs,
    "future": FuturePairs,
}


def kind_of_pairs(name: str, augment: Augment | None) -> type[Pairs]:
    """Return the class for the encoder's parameters `pairs` and `augment`."""
    return AugmentedPairs if name == "augment" and augment is not None else KINDS[name]
