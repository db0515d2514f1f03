"""What goes in comes out: types, dates, identifiers, heaps and gaps."""

import pickle
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from sknce.noise import MixtureNoise
from tests.tables.common import default, orders, orders_model, quick


def test_samples_have_the_tables_dtypes(rng):
    n = 200
    table = pd.DataFrame(
        {
            "size": pd.Categorical(
                rng.choice(["S", "L"], n), ["S", "M", "L"], ordered=True
            ),
            "small": pd.array(rng.integers(5, size=n), "Int16"),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "single": rng.normal(size=n).astype(np.float32),
            "postcode": rng.choice(["02134", "10115"], n),
            "account": rng.choice(2**60 + rng.integers(10**6, size=40), n),
            "price": [Decimal(int(x)) / 100 for x in rng.integers(10**4, size=n)],
            "seen": pd.date_range("2024-03-01", periods=n, freq="7h", tz="Europe/Oslo"),
            "opens": [time(int(x), 30) for x in rng.integers(6, 11, n)],
            "took": pd.to_timedelta(rng.integers(1, 900, n), unit="s"),
        }
    )
    samples = quick(max_iter=1).fit(table).sample(300, 0)
    assert samples.dtypes.equals(table.dtypes)
    for name in ("size", "postcode", "account", "opens"):
        assert set(samples[name]) <= set(table[name])
    assert all(type(x) is Decimal and x * 100 % 1 == 0 for x in samples.price)
    frame = pl.DataFrame(
        {
            "size": table["size"].tolist(),
            "byte": rng.integers(256, size=n),
            "price": table.price.tolist(),
        },
        {"size": pl.Enum(["S", "M", "L"]), "byte": pl.UInt8, "price": pl.Decimal(9, 2)},
    )
    model = quick(max_iter=1).fit(frame)
    assert model.sample(300, 0).schema == frame.schema
    filled = model.impute(frame.with_columns(frame["byte"].scatter(0, None)))
    assert filled.schema == frame.schema
    assert filled[1:].equals(frame[1:])


def test_single_precision_rows_score_as_the_double_ones(rng):
    for decimals in (2, 14):
        X = np.where(rng.random((500, 1)) < 0.3, 9.99, rng.lognormal(2, 1, (500, 1)))
        X = X.round(decimals)
        for fitted in (X, X.astype(np.float32)):
            model, new = quick(max_iter=1).fit(fitted[:250]), X[250:]
            assert model.score(new.astype("f4")) == pytest.approx(
                model.score(new), 1e-4
            )


def test_columns_named_by_numbers_cannot_be_swapped(rng):
    table = pd.DataFrame(rng.normal(size=(50, 2)))
    with pytest.raises(ValueError, match="same columns in the same order"):
        quick(max_iter=1).fit(table).score(table[[1, 0]])


NOTATIONS = {
    "dates": lambda days: days,
    "text": lambda days: days.dt.strftime("%Y-%m-%d"),
    "numbers": lambda days: days.dt.strftime("%Y%m%d").astype(int),
}


@pytest.mark.parametrize("notation", NOTATIONS)
def test_working_days_stay_working_days_and_sum_to_one(notation):
    write = NOTATIONS[notation]
    table = pd.DataFrame({"day": write(orders(600).placed)})
    model = quick().fit(table)
    assert model.column_types_ == {"day": "datetime"}
    samples = model.sample(3000, 0)
    assert samples.dtypes.equals(table.dtypes)
    days = pd.to_datetime(samples.day.astype(str))
    assert days.dt.day_of_week.max() == 4
    assert days.between("2023-01-02", "2024-12-01").all()
    every = pd.DataFrame({"day": write(pd.Series(pd.date_range("1990", "2060")))})
    assert np.exp(model.score_samples(every)).sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("frequency", ["MS", "ME", "QE", "W-TUE", "15min"])
def test_samples_keep_the_calendars_unit(frequency, rng):
    every = pd.date_range("1990", periods=240, freq=frequency)
    table = pd.DataFrame({"when": rng.choice(every, 500)})
    model = quick(max_iter=2).fit(table)
    assert model.sample(500, 0).when.isin(every).all()
    assert 0.9 < np.exp(model.score_samples(every.to_frame(name="when"))).sum() < 1.0001


def test_other_columns_follow_the_hour_and_the_season(rng):
    def climate(when):
        return 10 * np.cos(when.dt.day_of_year / 58.1) + 4 * np.cos(when.dt.hour / 3.82)

    when = pd.Series(rng.choice(pd.date_range("2015", "2020", freq="h"), 3000))
    table = pd.DataFrame({"heat": climate(when) + rng.normal(size=3000), "when": when})
    model = default(max_iter=20).fit(table)
    samples = model.sample(2000, 0)
    assert np.std(samples.heat - climate(samples.when)) < 2
    later = model.sample(200, 0, given={"when": "2031-01-02T00:00"})
    assert later.heat.mean() > 9


def test_identifiers_are_neither_stored_nor_scored_nor_drawn():
    model, table = orders_model(), orders(1200)
    assert (
        model.column_types_["order_id"] == model.column_types_["email"] == "identifier"
    )
    assert b"mail.test" not in pickle.dumps(model)
    samples = model.sample(400, 0)
    for name in ("order_id", "email"):
        assert samples[name].is_unique
        assert not samples[name].isin(table[name]).any()
    later = table.assign(order_id=table.order_id + 10**6, email="new@mail.test")
    assert_allclose(model.decision_function(later), model.decision_function(table))
    assert np.isnan(model.cell_pvalues(table[:2])[:, :2]).all()
    with pytest.raises(ValueError, match="It is an identifier"):
        model.sample(given={"order_id": 5000})


def test_rare_levels_are_pooled_unless_they_are_a_known_list(rng):
    names = [f"common {i}" for i in range(30)] * 20 + [
        f"secret {i}" for i in range(60)
    ] * 2
    table = pd.DataFrame({"name": names, "x": rng.normal(size=len(names))})
    model = quick().fit(table)
    assert b"secret" not in pickle.dumps(model)
    drawn = model.sample(3000, 0).name
    assert drawn.str.startswith("made-up").mean() == pytest.approx(1 / 6, abs=0.04)
    assert drawn.str.match("made-up|common").all()
    every = pd.DataFrame({"name": [*sorted(set(names)), "unseen"], "x": np.nan})
    assert np.exp(model.score_samples(every)).sum() == pytest.approx(1, abs=1e-4)
    for kept, X in [
        (quick(min_frequency=1), table),
        (quick(column_types={"name": "categorical"}), table),
        (quick(), table.astype({"name": "category"})),
    ]:
        assert kept.fit(X).sample(500, 0).name.isin(names).all()


def test_samples_and_imputed_cells_keep_walls_and_codes(rng):
    n, shops = 2000, rng.choice(np.arange(100, 1000), 200, replace=False)
    z = rng.normal(size=n)
    table = pd.DataFrame(
        {
            "z": z,
            "count": rng.poisson(np.exp(z)),
            "amount": rng.exponential(20, n).round(2),
            "day": rng.integers(1, 32, n),
            "share": rng.random(n),
            "income": np.where(
                rng.random(n) < 0.1, -7, (rng.gamma(2, 200, n)).round() * 100
            ),
            "shop": rng.choice(shops, n),
        }
    )
    model = default(max_iter=8).fit(table)
    gaps = table[:150].mask(rng.random((150, 7)) < 0.3).assign(z=-40.0)
    for rows in (
        model.sample(20_000, 0),
        model.impute(gaps),
        model.impute(gaps, draw=True),
    ):
        assert (rows[["count", "amount", "share"]] >= 0).all(axis=None)
        assert rows.day.between(1, 31).all()
        assert (rows.share <= 1).all()
        assert ((rows.income >= 0) | (rows.income == -7)).all()
        assert rows.shop.isin(shops).all()
    samples = model.sample(5000, 0)
    assert (samples.income == -7).mean() == pytest.approx(0.1, abs=0.03)
    assert (samples.income[samples.income > 0] % 100 == 0).all()
    assert np.isfinite(model.score(table[:1].assign(day=32, count=-1, shop=1)))
    assert (
        default(max_iter=1, rules=False).fit(table).sample(20_000, 0).amount.min() < 0
    )


def test_round_amounts_are_drawn_as_often_as_they_occur_and_sum_to_one(rng):
    x = rng.lognormal(3, 0.6, 3000)
    x = np.where(rng.random(3000) < 0.3, (x / 5).round() * 5, x.round(2))[:, None]
    model = quick(max_iter=15).fit(x)
    samples = model.sample(20_000, 0)
    assert np.mean(samples % 5 == 0) == pytest.approx(np.mean(x % 5 == 0), abs=0.03)
    cents = np.arange(-3000, 60_000)[:, None] / 100
    for scores in (
        total := model.score_samples(cents),
        total - model.log_density_ratio(cents),
    ):
        assert np.exp(scores).sum() / 100 == pytest.approx(1, abs=2e-3)


def test_gaps_are_drawn_where_real_rows_have_them():
    samples = orders_model().sample(3000, 0)
    assert samples.refund.isna().equals(~samples.returned)
    assert samples.returned.mean() == pytest.approx(0.14, abs=0.04)
    assert orders_model().sample(100, 0, gaps=False).notna().all(axis=None)
    assert orders_model().sample(100, 0, given={"refund": 20.0}).returned.all()


def test_gaps_follow_numbers_and_each_other(rng):
    x = rng.normal(size=(2000, 3))
    is_gap = rng.random(2000) < stats.norm.cdf(2 * x[:, 2] - 1)
    x[is_gap, :2] = np.nan
    samples = default().fit(x).sample(4000, 0)
    gaps = np.isnan(samples)
    assert np.mean(gaps[:, 0] == gaps[:, 1]) > 0.97
    assert samples[gaps[:, 0], 2].mean() == pytest.approx(x[is_gap, 2].mean(), abs=0.15)


def test_a_row_with_many_gaps_scores_near_its_marginal(rng):
    centres = rng.normal(0, 3, (12, 8))
    X = centres[rng.integers(12, size=1700)] + 0.1 * rng.normal(size=(1700, 8))
    model, test = quick(noise=MixtureNoise(24)).fit(X[:1500]), X[1500:]
    for n_gaps in (3, 6):
        is_gap = rng.random(test.shape).argsort(axis=1) < n_gaps
        cells = stats.norm.logpdf(test[:, None], centres, 0.1) * ~is_gap[:, None]
        exact = np.mean(logsumexp(cells.sum(axis=2), axis=1)) - np.log(12)
        assert model.score(np.where(is_gap, np.nan, test)) == pytest.approx(
            exact, abs=0.3
        )


def test_every_one_of_many_equal_levels_is_drawn():
    table = pd.DataFrame({"level": [f"v{i}" for i in range(120)] * 50})
    counts = default(max_iter=5).fit(table).sample(24_000, 0).level.value_counts()
    assert len(counts) == 120
    assert counts.min() > 120


@pytest.mark.parametrize(
    ("n_columns", "n_shifted", "tolerance"), [(2, 1, 0.4), (7, 7, 0.4), (7, 1, 0.75)]
)
def test_a_small_group_keeps_its_numbers(rng, n_columns, n_shifted, tolerance):
    table = pd.DataFrame(rng.normal(size=(2000, n_columns))).add_prefix("x")
    table["group"] = rng.choice(["a", "b", "c"], 2000)
    table.loc[::100, "group"] = "rare"
    table.iloc[::100, :n_shifted] += 4
    drawn = default().fit(table).sample(200_000, 0).query("group == 'rare'")
    errors = drawn.mean(numeric_only=True) - table[::100].mean(numeric_only=True)
    assert abs(errors[:n_shifted].mean()) < tolerance
    assert len(drawn) == pytest.approx(2000, rel=0.15)


def test_a_noise_that_ignores_the_levels_neither_draws_nor_fills(rng):
    table = pd.DataFrame({"group": ["low", "high"] * 300, "x": rng.normal(size=600)})
    table.loc[table.group == "high", "x"] += 10
    model = default().fit(table)
    model.energy_._model.weigh(0.9)
    assert model.sample(2000, 0).query("group == 'high'").x.mean() > 9.5
    assert model.impute(table[1:2].assign(x=np.nan)).x.item() > 9.5


def test_no_draw_lies_absurdly_far_out(rng):
    model = default(max_iter=1).fit(rng.normal(size=(600, 2)))
    for network in model.energy_._model.networks:  # These have very wide bumps.
        network.weights.value[:] += rng.normal(0, 0.3, network.weights.value.shape)
    model.energy_._model.weigh(0)
    assert np.abs(model.sample(5000, 0)).max() < 12


def test_given_takes_ranges_and_lists():
    given = {
        "net": (100, None),
        "city": ["city 1", "city 2"],
        "placed": (date(2024, 1, 1), "2024-06-30"),
    }
    samples = orders_model().sample(60, 0, given=given)
    assert samples.net.min() >= 100
    assert set(samples.country) == {"land 1", "land 2"}
    assert samples.placed.between("2024-01-01", "2024-06-30").all()
    with pytest.raises(ValueError, match=r"Only 0 of .* wider ranges"):
        orders_model().sample(given={"net": (100, None), "total": 20})


def test_bounds_by_name_are_hard(rng):
    table = pd.DataFrame({"x": rng.normal(size=300), "y": rng.beta(3, 3, 300)})
    model = quick(bounds={"y": (0, 1)}, max_iter=1).fit(table)
    assert model.score(table.assign(y=1.1)) == -np.inf
    assert np.isfinite(model.score(table.assign(x=99)))
