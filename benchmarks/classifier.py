"""NCEClassifier beside LogisticRegression, and its cost as classes are added."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from _common import in_new_process, peak_megabytes, report, run
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from sknce import NCEClassifier, log_likelihood_scorer


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """Return the result of a call on one thread, and its processor time in seconds."""
    with threadpool_limits(1):
        start = time.process_time()
        return function(*args), time.process_time() - start


def one_hot(items: np.ndarray, n_items: int) -> sparse.csr_matrix:
    """An indicator for each item at each position."""
    n, width = items.shape
    columns = (items + n_items * np.arange(width)).ravel()
    parts = np.ones(n * width), columns, width * np.arange(n + 1)
    return sparse.csr_matrix(parts, (n, width * n_items))


def load_purchases(data: Path) -> list[tuple[sparse.csr_matrix, np.ndarray]]:
    """Training and test rows: three items among the 500 commonest, and the next."""
    text = (data / "purchases" / "ecommerce.txt").read_text()
    lines = [line.split() for line in text.splitlines()]
    cut = int(0.8 * len(lines))
    counts = Counter(item for line in lines[:cut] for item in line)
    index = {item: i for i, (item, _) in enumerate(counts.most_common(500))}
    splits = []
    for part in (lines[:cut], lines[cut:]):
        kept = [[index[item] for item in line if item in index] for line in part]
        runs = np.array([s[i : i + 4] for s in kept for i in range(len(s) - 3)])
        splits.append((one_hot(runs[:, :3], 500), runs[:, 3]))
    return splits


def purchases(data: Path) -> None:
    """The next purchase. Ours is the mean of 3 seeds."""
    train, test = load_purchases(data)
    fit_times = []
    for name, models in {
        "NCEClassifier": [NCEClassifier(random_state=seed) for seed in range(3)],
        "LogisticRegression": [LogisticRegression(C=0.3, max_iter=200)],
    }.items():
        fit_times.append(np.mean([timed(model.fit, *train)[1] for model in models]))
        scores = [log_likelihood_scorer(model, *test) for model in models]
        report(
            f"{name}, log-likelihood", np.mean(scores), f"range {np.ptp(scores):.3f}"
        )
        report(f"{name}, accuracy", np.mean([model.score(*test) for model in models]))
        report(f"{name}, fit", fit_times[-1], "s")
    report("times as fast", fit_times[1] / fit_times[0])


def small(data: Path) -> None:
    """Held-out log-likelihood after 100 training rows, as the mean over 5 splits."""
    tables = {
        load.__name__.removeprefix("load_"): load(return_X_y=True)
        for load in (load_breast_cancer, load_iris, load_wine, load_digits)
    }
    for name in ("pima", "ionosphere", "spambase"):
        arrays = np.load(data / "anomaly" / f"{name}.npz")
        tables[name] = arrays["X"], arrays["y"]
    splits = StratifiedShuffleSplit(5, train_size=100, random_state=10)
    for name, (X, y) in tables.items():
        for label, model in {
            "NCEClassifier": NCEClassifier(random_state=0),
            "LogisticRegression": make_pipeline(StandardScaler(), LogisticRegression()),
        }.items():
            scores = cross_val_score(model, X, y, cv=splits, scoring="neg_log_loss")
            report(f"{name}, {label}", scores.mean())


def fit_many_classes(n_classes: int, n_rows: int = 1_000_000) -> float:
    """Each class has 10 indicators out of 50,000, and a row shows about 8 of them."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows + 2000)
    items = rng.integers(5000, size=(n_classes, 10), dtype=np.int32)[y]
    wrong = rng.random(items.shape, dtype=np.float32) < 0.2
    items[wrong] = rng.integers(5000, size=wrong.sum())
    X = one_hot(items, 5000)
    model, seconds = timed(NCEClassifier(random_state=0).fit, X[:n_rows], y[:n_rows])
    top, top_seconds = timed(model.predict_top, X[n_rows:], 10)
    label = f"{n_classes:,} classes"
    report(f"{label}, fit", seconds, f"s, {model.n_iter_} epochs")
    report(f"{label}, predict_top", top_seconds / len(top) * 1e3, "ms a row")
    report(f"{label}, accuracy", np.mean(top[:, 0] == y[n_rows:]))
    report(f"{label}, peak memory", peak_megabytes(), "MB")
    return seconds / model.n_iter_


def scale(data: Path) -> None:
    """A million sparse rows, each size in a process of its own."""
    few, many = (in_new_process(fit_many_classes, n) for n in (1000, 100_000))
    report("time per row, 100,000 classes over 1,000", many / few)


if __name__ == "__main__":
    run(__doc__, {"purchases": purchases, "small": small, "scale": scale})
