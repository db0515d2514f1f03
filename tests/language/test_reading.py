"""Both architectures give the same numbers, however a text is put to them."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tests.language.test_language_model import TEST, TRAIN, prefixes, quick

DOCUMENTS = [["w1", "w2"], [], ["w3", "w0"] * 25, ["new", "</s>", "w1"], *TEST[:50]]


@pytest.fixture(
    scope="module",
    params=[("feedforward", 1), ("feedforward", 4), ("lstm", 3)],
    ids=str,
)
def model(request):
    shape = dict(zip(["architecture", "ngram_size"], request.param, strict=True))
    return quick(
        **shape, mixture=True, hidden_layer_sizes=(70, 9), max_vocab_size=11
    ).fit(TRAIN[:200])


def assert_same(found, expected):
    assert [len(each) for each in found] == [len(each) for each in expected]
    assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-5)


def test_documents_score_the_same_together_and_apart(model):
    together = model.score_tokens(DOCUMENTS)
    assert_same([model.score_tokens([each])[0] for each in DOCUMENTS[:9]], together[:9])
    assert_same(model.score_tokens(DOCUMENTS[::-1])[::-1], together)
    assert_same(copy.copy(model).set_params(n_jobs=2).score_tokens(DOCUMENTS), together)


@pytest.mark.parametrize("size", [48, 301])
def test_scores_do_not_depend_on_where_a_document_is_cut(model, monkeypatch, size):
    documents = [[word for each in TRAIN[:60] for word in each], *DOCUMENTS]
    expected = model.score_tokens(documents), model.transform(documents)
    for module in ("recurrent", "window"):
        monkeypatch.setattr(f"sknce._language.{module}._ROWS_AT_ONCE", size)
    assert_same(model.score_tokens(documents), expected[0])
    assert_same(model.transform(documents), expected[1])


def test_a_prefix_gives_the_scores_of_the_whole(model):
    whole = model.score_tokens(DOCUMENTS)
    heads, tails = [each[:3] for each in DOCUMENTS], [each[3:] for each in DOCUMENTS]
    expected = [each[len(head) :] for each, head in zip(whole, heads, strict=True)]
    assert_same(model.score_tokens(tails, prefix=heads), expected)
    heads, tails = (list(map(" ".join, each)) for each in (heads, tails))
    found = model.score_tokens(iter(tails), prefix=np.array(heads), end=False)
    assert_same(found, [each[:-1] for each in expected])

    whole = model.score_tokens([["w1", "new", *each] for each in DOCUMENTS[:2]])
    for prefix in ("w1 new", ["w1", "new"]):
        found = model.score_tokens(DOCUMENTS[:2], prefix=prefix)
        assert_same(found, [each[2:] for each in whole])


@pytest.mark.parametrize(
    ("X", "prefix", "message"),
    [
        (["w1"], ["w1", "w2"], "prefix holds 2 documents and X holds 1"),
        (["w1"], 3, "prefix cannot be read"),
        (["w1"], [1, 2], "prefix cannot be read.*int"),
        (["w1", None], "w2", "^The document at position 1 is missing"),
        ([], "w2", "X is empty"),
    ],
)
def test_a_bad_prefix_is_named(model, X, prefix, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.score_samples(X, prefix=prefix, self_normalized=True)


def test_sums_and_means_of_the_scores(model):
    scores = model.score_tokens(DOCUMENTS)
    means = model.score_samples(DOCUMENTS, per_token=True)
    assert_allclose(means, [each.mean() for each in scores])
    sums = model.score_samples(DOCUMENTS, end=False)
    assert_allclose(sums, [each[:-1].sum() for each in scores], atol=1e-4)
    assert model.score_samples([""], end=False).tolist() == [0]
    assert np.isnan(model.score_samples([""], end=False, per_token=True)).all()


@pytest.mark.parametrize("options", [{}, {"prefix": "w3 zzz", "end": False}])
def test_one_sentence_scores_as_in_a_batch(level, model, options):
    options = {"self_normalized": True, **options}
    documents = [*DOCUMENTS[:5], "w1\u2003w2 <unk>\n"]
    together = model.score_tokens(documents, **options)
    apart = [model.score_tokens([each], **options)[0] for each in documents]
    assert_same(apart, together)
    mean = model.score_samples(documents[:1], per_token=True, **options)
    assert_allclose(mean, together[0].mean(), atol=1e-5)
    with pytest.raises(TypeError, match="do not mix"):
        model.score_samples([[1, 2]], self_normalized=True)


def test_scoring_one_sentence_leaves_nothing_stale(model):
    model = copy.deepcopy(model)
    before = pickle.dumps(model)
    model.score_samples(["w1 w2"], self_normalized=True)
    assert len(pickle.dumps(model)) == len(before)
    model.partial_fit(TRAIN[:20])
    one, two = (
        model.score_samples(["w1 w2"] * n, self_normalized=True) for n in (1, 2)
    )
    assert_allclose(one, two[0], atol=1e-5)


def test_transform_is_the_mean_context_vector(model):
    """Log-probabilities are linear in the context vector, up to a constant."""
    model = copy.copy(model).set_params(mixture=False)
    vectors = model.transform(DOCUMENTS[:5])
    assert vectors.dtype == np.float32
    assert len(model.get_feature_names_out()) == 12
    bias = model._network.output.bias.value[:, 0]
    for words, vector in zip(DOCUMENTS, vectors, strict=False):
        contexts = prefixes([words])
        scores = np.log(model.predict_proba(contexts).T) + model.log_partition(contexts)
        assert_allclose(model.embeddings_ @ vector + bias, scores.mean(1), atol=1e-4)
    other = clone(model)
    assert_array_equal(other.fit_transform(iter(TRAIN[:9])), other.transform(TRAIN[:9]))


def test_sampling_carries_its_state(model):
    prompt = ["w2", "w5"] * 600
    (words,) = model.sample(prompt=prompt, temperature=0, max_tokens=5)
    contexts = [[*prompt, *words[:i]] for i in range(5)]
    assert model.predict(contexts).tolist() == words
