"""The scaling of input columns, which the encoder shares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sknce._tables.scaling import ColumnScaler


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
