import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknce import InfoNCEEncoder
from sknce._training import DivergenceError
from sknce.datasets import make_correlated_gaussians, make_slow_sequence
from tests.core.test_holdout import series

MODES = ["augment", "y", "future"]
X, Y = make_correlated_gaussians(600, 4, information=4, random_state=0)


def small(pairs="y", **params):
    options = {"hidden_layer_sizes": (16,), "max_iter": 2, "random_state": 0}
    return InfoNCEEncoder(6, pairs=pairs, **options).set_params(**params)


def expected_failures(encoder):
    checks = [
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
    ]
    reason = "A row's vector summarizes the rows before it."
    return dict.fromkeys(checks, reason) if encoder.pairs == "future" else {}


@parametrize_with_checks([*map(small, MODES)], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_two_views_find_each_other():
    encoder = small(max_iter=60, learning_rate=0.03).fit(X[:500], Y[:500])
    left, right = encoder.transform(X[500:]), encoder.transform_y(Y[500:550])
    assert_allclose(np.linalg.norm(np.r_[left, right], axis=1), 1)
    cosines = encoder.similarity(X[500:], Y[500:550])
    assert_allclose(cosines, left @ right.T)
    assert (cosines.argmax(axis=0) == np.arange(50)).mean() > 0.3
    assert encoder.score(X[500:], Y[500:]) > 2.5


@pytest.mark.parametrize("k", [1, 255])
def test_score_is_the_symmetric_bound_whatever_k(k):
    encoder = small(k=k, temperature=0.3).fit(X, Y)
    odds = np.exp(encoder.similarity(X[:90], Y[:90]) / 0.3)
    bounds = [np.log(odds.diagonal() / odds.mean(axis=axis)).mean() for axis in (0, 1)]
    assert encoder.score(X[:90], Y[:90]) == pytest.approx(np.mean(bounds))


@pytest.mark.parametrize("pairs", MODES)
def test_weights_pick_the_pairs_of_the_score(pairs):
    encoder, early = small(pairs).fit(X, Y), np.arange(600) < 100
    first, rest = (encoder.score(X, Y, sample_weight=w) for w in (early, ~early))
    n_pairs = 600 - encoder.horizon * (pairs == "future")
    assert first != rest
    assert rest + (first - rest) * 100 / n_pairs == pytest.approx(encoder.score(X, Y))


def test_score_has_128_candidates():
    encoder = small("augment", corruption=0, temperature=1e-9, k=3).fit(X)
    assert encoder.score(X) == pytest.approx(np.log(128))


@pytest.mark.parametrize("k", [1, 15, 255])
def test_independent_pairs_score_zero(rng, k):
    left, right = rng.normal(size=(2, 1500, 8))
    encoder = small(k=k, max_iter=20, learning_rate=0.03).fit(left[:800], right[:800])
    assert abs(encoder.score(left[800:], right[800:])) < 0.03


@pytest.mark.parametrize("pairs", MODES)
@pytest.mark.parametrize("temperature", [1e-3, 1e-12])
def test_very_low_temperatures_stay_finite(pairs, temperature):
    encoder = small(pairs, temperature=temperature).fit(X, Y)
    assert encoder.temperature_ == temperature
    assert np.isfinite([*encoder.loss_curve_, encoder.score(X, Y)]).all()
    assert_allclose(np.linalg.norm(encoder.transform(X), axis=1), 1)


def test_future_pairs_recover_a_slow_state():
    rows, states = make_slow_sequence(2500, 10, time_scale=10, random_state=0)
    encoder = small("future", max_iter=15, learning_rate=0.02, context_size=4).fit(rows)
    ours, pca = (
        LinearRegression().fit(features, states).score(features, states)
        for features in (encoder.transform(rows), PCA(2).fit_transform(rows))
    )
    assert ours > 0.55 > 0.2 > pca


def test_a_summary_sees_only_the_past_of_its_own_sequence(rng):
    groups = rng.choice(["a", "b", "c"], size=600)
    encoder = small("future")
    vectors = encoder.fit_transform(X, groups=groups)
    assert_allclose(vectors, encoder.transform(X, groups=groups))
    for n in (1, 5, 100):
        rows = np.flatnonzero(groups == "b")[:n]
        assert_allclose(encoder.transform(X[rows]), vectors[rows])


def test_a_search_routes_groups():
    groups = np.arange(600) % 4
    search = GridSearchCV(
        make_pipeline(StandardScaler(), small("future")),
        {"infonceencoder__k": [7]},
        cv=GroupKFold(2),
    )
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, groups=groups)
    train, test = next(GroupKFold(2).split(X, groups=groups))
    encoder = small("future", k=7).fit(X[train], groups=groups[train])
    expected = encoder.score(X[test], groups=groups[test])
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(
        expected, abs=1e-4
    )


def test_augment_sees_the_input_units_and_teaches_invariance(rng):
    rows = rng.normal(1000, 50, size=(256, 3))
    original = rows.copy()

    def scramble_last(batch, rng):
        assert abs(batch.mean() - 1000) < 50
        batch[:, -1] = rng.normal(1000, 50, len(batch))
        return batch

    encoder = small("augment", augment=scramble_last, max_iter=80, learning_rate=0.03)
    vectors = encoder.fit_transform(rows)
    assert_array_equal(rows, original)
    assert (vectors * encoder.transform(scramble_last(rows, rng))).sum(1).mean() > 0.99
    assert (vectors * vectors[::-1]).sum(1).mean() < 0.5


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_an_augment_that_keeps_nothing_scores_zero(container):
    rows = container(np.eye(30)[np.arange(300) % 30])

    def any_row(batch, rng):
        assert type(batch) is type(rows)
        return rows[rng.integers(300, size=batch.shape[0])]

    encoder = small("augment", augment=any_row, max_iter=10).fit(rows)
    assert abs(encoder.score(rows)) < 0.03


@pytest.mark.parametrize("pairs", MODES)
@pytest.mark.parametrize("density", [0.03, 1.0])
def test_neither_units_nor_storage_matter(rng, pairs, density):
    left, right = rng.normal(size=(2, 100, 40)) * (rng.random((2, 100, 40)) < density)
    expected = small(pairs).fit_transform(left, right)
    assert_allclose(np.linalg.norm(expected, axis=1), 1)
    stored = sparse.csc_array(left), sparse.csr_matrix(right)
    assert_array_equal(small(pairs).fit_transform(*stored), expected)
    rescaled = left * np.logspace(-9, 9, 40), right * 1e6
    assert_allclose(small(pairs).fit_transform(*rescaled), expected, atol=1e-3)


def test_fewer_rows_than_a_batch_are_all_used():
    expected = small(k=19).fit_transform(X[:20], Y[:20])
    assert_array_equal(small(k=10**15).fit_transform(X[:20], Y[:20]), expected)


@pytest.mark.parametrize("pairs", MODES)
def test_threads_change_nothing_but_rounding_and_dropout(pairs):
    params = {
        "dropout": 0,
        "input_dropout": 0,
        "corruption": 0,
        "max_iter": 1,
        "k": 599,
    }
    expected = small(pairs, **params).fit_transform(X, Y)
    found = small(pairs, n_jobs=2, **params).fit_transform(X, Y)
    assert_allclose(found, expected, atol=0.05)


def test_frames_in_and_out():
    left, right = (pd.DataFrame(side, columns=list("abcd")) for side in (X, Y))
    encoder = small().set_output(transform="pandas").fit(left, right)
    assert list(encoder.transform(left)) == [f"infonceencoder{i}" for i in range(6)]
    assert encoder.similarity(left[:3], right[:2]).shape == (3, 2)
    with pytest.raises(ValueError, match="feature names of y"):
        encoder.transform_y(right[list("dcba")])
    with pytest.raises(ValueError, match="y has 1 features"):
        encoder.score(left, right["a"])


def held_out_rows(encoder, *tables, groups=None):
    pairs = encoder._make_pairs(list(tables), groups, np.float32)
    return pairs.rows[encoder._split(pairs)[1]]


@pytest.mark.parametrize("early_stopping", [True, "auto"])
def test_early_stopping_keeps_the_best_epoch(rng, early_stopping):
    left, right = rng.normal(size=(2, 200, 20))
    encoder = small(early_stopping=early_stopping, max_iter=30, n_iter_no_change=4)
    encoder.set_params(temperature=0.2, learning_rate=0.05).fit(left, right)
    scores, rows = encoder.validation_scores_, held_out_rows(encoder, left, right)
    best = np.argmax(scores)
    assert (
        len(scores) == encoder.n_iter_ == (best + 5 if early_stopping is True else 30)
    )
    assert scores[-1] < scores[best] - 1e-3
    kept = encoder.score(left[rows], right[rows])
    assert kept == pytest.approx(scores[best], abs=1e-4)


@pytest.mark.parametrize("pairs", MODES)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_copies_are_held_out_together(pairs, container):
    original, sequence = np.arange(600) % 200, np.arange(600) // 20
    tables = [container(side[original]) for side in (X, Y)[: 1 + (pairs == "y")]]
    encoder = small(pairs, early_stopping=True, max_iter=1)
    with pytest.warns(ConvergenceWarning):
        encoder.fit(*tables, groups=sequence)
    rows = held_out_rows(encoder, *tables, groups=sequence)
    assert 50 < len(rows) <= 60
    assert set(np.bincount(original[rows])) == {0, 3}


def test_independent_series_have_no_held_out_score(rng):
    encoder = small(max_iter=20, learning_rate=0.03).fit(series(rng), series(rng))
    assert max(encoder.validation_scores_) < 0.2


def test_future_pairs_are_held_out_as_whole_sequences_or_in_blocks(rng):
    rows, groups = series(rng), np.arange(3000) % 20
    encoder = small("future", max_iter=1).fit(rows, groups=groups)
    held_out = held_out_rows(encoder, rows, groups=groups)
    assert set(np.bincount(groups[held_out])) == {0, 150 - encoder.horizon}
    held_out = np.sort(held_out_rows(encoder, rows, groups=np.arange(3000) // 1500))
    assert (np.diff(held_out) > 1).sum() <= 1 < 100 < len(held_out)


def messages(rng, n):
    """Return word counts, and those of copies with half of the words dropped."""
    counts = rng.poisson(10 / 1000, size=(n, 1000))
    return sparse.csr_matrix(counts), sparse.csr_matrix(rng.binomial(counts, 0.5))


@pytest.mark.parametrize("n", [150, 400])
def test_views_of_one_kind_share_a_network(rng, n):
    training, test = messages(rng, n), messages(rng, 100)
    params = {"n_components": 32, "hidden_layer_sizes": (), "max_iter": 10}
    auto, shared, separate = (
        small(share_network=share, **params).fit(*training)
        for share in ("auto", True, False)
    )
    assert auto.shared_network_
    assert not separate.shared_network_
    assert_array_equal(auto.similarity(*test), shared.similarity(*test))
    ours, theirs = (
        np.mean(each.similarity(*test).argmax(axis=1) == np.arange(100))
        for each in (auto, separate)
    )
    assert ours > 0.5 > 0.25 > theirs
    assert auto.set_params(warm_start=True).fit(*training).shared_network_
    with pytest.raises(ValueError, match="with share_network=False"):
        auto.set_params(share_network=False).fit(*training)


def test_views_that_only_have_the_same_width_get_a_network_each():
    auto, separate = (
        small(share_network=share, max_iter=20, learning_rate=0.03).fit(X, Y[:, ::-1])
        for share in ("auto", False)
    )
    assert not auto.shared_network_
    assert_array_equal(auto.transform(X), separate.transform(X))
    left, right = (pd.DataFrame(X, columns=list(names)) for names in ("abcd", "efgh"))
    assert small().fit(left, left).shared_network_
    assert not small().fit(left, right).shared_network_


@pytest.mark.parametrize("pairs", MODES)
def test_k_changes_neither_the_start_nor_the_held_out_pairs(pairs):
    first, second = (small(pairs, k=k, learning_rate=1e-9).fit(X, Y) for k in (3, 99))
    assert_allclose(first.transform(X), second.transform(X), atol=1e-5)
    assert first.validation_scores_ == pytest.approx(
        second.validation_scores_, abs=1e-5
    )


def test_warm_start_goes_on_and_a_failed_refit_loses_nothing():
    encoder = small(warm_start=True, max_iter=5)
    first = encoder.fit(X, Y).loss_curve_[-1]
    assert encoder.fit(X, Y).loss_curve_[0] < first
    before = encoder.transform(X)
    with pytest.raises(DivergenceError, match="learning_rate"):
        encoder.set_params(learning_rate=1e6).fit(X, Y)
    with pytest.raises(ValueError, match=r"with n_components=3.* has n_components=6"):
        encoder.set_params(n_components=3).fit(X, Y)
    assert_array_equal(encoder.transform(X), before)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"y": Y[1:]}, "X has 600 rows and y has 599"),
        ({}, {}, "pairs='y' requires y"),
        ({}, {"y": ["a"] * 600}, "Column 0 of y holds text"),
        ({"share_network": True}, {"y": Y[:, 1:]}, "X has 4 and y has 3"),
        ({"share_network": "yes"}, {"y": Y}, "share_network"),
        ({"pairs": "past"}, {}, "pairs='past'"),
        ({"temperature": 0}, {}, "temperature must be"),
        ({"temperature": "hot"}, {}, "temperature='hot'"),
        ({"n_components": 10**12}, {"y": Y}, "n_components=1000000000000"),
        ({"augment": "shift"}, {}, "augment must be a function"),
        (
            {"pairs": "augment", "augment": lambda X, _: X[:, 1:]},
            {},
            "augment returned",
        ),
        ({"pairs": "augment", "augment": lambda X, _: None}, {}, "returned None"),
        (
            {"pairs": "augment", "augment": lambda X, _: X * np.nan},
            {},
            "augment .* NaN",
        ),
        ({"pairs": "future", "horizon": 593}, {}, r"context_size \+ horizon = 601"),
        ({"pairs": "future"}, {"groups": [0] * 597 + [7] * 3}, "group 7 has 3"),
        ({"pairs": "future"}, {"groups": [0] * 5}, "groups has 5"),
    ],
)
def test_bad_input_is_named_and_fits_nothing(params, arguments, message):
    encoder = small().set_params(**params)
    with pytest.raises(ValueError, match=message):
        encoder.fit(X, **arguments)
    assert vars(encoder) == encoder.get_params()
