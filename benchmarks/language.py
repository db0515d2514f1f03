"""NCELanguageModel: perplexity, self-normalization, speed and memory.

The parts named `pytorch` need PyTorch. All parts take about three hours on two cores.
"""

import lzma
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from _common import cpu_timed, in_new_process, peak_megabytes, report, run, timed
from _kneser_ney import Documents, kneser_ney_perplexity
from threadpoolctl import threadpool_limits

from sknce import NCELanguageModel
from sknce.text import LineCorpus

LSTM = {"architecture": "lstm", "n_jobs": 1}
ONE_EPOCH = {"max_iter": 1, "early_stopping": False}
# Chosen on the validation file of Penn Treebank.
TUNED = {
    "objective": "ranking",
    "history_decay": 0.9,
    "history_size": 32,
    "dropout": 0.2,
    "max_iter": 8,
    "early_stopping": False,
}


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
    model, _ = fit(read(data, f"{name}.train"), **params)
    test = read(data, f"{name}.test")
    report("validation perplexity", model.perplexity(read(data, f"{name}.valid")))
    exact = np.concatenate(model.score_tokens(test))
    report("test perplexity", np.exp(-exact.mean()), f"{len(exact):,} predictions")
    error = np.concatenate(model.score_tokens(test, self_normalized=True)) - exact
    report("log_partition_error, mean", error.mean())
    report("log_partition_error, standard deviation", error.std())


def small(data: Path) -> None:
    train = first_words(read(data, "ptb.train"), 50_000)
    counts = Counter(word for words in train for word in words)
    train, test = (
        [[word if counts[word] > 1 else "<unk>" for word in words] for words in part]
        for part in (train, read(data, "ptb.test"))
    )
    report("test perplexity", fit(train)[0].perplexity(test))
    report("interpolated Kneser-Ney trigram", kneser_ney_perplexity(train, test, 3))


def characters(data: Path) -> None:
    lines = [list(" ".join(words)) for words in read(data, "ptb.valid")]
    train, test = lines[:3000], lines[3000:]
    for order in range(3, 8):
        report(f"Kneser-Ney, order {order}", kneser_ney_perplexity(train, test, order))
    for params in ({}, {"ngram_size": 1}, {"architecture": "lstm"}):
        (model, _), seconds = cpu_timed(fit, train, n_jobs=1, **params)
        report(f"sknce, {params}", model.perplexity(test), f"{seconds:.0f} CPU-seconds")


def product_rate() -> float:
    """Return the GFLOP/s of a large single-precision product on two threads."""
    square = np.ones((2048, 2048), dtype=np.float32)
    with threadpool_limits(2):
        seconds = min(timed(np.matmul, square, square)[1] for _ in range(5))
    return 2 * len(square) ** 3 / seconds / 1e9


def against_softmax(data: Path, name: str) -> None:
    train, valid = read(data, f"{name}.train"), read(data, f"{name}.valid")
    seconds = {}
    for objective in ("binary", "softmax"):
        model, seconds[objective] = fit(train, objective=objective, **ONE_EPOCH)
        note = f"perplexity {model.perplexity(valid):.1f}"
        report(f"{objective}, seconds", seconds[objective], note)
    report("times as fast", seconds["softmax"] / seconds["binary"])
    n_weights = 512 * 384 + 384 * 128 + model.embeddings_.size
    rate = 6 * n_weights * n_predictions(train) / seconds["softmax"] / 1e9
    report("softmax, GFLOP/s", rate, f"a large product: {product_rate():.1f}")


def scoring(data: Path) -> None:
    train, test = read(data, "wikitext2.train"), read(data, "wikitext2.test")
    vocabulary = sorted({word for words in train + test for word in words})
    model, _ = fit(first_words(train, 20_000), vocabulary=vocabulary, **ONE_EPOCH)
    fast = timed(model.score_samples, test, self_normalized=True)[1]
    exact = timed(model.score_samples, test)[1]
    report("self-normalized, seconds", fast)
    report("exact, seconds", exact)
    report("times as fast", exact / fast)


def pytorch(data: Path) -> None:
    import _language_torch
    import torch

    torch.set_num_threads(2)
    train, valid, vocabulary = read_with_words(data, "ptb")
    model, ours = fit(train, vocabulary=vocabulary, batch_size=2048, **ONE_EPOCH)
    report("sknce, seconds", ours, f"perplexity {model.perplexity(valid):.1f}")
    _language_torch.train_one_epoch(train[:300], vocabulary)  # Lazy imports.
    peer, theirs = timed(_language_torch.train_one_epoch, train, vocabulary)
    note = f"perplexity {_language_torch.perplexity(*peer, valid):.1f}"
    report("PyTorch, seconds", theirs, note)
    report("times as fast", theirs / ours)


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
    params |= LSTM | ONE_EPOCH | {"vocabulary": words, "n_jobs": 2}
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
    small = {"n_components": 32, "hidden_layer_sizes": (64,), "k": 64}
    fit(document, max_iter=1, **LSTM, **small)[0].score(document)
    report(f"{n_tokens:,} tokens, added peak MB", peak_megabytes() - before)


def long_document(data: Path) -> None:
    """Fit a small LSTM to one synthetic document, and score that."""
    for n_tokens in (100_000, 1_000_000):
        in_new_process(measure_long_document, n_tokens)


def sentence(data: Path) -> None:
    """Time one sentence, alone and in a batch."""
    lines = read(data, "ptb.valid")
    words = sorted({word for line in lines for word in line})
    model, _ = fit(lines[:60], vocabulary=words, n_jobs=1, **ONE_EPOCH)
    sentences = [" ".join(line[:20]) for line in lines if len(line) >= 20][:1000]
    for label, calls in [("alone", [[x] for x in sentences]), ("batched", [sentences])]:
        start = time.thread_time()
        for X in calls:
            model.score_samples(X, self_normalized=True)
        report(f"{label}, microseconds", 1e3 * (time.thread_time() - start))


def vocabulary(data: Path) -> None:
    """Time half a million tokens: each word once, and the rest by Zipf's law."""
    rng, seconds = np.random.default_rng(0), []
    for size in (30_000, 300_000):
        weights = 1 / np.arange(1, size + 1)
        draws = rng.choice(size, 500_000 - size, p=weights / weights.sum())
        tokens = rng.permutation(np.append(draws, np.arange(size)))
        seconds.append(fit(tokens.reshape(-1, 25).tolist(), **ONE_EPOCH)[1])
        report(f"{size:,} words, microseconds a token", seconds[-1] / 0.52)
    report("ratio", seconds[1] / seconds[0])


def measure_memory(path: Path) -> None:
    before = peak_megabytes()
    model, _ = fit(LineCorpus(path), max_iter=1)
    used = peak_megabytes() - before
    n_dense = 512 * 384 + 384 * 128
    state = 4 * (2 * len(model.tokens_) * 129 + 3 * n_dense) / 1e6
    text = 4 * model.token_counts_.sum() / 1e6
    report("parameters and optimizer state, MB", state, f"{len(model.tokens_):,} words")
    report("4 bytes a token, MB", text)
    report("peak beyond those and the imports, MB", used - state - text)


def memory(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "text.txt"
        with lzma.open(data / "text/enwiki.train.txt.xz") as lines:
            path.write_bytes(b"".join(islice(lines, 12_000)))
        in_new_process(measure_memory, path)


if __name__ == "__main__":
    run(
        __doc__,
        {
            "ptb": lambda data: quality(data, "ptb"),
            "ptb-tuned": lambda data: quality(data, "ptb", **TUNED),
            "ptb-exact": lambda data: quality(data, "ptb", objective="softmax"),
            "wikitext": lambda data: quality(data, "wikitext2"),
            "ptb-lstm": lambda data: quality(data, "ptb", **LSTM),
            "wikitext-lstm": lambda data: quality(data, "wikitext2", **LSTM),
            "small": small,
            "characters": characters,
            "lstm-pytorch": lstm_pytorch,
            "lstm-softmax": lstm_softmax,
            "long-document": long_document,
            "sentence": sentence,
            "ptb-softmax": lambda data: against_softmax(data, "ptb"),
            "wikitext-softmax": lambda data: against_softmax(data, "wikitext2"),
            "scoring": scoring,
            "pytorch": pytorch,
            "vocabulary": vocabulary,
            "memory": memory,
        },
    )
