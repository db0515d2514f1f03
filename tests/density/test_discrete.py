"""Parametric energies on integer and categorical columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import gammaln, logsumexp
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import OneHotEncoder

import sknce
from sknce import NCEDensityEstimator
from sknce._tables.inference import strict_space
from sknce._tables.reading import RawTable
from sknce.energy import AutoregressiveEnergy, AutoregressiveNoise, ExponentialFamily
from sknce.energy.covers.chain import ChainNoise
from sknce.noise import BernoulliNoise
from tests.density.common import family, ising_chain, small

COUNTS = np.arange(60.0)[:, None]
CMP_COEF = np.array([np.log(3), 1.5])


def cmp_statistics(X):
    return np.hstack([X, -gammaln(X + 1)])


def cmp_counts(n_rows, rng):
    shares = np.exp(cmp_statistics(COUNTS) @ CMP_COEF)
    return rng.choice(COUNTS, n_rows, p=shares / shares.sum())


@pytest.mark.filterwarnings("error", "ignore:The held-out score")
@pytest.mark.parametrize(
    "params",
    [
        {"column_types": "integer"},
        {"column_types": "integer", "noise": "uniform"},
        {"column_types": "integer", "noise": stats.expon(-0.5, 2)},
        {"noise": stats.poisson(2)},
        {
            "column_types": "integer",
            "noise": AutoregressiveNoise(
                AutoregressiveEnergy(1, n_units=8), max_iter=1
            ),
        },
    ],
)
def test_conway_maxwell_poisson_counts(params, rng):
    X = cmp_counts(5000, rng)
    model = family(cmp_statistics, bounds=(0, np.inf), **params).fit(X)
    summary = model.summary()
    assert (summary.standard_error < 0.07).all()
    distances = (summary.estimate - [*CMP_COEF, 2.296]) / summary.standard_error
    assert abs(distances).max() < 3.5
    assert (model.log_partition_se_, model.column_types_) == (0, {0: "integer"})
    shares = np.exp(model.score_samples(COUNTS))
    assert shares.sum() == pytest.approx(1, abs=1e-9)
    assert_array_equal(model.score_samples([[-1], [0.5]]), -np.inf)
    draws = model.sample(4000, 0)
    assert_allclose((draws == COUNTS.T).mean(axis=0), shares, atol=0.025)


def test_a_sum_that_diverges_is_reported(rng):
    model = family(lambda X: X, column_types="integer")  # Nothing bounds it below.
    with pytest.warns(UserWarning, match="cannot be normalized"):
        model.fit(rng.geometric(0.4, (200, 1)))


def test_a_chain_of_spins_too_long_to_enumerate(rng):
    X = ising_chain(1000, 24, 0.8, rng)
    model = family(
        lambda X: X[:, 1:] * X[:, :-1], column_types="categorical", partition_tol=0.01
    )
    coef = model.fit(X).energy_.coef_
    likeliest = np.arctanh((X[:, 1:] * X[:, :-1]).mean(axis=0))
    assert_allclose(coef, likeliest, atol=0.04)
    exact = np.log(2) + np.log(2 * np.cosh(coef)).sum()
    assert model.log_partition_estimate_ == pytest.approx(exact, abs=0.04)
    assert model.log_partition_ == pytest.approx(exact, abs=0.04)
    draws = model.sample(500, 0, n_steps=10)
    assert set(draws.ravel()) == {-1, 1}
    found = (draws[:, 1:] * draws[:, :-1]).mean()
    assert found == pytest.approx(np.tanh(coef).mean(), abs=0.025)


def test_a_poor_noise_on_many_bits_is_named_and_still_scored(rng):
    X = ising_chain(3000, 40, 0.8, rng) > 0
    model = family(
        lambda X: X[:, 1:] == X[:, :-1], noise=BernoulliNoise(), partition_tol=0.02
    )
    with pytest.warns(UserWarning, match="unlike the data|disagrees") as caught:
        model.fit(X)
    assert "noise='auto'" in str(caught[0].message)
    exact = np.log(2) + np.logaddexp(0, model.energy_.coef_).sum()
    assert model.log_partition_estimate_ == pytest.approx(exact, abs=0.07)
    assert np.isfinite(model.score(X))


def test_levels_of_text_reach_the_transformer_and_name_the_parameters(rng):
    levels = ["ant", "bee", "cow"]
    frame = pd.DataFrame({"pet": rng.choice(levels, 900, p=[0.6, 0.3, 0.1])})
    energy = ExponentialFamily(OneHotEncoder(drop="first"))
    model = NCEDensityEstimator(energy, column_types="categorical", random_state=0)
    assert model.fit(frame).summary().names == ["pet_bee", "pet_cow", "log_partition"]
    shares = np.exp(model.score_samples(pd.DataFrame({"pet": [*levels, "dog"]})))
    assert_allclose(shares, [*frame.value_counts(normalize=True), 0], atol=0.01)
    frozen = NCEDensityEstimator(FrozenEstimator(model.energy_), random_state=0)
    assert frozen.fit(frame[:200]).score(frame) == pytest.approx(model.score(frame))


def test_a_row_of_weight_zero_adds_no_level():
    model = family(lambda X: X, column_types="categorical")
    model.fit([[0], [1]] * 9 + [[5]], sample_weight=[1] * 18 + [0])
    assert_allclose(np.exp(model.score_samples([[0], [5]])), [0.5, 0], atol=0.03)


def test_a_mixed_model_sums_and_integrates_to_one_and_is_saved(rng, tmp_path):
    n = rng.binomial(6, 0.5, 600)
    X = np.column_stack([n, rng.normal(n, 1)])
    model = NCEDensityEstimator(
        "gaussian", column_types={0: "integer"}, random_state=0
    ).fit(X)
    points = np.stack(np.meshgrid(np.arange(-6, 13), np.arange(-8, 14, 0.1)), axis=-1)
    log_total = logsumexp(model.score_samples(points.reshape(-1, 2))) + np.log(0.1)
    assert abs(log_total) < 1e-5
    draws = model.sample(2000, 0, n_steps=10)
    assert_array_equal(draws[:, 0] % 1, 0)
    assert_allclose(np.cov(draws.T), np.cov(X.T), rtol=0.15)
    sknce.save(model, tmp_path / "model.sknce")
    loaded = sknce.load(tmp_path / "model.sknce")
    assert_array_equal(loaded.sample(2000, 0, n_steps=10), draws)
    assert_array_equal(loaded.covariance_, model.covariance_)


def test_the_network_takes_integer_columns_too(rng):
    X = rng.poisson(3, (300, 1))
    model = small(column_types="integer", bounds=(0, 40), max_iter=2)
    model.set_params(early_stopping=False).fit(X)
    assert logsumexp(model.score_samples(COUNTS)) == pytest.approx(0, abs=1e-9)
    assert_array_equal(model.sample(50, 0) % 1, 0)
    with pytest.raises(ValueError, match="noise='gaussian' is continuous"):
        model.set_params(noise="gaussian").fit(X)


@pytest.mark.parametrize(
    ("kind", "bounds"),
    [
        ("integer", (0, np.inf)),
        ("integer", (-3.5, 90)),
        ("categorical", None),
        ("continuous", None),
        ("continuous", (0, 90)),
    ],
)
@pytest.mark.parametrize("mean", [2, 30])
def test_the_chain_noise_is_normalized_and_draws_follow_it(kind, bounds, mean, rng):
    bit = rng.integers(2, size=400)
    X = np.column_stack([bit, rng.poisson(mean * (1 + bit))]).astype(float)
    space = strict_space(RawTable.of(X), ["categorical", kind], bounds)
    noise = ChainNoise(space).fit(X)
    step = 0.05 if kind == "continuous" else 1
    values = np.arange(-1000, 1000, step) + step % 1 / 2
    shares = step * np.exp(
        [noise.score_samples(np.c_[0 * values + b, values]) for b in (0, 1)]
    )
    assert shares.sum() == pytest.approx(1, abs=0.004)
    draws = noise.sample(10_000, 0)
    assert space.contains(draws).all()
    for b, cut in [(0, mean), (1, mean), (1, 2 * mean), (1, X.max())]:
        found = ((draws[:, 0] == b) & (draws[:, 1] > cut)).mean()
        assert found == pytest.approx(
            shares[b, values > cut].sum(), rel=0.06, abs=0.004
        )
    assert (
        shares[1, values > 1.5 * mean].sum() > 2 * shares[0, values > 1.5 * mean].sum()
    )


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        ([[0.5]] * 9, {}, "Column 0 of X is integer, and cannot be 0.5"),
        ([[1], [np.nan]] * 9, {}, "NaN at row 1"),
        ([["a"], ["b"]] * 9, {}, "holds text.*'categorical'"),
        ([["a"], ["b"], ["c"]] * 3, {"column_types": "categorical"}, "OneHotEncoder"),
        ([[1]] * 9, {"column_types": {"n": "integer"}}, "names the column 'n'"),
        ([[1]] * 9, {"column_types": "count"}, "column_types='count'"),
        ([[1]] * 9, {"bounds": (2, 3)}, "outside the bounds"),
        (
            [[1]] * 9,
            {"column_types": "continuous", "noise": stats.poisson(1)},
            "is discrete, and column_types",
        ),
    ],
)
def test_what_a_lattice_cannot_hold_is_named(X, params, message):
    model = NCEDensityEstimator("gaussian", **{"column_types": "integer"} | params)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
