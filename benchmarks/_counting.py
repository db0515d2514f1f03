"""Two recommenders that only count, with the call that sknce's scorers need."""

from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize


class BestSellers(BaseEstimator):
    """The commonest items, for everyone."""

    def fit(self, X: list[list[str]], y: None = None) -> Self:
        self.items_, self.counts_ = np.unique(list(chain(*X)), return_counts=True)
        self.rows_ = {item: row for row, item in enumerate(self.items_.tolist())}
        return self

    def _scores(self, history: list[int]) -> NDArray:
        return self.counts_ / self.counts_.sum()

    def predict_top(self, X: Any, n: int, *, exclude_seen: bool = False) -> NDArray:
        best = []
        for items in X:
            history = [self.rows_[item] for item in items if item in self.rows_]
            scores = self._scores(history)
            scores[history if exclude_seen else []] = -1
            top = np.argpartition(-scores, n)[:n]
            best.append(top[np.argsort(-scores[top])])
        return self.items_[np.array(best)]


class CoOccurrence(BestSellers):
    """The items that were bought near those of the history.

    Pairs up to five apart count in both directions, by a factor of 0.6 less for each
    step between them. Each item's counts are scaled to add up to 1. The history counts
    by a factor of 0.5 less for each step back. Best sellers break ties.
    """

    def fit(self, X: list[list[str]], y: None = None) -> Self:
        super().fit(X)
        rows = np.array([self.rows_[item] for item in chain(*X)])
        owners = np.repeat(np.arange(len(X)), list(map(len, X)))
        self.pairs_ = csr_array((len(self.items_),) * 2)
        for gap in range(1, 6):
            first = np.flatnonzero(owners[:-gap] == owners[gap:])
            weights = np.full(len(first), 0.6 ** (gap - 1))
            pairs = csr_array(
                (weights, (rows[first], rows[first + gap])), self.pairs_.shape
            )
            self.pairs_ += pairs + pairs.T
        self.pairs_ = normalize(self.pairs_, "l1")
        return self

    def _scores(self, history: list[int]) -> NDArray:
        weights = 0.5 ** np.arange(len(history))[::-1]
        return weights @ self.pairs_[history] + 1e-9 * super()._scores(history)
