"""What could decide a search in place of the setting: the seed, units and copies.

python benchmarks/search.py --data DIR [luck units copies memory]
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from _common import report, run
from density import load_table
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PowerTransformer

from sknce import NCEDensityEstimator
from sknce.energy import AutoregressiveEnergy
from sknce.metrics import log_likelihood_scorer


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
    run(__doc__, {part.__name__: part for part in (luck, units, copies, memory)})
