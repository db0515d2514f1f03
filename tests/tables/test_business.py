"""Tables as offices keep them: invoices, ledgers, stays, surveys and contracts."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sknce
from sknce import NCEImputer
from sknce._tables.inference import Reading, infer_space
from sknce._tables.reading import RawTable
from tests.tables.common import default, quick
from tests.tables.test_rules import rules_of

BERLIN = "Europe/Berlin"
MAKERS = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "pyarrow": pa.table}


@pytest.fixture(params=["density", "imputer"])
def filler(request):
    """A function that fits a table, and returns the function that fills its gaps."""

    def fit(table, draw=False):
        if request.param == "density":
            return partial(quick(max_iter=2).fit(table).impute, draw=draw)
        small = {"n_networks": 1, "n_units": 16, "max_iter": 2, "early_stopping": False}
        model = NCEImputer(sample_posterior=draw, random_state=0, **small)
        return model.fit(table).transform

    return fit


def as_pandas(frame):
    return frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()


def days(rng, n, span=1500):
    return pd.Series(
        np.datetime64("2019", "D") + rng.integers(span, size=n)
    ).dt.as_unit("us")


def invoices(rng, n):
    item, count = rng.integers(20, size=n), rng.integers(1, 6, n)
    price = (rng.choice(90, 20, replace=False) + 5.99)[item]
    net = (count * price).round(2)
    tax = (net * 0.2).round(2)
    cells = {"gross": net + tax, "tax": tax, "count": count, "price": price, "net": net}
    return pd.DataFrame(cells).assign(item=item.astype(str))


@pytest.mark.parametrize("n", [60, 600])
def test_a_chain_of_formulas_holds_in_samples(n, rng):
    rows = quick(max_iter=1).fit(invoices(rng, n)).sample(500, 0)
    assert_allclose(rows.net, rows["count"] * rows.price)
    assert_allclose(rows.tax, 0.2 * rows.net, atol=0.00501)
    assert_allclose(rows.gross, rows.net + rows.tax)


@pytest.mark.parametrize("draw", [False, True])
def test_a_chain_of_formulas_holds_in_imputed_cells(filler, draw, rng):
    fill = filler(table := invoices(rng, 600), draw)
    for gaps in (["count", "price", "item"], ["gross", "net", "count"]):
        rows = fill(table[:40].assign(**dict.fromkeys(gaps)))
        assert_allclose(rows.net, rows["count"] * rows.price)
        assert_allclose(rows.gross, rows.net + rows.tax)


def test_the_result_of_a_formula_is_never_odd(rng):
    model = quick(max_iter=2).fit(table := invoices(rng, 600))
    assert (model.cell_pvalues(table[:40])[:, 0] == 1).all()


def test_formulas_that_share_a_column_are_all_found(rng):
    count, price = rng.integers(1, 9, 60), rng.lognormal(3, 1, 60).round(2)
    off = rng.random(60).round(2)
    table = {"n": count, "price": price, "full": count * price, "off": off}
    found = rules_of(table | {"paid": count * price - off})
    assert found == ["full = n * price", "paid = full - off"]
    base, bonus = 500 * rng.permutation(60), 50 * rng.integers(99, size=60)
    tax = (rng.uniform(0.2, 0.3, 60) * (base + bonus)).round(2)
    table = {"gross": base + bonus, "tax": tax, "net": base + bonus - tax}
    found = rules_of(table | {"base": base, "bonus": bonus})
    assert found == ["net = gross - tax", "gross = base + bonus"]


def test_a_ledger_keeps_its_credits(rng):
    amount = rng.normal(-20, 50, 600).round(2)
    table = pd.DataFrame(
        {
            "debit": np.where(amount < 0, -amount, np.nan),
            "credit": np.where(amount < 0, np.nan, amount),
            "amount": amount,
            "before": (before := rng.normal(900, 300, 600).round(2)),
            "after": before + amount,
        }
    )
    model = quick().fit(table)
    assert {"debit = -amount", "credit = amount"} <= set(model.rules_)
    rows = model.sample(2000, 0)
    assert (rows.amount > 0).mean() == pytest.approx(np.mean(amount > 0), abs=0.1)
    assert_allclose(rows.after, rows.before + rows.amount, atol=1e-9)
    assert not (rows[["debit", "credit"]] < 0).any(axis=None)
    assert model.sample(50, 0, gaps=False).notna().all(axis=None)


def stays(rng, n=400):
    start = pd.Timestamp("2024", tz=BERLIN) + pd.to_timedelta(
        rng.integers(500_000, size=n), "min"
    )
    start = start.insert(0, pd.Timestamp("2024-10-27 01:30Z").tz_convert(BERLIN))
    stay = pd.to_timedelta(rng.integers(1, 20_000, n + 1), "min")
    return pd.DataFrame({"start": start, "stay": stay, "end": start + stay})


@pytest.mark.parametrize("library", MAKERS)
def test_time_passes_evenly_while_the_clocks_change(library, rng):
    model = quick(max_iter=1).fit(MAKERS[library](stays(rng)))
    rows = as_pandas(model.sample(2000, 0))
    assert str(rows.end.dt.tz) == BERLIN
    assert (rows.end - rows.start == rows.stay).all()


@pytest.mark.parametrize("names", [["start", "stay"], ["start", "stay", "end"]])
def test_rows_in_another_time_zone_are_converted(names, rng):
    table = stays(rng)[names]
    model = quick(max_iter=1).fit(table)
    table.loc[1:5, "start"] = pd.NaT
    table, filled = table[1:30], model.impute(table[1:30]).start
    moved = table.start.dt.tz_convert("Asia/Kolkata")
    text = moved.map(pd.Timestamp.isoformat, na_action="ignore")
    for start in (moved, moved.astype(object), text, table.start.dt.tz_localize(None)):
        other = table.assign(start=start)
        assert_array_equal(model.score_samples(other), model.score_samples(table))
        own = pd.to_datetime(model.impute(other).start)
        assert (own == (filled if own.dt.tz else filled.dt.tz_localize(None))).all()
    with pytest.raises(ValueError, match=r"time zone Asia/Kolkata.* in none"):
        quick(max_iter=1).fit(other).score(table.assign(start=moved))


def test_office_hours_stay_local_in_summer_and_winter(rng):
    start = days(rng, 400) + pd.to_timedelta(rng.integers(540, 720, 400), "min")
    start = start.dt.tz_localize(BERLIN)
    table = pd.DataFrame({"a": start, "b": start.to_numpy()[::-1]})
    assert set(quick(max_iter=1).fit(table).sample(999, 0).a.dt.hour) == {9, 10, 11}


@pytest.mark.parametrize("never", [date.max, datetime.max])
def test_an_open_end_stays_on_its_date(filler, never, rng):
    start, never = days(rng, 600), np.datetime64(never, "us")
    end = start + rng.geometric(0.01, 600).astype("m8[D]")
    table = pd.DataFrame(
        {"start": start, "end": end.where(rng.random(600) < 0.6, never)}
    )
    model = default().fit(table)
    rows = model.sample(2000, 0)
    assert (rows.end == never).mean() == pytest.approx(0.4, abs=0.08)
    for each in (rows, filler(table)(table[:50].assign(end=pd.NaT))):
        assert ((each.end == never) | (each.end.dt.year < 2030)).all()
        assert (each.start <= each.end).all()


def test_given_dates_may_lie_beyond_the_walls_of_their_sources(rng):
    issued = days(rng, 600)
    table = pd.DataFrame({"issued": issued, "due": issued + timedelta(30)})
    model = quick(max_iter=1).fit(table)
    assert model.rules_ == ["due = issued + 30, in days"]
    assert (model.sample(5, 0, given={"due": "2040-01-31"}).issued == "2040").all()


def test_a_short_survey_keeps_its_scales_and_codes(filler, rng):
    rating = rng.choice([1, 2, 3, 4, 5], 60, p=[0.1, 0.2, 0.4, 0.2, 0.1])
    table = pd.DataFrame({"a": rating, "b": np.r_[[99.0] * 4, rating[4:][::-1]]})
    model = quick().fit(table)
    rows = model.sample(3000, 0)
    assert set(rows.a) == {1, 2, 3, 4, 5}
    assert set(rows.b) == {1, 2, 3, 4, 5, 99}
    assert filler(table)(table.assign(b=np.nan)).b.between(2, 4).all()


def test_an_ordered_column_keeps_its_walls(rng):
    before = rng.integers(11, size=600)
    after = np.minimum(before + rng.poisson(1.5, 600), 10)
    model = quick(max_iter=2).fit(pd.DataFrame({"before": before, "after": after}))
    assert model.rules_ == ["before <= after"]
    assert model.sample(3000, 0).isin(range(11)).all(axis=None)
    assert (model.sample(20, 0, given={"before": 12}).after >= 12).all()


@pytest.mark.parametrize("draw", [False, True])
def test_an_imputed_cell_lies_between_close_neighbours(filler, draw, rng):
    x = rng.normal(15, 8, 600)
    low, high = x - rng.exponential(1, 600), x + rng.exponential(1, 600)
    fill = filler(np.column_stack([low, x, high]).round(2), draw)
    rows = np.column_stack([x, x * np.nan, x + 0.01])[:50].round(2)
    assert (np.diff(fill(rows)) >= 0).all()


def test_an_imputed_shop_number_lies_in_its_region(filler, rng):
    shop = rng.choice(rng.choice(900, 40, replace=False), 600)
    table = pd.DataFrame({"shop": shop, "region": (shop % 4).astype(str)})
    filled = filler(table)(table[:50].assign(shop=np.nan))
    assert_array_equal(filled.shop % 4, shop[:50] % 4)


def test_a_few_dozen_rows_show_an_order_of_dates(rng):
    start = days(rng, 30)
    paid = start + (np.arange(30) % 15).astype("m8[D]")
    assert rules_of({"sent": start, "paid": paid}) == ["sent <= paid"]


@pytest.mark.parametrize(
    ("name", "is_identifier"),
    [
        *((x, True) for x in ("customerid", "Invoice Number", "__index_level_0__")),
        *((x, False) for x in ("paid", "week_number", "price_index")),
    ],
)
def test_names_of_identifiers(name, is_identifier):
    table = pd.DataFrame({name: range(50), "deal": ["2@3.50", "1@4.00"] * 25})
    named, deal = infer_space(RawTable.of(table), Reading()).columns
    assert (named.type == "identifier") == is_identifier
    assert deal.type == "categorical"


def test_errors_name_their_cause(rng):
    table = pd.DataFrame(
        {"day": days(rng, 300, 400), "n": rng.integers(9, size=300, dtype="u1")}
    )
    for X, params, message in [
        (table.assign(day=table.day.dt.strftime("%d/%m/%Y")), {}, "reads as dates"),
        (table.assign(day=table.day.to_numpy().view("M8[ms]")), {}, "check their unit"),
        (table, {"bounds": {"day": ("2019-12-01", None)}}, r"\(2019-12-01, inf\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick(**params).fit(X)
    with pytest.raises(TypeError, match="collect"):
        quick().fit(pl.from_pandas(table).lazy())
    model = quick(max_iter=1, bounds=(0, None)).fit(table)
    for value in (2.5, 300):
        with pytest.raises(ValueError, match="dtype can hold"):
            model.sample(given={"n": value})


def test_bounds_of_any_type_are_saved(rng, tmp_path):
    table = stays(rng, 50).assign(at=time(9), day=date(2024, 1, 1), price=Decimal(2))
    bounds = {
        "start": (pd.Timestamp("2023", tz=BERLIN), None),
        "end": (None, datetime(2030, 1, 1)),
        "stay": (timedelta(0), pd.Timedelta(weeks=9)),
        "at": (time(8), time(17, 30)),
        "day": (date(2020, 1, 1), None),
        "price": (Decimal("0.50"), None),
    }
    model = quick(max_iter=1, bounds=bounds).fit(table)
    sknce.save(model, tmp_path / "model.sknce")
    loaded = sknce.load(tmp_path / "model.sknce")
    assert loaded.bounds == bounds
    assert_array_equal(loaded.score_samples(table), model.score_samples(table))
    loaded.set_params(warm_start=True).fit(table)


def test_columns_that_repeat_a_part_of_a_date_agree_with_it(filler, rng):
    def spelled(when):
        parts = {"weekday": when.dt.day_name(), "quarter": when.dt.quarter}
        return pd.DataFrame({"sold": when, "year": when.dt.year, **parts})

    table = spelled(days(rng, 300))
    model = quick(max_iter=2).fit(table)
    assert "the month of sold decides quarter" in model.rules_
    for rows in (
        model.sample(500, 0),
        model.sample(20, 0, given={"quarter": 2}),
        filler(table)(table[:40].assign(sold=pd.NaT)),
    ):
        assert (rows == spelled(rows.sold)).all(axis=None)


def test_durations_that_merely_differ_in_size_are_in_no_order(rng):
    z = rng.normal(size=1000)
    short, long = (np.exp(z + rng.normal(x, 0.3, 1000)).round() for x in (5, 6.8))
    assert (short < long).all()
    assert not rules_of({"a": short.astype("m8[s]"), "b": long.astype("m8[s]")})
