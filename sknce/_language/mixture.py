"""The weighted average of the network, the counts and the cache."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sknce._kernels.counts import Places
from sknce._language.kneser_ney import KneserNey
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats

# The weights where no text is held out. They count as this many tokens where some is.
_USUAL_WEIGHTS, _PRIOR_TOKENS = (0.63, 0.3, 0.02, 0.05), 10
_N_ITERATIONS = 100
_ORDER = 8


@dataclass(eq=False)
class Mixture(Stored):
    """Averages the network's probabilities with those of three members that count.

    - *Runs*: Kneser-Ney counts of the runs of words that end the context.
    - *Pairs*: what followed each of the last few words in training. This helps where
      order matters little, as among purchases.
    - *Cache*: the document's own earlier words (Kuhn and De Mori 1990).

    The last two have little to go on early in a document. So each member's values sum
    to its *mass*, which is at most 1, and the average is divided by the weighted sum of
    the masses. Hence it sums to 1 in every context.
    """

    _schema = Schema(
        "LanguageMixture",
        counts=fields.part(KneserNey, n_outcomes="n_outcomes"),
        weights=fields.array(np.float64, "4", non_negative=True),
        history=fields.array(np.float64, "history_size", non_negative=True),
        cache_size=fields.count(),
        half_cache=fields.count(),
    )

    counts: KneserNey
    #: Of the network, the runs, the pairs and the cache.
    weights: Floats
    #: For the pairs, the weights of the last word, the one before, and so on.
    history: Floats
    #: The most words in the cache, and the number at which its mass is a half.
    cache_size: int = 512
    half_cache: int = 32

    @classmethod
    def empty(cls, end: int) -> Self:
        """Return a mixture with the usual weights, which has counted nothing yet."""
        history = 0.4 * 0.6 ** np.arange(8)
        return cls(KneserNey.empty(_ORDER, end), np.array(_USUAL_WEIGHTS), history)

    def weighed(self, places: Places, log_network: Floats) -> Self:
        """Return the mixture whose weights make the words at `places` likeliest.

        Each step is one of minorize-maximize, which is EM if all masses are 1.
        """
        others = self._members(places)
        network = [[np.exp(log_network)], [np.ones(len(places))]]
        values, masses = np.concatenate([network, others], axis=1)
        weights = usual = np.array(_USUAL_WEIGHTS)
        for _ in range(_N_ITERATIONS):
            used = weights * (values @ (1 / (weights @ values))) + _PRIOR_TOKENS * usual
            weights = used / (masses @ (1 / (weights @ masses)) + _PRIOR_TOKENS)
            weights /= weights.sum()
        return replace(self, weights=weights)

    def score(self, places: Places, log_network: Floats) -> Floats:
        """Return the log-probability of the word at each place, given the network's."""
        values, masses = self.weights[1:] @ self._members(places)
        weight = self.weights[0]
        log_sum = np.logaddexp(np.log(weight) + log_network, np.log(values))
        return log_sum - np.log(weight + masses)

    def blend(self, places: Places, probabilities: Floats) -> None:
        """Turn the network's `probabilities` of all words into the average's."""
        masses = self._members(places)[1]
        totals = self.weights[0] + self.weights[1:] @ masses
        network, runs, pairs, cache = self.weights[:, None] / totals
        probabilities *= network[:, None]
        self.counts.add_all(places, runs, probabilities)
        self.counts.add_followers(places, self.history, pairs, probabilities)
        cache /= places.repeats(self.cache_size)[1] + self.half_cache
        places.add_repeats(self.cache_size, cache, probabilities)

    def _members(self, places: Places) -> Floats:
        """Return the members' values at `places`, and their masses: shape (2, 3, n)."""
        members = np.ones((2, 3, len(places)))
        members[0, 0] = self.counts.score(places)
        members[:, 1] = self.counts.followers(places, self.history)
        repeats = places.repeats(self.cache_size)
        members[:, 2] = repeats / (repeats[1] + self.half_cache)
        return members

    def _check_state(self, check: fields.Check) -> None:
        is_whole = abs(self.weights.sum() - 1) < 1e-9 and self.weights.all()
        check.require(is_whole, "weights", "positive shares")
        check.require(self.half_cache, "half_cache", "positive")
