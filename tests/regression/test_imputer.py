"""The imputer's cells: their values, their containers, and the rules that they keep."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknce import NCEImputer

pytestmark = pytest.mark.filterwarnings("ignore:The held-out score was still rising")


def quick(**params):
    sizes = {"n_networks": 2, "n_units": 16, "n_blocks": 1, "max_iter": 10}
    return NCEImputer(random_state=0, **sizes | params)


COVARIANCE = np.array([[1, 0.8, 0.5], [0.8, 1, 0.3], [0.5, 0.3, 1]])


def gaussian(**params):
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal(np.zeros(3), COVARIANCE, 4000)
    return quick(**params).fit(np.where(rng.random(X.shape) < 0.2, np.nan, X))


@pytest.mark.parametrize("noise", ["auto", "gaussian"])
def test_gaussian_columns_give_the_linear_regression(rng, noise):
    model, X = gaussian(noise=noise), rng.multivariate_normal([0] * 3, COVARIANCE, 500)
    for known in ([0], [2], [0, 2], [1, 2]):
        slopes = np.linalg.solve(COVARIANCE[np.ix_(known, known)], COVARIANCE[known])
        filled = model.transform(np.where(np.isin(range(3), known), X, np.nan))
        assert np.abs(filled - X[:, known] @ slopes).mean() < 0.05
    precision = np.linalg.inv(COVARIANCE)
    deviations = np.diag(precision) ** -0.5
    truth = stats.norm.logpdf(X @ precision * deviations**2, 0, deviations)
    assert model.score(X) == pytest.approx(truth.sum(axis=1).mean(), abs=0.06)


def test_draws_are_joint_and_differ_between_calls():
    model, rows = gaussian(sample_posterior=True), [[np.nan, np.nan, 1.0]] * 5000
    first, second = model.transform(rows), model.transform(rows)
    slopes = COVARIANCE[2]
    assert_allclose(first.mean(axis=0), slopes, atol=0.1)
    assert_allclose(np.cov(first.T), COVARIANCE - np.outer(slopes, slopes), atol=0.1)
    assert (first != second)[:, :2].all()
    assert_array_equal(gaussian(sample_posterior=True, n_jobs=2).transform(rows), first)


def orders(n, seed):
    rng = np.random.default_rng(seed)
    store, net = rng.integers(150, size=n), rng.lognormal(3, 1, n).round(2)
    shipping = (rng.exponential(5, n) * (rng.random(n) < 0.7)).round(2)
    placed = pd.Timestamp("2022-01-01") + pd.to_timedelta(
        rng.integers(700, size=n), "D"
    )
    return pd.DataFrame(
        {
            "store": pd.Categorical(
                [f"s{x}" for x in store], [f"s{x}" for x in range(150)]
            ),
            "region": [f"r{x // 10}" for x in store],
            "net": net,
            "shipping": shipping,
            "total": (net + shipping).round(2),
            "placed": placed,
            "sent": placed + pd.to_timedelta(rng.poisson(1.5, n), "D"),
            "items": pd.array(1 + rng.poisson(net / 30), "Int16"),
            "gift": pd.array(rng.random(n) < 0.2, "boolean"),
            "weight": rng.exponential(size=n).astype(np.float32),
            "order_id": [f"order {seed} {i}" for i in range(n)],
        }
    )


@cache
def order_imputer():
    return quick(max_iter=4).fit(orders(2500, 0))


@pytest.mark.parametrize("is_drawn", [False, True])
def test_filled_cells_keep_dtypes_walls_and_rules(rng, monkeypatch, is_drawn):
    model, truth = order_imputer(), orders(600, 1).set_index(np.arange(600)[::-1])
    monkeypatch.setattr(model, "sample_posterior", is_drawn)
    assert {"store decides region", "placed <= sent"} < set(model.rules_)
    gaps = rng.random(truth.shape) < np.linspace(0, 1, len(truth))[:, None]
    blanked = truth.mask(gaps)
    filled = model.transform(blanked)
    pd.testing.assert_frame_equal(filled.mask(gaps), blanked, check_exact=True)
    assert filled.notna().all(axis=None)
    assert_allclose(filled.total, filled.net + filled.shipping, atol=1e-9)
    assert (filled[["net", "shipping", "items", "weight"]] >= 0).all(axis=None)
    assert [f"r{int(x[1:]) // 10}" for x in filled.store] == filled.region.tolist()
    waits = (filled.sent - filled.placed).dt.days
    assert waits.min() == 0
    assert waits.mean() == pytest.approx(1.5, abs=0.5)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_indicators_and_names_in_each_library(rng, kind):
    columns = {"a": [*rng.normal(size=29), None], "b": ["x", "y", None] * 10}
    table = kind(columns | {"c": list(range(30))})
    model = quick(add_indicator=True, max_iter=1)
    filled = model.fit_transform(table)
    names = ["a", "b", "c", "missingindicator_a", "missingindicator_b"]
    assert type(filled) is type(table)
    assert pa.table(filled).column_names == names
    assert model.get_feature_names_out().tolist() == names
    assert_array_equal(filled["missingindicator_b"], [False, False, True] * 10)
    for output, frame in {"pandas": pd.DataFrame, "polars": pl.DataFrame}.items():
        converted = model.set_output(transform=output).transform(table)
        assert isinstance(converted, frame)
        assert pa.table(converted).to_pydict() == pa.table(filled).to_pydict()


def test_numbered_columns_get_text_names_beside_their_indicators(rng):
    table = pd.DataFrame(rng.normal(size=(30, 2))).mask(np.eye(30, 2, 1) > 0)
    filled = quick(add_indicator=True, max_iter=1).fit_transform(table)
    assert filled.columns.tolist() == ["x0", "x1", "missingindicator_x1"]


def test_an_array_gets_indicators_as_numbers(rng):
    X = rng.normal(size=(30, 2)).astype(np.float32)
    X[3, 1] = np.nan
    filled = quick(add_indicator=True, max_iter=1).fit_transform(X)
    assert filled.dtype == np.float32
    assert_array_equal(filled[:, 2], np.arange(30) == 3)


def test_a_trend_does_not_turn_back(rng):
    days = np.arange(1001.0)
    model = quick().fit(np.c_[days, 100 + 2 * days + rng.normal(0, 20, len(days))])
    rows = np.c_[[-500, 990, 1200, 1e300], [np.nan] * 4]
    before, inside, *after = model.transform(rows)[:, 1]
    assert inside == pytest.approx(2080, abs=40)
    assert before < 150
    assert min(after) > inside - 10


def test_a_few_wild_cells_leave_the_void_before_them_empty(rng):
    X = rng.normal(size=(300, 2))
    X[:2, 1] = 99_999
    model = quick(sample_posterior=True).fit(X)
    draws = model.transform(np.c_[rng.normal(size=2000), [np.nan] * 2000])[:, 1]
    assert np.mean(draws > 10) < 0.03


def test_a_value_beyond_two_seen_ones_counts_as_the_nearer(rng):
    bit = rng.integers(2, size=300)
    model = quick().fit(np.c_[bit, rng.normal(5 * bit)])
    filled = model.transform(np.c_[[-3, 0, 1, 4], [np.nan] * 4])[:, 1]
    assert_array_equal(filled[[0, 3]], filled[[1, 2]])


def test_a_copy_in_some_rows_is_drawn(rng):
    bill = rng.lognormal(5, 1, 1500).round(2)
    paid = np.where(rng.random(1500) < 0.5, bill, rng.lognormal(4, 1, 1500).round(2))
    model = quick(sample_posterior=True).fit(np.c_[bill, paid])
    filled = model.transform(np.c_[bill, np.nan * bill])
    assert np.mean(filled[:, 1] == bill) == pytest.approx(0.5, abs=0.1)


@parametrize_with_checks([quick(n_networks=1, max_iter=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
