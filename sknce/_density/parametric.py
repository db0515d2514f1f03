"""The density estimator's methods for judging a parametric model."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from sknce._density.summary import Summary
from sknce._utils.validation import check_real
from sknce.energy.monte_carlo.partition import MIN_EFFECTIVE_SIZE

_PARAMETRIC = "'gaussian', 'ica', ExponentialFamily or CustomEnergy"


class ParametricMixin:
    """`summary`, `aic` and `bic`."""

    energy_: Any
    log_partition_: float
    n_parameters_: int
    score_samples: Any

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
        if not hasattr(self.energy_, "named_estimates"):
            raise ValueError(
                f"summary needs a parametric energy, and this is {self.energy_!r}. Use "
                f"{_PARAMETRIC}."
            )
        names, values, errors = self.energy_.named_estimates(
            self.log_partition_, getattr(self, "standard_errors_", None)
        )
        margin = ndtri((1 + level) / 2) * errors
        return Summary(names, values, errors, values - margin, values + margin, level)

    def aic(self, X: ArrayLike) -> float:
        """Return Akaike's information criterion of a parametric energy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.

        Returns
        -------
        aic : float
            ``2 * n_parameters_`` less twice the summed log-likelihood. Lower is better.
        """
        return self._deviance(X)[0] + 2 * self.n_parameters_

    def bic(self, X: ArrayLike) -> float:
        """Return the Bayesian information criterion of a parametric energy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.

        Returns
        -------
        bic : float
            ``n_parameters_ * log(n_samples)`` less twice the summed log-likelihood.
            Lower is better.
        """
        deviance, n_rows = self._deviance(X)
        return deviance + self.n_parameters_ * math.log(n_rows)

    def _deviance(self, X: ArrayLike) -> tuple[float, int]:
        """Return minus twice the summed log-likelihood, and the number of rows."""
        check_is_fitted(self)
        if not hasattr(self, "n_parameters_"):
            raise ValueError(
                "aic and bic need n_parameters_, which this model lacks. Fit it with a "
                f"parametric energy that is not frozen: {_PARAMETRIC}. Compare other "
                "models by their score on held-out rows."
            )
        scores = self.score_samples(X)
        is_sound = getattr(self, "effective_sample_size_", 0) >= MIN_EFFECTIVE_SIZE
        return -2 * float(np.sum(scores)) if is_sound else math.nan, len(scores)
