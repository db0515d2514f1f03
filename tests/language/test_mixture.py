"""The average of the network, the counts and the cache."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sknce import NCELanguageModel
from tests.language.test_language_model import ENTROPY, TEST, TRAIN, prefixes, quick

UNTRAINED = {"learning_rate": 1e-9, "early_stopping": "auto"}


def averaged(**params):
    return quick(mixture=True, **params)


@pytest.mark.parametrize(
    "params", [{}, {"architecture": "lstm"}, {"max_runs": 9}, UNTRAINED], ids=str
)
def test_probabilities_sum_to_one_in_every_context(params):
    model = averaged(**params).fit(TRAIN[:200]).partial_fit(["w1 new w2 new", "once"])
    words = ["new", "unseen", "</s>", "once", *TRAIN[0], *["w1", "w2", "w0"] * 180]
    probabilities = model.predict_proba(prefixes([words]))
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)
    known = [model.vocabulary_.get(x, 0) for x in [*words, "</s>"]]
    expected = np.log(probabilities[range(len(known)), known])
    found = model.score_tokens([words])[0]
    assert_allclose(np.delete(found, 1), np.delete(expected, 1), atol=1e-5)


def test_counts_get_the_weight_where_the_network_knows_nothing():
    model = averaged(**UNTRAINED).fit(TRAIN)
    assert model.mixture_weights_.sum() == pytest.approx(1)
    assert model.mixture_weights_[1] > 0.8
    assert -ENTROPY - 0.15 < model.score(TEST) < -ENTROPY + 0.02


def test_the_cache_gets_the_weight_where_each_document_has_its_own_words(rng):
    documents = [rng.choice(rng.choice(300, 3), 40).tolist() for _ in range(220)]
    model = averaged(**UNTRAINED).fit(documents[:200])
    assert model.mixture_weights_[2] > 0.8
    assert model.perplexity(documents[200:]) < 10


def test_earlier_words_count_where_the_last_one_says_nothing():
    model = averaged(**UNTRAINED).fit([[i, 100 + i] for i in range(100)] * 2)
    best = model.predict_top([[i, 999] for i in range(100)], 1, exclude_seen=True)
    assert_array_equal(best[:, 0], range(100, 200))


@pytest.mark.parametrize("stride", [1, 2, 10])
def test_overlapping_neighbours_do_not_pass_for_new_text(rng, stride):
    words = rng.integers(60, size=3000 * stride + 20)
    windows = np.lib.stride_tricks.sliding_window_view(words, 20)[::stride]
    model = averaged(**UNTRAINED).fit(windows)
    assert model.mixture_weights_[0] > 0.6
    assert model.perplexity(rng.integers(60, size=(50, 20))) < 75


def test_without_the_mixture_only_the_network_is_left():
    model, alone = averaged().fit(TRAIN[:99]), quick().fit(TRAIN[:99])
    assert model.score(TEST) != alone.score(TEST)
    for each in (alone, copy.copy(model).set_params(mixture=False)):
        assert each.mixture_weights_.tolist() == [1, 0, 0]
        assert each.score(TEST) == alone.score(TEST)
    with pytest.raises(ValueError, match="Cannot continue the fit with mixture=True"):
        alone.set_params(mixture=True).partial_fit(TRAIN[:9])


def test_the_fast_path_errs_less_than_the_network():
    model = averaged().fit(TRAIN[:200])
    fast, exact = (
        np.concatenate(model.score_tokens(TEST[:20], self_normalized=flag))
        for flag in (True, False)
    )
    error = model.log_partition_error(prefixes(TEST[:20]))
    assert (np.abs(fast - exact) < np.abs(error) + 1e-5).all()
    assert np.abs(fast - exact).mean() < 0.8 * np.abs(error).mean()


def test_partial_fit_adds_to_the_counts_and_a_warm_start_counts_anew():
    model = averaged(**UNTRAINED).fit(TRAIN)
    weights, score = model.mixture_weights_, model.score(TEST)
    assert model.set_params(warm_start=True).fit(TRAIN).score(TEST) == pytest.approx(
        score
    )
    before = copy.copy(model)
    model.partial_fit(["w1 x y z"] * 3)
    assert model.predict(["w1 x", "w1 x y"]).tolist() == ["y", "z"]
    assert_allclose(model.mixture_weights_, weights, atol=1e-5)
    assert model.score(TEST) > score - 0.02
    assert before.score(TEST) == pytest.approx(score)


def test_only_a_small_text_with_counts_gets_a_narrow_network():
    def units(method, **params):
        model = NCELanguageModel(4, k=2, max_iter=1, **params)
        getattr(model, method)(["a b c"])
        return model.partial_fit(["a b"])._network.settings["hidden_layer_sizes"]

    assert units("fit") == (96,)
    assert units("partial_fit") == units("fit", mixture=False) == (384,)
