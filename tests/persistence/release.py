"""The files in saved/v1, which release 0.1.0 wrote, and what it said about them.

``data.json`` holds the training sets. ``records.json`` gives, for each file, the name
of its training set, its parameters, its public fitted attributes, and its results on
the last rows of that set. None of these files is ever written again.
"""

import json
import pickle
import warnings
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

import sknce

FOLDER = Path(__file__).with_name("saved") / "v1"
N_ROWS = 8

_METHODS = (
    "score_samples",
    "decision_function",
    "log_density_ratio",
    "log_partition",
    "transform",
    "predict_proba",
    "predict",
)


@cache
def read_json(name):
    return json.loads((FOLDER / name).read_text("utf-8"))


def open_file(name):
    path = FOLDER / name
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    return sknce.load(path) if path.suffix == ".sknce" else joblib.load(path)


def training_set(name):
    """Return the arguments of fit, for a name such as "rows labels"."""
    data = read_json("data.json")
    rows = np.array(data["rows"])
    tables = {
        "rows": rows,
        "frame": pd.DataFrame(rows, columns=list("abc")),
        "bits": rows > 0,
        "counts": np.round(2 * rows),
        "unit": (unit := rows / np.linalg.norm(rows, axis=1, keepdims=True)),
        "partner": unit[:, :2],
        "sparse": sparse.csr_matrix(
            (rows[:, 1], (range(120), np.arange(120) % 30)), (120, 40)
        ),
        "labels": np.array(["low", "mid", "high"])[
            np.digitize(rows[:, 0], [-0.5, 0.5])
        ],
        "classes": np.arange(120) % 4,
        "text": data["text"],
        "topics": np.arange(len(data["text"])) % 2,
        "numbers": data["numbers"],
    }
    return [tables[each] for each in name.split()]


def results(model, name):
    """Return what the model says about the last rows of a training set."""
    data = [each[-N_ROWS:] for each in training_set(name)]
    with warnings.catch_warnings(action="ignore"):
        found = {"score": model.score(*data)}
        for method in _METHODS:
            if hasattr(model, method):
                found[method] = getattr(model, method)(data[0])
        if isinstance(model, sknce.NCEDensityEstimator | sknce.NCELanguageModel):
            found["self_normalized"] = model.score_samples(
                data[0], self_normalized=True
            )
        if isinstance(model, sknce.InfoNCEEncoder):
            found["transform_y"] = model.transform_y(data[-1])
    return {method: np.asarray(values) for method, values in found.items()}
