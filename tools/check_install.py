"""Do sknce's main job with the installed package and none of its extras."""

import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import sknce
from sknce.datasets import make_markov_text


def search(model, X, noises):
    grid = {"model__k": [2, 8], "model__noise": noises}
    pipeline = Pipeline([("model", model.set_params(random_state=0))])
    result = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X)
    print(f"{type(model).__name__}: {result.best_score_:.3f} at {result.best_params_}")
    return result


def main():
    sknce.show_versions()
    package = Path(sknce.__file__).resolve().parent
    assert package.parent == Path(sysconfig.get_path("platlib")).resolve(), package
    assert (package / "py.typed").exists()

    rows = np.random.default_rng(0).normal(size=(1000, 2))
    found = search(sknce.NCEDensityEstimator(max_iter=2), rows, ["gaussian", "auto"])
    assert abs(found.best_score_ + np.log(2 * np.pi * np.e)) < 0.1

    text, entropy = make_markov_text(600, n_words=10, random_state=0)
    noises = ["uniform", "unigram"]
    found = search(sknce.NegativeSamplingEmbedder(8, subsample=0), text, noises)
    assert found.best_score_ > -np.log(10)
    found = search(sknce.NCELanguageModel(16, hidden_layer_sizes=(32,)), text, noises)
    assert abs(found.best_score_ + entropy) < 0.15
    with tempfile.TemporaryDirectory() as folder:
        sknce.save(found.best_estimator_[-1], Path(folder, "model"))
        assert sknce.load(Path(folder, "model")).score(text) == found.score(text)

    X, y = make_blobs(600, n_features=10, centers=20, random_state=0)
    assert sknce.NCEClassifier(16, k=8, random_state=0).fit(X, y).score(X, y) > 0.9
    encoder = sknce.InfoNCEEncoder(8, pairs="y", max_iter=10, random_state=0)
    assert encoder.fit(X[:, :5], X[:, 5:]).score(X[:, :5], X[:, 5:]) > 1


if __name__ == "__main__":
    main()
