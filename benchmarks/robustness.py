"""How soon Ctrl-C stops a large fit, and what 200 fits leave behind. Needs psutil."""

import gc
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from _common import report, run

import sknce
from sknce.text import LineCorpus


def problems(corpus: Any, n_rows: int) -> Iterator[tuple[str, Any, Any, Any]]:
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(n_rows, 10)) @ rng.normal(size=(10, 10))
    labels = rng.integers(n_rows // 20, size=n_rows)
    yield "density", sknce.NCEDensityEstimator(), X, None
    yield "density, ICA", sknce.NCEDensityEstimator("ica", noise="gaussian"), X, None
    yield "language", sknce.NCELanguageModel(), corpus, None
    yield "language, softmax", sknce.NCELanguageModel(objective="softmax"), corpus, None
    yield "embedder", sknce.NegativeSamplingEmbedder(window=None), corpus, None
    yield "encoder", sknce.InfoNCEEncoder(), X, None
    yield "classifier", sknce.NCEClassifier(), X, labels


def seconds_to_stop(estimator: Any, X: Any, y: Any, after: float) -> float:
    main = threading.main_thread().ident
    timer = threading.Timer(after, signal.pthread_kill, [main, signal.SIGINT])
    start = time.perf_counter()
    timer.start()
    try:
        estimator.fit(X, y)
    except KeyboardInterrupt:
        return time.perf_counter() - start - after
    finally:
        timer.cancel()
    raise RuntimeError(f"{estimator} finished before it could be interrupted.")


def interrupt(data: Path) -> None:
    """Interrupt fits on a million rows or on WikiText-2, each at two moments."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    corpus = LineCorpus(data / "text/wikitext2.train.txt")
    for name, estimator, X, y in problems(corpus, 1_000_000):
        delays = [
            seconds_to_stop(estimator.set_params(n_jobs=n_jobs), X, y, after)
            for n_jobs, after in [(None, 0.5), (2, 3.0)]
        ]
        report(f"{name}, longest seconds to stop", max(delays))


def repeat(data: Path) -> None:
    """Fit the estimators in turn, 200 times in all, on two threads."""
    corpus = LineCorpus(data / "text/ptb.valid.txt")[:100]
    cycle, process = list(problems(corpus, 400)), psutil.Process()
    for n_fits in range(1, 201):
        _, estimator, X, y = cycle[n_fits % len(cycle)]
        estimator.set_params(max_iter=2, n_jobs=2).fit(X, y)
        if n_fits in (10, 50, 100, 200):
            gc.collect()
            note = f"{threading.active_count()} Python thread(s)"
            report(f"MB after {n_fits} fits", process.memory_info().rss / 1e6, note)


if __name__ == "__main__":
    run(__doc__, {"interrupt": interrupt, "repeat": repeat})
