"""One random stream for each use of randomness in a fit."""

from typing import NamedTuple, Self

import numpy as np

from sknce._utils.typing import Rng, Seed
from sknce._utils.validation import make_rng


class Streams(NamedTuple):
    """Independent generators, all derived from one ``random_state``.

    A setting that changes how much one stream is used, as `k` does for `draws`, leaves
    the other streams as they were. No stream repeats ``default_rng(random_state)``,
    with which a user may have made the data.
    """

    #: Chooses the held-out rows, and any other subset of the data.
    hold_out: Rng
    #: Spreads rounded values over their steps.
    jitter: Rng
    #: Fits the noise distribution.
    noise_fit: Rng
    #: Draws the starting weights.
    weights: Rng
    #: Orders the training data.
    order: Rng
    #: Draws noise samples, and whatever else a training step needs, such as dropout.
    draws: Rng
    #: Estimates log Z.
    partition: Rng

    @classmethod
    def from_seed(cls, random_state: Seed) -> Self:
        """Return fresh streams. A generator advances by the same amount each time."""
        root = np.random.SeedSequence(make_rng(random_state).integers(2**32, size=4))
        return cls(*map(np.random.default_rng, root.spawn(len(cls._fields))))
