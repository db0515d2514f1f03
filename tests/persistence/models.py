"""Tiny fitted models that between them hold every class that can be stored."""

import warnings
from functools import cache

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sknce import (
    InfoNCEEncoder,
    NCEClassifier,
    NCEDensityEstimator,
    NCEImputer,
    NCELanguageModel,
    NCERegressor,
    NegativeSamplingEmbedder,
)
from sknce.energy import AutoregressiveEnergy, AutoregressiveNoise, MLPEnergy
from sknce.noise import BernoulliNoise, CategoricalNoise, MixtureNoise, SphereNoise

_rng = np.random.default_rng(0)
ROWS = _rng.standard_normal((120, 3)).round(3)
UNIT = ROWS / np.linalg.norm(ROWS, axis=1, keepdims=True)
SPARSE = sparse.csr_matrix((ROWS[:, 1], (range(120), np.arange(120) % 30)), (120, 40))
LABELS = np.array(["low", "mid", "high"])[np.digitize(ROWS[:, 0], [-0.5, 0.5])]
WORDS = np.array(["the", "cat", "sat", "on", "a", "mat", "caf\xe9"])
TEXT = [" ".join(_rng.choice(WORDS, 6)) for _ in range(20)] + ["rare the cat"]
NUMBERS = [[-1, 2**70, 3, -1, 3], [3, 2**70, 0]] * 4

_DENSITY = {"max_iter": 3, "early_stopping": False, "max_partition_samples": 1000}
_LANGUAGE = {"n_components": 4, "k": 3, "max_iter": 2}
_EMBEDDER = {"n_components": 5, "min_count": 1, "subsample": 0, "max_iter": 2}
_NETWORK = {"n_components": 4, "hidden_layer_sizes": (5,), "max_iter": 2}
_CELLS = {"n_networks": 1, "n_units": 4, "n_blocks": 1, "n_bumps": 2, "max_iter": 2}

# Text, counts, amounts that are often zero, and numbers with gaps.
MIXED = np.array(
    [
        ["ab"[int(a > 0)], round(3 * a), max(b, 0), c if a < 1 else None]
        for a, b, c in ROWS[:, :3].tolist()
    ],
    dtype=object,
)
_i = np.arange(240)
_a, _b = _i * _i * 7 % 499, _i**3 % 307
#: An identifier, a date, and columns that keep one rule of each kind.
RULED = np.array(
    [
        [
            *(f"n{i}", f"2024-0{1 + a % 9}-1{b % 10}", a, b, a + b, c, c + i % 3),
            *("xyz"[i % 3], i % 3 > 0, None if i % 3 else 1.5, a if i % 4 else c),
        ]
        for i, a, b, c in np.column_stack([_i, _a, _b, _i**5 % 401]).tolist()
    ],
    dtype=object,
)
ESTIMATORS = ["density", "language", "embedder", "encoder", "classifier"]
MODELS = {
    "density": (
        NCEDensityEstimator(
            MLPEnergy((6, 5)), noise=MixtureNoise(2, warp=True), **_DENSITY
        ),
        (ROWS,),
    ),
    "density, Gaussian": (
        NCEDensityEstimator(
            "gaussian", noise="uniform", bounds=(-4, np.inf), **_DENSITY
        ),
        (ROWS,),
    ),
    "density, counts": (
        NCEDensityEstimator("gaussian", column_types="integer"),
        (np.round(2 * ROWS[:, :1]),),
    ),
    "density, autoregressive noise": (
        NCEDensityEstimator(
            "gaussian",
            noise=AutoregressiveNoise(AutoregressiveEnergy(1, n_units=4), max_iter=1),
        ),
        (ROWS,),
    ),
    "density, ICA": (NCEDensityEstimator("ica", noise="gaussian", **_DENSITY), (ROWS,)),
    "density, binary": (
        NCEDensityEstimator(MLPEnergy((4,)), noise=BernoulliNoise(), **_DENSITY),
        (ROWS > 0,),
    ),
    "density, sphere": (
        NCEDensityEstimator(MLPEnergy((4,)), noise=SphereNoise(), **_DENSITY),
        (UNIT,),
    ),
    "language": (
        NCELanguageModel(
            hidden_layer_sizes=(5,), normalizer="per_context", min_count=2, **_LANGUAGE
        ),
        (TEXT,),
    ),
    "language, integers": (
        NCELanguageModel(
            hidden_layer_sizes=(),
            history_decay=0,
            noise=CategoricalNoise({-1: 1, 0: 2, 3: 1, 2**70: 0.5}),
            **_LANGUAGE,
        ),
        (NUMBERS,),
    ),
    "embedder": (NegativeSamplingEmbedder(**_EMBEDDER), (TEXT,)),
    "embedder, binary CBOW": (
        NegativeSamplingEmbedder(model="cbow", objective="binary", **_EMBEDDER),
        (NUMBERS,),
    ),
    "embedder, subwords": (
        NegativeSamplingEmbedder(subwords=(2, 3), **_EMBEDDER),
        (TEXT,),
    ),
    "encoder": (InfoNCEEncoder(**_NETWORK), (ROWS,)),
    "encoder, two towers": (
        InfoNCEEncoder(pairs="y", **_NETWORK),
        (SPARSE, UNIT[:, :2]),
    ),
    "encoder, one tower": (
        InfoNCEEncoder(pairs="y", share_network=True, **_NETWORK),
        (np.where(ROWS > 2, 999, ROWS), UNIT),
    ),
    "encoder, future": (
        InfoNCEEncoder(pairs="future", context_size=2, **_NETWORK),
        (ROWS,),
    ),
    "classifier": (NCEClassifier(k=2, **_NETWORK), (ROWS, LABELS)),
    "classifier, sparse": (
        NCEClassifier(4, k=2, max_iter=2),
        (SPARSE, np.arange(120) % 4),
    ),
    "density, table": (
        NCEDensityEstimator(
            AutoregressiveEnergy(1, n_units=4, n_blocks=1, n_bumps=2),
            noise=MixtureNoise(2, warp=True),
            **_DENSITY,
        ),
        (MIXED,),
    ),
    "regressor": (NCERegressor(**_CELLS), (MIXED[:, ::3], ROWS[:, :2].clip(0))),
    "imputer": (NCEImputer(add_indicator=True, **_CELLS), (MIXED,)),
    "density, rules": (
        NCEDensityEstimator(
            AutoregressiveEnergy(1, n_units=4, n_blocks=1, n_bumps=2),
            noise="gaussian",
            **_DENSITY,
        ),
        (RULED,),
    ),
    "language, LSTM": (
        NCELanguageModel(
            architecture="lstm", ngram_size=3, hidden_layer_sizes=(5, 3), **_LANGUAGE
        ),
        (TEXT,),
    ),
}


@cache
def fitted(name):
    """Return a model, which must not be changed, and the data it was fitted on."""
    estimator, data = MODELS[name]
    with warnings.catch_warnings(action="ignore"):
        return estimator.set_params(random_state=0).fit(*data), data


def outputs(model, data):
    """Return what the model says about the data, by the name of the method."""
    with warnings.catch_warnings(action="ignore"):
        results = {"score": model.score(*data)}
        for method in ("score_samples", "transform", "predict_proba", "predict"):
            if hasattr(model, method):
                results[method] = getattr(model, method)(data[0])
    return results


def assert_kept(model, found, stored):
    """Compare results with stored ones, but for mistakes that old files now mend."""
    corrected = set()
    if isinstance(model, NegativeSamplingEmbedder):
        corrected = {"score", "predict", "predict_proba"}  # As predict_top ranks them.
    for method in stored.keys() - corrected:
        now, then = (np.array(x[method], dtype=object) for x in (found, stored))
        assert now.shape == then.shape, method
        now, then = now.ravel(), then.ravel()
        is_real = np.array([isinstance(x, float) for x in then])
        reals = (x[is_real].astype(float) for x in (now, then))
        assert_allclose(*reals, rtol=1e-5, atol=1e-6, err_msg=method)
        is_exact = ~is_real & (then != "<unk>") & (then != "</s>")
        assert_array_equal(now[is_exact], then[is_exact], err_msg=method)
