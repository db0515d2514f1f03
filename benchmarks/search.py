"""What k costs, and what could decide a search in place of the setting.

python benchmarks/search.py --data DIR [costs luck units counts copies memory]
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from _common import cpu_timed, report, run
from density import load_table
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PowerTransformer, StandardScaler

from sknce import (
    InfoNCEEncoder,
    NCEClassifier,
    NCEDensityEstimator,
    NCELanguageModel,
    NegativeSamplingEmbedder,
)
from sknce.energy import AutoregressiveEnergy
from sknce.metrics import log_likelihood_scorer


def costs(data: Path) -> None:
    rows = load_table(data, "magic")[0]
    lines = [x.split() for x in (data / "text/ptb.train.txt").read_text().splitlines()]
    rng = np.random.default_rng(0)
    labels = rng.integers(2000, size=8000)
    features = rng.normal(size=(2000, 32))[labels] + rng.normal(size=(8000, 32))
    cases = {
        "density": (NCEDensityEstimator(), 4, [rows[:2000]]),
        "density, fixed noise": (
            NCEDensityEstimator(noise="gaussian"),
            4,
            [rows[:2000]],
        ),
        "density, mlp": (
            NCEDensityEstimator("mlp", noise="gaussian", max_iter=10),
            4,
            [rows[:2000]],
        ),
        "language model": (NCELanguageModel(max_iter=1), 256, [lines[:4000]]),
        "classifier": (NCEClassifier(max_iter=3), 256, [features, labels]),
        "embedder": (NegativeSamplingEmbedder(max_iter=2), 5, [lines[:20_000]]),
        "encoder": (InfoNCEEncoder(max_iter=3), 255, [rows[:8000]]),
    }
    for name, (model, default, arguments) in cases.items():
        ks, seconds = (default // 4, default, 4 * default), []
        for k in ks:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The fits are short on purpose.
                own = clone(model).set_params(k=k, random_state=0)
                seconds.append(cpu_timed(own.fit, *arguments)[1])
        ratios = np.round(np.divide(seconds, seconds[1]), 2)
        report(f"{name}, CPU-seconds", seconds[1], f"k={ks} take {ratios} times that")


def luck(data: Path) -> None:
    for name in ("parkinsons", "htru2"):
        train, test = load_table(data, name)
        fits = [
            NCEDensityEstimator(point_masses=False, random_state=seed).fit(train[:300])
            for seed in range(6)
        ]
        for label, models in {"": fits, "'s noise": [x.noise_ for x in fits]}.items():
            scores = [model.score(test) for model in models]
            note = (
                f"deviation {np.std(scores, ddof=1):.3f}, seeds {np.round(scores, 2)}"
            )
            report(f"300 rows of {name}: the model{label}", np.mean(scores), note)


def units(data: Path) -> None:
    train, test = load_table(data, "magic")
    for step in (MinMaxScaler(), PowerTransformer()):
        density = NCEDensityEstimator("gaussian", noise="gaussian", random_state=0)
        pipeline = make_pipeline(step, density).fit(train[:2000])
        score = log_likelihood_scorer(pipeline, test)
        report(f"magic after {step}", score, f"own score {pipeline.score(test):.2f}")


def counts(data: Path) -> None:
    law = stats.nbinom(1, 0.15)
    train, test = law.rvs((2, 3000, 1), random_state=0)
    report("the true distribution", law.logpmf(test).mean())
    for density in (NCEDensityEstimator(), GaussianMixture(20)):
        for step in ("passthrough", StandardScaler(), PowerTransformer()):
            pipeline = make_pipeline(step, density.set_params(random_state=0)).fit(
                train
            )
            label = f"{type(density).__name__} after {step}"
            score = log_likelihood_scorer(pipeline, test)
            report(label, score, f"own score {pipeline.score(test):.2f}")


def copies(data: Path) -> None:
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(5200, 2)), rng.poisson(3, 5200)])
    for n_copies in (1, 10):
        model = NCEDensityEstimator(random_state=0).fit(
            X[:200].repeat(n_copies, axis=0)
        )
        report(f"200 rows, each {n_copies} times", model.score(X[200:]))


def memory(data: Path) -> None:
    train, scores = load_table(data, "magic")[0][:3000], []
    energy = AutoregressiveEnergy(1, n_units=32)
    with tempfile.TemporaryDirectory() as folder:
        for cache in (None, folder):
            model = NCEDensityEstimator(
                energy, max_iter=5, memory=cache, random_state=0
            )
            search = GridSearchCV(model, {"k": [1, 2, 4, 8]}, cv=2, refit=False)
            start = time.process_time()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                scores.append(search.fit(train).cv_results_["mean_test_score"])
            label = f"{'with' if cache else 'without'} memory, CPU-seconds"
            report(label, time.process_time() - start, f"scores {scores[-1].round(3)}")
        report("noises in the cache", len(list(Path(folder).rglob("output.pkl"))))
    report("largest difference of the scores", np.abs(np.subtract(*scores)).max())


if __name__ == "__main__":
    parts = (costs, luck, units, counts, copies, memory)
    run(__doc__, {part.__name__: part for part in parts})
