from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from sknce import mutual_information
from sknce.datasets import make_correlated_gaussians
from tests.core.test_holdout import series

quick = partial(
    mutual_information,
    n_components=4,
    hidden_layer_sizes=(16,),
    n_candidates=32,
    max_iter=10,
    learning_rate=0.03,
    random_state=0,
)
X, Y = make_correlated_gaussians(3000, 2, information=0.7, random_state=0)


def test_gaussians_in_any_units():
    result = quick(X, Y)
    assert result.estimate == pytest.approx(0.7, abs=0.1)
    assert 0.015 < result.standard_error < 0.04
    assert result.ceiling == np.log(32)
    rescaled = quick(X, Y * 1e9 + 1e10)
    assert float(rescaled) == pytest.approx(result.estimate, abs=1e-3)


def test_heavy_tails():
    assert float(quick(np.exp(3 * X), Y**5)) == pytest.approx(0.7, abs=0.1)


def test_dependence_without_correlation():
    """Dropping the sign of y costs at most log 2."""
    x, y = make_correlated_gaussians(3000, 1, information=1.5, random_state=0)
    assert 0.6 < float(quick(x[:, 0], np.abs(y[:, 0]))) < 1.5


def test_independent_sides_with_room_to_overfit(rng):
    assert abs(float(quick(*rng.normal(size=(2, 1000, 30))))) < 0.03


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_copies_of_independent_rows_share_no_information(rng, container):
    sides = rng.normal(size=(2, 100, 200)) * (rng.random((2, 100, 200)) < 0.04)
    assert float(quick(*map(container, sides.repeat(10, axis=1)))) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_independent_series_share_no_information(seed):
    rng = np.random.default_rng(seed)
    result = mutual_information(series(rng), series(rng), random_state=seed)
    assert abs(result.estimate) < 0.1


def test_dependent_series_give_their_information_with_a_wider_error(rng):
    draws = series(rng, 0.9, (3000, 20)).T.reshape(5, 2, 2, 3000)
    results = [quick(x.T, (x + noise).T) for x, noise in draws]
    assert np.mean([*map(float, results)]) == pytest.approx(np.log(2), abs=0.15)
    assert 0.045 < np.mean([result.standard_error for result in results]) < 0.2


def test_a_slow_series_is_not_memorized_in_place_of_its_dependence(rng):
    # On these test rows the ideal critic gets 0.93, and hidden layers alone get 0.47.
    x, noise = np.hsplit(series(rng, 0.99, (3000, 18))[:, 6:12], 2)
    assert 0.55 < mutual_information(x, x + noise, random_state=0).estimate < 0.93


@pytest.mark.parametrize("key", [X[:, 0], -Y[:, 1], X.sum(axis=1)])
def test_sorted_rows_give_the_same_information(key):
    order = np.argsort(key)
    assert float(quick(X[order], Y[order])) == pytest.approx(0.7, abs=0.1)


def test_rows_sorted_by_their_labels_give_their_entropy(rng):
    labels = np.arange(2000) // 200
    result = quick(rng.normal(np.eye(10)[labels], 0.05), labels, n_components=16)
    assert result.estimate == pytest.approx(np.log(10), abs=0.25)


def test_items_that_repeat_by_chance_are_not_copies(rng):
    items = rng.integers(100, size=1000)
    result = quick(sparse.identity(100, format="csr")[items], items % 2)
    assert result.estimate == pytest.approx(np.log(2), abs=0.1)


@pytest.mark.parametrize("form", [np.asarray, pd.Categorical, lambda y: y.astype(str)])
def test_labels_that_x_determines_give_their_entropy(rng, form):
    labels = rng.integers(3, size=1500)
    result = quick(np.eye(3)[labels] + 0.05 * rng.normal(size=(1500, 3)), form(labels))
    assert result.estimate == pytest.approx(np.log(3), abs=0.08)


def containers(column):
    """Return a pandas series as each library's series and table of one column."""
    frame = column.to_frame("y")
    table = pa.Table.from_pandas(frame)
    return [column.array, frame, table, table["y"], table["y"].combine_chunks()]


@pytest.mark.parametrize("dtype", ["category", "Int64", "float64", "string"])
def test_the_container_does_not_matter(rng, dtype):
    items = rng.integers(80, size=200)
    rows, labels = rng.normal(size=80)[items], pd.Series(items).astype(dtype)
    is_label = dtype in ("category", "string")
    plain = labels.to_numpy(str if dtype == "string" else int)
    expected = quick(rows, plain, discrete_y=is_label, max_iter=1)
    forms = [labels, *containers(labels)]
    if dtype != "category":  # The categories of polars are always text.
        forms += [pl.Series(plain), pl.DataFrame({"y": plain})]
    for x, y in zip(cycle(containers(pd.Series(rows))), forms):
        assert quick(x, y, max_iter=1) == expected, type(y)


def test_warns_near_the_ceiling():
    with pytest.warns(
        UserWarning, match=r"near its ceiling of log\(32\).*n_candidates"
    ):
        result = quick(X, X)
    assert result.ceiling - 1 < result.estimate <= result.ceiling


def test_few_rows_lower_the_ceiling():
    assert quick(X[:50], Y[:50]).ceiling == np.log(15)


@pytest.mark.parametrize(
    ("sides", "options", "message"),
    [
        ((X, Y[1:]), {}, "X has 3000 rows and y has 2999"),
        ((X, None), {}, "y is None"),
        ((X[:9], Y[:9]), {}, "9 rows .* too few"),
        ((X, Y * np.nan), {}, "y contains NaN"),
        ((X, Y), {"discrete_y": True}, "one label for each row"),
        ((X, Y), {"n_candidates": 1}, "n_candidates must be"),
        ((X, Y), {"n_components": 10**12}, "would take"),
    ],
)
def test_bad_input_is_named(sides, options, message):
    with pytest.raises(ValueError, match=message):
        quick(*sides, **options)
