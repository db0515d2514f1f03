import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from sknce._kernels import gaussians
from sknce._training import Workers
from sknce.noise.mixture.em import Gaussians, expect
from sknce.noise.mixture.points import PlainBlock, TiledBlock
from sknce.noise.mixture.warp import Warp, WarpFit
from tests.density.common import finite_differences

# The first is scored through monomials, and the second one component at a time.
SHAPES = [(3, 2), (2, 17)]


def random_mixture(size, d, rng):
    roots = rng.normal(size=(size, d, d)) / d**0.5
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(d)
    weights = rng.dirichlet(np.ones(size))
    return Gaussians(weights, rng.normal(size=(size, d)) / 3, covariances)


@pytest.mark.parametrize(("size", "d"), SHAPES)
def test_the_e_step_agrees_with_its_definition(size, d, rng):
    mixture = random_mixture(size, d, rng)
    X, weights = rng.normal(size=(700, d)), rng.random(700)
    joint = mixture.weights[:, None] * [
        stats.multivariate_normal(mean, factor @ factor.T).pdf(X)
        for mean, factor in zip(mixture.means, mixture.factors, strict=True)
    ]
    assert_allclose(mixture.log_density(X.T), np.log(joint.sum(axis=0)))

    moments, _ = expect(mixture, [PlainBlock(X.T, weights)], Workers())
    for i, shares in enumerate(weights * joint / joint.sum(axis=0)):
        scatter = shares.sum() * np.cov(X.T, aweights=shares, bias=True)
        assert_allclose(moments.means[i], shares @ X / shares.sum(), atol=1e-6)
        assert_allclose(moments.scatters[i], scatter, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "d", "n"), [(1, 1, 1), (5, 3, 64), (3, 11, 333), (2, 40, 65)]
)
def test_the_kernels_agree_with_numpy(size, d, n, level, rng):
    components = random_mixture(size, d, rng).components()
    Z, weights = 2 * rng.normal(size=(d, n)), rng.random(n)
    results = []
    for block in (TiledBlock(Z, weights), PlainBlock(Z, weights)):
        shares, total = block.share(components)
        sums = block.sums(components, shares)
        results.append((total, sums, block.gradient(components, shares)))
    for compiled, plain in zip(*results, strict=True):
        assert_allclose(compiled, plain, atol=3e-5 * np.abs(plain).max())


def test_single_precision_keeps_a_thin_direction_far_from_the_origin(rng):
    covariance = np.array([[1, 1], [1, 1 + 4e-6]])
    X = rng.multivariate_normal([50, 50], covariance, 3000)
    mixture = Gaussians(np.ones(1), np.full((1, 2), 50.0), covariance[None])
    moments, _ = expect(mixture, [TiledBlock(X.T, np.ones(3000))], Workers())
    variance = [1, -1] @ moments.scatters[0] @ [1, -1] / 3000
    assert variance == pytest.approx(np.var(X @ [1, -1]), rel=1e-3)


@pytest.mark.parametrize(("size", "d"), [(1, 3), *SHAPES])
def test_the_warps_gradient(size, d, rng, monkeypatch):
    # Finite differences need the double precision of the plain blocks.
    monkeypatch.setattr(gaussians, "MAX_N_FEATURES", 0)
    U, weights = rng.gamma(3.0, size=(d, 200)), rng.random(200) + 0.5
    warp = Warp.starts(U)[1].standardized(U, weights)
    fit = WarpFit(warp, random_mixture(size, d, rng), U, weights, shrinkage=0.1)
    x = np.log(warp.slopes) + rng.normal(0, 0.1, warp.slopes.shape)
    numeric = finite_differences(lambda x: fit.objective(x)[0], x)
    assert_allclose(fit.objective(x)[1].ravel(), numeric, atol=2e-3)
    assert_allclose(fit.form.evaluate(warp), warp.forward(U), atol=1e-12)


@given(st.integers(0, 2**32 - 1), st.integers(2, 9))
def test_the_warp_inverts_and_knows_its_slope(seed, n_knots):
    rng = np.random.default_rng(seed)
    knots = np.cumsum(rng.uniform(0.1, 1, (2, n_knots)), axis=1)
    warp = Warp(knots, rng.lognormal(size=knots.shape), rng.normal(size=2))
    U = np.hstack([rng.uniform(-3, 12, (2, 30)), knots])
    Z, slopes = warp.forward(U)
    assert_allclose(warp.inverse(Z), U, atol=1e-9)
    assert_allclose((warp.forward(U + 1e-7)[0] - Z) / 1e-7, slopes, rtol=1e-3)
