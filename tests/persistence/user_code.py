"""A user's own functions and classes. Stored pickles refer to them by these names."""

import numpy as np
from scipy import stats

from sknce import NCEClassifier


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
