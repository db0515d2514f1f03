"""Pairs held out of training, which choose the epoch and the scale of the scores."""

import math
from dataclasses import dataclass

import numpy as np

from sknce._contrastive.bound import N_CANDIDATES, best_scale, bound_terms, margins
from sknce._contrastive.critics import Critic
from sknce._contrastive.pairs import Pairs
from sknce._training import hold_out
from sknce._utils.typing import Floats, Indices, Rng

# More pairs than this would cost time and hardly change either choice.
MOST_HELD_OUT = 10_000


def split_pairs(
    members: Indices, relatives: Indices, count: int, rng: Rng, fewest_kept: int = 2
) -> tuple[Indices, Indices]:
    """Return the `members` to keep, and about `count` others in random order.

    Each side gets two or more, so that a pair has a rival. Pairs with the same number
    in `relatives` stay together, unless they are too few to allow that.
    """
    count = min(max(count, 2), len(members) - fewest_kept)
    groups = np.unique(relatives[members], return_inverse=True)[1]
    is_held = hold_out(groups, count, rng)
    if not 2 <= is_held.sum() <= len(members) - fewest_kept:
        is_held = hold_out(np.arange(len(members)), count, rng)
    return members[~is_held], rng.permutation(members[is_held])


@dataclass
class Judge:
    """Scores a critic on the pairs `members`, the same way on every call."""

    critic: Critic
    pairs: Pairs
    members: Indices
    seed: int
    learn_scale: bool
    #: See `bound_terms`.
    doubt: float = 0.0

    def score(self) -> float:
        """Return the bound on these pairs, at `scale`."""
        block = self._margins()
        return float(bound_terms(block, self._scale(block), self.doubt).mean())

    def scale(self) -> float:
        """Return the factor on the scores that suits these pairs, if there are any."""
        return self._scale(self._margins() if len(self.members) else None)

    def _margins(self) -> Floats:
        rng = np.random.default_rng(self.seed)
        parts = margins(self.critic, self.pairs, self.members, N_CANDIDATES, rng)
        return np.concatenate(list(parts), axis=1)

    def _scale(self, block: Floats | None) -> float:
        trained = math.exp(self.critic.log_scale.value[0])
        if block is None or not self.learn_scale:
            return trained
        return best_scale(block, trained, self.doubt)
