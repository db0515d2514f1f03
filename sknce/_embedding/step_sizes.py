"""How far one update may move a row: what keeps the kernel's shortcuts stable."""

from typing import NamedTuple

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
# Each of two threads copies the first rows of each matrix, up to both of these limits.
_PRIVATE_ROWS = 2048
_PRIVATE_FLOATS = 2**20
# Many threads copy fewer rows and merge them more often, down to both of these.
_MIN_PRIVATE_ROWS = 32
_MIN_TOKENS_PER_MERGE = 256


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


class Merging(NamedTuple):
    """How many of the commonest rows each thread copies, and how it merges them."""

    n_private: int
    n_merges: int  # This many in each span.
    damping: float


def plan_merging(plan: SpanPlan, n_threads: int) -> Merging:
    """Return a merging that learns about as well as one thread does.

    A thread's copy lacks what all the others have learned since its last merge. So the
    more threads there are, the more often they merge, and the more they discount
    changes that repeat each other. They copy fewer rows, to keep merging cheap.
    """
    if n_threads == 1:
        return Merging(0, 1, 0.0)
    span_tokens = plan.n_tokens // len(plan.spans)
    n_merges = max(1, min((n_threads - 1) ** 2, span_tokens // _MIN_TOKENS_PER_MERGE))
    n_rows = min(_PRIVATE_ROWS, _PRIVATE_FLOATS // plan.windows.n_components)
    n_private = max(n_rows // (n_threads - 1) ** 2, _MIN_PRIVATE_ROWS)
    return Merging(n_private, n_merges, min((n_threads - 1) / 4, 1.0))
