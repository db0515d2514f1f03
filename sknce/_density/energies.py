"""The estimator's verbs for an energy that a single log Z normalizes.

`TableModel` has the same methods, and normalizes each row by itself.
"""

from typing import NamedTuple

import numpy as np

from sknce._training import Workers
from sknce._utils.typing import Floats, Rng
from sknce.energy import Fit, Problem, Sampling
from sknce.energy.choosing import FittedEnergy
from sknce.energy.contrast import best_offset, contrast
from sknce.energy.covers.fitting import Cover
from sknce.energy.monte_carlo.target import score_rows, unchecked_scores
from sknce.noise import RowNoise
from sknce.noise.rows import log_density


class Normalized(NamedTuple):
    """A fitted energy, with what the estimator has found out about it."""

    energy: FittedEnergy
    noise: RowNoise
    cover: Cover | None
    log_partition: float
    #: The value of each column that was constant in training, and NaN elsewhere.
    constants: Floats
    #: The length of each Markov chain, if draws come from chains.
    n_steps: int

    def score(self, X: Floats, workers: Workers) -> Floats:
        """Return each row's log-density."""
        return score_rows(self.energy, X, workers) - self.log_partition

    def noise_score(self, X: Floats, workers: Workers) -> Floats:
        """Return each row's log-density under the noise."""
        return log_density(self.noise, X)

    def outlier_scores(self, X: Floats, workers: Workers) -> Floats:
        """Return the scores that ``offset_`` is a quantile of: low for an outlier."""
        # The fit sets a threshold even if Z is infinite, and log Z therefore NaN.
        scores = score_rows(self.energy, X, workers) - np.nan_to_num(self.log_partition)
        # The fit gives a constant column an arbitrary width, which must not excuse a
        # change in it. The tolerance allows for single precision.
        with np.errstate(over="ignore"):
            changes = np.abs(X - self.constants) > 1e-6 * np.abs(self.constants)
        return np.where(changes.any(axis=1), -np.inf, scores)

    def sample(self, n_samples: int, rng: Rng, workers: Workers) -> Floats:
        """Return draws."""
        rest = self.log_partition, self.n_steps, workers
        sampling = Sampling(self.noise, self.cover, *rest)
        return np.asarray(self.energy.sample(n_samples, rng, sampling))


def train_frozen(energy: FittedEnergy, problem: Problem) -> Fit:
    """Learn only log Z, for an energy that keeps an earlier fit."""
    X, weights, workers = problem.X, problem.weights, problem.workers
    problem.check_memory(energy, len(X))
    log_q, draws, draws_log_q = problem.noise_sample()
    ratios = score_rows(energy, X, workers) - log_q
    noise_ratios = unchecked_scores(energy, draws, workers) - draws_log_q
    offset = best_offset(ratios, noise_ratios, weights)
    loss = contrast(problem.objective, ratios, noise_ratios, offset, weights).loss
    return Fit(offset, [loss / len(X)])
