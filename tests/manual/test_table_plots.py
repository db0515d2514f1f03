import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sknce import NCEDensityEstimator
from sknce.energy import AutoregressiveEnergy
from sknce.plotting import (
    DensityDisplay,
    LogPartitionDisplay,
    LossCurveDisplay,
    OddCellsDisplay,
    SamplesDisplay,
)
from tests.manual.test_plotting import AWKWARD, assert_as_typed

_rng = np.random.default_rng(0)
_x = _rng.normal(size=500)
TABLE = pd.DataFrame(
    {
        AWKWARD[1]: _rng.choice(AWKWARD[:2], 500, p=[0.8, 0.2]),
        "x": _x,
        "count": _rng.poisson(2, 500),
        "y": np.where(
            _rng.random(500) < 0.1, np.nan, 100 + 10 * _x + _rng.normal(size=500)
        ),
        "flag": _rng.random(500) < 0.9,
    }
)


def fit(X):
    energy = AutoregressiveEnergy(1, n_units=16, n_blocks=1)
    return NCEDensityEstimator(energy, noise="gaussian", random_state=0).fit(X)


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


def shares_of(real, sampled):
    tables = (np.array(each, dtype=object)[:, None] for each in (real, sampled))
    display = SamplesDisplay.from_tables(*tables)
    return display.columns[0]


def test_samples_of_a_mixed_table_follow_it(model):
    display = SamplesDisplay.from_estimator(model, TABLE, n_samples=2000)
    text, _, count, y, flag = display.columns
    texts = [*(ax.title for ax in display.axes_), *display.axes_[0].get_yticklabels()]
    assert_as_typed(texts, [*TABLE, *AWKWARD[:2]])
    assert flag.levels == ["True", "False"]
    assert_allclose(text.shares, [[0.8, 0.2]] * 2, atol=0.05)
    zero = list(count.edges).index(-0.5)
    assert_allclose(count.shares[0, zero:][:5], np.bincount(TABLE["count"])[:5] / 500)
    assert_allclose(*count.shares, atol=0.06)
    assert_allclose(y.others["missing"], TABLE["y"].isna().mean(), atol=0.03)
    assert_allclose(display.sampled_[2].get_data().values, 100 * count.shares[1])


def test_every_cell_is_in_a_bin_or_in_a_note(rng):
    real, sampled = rng.lognormal(size=(2, 1000))
    real[:600], real[600], real[601], sampled[:100] = 0, 1e30, np.inf, 0
    column = shares_of(real, sampled)
    assert_allclose(column.others["exactly 0"], [0.6, 0.1])
    assert column.edges[-1] < 50
    assert_allclose(column.shares.sum(axis=1) + sum(column.others.values()), 1)


def test_bins_hold_equally_many_points_of_a_grid():
    tenths = np.arange(70) / 10
    column = shares_of(tenths, tenths)
    assert_allclose(column.shares[:, :-1], 3 / 70)


def test_rare_and_new_levels_are_counted_together():
    column = shares_of([*"aaabbcdefghijk", None], ["a", "new"])
    assert column.levels == [*"abcdefghi", "(3 others)"]
    assert_allclose(column.shares[:, [0, -1]], [[3 / 14, 2 / 14], [0.5, 0.5]])


@pytest.mark.parametrize("real", [[7, 7], [None, None], [1e300, 1e300]])
def test_a_constant_or_empty_column_is_drawn(real):
    column = shares_of(real, [real[0] or 7])
    assert_allclose(column.shares.sum(axis=1), [real[0] is not None, 1])


def test_dates_times_and_durations_get_their_own_axes():
    days = pd.Series(pd.date_range("2024-01-01", periods=20))
    spans = days - days[0]
    table = pd.DataFrame(
        {
            "day": days,
            "text": days.dt.strftime("%Y-%m-%d"),
            "clock": (days[0] + spans / 24).dt.time,
            "wait": spans,
        }
    )
    display = SamplesDisplay.from_tables(table, table)
    display.figure_.canvas.draw()
    assert_allclose([x.shares for x in display.columns], 1 / 20)
    day, text, clock, wait = (
        [label.get_text() for label in ax.get_xticklabels()] for ax in display.axes_
    )
    assert "Jan" in day
    assert text == day
    assert "12:00" in clock
    assert "0 d" in wait


def test_frames_are_matched_by_name():
    display = SamplesDisplay.from_tables(TABLE, TABLE.iloc[:, ::-1], features=["x", 2])
    assert [column.name for column in display.columns] == ["x", "count"]
    assert_array_equal(*display.columns[0].shares)


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ((TABLE, TABLE.rename(columns={"x": "z"})), {}, "with the same columns"),
        ((TABLE, TABLE[:0]), {}, "at least one row"),
        ((TABLE, TABLE), {"features": ["z"]}, "features names the column 'z'"),
        ((TABLE, TABLE), {"features": []}, "features is empty"),
        ((TABLE, TABLE), {"ax": []}, "ax holds 0 axes"),
        ((np.eye(21), np.eye(21)), {}, r"features=range\(20\)"),
    ],
)
def test_samples_name_what_is_wrong(tables, options, message):
    with pytest.raises(ValueError, match=message):
        SamplesDisplay.from_tables(*tables, **options)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("container", ["pandas", "polars", "array"])
def test_the_odd_cells_of_the_oddest_row_come_first(model, container):
    X = TABLE[:20].copy()
    X.iloc[7] = [None, 1.0, 2, 90.0, True]
    expected, filled = model.cell_pvalues(X[7:8])[0], model.impute(X).iloc[7, 0]
    if container == "polars":
        cells = X.astype(object).where(X.notna(), None).to_dict("list")
        X = pytest.importorskip("polars").DataFrame(cells)
    display = OddCellsDisplay.from_estimator(
        model, X.to_numpy() if container == "array" else X
    )
    assert_allclose(display.pvalues, np.sort(expected), rtol=1e-4)
    guesses = dict(zip(display.values, display.expected, strict=True))
    assert set(display.values[:2]) == {"1", "90"}
    assert float(guesses["90"]) == pytest.approx(110, abs=1.5)
    assert (guesses["missing"], guesses["True"]) == (filled, "True")
    is_red = [bar.get_facecolor()[0] > bar.get_facecolor()[1] for bar in display.bars_]
    assert is_red == [True, True, False, False, False]
    label = display.ax_.get_yticklabels()[-1]
    name = "x0" if container == "array" else AWKWARD[1]
    assert (label.get_text(), label.get_parse_math()) == (f"{name} = missing", False)


def test_odd_cells_name_what_is_wrong(model):
    with pytest.raises(ValueError, match="row=500 is past the end"):
        OddCellsDisplay.from_estimator(model, TABLE, row=500)
    gaussian = NCEDensityEstimator("gaussian", noise="gaussian").fit(TABLE[["x"]])
    with pytest.raises(TypeError, match="energy='autoregressive'"):
        OddCellsDisplay.from_estimator(gaussian, TABLE[["x"]])


def test_the_density_of_a_mixed_table_is_drawn_over_its_numbers(model):
    display = DensityDisplay.from_estimator(model, TABLE, features=["y", "x"])
    assert not display.is_exact
    assert len(display.data) == TABLE["y"].count()
    assert_allclose(display.noise.mean(axis=0), [100, 0], atol=1.5)
    with pytest.raises(ValueError, match="Use SamplesDisplay for text"):
        DensityDisplay.from_estimator(model, TABLE, features=[0])


def test_the_older_displays_take_the_table_model():
    X = TABLE[["x"]]
    model = fit(X)
    display = DensityDisplay.from_estimator(model, X)
    assert display.is_exact
    scores = model.score_samples(pd.DataFrame({"x": display.grid[0]}))
    assert_allclose(np.log(display.density), scores, atol=1e-5)
    assert LogPartitionDisplay.from_estimator(model).learned == model.log_partition_
    assert_array_equal(LossCurveDisplay.from_estimator(model).values, model.loss_curve_)
