import copy
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from sknce import NCELanguageModel
from sknce._language import training
from sknce._language.spans import split
from sknce.datasets import make_markov_text
from sknce.noise import CategoricalNoise

DOCUMENTS, ENTROPY = make_markov_text(1500, n_words=12, random_state=0)
TRAIN, TEST = DOCUMENTS[:700], DOCUMENTS[700:]
OBJECTIVES = ["binary", "ranking", "softmax", "importance", "negative_sampling"]


def small(**params):
    """Return a network alone, since counts would make up for any fault of it."""
    defaults = {
        "mixture": False,
        "n_components": 12,
        "hidden_layer_sizes": (24,),
        "k": 16,
    }
    return NCELanguageModel(**{**defaults, "random_state": 0, **params})


def quick(**params):
    return small(**{"max_iter": 1, "early_stopping": False, **params})


def prefixes(documents):
    return [words[:i] for words in documents for i in range(len(words) + 1)]


@pytest.fixture(scope="module")
def model():
    return small().fit(TRAIN)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"objective": "ranking", "noise": "uniform"},
        {"objective": "softmax"},
        {"noise": "flattened", "normalizer": "fixed"},
        {"normalizer": "per_context", "context_size": 1},
        {"hidden_layer_sizes": (), "history_decay": 0},
        {"k": 2, "n_jobs": 2},
    ],
    ids=str,
)
def test_markov_text_reaches_its_entropy(params):
    score = small(**params).fit(TRAIN).score(TEST)
    assert -ENTROPY - 0.06 < score < -ENTROPY + 0.02


def test_negative_sampling_is_no_language_model():
    assert small(objective="negative_sampling").fit(TRAIN).score(TEST) < -ENTROPY - 0.1


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("k", [1, 25])
def test_uniform_text_cannot_be_predicted(rng, objective, k):
    train, test = rng.integers(200, size=(2, 10, 1000)).tolist()
    perplexity = small(objective=objective, k=k, max_iter=3).fit(train).perplexity(test)
    assert perplexity > 199
    if objective in ("binary", "ranking", "softmax"):
        assert perplexity < 210


def test_negative_sampling_equals_binary_when_kq_is_one():
    shared = {"noise": "uniform", "k": 14, "normalizer": "fixed"}
    binary = quick(**shared).fit(TRAIN)
    plain = quick(objective="negative_sampling", **shared).fit(TRAIN)
    assert len(binary.tokens_) == 14
    assert binary.log_partition_ == plain.log_partition_ == 0
    assert_allclose(binary.embeddings_, plain.embeddings_, atol=1e-3)


def test_scores_agree_with_predict_proba(model):
    words = [*TEST[1], "w3"]
    probabilities = model.predict_proba(prefixes([words]))
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)
    columns = [model.vocabulary_[token] for token in [*words, "</s>"]]
    expected = np.log(probabilities[range(len(columns)), columns])
    assert_allclose(model.score_tokens([words])[0], expected, atol=1e-5)
    assert_allclose(model.score_samples([words]), expected.sum(), rtol=1e-5)
    assert model.perplexity([words]) == pytest.approx(np.exp(-expected.mean()), 1e-5)


@pytest.mark.parametrize("normalizer", ["global", "fixed", "per_context"])
def test_the_fast_path_is_off_by_the_log_partition_error(normalizer):
    model = small(normalizer=normalizer, k=64, max_iter=4).fit(TRAIN)
    error = model.log_partition_error(prefixes(TEST[:20]))
    fast = np.concatenate(model.score_tokens(TEST[:20], self_normalized=True))
    assert_allclose(
        fast - np.concatenate(model.score_tokens(TEST[:20])), error, 0, 1e-5
    )
    assert abs(error.mean()) < 0.1
    assert 0 < error.std() < 0.2
    learned = model.log_partition(prefixes(TEST[:20])) - error
    assert np.allclose(learned, model.log_partition_) == (normalizer != "per_context")
    assert (model.log_partition_ == 0) == (normalizer == "fixed")


def test_ranking_takes_the_mean_exact_log_partition():
    model = quick(objective="ranking").fit(TRAIN[:40])
    exact = model.log_partition(prefixes(TRAIN[:40]))
    assert model.log_partition_ == pytest.approx(exact.mean(), abs=1e-5)


def test_tokens_go_by_falling_count():
    model = quick(min_count=2).fit(["b a a c <unk> b", "a d b a e </s>"])
    assert model.tokens_.tolist() == ["a", "<unk>", "b", "</s>"]
    assert model.token_counts_.tolist() == [4, 4, 3, 3]
    assert model.embeddings_.shape == (4, 12)
    assert model.unknown_rate(["a c <unk> zzz"]) == 0.5


@pytest.mark.parametrize(
    ("literal", "shares"), [("<unk> <unk>", [2 / 6, 4 / 18]), ("", [1 / 3, 1 / 3])]
)
def test_unknown_words_share_the_mass(literal, shares):
    model = quick(max_vocab_size=1).fit([f"a a a a b b c {literal}"])  # u = 3, m = 2
    mass = model.predict_proba([""])[0, model.vocabulary_["<unk>"]]
    scores = [each[0] for each in model.score_tokens(["<unk>", "zzz"])]
    assert_allclose(np.exp(scores), mass * np.array(shares), rtol=1e-5)


def test_unknown_token_scores_what_predict_proba_gives():
    model = quick(vocabulary=["a", "b"], unknown="token").fit(["a a b c d <unk> a"])
    words = ["a", "c", "zzz", "<unk>", "b"]
    columns = [model.vocabulary_.get(w, model.vocabulary_["<unk>"]) for w in words]
    expected = np.log(model.predict_proba(prefixes([words]))[range(5), columns])
    assert_allclose(model.score_tokens([words])[0][:-1], expected, atol=1e-5)
    with pytest.raises(ValueError, match="needs a fixed vocabulary"):
        model.set_params(vocabulary=None).score([words])


def test_unknown_token_keeps_gibberish_from_being_selected():
    """A small corpus has few unknown words, so it gives each a large share."""
    general = [*TRAIN[:300], *([f"x{i}", f"y{i}", f"z{i}"] for i in range(300))]
    words = [f"w{i}" for i in range(12)]
    inside, outside = (
        quick(vocabulary=words, unknown="token", max_iter=3).fit(corpus)
        for corpus in (TRAIN[300:400], general)
    )
    real = [each for each in TEST[:30] if len(each) > 2]
    pool = [["p", "q", "r"], *real]
    assert (inside.score_samples(pool) - outside.score_samples(pool)).argmin() == 0


def test_a_smaller_vocabulary_does_not_score_better():
    train, test = (
        [["<unk>" if word == "w3" else word for word in words] for words in part]
        for part in (TRAIN, TEST)
    )
    sizes = [1, 4, 8, None]
    scores = [small(max_vocab_size=n, max_iter=2).fit(train).score(test) for n in sizes]
    assert scores == sorted(scores)


def test_early_stopping_keeps_the_best_epoch(rng, monkeypatch):
    text = rng.integers(100, size=(1, 2000)).tolist()
    overfits = {"alpha": 0, "dropout": 0, "max_iter": 30, "validation_fraction": 0.1}
    splits = []
    monkeypatch.setattr(
        training, "split", lambda *args: splits.append(split(*args)) or splits[-1]
    )
    model = small(early_stopping=True, **overfits).fit(text)
    held_out = splits[0][1].positions()
    assert model.n_iter_ == len(model.validation_scores_) < 30
    best = max(model.validation_scores_)
    assert best > model.validation_scores_[-1] + 0.05
    assert model.score_tokens(text)[0][held_out].mean() == pytest.approx(best, abs=1e-5)
    model.set_params(warm_start=True).fit(text)
    assert_array_equal(splits[1][1].positions(), held_out)


def test_only_a_requested_stopping_rule_warns(recwarn):
    small(max_iter=1).fit(TRAIN)
    assert not recwarn
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        small(max_iter=1, early_stopping=True).fit(TRAIN)


def test_warm_start_continues():
    model = quick(warm_start=True).fit(TRAIN)
    first, counts = model.score(TEST), model.token_counts_
    assert model.fit(TRAIN).score(TEST) > first + 0.02
    assert model.n_iter_ == 1
    assert_array_equal(model.token_counts_, counts)


@pytest.mark.parametrize(
    "change",
    [
        {"n_components": 5},
        {"context_size": 2},
        {"hidden_layer_sizes": (24, 24)},
        {"history_size": 5},
        {"history_decay": 0.84},
    ],
    ids=str,
)
def test_a_warm_start_refuses_another_shape(model, change):
    with pytest.raises(ValueError, match=f"Cannot continue .* {min(change)}"):
        copy.copy(model).set_params(warm_start=True, **change).fit(TRAIN[:9])


@pytest.mark.parametrize(
    "change",
    [
        {"tokenizer": list},
        {"min_count": 50},
        {"max_vocab_size": 3},
        {"vocabulary": ["w1"]},
    ],
    ids=str,
)
def test_a_warm_start_refuses_what_it_cannot_follow(model, change):
    with pytest.raises(ValueError, match=f"Cannot continue .* {min(change)}="):
        copy.copy(model).set_params(**change).partial_fit(TRAIN[:9])


def test_a_warm_start_follows_a_new_normalizer():
    model = quick(normalizer="per_context", warm_start=True).fit(TRAIN[:50])
    model.set_params(normalizer="global").fit(TRAIN[:50])
    contexts = prefixes(TRAIN[:5])
    learned = model.log_partition(contexts) - model.log_partition_error(contexts)
    assert_allclose(learned, model.log_partition_, atol=1e-6)


def test_k_changes_only_the_draws():
    """The softmax uses no draws, so the hold-out, start and order must be the same."""
    one, other = (
        small(objective="softmax", max_iter=1, k=k).fit(TRAIN) for k in (1, 9)
    )
    assert one.validation_scores_ == other.validation_scores_ is not None


@pytest.mark.parametrize("normalizer", ["global", "per_context"])
def test_partial_fit_learns_and_appends_words(normalizer):
    model = small(normalizer=normalizer, min_count=2)
    for start in [*range(0, 700, 100)] * 2:
        model.partial_fit(TRAIN[start : start + 100])
    assert model.score(TEST) > -ENTROPY - 0.12
    before = copy.copy(model)
    score = before.score(TEST[:9])
    model.partial_fit(["x y x rare w1"]).partial_fit(["rare x"])
    assert model.tokens_.tolist() == [*before.tokens_, "x"]
    added = model.token_counts_ - np.append(before.token_counts_, 0)
    changes = {t: n for t, n in zip(model.tokens_, added, strict=True) if n}
    assert changes == {"x": 3, "w1": 1, "<unk>": 3, "</s>": 2}
    mass = model.predict_proba([""])[0, model.vocabulary_["<unk>"]]
    assert np.exp(model.score_tokens(["zzz"])[0][0]) == pytest.approx(mass / 4, 1e-4)
    assert before.score(TEST[:9]) == score


def test_threads_are_reproducible():
    first, second = (quick(n_jobs=3, batch_size=999).fit(TRAIN) for _ in range(2))
    assert_array_equal(first.embeddings_, second.embeddings_)


@pytest.mark.parametrize(
    ("corpus", "params"),
    [
        (["a a a", "a"], {}),
        (["a"], {"k": 1000, "early_stopping": True, "max_iter": 50, "tol": 1}),
        (["", "a b", ""], {"objective": "softmax"}),
        (["<unk> <unk>"], {}),
        ([[-(10**30), 7, 7]], {"noise": CategoricalNoise({-(10**30): 1, 7: 2})}),
        (["a b c"], {"vocabulary": ["<unk>", "z", "a"]}),
    ],
)
def test_degenerate_corpora_work(corpus, params):
    model = quick(mixture=True, **params).fit(corpus)
    assert Counter(model.tokens_)["<unk>"] == Counter(model.tokens_)["</s>"] == 1
    unknown = [1, 2] if isinstance(corpus[0], list) else ["never", "seen"]
    assert np.isfinite(model.score_samples([[], unknown])).all()
    assert model.score(corpus) < 0


def test_a_document_of_a_million_tokens(rng):
    text = [np.arange(1_000_000) % 3]
    tiny = {"hidden_layer_sizes": (), "history_decay": 0, "context_size": 3, "k": 4}
    model = quick(n_components=2, batch_size=2048, mixture=True, **tiny).fit(text)
    (scores,) = model.score_tokens(text, self_normalized=True)
    assert len(scores) == 1_000_001
    assert model.predict([[0, 1], [1, 2]]).tolist() == [2, 0]


def test_predict_proba_refuses_a_result_that_cannot_fit(monkeypatch):
    model = quick(n_components=2).fit([list(range(20_000))])
    monkeypatch.setattr("sknce._utils.memory.memory_limit", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"10,000 documents by 20,002 .* 1\.6 GB"):
        model.predict_proba([[]] * 10_000)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"k": 0}, "k must be a positive integer, got 0"),
        ({"k": 10**12}, "k=1000000000000.*GB of memory"),
        ({"n_components": 10**10}, "n_components=10000000000.*GB of memory"),
        ({"context_size": 10**12}, "GB of memory"),
        ({"objective": "nce"}, "objective='nce' is not known"),
        ({"normalizer": None}, "normalizer=None is not known"),
        ({"architecture": "gru"}, "architecture='gru' is not known"),
        ({"architecture": "lstm", "hidden_layer_sizes": ()}, "at least one width"),
        ({"architecture": "lstm", "hidden_layer_sizes": 10**7}, "GB of memory"),
        ({"architecture": "lstm", "learning_rate": 1e30}, "diverged.*learning_rate"),
        ({"mixture": "yes"}, "mixture must be True or False"),
        ({"max_runs": 0}, "max_runs must be a positive integer"),
        ({"unknown": "drop"}, "unknown='drop' is not known"),
        ({"unknown": "token"}, "needs a fixed vocabulary"),
        ({"noise": "gaussian"}, "noise='gaussian' is not known"),
        ({"history_decay": 2}, "history_decay must be a number in"),
        ({"context_size": 0}, "context_size must be"),
        ({"max_iter": "many"}, "max_iter must be"),
        ({"min_count": 10**6}, "vocabulary is empty"),
        ({"learning_rate": 1e3}, "diverged.*learning_rate"),
        ({"learning_rate": 1e30}, "diverged.*learning_rate"),
        ({"learning_rate": 1e3, "objective": "ranking"}, "diverged.*learning_rate"),
    ],
    ids=str,
)
def test_bad_parameters_are_named_and_leave_it_unfitted(params, message):
    model = quick(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(TRAIN[:100])
    assert not hasattr(model, "tokens_")
