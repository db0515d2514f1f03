"""NCEDensityEstimator on real tables, beside scikit-learn's estimators.

python benchmarks/density.py --data DIR [likelihood speed draws anomalies novelty]
"""

import warnings
from pathlib import Path

import numpy as np
from _common import cpu_timed, report, run
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from sknce import NCEDensityEstimator
from sknce.noise import MixtureNoise

TABLES = ("magic", "htru2", "parkinsons", "ccpp", "wine_quality", "casp")


def load_table(data: Path, name: str) -> list[np.ndarray]:
    folder, parts = data / "tabular", ("train", "test")
    if (path := folder / f"{name}.npz").exists():
        return [np.load(path)[part] for part in parts]
    paths = (folder / f"{name}.{part}.csv" for part in parts)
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
    scale[scale == 0] = 1
    return (train - mean) / scale, (test - mean) / scale, np.log(scale).sum()


def densities_only(**params) -> NCEDensityEstimator:
    """Point masses and rules would gain what no peer's smooth density can."""
    return NCEDensityEstimator(
        point_masses=False, rules=False, **{"random_state": 0} | params
    )


def likelihood(data: Path) -> None:
    for name in TABLES:
        train, test = load_table(data, name)
        model, seconds = cpu_timed(densities_only().fit, train)
        report(f"{name}: sknce", model.score(test), f"{seconds:.0f} CPU seconds")
        gain, weight = model.log_density_ratio(test).mean(), model.energy_.noise_weight_
        report(f"{name}: its gain over its noise", gain, f"noise's weight {weight:.2f}")
        gap = model.log_partition_ - model.log_partition_estimate_
        report(f"{name}: learned log Z less the exact mean", gap)


def speed(data: Path) -> None:
    train, test = load_table(data, "magic")
    model, ours = cpu_timed(densities_only().fit, train)
    report("magic: sknce, CPU seconds", ours, f"score {model.score(test):.2f}")
    train, test, log_scale = standardize(train, test)
    best, theirs = cpu_timed(mixture_sweep, train)
    score = best.score(test) - log_scale
    report("magic: mixture sweep, CPU seconds", theirs, f"score {score:.2f}")
    report("magic: ratio of the times", ours / theirs)


def draws(data: Path) -> None:
    """Vary k under a Gaussian noise.

    With a mixture noise each network draws from itself, and with many such draws the
    gradient is that of the likelihood. A mixture of one adds nothing else.
    """
    train, test = load_table(data, "magic")
    settings = {f"k={k}": {"noise": "gaussian", "k": k} for k in (1, 4, 16)}
    settings["maximum likelihood"] = {"noise": MixtureNoise(1), "k": 32}
    for label, params in settings.items():
        fits = (densities_only(random_state=seed, **params) for seed in range(3))
        scores = [model.fit(train[:6000]).score(test) for model in fits]
        report(f"6,000 rows, {label}", np.mean(scores), f"seeds {np.round(scores, 3)}")


def split_anomalies(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ordinary rows of one half, and the other half with its labels."""
    table = np.load(path)
    order = np.random.default_rng(0).permutation(len(table["y"]))
    X, y, half = table["X"][order], table["y"][order], len(order) // 2
    return X[:half][y[:half] == 0][:3000], X[half:][:10_000], y[half:][:10_000]


def anomalies(data: Path) -> None:
    areas = []
    for path in sorted((data / "anomaly").glob("*.npz")):
        train, test, y = split_anomalies(path)
        ours = NCEDensityEstimator(random_state=0).fit(train).decision_function(test)
        forest = IsolationForest(random_state=0).fit(train).score_samples(test)
        train, test, _ = standardize(train, test)
        distances = NearestNeighbors().fit(train).kneighbors(test)[0][:, -1]
        areas.append([roc_auc_score(y, x) for x in (-ours, distances, -forest)])
        peers = "kNN {1:.3f}, IsolationForest {2:.3f}"
        report(f"{path.stem}: ROC AUC", areas[-1][0], peers.format(*areas[-1]))
    means = np.mean(areas, axis=0)
    report("mean ROC AUC", means[0], peers.format(*means))


def novelty(data: Path) -> None:
    train, test, y = split_anomalies(data / "anomaly" / "cardio.npz")
    for flag in (False, True):
        rates = []
        for seed in range(3):
            model = NCEDensityEstimator(
                contamination=0.05, novelty=flag, random_state=seed
            )
            rates.append(np.mean(model.fit(train[:800]).predict(test[y == 0]) == -1))
        note = f"seeds {np.round(rates, 3)}"
        report(f"cardio: false alarms with novelty={flag}", np.mean(rates), note)


if __name__ == "__main__":
    parts = [likelihood, speed, draws, anomalies, novelty]
    with threadpool_limits(1):
        run(__doc__, {part.__name__: part for part in parts})
