import os
import pickle
import signal
import subprocess
import sys
import threading
import zipfile
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sknce import NegativeSamplingEmbedder, save
from sknce._embedding import spans, training
from sknce._embedding.holdout import hold_out_documents
from sknce._embedding.step_sizes import token_rates
from sknce.noise import CategoricalNoise, UnigramNoise
from sknce.text import LineCorpus
from sknce.text.encoding import encode

MODELS = ["skipgram", "cbow"]


def embedder(n_components=8, **params):
    defaults = {"min_count": 1, "subsample": 0, "max_iter": 5, "random_state": 0}
    return NegativeSamplingEmbedder(n_components, **defaults | params)


def topics(rng, n_documents=300, length=12):
    """Documents of integers, each from one of four runs of ten."""
    first = 10 * rng.integers(4, size=(n_documents, 1))
    return (first + rng.integers(10, size=(n_documents, length))).tolist()


def finds_topics(model):
    return all(
        neighbour // 10 == token // 10
        for token in model.tokens_
        for neighbour, _ in model.most_similar(token, n=3)
    )


@pytest.fixture(scope="module")
def pairs():
    """Documents of two tokens, and the counts of each word with each context."""
    rng = np.random.default_rng(0)
    chances = rng.uniform(1, 6, (5, 5)) * [4, 2, 1, 1, 1]
    cells = rng.choice(25, 20_000, p=chances.ravel() / chances.sum())
    counts = np.bincount(cells).reshape(5, 5)
    return np.column_stack(divmod(cells, 5)).tolist(), counts + counts.T


def log_conditional(model, counts):
    counts = counts[np.ix_(list(model.tokens_), list(model.tokens_))]
    return np.log(counts / counts.sum(axis=0))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("k", "exponent"), [(1, 1), (5, 0.75), (9, -0.5)])
def test_full_rank_scores_are_log_p_minus_log_kq(pairs, model, k, exponent):
    X, counts = pairs
    fitted = embedder(model=model, k=k, noise=UnigramNoise(exponent), max_iter=10).fit(
        X
    )
    log_kq = np.log(k * fitted.noise_.probabilities_)[:, None]
    scores = fitted.context_embeddings_ @ fitted.embeddings_.T
    assert_allclose(scores, log_conditional(fitted, counts) - log_kq, atol=0.12)
    assert not hasattr(fitted, "log_partition_")


@pytest.mark.parametrize("model", MODELS)
def test_binary_objective_normalizes_itself(pairs, model):
    X, counts = pairs
    fitted = embedder(model=model, objective="binary", max_iter=10).fit(X)
    log_q = np.log(fitted.noise_.probabilities_)[:, None]
    scores = fitted.context_embeddings_ @ fitted.embeddings_.T + log_q
    assert fitted.log_partition_ != 0
    assert_allclose(
        scores - fitted.log_partition_, log_conditional(fitted, counts), atol=0.12
    )


def test_score_undoes_noise_and_subsampling(pairs):
    X, counts = pairs
    best = np.sum(counts * np.log(counts / counts.sum(axis=0))) / counts.sum()
    fitted = embedder(subsample=0.03, noise="uniform", max_iter=10).fit(X)
    ratio = 0.03 * fitted.token_counts_.sum() / fitted.token_counts_
    assert_allclose(fitted.keep_probabilities_, np.minimum(1, ratio**0.5 + ratio))
    assert best - 0.003 < fitted.score(X) <= best


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("window", [3, None])
def test_neighbours_share_a_topic(level, rng, model, window):
    fitted = embedder(13, model=model, window=window).fit(topics(rng))
    assert finds_topics(fitted)
    assert fitted.n_iter_ == len(fitted.loss_curve_) == 5
    assert fitted.validation_scores_ is None
    assert fitted.loss_curve_[-1] < fitted.loss_curve_[0]
    for matrix in (fitted.embeddings_, fitted.context_embeddings_):
        assert (matrix.shape, matrix.dtype) == ((40, 13), np.float32)
        assert matrix.flags.c_contiguous


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("objective", ["negative_sampling", "binary"])
def test_threads_learn_as_well_as_one(rng, monkeypatch, model, objective):
    monkeypatch.setattr(training, "SPAN_WORK", 1e5)
    X, params = topics(rng, 1000), {"model": model, "objective": objective}
    n_threads = threading.active_count()
    many = embedder(n_jobs=12, **params).fit(X)
    assert threading.active_count() == n_threads
    assert finds_topics(many)
    assert many.score(X) > embedder(**params).fit(X).score(X) - 0.05


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("n_tokens", [1, 3])
@pytest.mark.parametrize(("k", "window"), [(10, 50), (10, None), (100, 5)])
def test_tiny_vocabulary_stays_small(rng, model, n_tokens, k, window):
    X = rng.integers(n_tokens, size=(6, 150)).tolist()
    fitted = embedder(model=model, k=k, window=window).fit(X)
    assert abs(fitted.embeddings_).max() < 5
    assert fitted.score(X) == pytest.approx(-np.log(n_tokens), abs=0.05)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("period", [1, 2, 4])
def test_long_repetition_in_ordinary_text_stays_small(rng, model, period):
    X = [*topics(rng), list(range(period)) * (4000 // period)]
    fitted = embedder(model=model, noise="uniform", window=8).fit(X)
    assert abs(fitted.embeddings_).max() < 10


def test_every_token_of_a_long_document_is_trained(monkeypatch):
    counts = []
    step = training.WindowTask.step

    def counting_step(*args):
        totals = step(*args)
        counts.append(totals[1])
        return totals

    monkeypatch.setattr(training.WindowTask, "step", counting_step)
    embedder(window=1, max_iter=1).fit([list(range(30_000)), [], [1], [1, 2]])
    assert sum(counts) == 2 * 29_999 + 2


def test_spans_cover_the_corpus_with_equal_work(rng):
    lengths = rng.permutation([*[0, 1, 2, 5] * 5000, 3000, 1000])
    offsets = np.cumsum([0, *lengths])
    windows = spans.Windows(is_cbow=False, window=None, k=5, n_components=100)
    plan = spans.plan_spans(offsets, windows)
    starts, stops = plan.subdivide(7).spans.T
    assert_array_equal([*starts, offsets[-1]], [0, *stops])
    starts, stops = plan.spans.T
    assert_array_equal([*starts, offsets[-1]], [0, *stops])
    work = np.add.reduceat(np.repeat(np.maximum(lengths - 1, 1), lengths), starts)
    assert work.max() < 1.1 * work.mean()


def test_one_thread_is_reproducible_across_processes():
    program = (
        "from sknce import NegativeSamplingEmbedder as E;"
        "X = [' '.join(f'w{i * j % 17}' for i in range(9)) for j in range(99)];"
        "result = E(4, subsample=0.05, random_state=0).fit(X).embeddings_.tolist()"
    )
    here = {}
    exec(program, here)
    there = subprocess.check_output(
        [sys.executable, "-c", f"{program};print(result)"],
        env=os.environ | {"PYTHONHASHSEED": "123"},
        text=True,
    )
    assert there.strip() == str(here["result"])


def test_every_kind_of_corpus_gives_the_same_model(rng, tmp_path):
    numbers = topics(rng, 40)
    lines = [" ".join(map(str, document)) for document in numbers]
    (tmp_path / "text").write_text("\n".join(lines))
    expected = embedder().fit(numbers)
    for X, params in [
        (lines, {}),
        (iter(lines), {}),
        (LineCorpus(tmp_path / "text"), {"cache_dir": tmp_path / "cache"}),
        ([x.replace(" ", ",") for x in lines], {"tokenizer": lambda x: x.split(",")}),
    ]:
        model = embedder(**params)
        assert_array_equal(model.fit_transform(X), expected.transform(numbers))
        assert_array_equal(model.context_embeddings_, expected.context_embeddings_)


def test_max_vocab_size_keeps_the_commonest_with_true_counts(rng):
    X = rng.zipf(1.5, size=(50, 40)).tolist()
    tokens, counts = zip(*Counter(np.ravel(X)).most_common(12), strict=True)
    fitted = embedder(max_vocab_size=12).fit(X)
    assert_array_equal(fitted.tokens_, tokens)
    assert_array_equal(fitted.token_counts_, counts)
    assert fitted.vocabulary_ == {token: row for row, token in enumerate(tokens)}


def test_given_vocabulary_may_hold_unseen_tokens(rng):
    fitted = embedder(vocabulary=[99, 1, 2], subsample=0.1).fit(topics(rng))
    assert (fitted.tokens_[-1], fitted.keep_probabilities_[-1]) == (99, 1)
    assert np.isfinite(fitted.score([[99, 1]]))


def test_partial_fit_appends_tokens_and_keeps_learning(rng):
    X = topics(rng, 600)
    model = embedder().partial_fit([x for x in X if x[0] < 20])
    old_tokens, old_vectors = model.tokens_, model.embeddings_
    old_vectors.flags.writeable = False
    old_counts = model.token_counts_.sum()
    for _ in range(3):
        model.partial_fit(X)
    assert_array_equal(model.tokens_[:20], old_tokens)
    assert model.token_counts_.sum() == old_counts + 3 * np.size(X)
    assert len(model.noise_.probabilities_) == len(model.embeddings_) == 40
    assert model.n_iter_ == len(model.loss_curve_) == 4
    assert finds_topics(model)

    before = model.embeddings_
    model.partial_fit([[77, 78] * 5]).partial_fit([[]])
    assert_array_equal(model.embeddings_[:40], before)


def test_partial_fit_continues_alike_after_pickling(rng):
    X = topics(rng, 50)
    model = embedder(objective="binary").fit(X)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(
        copy.partial_fit(X).embeddings_, model.partial_fit(X).embeddings_
    )


def test_warm_start_carries_vectors_over_by_token(rng):
    model = embedder(warm_start=True).fit(topics(rng))
    before = model.get_vectors([5, 31])
    model.set_params(learning_rate=1e-12).fit([[31, 31, 77, 5]])
    assert list(model.tokens_) == [31, 77, 5]
    assert_allclose(model.get_vectors([5, 31]), before)
    with pytest.raises(ValueError, match=r"n_components=3.*has n_components=8"):
        model.set_params(n_components=3).fit([[1, 2]])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("change", [{"model": "cbow"}, {"tokenizer": list}])
def test_continued_fit_refuses_a_change_it_cannot_follow(method, change):
    model = embedder(warm_start=True).fit(["a b c"]).set_params(**change)
    with pytest.raises(ValueError, match=f"Cannot continue .* {next(iter(change))}="):
        getattr(model, method)(["a b c"])


def test_k_changes_neither_the_hold_out_nor_the_order(rng, monkeypatch):
    monkeypatch.setattr(spans, "SPAN_WORK", 1e4)
    X, seen = topics(rng), {1: [], 20: []}

    def record(task, batch, learning_rate):
        seen[task.plan.windows.k].append(batch[0].tolist())
        return 1.0, 1.0

    monkeypatch.setattr(training.WindowTask, "step", record)
    first, second = (embedder(k=k, early_stopping=True).fit(X) for k in seen)
    assert seen[1] == seen[20] != []
    assert_array_equal(first.embeddings_, second.embeddings_)


@pytest.mark.parametrize(
    ("model", "max_iter", "rate"),
    [
        ("skipgram", 20, 0.025),
        ("skipgram", 5, 0.04),
        ("skipgram", 1, 0.05),
        ("cbow", 5, 0.05),
    ],
)
def test_default_learning_rate_follows_the_model(rng, model, max_iter, rate):
    X, default = topics(rng, 50), embedder(model=model, max_iter=max_iter)
    stated = clone(default).set_params(learning_rate=rate).fit(X)
    assert_array_equal(default.fit(X).embeddings_, stated.embeddings_)


@pytest.mark.parametrize(
    ("n_tokens", "n_epochs"), [(10, 100), (100_000, 20), (5_000_000, 5)]
)
def test_default_epochs_follow_the_size_of_the_corpus(monkeypatch, n_tokens, n_epochs):
    monkeypatch.setattr(training.WindowTask, "step", lambda *_: (1.0, 1.0))
    model = NegativeSamplingEmbedder(2).fit(["a b " * (n_tokens // 2)])
    assert model.n_iter_ == n_epochs


@pytest.mark.parametrize("form", ["pair", "file"])
def test_init_survives_clone_and_starts_its_tokens(rng, tmp_path, form):
    X = topics(rng, 50)
    source = embedder(vocabulary=[99, *range(20)]).fit(X)
    source.save_word2vec(tmp_path / "vectors")
    init = (
        tmp_path / "vectors" if form == "file" else (source.tokens_, source.embeddings_)
    )
    tuned = clone(embedder(init=init, learning_rate=1e-12)).fit(X)
    assert sorted(tuned.tokens_) == list(range(40))
    assert_allclose(tuned.get_vectors(range(20)), source.get_vectors(range(20)))
    assert_allclose(
        tuned.partial_fit([[99, 1]]).get_vectors(99), source.get_vectors(99)
    )
    with pytest.warns(UserWarning, match="init has no effect"):
        tuned.fit(["a b"])
    with pytest.raises(ValueError, match="Pass n_components=8"):
        embedder(3, init=init).fit(X)


def test_token_that_only_stands_alone_is_no_neighbour():
    X = [["a", "b", "c"]] * 50 + [["lonely", f"rare{i}"] for i in range(20)]
    with pytest.warns(UserWarning, match=r"1 of the 4 tokens .*\['lonely'\]"):
        model = embedder(min_count=5).fit(X)
    assert_array_equal(model.has_vector_, [True, True, True, False])
    assert set(dict(model.most_similar("a"))) == {"b", "c"}
    assert "lonely" not in model.kneighbors()[1]
    assert set(model.kneighbors()[1][3]) == {None}
    assert model.similarity("a", "lonely") == 0
    with pytest.raises(KeyError, match="'lonely' has no neighbours"):
        model.most_similar("lonely")
    assert not model.partial_fit([["a", "b"]]).has_vector_[3]
    assert model.partial_fit([["lonely", "a"]]).has_vector_.all()


def test_a_search_is_not_won_by_knowing_fewer_tokens(rng):
    X = [[*x, *rng.zipf(1.5, 3) + 50] for x in topics(rng, 400)]
    fits = [embedder(min_count=n).fit(X[:300]) for n in (5, 95, 200)]
    assert np.argsort([-fit.score(X[300:]) for fit in fits]).tolist() == [0, 1, 2]


def test_partial_fit_adds_up_the_left_out_tokens():
    X = ["a b a b x y", "a b a b w z"]
    stepwise = embedder(min_count=2).partial_fit(X[:1]).partial_fit(X[1:])
    # Of 12 tokens and one more, 4 and that one are unknown, in 4 kinds and one more.
    assert stepwise.score(["x new"]) == pytest.approx(np.log(5 / 13 / 5))


def test_a_token_reaches_min_count_over_several_pieces():
    X = ["a b a b a b x y", "a x z", "b x y"]
    whole, stepwise = embedder(min_count=3).fit(X), embedder(min_count=3)
    for piece in X:
        assert "x" not in getattr(stepwise, "vocabulary_", ())
        stepwise.partial_fit([piece])
    assert stepwise.tokens_.tolist() == ["a", "b", "x"]
    assert_array_equal(stepwise.token_counts_, whole.token_counts_)
    assert stepwise.score(["y new"]) == whole.score(["y new"])
    assert "y" not in pickle.loads(pickle.dumps(stepwise)).partial_fit(["a y"]).tokens_
    assert "y" not in whole.partial_fit(["a y"]).tokens_
    assert "y" in stepwise.partial_fit(["a y"]).tokens_


def test_only_the_latest_left_out_tokens_are_counted(monkeypatch):
    monkeypatch.setattr("sknce._embedding.left_out._MOST_WAITING", 2)
    model = embedder(min_count=3)
    for piece in ["a a a x y y", "x", "z", "x y"]:
        model.partial_fit([piece])
    assert model.tokens_.tolist() == ["a", "x"]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", [int, str])
def test_a_model_holds_no_trace_of_a_left_out_token(method, kind, tmp_path):
    def stored(secret):
        X = [[kind(1), kind(2)] * 3 + [kind(secret)]]
        model = getattr(embedder(min_count=2), method)(X)
        save(model, tmp_path / "model")
        with zipfile.ZipFile(tmp_path / "model") as file:
            return pickle.dumps(model), list(map(file.read, file.namelist()))

    assert stored(4111111111111111) == stored(5500005555555559)


def test_hold_out_keeps_copies_together_and_cuts_long_documents(rng):
    corpus, is_held = hold_out_documents(encode(topics(rng, 200) * 3), 0.1, rng)
    assert is_held.sum() == 60
    assert_array_equal(is_held[:200], is_held[400:])
    corpus, is_held = hold_out_documents(encode([range(6400)]), 0.25, rng)
    assert np.diff(corpus.offsets)[is_held].sum() == 1600


@pytest.mark.filterwarnings("ignore:The held-out score")
def test_held_out_documents_are_not_trained():
    X = [[i, i + 100, i] for i in range(100)]
    with pytest.warns(UserWarning, match="20 of the 200 tokens"):
        model = embedder(early_stopping=True, max_iter=20).fit(X)
    start = embedder(learning_rate=1e-20).fit(X).embeddings_
    assert_array_equal((model.embeddings_ != start).any(axis=1), model.has_vector_)


@pytest.mark.parametrize(
    ("visits", "shares"),
    [
        ([0, 1000, 8000], [1, 1, 1 / 2]),
        ([5000, 135_000, 9_860_000], [1, 1 / 3, 0.0797]),
    ],
)
def test_commonest_tokens_take_shorter_steps(visits, shares):
    assert_allclose(token_rates(np.array(visits, float)), shares, rtol=1e-3)


def test_early_stopping_ends_overfitting(rng):
    X, unseen = rng.integers(100, size=(2, 200, 10)).tolist()
    stopped = embedder(30, max_iter=60, early_stopping=True).fit(X)
    assert len(stopped.validation_scores_) == stopped.n_iter_ < 60
    assert stopped.score(unseen) > embedder(30, max_iter=60).fit(X).score(unseen) + 0.04


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"model": "glove"}, "model='glove'"),
        ({"objective": "ranking"}, "objective='ranking'.*'binary'"),
        ({"pooling": "max"}, "pooling='max'"),
        ({"pooling_smoothing": 0}, "pooling_smoothing"),
        ({"window": 0}, "window must be a positive integer, got 0"),
        ({"subsample": -1}, "subsample"),
        ({"subwords": 3}, "subwords must be a pair"),
        ({"subwords": (4, 3)}, r"subwords\[1\] must be an integer of at least 4"),
        ({"init": np.ones((3, 8))}, "init must be the path"),
        ({"init": ([1, 2], np.ones((3, 8)))}, "a row for each token"),
        ({"init": ([1], np.full((1, 8), np.nan))}, "NaN"),
        ({"k": 0}, "k must be a positive integer"),
        ({"k": 10**13}, "k=10000000000000.*memory"),
        ({"n_components": 10**13}, "n_components=10000000000000.*memory"),
        ({"noise": "gaussian"}, "noise='gaussian'"),
        ({"noise": CategoricalNoise({0: 1})}, "probability zero"),
        ({"min_count": 10**6}, "vocabulary is empty"),
        ({"learning_rate": "fast"}, "learning_rate must be a number"),
        ({"learning_rate": 100}, "diverged.*learning_rate"),
    ],
)
def test_failed_refit_names_the_cause_and_changes_nothing(rng, params, message):
    X = topics(rng, 50)
    model = embedder().fit(X)
    before = dict(vars(model.set_params(**params)))
    with pytest.raises(ValueError, match=message):
        model.fit(X[::-1])
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


def test_corpus_without_pairs_warns():
    with pytest.warns(UserWarning, match="Nothing was learned"):
        embedder().fit(["a", "b"])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("model", MODELS)
def test_interrupt_ends_a_window_that_would_take_long(monkeypatch, model, n_jobs):
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    batches = training.WindowTask.batches
    monkeypatch.setattr(
        training.WindowTask, "batches", lambda task: timer.start() or batches(task)
    )
    estimator = embedder(model=model, window=None, k=10**6, n_jobs=n_jobs)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        estimator.fit([list(range(100)) * 1000])
    for thread in set(threading.enumerate()) - before:
        thread.join(10)  # The signal may have come while a thread was starting.
        assert not thread.is_alive()
    with pytest.raises(NotFittedError):
        estimator.transform([[1]])
