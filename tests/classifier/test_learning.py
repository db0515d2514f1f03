"""The classifier against known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknce import NCEClassifier
from sknce._classifier.task import Examples
from sknce._training import DivergenceError, Streams
from sknce.noise import CategoricalNoise
from tests.core.test_holdout import series

SHARES = np.array([0.7, 0.2, 0.1])
CONSTANT = np.ones((1000, 1))
LABELS = np.repeat([0, 1, 2], [700, 200, 100])


def shares_after_a_wrong_start(**params):
    """The bias starts at the class shares, so first train it on other ones."""
    model = NCEClassifier(2, k=8, max_iter=1, learning_rate=0.05, random_state=0)
    model.set_params(warm_start=True, batch_size=200, **params).fit(
        CONSTANT, 2 - LABELS
    )
    return model.set_params(max_iter=30).fit(CONSTANT, LABELS).predict_proba([[1]])[0]


def softmax_data(rng, n, n_features, n_classes, strength):
    X = rng.normal(size=(n, n_features))
    scores = X @ rng.normal(size=(n_features, n_classes)) * strength / n_features**0.5
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X, y, log_softmax(scores, axis=1)[np.arange(n), y]


@pytest.mark.parametrize("noise", ["uniform", "unigram"])
@pytest.mark.parametrize("objective", ["binary", "ranking", "softmax"])
def test_constant_input_gives_the_class_shares(objective, noise):
    shares = shares_after_a_wrong_start(objective=objective, noise=noise)
    assert_allclose(shares, SHARES, atol=0.02)


def test_negative_sampling_is_left_uncorrected():
    shares = shares_after_a_wrong_start(objective="negative_sampling")
    assert_allclose(shares, 1 / 3, atol=0.03)  # p / q, with q = p


@pytest.mark.parametrize("objective", ["binary", "ranking", "softmax", "importance"])
def test_comes_close_to_the_true_likelihood(rng, objective):
    X, y, truth = softmax_data(rng, 5000, 4, 30, 1.5)
    model = NCEClassifier(8, k=64, objective=objective, max_iter=6, random_state=0)
    model.set_params(learning_rate=0.03).fit(X[:4000], y[:4000])
    gap = truth[4000:].mean() - model.log_likelihood(X[4000:], y[4000:])
    assert -0.02 < gap < (0.1 if objective == "binary" else 0.05)


def test_hidden_layers_learn_what_a_linear_model_cannot(rng):
    X = rng.normal(size=(1500, 2))
    y = X[:, 0] * X[:, 1] > 0
    model = NCEClassifier(4, hidden_layer_sizes=(32,), k=4, max_iter=8, random_state=0)
    assert model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_many_rare_classes_are_normalized_and_have_no_floor(rng):
    y = np.repeat(np.arange(2000), 5)
    X = rng.normal(size=(2000, 16))[y] + 0.1 * rng.normal(size=(10_000, 16))
    model = NCEClassifier(16, k=32, max_iter=8, learning_rate=0.1, random_state=0)
    X, y, proba = X[::97], y[::97], model.fit(X, y).predict_proba(X[::97])
    assert_allclose(proba.sum(axis=1), 1, atol=1e-12)
    assert 0 < proba.min() < 1e-16
    assert len(np.unique(proba)) == proba.size
    assert model.score(X, y) > 0.9
    assert_array_equal(model.predict_top(X, 7), np.argsort(-proba, axis=1)[:, :7])
    expected = np.log(proba[np.arange(len(y)), y]).mean()
    assert model.log_likelihood(X, y) == pytest.approx(expected, abs=1e-12)


def test_auto_alpha_reins_in_a_model_that_would_overfit(rng):
    X, y = rng.normal(size=(2000, 100)), rng.integers(20, size=2000)
    tuned, fixed = (
        NCEClassifier(16, k=16, alpha=alpha, max_iter=15, learning_rate=0.03)
        .set_params(random_state=0)
        .fit(X[:1000], y[:1000])
        for alpha in ("auto", 0.2)
    )
    assert tuned.alpha_ > 1 > fixed.alpha_
    assert tuned.log_likelihood(X[1000:], y[1000:]) > -np.log(20) - 0.1
    assert fixed.log_likelihood(X[1000:], y[1000:]) < -np.log(20) - 0.3


def test_level_with_logistic_regression_on_100_rows():
    X, y = load_breast_cancer(return_X_y=True)
    split = StratifiedShuffleSplit(2, train_size=100, random_state=0)
    ours, theirs = (
        cross_val_score(model, X, y, cv=split, scoring="neg_log_loss").mean()
        for model in (
            NCEClassifier(k=16, random_state=0),
            make_pipeline(StandardScaler(), LogisticRegression()),
        )
    )
    assert ours > theirs - 0.015


def test_rows_held_back_for_alpha_are_learned_too():
    X, y = sparse.identity(200, format="csr"), np.arange(200) % 4
    assert (
        NCEClassifier(16, k=8, max_iter=30, random_state=0).fit(X, y).score(X, y) == 1
    )


def test_weights_set_the_shares():
    weights = (SHARES[::-1] / SHARES)[LABELS]
    model = NCEClassifier(2, k=8, max_iter=10, random_state=0)
    model.fit(CONSTANT, LABELS, sample_weight=weights * 1e-9)
    assert_allclose(model.predict_proba([[1]])[0], SHARES[::-1], atol=0.03)
    assert_allclose(model.noise_.probabilities_, SHARES[::-1])


def test_rows_of_weight_zero_change_nothing():
    X, y = load_iris(return_X_y=True)
    keep = np.arange(150) % 3 > 0
    model = NCEClassifier(4, k=4, max_iter=3, random_state=0)
    expected = model.fit(X[keep], y[keep]).predict_proba(X)
    assert_array_equal(model.fit(X, y, sample_weight=keep).predict_proba(X), expected)


def test_noise_follows_the_classes():
    noise = CategoricalNoise({"c": 1, "a": 2, "b": 1})
    model = NCEClassifier(2, noise=noise, max_iter=1).fit(np.eye(3), ["b", "c", "a"])
    assert_allclose(model.noise_.probabilities_, [0.5, 0.25, 0.25])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_partial_fit_learns_columns_and_classes_that_come_late(rng, is_sparse):
    width = 60 if is_sparse else 6
    model = NCEClassifier(16, k=8, learning_rate=0.03, random_state=0)
    model.partial_fit(np.eye(width)[:1], [0], classes=np.arange(width))
    for _ in range(12):
        y = rng.integers(width, size=300)
        model.partial_fit(np.eye(width)[y], y)
    assert_array_equal(model.predict(np.eye(width)), np.arange(width))
    assert model.class_count_.sum() == 3601
    assert model.n_iter_ == len(model.loss_curve_) == 13


def test_early_stopping_keeps_the_best_epoch(rng):
    X, y = rng.normal(size=(400, 30)), rng.integers(10, size=400)
    model = NCEClassifier(8, k=8, early_stopping=True, alpha=0, random_state=0)
    scores = model.fit(X, y).validation_scores_
    assert model.n_iter_ == np.argmax(scores) + 4 < 10
    stream = Streams.from_seed(np.random.default_rng(0)).hold_out
    rows = Examples(X, y, np.ones(400)).hold_out(40, stream)
    assert model.log_likelihood(X[rows], y[rows]) == max(scores) > scores[-1]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_copies_are_held_out_together_and_each_class_keeps_a_row(rng, container):
    original = np.arange(300) % 100
    X, y = rng.normal(size=(100, 2))[original], np.minimum(original, 50)
    is_held = Examples(container(X), y, np.ones(300)).hold_out(90, rng)
    assert is_held.sum() == 90
    assert set(np.bincount(original[is_held])) == {0, 3}
    assert set(y[~is_held]) == set(y)


def test_a_series_is_held_out_in_blocks_and_each_class_keeps_a_row(rng):
    X, y = series(rng, 0.98, (3000, 30)), (series(rng, 0.98)[:, 0] > 0).astype(int)
    y[::100] = np.arange(2, 32)
    is_held = Examples(X, y, np.ones(3000)).hold_out(300, rng)
    assert np.ptp(np.flatnonzero(is_held)) < 300 < 1.1 * is_held.sum()
    assert set(y[~is_held]) == set(y)


def test_k_changes_only_the_draws(rng):
    X, y, _ = softmax_data(rng, 200, 4, 5, 1.5)
    model = NCEClassifier(4, objective="softmax", max_iter=2, random_state=0)
    expected = model.set_params(k=1).fit(X, y).predict_proba(X)
    assert_array_equal(model.set_params(k=9).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("objective", ["ranking", "binary"])
def test_divergence_is_an_error_that_leaves_the_last_fit(objective):
    X, y = load_iris(return_X_y=True)
    model = NCEClassifier(4, k=4, objective=objective, max_iter=3, random_state=0)
    before = model.fit(X, y).predict_proba(X)
    model.set_params(learning_rate=1e12, warm_start=True)
    with pytest.raises(DivergenceError, match="learning_rate"):
        model.fit(X, y)
    assert_array_equal(model.predict_proba(X), before)


def test_threads_give_the_same_predictions_and_as_good_a_fit(rng):
    X, y, _ = softmax_data(rng, 3000, 4, 30, 1.5)
    model = NCEClassifier(8, k=16, max_iter=6, batch_size=256, random_state=0)
    proba, alone = model.fit(X, y).predict_proba(X), model.log_likelihood(X, y)
    assert_array_equal(model.set_params(n_jobs=2).predict_proba(X), proba)
    assert model.fit(X, y).log_likelihood(X, y) == pytest.approx(alone, abs=0.03)
