"""A noise from another library works rightly, or is refused with the cause."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KernelDensity
from sklearn.preprocessing import FunctionTransformer

from sknce import NCEDensityEstimator
from sknce.energy import ExponentialFamily
from sknce.noise.rows import fit_noise, noise_traits

X = np.random.default_rng(0).normal(size=(100, 2))
needs_new_scipy = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="old SciPy")


def fitted(noise, X=X):
    return fit_noise(noise, X, np.ones(len(X)), np.random.default_rng(0))


class Mismatched:
    """Draws from one distribution and scores by another, times a factor."""

    def __init__(self, drawn, scored=None, factor=1, sample_space="real"):
        self.drawn, self.scored, self.factor = drawn, scored or drawn, factor
        self.sample_space = sample_space

    def fit(self, X):
        self.n_features_in_ = X.shape[1]

    def sample(self, n_samples, random_state):
        size = n_samples if hasattr(self.drawn, "cov") else (n_samples, 2)
        return self.drawn.rvs(size=size, random_state=random_state)

    def score_samples(self, X):
        score = getattr(self.scored, "logpdf", None) or self.scored.logpmf
        return score(X).reshape(len(X), -1).sum(axis=1) + np.log(self.factor)


CORRELATED = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])


@pytest.mark.parametrize(
    ("noise", "cause"),
    [
        (Mismatched(stats.norm(), factor=0.9), "about 0.9 times the mass"),
        (Mismatched(stats.cauchy(), factor=2), "about 2 times the mass"),
        (FrozenEstimator(Mismatched(stats.norm(), factor=2)), "about 2 times"),
        (Mismatched(stats.norm(), stats.norm(0.2)), "draws in other places"),
        (Mismatched(stats.norm(), stats.norm(0, 1.2)), "does not draw from"),
        (Mismatched(CORRELATED, stats.norm()), "does not draw from"),
        (Mismatched(stats.poisson(3)), "must say so in its attribute sample_space"),
        (Mismatched(stats.poisson(3), stats.poisson(4), 1, "integer"), "does not draw"),
        (Mismatched(stats.bernoulli(0.3), None, 2, "binary"), "about 2 times"),
        (Mismatched(stats.norm(), None, 1, "sphere"), "draws values outside it"),
        (stats.poisson(3, loc=0.5), "noise poisson does not draw"),
        (KernelDensity(metric="manhattan"), "metric='manhattan'.*Use metric='euclid"),
    ],
)
def test_a_noise_that_is_not_what_it_seems_is_refused(noise, cause):
    if isinstance(noise, FrozenEstimator):
        noise.estimator.fit(X)
    with pytest.raises(ValueError, match=cause):
        fitted(noise)


@pytest.mark.parametrize(
    ("noise", "n_features"),
    [
        (stats.cauchy(), 1),
        (stats.levy(), 3),
        (stats.gamma(0.05), 2),
        (stats.uniform(1e9, 1e-3), 2),
        (stats.lognorm(3), 30),
        (stats.poisson([0.01, 3, 1e4]), 3),
        (stats.zipf(2), 2),
        (Mismatched(stats.bernoulli(0.01), sample_space="binary"), 2),
        (KernelDensity(bandwidth=1e-4, kernel="tophat"), 2),
        (KernelDensity(metric="manhattan"), 1),
    ],
)
def test_a_sound_noise_passes_however_odd_its_shape(noise, n_features, rng):
    noise = fitted(noise, rng.normal(size=(9, n_features)))
    assert np.isfinite(noise.score_samples(noise.sample(5, random_state=0))).all()


@pytest.mark.parametrize(
    "energy", ["mlp", ExponentialFamily(FunctionTransformer(np.cos))]
)
@pytest.mark.parametrize("low", [0, -np.pi, 10])
def test_a_periodic_noise_serves_the_turn_that_the_bounds_choose(energy, low):
    noise, bounds = stats.vonmises(1.5), (low, low + 2 * np.pi)
    angles = (noise.rvs((500, 1), random_state=0) - low) % (2 * np.pi) + low
    model = NCEDensityEstimator(energy, noise=noise, bounds=bounds, random_state=0)
    if energy == "mlp":
        model.set_params(max_iter=1, early_stopping=False)
    circle = low + 2 * np.pi * (np.arange(400)[:, None] + 0.5) / 400
    shares = np.exp(model.fit(angles).score_samples(circle)) * 2 * np.pi / 400
    assert shares.sum() == pytest.approx(1, abs=0.03)
    assert model.score(angles) == pytest.approx(noise.logpdf(angles).mean(), abs=0.05)
    in_first_half = model.sample(2000, 0, n_steps=10) < low + np.pi
    assert in_first_half.mean() == pytest.approx(shares[:200].sum(), abs=0.04)


@pytest.mark.parametrize("bounds", [(0, 2 * np.pi), None])
def test_a_density_where_only_the_data_lies_is_refused(bounds):
    angles = stats.vonmises(1.5).rvs((200, 2), random_state=0) % (2 * np.pi)
    noise = Mismatched(stats.vonmises(1.5))
    with pytest.raises(ValueError, match="does not draw from the density"):
        NCEDensityEstimator("mlp", noise=noise, bounds=bounds).fit(angles)


@needs_new_scipy
@pytest.mark.parametrize(
    "wrap",
    [
        lambda normal: normal,
        lambda normal: stats.truncate(normal, 0, 100),
        lambda normal: stats.Mixture([normal, stats.Normal(mu=55, sigma=20)]),
        lambda normal: 2 * normal - 50,
    ],
)
def test_scipys_normal_keeps_its_parameters_when_copied(wrap, rng):
    noise, X = wrap(stats.Normal(mu=50, sigma=10)), rng.normal(50, 10, (300, 1))
    model = NCEDensityEstimator("gaussian", noise=noise, random_state=0)
    model = pickle.loads(pickle.dumps(clone(model))).fit(X)
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.noise_.score_samples(X), noise.logpdf(X[:, 0]))
    assert model.score(X) == pytest.approx(
        stats.norm(50, 10).logpdf(X).mean(), abs=0.05
    )


@needs_new_scipy
def test_scipys_binomial_gives_probabilities_on_the_integers():
    noise = fitted(stats.Binomial(n=5, p=0.3), X[:, :1])
    assert noise_traits(noise).sample_space == "integer"
    counts = np.arange(-1.0, 7)[:, None]
    assert_allclose(
        noise.score_samples(counts), stats.binom(5, 0.3).logpmf(counts[:, 0])
    )
