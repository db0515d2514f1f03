"""Drawing from a fitted energy: exactly where that is possible."""

import math
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax

from sknce._tables.space import TableSpace
from sknce._training import Workers, blocks
from sknce._utils.typing import Floats, Rng
from sknce.energy.monte_carlo.grid import enumerate_states
from sknce.energy.monte_carlo.importance import ROUND_SIZE, Importance

# Rejection sampling that would keep a smaller share of its draws is given up.
_LEAST_ACCEPTANCE = 1e-4
_CHAINS_AT_ONCE = 8192


def sample(
    sampler: Importance,
    log_partition: float,
    n_samples: int,
    n_steps: int,
    rng: Rng,
) -> Floats:
    """Return `n_samples` rows from the sampler's energy, whose log Z is given."""
    energy = sampler.energy
    if (states := enumerate_states(sampler)) is not None:
        return states.sample(n_samples, rng)
    if (exact := energy._exact_sampler()) is not None:
        propose, log_envelope = exact
        acceptance = math.exp(min(0, log_partition - log_envelope))
        if acceptance > _LEAST_ACCEPTANCE:
            workers = sampler.workers
            return reject(propose, energy.space_, acceptance, n_samples, rng, workers)
        warnings.warn(
            f"Rejection sampling would keep under {_LEAST_ACCEPTANCE:.2%} of its "
            "draws, so these samples come from Metropolis chains and are not exact.",
            stacklevel=4,
        )
    parts = blocks(n_samples, _CHAINS_AT_ONCE)
    return np.vstack([_chains(sampler, p.stop - p.start, n_steps, rng) for p in parts])


def reject(
    propose: Callable[[int, Rng], Floats],
    space: TableSpace,
    acceptance: float,
    n_samples: int,
    rng: Rng,
    workers: Workers,
) -> Floats:
    parts: list[Floats] = []
    while (missing := n_samples - sum(map(len, parts))) > 0:
        size = int(min(4096, 1.1 * missing / acceptance + 16))
        n_calls = int(np.clip(missing / acceptance / size, 1, 64))
        rngs = map(np.random.default_rng, rng.integers(2**63, size=n_calls))
        drawn = np.vstack(workers.map(partial(propose, size), rngs))
        parts.append(drawn[space.contains(drawn)])
    return np.vstack(parts)[:n_samples]


def _chains(sampler: Importance, n_samples: int, n_steps: int, rng: Rng) -> Floats:
    """Resample importance draws, which finds the modes, then run a chain from each."""
    n_rounds = 8 + 10 * n_samples // ROUND_SIZE
    draws, log_weights = zip(
        *(sampler.round(rng) for _ in range(n_rounds)), strict=True
    )
    X = rng.choice(np.vstack(draws), n_samples, p=softmax(np.concatenate(log_weights)))
    return sampler.walk(X, n_steps, rng)
