"""NCELanguageModel: perplexity, self-normalization, speed and memory.

The part `lstm-pytorch` needs PyTorch, and `new-words` the articles that gensim ships.
All parts take about an hour and a half.
"""

import cProfile
import lzma
import pstats
import re
import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from _common import cpu_timed, in_new_process, peak_megabytes, report, run, timed
from _kneser_ney import Documents, kneser_ney_perplexity
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from sknce import NCELanguageModel
from sknce.metrics import hit_rate_scorer, ndcg_scorer
from sknce.text import LineCorpus

LSTM = {"architecture": "lstm", "n_jobs": 1}
ONE_EPOCH = {"max_iter": 1, "early_stopping": False}
GRID = {"k": [64, 256], "noise": ["unigram", "flattened"], "history_decay": [0.6, 0.85]}


def read(data: Path, name: str) -> Documents:
    return [
        line.split() for line in LineCorpus(data / f"text/{name}.txt", skip_blank=True)
    ]


def first_words(documents: Documents, n_words: int) -> Documents:
    n = np.searchsorted(np.cumsum([len(words) for words in documents]), n_words)
    return documents[: n + 1]


def n_predictions(documents: Documents) -> int:
    return sum(len(words) + 1 for words in documents)


def fit(X: Any, **params: Any) -> tuple[NCELanguageModel, float]:
    return timed(NCELanguageModel(**{"n_jobs": 2, "random_state": 0, **params}).fit, X)


def quality(data: Path, name: str, **params: Any) -> None:
    judge(
        *fit_and_count(read(data, f"{name}.train"), **params),
        read(data, f"{name}.test"),
    )


def fit_and_count(train: Documents, **params: Any) -> tuple[NCELanguageModel, float]:
    """Return a model, and the share of its fit that went to the counts and weights."""
    profile = cProfile.Profile(time.process_time, builtins=False)
    model, _ = profile.runcall(fit, train, **{"n_jobs": 1, **params})
    times = pstats.Stats(profile).get_stats_profile().func_profiles
    return model, times["fit_mixture"].cumtime / times["_fit"].cumtime


def judge(model: NCELanguageModel, counting: float, test: Documents) -> None:
    def score(mixture: bool, is_fast: bool) -> tuple[Any, float]:
        model.set_params(mixture=mixture).score(test[:2])  # Builds the counts' tables.
        scores, seconds = cpu_timed(model.score_tokens, test, self_normalized=is_fast)
        return np.concatenate(scores), 1e6 * seconds / n_predictions(test)

    (network, _), (fast_network, bare) = score(False, False), score(False, True)
    (exact, slow), (_, fast) = score(True, False), score(True, True)
    report("test perplexity", np.exp(-exact.mean()), f"{len(exact):,} predictions")
    weights = f"weights {model.mixture_weights_.round(2)}"
    report("the network alone", np.exp(-network.mean()), weights)
    error = fast_network - network
    report("log_partition_error, mean", error.mean(), f"deviation {error.std():.2f}")
    report("the counts' % of the fit", 100 * counting)
    report("exact, microseconds a token", slow)
    report("fast path, microseconds a token", fast, f"the network alone: {bare:.2f}")
    report("the counts' % of exact scoring", 100 * (fast - bare) / slow)


def read_messages(data: Path) -> tuple[Documents, Documents]:
    """Return the distinct messages to train on, and those to test on."""
    lines = (data / "labelled/sms.tsv").read_text(encoding="utf-8").split("\n")
    texts = dict.fromkeys(line.split("\t", 1)[1] for line in lines if line)
    documents = [re.findall("[a-z0-9]+", text.lower()) for text in texts]
    return documents[:2500], documents[4000:]


def messages(data: Path, **params: Any) -> None:
    train, test = read_messages(data)
    counts = Counter(word for words in train for word in words)
    train, test = (
        [[word if counts[word] > 1 else "<unk>" for word in words] for words in part]
        for part in (train, test)
    )
    judge(*fit_and_count(train, **params), test)
    report("interpolated Kneser-Ney 5-gram", kneser_ney_perplexity(train, test, 5))


def new_words(data: Path) -> None:
    """Compare the probability of "<unk>" with the share of new words in new text."""
    from gensim.test.utils import datapath

    news = LineCorpus(datapath("lee_background.cor"), encoding="latin-1")
    stories = [re.findall("[a-z0-9]+", text.lower()) for text in news]
    with lzma.open(data / "text/enwiki.train.txt.xz", "rt", encoding="utf-8") as lines:
        articles = first_words([line.split() for line in islice(lines, 5000)], 50_000)
    wikipedia = articles, read(data, "enwiki.valid")[::20]
    for name, (train, test) in [
        ("messages", read_messages(data)),
        ("news", (stories[:250], stories[250:])),
        ("enwiki", wikipedia),
    ]:
        model, _ = fit(train, n_jobs=1)
        contexts = [words[:i] for words in test for i in range(len(words) + 1)][::10]
        mass = model.predict_proba(contexts)[:, model.vocabulary_["<unk>"]].mean()
        n_new = model.unknown_rate(test) * sum(map(len, test))
        report(f"{name}: % predicted", 100 * mass)
        report(f"{name}: % of new text", 100 * n_new / n_predictions(test))


def short_lines(data: Path) -> None:
    """Time a default fit on 2,000 messages."""
    train = read_messages(data)[0][:2000]
    report("CPU seconds", min(cpu_timed(fit, train, n_jobs=1)[1] for _ in range(2)))


def purchases(data: Path, name: str, searches: bool = False) -> None:
    """Train on all but each line's last item; report how often that is among ten."""
    lines = [line.split() for line in LineCorpus(data / f"purchases/{name}.txt")]
    lines = [line for line in lines if len(line) >= 3]
    train, model = [line[:-1] for line in lines], NCELanguageModel(random_state=0)
    options = {"exclude_seen": name == "beauty"}
    hit_rate, ndcg = hit_rate_scorer(**options), ndcg_scorer(**options)
    if searches:  # A tenth of the customers train, and the others judge.
        split = ShuffleSplit(1, train_size=0.1, random_state=0)
        model = GridSearchCV(model, GRID, scoring=hit_rate, cv=split)
    _, seconds = cpu_timed(model.fit, train)
    if searches:
        results = model.cv_results_["params"], model.cv_results_["mean_test_score"]
        for params, rate in zip(*results, strict=True):
            report(str(params), rate)
    note = f"NDCG {ndcg(model, lines):.4f}, fit {seconds:.0f} CPU s"
    report("test hit rate", hit_rate(model, lines), note)


def measure_top_ten() -> None:
    rng = np.random.default_rng(0)
    items = np.append(np.arange(100_000), rng.zipf(1.2, 100_000) % 100_000)
    users = rng.permutation(items).reshape(10_000, 20)
    model, _ = fit(users, n_jobs=1, **ONE_EPOCH)
    Path("/proc/self/clear_refs").write_text("5")  # Linux then forgets the fit's peak.
    before = peak_megabytes()
    report("CPU seconds", cpu_timed(model.predict_top, users, exclude_seen=True)[1])
    report("added peak MB", peak_megabytes() - before)


def top_ten(data: Path) -> None:
    """Recommend ten of 100,000 items to each of 10,000 synthetic users."""
    in_new_process(measure_top_ten)


def characters(data: Path) -> None:
    lines = [list(" ".join(words)) for words in read(data, "ptb.valid")]
    train, test = lines[:3000], lines[3000:]
    report("Kneser-Ney, order 7", kneser_ney_perplexity(train, test, 7))
    for params in ({}, {"ngram_size": 1}):
        (model, _), seconds = cpu_timed(fit, train, n_jobs=1, **params)
        report(f"sknce, {params}", model.perplexity(test), f"{seconds:.0f} CPU-seconds")
        report("its network alone", model.set_params(mixture=False).perplexity(test))


def epoch_time(
    train_one_epoch: Callable[[Documents], Any], train: Documents
) -> tuple[Any, float]:
    """Return a model, and the microseconds that each further token took to train on.

    Subtracting a fit on a few lines leaves out the cost of setting up.
    """
    few = first_words(train, 1300)
    train_one_epoch(few)  # Lazy imports.
    _, setup = timed(train_one_epoch, few)
    model, seconds = timed(train_one_epoch, train)
    return model, 1e6 * (seconds - setup) / (n_predictions(train) - n_predictions(few))


def lstm_epoch(
    train: Documents, valid: Documents, words: list[str], **params: Any
) -> float:
    """Report an epoch with the settings that a corpus of a million words would get."""
    params |= LSTM | ONE_EPOCH | {"mixture": False, "vocabulary": words, "n_jobs": 2}
    params |= {"batch_size": 1408, "dropout": 0.25, "alpha": 0.15}
    model, micros = epoch_time(lambda X: fit(X, **params)[0], train)
    note = f"perplexity {model.perplexity(valid):.1f}"
    report(f"sknce, {model.objective}, microseconds a token", micros, note)
    return micros


def read_with_words(data: Path, name: str) -> tuple[Documents, Documents, list[str]]:
    """Return the training text, the validation text and the training text's words."""
    train, valid = read(data, f"{name}.train"), read(data, f"{name}.valid")
    return train, valid, sorted({word for document in train for word in document})


def lstm_pytorch(data: Path) -> None:
    import _lstm_torch
    import torch

    torch.set_num_threads(2)
    train, valid, words = read_with_words(data, "ptb")
    train, valid, ratios = first_words(train, 200_000), first_words(valid, 10_000), []
    for _ in range(3):  # In turn, since the machine's speed drifts.
        ours = lstm_epoch(train, valid, words)
        peer, theirs = epoch_time(
            lambda X: _lstm_torch.train_one_epoch(X, words), train
        )
        note = f"perplexity {_lstm_torch.perplexity(*peer, valid):.1f}"
        report("PyTorch, microseconds a token", theirs, note)
        ratios.append(theirs / ours)
    report("times as fast, the median", np.median(ratios), str(np.round(ratios, 2)))


def lstm_softmax(data: Path) -> None:
    train, valid, words = read_with_words(data, "wikitext2")
    text = first_words(train, 150_000), first_words(valid, 20_000), words
    ours, exact = (lstm_epoch(*text, objective=x) for x in ("binary", "softmax"))
    report("times as fast", exact / ours)


def measure_long_document(n_tokens: int) -> None:
    document = np.random.default_rng(0).zipf(1.3, (1, n_tokens)) % 2000
    before = peak_megabytes()
    small = {"n_components": 32, "hidden_layer_sizes": (64,), "k": 64, "mixture": False}
    fit(document, max_iter=1, **LSTM, **small)[0].score(document)
    report(f"{n_tokens:,} tokens, added peak MB", peak_megabytes() - before)


def long_document(data: Path) -> None:
    """Fit a small LSTM to one synthetic document, and score that."""
    for n_tokens in (100_000, 1_000_000):
        in_new_process(measure_long_document, n_tokens)


def sentence(data: Path) -> None:
    """Time one sentence, alone and in a batch."""
    lines = read(data, "ptb.valid")
    model, _ = fit(lines, hidden_layer_sizes=384, n_jobs=1, **ONE_EPOCH)
    sentences = [" ".join(line[:20]) for line in lines if len(line) >= 20][:1000]
    for label, calls in [("alone", [[x] for x in sentences]), ("batched", [sentences])]:
        start = time.thread_time()
        for X in calls:
            model.score_samples(X, self_normalized=True)
        report(f"{label}, microseconds", 1e3 * (time.thread_time() - start))


if __name__ == "__main__":
    run(
        __doc__,
        {
            "messages": messages,
            "ptb": lambda data: quality(data, "ptb"),
            "wikitext": lambda data: quality(data, "wikitext2"),
            "messages-lstm": lambda data: messages(data, **LSTM),
            "ptb-lstm": lambda data: quality(data, "ptb", **LSTM),
            "wikitext-lstm": lambda data: quality(data, "wikitext2", **LSTM),
            "new-words": new_words,
            "characters": characters,
            "ecommerce": lambda data: purchases(data, "ecommerce"),
            "beauty": lambda data: purchases(data, "beauty"),
            "ecommerce-search": lambda data: purchases(data, "ecommerce", True),
            "beauty-search": lambda data: purchases(data, "beauty", True),
            "top-ten": top_ten,
            "short-lines": short_lines,
            "sentence": sentence,
            "lstm-pytorch": lstm_pytorch,
            "lstm-softmax": lstm_softmax,
            "long-document": long_document,
        },
    )
