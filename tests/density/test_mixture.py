import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.preprocessing import PolynomialFeatures

from sknce import NCEDensityEstimator
from sknce.energy import ExponentialFamily
from sknce.noise import MixtureNoise, UniformNoise
from sknce.noise.mixture import sizes


def skewed_clusters(n_rows, rng):
    centres = np.array([[0, 0, 0, 0], [2, 1, 0, 2], [0, 3, 1, 1]])
    Z = centres[rng.integers(3, size=n_rows)] + rng.standard_t(6, (n_rows, 4)) * 0.6
    return np.exp(Z / 2) @ np.triu(np.ones((4, 4)))


def test_a_small_tables_score_owes_little_to_the_seed(rng):
    X = skewed_clusters(2150, rng)
    fits = [MixtureNoise(warp=True, random_state=s).fit(X[:100]) for s in range(3)]
    assert np.ptp([fit.score(X[100:]) for fit in fits]) < 0.1


@pytest.mark.parametrize("few_rows", [0, 1200], ids=["hold-out", "cross-validation"])
def test_the_mixture_grows_only_while_that_helps(few_rows, rng, monkeypatch):
    monkeypatch.setattr(sizes, "_FEW_ROWS", few_rows)
    plain = rng.normal(size=(2600, 3))
    truth = stats.norm.logpdf(plain[600:]).sum(axis=1).mean()
    noise = MixtureNoise(random_state=0).fit(plain[:600])
    assert noise.n_components_ == 1
    assert noise.score(plain[600:]) > truth - 0.03

    corners = 12 * np.indices((2, 2, 2)).reshape(3, -1).T
    blobs = plain + corners[np.arange(2600) % 8]
    noise = MixtureNoise(random_state=0).fit(blobs[:600])
    assert noise.n_components_ in (8, 16)
    assert noise.score(blobs[600:]) > truth - np.log(8) - 0.15


@pytest.mark.parametrize("jitter", [0, 1])
def test_copies_count_as_one_row(jitter, rng):
    X = rng.normal(size=(2100, 3))
    once = MixtureNoise(random_state=0).fit(X[:100])
    groups = np.repeat(np.arange(100), 10)
    copies = X[groups] + jitter * rng.uniform(-0.1, 0.1, (1000, 3))
    noise = MixtureNoise(random_state=0).fit(copies, groups=groups if jitter else None)
    assert noise.score(X[100:]) == pytest.approx(once.score(X[100:]), abs=0.05)


def test_groups_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match=r"groups has shape \(2,\), and there are 5"):
        MixtureNoise().fit(np.eye(5), groups=[0, 1])


@pytest.mark.parametrize(
    ("size", "warp", "code"),
    [("auto", True, 3.4e38), (1, True, 999999), (2, False, -1e300)],
)
def test_one_wild_cell_costs_the_clean_rows_little(size, warp, code, rng):
    X = rng.normal(size=(2300, 2))
    X[7, 1] = code
    noise = MixtureNoise(size, warp, max_components=4, random_state=0).fit(X[:300])
    assert noise.score(X[300:]) > stats.norm.logpdf(X[300:]).sum(axis=1).mean() - 0.1


def test_a_parametric_model_can_still_be_fitted_to_a_wild_row(rng):
    X = rng.normal(size=(400, 2))
    X[3, 0] = 999999
    energy = ExponentialFamily(PolynomialFeatures())
    model = NCEDensityEstimator(energy, noise="gaussian", random_state=0).fit(X)
    likeliest = stats.norm(X.mean(axis=0), X.std(axis=0)).logpdf(X[4:]).sum(axis=1)
    assert model.score(X[4:]) == pytest.approx(likeliest.mean(), abs=0.1)


def test_a_wild_cell_does_not_stretch_the_uniform_noise(rng):
    X = rng.uniform(size=(300, 2))
    clean = UniformNoise().fit(X).score(X[1:])
    X[0, 1] = 999999
    assert UniformNoise().fit(X).score(X[1:]) > clean - 0.1


@pytest.mark.parametrize("code", [-99, 999999, 3.4e38])
def test_a_code_that_recurs_gets_its_share_of_the_mass(code, rng):
    X = rng.normal(size=(300, 2))
    X[:15, 0] = code
    noise = MixtureNoise(1, warp=True, random_state=0).fit(X)
    truth = stats.norm.logpdf(X[15:]).sum(axis=1).mean() + np.log(0.95)
    assert noise.score(X[15:]) == pytest.approx(truth, abs=0.1)
    draws = noise.sample(5000, random_state=0)
    assert np.isclose(draws[:, 0], code, rtol=0.1).mean() == pytest.approx(
        0.05, abs=0.01
    )
    assert np.isfinite(noise.score_samples(draws)).all()


def test_the_fit_does_not_depend_on_the_number_of_threads(rng):
    X = skewed_clusters(9000, rng)
    one, two = (MixtureNoise(3, random_state=0, n_jobs=n).fit(X) for n in (1, 2))
    assert_allclose(one.score_samples(X[:50]), two.score_samples(X[:50]), rtol=0)
