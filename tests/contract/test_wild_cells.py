"""One wild cell among the training rows must not spoil the model for the others."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

from sknce import InfoNCEEncoder, NCEClassifier, NCEDensityEstimator, mutual_information

pytestmark = pytest.mark.parametrize("wild", [999999, -3.4e38])


def tables(kind, wild):
    """Return training rows with one wild cell or none, test rows, and their classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = (X > 0) @ [1, 2]
    if kind == "sparse":
        # Each row has its values in 2 of 50 columns, and most rows share the first.
        places = np.where(rng.random(2000) < 0.8, 0, rng.integers(25, size=2000))
        X = (X[:, None] * np.eye(25)[places, :, None]).reshape(2000, 50)
    if wild:
        X[0, 0] = wild
    X = sparse.csr_matrix(X) if kind == "sparse" else X.astype(np.float32)
    return X[:1000], y[:1000], X[1000:], y[1000:]


@cache
def classifier_scores(kind, wild, streamed):
    X, y, *test = tables(kind, wild)
    model = NCEClassifier(8, k=8, max_iter=10, batch_size=200, learning_rate=0.1)
    model.set_params(random_state=0)
    if streamed:
        for rows in np.split(np.tile(np.arange(1000), 2), 8):
            model.partial_fit(X[rows], y[rows], classes=range(4))
    else:
        model.fit(X, y)
    return model.score(*test), model.log_likelihood(*test)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_classifier(kind, wild, streamed):
    accuracy, log_likelihood = classifier_scores(kind, None, streamed)
    assert accuracy > 0.8
    dirty = classifier_scores(kind, wild, streamed)
    assert dirty[0] > accuracy - 0.02
    assert dirty[1] > log_likelihood - 0.1


@cache
def encoder_score(kind, wild, pairs):
    X, _, test, _ = tables(kind, wild)
    model = InfoNCEEncoder(
        8, pairs=pairs, hidden_layer_sizes=(16,), k=63, corruption=0.1
    )
    model.set_params(max_iter=8, learning_rate=0.03, random_state=0)
    return model.fit(X, tables(kind, None)[0]).score(test, test)


@pytest.mark.parametrize("pairs", ["augment", "y"])
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_encoder(kind, wild, pairs):
    clean = encoder_score(kind, None, pairs)
    assert encoder_score(kind, wild, pairs) > clean - 0.1 > 0.5


@cache
def information(kind, wild):
    X, y, _, _ = tables(kind, wild)
    options = {"n_components": 4, "hidden_layer_sizes": (), "learning_rate": 0.1}
    return float(mutual_information(X, y, max_iter=10, random_state=0, **options))


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_mutual_information(kind, wild):
    assert information(kind, wild) > information(kind, None) - 0.1 > 0.5


@cache
def density_score(energy, noise, wild):
    X, _, test, _ = tables("dense", wild)
    model = NCEDensityEstimator(energy, noise=noise, random_state=0)
    if energy in ("mlp", "autoregressive"):
        model.set_params(max_iter=2, early_stopping=False)
    return model.fit(X[:300]).score(test)


@pytest.mark.parametrize("energy", ["mlp", "autoregressive"])
def test_a_network_with_gaussian_noise(energy, wild):
    clean = density_score(energy, "gaussian", None)
    assert density_score(energy, "gaussian", wild) > clean - 0.1 > -3.1
