"""NCEDensityEstimator on real tables, beside scikit-learn's estimators.

python benchmarks/density.py --data DIR [likelihood speed anomalies scaling scoring]
"""

import math
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from _common import report, run, timed
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

from sknce import NCEDensityEstimator
from sknce.noise import MixtureNoise

SEEDS = (0, 1, 2)
BANDWIDTHS = {"magic": 0.35, "htru2": 0.12, "parkinsons": 0.25}


def load_table(data: Path, name: str) -> list[np.ndarray]:
    paths = (data / "tabular" / f"{name}.{part}.csv" for part in ("train", "test"))
    return [np.loadtxt(path, delimiter=",", skiprows=1) for path in paths]


def mixture_sweep(X: np.ndarray) -> GaussianMixture:
    cut = len(X) * 9 // 10
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fits = [
            GaussianMixture(size, random_state=0).fit(X[:cut])
            for size in (4, 8, 16, 32, 64)
        ]
    return max(fits, key=lambda fit: fit.score(X[cut:]))


def standardize(train: np.ndarray, test: np.ndarray) -> tuple:
    mean, scale = train.mean(axis=0), train.std(axis=0)
    return (train - mean) / scale, (test - mean) / scale, np.log(scale).sum()


def likelihood(data: Path) -> None:
    for name, bandwidth in BANDWIDTHS.items():
        train, test = load_table(data, name)
        fits = [NCEDensityEstimator(random_state=seed).fit(train) for seed in SEEDS]
        scores = [fit.score(test) for fit in fits]
        report(f"{name}: sknce", np.mean(scores), f"seeds {np.round(scores, 3)}")
        report(
            f"{name}: its noise alone", np.mean([f.noise_.score(test) for f in fits])
        )
        gaps = [abs(fit.log_partition_ - fit.log_partition_estimate_) for fit in fits]
        report(f"{name}: largest gap between the two values of log Z", max(gaps))

        train, test, log_scale = standardize(train, test)
        report(f"{name}: mixture sweep", mixture_sweep(train).score(test) - log_scale)
        kernel = KernelDensity(bandwidth=bandwidth).fit(train)
        score = kernel.score_samples(test[:2000]).mean() - log_scale
        report(f"{name}: KernelDensity, first 2,000 rows", score)


def speed(data: Path) -> None:
    train, test = load_table(data, "magic")
    model, ours = timed(NCEDensityEstimator(random_state=0).fit, train)
    report("magic: sknce, seconds", ours, f"score {model.score(test):.2f}")
    train, test, log_scale = standardize(train, test)
    best, theirs = timed(mixture_sweep, train)
    score = best.score(test) - log_scale
    report("magic: mixture sweep, seconds", theirs, f"score {score:.2f}")
    report("magic: ratio of the times", ours / theirs)


def anomalies(data: Path) -> None:
    means = {NCEDensityEstimator: [], IsolationForest: []}
    for name in ("cardio", "thyroid", "shuttle"):
        table = np.load(data / "anomaly" / f"{name}.npz")
        order = np.random.default_rng(0).permutation(len(table["y"]))
        X, y, half = table["X"][order], table["y"][order], len(order) // 2
        normal = X[:half][y[:half] == 0]
        for kind, results in means.items():
            fits = (kind(random_state=seed).fit(normal) for seed in SEEDS)
            areas = [roc_auc_score(y[half:], -f.score_samples(X[half:])) for f in fits]
            results.append(np.mean(areas))
            report(
                f"{name}: {kind.__name__}", results[-1], f"seeds {np.round(areas, 3)}"
            )
    for kind, results in means.items():
        report(f"mean ROC AUC: {kind.__name__}", np.mean(results))


def more_magic(data: Path, n_rows: int) -> np.ndarray:
    """Return any number of rows that resemble the magic table's."""
    train, _ = load_table(data, "magic")
    source = MixtureNoise(16, warp=True, random_state=0).fit(train)
    return source.sample(n_rows, random_state=0)


def with_peak(function, *args) -> tuple:
    """Return a call's result, its seconds and the most megabytes that it allocated."""
    tracemalloc.start()
    result, seconds = timed(function, *args)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return result, seconds, peak


def fixed_size_model() -> NCEDensityEstimator:
    noise = MixtureNoise(16, warp=True)
    return NCEDensityEstimator(
        noise=noise, max_iter=2, early_stopping=False, random_state=0
    )


def scaling(data: Path) -> None:
    X = more_magic(data, 50_000)
    small, large = (with_peak(fixed_size_model().fit, X[:n]) for n in (5000, 50_000))
    for label, (_, seconds, peak) in {"5,000": small, "50,000": large}.items():
        report(f"fit of {label} rows, seconds", seconds, f"peak {peak:.0f} MB")
    report("ratio of the times", large[1] / small[1])
    report("ratio of the peaks", large[2] / small[2])


def scoring(data: Path) -> None:
    X = more_magic(data, 1_000_000)
    model = fixed_size_model().fit(X[:5000])
    scores, seconds, peak = with_peak(model.score_samples, X)
    assert math.isfinite(scores.sum())
    report("scoring a million rows, seconds", seconds)
    report("megabytes beyond input and output", peak - scores.nbytes / 1e6)


if __name__ == "__main__":
    parts = [likelihood, speed, anomalies, scaling, scoring]
    run(__doc__, {part.__name__: part for part in parts})
