"""Recommending and sampling."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sknce._language.generation import Decoding
from tests.language.test_language_model import TEST, TRAIN, prefixes, quick

CONTEXTS = prefixes(TEST[:5])


@pytest.fixture(scope="module", params=[False, True], ids=["network", "mixture"])
def model(request):
    """Half of its words are read as "<unk>"."""
    return quick(max_vocab_size=6, max_iter=3, mixture=request.param).fit(TRAIN[:200])


def test_predictions_are_the_likeliest_words(model):
    probabilities = model.predict_proba(CONTEXTS)
    ranked = model.tokens_[np.argsort(-probabilities, axis=1)]
    assert {"<unk>", "</s>"} <= set(ranked[:, :5].ravel())
    words = ranked[(ranked != "<unk>") & (ranked != "</s>")].reshape(-1, 6)
    assert_array_equal(model.predict(CONTEXTS), words[:, 0])
    for n in (1, 3, 10**12):
        assert_array_equal(model.predict_top(CONTEXTS, n), words[:, :n])
    with pytest.raises(ValueError, match="n must be a positive integer"):
        model.predict_top(CONTEXTS, 0)


def test_seen_words_and_others_than_the_candidates_are_left_out(model):
    a, b, c = model.predict_top([""], 3)[0]
    options = {"candidates": [a, b, c, "</s>", "unseen"], "return_scores": True}
    top, scores = model.predict_top([[a, c]], 2, exclude_seen=True, **options)
    assert top.tolist() == [[b, None]]
    assert_allclose(
        scores, [[model.predict_proba([[a, c]])[0, model.vocabulary_[b]], 0]]
    )


def test_a_model_without_words_says_so():
    with pytest.raises(ValueError, match="no word to predict"):
        quick().fit(["<unk> <unk>"]).predict([""])


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0.5}, {"top_k": 4}, {"top_p": 0.7}], ids=str
)
def test_samples_follow_predict_proba_without_the_unknown_word(model, options):
    prompt = ["w2", "w5"] * 10
    samples = model.sample(6000, prompt=prompt, max_tokens=2, random_state=0, **options)
    usual = Counter(tuple(words[:1]) for words in samples if words).most_common(1)[0][0]
    for start in [(), usual]:
        draws = [
            [*s, "</s>"][len(start)] for s in samples if (*s[: len(start)],) == start
        ]
        shares = model.predict_proba([[*prompt, *start]])[0] * (
            model.tokens_ != "<unk>"
        )
        shares **= 1 / options.get("temperature", 1)
        order = np.argsort(-shares)
        ahead = (shares[order].cumsum() - shares[order]) / shares.sum()
        shares[order[ahead >= options.get("top_p", 2)]] = 0
        shares[order[options.get("top_k", 99) :]] = 0
        shares /= shares.sum()
        counts = np.array([draws.count(token) for token in model.tokens_])
        assert (stats.binom.cdf(counts, len(draws), shares) > 1e-4).all()
        assert (stats.binom.sf(counts - 1, len(draws), shares) > 1e-4).all()


@pytest.mark.parametrize(
    ("top_k", "top_p", "expected"),
    [(2, 1, {1, 2}), (9, 1, {1, 2, 3, 4}), (None, 0.7, {1, 2, 3}), (2, 0.6, {2})],
)
def test_ties_at_the_cut_go_to_the_earlier_token(rng, top_k, top_p, expected):
    log_proba = np.log(np.tile([9, 0.2, 0.4, 0.2, 0.2], (200, 1)))
    assert set(Decoding(1, top_k, top_p, barred=0).draw(log_proba, rng)) == expected


def test_sampling_options(model):
    assert model.sample(5, random_state=1) == model.sample(5, random_state=1)
    assert max(map(len, model.sample(50, max_tokens=3, random_state=0))) == 3
    greedy = model.sample(prompt="w1 unseen w2", temperature=0, max_tokens=1)
    assert greedy == [list(model.predict(["w1 unseen w2"]))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": 10**10}, "n_samples=10,000,000,000 .* GB of memory"),
        ({"top_k": 0}, "top_k must be a positive integer"),
        ({"top_p": 0}, r"top_p must be a number in \(0, 1\]"),
        ({"top_p": 90}, "top_p must be"),
    ],
)
def test_bad_sampling_options_are_refused(model, monkeypatch, options, message):
    monkeypatch.setattr("sknce._utils.memory.memory_limit", lambda: 10**11)
    with pytest.raises(ValueError, match=message):
        model.sample(**options)
