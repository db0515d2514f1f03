import math
import pickle
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import sknce
from sknce import NegativeSamplingEmbedder
from sknce.text import Phrases, _phrases
from tests.text.forms import FORMS, TOKENS, make_corpus, write_corpus

TEXT = [f"w{i % 7} New York City w{i % 5} w{i % 9}" for i in range(60)]


@settings(max_examples=30)
@given(
    documents=st.lists(st.lists(st.sampled_from("aabbcd"), max_size=9), min_size=1),
    block=st.integers(1, 9),
    min_count=st.integers(1, 3),
)
def test_scores_are_normalized_pmi(monkeypatch, documents, block, min_count):
    monkeypatch.setattr(_phrases, "_PAIRS_AT_ONCE", block)
    words = Counter(word for document in documents for word in document)
    pairs = Counter(pair for document in documents for pair in pairwise(document))
    n = words.total()
    scores = {
        (a, b): math.log(count * n / words[a] / words[b]) / -math.log(count / n)
        for (a, b), count in pairs.items()
        if count >= min_count
    }
    expected = {pair: score for pair, score in scores.items() if score > -0.123}
    found = Phrases(min_count, -0.123).fit(documents).phrases_
    assert found == pytest.approx(expected)
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_phrases_are_joined_from_the_left_and_never_overlap():
    phrases = Phrases(delimiter=" ", tokenizer="words").fit(TEXT)
    assert list(phrases.phrases_) == [("new", "york"), ("york", "city")]
    X = ["New York City, new new York!", "", ["york", "city", "New", "York"]]
    assert phrases.transform(X) == [
        ["new york", "city", "new", "new york"],
        [],
        ["york city", "New", "York"],
    ]


@pytest.mark.parametrize("form", FORMS[::2])
def test_every_form_gives_the_same_documents(tmp_path, form):
    expected = Phrases(2).fit_transform(TOKENS)
    assert "the_mat" in expected[0] or "on_the" in expected[0]
    assert list(Phrases(2).fit_transform(make_corpus(form, tmp_path))) == expected


def test_saved_phrases_join_alike(tmp_path):
    phrases = Phrases(tokenizer="words").fit(TEXT)
    sknce.save(phrases, tmp_path / "phrases")
    loaded = sknce.load(tmp_path / "phrases")
    assert vars(loaded) == vars(phrases)
    assert loaded.transform(["New York"]) == [["new_york"]]


def test_streams_stay_lazy():
    phrases, source = Phrases().fit(TEXT), iter(TEXT)
    assert next(phrases.transform(source))[1] == "New_York"
    assert next(source) == TEXT[1]

    class Stream:
        def __iter__(self):
            return iter(TEXT)

    joined = phrases.transform(Stream())
    assert not isinstance(joined, list)
    assert list(joined) == list(joined) == phrases.transform(TEXT)
    assert ("New_York", "City") in Phrases().fit(joined).phrases_


def test_stacked_phrases_of_a_file_feed_the_embedder(tmp_path):
    corpus = write_corpus("\n".join(TEXT).encode(), tmp_path)
    embedder = NegativeSamplingEmbedder(4, subsample=0, max_iter=1, random_state=0)
    pipeline = make_pipeline(Phrases(), Phrases(), embedder)
    in_memory = clone(pipeline).fit(TEXT)
    assert pipeline.fit(corpus)[-1].tokens_[0] == "New_York_City"
    assert_array_equal(pipeline.transform(corpus), in_memory.transform(TEXT))

    lazy, expected = pipeline[:2].transform(corpus), in_memory[:2].transform(TEXT)
    assert (len(lazy), lazy[3]) == (60, expected[3])
    assert list(pickle.loads(pickle.dumps(lazy[::-7]))) == expected[::-7]
    scores = [cross_val_score(embedder, X, cv=2) for X in (lazy, expected)]
    assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({"threshold": 10}, TEXT, r"threshold must be a number in \[-1, 1\]"),
        ({"min_count": 0}, TEXT, "min_count must be"),
        ({"delimiter": b"_"}, TEXT, "delimiter must be a string"),
        ({"tokenizer": "word"}, TEXT, "'words' or 'characters'"),
        ({}, [[1, 2]], "int tokens"),
        ({}, "New York", "single string"),
    ],
)
def test_wrong_input_is_named(params, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Phrases(**params).fit(X)
