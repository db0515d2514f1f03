"""The vectors for runs of tokens, which let a model of characters memorize words."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sknce import NCELanguageModel
from sknce.datasets import make_markov_text

_RNG = np.random.default_rng(0)
WORDS = ["".join(letters) for letters in _RNG.choice(list("abcdefgh"), (64, 6))]
# Each line is five of the 64 words, so its 35 predictions hold 5 log 64 nats, and 2.5
# more for a model that cannot count the words.
LINES = [" ".join(words) for words in _RNG.choice(WORDS, (700, 5))]
TRAIN, TEST = LINES[:600], LINES[600:]


def characters(**params):
    defaults = {"hidden_layer_sizes": (16,), "k": 16, "max_iter": 4, "random_state": 0}
    return NCELanguageModel(
        16, tokenizer="characters", mixture=False, **defaults | params
    )


def test_the_default_learns_how_words_are_spelled():
    best = -(5 * np.log(64) + 2.5) / 35
    assert best - 0.2 < characters().fit(TRAIN).score(TEST) < best + 0.02
    assert characters(ngram_size=1).fit(TRAIN).score(TEST) < best - 0.5


def test_the_default_has_none_where_long_runs_say_nothing():
    documents, _ = make_markov_text(1500, n_words=10, random_state=0)
    model = NCELanguageModel(4, hidden_layer_sizes=(), k=2, max_iter=1).fit(documents)
    assert model.token_counts_.sum() > 10_000
    assert model._network.ngrams.size == 1


def test_each_run_that_recurs_gets_one_vector():
    model = characters(ngram_size=3, max_iter=1).fit(["abc", "abc", "xbc", "y"])
    # Of two tokens: $$, $a, ab, bc. Of three: $$$, $$a, $ab, abc. $ pads the start.
    assert len(model._network.ngrams.keys) == 8
    before = model.score_tokens(["abc"])[0]
    model.set_params(learning_rate=1e-9).partial_fit(["abc", "abc", "y", "y"])
    assert len(model._network.ngrams.keys) == 10
    assert_allclose(model.score_tokens(["abc"])[0], before, atol=1e-5)


def test_only_the_commonest_runs_are_kept_when_room_runs_out(monkeypatch):
    monkeypatch.setattr("sknce._language.ngrams._MOST_VALUES", 2 * 16)
    model = characters(ngram_size=2, max_iter=1).fit(["a"] * 5 + ["b"] * 2)
    common = characters(ngram_size=2, max_iter=1).fit(["a"] * 5 + ["b"])
    assert len(model.partial_fit(["c"] * 9)._network.ngrams.keys) == 2
    assert set(model._network.ngrams.keys) == set(common._network.ngrams.keys)


@pytest.mark.parametrize("size", [0, 33, 2.5, "long"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(ValueError, match="ngram_size must"):
        characters(ngram_size=size).fit(TRAIN)
