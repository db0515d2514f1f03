"""InfoNCEEncoder and mutual_information beside their peers. Means of 3 seeds."""

import math
import warnings
from pathlib import Path

import numpy as np
from _common import report, run
from scipy.spatial.distance import cdist
from scipy.special import digamma, logsumexp
from sklearn.cross_decomposition import CCA
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import StratifiedShuffleSplit, train_test_split
from sklearn.preprocessing import FunctionTransformer

from sknce import InfoNCEEncoder, mutual_information
from sknce.datasets import make_correlated_gaussians, make_slow_sequence

SEEDS = range(3)


def summarize(label: str, values: list[float], note: str = "") -> None:
    spread = f"{min(values):.3f} to {max(values):.3f}"
    report(label, float(np.mean(values)), f"{spread} {note}")


def hit_rate(cosines: np.ndarray) -> float:
    return float(np.mean(cosines.argmax(axis=1) == np.arange(len(cosines))))


def retrieval(data: Path) -> None:
    """The share of test rows whose nearest row in the other view is their own."""
    views = np.load(data / "paired" / "mfeat.npz")
    train, test = np.split(np.random.default_rng(0).permutation(2000), [1600])
    X = views["pix"]
    for name in ("zer", "fou"):
        y, hits = views[name], []
        for seed in SEEDS:
            encoder = InfoNCEEncoder(pairs="y", random_state=seed)
            encoder.fit(X[train], y[train])
            hits.append(hit_rate(encoder.similarity(X[test], y[test])))
        summarize(f"pix to {name}, InfoNCEEncoder", hits)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            peers = [CCA(n).fit(X[train], y[train]) for n in (8, 16, 32)]
        hits = [
            hit_rate(cosine_similarity(*p.transform(X[test], y[test]))) for p in peers
        ]
        report(f"pix to {name}, CCA, best of 8, 16, 32", max(hits))


def messages(data: Path) -> None:
    """Retrieval between a message's word counts and those of half of its words."""
    lines = (data / "labelled" / "sms.tsv").read_text("utf-8").splitlines()
    texts = list(dict.fromkeys(line.partition("\t")[2] for line in lines))[:2500]
    counts = CountVectorizer().fit(texts[:2000]).transform(texts)
    halves = counts.copy()
    halves.data = np.random.default_rng(0).binomial(counts.data, 0.5)
    for share in ("auto", False):
        hits = []
        for seed in SEEDS:
            encoder = InfoNCEEncoder(pairs="y", share_network=share, random_state=seed)
            encoder.set_params(max_iter=20).fit(counts[:2000], halves[:2000])
            hits.append(hit_rate(encoder.similarity(counts[2000:], halves[2000:])))
        summarize(f"share_network={share!r}", hits)


def nearest_neighbour_information(X: np.ndarray, y: np.ndarray, k: int = 3) -> float:
    """The first estimator of Kraskov, Stögbauer and Grassberger (2004).

    In 40 dimensions trees are slower than all distances, so the mean is taken over
    1,000 of the rows, each with its neighbours among all.
    """
    terms = []
    for rows in np.split(np.arange(1000), 10):
        distances = [cdist(side[rows], side, "chebyshev") for side in (X, y)]
        radius = np.partition(np.maximum(*distances), k, axis=1)[:, [k]]
        terms.append(sum(digamma((each < radius).sum(axis=1)) for each in distances))
    return float(digamma(k) + digamma(len(X)) - np.mean(terms))


def exact_bound(X: np.ndarray, y: np.ndarray, information: float) -> float:
    """The bound with 128 candidates and the true log density ratio as its critic."""
    unshared = math.exp(-2 * information / X.shape[1])
    X, y = (s[: len(s) // 128 * 128].reshape(-1, 128, s.shape[1]) for s in (X, y))
    scores = math.sqrt(1 - unshared) * X @ y.transpose(0, 2, 1)
    scores = (scores - (1 - unshared) * (y**2).sum(axis=2)[:, None] / 2) / unshared
    return math.log(128) + np.mean(scores.diagonal(0, 1, 2) - logsumexp(scores, axis=2))


def information(data: Path) -> None:
    """20 correlated Gaussian pairs, 20,000 rows."""
    for truth in (0, 2, 4):
        samples = [
            make_correlated_gaussians(
                20_000, information=truth, random_state=100 + seed
            )
            for seed in SEEDS
        ]
        results = [mutual_information(*samples[s], random_state=s) for s in SEEDS]
        note = f"standard error {results[0].standard_error:.3f}"
        summarize(f"{truth} nats, mutual_information", [*map(float, results)], note)
        summarize(
            f"{truth} nats, exact critic", [exact_bound(*s, truth) for s in samples]
        )
        peer = [nearest_neighbour_information(*sample) for sample in samples]
        summarize(f"{truth} nats, nearest neighbours", peer)


def shift(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each 8 x 8 image by up to a pixel each way."""
    padded = np.pad(X.reshape(-1, 8, 8), ((0, 0), (1, 1), (1, 1)))
    crops = np.lib.stride_tricks.sliding_window_view(padded, (8, 8), axis=(1, 2))
    down, right = rng.integers(3, size=(2, len(X)))
    return crops[np.arange(len(X)), down, right].reshape(X.shape)


def digits(data: Path) -> None:
    """Accuracy of a linear classifier on 100 labels, over 10 draws of them a seed."""
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X / 16, y, test_size=0.3, stratify=y, random_state=0
    )
    scores: dict[str, list[float]] = {}
    for seed in SEEDS:
        draws = StratifiedShuffleSplit(10, train_size=100, random_state=seed)
        for name, model in {
            "InfoNCEEncoder with shifts": InfoNCEEncoder(
                augment=shift, random_state=seed
            ),
            "pixels": FunctionTransformer(),
            "PCA, 32 components": PCA(32),
        }.items():
            train, test = model.fit_transform(X_train), model.transform(X_test)
            linear = LogisticRegression(C=10, max_iter=1000)
            accuracies = [
                linear.fit(train[few], y_train[few]).score(test, y_test)
                for few, _ in draws.split(train, y_train)
            ]
            scores.setdefault(name, []).append(np.mean(accuracies))
    for name, values in scores.items():
        summarize(name, values)


def sequence(data: Path) -> None:
    """R squared of a linear read-out of the hidden state, on later rows."""
    scores: dict[str, list[float]] = {}
    for seed in SEEDS:
        X, states = make_slow_sequence(8000, random_state=100 + seed)
        encoder = InfoNCEEncoder(8, pairs="future", random_state=seed).fit(X[:5000])
        windows = np.hstack([X[np.maximum(np.arange(8000) - i, 0)] for i in range(8)])
        for name, features in {
            "InfoNCEEncoder, 8 components": encoder.transform(X),
            "PCA, 8 components": PCA(8).fit(X[:5000]).transform(X),
            "PCA of the last 8 rows": PCA(8).fit(windows[:5000]).transform(windows),
            "all 160 values of the last 8 rows": windows,
        }.items():
            linear = LinearRegression().fit(features[:5000], states[:5000])
            score = linear.score(features[5000:], states[5000:])
            scores.setdefault(name, []).append(score)
    for name, values in scores.items():
        summarize(name, values)


if __name__ == "__main__":
    parts = retrieval, messages, information, digits, sequence
    run(__doc__, {part.__name__: part for part in parts})
