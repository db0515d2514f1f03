"""How far one update may move a row: what keeps the kernel's shortcuts stable."""

import numpy as np
from numpy.typing import NDArray

from sknce._embedding.spans import SpanPlan, Windows
from sknce._kernels.window import MAX_BLOCK_INPUTS, MAX_GROUP

# An update overshoots when the learning rates of its pairs add up to more than this.
_STABLE_STEP = 2.4
# Sharing noise among more skip-gram windows is a little faster, but the vectors worse.
_SKIPGRAM_GROUP = 2
# A context word makes one pair with each window of a group; this leaves a margin.
_PAIRS_PER_INPUT = 4
_FULL_RATE_VISITS = 1000
_FULL_RATE_FREQUENCY = 5e-4
_PRIVATE_ROWS = 2048  # Each thread copies this many rows of each matrix.
_PRIVATE_FLOATS = 2**20
_SETTLING_VISITS = 1000


def stable_sizes(
    windows: Windows, noise: NDArray[np.float64], learning_rate: float
) -> tuple[int, int]:
    """Return how many windows, and how many context words, share one update.

    A noise row takes the sum of one step for each of their pairs, and again each time
    it is drawn. With few words, wide windows or a high rate, that would overshoot.
    """
    repeats = 1 + min(windows.k, 5) * float(noise.max())
    n_pairs = _STABLE_STEP / learning_rate / repeats
    most = MAX_GROUP if windows.is_cbow else _SKIPGRAM_GROUP
    group_size = int(np.clip(n_pairs / 8, 1, most))
    if windows.window is not None and 2 * windows.window * group_size <= n_pairs:
        return group_size, MAX_BLOCK_INPUTS
    return group_size, int(np.clip(n_pairs / _PAIRS_PER_INPUT, 1, MAX_BLOCK_INPUTS))


def token_rates(visits: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return each token's share of the learning rate, given how often it is trained.

    The commonest tokens settle early, and long steps then add only noise to them.
    """
    enough = max(_FULL_RATE_VISITS, _FULL_RATE_FREQUENCY * visits.sum())
    return np.cbrt(1 / np.maximum(visits / enough, 1)).astype(np.float32)


def merge_scales(
    plan: SpanPlan, noise: NDArray[np.float64], n_threads: int
) -> NDArray[np.float64]:
    """Return the share of a thread's change to pass on, for each private row.

    Changes add up, unless a row is visited so often that each thread has gone the
    whole way; then they are averaged. With more than two threads the sum diverges
    and the mean learns too slowly, so all rows are shared.
    """
    if n_threads != 2:
        return np.empty(0)
    n_rows = min(_PRIVATE_ROWS, _PRIVATE_FLOATS // plan.windows.n_components)
    visits = noise[:n_rows] * (2 * plan.n_tokens / len(plan.spans))
    return (1 + np.exp(-visits / _SETTLING_VISITS)) / 2
