"""What a fit of the table model is told, and what "auto" means for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from joblib import Memory

from sknce._kernels.table import CHUNK_ROWS
from sknce._training import Rule, or_auto
from sknce._training.loop import ProgressBar

# These go by the number of training rows.
_BATCH_SIZE = Rule({640: 32, 10_000: 256, 100_000: 256, 400_000: 512})
_EPOCHS = Rule({1000: 40, 15_000: 28, 30_000: 16, 100_000: 6, 1_000_000: 2})
_SPARSITY = Rule({4000: 0.5, 10_000: 0.3})
# Networks that have seen very many rows differ little, so averaging gains less.
_NETWORKS = Rule({800: 8, 2500: 4, 100_000: 4, 400_000: 2})
_UNITS = Rule({1000: 48, 4000: 64, 12_000: 128})
# Draws need no memory, but a step cannot be interrupted.
_MOST_DRAWS = 10_000


class Schedule(NamedTuple):
    """How each network is trained."""

    max_iter: int
    batch_size: int
    learning_rate: float
    alpha: float
    #: The share of the rows in which some inputs are hidden.
    hiding: float
    #: The strength of the l1 penalty on the weights from inputs and to outputs.
    sparsity: float


@dataclass(frozen=True)
class Settings:
    """The checked parameters of these names, of the estimator and of its energy."""

    n_networks: int | str
    n_units: int | str
    n_blocks: int
    n_bumps: int
    dropout: float
    point_masses: bool
    noise: object
    k: int
    objective: str
    max_iter: int | str
    alpha: float | str
    learning_rate: float | str
    batch_size: int | str
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    memory: Memory | str | None
    verbose: int

    def __post_init__(self) -> None:
        if self.k > _MOST_DRAWS:
            raise ValueError(
                f"k={self.k} is too large: a table's network takes at most "
                f"{_MOST_DRAWS:,} draws for each cell. A few hundred are plenty."
            )

    def count_networks(self, n_rows: int) -> int:
        """Return the number of networks. An automatic one is a number of pairs."""
        return int(or_auto(self.n_networks, 2 * round(_NETWORKS.at(n_rows) / 2)))

    def count_units(self, n_rows: int) -> int:
        """Return the layers' width. An automatic one is a whole number of vectors."""
        return int(or_auto(self.n_units, 16 * round(_UNITS.at(n_rows) / 16)))

    @contextmanager
    def progress_bar(self, n_epochs: int) -> Iterator[ProgressBar]:
        """Show the one bar of a fit, for the epochs of all its networks."""
        total = n_epochs + 1e-6  # Runs add up with rounding.
        with ProgressBar(
            desc="training",
            total=total,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            disable=not self.verbose,
        ) as bar:
            yield bar
            bar.n = total

    def schedule(self, n_rows: int) -> Schedule:
        """Return how to train on `n_rows`."""
        chunks = round(_BATCH_SIZE.at(n_rows) / CHUNK_ROWS)
        return Schedule(
            max_iter=_EPOCHS.count(self.max_iter, n_rows),
            batch_size=min(int(or_auto(self.batch_size, chunks * CHUNK_ROWS)), n_rows),
            learning_rate=or_auto(self.learning_rate, 0.012),
            alpha=or_auto(self.alpha, 0.05),
            hiding=0.45,
            sparsity=_SPARSITY.at(n_rows),
        )
