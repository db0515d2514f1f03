"""Reading and writing frames and arrays exactly, below the model."""

import pickle
from datetime import date, time, timedelta
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.utils import check_array

from sknce._persistence.values import Decoder, Encoder
from sknce._tables.checking import check_columns, check_names, check_table
from sknce._tables.dates import as_dates, looks_like_dates_or_numbers
from sknce._tables.forms import DAY, Form
from sknce._tables.frames import fill_gaps, write_table
from sknce._tables.reading import RawColumn, RawTable, read_objects
from sknce._tables.zones import from_clock, to_clock
from sknce._utils.fields import Damaged
from sknce._utils.stored import FORMAT_VERSION
from tests.tables.frames import (
    BERLIN,
    COLUMNS,
    LIBRARIES,
    MAKERS,
    assert_same,
    frames,
)

NAN = np.nan
HOUR = DAY // 24
NEW_YEAR = 19723 * DAY  # 2024-01-01


def read(column):
    """Read a series, a pyarrow array or a list as the one column of a frame."""
    library = type(column).__module__.partition(".")[0]
    (raw,) = RawTable.of(MAKERS.get(library, pd.DataFrame)({"x": column})).columns
    return raw


def write(raw, library="pandas", **changes):
    if "numbers" in changes:
        changes["numbers"] = np.array(changes["numbers"], dtype=float)
    return write_table(RawTable([raw._replace(**changes)], library), True)["x"]


def fill(X, rows, raw, numbers):
    cells = raw._replace(numbers=np.array(numbers, dtype=float))
    return fill_gaps(X, {0: (np.array(rows), cells)})


def stored(form):
    """Return a form after `sknce.save`, `from_state` and pickle have each held it."""
    encoder, decoder = Encoder(), Decoder(None, FORMAT_VERSION)
    encoder.encode(form, "form")
    form = decoder._object(*encoder.objects)
    return pickle.loads(pickle.dumps(Form.from_state(form.to_state())))


def assert_same_cells(actual, expected):
    for left, right in zip(actual.columns, expected.columns, strict=True):
        assert_array_equal(left.numbers, right.numbers, err_msg=left.name)
        assert left.labels == right.labels


def check_round_trip(frame):
    table = RawTable.of(frame)
    for raw in table.columns:
        assert raw.labels is None or raw.labels == sorted(set(raw.labels))
        assert raw.numbers.dtype == np.float64
    columns = [raw._replace(form=stored(raw.form)) for raw in table.columns]
    assert_same(write_table(table._replace(columns=columns), True), frame)


def check_filling(frame):
    """Blank the even rows of a frame, and fill their cells in again."""
    table = RawTable.of(frame)
    blanked, filled = [], {}
    for j, raw in enumerate(table.columns):
        rows = 2 * np.flatnonzero(~np.isnan(raw.numbers[::2]))
        filled[j] = rows, raw._replace(numbers=raw.numbers[rows], form=stored(raw.form))
        numbers = raw.numbers.copy()
        # A dtype of NumPy that holds no gap gets another of its cells.
        is_rigid = table.library == "pandas" and (
            raw.name == "sparse int" or raw.name.startswith(("int", "uint", "bool"))
        )
        numbers[rows] = numbers[-1] if is_rigid else NAN
        blanked.append(raw._replace(numbers=numbers))
    X, before = (write_table(table._replace(columns=blanked), True) for _ in range(2))
    assert_same(fill_gaps(X, filled), frame)
    assert_same(X, before)


@given(frames())
def test_what_goes_in_comes_out(frame):
    check_round_trip(frame)


@given(frames())
def test_filled_gaps_give_the_frame_back(frame):
    check_filling(frame)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_dtype_comes_back(library):
    keys = list(COLUMNS[library])

    # Shrinking so many columns would take minutes.
    @settings(
        max_examples=4, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(st.data())
    def check(data):
        for start in range(0, len(keys), 10):
            frame = data.draw(
                frames(library, min_rows=3, max_rows=3, dtypes=keys[start:][:10])
            )
            check_round_trip(frame)
            check_filling(frame)

    check()


@given(frames())
def test_an_array_of_objects_holds_the_same_cells(frame):
    columns = [x for x in RawTable.of(frame).columns if x.storage != "category"]
    table = RawTable([read(["text"] * len(frame)), *columns], "pandas")
    assert_same_cells(RawTable.of(write_table(table, False)), table)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, None], dtype="UInt8"),
        pd.Series(pd.Categorical(["b", None], ["b", "a"], ordered=True)),
        pd.Series(pd.to_datetime(["2024-07-01", None])).dt.tz_localize(BERLIN),
        pd.Series(["2024-07", None], dtype="period[M]"),
        pl.Series([Decimal("0.07"), None]),
        pl.Series([time(8, 30), None]),
        pa.array([date(2024, 7, 1), None]),
        pa.array([b"\xff", None]),
        pa.array([90, None], pa.duration("s")),
    ],
)
def test_any_library_writes_the_form_of_another(column, library):
    raw = read(column)
    again = RawTable.of(write_table(RawTable([raw], library), True))
    assert_same_cells(again, RawTable([raw], library))
    assert again.columns[0].storage == raw.storage


@pytest.mark.parametrize(
    ("cell", "storage", "number"),
    [
        (date(2024, 1, 1), "datetime", NEW_YEAR),
        (np.datetime64("2024-01"), "datetime", NEW_YEAR),
        (pd.Period("2024Q1"), "datetime", NEW_YEAR),
        (pd.Timestamp("2024-01-01 01:00", tz=BERLIN), "datetime", NEW_YEAR),
        (pd.Timestamp(-1), "datetime", -1),
        (time(1, 0, 0, 5), "time", HOUR + 5),
        (timedelta(-1), "duration", -DAY),
        (np.timedelta64(1500, "ns"), "duration", 1.5),
        (pd.Timedelta(1500), "duration", 1.5),
        (Decimal("9.99"), "float", 9.99),
        (2**53, "integer", 2**53),
    ],
)
def test_the_numbers_of_objects_and_of_their_typed_columns(cell, storage, number):
    for raw in (read_objects("x", [cell, None, " "], "given"), read(pd.Series([cell]))):
        assert (raw.storage, raw.numbers[0], raw.labels) == (storage, number, None)
        assert np.isnan(raw.numbers[1:]).all()
    if storage not in ("float", "integer"):
        with pytest.raises(ValueError, match="'x' of X holds dates or times, such as"):
            raw.as_numbers()


def test_account_numbers_stay_exact():
    accounts = 2**60 + np.arange(40)[:, None]
    table = RawTable.of(accounts)
    assert table.columns[0].storage == "integer"
    assert table.columns[0].labels == list(map(str, accounts.ravel()))
    assert write_table(table, False).tolist() == accounts.tolist()
    assert_array_equal(write_table(table, True), accounts)


def test_masks_and_sparse_columns_are_read():
    X = np.ma.array([[1, 2], [3, 4]], mask=[[0, 0], [1, 0]], dtype=np.int8)
    table = RawTable.of(check_columns(None, X))
    assert_array_equal(write_table(table, False), [[1, 2], [NAN, 4]])
    filled = fill(X, [1], table.columns[0], [6.6])
    assert (filled.tolist(), filled.dtype) == ([[1, 2], [7, 4]], np.int8)
    assert X.mask[1, 0]
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        check_table(None, X)
    sparse = pd.DataFrame({"x": pd.arrays.SparseArray([0, 1], fill_value=0)})
    assert_array_equal(read(sparse.x * 1.0).numbers, [0, 1])
    checked = check_table(None, sparse, accept_sparse=True)
    assert_array_equal(checked @ [1], [0, 1])
    # It stays sparse, except where an older scikit-learn makes this frame dense.
    assert type(checked) is type(check_array(sparse, accept_sparse="csr"))


@pytest.mark.parametrize(
    ("column", "limits", "resolution", "precision"),
    [
        (pl.Series([1], dtype=pl.UInt8), (0, 255), 1, 2**-53),
        (pd.Series([1]), (-(2**63), 2**63 - 1024), 1, 2**-53),
        (pa.array([1], pa.decimal128(4, 2)), (-99.99, 99.99), 0.01, 2**-53),
        (pd.Series([1], dtype="float16"), (-65504, 65504), 0, 2**-11),
        (
            pd.Series([1], dtype="Float32"),
            (2**104 - 2**128, 2**128 - 2**104),
            0,
            2**-24,
        ),
        (pd.Series([1.0]), (-np.inf, np.inf), 0, 2**-53),
        (pl.Series([date.min]), (-719162 * DAY, 2932896 * DAY), DAY, 2**-53),
        (pa.array([1], pa.time32("s")), (0, DAY - 10**6), 10**6, 2**-53),
    ],
)
def test_what_a_dtype_holds(column, limits, resolution, precision):
    form = read(column).form
    assert (form.limits, form.resolution, form.precision) == (
        limits,
        resolution,
        precision,
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_numbers_beyond_a_dtype_stop_at_its_limits(library):
    for name, (_, make) in COLUMNS[library].items():
        raw = read(make([None]))
        if np.isfinite(raw.form.limits).all() and raw.form.categories is None:
            column = write(raw, library, numbers=[-1e300, 1e300], labels=None)
            again = read(column)
            numbers = again.as_numbers() if again.labels else again.numbers
            assert numbers == pytest.approx(raw.form.limits, rel=1e-4), name


def test_numbers_are_rounded_and_labels_may_be_untidy():
    money = read(pl.Series([Decimal(1)], dtype=pl.Decimal(9, 2)))
    cents = [Decimal("0.30"), Decimal("2.00"), None]
    assert write(money, "polars", numbers=[0.1 + 0.2, 1.996, NAN]).to_list() == cents
    assert write(read([1]), numbers=[1.6, NAN]).tolist() == [2, pd.NA]
    raw = read(pd.Series(pd.Categorical(["a"], ["b", "a"])))
    column = write(raw, numbers=[3, 0, 1], labels=["a", "new", "unused", "a"])
    assert column.tolist() == ["a", "a", "new"]
    assert column.cat.categories.tolist() == ["b", "a", "new"]


@pytest.mark.parametrize("zone", [BERLIN, "Australia/Lord_Howe", "-03:30"])
def test_clocks_are_those_of_pandas(zone):
    times = pd.date_range("2023-12-20", "2025-01-10", freq="30min", unit="us")
    clock = times.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    assert_array_equal(to_clock(times.asi8 * 1.0, zone), clock.asi8)
    earlier = clock.tz_localize(zone, np.ones(len(clock), dtype=bool))
    assert_array_equal(from_clock(clock.asi8 * 1.0, zone), earlier.asi8)


@pytest.mark.parametrize(
    ("storage", "numbers", "labels", "dtype"),
    [
        ("float", [1], None, nw.Float64),
        ("integer", [1], None, nw.Int64),
        ("integer", [1.5], None, nw.Float64),
        ("boolean", [1], None, nw.Boolean),
        ("text", [0], ["a"], nw.String),
        ("category", [0], ["a"], nw.Categorical),
        ("datetime", [0], None, nw.Datetime),
    ],
)
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_plain_form_is_written_by_its_storage(
    library, storage, numbers, labels, dtype
):
    table = RawTable(
        [RawColumn("x", storage, np.array(numbers, float), labels)], library
    )
    frame = write_table(table, True)
    assert nw.from_native(frame).schema["x"] == dtype
    assert_same_cells(RawTable.of(frame), table)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_form_without_categories_takes_any_text(library):
    for name, (_, make) in COLUMNS[library].items():
        form = read(make([None])).form.without_categories()
        assert form.categories is None
        raw = RawColumn("x", "text", np.zeros(1), ["made up"], form)
        assert read(write(raw, library)).labels == ["made up"], name


def test_a_form_holds_no_cell_and_is_checked():
    for column in (pd.Series(["secret"]), pl.Series(["secret"], dtype=pl.Categorical)):
        assert b"secret" not in pickle.dumps(read(column).form)
    with pytest.raises(Damaged, match=r"Form\.kind"):
        Form.from_state(Form.plain().to_state() | {"kind": "int7"})


@pytest.mark.parametrize("library", LIBRARIES)
def test_filling_changes_no_cell_that_numbers_would_round(library):
    instants = [1729989000 * 10**9 + 1, 1729992600 * 10**9 + 1]  # Both are at 02:30.
    table = pa.table(
        {
            "money": pa.array([Decimal("1" * 25 + ".01"), Decimal("0.10"), None]),
            "when": pa.array([*instants, None], pa.timestamp("ns", BERLIN)),
            "blob": pa.array([b"\xff\x00", b"", None]),
            "count": pa.array([2**64 - 1, 3, None], pa.uint64()),
        }
    )
    convert = {"pandas": pa.Table.to_pandas, "polars": pl.from_arrow}
    X = convert.get(library, lambda x: x)(table)
    columns = RawTable.of(X).take(np.array([1])).columns
    filled = fill_gaps(X, {j: (np.array([2]), x) for j, x in enumerate(columns)})
    assert_same(filled[:2], X[:2])
    assert_same_cells(RawTable.of(filled[2:]), RawTable.of(X[1:2]))


def test_filling_keeps_the_index_and_the_objects_of_categories():
    dtype = pd.CategoricalDtype(pd.Index([(1, 2), (3, 4)], tupleize_cols=False))
    X = pd.DataFrame(
        {"x": pd.Categorical.from_codes([0, -1], dtype=dtype)}, index=[7, 7]
    )
    filled = fill(X, [1], read(X.x), [0])
    assert (filled.index.tolist(), filled.x.dtype) == ([7, 7], dtype)
    assert filled.x.tolist() == [(1, 2)] * 2


@pytest.mark.parametrize(
    ("column", "training", "number", "expected", "dtype"),
    [
        (pd.Series([NAN, 1]), [1], 1.4, [1.4, 1], nw.Float64),
        (pd.Series([None]), [1], 1.4, [1.4], nw.Float64),
        (pl.Series([None]), [1], 1.4, [1.4], nw.Float64),
        (pa.array([None], pa.string()), [1], 2, [2], nw.Int64),
        (pl.Series([None, 1], dtype=pl.UInt8), [1], 1.6, [2, 1], nw.UInt8),
        (pl.Series([None, 1], dtype=pl.UInt8), [1], 300, [300, 1], nw.Int64),
        (pd.Series([None, 1], dtype="Int8"), [1], 300, [300, 1], nw.Int64),
        (pa.array([None, Decimal(1)]), [1], 300, [300, 1], nw.Decimal),
        (pd.Series([NAN]), [True], 1, [True], nw.Boolean),
        (pd.Series([NAN]), ["a"], 0, ["a"], nw.String),
        (pd.Series([NAN, 1]), ["3+"], 0, ["3+", 1], None),
        (pl.Series([None, 1]), ["3+"], 0, ["3+", "1"], nw.String),
        (pl.Series([None, "2"]), [1.5], 1.5, ["1.5", "2"], nw.String),
        (
            pd.Series([None, "b"], dtype="category"),
            ["a"],
            0,
            ["a", "b"],
            nw.Categorical,
        ),
        (pl.Series([None, "b"], dtype=pl.Enum(["b"])), ["a"], 0, ["a", "b"], nw.Enum),
        (
            pa.array([None, "b"]).dictionary_encode(),
            ["a"],
            0,
            ["a", "b"],
            nw.Categorical,
        ),
        (pl.Series([None]), [date.min], 0, [date(1970, 1, 1)], nw.Date),
        (pl.Series([None]), ["2024-01-31"], 0, ["1970-01-01"], nw.String),
        (pd.Series([NAN]), [20240131], 0, [19700101], nw.Float64),
        (pl.Series([None, 20240131]), [date.min], 0, [19700101, 20240131], nw.Int64),
        (pa.array([None], pa.date32()), [20240131], 0, [date(1970, 1, 1)], nw.Date),
    ],
)
def test_filled_cells_take_the_dtype_that_holds_them(
    column, training, number, expected, dtype
):
    X = MAKERS[type(column).__module__.partition(".")[0]]({"x": column})
    raw = as_dates(read(training)) or read(training)
    filled = nw.from_native(fill(X, [0], raw, [number]))["x"]
    assert filled.to_list() == expected
    assert dtype is None or filled.dtype == dtype


def test_arrays_are_filled_in_their_own_dtype():
    filled = fill(np.array([[NAN, 0.1]], np.float32), [0], read([1]), [1.4])
    assert_array_equal(filled, np.array([[1.4, 0.1]], np.float32), strict=True)
    assert fill(np.array([[NAN, 0.1]]), [0], read(["a"]), [0]).tolist() == [["a", 0.1]]
    assert fill([[None, "a"]], [0], read([1]), [1.4]).tolist() == [[1.4, "a"]]
    assert fill([[None], [1]], [0], read([0.5]), [1.4]).tolist() == [[1.4], [1]]
    filled = fill(np.array([["", "a"]]), [0], read(["long"]), [0])
    assert_array_equal(filled, np.array([["long", "a"]]), strict=True)
    filled = fill(np.array([["NaT"]], "M8[D]"), [0], read([date.min]), [DAY])
    assert_array_equal(filled, np.array([["1970-01-02"]], "M8[D]"), strict=True)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("cell", "since_new_year", "resolution"),
    [
        ("2024-01-02", DAY, DAY),
        ("20240102", DAY, DAY),
        (20240102, DAY, DAY),
        (20240102.0, DAY, DAY),
        ("2024-01-01 01:00", HOUR, 60e6),
        ("2024-01-01 01:00:00+02:00", HOUR, 1e6),
        ("2024-01-01T01:00:00.250Z", HOUR + 250_000, 1000),
        ("2024-01-01T01:00:00.000001000", HOUR + 1, 1),
        ("20240101T010000Z", HOUR, 1e6),
    ],
)
def test_iso_dates_come_back_in_their_notation(
    library, cell, since_new_year, resolution
):
    frame = MAKERS[library]({"x": [cell, None, cell]})
    raw = as_dates(RawTable.of(frame).columns[0])
    assert (raw.storage, raw.form.resolution) == ("datetime", resolution)
    assert_array_equal(raw.numbers - NEW_YEAR, [since_new_year, NAN, since_new_year])
    raw = raw._replace(form=stored(raw.form))
    assert_same(write_table(RawTable([raw], library), True), frame)
    far = as_dates(read(write(raw, library, numbers=[-1e30, 1e30])))
    assert far.numbers == pytest.approx(raw.form.limits)


def test_the_most_detailed_notation_is_written():
    raw = as_dates(read(["2024-01-01", "2024-01-01T08:30:00.5"]))
    assert write(raw).tolist() == ["2024-01-01T00:00:00.0", "2024-01-01T08:30:00.5"]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "soon"],
        ["2024-02-30"],
        ["2024-W05-3"],
        ["2024-01-31-07"],
        ["12340131"],
        [20240131, 20241301],
        [20240131, 20240100],
        [20240131.5],
        [20240131, np.inf],
        [NAN],
        [True],
    ],
)
def test_other_columns_are_no_dates(cells):
    assert as_dates(read(cells)) is None


@pytest.mark.parametrize(
    ("answer", "labels"),
    [
        ("dates", ["31/01/2024", "Jan 31 2024", "31.01.24", "1/31/2024 8:30 PM"]),
        ("dates", ["31 January 2024", "31-Jan-24", "March 3rd, 2024", "2024/1/31"]),
        ("numbers", ["1,5", "1.234,50", "1,234.50", "2.25", "-1 234,5", "$1,200"]),
        (None, ["02134", "a@b.org", "12-34-56", "10.0.0.1", "555 123 456", "May"]),
    ],
)
def test_text_that_reads_as_dates_or_numbers(answer, labels):
    for label in labels:
        assert looks_like_dates_or_numbers([label, label, "n/a"]) == answer, label
        assert looks_like_dates_or_numbers([label, "n/a"]) is None


def test_columns_that_are_not_named_by_strings_cannot_be_swapped():
    X = pd.DataFrame(np.eye(2))
    for table in (X, X.to_numpy(), X.rename(columns=str)):
        check_names([0, 1], RawTable.of(table))
    check_names(["a", "b"], RawTable.of(X))
    for names, table in (([0, 1], X[[1, 0]]), ([1, 0], X), ([5, 7], X)):
        with pytest.raises(ValueError, match="same columns in the same order"):
            check_names(names, RawTable.of(table))
