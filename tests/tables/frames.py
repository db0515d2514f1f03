"""A hypothesis strategy for data frames of mixed dtypes with gaps, in three libraries.

The cells are those that a column's numbers hold exactly: no text is blank, no datetime
has nanoseconds or lies in the repeated hour of autumn, and no decimal has 16 digits.
"""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
from hypothesis import strategies as st

LIBRARIES = ("pandas", "polars", "pyarrow")
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
BERLIN, INDIA = "Europe/Berlin", timezone(timedelta(hours=5, minutes=30))
LEVELS = ["low", "unused", "high", "02134"]


def integers(dtype):
    return st.integers(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def floats(width):
    return st.floats(allow_nan=False, allow_infinity=False, width=width)


def decimals(digits, scale):
    most = 10**digits - 1
    return st.integers(-most, most).map(lambda x: Decimal(x).scaleb(-scale))


def coarse(cells, unit):
    step = {"s": 10**6, "ms": 1000}.get(unit, 1)
    return cells.map(lambda x: x.replace(microsecond=x.microsecond // step * step))


def moments(unit, zone=None):
    cells = coarse(st.datetimes(datetime(1950, 1, 1), datetime(2036, 1, 1)), unit)
    if zone is None:
        return cells
    zone = ZoneInfo(zone) if isinstance(zone, str) else zone
    # By way of UTC, a time that does not exist becomes one that does.
    return cells.map(
        lambda x: x.replace(tzinfo=zone, fold=0).astimezone(UTC).astimezone(zone)
    )


def durations(unit):
    step = timedelta(microseconds={"s": 10**6, "ms": 1000}.get(unit, 1))
    return st.integers(-(10**9), 10**9).map(lambda x: x * step)


TEXT = st.text(max_size=4).filter(str.strip) | st.sampled_from(["02134", "1.5", "nan"])
BYTES = st.binary(max_size=4) | st.sampled_from([b"\\x41", b"\\\xff", b" "])
TIMES = st.times().map(lambda x: x.replace(fold=0))


def pandas_columns():
    """Return, by name, the cells' strategy and the maker of a column from a list."""

    def typed(dtype):
        return lambda cells: pd.Series(cells, dtype=dtype)

    def listed(categories, ordered=False):
        dtype = pd.CategoricalDtype(categories, ordered)

        def make(cells):
            codes = [-1 if i is None else i for i in cells]
            return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))

        return st.sampled_from([0, 2]), make

    def whole(dtype, fill):  # These dtypes hold no gap.
        return lambda x: pd.Series([fill if i is None else i for i in x], dtype=dtype)

    def zoned(unit, zone):
        def make(cells):
            instants = pd.Series(cells, dtype=object).pipe(pd.to_datetime, utc=True)
            return instants.dt.as_unit(unit).dt.tz_convert(zone)

        return moments(unit, zone), make

    def sparse(fill):
        return lambda x: pd.Series(x, dtype=float).astype(pd.SparseDtype(float, fill))

    days = pd.to_datetime(["2024-03-30", "2024-03-31", "2024-04-02"])
    months = st.integers(0, 900).map(lambda i: pd.Period("1960-01", "M") + i)
    spans = st.integers(0, 9).map(lambda i: pd.Interval(i / 3, i + 1.0))
    columns = {
        "bool": (st.booleans(), whole(bool, False)),
        "boolean": (st.booleans(), typed("boolean")),
        "sparse": (floats(64), sparse(np.nan)),
        "sparse zeros": (floats(64), sparse(0.0)),
        "sparse int": (integers("int64"), whole(pd.SparseDtype("int64", 3), 3)),
        "period": (months, typed("period[M]")),
        "interval": (spans, typed("interval[float64, right]")),
        "ordered": listed(LEVELS, ordered=True),
        "category with a blank": listed(["b", "", "a"]),
        "category of mixed": listed([1, 2.5, "3+"]),
        "category of int8": listed(pd.Index([5, 3, 4], dtype="int8")),
        "category of floats": listed([0.1, np.inf, -3.0]),
        "category of ids": listed([2**60 + 1, 2**60 + 3, 2**60 + 2]),
        "category of days": listed(days),
        "category of zoned": listed(days.tz_localize(BERLIN)),
        "category of spans": listed(days - days[1]),
        "category of periods": listed(days.to_period("D")),
        "category of intervals": listed(pd.cut([0.3, 7.0], 3).categories, True),
        "category of int intervals": listed(pd.interval_range(0, 3, closed="left")),
        "category of day intervals": listed(pd.interval_range(days[0], periods=3)),
        "zoned": zoned("us", BERLIN),
        "zoned ns": zoned("ns", "America/St_Johns"),
        "utc": zoned("s", "UTC"),
        "offset": zoned("ms", INDIA),
    }
    for name in INTEGERS:
        nullable = name.replace("u", "U").replace("i", "I")
        columns[name] = integers(name), whole(name, 0)
        columns[nullable] = integers(name), typed(nullable)
    for name in ("float16", "float32", "float64", "Float32", "Float64"):
        columns[name] = floats(int(name[-2:])), typed(name)
    for name in ("str", "string[python]", "string[pyarrow]"):
        columns[name] = TEXT, typed(name)
    for unit in ("s", "ms", "us", "ns"):
        columns[f"M8[{unit}]"] = moments(unit), typed(f"M8[{unit}]")
        columns[f"m8[{unit}]"] = durations(unit), typed(f"m8[{unit}]")
    objects = {
        "str": TEXT,
        "bytes": BYTES,
        "bool": st.booleans(),
        "int": st.integers(-(2**70), 2**70),
        "float": floats(64),
        "int or str": st.sampled_from([1, "3+"]),
        "float or str": st.sampled_from([2.5, "3+"]),
        "decimal": decimals(9, 2),
        "date": st.dates(),
        "time": TIMES,
        "datetime": moments("us", BERLIN),
        "timedelta": durations("us"),
        "Timestamp": moments("us").map(pd.Timestamp),
        "Period": months,
        "None": st.none(),
    }
    columns |= {f"object {k}": (x, typed(object)) for k, x in objects.items()}
    for name, (cells, make) in pyarrow_columns().items():
        if "view" not in name:  # pandas cannot compare these.
            columns[f"arrow {name}"] = (
                cells,
                lambda x, make=make: pd.Series(pd.arrays.ArrowExtensionArray(make(x))),
            )
    return columns


def polars_columns():
    dtypes = [
        (st.booleans(), pl.Boolean),
        (floats(32), pl.Float32),
        (floats(64), pl.Float64),
        (st.integers(-(2**100), 2**100), pl.Int128),
        (decimals(9, 2), pl.Decimal(9, 2)),
        (decimals(15, 12), pl.Decimal(38, 18)),
        (TEXT, pl.String),
        (BYTES, pl.Binary),
        (TEXT, pl.Categorical()),
        (st.sampled_from(LEVELS[2:]), pl.Enum(LEVELS)),
        (st.dates(), pl.Date),
        (TIMES, pl.Time),
        (st.none(), pl.Null),
    ]
    for name in INTEGERS:
        dtype = getattr(pl, name.replace("u", "U").replace("i", "I"))
        dtypes.append((integers(name), dtype))
    for unit in ("ms", "us", "ns"):
        dtypes.append((durations(unit), pl.Duration(unit)))
        dtypes += [(moments(unit, x), pl.Datetime(unit, x)) for x in (None, BERLIN)]
    return {
        str(dtype): (cells, lambda x, dtype=dtype: pl.Series(x, dtype=dtype))
        for cells, dtype in dtypes
    }


def pyarrow_columns():
    dtypes = [
        (st.booleans(), pa.bool_()),
        (floats(32), pa.float32()),
        (floats(64), pa.float64()),
        (decimals(9, 2), pa.decimal128(9, 2)),
        (decimals(15, 12), pa.decimal256(50, 18)),
        (st.binary(min_size=2, max_size=2), pa.binary(2)),
        (st.dates(), pa.date32()),
        (st.dates(date(1700, 1, 1), date(2200, 1, 1)), pa.date64()),
        (coarse(TIMES, "s"), pa.time32("s")),
        (TIMES, pa.time64("ns")),
        (moments("us", INDIA), pa.timestamp("us", "+05:30")),
        (st.none(), pa.null()),
        *((TEXT, x) for x in (pa.string(), pa.large_string(), pa.string_view())),
        *((BYTES, x) for x in (pa.binary(), pa.large_binary())),
        *((integers(name), pa.type_for_alias(name)) for name in INTEGERS),
    ]
    for unit in ("s", "ns"):
        dtypes.append((durations(unit), pa.duration(unit)))
        dtypes += [(moments(unit, x), pa.timestamp(unit, x)) for x in (None, BERLIN)]
    columns = {
        str(dtype): (cells, lambda x, dtype=dtype: pa.array(x, dtype))
        for cells, dtype in dtypes
    }
    for listed in (LEVELS, [7, 5, 6], [date(2024, 1, i) for i in (3, 1, 2)]):
        columns[f"dictionary of {type(listed[0]).__name__}"] = (
            st.sampled_from([0, 2]),
            lambda x, listed=listed: pa.DictionaryArray.from_arrays(
                pa.array(x, pa.int8()), listed, ordered=True
            ),
        )
    return columns


COLUMNS = {
    "pandas": pandas_columns(),
    "polars": polars_columns(),
    "pyarrow": pyarrow_columns(),
}
MAKERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}


@st.composite
def frames(draw, library=None, *, min_rows=1, max_rows=6, max_columns=5, dtypes=None):
    """Draw a frame whose columns are named after their keys in `COLUMNS`.

    `dtypes` lists the keys to use. By default, some are drawn.
    """
    library = library or draw(st.sampled_from(LIBRARIES))
    keys = st.sampled_from(list(COLUMNS[library]))
    dtypes = dtypes or draw(
        st.lists(keys, min_size=1, max_size=max_columns, unique=True)
    )
    n_rows, columns = draw(st.integers(min_rows, max_rows)), {}
    for name in dtypes:
        cells, make = COLUMNS[library][name]
        cells = st.tuples(cells, st.integers(0, 3)).map(
            lambda x: None if x[1] == 3 else x[0]
        )
        columns[name] = make(draw(st.lists(cells, min_size=n_rows, max_size=n_rows)))
    return MAKERS[library](columns)


def assert_same(actual, expected):
    """Require the same library, dtypes, categories and cells."""
    assert type(actual) is type(expected)
    if isinstance(expected, pl.DataFrame):
        polars.testing.assert_frame_equal(actual, expected, check_exact=True)
    elif isinstance(expected, pa.Table):
        assert actual.schema == expected.schema
        for name in expected.column_names:
            assert (
                actual[name].combine_chunks().equals(expected[name].combine_chunks())
            ), name
    else:
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
        for name in expected.columns[expected.dtypes == np.dtype(object)]:
            assert list(map(type, actual[name])) == list(map(type, expected[name])), (
                name
            )
