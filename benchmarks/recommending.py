"""Guessing a customer's next item: the embedder beside two ways of counting."""

from pathlib import Path
from typing import Any

import numpy as np
from _common import cpu_timed, in_new_process, peak_megabytes, report, run
from _counting import BestSellers, CoOccurrence
from sklearn.model_selection import ParameterGrid

from sknce import NegativeSamplingEmbedder
from sknce.metrics import hit_rate_scorer
from sknce.text import LineCorpus

Lines = list[list[str]]


def hold_out_last(lines: Lines) -> tuple[Lines, Lines]:
    """Return the lines to train on, and those of three items or more, whole."""
    train = [line[:-1] if len(line) >= 3 else line for line in lines]
    return train, [line for line in lines if len(line) >= 3]


def read(data: Path, name: str) -> Lines:
    return [line.split() for line in LineCorpus(data / f"purchases/{name}.txt")]


def embedder(**params: Any) -> NegativeSamplingEmbedder:
    return NegativeSamplingEmbedder(random_state=0, **params)


def fit_in_pieces(lines: Lines, n_pieces: int) -> NegativeSamplingEmbedder:
    model = embedder()
    for piece in np.array_split(range(len(lines)), n_pieces):
        model.partial_fit([lines[i] for i in piece])
    return model


def next_item(data: Path, name: str, exclude_seen: bool) -> None:
    train, test = hold_out_last(read(data, name))
    histories = [line[:-1] for line in test]
    answers = np.array([line[-1] for line in test], dtype=object)
    fits = {
        "best sellers": BestSellers().fit,
        "co-occurrence counts": CoOccurrence().fit,
        "skip-gram": embedder().fit,
        "CBOW": embedder(model="cbow").fit,
        "skip-gram, partial_fit in 10 pieces": lambda X: fit_in_pieces(X, 10),
        "skip-gram, partial_fit in 50 pieces": lambda X: fit_in_pieces(X, 50),
    }
    for label, fit in fits.items():
        model, seconds = cpu_timed(fit, train)
        guesses = model.predict_top(histories, 10, exclude_seen=exclude_seen)
        hits = (guesses == answers[:, None]).mean(axis=0)  # At each of the ten places.
        rate, ndcg = hits.sum(), hits @ (1 / np.log2(np.arange(2, 12)))
        report(f"{label}: hit rate", rate, f"NDCG {ndcg:.4f}, fit {seconds:.1f} CPU s")
        if label == "skip-gram" and not exclude_seen:
            rate = hit_rate_scorer(context_size=1)(model, test)
            report("  from the last item alone", rate)


def searching(data: Path) -> None:
    """Whether `score` prefers the settings that recommend well, on a small table."""
    lines = read(data, "ecommerce")
    train, held_out = lines[:1000], lines[1000:]
    for params in ParameterGrid([{"k": [1, 5, 20]}, {"window": [1, 2, 10]}]):
        model = embedder(**params).fit(train)
        rate = hit_rate_scorer(model, held_out)
        report(f"{params}: score", model.score(held_out), f"hit rate {rate:.3f}")


def measure_top(kind: str) -> tuple[float, float]:
    """Return the CPU seconds of predict_top, and what it adds to the peak memory."""
    rng = np.random.default_rng(0)
    items = rng.permutation(100_000).reshape(-1, 10)
    model = embedder(model=kind, min_count=1, max_iter=1).fit(items)
    histories = rng.integers(100_000, size=(10_000, 20))
    before = peak_megabytes()
    _, seconds = cpu_timed(model.predict_top, histories, 10, exclude_seen=True)
    return seconds, peak_megabytes() - before


def scale(data: Path) -> None:
    """The top 10 for 10,000 users among 100,000 items, on one thread."""
    for kind in ("skipgram", "cbow"):
        seconds, megabytes = in_new_process(measure_top, kind)
        report(f"{kind}: CPU seconds", seconds, f"{megabytes:.0f} MB more at the peak")


if __name__ == "__main__":
    parts = {
        "ecommerce": lambda data: next_item(data, "ecommerce", exclude_seen=False),
        "beauty": lambda data: next_item(data, "beauty", exclude_seen=True),
    }
    run(__doc__, parts | {"searching": searching, "scale": scale})
