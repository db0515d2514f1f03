"""Dates that are filled in: codes such as 9999-12-31, and fields that rules fix."""

from datetime import time
from functools import cache

import numpy as np
import pandas as pd
import pytest

from sknce import NCEImputer
from tests.tables.common import default

FIRST = np.datetime64("2020-01-01", "s")
CODES = {
    "days": np.datetime64("9999-12-31", "us"),
    "seconds": np.datetime64("9999-12-31T23:59:59", "us"),
    "low": np.datetime64("1900-01-01", "us"),
    "times": time(0),
}
FILLERS = ["impute", "impute, drawing", "imputer", "imputer, drawing"]


def contracts(kind, n, seed, errors=0.0):
    """Return rows that end in a code if they are open, but for a share of errors."""
    rng = np.random.default_rng(seed)
    is_code = rng.random(n) < 0.5
    if kind == "times":
        end = [time(12, int(x)) for x in rng.integers(60, size=n)]
    else:
        step = 1 if kind == "seconds" else 86400
        end = (FIRST + rng.integers(900 * 86400, size=n) // step * step).astype(
            "M8[us]"
        )
    return pd.DataFrame(
        {
            "open": is_code ^ (rng.random(n) < errors),
            "end": np.where(is_code, CODES[kind], end),
            "x": rng.normal(size=n),
        }
    )


def fit(table):
    return default().fit(table), NCEImputer(random_state=0).fit(table)


@cache
def fit_contracts(kind, errors=0.0):
    return fit(contracts(kind, 800, 0, errors))


def fill(filler, models, table):
    model, imputer = models
    blank, draws = table.assign(end=table.end.where(table.x > 99)), "draw" in filler
    if filler.startswith("imputer"):
        return imputer.set_params(sample_posterior=draws).transform(blank).end
    return model.impute(blank, draw=draws, random_state=0).end


@pytest.mark.parametrize("filler", FILLERS)
@pytest.mark.parametrize("kind", CODES)
def test_a_code_is_filled_in_exactly_where_a_rule_puts_it(kind, filler):
    new = contracts(kind, 200, 1)
    end, real = fill(filler, fit_contracts(kind), new), new.end[~new.open]
    assert np.mean(end[new.open] == CODES[kind]) > 0.97
    assert np.mean(end[~new.open].between(real.min(), real.max())) > 0.9
    assert not (end[~new.open] == CODES[kind]).any()


@pytest.mark.parametrize("filler", FILLERS)
def test_a_code_is_drawn_as_often_as_it_occurs_and_estimated_if_likeliest(filler):
    new = contracts("seconds", 800, 1, errors=0.15)
    end = fill(filler, fit_contracts("seconds", 0.15), new)
    is_code = end == CODES["seconds"]
    assert (is_code | end.dt.year.between(2019, 2023)).all()
    expected = 0.85 if "draw" in filler else 1
    assert is_code[new.open].mean() == pytest.approx(expected, abs=0.08)
    assert is_code[~new.open].mean() == pytest.approx(1 - expected, abs=0.08)


@pytest.mark.parametrize("filler", FILLERS)
def test_a_date_of_a_known_year_may_lie_anywhere_in_it(filler, rng):
    end = pd.Series((FIRST + 86400 * rng.integers(1461, size=1200)).astype("M8[us]"))
    year = "FY" + end.dt.year.astype(str)
    table = pd.DataFrame({"year": year, "end": end, "x": rng.normal(size=1200)})
    filled = fill(filler, fit(table[:800]), table[800:])
    assert np.mean(filled.dt.year == end[800:].dt.year) > 0.99
    in_the_middle = filled.dt.quarter.isin([2, 3]).mean()
    assert in_the_middle == pytest.approx(0.5 if "draw" in filler else 1, abs=0.12)


def test_a_code_does_not_excuse_an_odd_cell():
    model, _ = fit_contracts("seconds")
    new = contracts("seconds", 200, 1).query("open")
    assert np.mean(model.predict(new) == -1) < 0.2
    assert (model.predict(new.assign(x=4.5)) == -1).all()


@pytest.mark.parametrize("filler", ["impute", "imputer"])
@pytest.mark.parametrize("known", [np.datetime64("2021-01-01", "ns"), "20210101"])
def test_a_date_that_the_dtype_cannot_hold_is_refused(known, filler):
    model, imputer = fit_contracts("days")
    new = pd.DataFrame(
        {"open": [True, False], "end": pd.Series([None, known]), "x": 0.0}
    )
    with pytest.raises(ValueError, match=r"'end' .* 9999-12-31, which .* cannot hold"):
        model.impute(new) if filler == "impute" else imputer.transform(new)
