"""The independent estimate of log Z: its cap, its tolerance and its fallbacks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import sknce
from sknce import NCEDensityEstimator
from sknce.energy import BaseEnergy, Fit
from sknce.energy.monte_carlo import grid, importance, partition


@pytest.fixture(autouse=True)
def _without_quadrature(monkeypatch):
    monkeypatch.setattr(grid, "MAX_NODES", 0)


class Laplace(BaseEnergy):
    """A fixed energy, which counts the rows that it scores."""

    def __init__(self, scale=1.0):
        self.scale = scale

    def train(self, problem, plan, previous):
        self.n_scored_ = 0
        return Fit(problem.X.shape[1] * np.log(2 * self.scale), [0.0])

    def log_score(self, X):
        self.n_scored_ += len(X)
        return -abs(X).sum(axis=1) / self.scale


def fit(d=2, scale=1.0, **params):
    X = stats.laplace.rvs(size=(200, d), random_state=0)
    model = NCEDensityEstimator(Laplace(scale), noise="gaussian", random_state=0)
    return model.set_params(**params).fit(X)


def is_right(model):
    gap = model.log_partition_estimate_ - model.log_partition_
    return abs(gap) < 4 * model.log_partition_se_


def test_the_cap_is_the_number_of_draws():
    models = {
        cap: fit(partition_tol=0, max_partition_samples=cap) for cap in (200, 9000)
    }
    extra = models[9000].energy_.n_scored_ - models[200].energy_.n_scored_
    assert extra == 8800
    for cap, model in models.items():
        assert cap / 2 < model.effective_sample_size_ <= cap
        assert is_right(model)


def test_the_estimate_stops_at_the_tolerance_or_warns():
    model = fit(partition_tol=0.003)
    assert 0.0025 < model.log_partition_se_ < 0.003
    assert is_right(model)
    with pytest.warns(ConvergenceWarning, match="above partition_tol=0.003"):
        fit(partition_tol=0.003, max_partition_samples=1000)
    with pytest.raises(ValueError, match="partition_tol must be"):
        fit(partition_tol=-1)


def test_a_proposal_that_misses_the_model_is_refitted(tmp_path):
    model = fit(12, scale=0.3, partition_tol=0.02, max_partition_samples=40_000)
    assert model.log_partition_se_ < 0.02
    assert is_right(model)
    assert abs(model.sample(500, 0, n_steps=0)).mean() == pytest.approx(0.3, rel=0.05)
    # The refitted proposal is saved, here under an energy that a file can hold.
    other = NCEDensityEstimator("gaussian", noise="gaussian").fit(
        np.random.default_rng(0).normal(size=(300, 12))
    )
    other._cover = cover = model._cover
    sknce.save(other, tmp_path / "model.sknce")
    loaded, rows = sknce.load(tmp_path / "model.sknce")._cover, np.eye(12)
    assert_array_equal(loaded.log_density(rows), cover.log_density(rows))


def test_annealing_reaches_a_model_that_no_proposal_covers(monkeypatch):
    monkeypatch.setattr(importance, "_MAX_REFITS", 0)
    params = {"scale": 0.1, "max_partition_samples": 40_000, "partition_tol": 0}
    model = fit(3, **params)
    assert model.effective_sample_size_ > 100
    assert is_right(model)
    assert model.energy_.n_scored_ < 11 * 40_000
    monkeypatch.setattr(partition, "_ANNEAL_BELOW", 0)
    with pytest.warns(UserWarning, match="effective sample size"):
        fit(3, **params)
