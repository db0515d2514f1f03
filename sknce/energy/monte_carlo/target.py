"""An unnormalized density, as Monte Carlo methods see it."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from sknce._tables.space import TableSpace
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats, Rng
from sknce.noise import RowNoise

_BLOCK_ROWS = 4096

#: Maps a count and a generator to those of that many proposals that it accepted.
RejectionSampler = Callable[[int, Rng], Floats]


class Scored(Protocol):
    """An energy that has been given its sample space."""

    space_: TableSpace

    def log_score(self, X: Floats) -> Floats:
        """Return ``-E`` for each of some float64 rows of the sample space."""


class Target:
    """The shortcuts that an energy may offer. By default it has none."""

    space_: TableSpace

    def log_score(self, X: Floats) -> Floats:
        """Return ``-E`` for each of some float64 rows of the sample space."""
        raise NotImplementedError(f"{type(self).__name__} must define log_score.")

    def _scores_from_noise(
        self, X: Floats, noise: RowNoise, log_q: Floats, workers: Workers
    ) -> Floats | None:
        """Return ``-E`` if it follows quickly from `log_q`, the noise's log-density."""
        return None

    def _exact_log_partition(self) -> float | None:
        """Return log Z if it has a closed form; infinity if Z is known to diverge."""
        return None

    def _exact_sampler(self) -> tuple[RejectionSampler, float] | None:
        """Return a rejection sampler, if there is one, and its envelope's log mass.

        The sampler's draws may lie outside the sample space.
        """
        return None


def unchecked_scores(energy: Scored, X: Floats, workers: Workers) -> Floats:
    """Return ``-E``, which is ``-inf`` outside the sample space, block by block."""
    scores = np.full(len(X), -np.inf)

    def fill(rows: slice) -> None:
        block = X[rows].astype(np.float64, copy=False)
        inside = energy.space_.contains(block)
        if inside.any():
            values = energy.log_score(block[inside])
            if np.shape(values) != (inside.sum(),):
                raise ValueError(
                    f"log_score returned shape {np.shape(values)} for "
                    f"{inside.sum()} rows. It must return one number for each row."
                )
            scores[rows][inside] = values

    with np.errstate(all="ignore"):
        workers.map(fill, blocks(len(X), _BLOCK_ROWS))
    return scores


def score_rows(energy: Scored, X: Floats, workers: Workers) -> Floats:
    """Return ``-E`` for a user's rows, and raise where it is NaN."""
    scores = unchecked_scores(energy, X, workers)
    if np.isnan(scores).any():
        row = int(np.isnan(scores).argmax())
        raise ValueError(
            f"{type(energy).__name__} is NaN at row {row} of X, {X[row]}. If the "
            "energy is not defined there, exclude such rows with bounds."
        )
    return scores
