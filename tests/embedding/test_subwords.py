from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sknce
from sknce import NegativeSamplingEmbedder
from sknce._embedding import training
from sknce._embedding.subwords import Subwords
from sknce.text.subwords import find_ngrams

STEMS = [["walk", "jump", "climb"], ["\u0431\u0435\u0440\u0451\u0437", "oak", "pine"]]
ENDINGS = ["", "s", "ed", "ing"]


def ngrams(word, shortest, longest):
    marked = ("start", *word, "end")
    found = [
        marked[at : at + size]
        for size in range(shortest, longest + 1)
        for at in range(len(marked) - size + 1)
    ]
    return [ngram for ngram in found if ngram not in [("start",), ("end",)]]


@pytest.fixture(scope="module")
def text():
    rng = np.random.default_rng(0)
    words = [[stem + ending for stem in stems for ending in ENDINGS] for stems in STEMS]
    return [rng.choice(words[i % 2], 8).tolist() for i in range(200)]


def fit(X, **params):
    defaults = {"subwords": (3, 6), "min_count": 1, "subsample": 0, "max_iter": 5}
    return NegativeSamplingEmbedder(8, random_state=0, **defaults | params).fit(X)


@settings(max_examples=40)
@given(
    words=st.lists(
        st.text("aab<\0\u044f\U0001f600", max_size=7), min_size=1, unique=True
    ),
    shortest=st.integers(1, 5),
    more=st.integers(0, 9),
)
def test_vector_is_the_mean_of_a_word_and_its_ngrams(words, shortest, more):
    lengths = shortest, shortest + more
    tokens, counts = np.array(words, object), np.ones(len(words), np.int64)
    subwords, weights = Subwords.index(tokens, counts, lengths, 10**6)
    own = [ngrams(word, *lengths) for word in words]
    owners = {
        x: {i for i in range(len(words)) if x in own[i]} for x in set().union(*own)
    }
    assert len(subwords.keys) == len(owners)

    # Two words' vectors share the weight of the n-grams that both have.
    shared = (weights.toarray() > 0) @ weights.toarray().T
    for i, j in np.ndindex(shared.shape):
        in_both = sum(i in owners[x] for x in own[j]) + (i == j)
        assert shared[i, j] == pytest.approx(in_both / (len(own[j]) + 1), abs=1e-5)
    sets = {frozenset(each) for each in owners.values() if len(each) > 1}
    assert weights.shape == (len(words), len(words) + len(sets))


def test_keys_never_change():
    assert find_ngrams(["\u044f"], 3, 6)[1].tolist() == [0x12D8B63E94B7DDBD]


def test_max_subwords_keeps_the_commonest():
    words, counts = np.array(["abc", "abd", "xyz"], object), np.array([2, 2, 3])
    subwords, _ = Subwords.index(words, counts, (3, 3), 4)
    owners, keys = find_ngrams(words, 3, 3)
    assert Counter(owners[subwords.find(keys) >= 0]) == {0: 1, 1: 1, 2: 3}


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_unseen_forms_land_near_their_stems(text, model):
    fitted = fit(text, model=model)
    for stems in STEMS:
        unseen = [f"{stem}er" for stem in stems]
        assert all(
            x.startswith(tuple(stems)) for x in fitted.kneighbors(unseen)[1].flat
        )
        assert fitted.most_similar(unseen[0])[0][0].startswith(tuple(stems))
    assert fitted.score(text) > -np.log(12) - 0.1

    vectors = fitted.get_vectors(["walker", "oak", "??"])
    assert not vectors[2].any()
    pooled = fitted.set_params(pooling="mean").transform(["walker oak ??"])
    assert_allclose(pooled[0], vectors[:2].mean(0), atol=1e-6)
    assert fitted.predict(["piner ??"])[0].startswith(tuple(STEMS[1]))


def test_a_word_with_no_known_ngram_has_no_neighbours(text):
    fitted = fit(text, max_iter=1)
    for query in [("??",), (["oak", "??"],), ("oak", "??")]:
        with pytest.raises(KeyError, match=r"'\?\?' has no neighbours"):
            fitted.most_similar(*query)
    cosines, neighbours = fitted.kneighbors(["??", "oaken"], 2)
    assert (cosines[0].tolist(), neighbours[0].tolist()) == ([0, 0], [None, None])
    assert None not in neighbours[1]
    assert fitted.similarity("??", "oak") == 0
    assert not fitted.transform(["??"]).any()


def test_many_threads_learn_as_well_as_one(text, monkeypatch):
    monkeypatch.setattr(training, "SPAN_WORK", 1e4)
    assert (
        fit(text, n_jobs=5, max_iter=2).score(text)
        > fit(text, max_iter=2).score(text) - 0.1
    )


def test_words_that_share_most_ngrams_stay_small(rng):
    X = [
        [f"catalogue_item_{i:05d}" for i in row]
        for row in rng.integers(500, size=(9, 999))
    ]
    fitted = fit(X, max_iter=2)
    assert abs(fitted.embeddings_).max() < 5
    assert fitted.score(X[:1]) == pytest.approx(-np.log(500), abs=0.1)


@pytest.mark.filterwarnings("ignore:The held-out score")
def test_files_keep_the_ngrams_or_the_composed_vectors(text, tmp_path):
    fitted = fit(text, early_stopping=True, n_iter_no_change=1)
    sknce.save(fitted, tmp_path / "model")
    loaded = sknce.load(tmp_path / "model")
    assert_array_equal(loaded.get_vectors("walker"), fitted.get_vectors("walker"))
    fitted.save_word2vec(tmp_path / "vectors")
    loaded = NegativeSamplingEmbedder.load_word2vec(tmp_path / "vectors")
    assert_array_equal(loaded.embeddings_, fitted.get_vectors(loaded.tokens_))


def test_continued_fits_start_from_the_same_vectors(text):
    fitted = fit(text)
    words = [*fitted.tokens_, "walker", "pineapple"]
    before = fitted.get_vectors(words)
    fitted.set_params(learning_rate=1e-12, warm_start=True)
    assert_allclose(
        fitted.partial_fit(["zzz qqq"]).get_vectors(words), before, atol=1e-5
    )
    fitted.partial_fit(["walker oak"])
    assert_allclose(fitted.get_vectors(words[:-2]), before[:-2], atol=1e-5)
    for subwords in [(2, 4), None, (3, 3)]:
        fitted.set_params(subwords=subwords).fit(text)
        assert_allclose(fitted.get_vectors(words[:-2]), before[:-2], atol=1e-5)

    tuned = clone(fitted).set_params(init=(words[:-2], before[:-2])).fit(text)
    assert_allclose(tuned.get_vectors(words[:-2]), before[:-2], atol=1e-5)
    assert tuned.similarity("walker", "jump") > tuned.similarity("walker", "oak") + 0.3


def test_integer_tokens_have_no_subwords():
    with pytest.raises(TypeError, match="int tokens"):
        fit([[1, 2]])
