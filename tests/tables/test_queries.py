"""Imputing, conditional sampling, odd cells and outliers."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_diabetes

from sknce import NCEDensityEstimator
from sknce.noise import MixtureNoise
from tests.tables.common import quick, shop, shop_model

COVARIANCE = np.array([[1, 0.9, 0.5], [0.9, 1, 0.6], [0.5, 0.6, 1]])


def gaussian(n, seed):
    return np.random.default_rng(seed).multivariate_normal([0, 0, 0], COVARIANCE, n)


@cache
def gaussian_model():
    return quick(2, noise="gaussian", k=16, max_iter=8).fit(gaussian(3000, 0))


def regression(X, j, known):
    slopes = np.linalg.solve(COVARIANCE[np.ix_(known, known)], COVARIANCE[known, j])
    return X[:, known] @ slopes, np.sqrt(1 - slopes @ COVARIANCE[known, j])


@pytest.mark.parametrize("missing", [[0], [2], [0, 1]])
def test_imputing_gaussian_columns_is_the_linear_regression(missing):
    X = gaussian(300, 1)
    gaps = X.copy()
    gaps[:, missing] = np.nan
    known = [j for j in range(3) if j not in missing]
    filled = gaussian_model().impute(gaps)
    drawn = gaussian_model().impute(gaps, draw=True, random_state=0)
    assert np.isnan(gaps).sum() == 300 * len(missing)
    assert_array_equal(filled[:, known], X[:, known])
    for j in missing:
        mean, deviation = regression(X, j, known)
        assert np.sqrt(np.mean((filled[:, j] - mean) ** 2)) < 0.07
        assert stats.kstest((drawn[:, j] - mean) / deviation, "norm").pvalue > 0.001
    assert np.corrcoef(drawn.T)[0, 1] == pytest.approx(0.9, abs=0.04)


def test_imputing_finds_a_value_that_the_other_columns_fix(rng):
    parts = rng.normal(size=(500, 3))
    X = np.column_stack([parts, parts.sum(axis=1) + 0.003 * rng.normal(size=500)])
    model = quick(noise=MixtureNoise(1), max_iter=2).fit(X[:400])
    gaps = X[400:].copy()
    gaps[:, 0] = np.nan
    assert np.std(model.impute(gaps)[:, 0] - X[400:, 0]) < 0.03


def test_a_row_with_gaps_scores_about_its_marginal():
    X = gaussian(200, 1)
    exact = stats.multivariate_normal(cov=COVARIANCE[1:, 1:]).logpdf(X[:, 1:])
    X[:, 0] = np.nan
    assert np.abs(gaussian_model().score_samples(X) - exact).mean() < 0.1


def test_pvalues_are_uniform_on_clean_rows_and_name_an_odd_cell():
    pvalues = gaussian_model().cell_pvalues(gaussian(500, 1))
    assert all(stats.kstest(p, "uniform").statistic < 0.075 for p in pvalues.T)
    odd, far, gap = gaussian_model().cell_pvalues(
        [[1, 1, -1.8], [0, 0, 1e300], [0, np.nan, 0]]
    )
    assert odd[2] < 0.02 < odd[0]
    assert far[2] < 1e-6
    assert_array_equal(np.isnan(gap), [False, True, False])


def test_pvalues_of_discrete_cells_are_valid_and_an_unseen_level_is_odd():
    model = shop_model()
    pvalues = model.cell_pvalues(shop(300, 1))
    assert (np.mean(pvalues <= 0.1, axis=0) < 0.15).all()
    rows = pd.DataFrame(
        {"kind": ["new", "alien"], "member": False, "visits": [9, 1], "amount": 0.0}
    )
    many_visits, unseen = model.cell_pvalues(rows)
    assert many_visits[2] < 0.01
    assert unseen[0] < 1e-3 < unseen[1:].min()


def test_samples_given_a_value_follow_the_conditional():
    samples = gaussian_model().sample(1500, 0, given={1: 1.5})
    assert (samples[:, 1] == 1.5).all()
    assert len(np.unique(samples[:, 0])) == len(samples)
    for j in (0, 2):
        mean, deviation = regression(samples, j, [1])
        assert samples[:, j].mean() == pytest.approx(mean[0], abs=0.1)
        assert samples[:, j].std() == pytest.approx(deviation, rel=0.12)
    vips = shop_model().sample(1000, 0, given={"kind": "vip", "amount": 0})
    assert set(vips.kind) == {"vip"}
    assert vips.visits.mean() == pytest.approx(3.7, abs=0.5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"size": 1}, "names the column 'size'.*'kind', 'member'"),
        ({"kind": "alien"}, "levels are 'new', 'regular', 'vip'"),
        ({"visits": "many"}, "'visits' of given holds text"),
        ({"amount": None}, "Give a finite value"),
        (["vip"], "must be a mapping"),
    ],
)
def test_a_bad_given_is_named(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shop_model().sample(given=given)


def test_other_energies_say_what_conditionals_need():
    X = gaussian(100, 0)
    model = NCEDensityEstimator("gaussian", noise="gaussian", random_state=0).fit(X)
    assert not hasattr(model, "impute")
    assert not hasattr(NCEDensityEstimator("mlp"), "cell_pvalues")
    with pytest.raises(ValueError, match="energy='autoregressive'"):
        model.sample(given={})
    assert model.sample(3, as_frame=True).shape == (3, 3)


def test_outliers_do_not_depend_on_units_or_favour_gaps(rng):
    train, test = shop(1000), shop(1500, 1)
    gaps = test.mask(rng.random(test.shape) < 0.3)
    decisions = []
    for unit in (1, 1e6):
        model = quick().fit(train.assign(amount=train.amount * unit))
        decisions.append(
            model.decision_function(gaps.assign(amount=gaps.amount * unit))
        )
    assert_allclose(*decisions, atol=0.05)
    for n_gaps in (0, 1, 2):
        flagged = decisions[0][gaps.isna().sum(axis=1) == n_gaps] < 0
        assert 0.05 < flagged.mean() < 0.16
    plain = test.assign(amount=test.amount * 1e6).query("amount > 0")
    expected = model.score_samples(plain) - model.offset_
    assert_allclose(model.decision_function(plain), expected, atol=1e-9)


def test_a_number_that_follows_from_a_rule_is_as_odd_when_small_as_when_large(rng):
    a, b = rng.lognormal(size=(2, 2000))
    model = quick().fit(pd.DataFrame({"a": a, "b": b, "ab": a * b}))
    assert model.rules_ == ["ab = a * b"]
    z = np.array([-2.0, -1, 0, 1, 2])
    rows = pd.DataFrame({"a": np.exp(z), "b": np.exp(z), "ab": np.exp(2 * z)})
    added = model.decision_function(rows) + model.offset_ - model.score_samples(rows)
    assert_allclose(added, np.log(2 * stats.norm.sf(np.abs(z) * 2**0.5)), atol=0.5)


def test_a_popular_zero_that_follows_from_a_rule_is_not_extreme(rng):
    units = rng.integers(1, 30, 2000) * (rng.random(2000) < 0.4)
    price = rng.lognormal(2, 0.5, 2000).round(2)
    table = pd.DataFrame({"units": units, "price": price, "paid": units * price})
    model = quick().fit(table)
    assert model.rules_ == ["paid = price * units"]
    rows = table[units == 0]
    expected = model.score_samples(rows) - model.offset_
    assert_allclose(model.decision_function(rows), expected, atol=1e-9)


def test_novelty_gives_the_rate_of_false_alarms_of_a_model_that_overfits(rng):
    X = rng.normal(size=(3500, 12))
    noise = MixtureNoise(12)
    rates = [
        np.mean(model.fit(X[:500]).predict(X[500:]) == -1)
        for novelty in (False, True)
        for model in [
            quick(
                noise=noise, early_stopping=False, contamination=0.05, novelty=novelty
            )
        ]
    ]
    assert rates[0] > 0.09
    assert 0.02 < rates[1] < 0.08


@pytest.mark.parametrize("constant", [0.02, 20.0, 0.0])
def test_any_change_of_a_constant_column_is_an_outlier(constant, rng):
    X = np.column_stack([rng.normal(size=300), np.full(300, constant)])
    model = quick(max_iter=1).fit(X)
    assert_array_equal(model.point_masses_[1], [constant])
    rows = [[0, constant + change] for change in (0, 1e-9, 0.02, 380)]
    assert_array_equal(model.predict(rows), [1, -1, -1, -1])
    assert (model.sample(50, 0)[:, 1] == constant).all()


def test_on_a_real_small_table_clean_cells_are_ordinary_and_a_lost_digit_is_not():
    table = load_diabetes(as_frame=True, scaled=False).data
    model = NCEDensityEstimator(novelty=True, contamination=0.02, random_state=0)
    model.fit(table[:400])
    assert (np.mean(model.cell_pvalues(table[400:]) < 1e-3, axis=0) < 0.05).all()
    assert np.ptp(np.quantile(model.score_samples(table), [0, 0.5])) < 30
    assert (model.cell_pvalues(table[400:410].assign(bp=7))[:, 3] < 0.01).all()


def test_a_popular_round_amount_is_as_ordinary_as_its_neighbours(rng):
    x = rng.normal(100, 20, 4000).round(2)
    x[:400] = x[:400].round(-1)
    model = quick().fit(x[:, None])
    assert 130 in model.point_masses_[0]
    heaps, beside = model.decision_function([[100], [130], [101.37], [131.21]]).reshape(
        2, 2
    )
    assert_allclose(heaps, beside, atol=0.7)


def test_tied_outliers_are_flagged_together_or_reported(rng):
    X = np.r_[rng.integers(10, 13, 492), [40] * 8][:, None]
    flagged = quick(contamination=0.01).fit_predict(X) == -1
    assert_array_equal(flagged, X[:, 0] == 40)
    with pytest.warns(UserWarning, match="tied.*contamination=0.016"):
        quick(contamination=0.002).fit(X)
