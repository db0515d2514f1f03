"""A weighted average of the probabilities that several members give."""

import warnings
from collections.abc import Callable
from typing import Protocol, TypeVar, cast

import numpy as np
from scipy.special import logsumexp

from sknce._table_model.margin import Encoded, Margin, encode
from sknce._table_model.network import TableNetwork
from sknce._table_model.noise import TableNoise
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Mask, Rng

_Result = TypeVar("_Result")

_BLOCK_CELLS = 2**17
# Conditional sampling stops when no more than this share of the probability belongs to
# proposals that should have been drawn more than once.
_CLIPPED_SHARE = 0.01
_MOST_PROPOSALS_PER_SAMPLE = 200


class Member(Protocol):
    """A normalized distribution over the rows: a network, or the noise."""

    def takes_part(self, X: Floats) -> Mask:
        """Tell which rows it can score. That may depend only on their gaps."""

    def score(self, rows: Encoded) -> Floats:
        """Return each row's log-likelihood."""

    def fill(self, rows: Encoded, rng: Rng) -> Floats:
        """Draw the missing cells in place; return the log-likelihood of the others."""


class Ensemble(Stored):
    """The `members`, of which the last is the noise, with their `weights`."""

    _schema = Schema(
        None,
        margins=fields.list_of(fields.part(Margin)),
        members=fields.list_of(fields.part(TableNetwork, TableNoise, d="d")),
        weights=fields.array(np.float64, "n_members", non_negative=True),
    )

    margins: list[Margin]
    members: list[Member]
    weights: Floats

    @property
    def networks(self) -> list[TableNetwork]:
        """The members that are trained by NCE."""
        return [each for each in self.members if isinstance(each, TableNetwork)]

    @property
    def noise(self) -> TableNoise:
        """The noise, carried over to the sample space."""
        return cast(TableNoise, self.members[-1])

    def weigh(self, noise_weight: float) -> None:
        """Give the noise this weight, and all other members equal shares."""
        n = len(self.members) - 1
        self.weights = np.array([(1 - noise_weight) / n] * n + [noise_weight])

    def _check_state(self, check: fields.Check) -> None:
        check.shape("margins", (len(self.margins),), "d")
        check.shape("members", (len(self.members),), "n_members")
        check.type("members", self.members[-1], TableNoise)
        is_whole = abs(self.weights.sum() - 1) < 1e-9 and self.weights[:-1].any()
        check.require(is_whole, "weights", "shares, some of them the networks'")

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
        used = np.flatnonzero(self.weights)
        scores, weights = np.zeros((2, len(used), len(rows.X)))
        for i, member in enumerate(self.members[j] for j in used):
            some = member.takes_part(rows.X)
            weights[i, some], scores[i, ~some] = self.weights[used[i]], -np.inf
            scores[i, some] = member.score(Encoded(*(field[some] for field in rows)))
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
        self, n_samples: int, rng: Rng, workers: Workers, given: Floats | None = None
    ) -> Floats:
        """Draw rows that equal `given` wherever that is not NaN.

        Proposals have the given cells filled in, and a weight for how likely those
        were. Keeping the proposals with the highest weight over a uniform number is
        rejection sampling, but for the few weights that exceed its threshold.
        """
        given = np.full(len(self.margins), np.nan) if given is None else given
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
        counts = rng.multinomial(n_samples, np.trim_zeros(self.weights, "b"))
        jobs = [
            (member, rows.stop - rows.start, int(rng.integers(2**63)))
            for member, count in zip(self.members, counts, strict=False)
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
