"""The classifier's input, errors, scorer and place in scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknce import NCEClassifier, log_likelihood_scorer

X, y = load_iris(return_X_y=True)


def small(**params):
    return NCEClassifier(8, k=8, max_iter=4, random_state=0).set_params(**params)


@parametrize_with_checks(
    [small(learning_rate=0.05)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": (
            "A repeated row draws its own noise and falls in its own batch."
        )
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "b", "c"])[y],
        np.array(["a", "b", "c"])[y].tolist(),
        np.array([b"a", b"b", b"c"])[y],
        np.array([-5, 0, 2**62])[y],
        np.array([1, 2, 10**30], dtype=object)[y],
        y.astype(float),
        y.astype(object),
        y.astype("datetime64[D]"),
        pd.Series(y, dtype="Int64"),
        pd.Series(y, dtype="category", index=range(150, 0, -1)),
        pd.Series(y).astype("string"),
        pd.Series([(each, "x") for each in y]),
        pl.Series(y).cast(pl.String),
        pl.Series(y).cast(pl.String).cast(pl.Categorical),
        pa.chunked_array([y.astype(str)]).dictionary_encode(),
    ],
)
def test_any_label_type_gives_the_same_model(labels):
    model, plain = small().fit(X, labels), small().fit(X, y)
    assert_array_equal(model.predict(X), np.asarray(labels)[50 * plain.predict(X)])
    assert model.log_likelihood(X, labels) == plain.log_likelihood(X, y)
    assert model.score(X, labels) == plain.score(X, y)


@pytest.mark.parametrize("density", [0.03, 0.5])
def test_dense_and_sparse_give_the_same_model_in_any_units(rng, density):
    table = rng.normal(size=(150, 40)) * (rng.random((150, 40)) < density)
    expected = small().fit(table, y).predict_proba(table)
    stored = sparse.coo_array(table)
    assert_array_equal(small().fit(stored, y).predict_proba(table), expected)
    assert_array_equal(small().fit(table, y).predict_proba(stored), expected)
    table *= np.logspace(-9, 9, 40)
    assert_allclose(small().fit(table, y).predict_proba(table), expected, atol=1e-4)


def test_top_and_likelihood_never_hold_rows_by_classes(rng):
    rows, labels = rng.normal(size=(10_000, 2)), np.arange(10_000)
    model = small(n_components=2, max_iter=1).fit(rows, labels)
    tracemalloc.start()
    model.predict_top(rows[:1000], 2)
    model.log_likelihood(rows[:1000], labels[:1000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 10_000 * 8 / 3


def test_unseen_classes_are_left_out():
    model = small().fit(X[:100], y[:100])
    expected = model.log_likelihood(X[:100], y[:100])
    with pytest.warns(UserWarning, match="50 of the 150 labels"):
        assert model.log_likelihood(X, y) == expected
    assert log_likelihood_scorer(model, X, y) == expected
    with pytest.raises(ValueError, match="such as 2, are not among"):
        model.log_likelihood(X, y, unseen="raise")
    with pytest.raises(ValueError, match="150 of the 150"):
        log_likelihood_scorer(model, X, y.astype(str))
    assert model.score(X, y) == pytest.approx(model.score(X[:100], y[:100]) * 2 / 3)


@pytest.mark.parametrize("last", [small(), LogisticRegression()])
def test_scorer_is_minus_the_log_loss(rng, last):
    model, weights = (
        make_pipeline(StandardScaler(), None, last).fit(X, y),
        rng.random(150),
    )
    score = log_likelihood_scorer(model, X, y, sample_weight=weights)
    loss = log_loss(y, model.predict_proba(X), sample_weight=weights)
    assert score == pytest.approx(-loss)


def test_search_works_when_folds_lack_classes():
    labels = np.where(np.arange(150) % 10 == 0, np.arange(150) + 3, y)
    search = GridSearchCV(
        small(learning_rate=0.05),
        {"objective": ["negative_sampling", "ranking"]},
        scoring=log_likelihood_scorer,
        cv=KFold(2, shuffle=True, random_state=0),
        error_score="raise",
    ).fit(X, labels)
    assert search.best_params_ == {"objective": "ranking"}
    assert log_likelihood_scorer(search, X, labels) == search.score(X, labels)


@pytest.mark.parametrize(
    ("params", "labels", "message"),
    [
        ({}, y[:-1], "X has 150 rows and y has 149"),
        ({}, np.zeros(150), "only 1 class"),
        ({}, y + 0.5, "continuous"),
        ({}, np.where(y == 1, np.nan, y), "at row 50"),
        ({}, ["a"] * 149 + [None], "at row 149"),
        ({}, ["a"] * 149 + [np.nan], "at row 149"),
        ({}, pd.Series(["a"] * 149 + [pd.NA], dtype="string"), "at row 149"),
        ({}, ["a"] * 149 + [1], "int and str"),
        ({}, np.c_[y, y], "one label for each row"),
        ({"k": 0}, y, "k must be"),
        ({"k": 10**13}, y, "k=10000000000000 would take"),
        ({"n_components": 10**12}, y, "n_components=1000000000000"),
        ({"objective": "hinge"}, y, "objective='hinge'"),
        ({"noise": "gaussian"}, y, "noise='gaussian'"),
        ({"early_stopping": True}, np.arange(150), "no row to hold out"),
    ],
)
def test_bad_input_is_named_and_fits_nothing(params, labels, message):
    model = small(**params)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, labels)
    assert vars(model) == vars(small(**params))


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_gap_among_numpy_strings_is_named(gap):
    labels = np.array(["a", "b", gap], dtype=np.dtypes.StringDType(na_object=gap))
    assert small().fit(X[:2], labels[:2]).classes_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match=r"missing value.* at row 2"):
        small().fit(X[:3], labels)


def test_later_calls_must_agree_with_the_first():
    with pytest.raises(ValueError, match="classes must be passed"):
        small().partial_fit(X, y)
    model = small(warm_start=True).partial_fit(X[:100], y[:100], classes=[0, 1])
    for call, message in [
        (lambda: model.partial_fit(X, y), "List all classes"),
        (lambda: model.partial_fit(X, y, classes=[0, 1, 2]), "not the same"),
        (lambda: model.fit(X, y), "warm_start=False"),
        (lambda: model.predict_top(X, 3), "n=2 or fewer"),
        (
            lambda: model.set_params(n_components=3).fit(X[:9], y[:9]),
            "has n_components=8",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_array_equal(model.class_count_, [50, 50])
