"""The moments and the scaling of columns, with and without wild values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import ndtri
from sklearn.preprocessing import scale

from sknce._persistence.steps import build
from sknce._tables.extremes import Extremes
from sknce._tables.scaling import ColumnScaler
from sknce._tables.statistics import column_moments, location_scale, pull_in_wild


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_dense_columns_are_standardized(rng, unit):
    X = rng.normal(3, 2, size=(50, 4))
    expected = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(ColumnScaler(X * unit).transform(X * unit), expected)


@pytest.mark.parametrize("density", [0.02, 1.0])
def test_updates_add_up_to_the_moments_of_all_rows(rng, density):
    X = rng.normal(3, size=(300, 20)) * (rng.random((300, 20)) < density)
    scaler = ColumnScaler(X[:40])
    scaler.update(sparse.csr_matrix(X[40:]))
    assert_allclose(scaler.mean, X.mean(axis=0))
    assert_allclose(scaler.deviation, X.std(axis=0))


def test_a_column_that_never_varied_is_ignored():
    scaler = ColumnScaler(np.array([[0.3, 0, 1], [0.1 + 0.2, 0, 3]]))
    assert_array_equal(scaler.transform(np.array([[9.0, 9, 3]])), [[0, 0, 1]])


def test_sparse_keeps_indicators_centres_full_columns_and_drops_empty_ones():
    years = np.tile([2000.0, 2002.0], 50)
    X = np.column_stack([np.zeros(100), years, 7 * np.eye(100)])
    scaler = ColumnScaler(X)
    X[:, 0] = 5
    expected = np.column_stack([years - 2001, np.eye(100)])
    assert_allclose(scaler.transform(X).toarray(), expected)
    assert scaler.row_size == pytest.approx(2)


def test_repeated_entries_add_up_and_the_input_is_not_changed():
    X = sparse.csr_matrix(([1.0, 0.0, 2.0, 3.0], [5, 9, 5, 5], [0, 3, 4, 4]), (3, 99))
    assert_allclose(ColumnScaler(X).transform(X).toarray(), [[1], [1], [0]])
    assert_array_equal(X.indices, [5, 9, 5, 5])


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
def test_moments_are_numpys(rng, container):
    X = rng.normal(3, size=(40, 3)) * (rng.random((40, 3)) < [0, 0.3, 1])
    counts = rng.integers(4, size=40)
    mean, deviation = column_moments(container(X), counts)
    assert_allclose(mean, X.repeat(counts, axis=0).mean(axis=0))
    assert_allclose(deviation, X.repeat(counts, axis=0).std(axis=0))
    assert column_moments(container(np.full((49, 1), 0.1)))[1] == 0


COLUMNS = {
    "normal": lambda rng: rng.normal(size=1000),
    "years": lambda rng: rng.integers(1990, 2020, 1000) * 1.0,
    "bits": lambda rng: rng.integers(2, size=1000) * 1.0,
    "rare indicator": lambda rng: np.arange(1000) % 500 // 499 * 1.0,
    "lognormal": lambda rng: np.exp(2 * ndtri(rng.permutation(1000) / 1001 + 1 / 1001)),
    "mostly zero": lambda rng: rng.exponential(size=1000) * (rng.random(1000) < 0.1),
    "clusters": lambda rng: rng.normal(size=1000) + 1e4 * (np.arange(1000) < 30),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_clean_column_is_plainly_standardized(rng, kind):
    X = np.column_stack([COLUMNS[kind](rng), rng.normal(size=1000)])
    assert_allclose(ColumnScaler(X).transform(X), scale(X), atol=1e-9)
    assert_array_equal(pull_in_wild(X), X)


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(
    "wild", [[999999], [-3.4e38], [1.7e308, -1.7e308], [999999] * 5 + [-1e7]]
)
def test_wild_cells_hardly_change_the_scale(rng, kind, wild):
    clean = np.column_stack([COLUMNS[kind](rng), rng.normal(size=1000)])
    dirty = clean.copy()
    dirty[-len(wild) - 1 : -1, 0] = wild
    is_thin = kind in ("normal", "years", "bits")
    for found in ColumnScaler(dirty).scale, location_scale(dirty, None, robust=True)[1]:
        assert_allclose(found, clean.std(axis=0), rtol=0.15 if is_thin else 3)
    assert np.abs(ColumnScaler(dirty).transform(dirty, np.float32)).max() < 32


def test_several_different_wild_values_are_found(rng):
    X = rng.normal(size=(1000, 1))
    X[:8, 0] = 10.0 ** np.arange(3, 11)
    assert ColumnScaler(X).scale == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("size", [1, 2, 50])
@pytest.mark.parametrize("row", [0, 120])
def test_a_wild_cell_is_found_in_batches_of_any_size(rng, size, row):
    X = rng.normal(size=(200, 2))
    X[row, 0] = 3.4e38
    scaler, whole = ColumnScaler(X[:size]), ColumnScaler(X)
    for start in range(size, 200, size):
        scaler.update(X[start : start + size])
    assert scaler.taming.far_values.tolist() == [3.4e38]
    assert_allclose(scaler.transform(X), whole.transform(X), rtol=0.15, atol=0.15)
    assert_allclose(scaler.scale, 1, atol=0.2)


def test_a_wild_cell_leaves_sparse_indicators_near_one():
    X = np.tile(np.eye(50), (20, 1))
    X[0, 0] = 999999
    scaled = ColumnScaler(X).transform(sparse.csr_matrix(X))
    assert_allclose(scaled.data, [1.25] + [1] * 999, atol=0.05)


def test_a_frequent_value_keeps_its_place_for_a_density(rng):
    X = rng.normal(1000, size=(100, 1)) * (np.arange(100) < 50)[:, None]
    assert_array_equal(pull_in_wild(X), X)


@given(st.lists(st.floats(-1.7e308, 1.7e308), max_size=12), st.integers(0, 40))
def test_the_map_is_finite_and_never_falls(far, n_sound):
    X = np.r_[0.5, far, np.linspace(-1, 1, n_sound)][:, None]
    powers = np.logspace(-3, 308, 200)
    grid = np.sort(np.r_[X[:, 0], powers, -powers])[:, None]
    mapped = ColumnScaler(X).taming(grid)
    assert np.isfinite(mapped).all()
    assert (mapped[1:] >= mapped[:-1]).all()


@pytest.mark.parametrize("n_empty", [0, 60])
@pytest.mark.parametrize("kind", ["normal", "years", "ratings"])
def test_far_values_stay_apart_on_both_sides_and_after_more_rows(rng, kind, n_empty):
    if kind == "ratings":
        sound, codes = rng.integers(1, 6, 1000), [97, 98, 99]
    else:
        sound, codes = COLUMNS[kind](rng), [-9999, -9998, -9997, 999998, 999999]

    def table(values):
        return np.pad(np.c_[values, np.negative(values)], [(0, 0), (0, n_empty)])

    scaler = ColumnScaler(table(np.r_[sound, codes]))
    assert scaler.is_sparse == bool(n_empty)
    values = np.sort(np.r_[codes, sound.min(), sound.max()])
    for _ in range(2):
        scaled = sparse.csr_matrix(scaler.transform(table(values))).toarray()
        assert np.diff(scaled[:, 0]).min() > 0.4
        assert np.ptp(scaled[:, 0]) < 16
        assert_allclose(scaled[:, 1], -scaled[:, 0])
        scaler.update(table(sound[:20]))


def test_new_far_values_are_tamed_and_keep_their_order(rng):
    scaler = ColumnScaler(rng.normal(size=(500, 1)))
    scaled = scaler.transform(np.array([[5, 99, 100, 999999, 1e300]]).T)[:, 0]
    assert (np.diff(scaled) > 0).all()
    assert scaled[-1] < 100


def test_the_clipping_of_format_2_is_kept_exactly(rng):
    X = np.r_[rng.normal(size=(100, 2)), [[-99, 0], [-98, 0]]]
    extremes, state = Extremes().including(X), ColumnScaler(X).to_state()
    low, high = extremes.bounds(2)
    del state["taming"]
    old = {"low": low, "high": high, "extremes": tuple(extremes)}
    scaler = build("ColumnScaler", state | old, 2)
    rows = np.r_[X, 1000 * X]
    assert_array_equal(scaler.taming(rows), np.clip(rows, low, high))
    scaler.update(X[:5])
    assert scaler.taming.far_values.tolist() == [-99, -98]


def test_scalers_for_one_network_give_each_column_one_place():
    X, Y = 3 * np.eye(60)[:40], 3 * np.eye(60)[10:50]
    for scaler in ColumnScaler.for_one_network(X, Y):
        assert_allclose(scaler.transform(3 * np.eye(60)).toarray(), np.eye(60, 50))
        assert scaler.transform(1e300 * np.eye(60)).max() < 100
