"""The density estimator's methods for judging a parametric model."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from sknce._density.summary import Summary
from sknce._tables.checking import check_weights
from sknce._training import Workers
from sknce._utils.typing import Floats
from sknce._utils.validation import check_real
from sknce.energy import BaseEnergy
from sknce.energy.choosing import FittedEnergy
from sknce.energy.covers.fitting import Cover
from sknce.energy.monte_carlo.importance import Importance
from sknce.energy.monte_carlo.partition import MIN_EFFECTIVE_SIZE, refine_partition
from sknce.energy.parametric.base import ParametricEnergy
from sknce.noise import RowNoise

# A criterion may spend this many times max_partition_samples on log Z.
_MORE_DRAWS = 50
_PARAMETRIC = "'gaussian', 'ica', ExponentialFamily or CustomEnergy"


class ParametricMixin:
    """`summary`, `aic` and `bic`."""

    max_partition_samples: int
    n_jobs: int | None
    energy_: FittedEnergy
    noise_: RowNoise
    log_partition_: float
    log_partition_estimate_: float
    log_partition_se_: float
    effective_sample_size_: float
    n_parameters_: int
    _cover: Cover | None
    score_samples: Callable[..., Floats]

    def summary(self, level: float = 0.95) -> Summary:
        """Return a parametric energy's estimates, with their errors, by name.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        summary : Summary
            It prints as a table. Its errors and intervals are NaN if the fit has no
            `standard_errors_`, as under a penalty.
        """
        check_is_fitted(self)
        level = check_real("level", level, 0, 1, closed="neither")
        if not isinstance(self.energy_, ParametricEnergy):
            raise ValueError(
                f"summary needs a parametric energy, and this is {self.energy_!r}. Use "
                f"{_PARAMETRIC}."
            )
        names, values, errors = self.energy_.named_estimates(
            self.log_partition_, getattr(self, "standard_errors_", None)
        )
        margin = ndtri((1 + level) / 2) * errors
        return Summary(names, values, errors, values - margin, values + margin, level)

    def aic(self, X: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion of a parametric energy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row stands for, as in `fit`.

        Returns
        -------
        aic : float
            ``2 * n_parameters_`` less twice the summed log-likelihood. Lower is better.

        Raises
        ------
        ValueError
            If log Z is from Monte Carlo, and 50 times `max_partition_samples` more
            draws would leave the criterion a standard error over 1.
        """
        return self._deviance(X, sample_weight)[0] + 2 * self.n_parameters_

    def bic(self, X: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion of a parametric energy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row stands for, as in `fit`.

        Returns
        -------
        bic : float
            ``n_parameters_ * log(n_samples)`` less twice the summed log-likelihood.
            Lower is better. ``n_samples`` is the sum of the weights.

        Raises
        ------
        ValueError
            If log Z is from Monte Carlo, and 50 times `max_partition_samples` more
            draws would leave the criterion a standard error over 1.
        """
        deviance, n_rows = self._deviance(X, sample_weight)
        return deviance + self.n_parameters_ * math.log(n_rows)

    def _deviance(
        self, X: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[float, float]:
        """Return minus twice the summed log-likelihood, and the number of rows."""
        check_is_fitted(self)
        if not hasattr(self, "n_parameters_"):
            raise ValueError(
                "aic and bic need n_parameters_, which this model lacks. Fit it with a "
                f"parametric energy that is not frozen: {_PARAMETRIC}. Compare other "
                "models by their score on held-out rows."
            )
        scores = self.score_samples(X)
        weights = check_weights(sample_weight, len(scores))
        weights = np.ones(len(scores)) if weights is None else weights
        n_rows, total = float(weights.sum()), weights[weights > 0] @ scores[weights > 0]
        if math.isfinite(total):
            total -= n_rows * (
                self._log_partition(n_rows) - self.log_partition_estimate_
            )
        return -2 * float(total), n_rows

    def _log_partition(self, n_rows: float) -> float:
        """Return a log Z that gives the deviance of so many rows an error under 1."""
        tol, energy = 1 / (2 * n_rows), self.energy_
        is_sound = self.effective_sample_size_ >= MIN_EFFECTIVE_SIZE
        if is_sound and self.log_partition_se_ < tol:
            return self.log_partition_estimate_
        assert isinstance(energy, BaseEnergy)
        assert self._cover is not None
        most_draws = _MORE_DRAWS * self.max_partition_samples
        with Workers(self.n_jobs) as workers:
            sampler = Importance.of(energy, self.noise_, self._cover, workers)
            value, error, *_ = refine_partition(sampler, tol, most_draws)
        if not error < tol:
            needed = 2 * self.max_partition_samples * (error / tol) ** 2
            raise ValueError(
                f"aic and bic of {n_rows:,.0f} rows would have a Monte Carlo error of "
                f"{error / tol:.3g}, which is over 1, after {most_draws:,} draws for "
                "log Z. Compare models by their score on held-out rows, or raise "
                f"max_partition_samples to about {needed:.0e}, which needs no new fit."
            )
        return value
