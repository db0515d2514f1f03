"""The text estimators see no difference between the forms of a corpus."""

from functools import cache

import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, cross_val_score

import sknce
from sknce import NCELanguageModel, NegativeSamplingEmbedder
from tests.text.forms import DOCUMENTS, FILES, FORMS, TOKENS, make_corpus, write_corpus

pytestmark = pytest.mark.parametrize(
    "cls", [NCELanguageModel, NegativeSamplingEmbedder]
)


def make(cls, **params):
    own = (
        {"subsample": 0}
        if cls is NegativeSamplingEmbedder
        else {"hidden_layer_sizes": ()}
    )
    return cls(4, k=2, min_count=1, max_iter=1, random_state=0, **own, **params)


@cache
def reference(cls):
    return make(cls).fit(DOCUMENTS)


def assert_same(model, expected):
    assert_array_equal(model.tokens_, expected.tokens_)
    assert_array_equal(model.token_counts_, expected.token_counts_)
    assert_array_equal(model.embeddings_, expected.embeddings_)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(tmp_path, cls, form):
    model = make(cls).fit(make_corpus(form, tmp_path))
    assert_same(model, reference(cls))
    assert model.score(make_corpus(form, tmp_path)) == model.score(DOCUMENTS)


def test_cache_dir_gives_the_same_model(tmp_path, cls):
    corpus = write_corpus(FILES["gzip"], tmp_path)
    for X in (corpus, corpus, iter(DOCUMENTS)):
        assert_same(make(cls, cache_dir=tmp_path / "cache").fit(X), reference(cls))


def test_integer_tokens_give_the_same_vectors(cls):
    numbers = {x: (-7) ** (3 * i) for i, x in enumerate(reference(cls).tokens_)}
    model = make(cls).fit([[numbers[token] for token in tokens] for tokens in TOKENS])
    assert_array_equal(model.embeddings_, reference(cls).embeddings_)


def test_cross_validation_of_a_file(tmp_path, cls):
    corpus = write_corpus(FILES["CRLF"] * 3, tmp_path)
    folds = KFold(2, shuffle=True, random_state=0)
    scores = [
        cross_val_score(make(cls), X, cv=folds, error_score="raise")
        for X in (corpus, DOCUMENTS * 3)
    ]
    assert_array_equal(*scores)


@pytest.mark.parametrize(("name", "token"), [("words", "cat"), ("characters", " ")])
def test_named_tokenizer_is_saved(tmp_path, cls, name, token):
    model = make(cls, tokenizer=name).fit(["The CAT, a dog."])
    sknce.save(model, tmp_path / "model")
    assert token in model.vocabulary_
    assert sknce.load(tmp_path / "model").score(["A cat"]) == model.score(["A cat"])


def test_missing_document_is_named(cls):
    for method in (make(cls).fit, reference(cls).score, reference(cls).predict):
        with pytest.raises(ValueError, match="position 1 is missing"):
            method(["the cat", None])
