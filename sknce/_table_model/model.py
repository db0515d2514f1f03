"""The fitted model of a table, and the questions that it answers."""

from collections.abc import Callable

import numpy as np

from sknce._table_model import queries, sampling
from sknce._table_model.ensemble import Ensemble, Member
from sknce._table_model.outliers import OutlierScale
from sknce._table_model.parts import Parts
from sknce._tables.given import Given
from sknce._tables.space import TableSpace
from sknce._training import Workers
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Rng
from sknce.noise import RowNoise
from sknce.noise.base import BaseRowNoise


class TableModel(Ensemble):
    """An ensemble on a sample space. Its methods take rows that the space has read.

    `contrasted` is the fitted noise that the user chose. It is that of the last member,
    unless it has no conditionals.
    """

    _schema = Schema(
        "TableModel",
        derived=["_outliers"],
        contrasted=fields.part(BaseRowNoise).or_none(),
    )

    def __init__(
        self, parts: Parts, members: list[Member], contrasted: RowNoise | None
    ) -> None:
        self.parts, self.members, self.contrasted = parts, members, contrasted
        self.weigh(0 if self.noise.is_blind else 1 / len(members))
        self._derive()

    def _derive(self) -> None:
        self._outliers = OutlierScale()

    @property
    def space(self) -> TableSpace:
        """The sample space."""
        return self.parts.space

    def _inside(self, X: Floats, score: Callable[[Floats], Floats]) -> Floats:
        scores, inside = np.full(len(X), -np.inf), self.space.contains(X)
        if inside.any():
            scores[inside] = score(X if inside.all() else X[inside])
        return scores

    def score(self, X: Floats, workers: Workers) -> Floats:
        """Return each row's log-likelihood: ``-inf`` beyond the bounds."""
        return self._inside(X, lambda X: Ensemble.score(self, X, workers))

    def noise_score(self, X: Floats, workers: Workers) -> Floats:
        """Return the log-likelihood of rows of the space under the noise."""
        return np.concatenate(self.map(self.noise.score, X, workers))

    def outlier_scores(self, X: Floats, workers: Workers) -> Floats:
        """Return log-densities that allow for each row's gaps and point masses."""
        return self._inside(X, lambda X: self._outliers.scores(self, X, workers))

    def sample(
        self,
        n_samples: int,
        rng: Rng,
        workers: Workers,
        given: Given | None = None,
        gaps: bool = False,
    ) -> Floats:
        """Draw rows that have what is `given`, with some cells left empty if `gaps`."""
        given = given or Given.read({}, self.space)
        return sampling.sample(self, n_samples, rng, workers, given, gaps)

    def impute(self, X: Floats, rng: Rng | None, workers: Workers) -> Floats:
        """Return `X` with estimates in its gaps or, given `rng`, with draws."""
        self.space.check(X)
        return queries.impute(self, X, rng, workers)

    def cell_pvalues(self, X: Floats, workers: Workers) -> Floats:
        """Return each cell's p-value: 0 beyond the bounds, and NaN for a gap."""
        is_outside = self.space.box.outside(X)
        known = np.where(is_outside, np.nan, X)
        return np.where(is_outside, 0.0, queries.cell_pvalues(self, known, workers))
