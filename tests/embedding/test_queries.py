from itertools import chain

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from sknce import NegativeSamplingEmbedder
from sknce._embedding import pooling, scoring
from sknce._kernels.documents import Sieve
from sknce.text import ranking


@pytest.fixture
def documents(rng):
    lengths = [0, 1, 2, 40, 7, 0, 3, 25]
    return [[f"w{i}" for i in rng.zipf(1.3, length) % 30] for length in lengths]


@pytest.fixture
def model(documents, rng):
    """A model that knows only some of the tokens, with large random vectors."""
    model = NegativeSamplingEmbedder(
        5, min_count=2, subsample=0.02, max_iter=1, random_state=0
    )
    shape = model.fit(documents).embeddings_.shape
    model.embeddings_ = rng.standard_normal(shape, np.float32)
    model.context_embeddings_ = rng.standard_normal(shape, np.float32)
    return model


def known_rows(model, document):
    return [model.vocabulary_[x] for x in document if x in model.vocabulary_]


def log_proba(model, context):
    bias = np.log(model.noise_.probabilities_ / model.keep_probabilities_)
    return log_softmax(model.context_embeddings_.astype(np.float64) @ context + bias)


def proba(model, rows, weights=None):
    """Return the distribution for a context of known tokens, by its definition."""
    vectors = model.embeddings_[rows]
    if not rows:
        return model.token_counts_ / model.token_counts_.sum()
    if model.model == "cbow":
        return np.exp(log_proba(model, np.average(vectors, 0, weights)))
    return np.average([np.exp(log_proba(model, x)) for x in vectors], 0, weights)


@pytest.mark.parametrize("kind", ["skipgram", "cbow"])
@pytest.mark.parametrize("window", [1, None, 10**30])
def test_score_is_the_mean_exact_log_probability(
    model, documents, monkeypatch, kind, window
):
    monkeypatch.setattr(scoring, "_ROWS_AT_ONCE", 3)
    model.set_params(model=kind, window=window)
    text = [token for document in documents for token in document]
    left_out = [token for token in text if token not in model.vocabulary_]
    mass = (len(left_out) + 1) / (len(text) + 1)

    def log_likelihood(word, context):
        if word not in model.vocabulary_:
            return np.log(mass / (len(set(left_out)) + 1))
        known = proba(model, known_rows(model, context))
        return np.log((1 - mass) * known[model.vocabulary_[word]])

    X, terms = [*documents, ["new", "w1"], ["two", "unknown"]], []
    for words in X:
        for i, word in enumerate(words):
            if around := words[max(0, i - 5) : i] + words[i + 1 : i + 6]:
                terms.append(log_likelihood(word, around))
    assert model.score(X) == pytest.approx(np.mean(terms), abs=1e-5)
    model.set_params(n_jobs=2)
    assert model.score(X[::-1]) == pytest.approx(np.mean(terms), abs=1e-5)


def test_an_unknown_context_predicts_the_frequencies(model):
    frequencies = model.token_counts_ / model.token_counts_.sum()
    assert_allclose(model.predict_proba(["", "new"]), [frequencies] * 2, rtol=1e-5)
    assert_array_equal(model.predict_top([""], 4), [model.tokens_[:4]])


@pytest.mark.parametrize("X", [[""], ["w1", "w2"]])
def test_score_needs_a_pair(model, X):
    with pytest.raises(ValueError, match="nothing to score"):
        model.score(X)


@pytest.mark.parametrize("kind", ["mean", "weighted", "centred"])
def test_transform_averages_known_tokens(model, documents, monkeypatch, kind):
    monkeypatch.setattr(pooling, "_TOKENS_AT_ONCE", 5)
    weights = 0.01 / (0.01 + model.token_counts_ / model.token_counts_.sum())
    weights = np.ones_like(weights) if kind == "mean" else weights

    def average(document):
        rows = known_rows(model, document)
        return np.average(model.embeddings_[rows], 0, weights[rows])

    centre = average(chain(*documents)) if kind == "centred" else 0
    X = [*documents, ["other"]]
    expected = [average(x) - centre if known_rows(model, x) else [0] * 5 for x in X]
    model.set_params(pooling=kind, pooling_smoothing=0.01)
    assert_allclose(model.transform(X), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["skipgram", "cbow"])
@pytest.mark.parametrize("window", [2, None])
def test_a_history_weighs_recent_tokens_most_and_a_basket_all_alike(
    model, documents, monkeypatch, kind, window
):
    monkeypatch.setattr(scoring, "_SCORES_AT_ONCE", 3 * len(model.tokens_))
    model.set_params(model=kind, window=window)
    expected = []
    for document in documents:
        rows = known_rows(model, document)[::-1][: 5 if window else None]
        weights = (0.4 if window else 1) ** np.arange(len(rows))
        expected.append(proba(model, rows, weights))
    assert_allclose(model.predict_proba(documents), expected, rtol=1e-4)
    assert_allclose(model.predict_proba(documents).sum(axis=1), 1, rtol=1e-12)
    assert_array_equal(model.predict(documents), model.tokens_[np.argmax(expected, 1)])


@pytest.mark.parametrize("n", [1, 3, 1000])
@pytest.mark.parametrize("exclude_seen", [False, True])
def test_predict_top_follows_predict_proba(
    model, documents, monkeypatch, n, exclude_seen
):
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", 1)
    X = [document for document in documents if known_rows(model, document)] * 3
    probabilities = model.predict_proba(X)
    found, scores = model.set_params(n_jobs=2).predict_top(
        X, n, exclude_seen=exclude_seen, return_scores=True
    )
    for row, values, chances in zip(found, scores, probabilities, strict=True):
        expected = dict(zip(model.tokens_, chances, strict=True))
        assert_allclose(values, [expected.get(x, 0) for x in row], rtol=1e-4)
    assert found.shape == (len(X), min(n, len(model.tokens_)))
    for row, document, chances in zip(found, X, probabilities, strict=True):
        ranked = model.tokens_[np.argsort(-chances)]
        wanted = [x for x in ranked if not (exclude_seen and x in document)][:n]
        assert list(row) == wanted + [None] * (len(row) - len(wanted))


def test_pandas_output_keeps_the_index(model):
    # Not a Series, whose index scikit-learn 1.6 does not pass on.
    X = pd.DataFrame({"text": ["w1 w2 w1", "w2 w1"]}, index=[7, 3])
    model.set_output(transform="pandas").set_params(subsample=0)
    for frame in (model.transform(X), model.fit_transform(X)):
        assert list(frame.index) == [7, 3]
        assert list(frame) == [f"negativesamplingembedder{i}" for i in range(5)]


@pytest.mark.parametrize("n", [3, 1000])
def test_most_similar_adds_and_subtracts_unit_vectors(model, n):
    unit = model.embeddings_ / np.linalg.norm(model.embeddings_, axis=1)[:, None]
    query = unit[0] + unit[1] - unit[2]
    cosines = unit @ query / np.linalg.norm(query)
    best = 3 + np.argsort(-cosines[3:])[:n]
    found = model.most_similar(model.tokens_[:2], model.tokens_[2], n=n)
    assert [token for token, _ in found] == list(model.tokens_[best])
    assert_allclose([cosine for _, cosine in found], cosines[best], atol=1e-6)


def test_most_similar_takes_weights_and_vectors(model):
    a, b = model.tokens_[:2]
    unit = normalize(model.embeddings_)
    vector = 2 * unit[0] - 0.5 * unit[1]
    expected = dict(
        zip(model.tokens_, unit @ vector / np.linalg.norm(vector), strict=True)
    )
    for query in (vector, list(vector), [vector]):
        assert dict(model.most_similar(query, n=None)) == pytest.approx(
            expected, abs=1e-6
        )
    del expected[a], expected[b]
    for query in [([(a, 2), (b, -0.5)],), ([a, unit[0]], (b, 0.5))]:
        assert dict(model.most_similar(*query, n=None)) == pytest.approx(
            expected, abs=1e-6
        )


def test_a_tuple_of_integers_is_two_tokens():
    model = NegativeSamplingEmbedder(2, min_count=1, subsample=0).fit([[1, 2, 3, 4]])
    for query in ((1, 2), np.array([1, 2])):
        assert model.most_similar(query) == model.most_similar([(1, 1), (2, 1)])


def test_restrict_vocab(model):
    everything = dict(model.most_similar(model.tokens_[1], n=None))
    for restriction, rows in [
        (3, [0, 2]),
        ([*model.tokens_[4:6], "new"], [4, 5]),
        ([], []),
    ]:
        found = model.most_similar(model.tokens_[1], restrict_vocab=restriction)
        assert dict(found) == pytest.approx(
            {x: everything[x] for x in model.tokens_[rows]}
        )


@pytest.mark.parametrize("n", [2, 1000])
def test_kneighbors_is_most_similar_for_many(model, monkeypatch, n):
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", 1)
    for tokens in (None, model.tokens_[::-2]):
        cosines, neighbours = model.kneighbors(tokens, n)
        for i, token in enumerate(model.tokens_ if tokens is None else tokens):
            words, expected = zip(*model.most_similar(token, n=n), strict=True)
            assert tuple(neighbours[i]) == words
            assert_allclose(cosines[i], expected, atol=1e-6)


def test_similarity_is_the_cosine(model):
    unit, (a, b, c) = normalize(model.embeddings_), model.tokens_[:3]
    assert model.similarity(a, b) == pytest.approx(unit[0] @ unit[1], abs=1e-6)
    both = normalize([unit[0] + unit[1]])[0]
    assert model.similarity([a, b], c) == pytest.approx(both @ unit[2], abs=1e-6)


def test_zero_vectors_have_cosine_zero(model):
    model.embeddings_[0] = 0
    assert dict(model.most_similar(model.tokens_[1], n=99))[model.tokens_[0]] == 0
    with pytest.raises(KeyError, match="has no neighbours"):
        model.most_similar(model.tokens_[0])
    assert model.most_similar(model.tokens_[1], model.tokens_[1]) == []
    assert model.most_similar(np.zeros(5)) == []


def test_get_vectors_takes_one_token_or_several(model):
    assert_array_equal(model.get_vectors(model.tokens_[2]), model.embeddings_[2])
    assert_array_equal(model.get_vectors(model.tokens_[::-1]), model.embeddings_[::-1])
    assert model.get_vectors([]).shape == (0, 5)


def test_bad_queries_are_named(model):
    with pytest.raises(KeyError, match="'zebra' is not in the vocabulary"):
        model.most_similar("w1", negative=["zebra"])
    with pytest.raises(KeyError, match="'zebra' is not in the vocabulary"):
        model.get_vectors("zebra")
    with pytest.raises(TypeError, match="flat list"):
        model.most_similar([["w1"]])
    with pytest.raises(TypeError, match="vectors of 5 floats"):
        model.most_similar(np.ones(3))
    with pytest.raises(ValueError, match="NaN"):
        model.most_similar(np.full(5, np.nan))
    with pytest.raises(ValueError, match="query is empty"):
        model.most_similar([])
    with pytest.raises(ValueError, match="n must be a positive integer"):
        model.most_similar("w1", n=0)


@pytest.mark.parametrize("binary", [False, True])
def test_loaded_vectors_serve_but_cannot_score(model, documents, tmp_path, binary):
    model.save_word2vec(tmp_path / "vectors", binary=binary)
    loaded = NegativeSamplingEmbedder.load_word2vec(tmp_path / "vectors")
    assert loaded.n_components == len(loaded.get_feature_names_out()) == 5
    assert loaded.most_similar("w1") == model.most_similar("w1")
    for verb in ("score", "predict"):
        with pytest.raises(ValueError, match=f"cannot {verb}.*word2vec file"):
            getattr(loaded, verb)(documents)

    assert not loaded.transform(["new"]).any()
    for each in (model, loaded):
        each.set_params(pooling="mean")
    pipeline = clone(make_pipeline(FrozenEstimator(loaded), LogisticRegression()))
    pipeline.fit(documents, [0, 1] * 4)
    assert_array_equal(pipeline[0].transform(documents), model.transform(documents))

    # Without counts, weighted pooling takes the file's first token as the commonest.
    loaded.set_params(max_iter=1, random_state=0)
    loaded.set_params(pooling="weighted", pooling_smoothing=1e-9)
    first, second = model.embeddings_[:2]
    pooled = loaded.transform([list(model.tokens_[:2])])
    assert_allclose(pooled, [(first + 2 * second) / 3], atol=1e-6)

    before = loaded.embeddings_.copy()
    assert np.isfinite(loaded.partial_fit(documents).score(documents))
    assert 0 < np.abs(loaded.embeddings_ - before).max() < np.abs(before).max()


def test_sieve_keeps_each_token_at_its_rate():
    ids = np.tile(np.arange(4, dtype=np.int32), 20_000)
    rows = np.array([2, -1, 0, 1], np.int32)
    sieve = Sieve(ids, np.array([0, len(ids)]), rows, np.array([1, 1, 0.5, 0.05]))
    kept = sieve.select(0, len(ids), 0, 0)[0]
    assert_allclose(np.bincount(kept), [10_000, 1000, 20_000], rtol=0.08)
    assert not np.array_equal(kept[:100], sieve.select(0, len(ids), 0, 2**40)[0][:100])


@pytest.mark.parametrize("reach", [1, 3, 1000])
def test_cutting_a_corpus_into_spans_changes_no_window(rng, reach):
    offsets = np.cumsum([0, 0, 50, 1, 0, 0, 9, 140, 0])
    ids = np.arange(200, dtype=np.int32)
    sieve = Sieve(ids, offsets, ids, 0.6)

    def windows(start, stop):
        tokens, offsets, first, last = sieve.select(start, stop, reach, 5)
        for at in range(first, last):
            begin, end = offsets[offsets.searchsorted(at, "right") - 1 :][:2]
            yield list(tokens[max(begin, at - reach) : min(end, at + reach + 1)])

    cuts = sorted({0, 50, 51, 200, *rng.integers(200, size=20)})
    pieces = [x for i in range(1, len(cuts)) for x in windows(cuts[i - 1], cuts[i])]
    assert pieces == list(windows(0, 200))
    assert 100 < len(pieces) < 140


def test_sieve_refuses_an_id_out_of_range():
    rows = np.zeros(2, np.int32)
    sieve = Sieve(np.array([0, 2], np.int32), np.array([0, 2]), rows, 1.0)
    with pytest.raises(ValueError, match="out of range"):
        sieve.select(0, 2, 1, 0)


def test_pipeline_scores_under_metadata_routing(model, documents):
    with config_context(enable_metadata_routing=True):
        assert make_pipeline(model).score(documents) == model.score(documents)
