"""A user's own functions and classes. Stored pickles refer to them by these names."""

import numpy as np
from scipy import stats

from sknce import NCEClassifier
from sknce.energy import BaseEnergy, Fit, Partition


def quartic(theta, X):
    return np.exp(theta[0]) * (X**2).sum(axis=1) + theta[1] ** 2 * (X**4).sum(axis=1)


def squares(X):
    return np.hstack([X, X**2])


def jitter(X, rng):
    return X + rng.normal(0, 0.1, X.shape)


class LaplaceNoise:
    def fit(self, X):
        self.centre = X.mean(axis=0)
        return self

    def sample(self, n_samples, random_state):
        rng = np.random.default_rng(random_state)
        return rng.laplace(self.centre, size=(n_samples, len(self.centre)))

    def score_samples(self, X):
        return stats.laplace.logpdf(X - self.centre).sum(axis=1)


class SmallClassifier(NCEClassifier):
    """A subclass with its own signature, and a parameter named like a stored field."""

    def __init__(self, network=4, learning_rate=0.01, warm_start=False, random_state=0):
        super().__init__(
            network,
            k=2,
            max_iter=2,
            learning_rate=learning_rate,
            warm_start=warm_start,
            random_state=random_state,
        )
        self.network = network


class Independent:
    """An energy that inherits nothing: independent Laplace columns."""

    def train(self, problem, plan, previous):
        self.scale_ = np.average(abs(problem.X), axis=0, weights=problem.weights)
        return Fit(np.log(2 * self.scale_).sum(), [0.0])

    def log_score(self, X):
        return -abs(X) @ (1 / self.scale_)

    def log_partition(self, problem, plan):
        return Partition(np.log(2 * self.scale_).sum())

    def sample(self, n_samples, rng, sampling):
        return rng.laplace(0, self.scale_, (n_samples, len(self.scale_)))


class Logits(BaseEnergy):
    """Independent bits."""

    def train(self, problem, plan, previous):
        mean = problem.X.mean(axis=0)
        self.coef_ = np.log(mean / (1 - mean))
        return Fit(-np.log1p(-mean).sum(), [0.0])

    def log_score(self, X):
        return X @ self.coef_
