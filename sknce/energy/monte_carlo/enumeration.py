"""Going through all the states of a small discrete space."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from sknce._tables.space import TableSpace
from sknce._training import blocks
from sknce._utils.typing import Floats, Indices, Rng
from sknce.energy.covers.chain import ChainNoise
from sknce.energy.monte_carlo.importance import Importance

#: A space of up to this many states is enumerated.
MAX_STATES = 2**18
# A sum over unbounded counts ends when widening it adds less than this to log Z.
_NEGLIGIBLE = 1e-10


class States(NamedTuple):
    """Numbered states that hold all of an energy's mass."""

    #: Maps states' numbers to rows.
    rows: Callable[[Indices], Floats]
    #: Each state's log-score.
    scores: Floats

    @property
    def log_partition(self) -> float:
        """log Z."""
        return float(logsumexp(self.scores))

    def sample(self, n_samples: int, rng: Rng) -> Floats:
        """Return independent, exact draws."""
        return self.rows(
            rng.choice(len(self.scores), n_samples, p=softmax(self.scores))
        )


def enumerate_states(sampler: Importance) -> States | None:
    """Return the states of the sampler's energy, if they are few enough."""
    space = sampler.energy.space_
    if not space.is_discrete.all():
        return None
    low, high = space.index_bounds()
    if (states := _score_window(sampler, space, low, high)) is not None:
        return states
    # Sum over the range of the data, and widen it until that adds nothing.
    assert isinstance(sampler.cover, ChainNoise)
    first, last = np.transpose([bins.inner for bins in sampler.cover.bins_])
    first, last, log_total = first + 0.5, last - 0.5, -math.inf
    while (states := _score_window(sampler, space, first, last)) is not None:
        if not states.log_partition - log_total > _NEGLIGIBLE:
            break
        log_total, margin = states.log_partition, 4 + (last - first) // 2
        first, last = np.maximum(low, first - margin), np.minimum(high, last + margin)
    return states


def _score_window(
    sampler: Importance, space: TableSpace, first: Floats, last: Floats
) -> States | None:
    """Score the states from `first` to `last` in each column, in index form."""
    sizes = last - first + 1

    def rows(codes: Indices) -> Floats:
        strides = np.cumprod(sizes) / sizes
        return space.from_index(first + codes[:, None] // strides % sizes)

    if (n_states := math.prod(sizes.tolist())) > MAX_STATES:
        return None
    codes = np.arange(int(n_states))
    parts = [sampler.log_score(rows(codes[span])) for span in blocks(len(codes), 2**14)]
    return States(rows, np.concatenate(parts))
