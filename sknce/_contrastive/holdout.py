"""Pairs held out of training, which choose the epoch and the scale of the scores."""

import math

import numpy as np

from sknce._contrastive.bound import N_CANDIDATES, best_scale, bound_terms, margins
from sknce._contrastive.critics import Critic
from sknce._contrastive.pairs import Pairs
from sknce._utils.typing import Floats, Indices

# More pairs than this would cost time and hardly change either choice.
MOST_HELD_OUT = 10_000


class Holdout:
    """Splits the pairs `members` into `training` and `held_out`."""

    def __init__(
        self,
        critic: Critic,
        pairs: Pairs,
        members: Indices,
        fraction: float,
        seed: int,
        *,
        learn_scale: bool,
        doubt: float = 0.0,
    ) -> None:
        self.critic, self.pairs, self.seed = critic, pairs, seed
        self.learn_scale, self.doubt = learn_scale, doubt
        n = len(members)
        if n < 4:
            raise ValueError(
                f"early_stopping needs 2 pairs to train on and 2 to hold out, and "
                f"there are {n}. Use early_stopping=False."
            )
        n_held_out = min(max(math.ceil(fraction * n), 2), n - 2, MOST_HELD_OUT)
        rng = np.random.default_rng(seed)
        ranks = rng.permutation(n)[np.arange(n) // pairs.run_length]
        shuffled = members[np.argsort(ranks, kind="stable")]
        self.held_out = rng.permutation(shuffled[:n_held_out])
        self.training = shuffled[n_held_out:]

    def score(self) -> float:
        """Return the bound on the held-out pairs, at `scale`."""
        block = self._margins()
        return float(bound_terms(block, self._scale(block), self.doubt).mean())

    def scale(self) -> float:
        """Return the factor on the scores that suits the held-out pairs."""
        return self._scale(self._margins())

    def _margins(self) -> Floats:
        rng = np.random.default_rng(self.seed)
        parts = margins(self.critic, self.pairs, self.held_out, N_CANDIDATES, rng)
        return np.concatenate(list(parts), axis=1)

    def _scale(self, block: Floats) -> float:
        trained = math.exp(self.critic.log_scale.value[0])
        return best_scale(block, trained, self.doubt) if self.learn_scale else trained
