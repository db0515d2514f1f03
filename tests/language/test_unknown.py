"""New words get the probability that they have in new text."""

import pickle

import numpy as np
import pytest

from tests.language.test_language_model import quick

# Zipf's law without an end: a fifth of the words of new text are new.
TRAIN, TEST = np.random.default_rng(0).zipf(1.2, (2, 400, 15)).tolist()


def predicted_rate(model):
    contexts = [words[:i] for words in TEST[:40] for i in range(15)]
    probabilities = model.predict_proba(contexts)
    unknown, end = (probabilities[:, model.vocabulary_[x]] for x in ("<unk>", "</s>"))
    return unknown.sum() / (1 - end).sum()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"mixture": True},
        {"architecture": "lstm"},
        {"min_count": 2},
        {"min_count": 3, "mixture": True},
        {"max_vocab_size": 20},
    ],
    ids=str,
)
def test_unknown_words_are_as_likely_as_they_are_common(params):
    model = quick(max_iter=3, **params).fit(TRAIN)
    assert predicted_rate(model) == pytest.approx(model.unknown_rate(TEST), rel=0.2)


def test_that_holds_for_a_stream_and_a_warm_start():
    model = quick(mixture=True)
    for start in range(0, 400, 100):
        model.partial_fit(TRAIN[start : start + 100])
    assert predicted_rate(model) == pytest.approx(model.unknown_rate(TEST), rel=0.25)
    closed = quick(warm_start=True).fit([list(range(50))] * 20).fit([list(range(50))])
    assert closed.predict_proba([[3]])[0, closed.vocabulary_["<unk>"]] < 0.01


def articles(first, n):
    """A tenth of an article's words are three names, which no other article has."""
    rng = np.random.default_rng(first)
    names = -3 * np.arange(first, first + n)[:, None] - rng.integers(3, size=(n, 60))
    return np.where(rng.random((n, 60)) < 0.1, names, rng.zipf(1.35, (n, 60))).tolist()


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bursts_of_new_words_raise_their_probability(method):
    train, test = articles(1, 100), articles(101, 10)
    model = getattr(quick(mixture=True, max_iter=3), method)(train)
    contexts = [words[:i] for words in test for i in range(60)]
    rate = model.predict_proba(contexts)[:, model.vocabulary_["<unk>"]].mean()
    # No word is always masked, so the names are made up for only in part.
    good_turing = np.sum(np.unique(train, return_counts=True)[1] == 1) / np.size(train)
    assert 1.3 * good_turing < rate < model.unknown_rate(test)


def test_sorted_text_with_no_rare_word_expects_no_new_one():
    model = quick(mixture=True).fit(
        [[i, i + 1] for i in range(0, 24, 2) for _ in range(9)]
    )
    assert model.predict_proba([[]])[0, model.vocabulary_["<unk>"]] < 0.02


def test_no_min_count_wins_by_giving_new_words_more():
    new = [[-i] for i in range(1, 9)]
    scores = [
        quick(min_count=n, max_iter=3).fit(TRAIN).score_samples(new, end=False).mean()
        for n in (1, 2, 4)
    ]
    assert np.ptp(scores) < 0.4
    assert max(scores) < -np.log(6000)  # Below a word's frequency if it is seen once.


def test_a_word_that_was_left_out_leaves_no_trace():
    one, other = (
        quick(mixture=True, min_count=2).fit([[1, 2, 1, 2, card]])
        for card in (4111111111111111, 5500000000000004)
    )
    assert pickle.dumps(one) == pickle.dumps(other)
