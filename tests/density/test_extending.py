"""An energy and a noise of a user's own, written from public names alone."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import minimize
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from sknce import NCEDensityEstimator
from sknce.energy import BaseEnergy, Energy, Fit, Partition

X = np.random.default_rng(0).laplace(0, 2, (1500, 1))


class PowerEnergy(BaseEnergy):
    """E(x) = rate * abs(x) ** power."""

    def __init__(self, power=2):
        self.power = power

    def log_score(self, X):
        return -self.rate_ * abs(X[:, 0]) ** self.power

    def train(self, problem, plan, previous):
        draws, inside = problem.draw(len(problem.X))
        log_q, noise_log_q = problem.log_q(problem.X), problem.log_q(draws)

        def loss(x):
            self.rate_ = np.exp(x[0])
            scores = np.where(inside, self.log_score(draws), -1e30)
            result = problem.objective.loss_gradient(
                self.log_score(problem.X),
                scores.reshape(-1, plan.k),
                log_q,
                noise_log_q.reshape(-1, plan.k),
                log_partition=x[1],
                sample_weight=problem.weights,
            )
            return result.loss / len(problem.X)

        best = minimize(loss, [-1.0, 1.0])
        return Fit(log_partition=best.x[1], loss_curve=[loss(best.x)])


class CauchyNoise(BaseEstimator):
    def __init__(self, width=1.0):
        self.width = width

    def fit(self, X):
        self.scale_ = self.width * np.median(abs(X), axis=0)
        return self

    def sample(self, n_samples, random_state):
        shape = (n_samples, len(self.scale_))
        return stats.cauchy(0, self.scale_).rvs(shape, random_state)

    def score_samples(self, X):
        return stats.cauchy.logpdf(X, 0, self.scale_).sum(axis=1)


class Laplace:
    """It inherits nothing, and does not even use the noise."""

    def train(self, problem, plan, previous):
        self.scale_ = np.average(abs(problem.X[:, 0]), weights=problem.weights)
        self.n_fits_ = 1 if previous is None else previous.n_fits_ + 1
        return Fit(np.log(2 * self.scale_), [0.0], attributes={"scale_": self.scale_})

    def log_score(self, X):
        return -abs(X[:, 0]) / self.scale_

    def log_partition(self, problem, plan):
        return Partition(np.log(2 * self.scale_))

    def sample(self, n_samples, rng, sampling):
        return rng.laplace(0, self.scale_, (n_samples, 1))


def test_a_search_over_a_new_energy_and_a_new_noise():
    model = NCEDensityEstimator(PowerEnergy(), noise=CauchyNoise(), random_state=0)
    grid = {"energy__power": [2, 1], "noise__width": [1.0, 2.0]}
    best = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X).best_estimator_
    assert best.energy_.power == 1
    assert best.energy_.rate_ == pytest.approx(0.5, abs=0.04)
    exact = np.log(2 / best.energy_.rate_)
    assert best.log_partition_estimate_ == pytest.approx(exact, abs=3e-5)
    draws = best.sample(1000, 0, n_steps=10)[:, 0]
    assert stats.kstest(draws, stats.laplace(0, 2).cdf).statistic < 0.06


def test_any_object_with_the_four_methods_is_an_energy():
    energy = Laplace()
    assert isinstance(energy, Energy)
    model = NCEDensityEstimator(energy, noise="gaussian", warm_start=True).fit(X)
    assert not vars(energy)
    scores = model.score_samples(X)
    assert_allclose(scores, stats.laplace(0, model.scale_).logpdf(X[:, 0]))
    assert model.sample(3).shape == (3, 1)
    assert model.fit(X).energy_.n_fits_ == 2
    assert_array_equal(pickle.loads(pickle.dumps(model)).score_samples(X), scores)
    frozen = NCEDensityEstimator(FrozenEstimator(model.energy_), noise=CauchyNoise())
    assert_array_equal(frozen.fit(X[:500]).score_samples(X), scores)


def test_an_energy_that_breaks_the_protocol_is_named():
    class Columns(Laplace):
        def log_score(self, X):
            return -abs(X)

    with pytest.raises(ValueError, match=r"log_score returned shape \(1500, 1\)"):
        NCEDensityEstimator(Columns(), noise="gaussian").fit(X)
    with pytest.raises(TypeError, match="train, log_score, log_partition and sample"):
        NCEDensityEstimator(Laplace).fit(X)
