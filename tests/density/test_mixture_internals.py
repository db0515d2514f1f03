import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from sknce._training import Workers
from sknce.noise.mixture.em import Gaussians, QuadraticForm, expect
from sknce.noise.mixture.warp import Warp, WarpFit
from tests.density.common import finite_differences

# The first uses monomials, and the second the points themselves.
SHAPES = [(3, 2), (2, 17)]


def random_mixture(size, d, rng):
    roots = rng.normal(size=(size, d, d)) / d**0.5
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(d)
    weights = rng.dirichlet(np.ones(size))
    return Gaussians(weights, rng.normal(size=(size, d)) / 3, covariances)


@pytest.mark.parametrize(("size", "d"), SHAPES)
def test_the_e_step_agrees_with_its_definition(size, d, rng):
    mixture = random_mixture(size, d, rng)
    assert QuadraticForm(mixture).uses_monomials == (d == 2)
    X, weights = rng.normal(size=(700, d)), rng.random(700)
    joint = mixture.weights[:, None] * [
        stats.multivariate_normal(mean, factor @ factor.T).pdf(X)
        for mean, factor in zip(mixture.means, mixture.factors, strict=True)
    ]
    assert_allclose(mixture.log_density(X.T), np.log(joint.sum(axis=0)))

    moments, _ = expect(mixture, X.T, weights, Workers())
    for i, shares in enumerate(weights * joint / joint.sum(axis=0)):
        scatter = shares.sum() * np.cov(X.T, aweights=shares, bias=True)
        assert_allclose(moments.means[i], shares @ X / shares.sum(), atol=1e-6)
        assert_allclose(moments.scatters[i], scatter, atol=1e-4)


@pytest.mark.parametrize(("size", "d"), [(1, 3), *SHAPES])
def test_the_warps_gradient(size, d, rng):
    U, weights = rng.gamma(3.0, size=(d, 200)), rng.random(200) + 0.5
    warp = Warp.starts(U)[1].standardized(U, weights)
    fit = WarpFit(warp, random_mixture(size, d, rng), U, weights, shrinkage=0.1)
    x = np.log(warp.slopes) + rng.normal(0, 0.1, warp.slopes.shape)
    numeric = finite_differences(lambda x: fit.objective(x)[0], x)
    assert_allclose(fit.objective(x)[1].ravel(), numeric, atol=2e-3)


@given(st.integers(0, 2**32 - 1), st.integers(2, 9))
def test_the_warp_inverts_and_knows_its_slope(seed, n_knots):
    rng = np.random.default_rng(seed)
    knots = np.cumsum(rng.uniform(0.1, 1, (2, n_knots)), axis=1)
    warp = Warp(knots, rng.lognormal(size=knots.shape), rng.normal(size=2))
    U = np.hstack([rng.uniform(-3, 12, (2, 30)), knots])
    Z, slopes = warp.forward(U)
    assert_allclose(warp.inverse(Z), U, atol=1e-9)
    assert_allclose((warp.forward(U + 1e-7)[0] - Z) / 1e-7, slopes, rtol=1e-3)
