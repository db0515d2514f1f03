"""Tables as people have them give the model that a plain array gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tests.contract.cases import TABLE_CASES, for_each

pytestmark = pytest.mark.filterwarnings("ignore:The held-out score was still rising")

NAMES = ["count", "flag", "size"]
ANY_TABLE = ("autoregressive", "regressor", "imputer")


def mixed_table(case):
    """Return integers, booleans and single-precision numbers, as float64."""
    a, b, c = case.X.T
    return np.column_stack([np.round(9 * a), b > 0, c.astype(np.float32)])


def as_pandas(X, dtypes):
    frame = pd.DataFrame(X, columns=NAMES, index=np.arange(len(X))[::-1])
    return frame.astype(dict(zip(NAMES, dtypes, strict=True)))


def forms(X, folder):
    np.save(folder / "X.npy", X)
    polars_types = dict(zip(NAMES, [pl.Int16, pl.Boolean, pl.Float32], strict=True))
    return {
        "lists": X.tolist(),
        "objects": X.astype(object),
        "float32": X.astype(np.float32),
        "big-endian": X.astype(">f8"),
        "Fortran": np.asfortranarray(X),
        "view": np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        "map": np.load(folder / "X.npy", mmap_mode="r"),
        "pandas": as_pandas(X, ["int8", "bool", "float32"]),
        "nullable": as_pandas(X, ["Int64", "boolean", "Float64"]),
        "polars": pl.DataFrame(X, schema=NAMES).cast(polars_types),
    }


@for_each(TABLE_CASES)
def test_every_form_gives_the_same_model(case, tmp_path):
    def output(X):
        return case.output(case.make(max_iter=1).fit(X, case.y), X)

    X = mixed_table(case)
    expected = output(X)
    for name, form in forms(X, tmp_path).items():
        assert_array_equal(output(form), expected, err_msg=name)


@for_each([case for case in TABLE_CASES if case.name not in ANY_TABLE])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("red", "Column 'extra' of X holds text"),
        (pd.Timestamp("2020-01-02"), "Column 'extra' of X holds dates"),
        (np.nan, "NaN at row 0, column 'extra'"),
        (np.inf, "infinity.* at row 0, column 'extra'"),
    ],
)
def test_a_bad_column_is_named(case, value, message):
    with pytest.raises(ValueError, match=message):
        case.make().fit(pd.DataFrame(case.X, columns=NAMES).assign(extra=value), case.y)


@for_each(TABLE_CASES)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_reordered_columns_are_caught(case, frame):
    X = frame(dict(zip(NAMES, case.X.T, strict=True)))
    fitted = case.make(max_iter=1).fit(X, case.y)
    assert fitted.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match="same order"):
        case.output(fitted, X[NAMES[::-1]])
