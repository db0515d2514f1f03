import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.neighbors import KernelDensity

from sknce.noise import (
    BernoulliNoise,
    GaussianNoise,
    MixtureNoise,
    SphereNoise,
    UniformNoise,
    UnigramNoise,
)
from sknce.noise.rows import fit_noise
from tests.density.common import grid, parametric

_rng = np.random.default_rng(0)
X = _rng.gamma(4.0, 0.4, (400, 2)) @ [[1.0, 0.4], [0.0, 0.8]] - 1.5


def fitted(noise, X=X, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    return fit_noise(noise, X, weights, np.random.default_rng(0))


@pytest.mark.parametrize(
    "noise",
    [
        "auto",
        "uniform",
        GaussianNoise(1.3),
        MixtureNoise(3),
        MixtureNoise(2, warp=True, bounds=(-1.5, np.inf)),
        stats.logistic([0.0, 1.0], 0.5),
        stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 1]]),
        GaussianMixture(2, random_state=0),
        BayesianGaussianMixture(n_components=9, tol=1, random_state=0),
        KernelDensity(bandwidth=0.4),
    ],
    ids=lambda noise: noise if isinstance(noise, str) else type(noise).__name__,
)
def test_draws_follow_the_normalized_density(noise):
    noise = fitted(noise, X[:150])
    points, area = grid(-6, 9, 90 if hasattr(noise, "tree_") else 300)
    mass = np.exp(noise.score_samples(points)) * area
    assert mass.sum() == pytest.approx(1, abs=0.02)
    draws = noise.sample(20_000, random_state=0)
    # The first half alone would be off if the draws were sorted by component.
    for corner in ([0, 0], [1, 1], [-0.5, 2]):
        share = (draws[:10_000] < corner).all(axis=1).mean()
        assert share == pytest.approx(mass[(points < corner).all(1)].sum(), abs=0.02)
    assert_array_equal(noise.sample(5, random_state=1), noise.sample(5, random_state=1))
    assert (noise.sample(5, random_state=1) != noise.sample(5, random_state=2)).all()


def test_gaussian_noise_has_the_weighted_moments(rng):
    weights = rng.integers(0, 4, len(X))
    noise = GaussianNoise(2.0).fit(X, sample_weight=weights)
    repeated = np.repeat(X, weights, axis=0)
    covariance = 4 * np.cov(repeated.T, bias=True)
    assert_allclose(noise.covariance_, covariance)
    truth = stats.multivariate_normal(repeated.mean(axis=0), covariance)
    assert_allclose(noise.score_samples(X), truth.logpdf(X))


@pytest.mark.parametrize("noise", [MixtureNoise(2, warp=True), GaussianMixture(2)])
def test_weights_reach_the_noise(noise):
    weights = np.where(X[:, 0] > 0, 1.0, 1e-6)
    draws = fitted(noise, weights=weights).sample(2000, random_state=0)
    assert (draws[:, 0] > -0.3).mean() > 0.97


def test_uniform_noise_fills_the_bounds_of_its_estimator():
    model = parametric("gaussian", noise="uniform", bounds=(-2, 8)).fit(X)
    assert_allclose(
        model.noise_.score_samples([[-2, 8], [8.1, 0]]), [-np.log(100), -np.inf]
    )


@pytest.mark.parametrize("name", ["auto", "uniform"])
def test_the_largest_floats_have_a_finite_density(name):
    far = np.finfo(float).max
    scores = fitted(name, X[:60] * 1e-3).score_samples([[0, 0], [1e9, 0], [far, -far]])
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()


def test_the_warp_finds_a_lognormal(rng):
    Z = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 4000)
    truth = stats.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]]).logpdf(Z) - Z.sum(1)
    noise = MixtureNoise(1, warp=True, random_state=0).fit(np.exp(Z[:2000]))
    assert noise.score(np.exp(Z[2000:])) == pytest.approx(truth[2000:].mean(), abs=0.05)


def test_binary_and_spherical_noise_are_normalized():
    bits = np.indices((2, 2, 2)).reshape(3, -1).T
    noise = BernoulliNoise().fit(bits[:4])
    assert np.exp(noise.score_samples(bits)).sum() == pytest.approx(1)
    assert_allclose(noise.sample(9000, 0).mean(axis=0), [1 / 6, 0.5, 0.5], atol=0.02)
    sphere = SphereNoise().fit(np.eye(3))
    assert_allclose(sphere.score_samples(sphere.sample(5, 0)), -np.log(4 * np.pi))
    assert noise.score([[0, 0, 2]]) == sphere.score([[0, 0, 2]]) == -np.inf


@pytest.mark.parametrize("make", [GaussianNoise, GaussianMixture, KernelDensity])
def test_a_noise_is_fitted_afresh_unless_frozen(make):
    X = np.random.default_rng(0).normal(size=(30, 2))
    noise = make().fit(X + 1)
    before = noise.score_samples(X)
    assert_allclose(fitted(FrozenEstimator(noise), X).score_samples(X), before)
    assert fitted(noise, X).score(X) > before.mean()
    assert_array_equal(noise.score_samples(X), before)


class Laplace:
    def fit(self, X):
        self.distribution = stats.laplace(X.mean(axis=0), X.std(axis=0))

    def sample(self, n_samples, random_state):
        return self.distribution.rvs((n_samples, 2), random_state)

    def score_samples(self, X):
        return self.distribution.logpdf(X).sum(axis=1)


def test_any_object_with_the_protocol_serves(rng):
    model = parametric("gaussian", noise=Laplace()).fit(rng.normal(5, 2, (3000, 2)))
    assert_allclose(model.energy_.precision_, np.eye(2) / 4, atol=0.03)


class Flat(Laplace):
    def sample(self, n_samples, random_state):
        return np.zeros(n_samples)


class Unsummed(Laplace):
    def score_samples(self, X):
        return self.distribution.logpdf(X)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ("unigram", "noise='unigram' is not known here.*'auto'"),
        (UnigramNoise(), "is discrete"),
        (stats.poisson(2), "Column 0 of X is integer, and cannot be"),
        (GaussianNoise, r"is a class.*GaussianNoise\(\)"),
        (3, "has no method fit"),
        (stats.uniform(-1, 9), "density is zero at row"),
        (stats.multivariate_normal(np.zeros(3)), "X has 2 columns"),
        (stats.norm(np.zeros(3)), "X has 2 columns"),
        (KernelDensity(kernel="cosine"), "kernel='cosine'"),
        (FrozenEstimator(GaussianNoise().fit(X[:, :1])), "fitted on 1 columns"),
        (GaussianNoise(0), "scale must be"),
        (MixtureNoise(500), "needs at least 500 rows"),
        (UniformNoise((0, 1)), "outside the bounds"),
        (Flat(), r"noise.sample\((\d+)\) returned shape \(\1,\)"),
        (Unsummed(), "one log-density for each row"),
        (BernoulliNoise(), "binary data.*row 0, column 0"),
        (SphereNoise(), "row 0 of X has length"),
    ],
)
def test_a_bad_noise_is_named(noise, message):
    with pytest.raises((ValueError, TypeError), match=message):
        parametric("gaussian", noise=noise).fit(X)
