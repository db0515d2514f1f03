"""Which rows are held out together: copies, and neighbours in a series."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.signal import lfilter
from sklearn.datasets import load_iris, make_blobs, make_moons

from sknce import NCEDensityEstimator
from sknce._training import find_copies, group_copies, group_examples, hold_out, holdout
from sknce._training.holdout import hold_out_share

N = 3000
TIME = np.arange(N)


def series(rng, keep=0.99, shape=(N, 3)):
    """Return independent autoregressions of variance 1, one in each column."""
    shocks = rng.normal(size=shape)
    shocks[1:] *= np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks, axis=0)


def n_groups(*tables, **options):
    return len(np.unique(group_copies(*tables, **options)))


def with_gaps(X, rng):
    return np.where(rng.random(X.shape) < [0.1, 0.1, 0], np.nan, X)


SERIES = {
    "slow": series,
    "fast": lambda rng: series(rng, 0.6),
    "short": lambda rng: series(rng, 0.9, (300, 2)),
    "long": lambda rng: series(rng, 0.9, (100_000, 1)),
    "long, slow and noisy": lambda rng: (
        series(rng, 0.999, (100_000, 1)) + rng.normal(size=(100_000, 1))
    ),
    "noisy": lambda rng: series(rng) + 0.7 * rng.normal(size=(N, 3)),
    "random walk": lambda rng: rng.normal(size=(N, 3)).cumsum(axis=0),
    "bits": lambda rng: series(rng) > 0,
    "gaps": lambda rng: with_gaps(series(rng), rng),
    "one column of many": lambda rng: np.c_[series(rng)[:, 0], rng.random((N, 30))],
    "wide": lambda rng: series(rng, 0.9, (600, 700)),
    "with its time": lambda rng: np.c_[TIME, series(rng)],
    "with tied times": lambda rng: np.c_[TIME // 2, series(rng)],
    "several": lambda rng: np.c_[TIME // 100, TIME % 100, series(rng)],
    "near copies": lambda rng: rng.normal(rng.normal(size=(600, 2)).repeat(5, 0), 0.01),
    "a wild cell": lambda rng: np.r_[[[1e300, -1e300, 0]], series(rng)],
}


@pytest.mark.parametrize("kind", SERIES)
def test_a_series_is_held_out_in_blocks(rng, kind):
    X = SERIES[kind](rng)
    groups = group_copies(X)
    assert 10 <= len(np.unique(groups)) <= len(X) / 9
    assert (np.diff(groups) == 0).mean() > 0.88
    assert 0.05 < hold_out_share(groups, 0.1, len(X), rng).mean() < 0.11
    assert n_groups(rng.permutation(X)) == len(X)


def correlated(rng, noise=0.3):
    return rng.normal(size=(N, 1)) + noise * rng.normal(size=(N, 4))


def by(X, *keys):
    return X[np.lexsort([key(X) if callable(key) else X[:, key] for key in keys[::-1]])]


def classes(rng, n_classes, size):
    X, y = make_blobs([size] * n_classes, 4, shuffle=False, random_state=0)
    return X, rng.permutation(n_classes)[y, None]


SORTED = {
    "by a column": lambda rng: [by(correlated(rng), 0)],
    "downwards": lambda rng: [by(correlated(rng, 0.01), lambda X: -X[:, 2])],
    "by a sum": lambda rng: [by(correlated(rng, 0.05), lambda X: X.sum(axis=1))],
    "by a norm": lambda rng: [by(correlated(rng), lambda X: (X**2).sum(axis=1))],
    "by two columns": lambda rng: [
        by(np.c_[rng.integers(50, size=N), correlated(rng, 1)], 0, 1)
    ],
    "by all of its bits": lambda rng: [np.unique(rng.random((N, 14)) < 0.4, axis=0)],
    "a curve": lambda rng: [np.c_[TIME, np.sin(TIME / 200)]],
    "a fast curve of X": lambda rng: [TIME[:, None], np.sin(TIME / 10)[:, None]],
    "moons": lambda rng: [make_moons(N, noise=0.05, shuffle=False, random_state=0)[0]],
    "iris": lambda rng: [np.delete(load_iris().data, 142, axis=0)],
    "by unknown classes": lambda rng: classes(rng, 20, 40)[:1],
    "by many classes": lambda rng: classes(rng, 300, 10),
    "by classes of two": lambda rng: classes(rng, 1000, 2),
    "by classes, long": lambda rng: classes(rng, 4000, 10),
    "by one-hot classes": lambda rng: [
        (parts := classes(rng, 300, 10))[0],
        sparse.identity(300, format="csr")[parts[1][:, 0]],
    ],
}


@pytest.mark.parametrize("kind", SORTED)
def test_rows_that_are_merely_sorted_are_held_out_singly(rng, kind):
    tables = SORTED[kind](rng)
    assert n_groups(*tables) == len(tables[0])


def test_a_series_keeps_its_copies_however_it_is_stored(rng):
    X = np.tile(series(rng), (2, 1))
    groups = group_copies(X)
    assert_array_equal(groups, np.tile(TIME // 300, 2))
    assert_array_equal(group_copies(sparse.csr_matrix(X)), groups)


@pytest.mark.parametrize("continuous", [None, np.array([False])])
@pytest.mark.parametrize("unit", [1, 0.37])
@pytest.mark.parametrize("is_exact", [False, True])
def test_equally_common_levels_all_stay_in_training(rng, is_exact, unit, continuous):
    levels = np.arange(6000) % 120 if is_exact else rng.integers(120, size=6000)
    X = unit * rng.permutation(levels)[:, None]
    held_out = hold_out_share(group_copies(X, continuous=continuous), 0.1, 6000, rng)
    assert held_out.sum() == 600
    assert len(np.unique(X[~held_out])) == 120


@pytest.mark.parametrize("group", [group_copies, group_examples])
def test_rows_that_repeat_by_chance_are_not_copies(rng, group):
    codes = rng.permutation(640) % 32
    for X in (
        rng.poisson(3, (2000, 3)),
        rng.normal(size=(2000, 2)).round(1),
        np.c_[codes, rng.permutation(32)[codes]],
        sparse.identity(32, format="csr")[codes],
    ):
        assert_array_equal(group(X), np.arange(X.shape[0]))


@pytest.mark.parametrize("continuous", [None, np.zeros(4, dtype=bool)])
@pytest.mark.parametrize("times", [2, 5])
def test_a_repeated_table_of_levels_is_copies(rng, times, continuous):
    X = rng.integers(6, size=(300, 4))
    fold = rng.permutation(np.tile(X, (times, 1)))[: 270 * times]
    assert n_groups(fold, continuous=continuous) == len(np.unique(fold, axis=0))


def test_a_continuous_cell_makes_copies(rng):
    amounts = np.r_[rng.integers(1, 10**6, size=200), np.zeros(4), np.full(4, np.nan)]
    X = np.c_[np.ones(208), amounts][np.r_[0:208, 0:5]]
    alone = np.arange(213)
    assert_array_equal(find_copies(X), alone)
    found = find_copies(X, continuous=np.array([False, True]))
    assert_array_equal(found, np.r_[0:208, 0:5])
    assert_array_equal(find_copies(X / 7)[-5:], range(5))


def test_examples_with_many_counts_are_copies(rng):
    X = rng.poisson(1, (300, 30))[rng.integers(300, size=600)]
    assert len(np.unique(group_examples(X))) == len(np.unique(X, axis=0))


@pytest.mark.parametrize("energy", ["autoregressive", "mlp"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_density_holds_out_a_series_in_blocks(rng, monkeypatch, energy):
    masks = []
    monkeypatch.setattr(
        holdout, "hold_out", lambda *args: masks.append(hold_out(*args)) or masks[-1]
    )
    model = NCEDensityEstimator(energy, noise="gaussian", max_iter=1, random_state=0)
    model.fit(series(rng, 0.95, (600, 2)))
    assert masks[0].any()
    assert np.diff(masks[0]).sum() <= 4
