"""Random streams, hold-outs, the meaning of "auto", and the checks of a warm start."""

import copy
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn.preprocessing import FunctionTransformer

from sknce._training import (
    Rule,
    Streams,
    describe_params,
    group_copies,
    hold_out,
    or_auto,
    require_same_params,
    require_unchanged,
    some_rows,
)
from sknce.noise import UnigramNoise


def first_draws(random_state):
    return [stream.random() for stream in Streams.from_seed(random_state)]


def test_streams_differ_from_each_other_and_from_the_users_own():
    assert first_draws(0) == first_draws(0)
    draws = [*first_draws(0), *first_draws(1), *np.random.default_rng(0).random(100)]
    assert len(set(draws)) == len(draws)


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState])
def test_a_generator_gives_new_streams_each_time(kind):
    source = kind(0)
    assert first_draws(source) == first_draws(kind(0)) != first_draws(source)


@given(st.lists(st.integers(0, 5), max_size=30), st.integers(0, 40), st.integers(0, 9))
def test_hold_out_takes_whole_groups_but_neither_all_nor_none(labels, count, seed):
    groups = np.unique([0, 1, *labels], return_inverse=True)[1]
    held_out = hold_out(groups, count, np.random.default_rng(seed))
    assert 0 < held_out.sum() < len(groups)
    assert not set(groups[held_out]) & set(groups[~held_out])
    assert abs(held_out.sum() - min(count, len(groups))) <= np.bincount(groups).max()


def test_hold_out_of_single_rows_is_exact_and_fair(rng):
    masks = np.array([hold_out(np.arange(10), 3, rng) for _ in range(500)])
    assert set(masks.sum(axis=1)) == {3}
    assert masks.mean(axis=0) == pytest.approx(0.3, abs=0.07)


def test_some_rows(rng):
    assert_array_equal(some_rows(3, 5, rng), [0, 1, 2])
    rows = some_rows(100, 50, rng)
    assert len(rows) == 50 < rows.max()
    assert (np.diff(rows) > 0).all()


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sparse.csr_matrix])
def test_copies_are_grouped_unless_they_are_a_point_mass(container):
    distinct = np.vstack([np.eye(20), -np.eye(20), [[1, 2] * 10, [2, 1] * 10]])
    X = np.vstack([distinct, distinct + 0.0, np.zeros((30, 20))])
    expected = np.r_[0:42, 0:42, 84:114]
    assert_array_equal(group_copies(container(X)), expected)
    other_side = (np.arange(114) == 42)[:, None]
    expected[42] = 42
    assert_array_equal(group_copies(container(X), other_side), expected)


def test_sparse_copies_may_store_zeros_and_differ_in_order():
    twice = sparse.csr_matrix(([1.0, 2, 0, 2, 1], [0, 3, 9, 3, 0], [0, 2, 5]), (2, 10))
    X = sparse.vstack([twice, sparse.eye(10)], "csr")
    assert group_copies(X, continuous=True)[1] == 0


def test_a_rule_is_straight_on_logarithmic_axes_and_level_beyond():
    rule = Rule({1280: 32, 10240: 256})
    assert [rule.count("auto", n) for n in (1, 4000, 10**9)] == [32, 100, 256]
    assert rule.count(np.int64(7), 4000) == 7
    assert (or_auto("auto", 2), or_auto(0, 2)) == (2, 0)


def test_require_unchanged_names_both_values():
    require_unchanged({"a": 1, "b": 2}, {"a": 1})
    with pytest.raises(ValueError, match=r"with b=3.* has b=2\..*warm_start=False"):
        require_unchanged({"a": 1, "b": 2}, {"a": 1, "b": 3})


class Plain:
    def __init__(self, size):
        self.size, self.n_calls = size, id(self)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (1, np.int64(2)),
        ("1", 1),
        (None, ()),
        ({"a": 1}, {"a": 2}),
        ({"a", "b"}, {"a", "c"}),
        (np.zeros(2000), np.eye(1, 2000, 999)[0]),
        (pd.Series(np.zeros(2000)), pd.Series(np.eye(1, 2000, 999)[0])),
        (UnigramNoise(0.5), UnigramNoise(1)),
        (stats.norm(0, 1), stats.norm(0, 2)),
        (stats.norm(scale=1), stats.laplace(scale=1)),
        (Plain(1), Plain(2)),
        (str.split, str.splitlines),
        (lambda text: text.split(), lambda text: text.split(",")),
        (partial(str.split, sep=" "), partial(str.split, sep=",")),
        (re.compile("a").findall, re.compile("b").findall),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.filterwarnings("error")
def test_a_changed_parameter_raises_and_an_equal_one_does_not(old, new):
    started_with = describe_params(FunctionTransformer(old), ["func"])
    require_same_params(FunctionTransformer(copy.deepcopy(old)), started_with)
    with pytest.raises(ValueError, match="Cannot continue the fit with func="):
        require_same_params(FunctionTransformer(new), started_with)
