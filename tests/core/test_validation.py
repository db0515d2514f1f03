import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator

from sknce._tables.checking import check_table, check_weights
from sknce._utils.memory import check_memory
from sknce._utils.validation import check_int, check_layer_sizes, check_real, make_rng

DAY = datetime.date(2020, 1, 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1", "x"], "Column 'b' of X holds text, such as 'x'"),
        ([DAY, DAY], "Column 'b' of X holds dates"),
        ([datetime.datetime(2020, 1, 2)] * 2, "Column 'b' of X holds dates"),
        ([datetime.timedelta(1)] * 2, "Column 'b' of X holds dates"),
        ([1, None], "NaN at row 1, column 'b'"),
        ([True, None], "NaN at row 1, column 'b'"),
        ([-np.inf, 1.0], "infinity.* at row 0, column 'b'"),
    ],
)
def test_a_bad_column_is_named(frame, column, message):
    with pytest.raises(ValueError, match=message):
        check_table(BaseEstimator(), frame({"a": [1, 2], "b": column}), reset=True)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": pd.array([1, None], "Int64")}), "NaN at row 1, column 'a'"),
        (pd.DataFrame({"a": pd.Categorical(["u", "v"])}), "Column 'a' of X holds text"),
        (np.array([[1, "x"]], dtype=object), "Column 1 of X holds text"),
        (np.array([["2020-01-02"]], dtype="M8[D]"), "Column 0 of X holds dates"),
        (sparse.csr_matrix([[0, 0], [0, np.nan]]), "NaN at row 1, column 1"),
        (np.array([[1e300]]), "too large for float32, at row 0"),
    ],
)
def test_bad_values_are_located(X, message):
    with pytest.raises(ValueError, match=message):
        check_table(None, X, dtype=np.float32, accept_sparse=True)


def test_a_sparse_index_out_of_range_is_refused():
    X = sparse.csr_matrix(np.eye(2))
    X.indices[1] = 7
    with pytest.raises(ValueError, match="indices outside its shape"):
        check_table(None, X, accept_sparse=True)


@pytest.mark.parametrize("weights", [[1, -1], [np.nan, 1], [0, 0], [1], [[1, 1]]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        check_weights(weights, 2)


@pytest.mark.parametrize("value", [0, 1.0, True, "1", None])
def test_bad_integers_are_refused(value):
    with pytest.raises(
        ValueError, match=f"k must be a positive integer, got {value!r}"
    ):
        check_int("k", value)


@pytest.mark.parametrize("value", [-0.1, 1, np.nan, np.inf, "0.5"])
def test_bad_reals_are_refused(value):
    with pytest.raises(ValueError, match=r"dropout must be a number in \[0, 1\)"):
        check_real("dropout", value, 0, 1, "left")


def test_layer_sizes():
    assert check_layer_sizes("sizes", 3) == check_layer_sizes("sizes", [3]) == (3,)
    with pytest.raises(ValueError, match="sizes must hold positive integers"):
        check_layer_sizes("sizes", (3, 0))


@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
def test_every_kind_of_seed_repeats(seed):
    assert_array_equal(make_rng(seed(3)).random(2), make_rng(seed(3)).random(2))
    assert make_rng(seed(3)).random() != make_rng(seed(4)).random()


def test_too_much_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"It would take 1,000,000\.0 GB.*Use less"):
        check_memory(1e15, "It", "Use less.")
