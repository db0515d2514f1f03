"""Column types, and tables in the containers that people have."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sknce._tables.inference import Reading, infer_space
from sknce._tables.reading import RawTable
from tests.tables.common import quick, shop, shop_model

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=1000)


def infer(values):
    table = RawTable.of(pd.DataFrame({"x": values}))
    return infer_space(table, Reading()).columns[0]


@pytest.mark.parametrize(
    ("values", "kind", "step", "masses"),
    [
        (NORMAL, "continuous", 0, []),
        (np.tile(NORMAL[:100], 10), "continuous", 0, []),
        (NORMAL.round(1), "continuous", 0.1, []),
        ((NORMAL * 40).round() * 0.005, "continuous", 0.005, []),
        (np.clip(NORMAL, 0, 1.5), "continuous", 0, [0, 1.5]),
        (np.maximum(NORMAL, 0).round(2), "continuous", 0.01, [0]),
        (np.tile([0.1, 0.25, 0.9], 50), "continuous", 0.05, [0.1, 0.25, 0.9]),
        (np.full(50, 3), "continuous", 0, [3]),
        ((NORMAL * 100).round() * 25, "integer", 25, []),
        (np.r_[(NORMAL * 100).round(), 3.4e38], "integer", 1, []),
        (NORMAL.round() * 0.37 + 0.1, "integer", 0.37, []),
        (NORMAL > 0, "categorical", 0, [0, 1]),
        (pd.Categorical([5, 7, 7]), "categorical", 0, [5, 7]),
        (["1.5", "2.25", " ", "7"], "categorical", 0, [1.5, 2.25, 7]),
        (NORMAL.round(2) + NORMAL[::-1].round(2), "continuous", 0.01, []),
        ((NORMAL * 30).round(2).astype(np.float32), "continuous", 0.01, []),
        (NORMAL.astype(np.float32), "continuous", 0, []),
        (((NORMAL * 1e5).round() - 0.3) / 777.7, "continuous", 1 / 777.7, []),
        ((NORMAL.round() / 3).round(6), "integer", 1 / 3, []),
        (np.r_[(NORMAL * 40 + 200).round() * 100, [-7] * 30], "integer", 100, [-7]),
    ],
)
def test_auto_finds_the_type_the_step_and_the_point_masses(values, kind, step, masses):
    column = infer(values)
    assert (column.type, column.step) == (kind, pytest.approx(step))
    assert_array_equal(column.values, masses)


def test_declared_reals_without_point_masses_are_plainly_continuous():
    table = shop(100)[["visits", "amount"]]
    model = quick(column_types="continuous", point_masses=False, max_iter=1).fit(table)
    assert set(model.column_types_.values()) == {"continuous"}
    assert model.point_masses_ == {}


@pytest.mark.parametrize(
    ("values", "params", "message"),
    [
        ([f"{i % 28 + 1}/{i // 28 + 1}/2024" for i in range(40)], {}, "reads as dates"),
        (
            [f"1.{i:03},50" for i in range(40)],
            {},
            "'x' of X.*reads as numbers.*decimal=",
        ),
        ([*(f"{i}.5" for i in range(39)), "n/a"], {}, "numbers.*other cells missing"),
        (1, {"column_types": {"x": "datetime"}}, "'x' of X cannot be 'datetime'"),
        (1, {"column_types": "identifier"}, "Every column of X is an identifier"),
        (1, {"bounds": {"x": (2, 0)}}, "bounds gives column 'x' the range"),
        (1, {"bounds": {"kind": (0, 2)}}, "column of numbers or dates"),
        (1, {"min_frequency": 0}, "min_frequency"),
        (np.nan, {}, "'x' of X is missing in every row"),
        (np.inf, {}, "infinity.*row 0, column 'x'"),
        ("red", {"column_types": "integer"}, "'kind' of X holds text.*'categorical'"),
        (
            NORMAL[:40],
            {"column_types": {"x": "integer"}},
            "'x' of X cannot be 'integer'",
        ),
        (1, {"column_types": {"y": "integer"}}, "names the column 'y'"),
        (1, {"column_types": {"x": "count"}}, r"column_types\['x'\]='count'"),
        (1, {"column_types": ["integer"]}, "or a mapping"),
        (-1, {"bounds": (0, np.inf)}, "row 0, column 'x', outside the bounds"),
    ],
)
def test_a_bad_column_is_named_with_its_remedy(values, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(**params).fit(shop(40).assign(x=values))


def test_an_energy_that_takes_no_dates_names_them():
    dates = pd.DataFrame({"a": NORMAL[:9], "day": pd.date_range("2020", periods=9)})
    for table in (pl.from_pandas(dates), pa.Table.from_pandas(dates)):
        for energy in ("gaussian", "mlp"):
            with pytest.raises(ValueError, match="Column 'day' of X holds dates"):
                quick().set_params(energy=energy).fit(table)


def with_gaps(n):
    table = shop(n).convert_dtypes()
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.15)


CONTAINERS = {
    "nullable": lambda table: table,
    "category": lambda table: table.astype({"kind": "category"}),
    "polars": pl.from_pandas,
    "polars category": lambda table: pl.from_pandas(table.astype({"kind": "category"})),
    "pyarrow": pa.Table.from_pandas,
    "pyarrow dictionary": lambda x: pa.Table.from_pandas(
        x.astype({"kind": "category"})
    ),
    "objects": lambda table: table.to_numpy(dtype=object, na_value=None),
    "lists": lambda table: table.to_numpy(dtype=object, na_value=np.nan).tolist(),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_model_and_gets_its_own_back(name):
    table = with_gaps(120)
    X = CONTAINERS[name](table)
    model, plain = (quick(max_iter=1).fit(each) for each in (X, table))
    assert_array_equal(model.score_samples(X), plain.score_samples(table))
    filled = model.impute(X, draw=True, random_state=0)
    assert type(filled) is (np.ndarray if name == "lists" else type(X))
    if hasattr(X, "columns"):
        assert nw.from_native(filled).schema == nw.from_native(X).schema
    expected = plain.impute(table, draw=True, random_state=0)
    assert not expected.isna().any(axis=None)
    pd.testing.assert_frame_equal(expected.mask(table.isna()), table)
    assert_array_equal(model.score_samples(filled), plain.score_samples(expected))
    samples = model.sample(4, 0)
    assert type(samples) is (pd.DataFrame if name in ("objects", "lists") else type(X))
    assert_array_equal(
        model.score_samples(samples), plain.score_samples(plain.sample(4, 0))
    )


def test_a_column_that_is_wholly_missing_is_imputed_whatever_its_dtype():
    table = shop(30, 1).set_index(np.arange(30)[::-1])
    model = shop_model()
    for blank in (np.nan, None, pd.Categorical([None] * 30)):
        filled = model.impute(table.assign(kind=blank, member=np.nan))
        assert_array_equal(filled.index, table.index)
        assert set(filled.kind) <= {"new", "regular", "vip"}
        assert (filled.kind == table.kind).mean() > 0.5
    filled = model.impute(pl.from_pandas(table).with_columns(kind=None, visits=None))
    assert filled.schema["kind"] == pl.String
    assert (filled["visits"] % 1 > 0).any()


def test_intervals_are_levels(rng):
    x = rng.normal(size=100)
    table = pd.DataFrame({"x": x, "band": pd.cut(x, 3)})
    model = quick(max_iter=1).fit(table)
    assert model.column_types_["band"] == "categorical"
    filled = model.impute(table.assign(band=table.band.mask(x > 1)))
    assert filled.band.dtype == table.band.dtype
    assert filled.band.notna().all()


def test_samples_look_like_the_table(rng):
    table = shop(300).assign(
        length=(rng.normal(80, 20, 300).round() * 0.005).round(3),
        grade=pd.Categorical(rng.choice([3, 8], 300)),
    )
    model = quick(max_iter=1).fit(table)
    samples = model.sample(200, 0)
    assert list(map(str, samples.dtypes)) == list(map(str, table.dtypes))
    assert_array_equal(samples.length, samples.length.round(3))
    assert_allclose(samples.length * 200, (samples.length * 200).round())
    assert model.sample(2, 0, as_frame=False).dtype == object
    numeric = quick(max_iter=1).fit(table.drop(columns="kind"))
    assert numeric.sample(2, 0, as_frame=False).dtype == np.float64
    assert set(numeric.sample(50, 0).grade) == {3, 8}


def test_a_table_of_text_alone_needs_no_noise(rng):
    words = rng.choice(["a", "b", "c"], 600)
    table = pd.DataFrame({"word": words, "same": np.char.upper(words)})
    model = quick(max_iter=30).fit(table)
    assert model.noise_ is None
    assert model.score(table) > -np.log(3) - 0.1


def test_rows_without_weight_shape_nothing():
    table = shop(100)
    extra = pd.concat([table, table[:5].assign(kind="alien", visits=0.5)])
    weights = np.r_[np.ones(100), np.zeros(5)]
    model = quick(max_iter=1).fit(extra, sample_weight=weights)
    assert model.score(table) == quick(max_iter=1).fit(table).score(table)
