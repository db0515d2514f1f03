"""A weighted average of the probabilities that several members give."""

from collections.abc import Callable
from typing import Protocol, TypeVar, cast

import numpy as np

from sknce._table_model.network import TableNetwork
from sknce._table_model.noise import TableNoise
from sknce._table_model.parts import Encoded, Parts
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Rng

_Result = TypeVar("_Result")

_BLOCK_CELLS = 2**16


class Walk(Protocol):
    """A member's pass through the parts of some rows, each given those before it."""

    #: The order of the columns, in which a derived one follows its sources.
    columns: list[int]

    def draw(self, part: int, which: Indices) -> Floats:
        """Return a value of the part for some of the rows. It may be called again."""

    def weigh(self, part: int) -> Floats:
        """Return the log-likelihood of the part's cells, on the warped scale."""


class Member(Protocol):
    """A normalized distribution over the rows: a network, or the noise."""

    def score(self, rows: Encoded) -> Floats:
        """Return each row's log-likelihood."""

    def walk(self, rows: Encoded, rng: Rng, is_free: bool = False) -> Walk:
        """Start a pass through rows, in which no cell is given if `is_free`."""


class Ensemble(Stored):
    """The `members`, of which the last is the noise, with their `weights`."""

    _schema = Schema(
        None,
        parts=fields.part(Parts, d="d"),
        members=fields.list_of(fields.part(TableNetwork, TableNoise)),
        weights=fields.array(np.float64, "n_members", non_negative=True),
    )

    parts: Parts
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

    @property
    def shares(self) -> Floats:
        """The members' weights in drawing and in filling cells.

        A noise that omits columns may improve the score, but its rows would lack the
        relations of those columns, and so give a small group the numbers of all others.
        """
        if not self.weights[-1] or not self.noise.omits_columns:
            return self.weights
        return np.append(self.weights[:-1] / self.weights[:-1].sum(), 0)

    def weigh(self, noise_weight: float) -> None:
        """Give the noise this weight, and all other members equal shares."""
        n = len(self.members) - 1
        self.weights = np.array([(1 - noise_weight) / n] * n + [noise_weight])

    def _check_state(self, check: fields.Check) -> None:
        check.shape("members", (len(self.members),), "n_members")
        check.type("members", self.members[-1], TableNoise)
        is_shared = all(vars(each)["parts"] is self.parts for each in self.members)
        check.require(is_shared, "members", "of the same parts")
        is_whole = abs(self.weights.sum() - 1) < 1e-9 and self.weights[:-1].any()
        check.require(is_whole, "weights", "shares, some of them the networks'")

    def map(
        self, function: Callable[[Encoded], _Result], X: Floats, workers: Workers
    ) -> list[_Result]:
        """Apply a function to the encoded rows of `X`, block by block."""
        parts, size = self.parts, int(np.clip(_BLOCK_CELLS // X.shape[1], 512, 4096))
        return workers.map(
            lambda rows: function(parts.encode(parts.expand(X[rows]))),
            blocks(len(X), size),
        )

    def member_scores(self, rows: Encoded) -> Floats:
        """Return the log of each weighted member's probability of each row."""
        used = np.flatnonzero(self.weights)
        return np.array(
            [self.members[i].score(rows) + np.log(self.weights[i]) for i in used]
        )

    def score_encoded(self, rows: Encoded) -> Floats:
        """Return each encoded row's log-likelihood."""
        return np.logaddexp.reduce(self.member_scores(rows))

    def score(self, X: Floats, workers: Workers) -> Floats:
        """Return each row's log-likelihood."""
        return np.concatenate(self.map(self.score_encoded, X, workers))
