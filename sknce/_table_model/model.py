"""The fitted model of a table, and the questions that it answers."""

from collections.abc import Callable

import numpy as np

from sknce._table_model import conditionals, outliers
from sknce._table_model.ensemble import Ensemble, Member
from sknce._table_model.margin import Margin
from sknce._tables.space import TableSpace
from sknce._training import Workers
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Rng


class TableModel(Ensemble):
    """An ensemble on a sample space. Its methods take rows that the space has read."""

    _schema = Schema("TableModel", space=fields.part(TableSpace, d="d"))

    def __init__(
        self, space: TableSpace, margins: list[Margin], members: list[Member]
    ) -> None:
        self.space, self.margins, self.members = space, margins, members
        self.weigh(1 / len(members))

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
        return self._inside(X, lambda X: outliers.outlier_scores(self, X, workers))

    def impute(self, X: Floats, rng: Rng | None, workers: Workers) -> Floats:
        """Return `X` with estimates in its gaps or, given `rng`, with draws."""
        self.space.check(X)
        return conditionals.impute(self, X, rng, workers)

    def cell_pvalues(self, X: Floats, workers: Workers) -> Floats:
        """Return each cell's p-value: 0 beyond the bounds, and NaN for a gap."""
        is_outside = self.space.box.outside(X)
        known = np.where(is_outside, np.nan, X)
        return np.where(
            is_outside, 0.0, conditionals.cell_pvalues(self, known, workers)
        )
