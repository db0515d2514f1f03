"""Rules are found where they hold, and nowhere else, and everything keeps them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sknce import NCEImputer
from sknce._tables.inference import Reading, infer_space
from sknce._tables.reading import RawTable
from tests.tables.common import default, orders, orders_model, quick


def rules_of(table):
    space = infer_space(RawTable.of(pd.DataFrame(table)), Reading())
    return [str(rule) for rule in space.rules if str(rule)]


def assert_kept(rows):
    assert_allclose(rows.total, rows.net + rows.shipping, atol=1e-9)
    assert_allclose(rows.total, rows.total.round(2), atol=1e-9)
    assert (rows.net >= 0).all()
    assert (rows.placed <= rows.shipped).all()
    assert max(rows.placed.dt.day_of_week.max(), rows.shipped.dt.day_of_week.max()) < 5
    assert (rows.city.str[5:].astype(int) % 5 == rows.country.str[5:].astype(int)).all()


def test_the_rules_of_an_orders_table_are_listed():
    assert set(orders_model().rules_) == {
        "total = net + shipping",
        "city decides country",
        "placed <= shipped",
        "refund <= net",
        "returned decides where refund is missing",
    }
    assert quick(rules=False, max_iter=1).fit(orders(100)).rules_ == []


@pytest.mark.parametrize(
    "given",
    [
        None,
        {"total": 50.0},
        {"country": "land 3"},
        {"shipped": "2024-02-01"},
        {"net": 9.0},
    ],
)
def test_samples_keep_the_rules(given):
    samples = orders_model().sample(3000 if given is None else 30, 0, given=given)
    assert_kept(samples)
    assert not (samples.refund > samples.net).any()


@pytest.mark.parametrize("draw", [False, True])
def test_imputed_cells_keep_the_rules(draw, rng):
    table = orders(200, 1)
    gaps = table.mask(rng.random(table.shape) < 0.35)
    filled = orders_model().impute(gaps, draw=draw, random_state=0)
    assert filled.notna().all(axis=None)
    assert_kept(filled)
    is_fixed = gaps[["shipping", "total"]].notna().all(axis=1)
    assert_allclose(filled.net[is_fixed], table.net[is_fixed])
    is_near = gaps.shipped.notna() & gaps.placed.isna()
    assert (filled.shipped - filled.placed)[is_near].dt.days.max() < 15


def test_a_row_that_breaks_a_rule_scores_low_and_its_cells_are_named():
    model, rows = orders_model(), orders(20, 1)
    for name, broken in {
        "total": rows.total + 0.05,
        "country": np.where(rows.country == "land 0", "land 1", "land 0"),
        "shipped": rows.placed - pd.Timedelta(days=7),
    }.items():
        changed = rows.assign(**{name: broken})
        assert -np.inf < model.score(changed) < model.score(rows) - 8
        assert (model.cell_pvalues(changed)[:, rows.columns.get_loc(name)] < 1e-3).all()
    assert np.nanmedian(model.cell_pvalues(rows)) > 0.3


def planted(kind, rng, n=600):
    a, b = rng.lognormal(3, 1, (2, n)).round(2)
    few, z = rng.integers(1, 9, n), rng.normal(size=(3, n))
    start = pd.Timestamp("2024") + pd.to_timedelta(
        rng.integers(10**7, size=n), unit="s"
    )
    return {
        "c = a + b": {"a": a, "b": b, "c": a + b},
        "c = a - b": {"a": few, "b": few[::-1] * 3, "c": few - few[::-1] * 3},
        "c = a * b": {"a": a, "b": few, "c": (a * few).round(2)},
        "c = a / b": {"a": a, "b": few, "c": (a / few).round(2)},
        "b = 0.19 * a": {"b": (0.19 * a).round(2), "a": a},
        "d = a + b + c": {"a": z[0], "b": z[1], "c": z[2], "d": z.sum(axis=0)},
        "b = a + c, in days": {
            "a": start,
            "b": start + pd.to_timedelta(few, unit="D"),
            "c": few,
        },
        "b = a + c": {
            "a": start,
            "b": start + (took := pd.to_timedelta(a.round(), unit="m")),
            "c": took,
        },
        "a decides b": {
            "a": (codes := rng.integers(32, size=n)),
            "b": [f"n{i}" for i in codes],
        },
        "a <= b": {
            "a": (days := rng.integers(1000, size=n)),
            "b": days + rng.poisson(3, n),
        },
        "b <= a": {"a": a, "b": (a * rng.random(n)).round(2)},
        "b = a in some rows": {"a": a, "b": np.where(z[0] > 1, a, b)},
    }[kind]


@pytest.mark.parametrize(
    "rule",
    [
        "c = a + b",
        "c = a - b",
        "c = a * b",
        "c = a / b",
        "b = 0.19 * a",
        "d = a + b + c",
        "b = a + c, in days",
        "b = a + c",
        "a decides b",
        "a <= b",
        "b <= a",
        "b = a in some rows",
    ],
)
def test_a_planted_rule_is_found_among_other_columns_and_gaps(rule, rng):
    table = pd.DataFrame(planted(rule, rng)).assign(x=rng.normal(size=600), y=1)
    same = {"c = a / b": "a = b * c", "b = a + c, in days": "a = b - c, in days"}
    for each in (table, table.mask(rng.random(table.shape) < 0.1)):
        assert rules_of(each) in ([rule], [same.get(rule)])


def test_unrelated_or_merely_correlated_columns_have_no_rule():
    assert not [rules for seed in range(25) if (rules := rules_of(correlated(seed)))]


def test_columns_that_are_only_zero_together_are_in_no_order(rng):
    visits = rng.poisson(2, 600)
    assert not rules_of(
        {"visits": visits, "spent": visits * rng.lognormal(3, 0.2, 600)}
    )


def correlated(seed):
    """Return columns of many shapes, which share a factor if the seed is odd."""
    rng = np.random.default_rng(seed)
    n, rho = rng.choice([30, 200, 2000]), seed % 2 * rng.choice([0.5, 0.9, 0.97])
    shapes = [
        lambda z: z * rng.lognormal() + rng.normal(0, 3),
        lambda z: (z * rng.uniform(1, 20) + rng.integers(60)).round(),
        lambda z: np.exp(z + rng.normal(3)).round(2),
        lambda z: rng.poisson(np.exp(z / 2 + rng.normal())),
        lambda z: z > rng.normal(),
        lambda z: np.digitize(z, np.sort(rng.normal(size=5))).astype(str),
        lambda z: np.where(rng.random(n) < 0.2, np.nan, z),
    ]
    Z = rho * rng.normal(size=n) + (1 - rho**2) ** 0.5 * rng.normal(size=(12, n))
    return {f"x{j}": shapes[rng.integers(len(shapes))](z) for j, z in enumerate(Z)}


@pytest.mark.parametrize("rule", ["sum", "order", "lookup", "copy"])
def test_probabilities_sum_to_one_with_a_rule_and_with_gaps(rule, rng):
    a, b = rng.integers(30, size=(2, 800))
    last = {
        "sum": a + b % 3,
        "order": a + rng.poisson(1, 800),
        "lookup": a % 7,
        "copy": np.where(rng.random(800) < 0.5, a, b[::-1]),
    }[rule]
    model = quick(2).fit(np.column_stack([a, b % 3, last]))
    assert len(model.rules_) == 1
    axes = [np.arange(-6.0, 42), np.arange(-2.0, 5), np.arange(-8.0, 48)]
    for missing in (None, 0, 2):
        some = [[np.nan] if j == missing else axis for j, axis in enumerate(axes)]
        rows = np.array(list(itertools.product(*some)))
        scores = model.score_samples(rows)
        assert np.exp(scores).sum() == pytest.approx(1, abs=5e-3)
        assert np.exp(scores - model.log_density_ratio(rows)).sum() < 1.0001


@pytest.mark.parametrize("decimals", [2, 15])
def test_copies_are_drawn_as_often_as_they_occur(decimals, rng):
    bill, other = rng.lognormal(5, 1, (2, 1500)).round(decimals)
    pays_all = rng.random(1500) < 0.4
    is_copy = rng.random(1500) < np.where(pays_all, 0.9, 0.05)
    table = pd.DataFrame(
        {"all": pays_all, "bill": bill, "paid": np.where(is_copy, bill, other)}
    )
    model = default().fit(table)
    samples = model.sample(4000, 0)
    shares = (samples.bill == samples.paid).groupby(samples["all"]).mean()
    assert_allclose(shares, [0.05, 0.9], atol=0.06)
    filled = model.impute(
        table[pays_all].assign(paid=np.nan), draw=True, random_state=0
    )
    assert (filled.paid == filled.bill).mean() == pytest.approx(0.9, abs=0.08)


@pytest.mark.parametrize("draw", [False, True])
def test_an_order_with_a_refund_is_filled_in_as_returned(draw):
    rows = orders(600, 1).assign(returned=None)
    has_refund = rows.refund.notna()
    imputer = NCEImputer(sample_posterior=draw, max_iter=1, random_state=0)
    for filled in (
        orders_model().impute(rows, draw=draw, random_state=0),
        imputer.fit(orders(600)).transform(rows),
    ):
        assert filled.returned[has_refund].all()
        assert filled.returned[~has_refund].mean() < 0.5


@pytest.mark.parametrize("decimals", [0, 15])
def test_a_product_may_be_given_as_zero(decimals, rng):
    units = rng.integers(1, 6, 1500) * (rng.random(1500) < 0.85)
    price = rng.lognormal(4, 0.4, 1500).round(decimals)
    table = pd.DataFrame({"units": units, "price": price, "paid": units * price})
    model = quick().fit(table)
    assert model.rules_ == ["paid = price * units"]
    samples = model.sample(500, 0, given={"paid": 0})
    assert (samples.units == 0).all()
    assert samples.price.mean() == pytest.approx(price.mean(), rel=0.1)
    samples = model.sample(500, 0, given={"paid": (0, 45)})
    expected = np.mean(table.paid[table.paid <= 45] == 0)
    assert np.mean(samples.paid == 0) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("kind", ["a sum with a heap", "a rare product"])
def test_rows_given_a_range_of_a_result_are_like_those_that_fall_in_it(kind, rng):
    a, b = rng.lognormal(size=(2, 1500))
    if kind == "a rare product":
        table, limits = pd.DataFrame({"a": a, "b": b, "c": a * b}), (20, 200)
    else:
        a, b = (10 * a).round(1), (2 * b).round(2) * (rng.random(1500) < 0.7)
        table, limits = pd.DataFrame({"a": a, "b": b, "c": a + b}), (30, 90)
    model = quick().fit(table)
    assert len(model.rules_) == 1
    free, given = model.sample(100_000, 0), model.sample(1000, 0, given={"c": limits})
    for name, x in free[free.c.between(*limits)].items():
        assert stats.ks_2samp(x, given[name]).statistic < 0.1


def test_bands_cover_unseen_numbers_and_scattered_keys_do_not(rng):
    income = 100 * rng.lognormal(5, 0.5, 2000).round()
    band = np.array(["low", "middle", "high"])
    table = pd.DataFrame(
        {"income": income, "band": band[np.digitize(income, [1e4, 2e4])]}
    )
    model = quick(max_iter=1).fit(table)
    assert model.rules_ == ["income decides band"]
    unseen = np.setdiff1d(np.arange(21_000, 45_000, 100), income)
    assert len(unseen) > 30
    rows = pd.DataFrame({"income": unseen, "band": "high"})
    assert (
        model.score_samples(rows) - model.score_samples(rows.assign(band="low")) > 8
    ).all()
    samples = model.sample(5000, 0)
    assert (
        np.mean(samples.band != band[np.digitize(samples.income, [1e4, 2e4])]) < 0.002
    )

    table["band"] = np.where(income % 2900 == 0, "odd", "usual")
    (rule,) = infer_space(RawTable.of(table), Reading()).rules
    assert np.isnan(rule.compute(np.column_stack([unseen, 0 * unseen]))).all()


def test_an_imputed_store_lies_in_its_region(rng):
    store = rng.integers(300, size=4000)
    table = pd.DataFrame({"store": [f"s{i}" for i in store], "region": store % 30})
    model = quick(max_iter=2).fit(table)
    for draw in (False, True):
        filled = model.impute(table[:100].assign(store=None), draw=draw)
        assert (filled.store.str[1:].astype(int) % 30 == filled.region).all()


def test_an_imputed_trend_does_not_turn_back(rng):
    day = rng.integers(1001, size=1000)
    X = np.column_stack([day, 100 + 2 * day + rng.normal(0, 20, 1000)])
    days = np.array([500, 900, 990, 1010, 1200, 5000, 1e9])
    filled = default().fit(X).impute(np.column_stack([days, days * np.nan]))[:, 1]
    assert_allclose(filled[:3], 100 + 2 * days[:3], atol=20)
    assert (np.diff(filled) > -5).all()
