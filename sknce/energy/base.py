"""What every energy offers, and what a parametric one offers the solver."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sknce._tables.checking import check_table
from sknce._tables.spaces import Space
from sknce._training import Workers, blocks
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats

_BLOCK_ROWS = 4096


class Energy(Stored, BaseEstimator):
    """Base of the energies. The estimator fits a copy, and sets its ``space_``."""

    _schema = Schema(
        None,
        **fields.COLUMNS,
        space_=fields.part("BoxSpace", "BinarySpace", "SphereSpace", d="d"),
    )

    space_: Space
    n_features_in_: int

    def energy(self, X: ArrayLike) -> Floats:
        """Return E: the negative log of the unnormalized density.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        energy : ndarray of shape (n_samples,)
            Infinite for a row outside the sample space.
        """
        if not hasattr(self, "space_"):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted. Pass it to "
                "NCEDensityEstimator, fit that, and use its energy_."
            )
        table = check_table(self, X, dtype=(np.float64, np.float32))
        with Workers() as workers:
            return -self._checked_log_score(table, workers)

    def _checked_log_score(self, X: Floats, workers: Workers) -> Floats:
        """Return ``-E``, or raise if it is NaN."""
        scores = self._log_score(X, workers)
        if np.isnan(scores).any():
            row = int(np.isnan(scores).argmax())
            raise ValueError(
                f"{type(self).__name__} is NaN at row {row} of X, {X[row]}. If the "
                "energy is not defined there, exclude such rows with bounds."
            )
        return scores

    def _log_score(self, X: Floats, workers: Workers) -> Floats:
        """Return ``-E``, evaluating only rows of the sample space, block by block."""
        scores = np.full(len(X), -np.inf)

        def fill(rows: slice) -> None:
            block = X[rows].astype(np.float64, copy=False)
            inside = self.space_.contains(block)
            if inside.any():
                scores[rows][inside] = -self._energy(block[inside])

        with np.errstate(all="ignore"):
            workers.map(fill, blocks(len(X), _BLOCK_ROWS))
        return scores

    def _energy(self, X: Floats) -> Floats:
        """Return E at rows of the sample space."""
        raise NotImplementedError

    def _exact_log_partition(self) -> float | None:
        """Return log Z if it has a closed form; infinity if Z is known to diverge."""
        return None

    def _exact_sampler(self) -> "tuple[Any, float] | None":
        """Return a rejection sampler, if there is one, and its envelope's log mass.

        The sampler maps a count and a generator to the draws that it accepted. They
        may lie outside the sample space.
        """
        return None


class Training(NamedTuple):
    """What a parametric energy may look at to set up its model."""

    X: Floats
    weights: Floats
    #: The noise's log-density at `X`.
    log_q: Floats
    #: The noise draws that lie in the sample space.
    draws: Floats
    feature_names: Any
    is_penalized: bool
    rng: np.random.Generator


class Model(ABC):
    """An energy's log-score as a function of a vector `theta`, for the solver.

    The log-score may differ from ``-E`` by a term that depends on `theta` alone.
    """

    #: Where the solver starts.
    start: Floats
    #: The weight of each entry's absolute value in the penalty.
    l1: Floats | None = None

    def encode(self, X: Floats) -> Floats:
        """Return rows in the form `U` that the other methods take."""
        return X

    @abstractmethod
    def log_score(self, theta: Floats, U: Floats) -> Floats:
        """Return the log-score of each row."""

    @abstractmethod
    def jacobian(self, theta: Floats, U: Floats) -> Floats:
        """Return the derivative of each row's log-score by `theta`."""

    def gradient(self, theta: Floats, U: Floats, factors: Floats) -> Floats:
        """Return the Jacobian's rows, multiplied by `factors` and summed."""
        return factors @ self.jacobian(theta, U)

    @abstractmethod
    def report(self, theta: Floats, offset: float) -> dict[str, Any]:
        """Return the energy's attributes and "log_partition", in the input's units.

        The log-score minus `offset` is the normalized log-density.
        """

    @abstractmethod
    def resume(self, previous: Any) -> Floats:
        """Return the `theta` of a fitted energy of the same class."""


class ParametricEnergy(Energy):
    """An energy with few enough parameters for a full-batch solver."""

    def _make_model(self, training: Training) -> Model:
        raise NotImplementedError


def check_more_rows_than_columns(energy: Energy, X: Floats, fix: str) -> None:
    """Raise if the covariance of `X` must be singular."""
    if len(X) <= X.shape[1]:
        raise ValueError(
            f"{type(energy).__name__} needs more rows than the {X.shape[1]} columns, "
            f"got n_samples={len(X)}. Give more rows, or {fix}."
        )


def overflow_to_infinity(energies: Floats) -> Floats:
    """Mend the NaN that a row near the largest float makes of a growing energy."""
    return np.where(np.isnan(energies), np.inf, energies)
