"""What the noises over rows of numbers do the same way."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from sknce._base import atomic_fit
from sknce._tables.checking import check_table, check_weights
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Seed
from sknce._utils.validation import check_int, make_rng

_BLOCK_VALUES = 2**17


def row_blocks(X: Floats) -> list[slice]:
    """Cut a table into blocks whose temporary arrays are small."""
    return blocks(len(X), max(64, _BLOCK_VALUES // X.shape[1]))


def weighted_rows(
    X: Floats, sample_weight: ArrayLike | None
) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Return the rows that have weight, their weights of mean 1, and their numbers."""
    weights = check_weights(sample_weight, len(X))
    weights = np.ones(len(X)) if weights is None else weights / weights.max()
    row_numbers = np.flatnonzero(weights)
    if len(row_numbers) < len(X):
        X, weights = X[row_numbers], weights[row_numbers]
    return X, weights / weights.mean(), row_numbers


class BaseRowNoise(DensityMixin, Stored, BaseEstimator):
    """Checks input, and leaves `_fit`, `_sample` and `_log_density` to subclasses."""

    _schema = Schema(None, **fields.COLUMNS)

    @atomic_fit
    def fit(
        self, X: ArrayLike, y: object = None, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the noise to a table.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The observations.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' relative weights.

        Returns
        -------
        self : object
            The fitted noise.
        """
        table, weights, _ = weighted_rows(
            check_table(self, X, reset=True), sample_weight
        )
        with Workers():
            self._fit(table, weights)
        return self

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Floats:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default=1
            How many.
        random_state : int, RandomState, Generator or None, default=None
            The seed.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The draws.
        """
        check_is_fitted(self)
        X = np.empty((check_int("n_samples", n_samples), self.n_features_in_))
        rng = make_rng(random_state)
        with Workers():
            for rows in row_blocks(X):
                X[rows] = self._sample(rows.stop - rows.start, rng)
        return X

    def score_samples(self, X: ArrayLike) -> Floats:
        """Return the normalized log-density of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            In nats, and in the units of `X`.
        """
        check_is_fitted(self)
        table = check_table(self, X)
        with Workers():
            parts = [self._log_density(table[rows]) for rows in row_blocks(table)]
        return np.concatenate(parts)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the mean log-density of the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        score : float
            In nats.
        """
        return float(self.score_samples(X).mean())

    def _fit(self, X: Floats, weights: Floats) -> None:
        raise NotImplementedError

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def _log_density(self, X: Floats) -> Floats:
        raise NotImplementedError
