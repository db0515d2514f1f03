"""The final model: an average of the networks' and the noise's probabilities."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.special import logsumexp

from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Rng
from sknce.energy.autoregressive.margin import Encoded, Margin, encode
from sknce.energy.autoregressive.network import TableNetwork
from sknce.energy.autoregressive.noise import TableNoise, has_conditionals
from sknce.noise import RowNoise
from sknce.noise.base import BaseRowNoise

_Result = TypeVar("_Result")
Member = TableNetwork | TableNoise

_BLOCK_CELLS = 2**17
# Conditional sampling stops when no more than this share of the probability belongs to
# proposals that should have been drawn more than once.
_CLIPPED_SHARE = 0.01
_MOST_PROPOSALS_PER_SAMPLE = 200


class Ensemble(Stored):
    """Networks of equal weight, and the fitted noise with `noise_weight`.

    The noise needs a new factorization for each pattern of gaps. So it takes no part in
    rows in which more than `max_gaps` numbers are missing.
    """

    _schema = Schema(
        "Ensemble",
        derived=["noise"],
        margins=fields.list_of(fields.part(Margin)),
        networks=fields.list_of(fields.part(TableNetwork, d="d")),
        fitted_noise=fields.part(BaseRowNoise, d="n_numeric").or_none(),
        noise_weight=fields.NUMBER,
        max_gaps=fields.count(),
    )

    def __init__(
        self,
        margins: list[Margin],
        networks: list[TableNetwork],
        fitted_noise: RowNoise | None,
        noise_weight: float,
    ) -> None:
        self.margins, self.networks = margins, networks
        self.fitted_noise, self.noise_weight = fitted_noise, noise_weight
        self.max_gaps = 2
        self._derive()

    def _derive(self) -> None:
        self.noise = TableNoise(self.fitted_noise, self.margins)

    def _check_state(self, check: fields.Check) -> None:
        check.shape("margins", (len(self.margins),), "d")
        check.require(self.networks, "networks", "non-empty")
        check.require(0 <= self.noise_weight < 1, "noise_weight", "a share")
        n_numeric = sum(not margin.column.is_text for margin in self.margins)
        is_matched = check.sizes.get("n_numeric", 0) == n_numeric
        is_usable = self.fitted_noise is None or has_conditionals(self.fitted_noise)
        check.require(is_matched and is_usable, "fitted_noise", "one of the numbers")

    @property
    def members(self) -> list[Member]:
        """The models that are averaged."""
        return [*self.networks, *[self.noise] * (self.noise_weight > 0)]

    @property
    def weights(self) -> Floats:
        """Their weights."""
        n = len(self.networks)
        weights = [(1 - self.noise_weight) / n] * n + [self.noise_weight]
        return np.array(weights[: len(self.members)])

    def map(
        self, function: Callable[[Encoded], _Result], X: Floats, workers: Workers
    ) -> list[_Result]:
        """Apply a function to the encoded rows of `X`, block by block."""
        size = 256 * int(np.clip(_BLOCK_CELLS / X.shape[1] / 256, 1, 16))
        return workers.map(
            lambda rows: function(encode(self.margins, X[rows])), blocks(len(X), size)
        )

    def member_scores(self, rows: Encoded) -> tuple[Floats, Floats]:
        """Return each member's log-likelihoods of the rows, and its weight for each."""
        scores = np.zeros((len(self.members), len(rows.X)))
        scores[: len(self.networks)] = [each.score(rows) for each in self.networks]
        weights = np.repeat(self.weights[:, None], len(rows.X), axis=1)
        if self.noise_weight:
            takes_part = self.noise.count_gaps(rows.X) <= self.max_gaps
            some = Encoded(*(field[takes_part] for field in rows))
            scores[-1, takes_part], weights[-1, ~takes_part] = self.noise.score(some), 0
            scores[-1, ~takes_part] = -np.inf
        return scores, weights / weights.sum(axis=0)

    def score_encoded(self, rows: Encoded) -> Floats:
        """Return each encoded row's log-likelihood."""
        scores, weights = self.member_scores(rows)
        with np.errstate(divide="ignore"):
            return np.logaddexp.reduce(scores + np.log(weights))

    def score(self, X: Floats, workers: Workers) -> Floats:
        """Return each row's log-likelihood."""
        return np.concatenate(self.map(self.score_encoded, X, workers))

    def sample(
        self, n_samples: int, given: Floats, rng: Rng, workers: Workers
    ) -> Floats:
        """Draw rows that equal `given` wherever that is not NaN.

        Proposals have the given cells filled in, and a weight for how likely those
        were. Keeping the proposals with the highest weight over a uniform number is
        rejection sampling, but for the few weights that exceed its threshold.
        """
        X, log_weights = self._propose(n_samples, given, rng, workers)
        if np.isnan(given).all():
            return X
        priorities = log_weights + rng.standard_exponential(n_samples)
        budget = _MOST_PROPOSALS_PER_SAMPLE * max(n_samples, 1000)
        n_proposed, log_total = n_samples, logsumexp(log_weights)
        while True:
            size = int(np.clip(n_proposed, 4096, max(n_samples, 2**16)))
            more, log_more = self._propose(size, given, rng, workers)
            priorities = np.r_[priorities, log_more + rng.standard_exponential(size)]
            order = np.argsort(-priorities)
            kept, threshold = order[:n_samples], priorities[order[n_samples]]
            X, log_weights = np.r_[X, more][kept], np.r_[log_weights, log_more][kept]
            priorities, n_proposed = priorities[kept], n_proposed + size
            log_total = np.logaddexp(log_total, logsumexp(log_more))
            shares = np.exp(log_weights - log_total)
            clipped = np.maximum(shares - np.exp(threshold - log_total), 0).sum()
            if clipped <= _CLIPPED_SHARE or n_proposed >= budget:
                break
        if clipped > 10 * _CLIPPED_SHARE:
            warnings.warn(
                f"The given values are so unusual together that {n_proposed:,} "
                "proposals held too few likely rows, and the samples are only rough. "
                "Give fewer columns or commoner values, or draw fewer rows.",
                stacklevel=4,
            )
        return rng.permutation(X)

    def _propose(
        self, n_samples: int, given: Floats, rng: Rng, workers: Workers
    ) -> tuple[Floats, Floats]:
        """Return rows in random order, with the log-likelihoods of the given cells."""
        size = int(np.clip(_BLOCK_CELLS // len(given), 256, 1024))
        jobs = [
            (member, rows.stop - rows.start, int(rng.integers(2**63)))
            for member, count in zip(
                self.members, rng.multinomial(n_samples, self.weights), strict=True
            )
            for rows in blocks(count, size)
        ]
        one = encode(self.margins, given[None])

        def fill(
            job: tuple[Member, int, int],
        ) -> tuple[Floats, Floats]:
            member, n, seed = job
            rows = Encoded(*(np.repeat(field, n, axis=0) for field in one))
            log_weights = member.fill(rows, np.random.default_rng(seed))
            return rows.X, log_weights

        X, log_weights = map(np.concatenate, zip(*workers.map(fill, jobs), strict=True))
        order = rng.permutation(n_samples)
        return X[order], log_weights[order]
