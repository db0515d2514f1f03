"""One small problem for each estimator. A new estimator adds a case here."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytest
from sklearn.base import clone

from sknce import (
    InfoNCEEncoder,
    NCEClassifier,
    NCEDensityEstimator,
    NCEImputer,
    NCELanguageModel,
    NCERegressor,
    NegativeSamplingEmbedder,
)
from sknce.datasets import make_markov_text
from sknce.energy import AutoregressiveEnergy, MLPEnergy
from sknce.noise import UnigramNoise


@dataclass
class Case:
    name: str
    #: Takes only a few steps, since most tests need a fit and not a good one.
    prototype: Any
    X: Any
    y: Any
    #: The method whose numeric result shows what was learned.
    method: str
    grid: dict[str, list[Any]]
    #: Held-out scores outside this range mean that nothing, or too much, was learned.
    score_range: tuple[float, float]
    #: The settings with which it trains long enough to reach that range.
    thorough: dict[str, Any]

    def make(self, **params):
        return clone(self.prototype).set_params(**{"random_state": 0, **params})

    def fit(self, **params):
        return self.make(**params).fit(self.X, self.y)

    def fitted(self):
        """Return what `fit` would, without training again."""
        return copy.deepcopy(self._first_fit)

    @cached_property
    def _first_fit(self):
        return self.fit()

    def output(self, estimator, X=None):
        return getattr(estimator, self.method)(self.X if X is None else X)


class ImputerCase(Case):
    def output(self, estimator, X=None):
        """Complete rows come through unchanged, so blank their last column."""
        X = np.array(super().output(estimator, X), dtype=float)
        X[:, -1] = np.nan
        with warnings.catch_warnings(action="ignore"):  # The names are gone.
            return estimator.transform(X).astype(np.float32)


_rng = np.random.default_rng(0)
_table = _rng.normal(size=(600, 3))
_documents, _entropy = make_markov_text(300, n_words=10, random_state=0)
_text = [" ".join(words) for words in _documents]
_topics = [
    " ".join(f"w{w}" for w in 5 * (i % 4) + _rng.integers(5, size=12))
    for i in range(300)
]
# One column follows the size of another. A Gaussian misses that by 0.9 nats.
_bent = np.column_stack([_table[:, ::2], 1.5 * abs(_table[:, 0]) + 0.4 * _table[:, 1]])
_bent_entropy = 1.5 * np.log(2 * np.pi * np.e) + np.log(0.4)
_discrete_grid = {"k": [2, 8], "noise": ["uniform", UnigramNoise(0.5)]}

_density = {"noise": "gaussian", "max_iter": 2, "batch_size": 200}
_small = {"n_networks": 2, "n_units": 16, "n_blocks": 1, **_density}

TABLE_CASES = [
    Case(
        "autoregressive",
        NCEDensityEstimator(
            AutoregressiveEnergy(2, n_units=16, n_blocks=1), **_density
        ),
        _bent,
        None,
        "score_samples",
        {"k": [1, 3], "noise": ["gaussian", "uniform"]},
        (-_bent_entropy - 0.5, -_bent_entropy + 0.2),
        {"max_iter": 10, "batch_size": 64, "learning_rate": 0.03},
    ),
    Case(
        "density",
        NCEDensityEstimator(
            MLPEnergy((16, 16)),
            early_stopping=False,
            max_partition_samples=4000,
            **_density,
        ),
        _bent,
        None,
        "score_samples",
        {"k": [1, 3], "noise": ["gaussian", "uniform"]},
        (-_bent_entropy - 0.5, -_bent_entropy + 0.2),
        {"max_iter": 12, "batch_size": 50, "learning_rate": 0.03},
    ),
    Case(
        "classifier",
        NCEClassifier(8, k=4, max_iter=2, batch_size=200),
        _table,
        (_table[:, 0] > 0) + 2 * (_table[:, 1] > 0),
        "predict_proba",
        _discrete_grid,
        (0.85, 1.0),
        {"max_iter": 10, "learning_rate": 0.1},
    ),
    Case(
        "encoder",
        InfoNCEEncoder(4, pairs="y", hidden_layer_sizes=(16,), k=31, max_iter=2),
        _table,
        # Without the minus, even an untrained shared network would match the rows.
        -_table - 0.3 * _rng.normal(size=_table.shape),
        "transform",
        {"k": [7, 31]},
        (1.0, np.log(128)),
        {"max_iter": 20},
    ),
    Case(
        "regressor",
        NCERegressor(**_small),
        _table,
        _bent[:, 2] - 0.4 * _table[:, 1] + np.random.default_rng(1).normal(0, 0.3, 600),
        "predict",
        {"k": [1, 3], "noise": ["gaussian", "uniform"]},
        (0.7, 0.92),
        {"max_iter": 15, "batch_size": 64, "learning_rate": 0.03},
    ),
    ImputerCase(
        "imputer",
        NCEImputer(**_small),
        _bent,
        None,
        "transform",
        {"k": [1, 3], "noise": ["gaussian", "uniform"]},
        # Given the others, the cells have entropies of about 0.7, 1.4 and 0.5.
        (-3.6, -2.4),
        {"max_iter": 25, "batch_size": 64, "learning_rate": 0.03},
    ),
]
TEXT_CASES = [
    Case(
        "language",
        NCELanguageModel(8, hidden_layer_sizes=(16,), k=8, max_iter=2, batch_size=2048),
        _text,
        None,
        "score_samples",
        _discrete_grid,
        (-_entropy - 0.4, -_entropy + 0.1),
        {"max_iter": 4, "batch_size": 128},
    ),
    Case(
        "embedder",
        NegativeSamplingEmbedder(8, subsample=0, max_iter=2),
        _topics,
        None,
        "transform",
        _discrete_grid,
        (-np.log(5) - 0.3, -np.log(5) + 0.02),
        {"max_iter": 5},
    ),
]


def for_each(cases: list[Case]) -> Callable:
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


CASES = {case.name: case for case in TABLE_CASES + TEXT_CASES}
every_case = for_each(TABLE_CASES + TEXT_CASES)
