import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sknce._language.architecture import Architecture
from sknce._language.lanes import STRIDE
from sknce._language.network import Network
from sknce._language.spans import split
from sknce._nn import LSTMLayer, Packing
from sknce._training import Workers
from tests.language.test_internals import as_text
from tests.language.test_language_model import ENTROPY, TEST, TRAIN, quick


def twin(layer, products, state, d_outputs):
    """Run one sequence in double precision: outputs, last state, derivatives."""
    weights = layer.state_weights.value.astype(np.float64)
    (h, c), outputs, tape = np.split(state.astype(np.float64), 2), [], []
    for row in products:
        i, f, g, o = np.split(row + h @ weights + layer.bias.value, 4)
        i, f, g, o = expit(i), expit(f), np.tanh(g), expit(o)
        before, c = c, f * c + i * g
        h = o * np.tanh(c)
        outputs.append(h)
        tape.append((i, f, g, o, before, np.tanh(c)))
    d_h = d_c = 0
    d_products = []
    for (i, f, g, o, before, t), d in zip(tape[::-1], d_outputs[::-1], strict=True):
        d_h = d_h + d
        d_c = d_c + d_h * o * (1 - t**2)
        slopes = [i * (1 - i), f * (1 - f), 1 - g**2, o * (1 - o)]
        d_products.append(
            np.ravel([d_c * g, d_c * before, d_c * i, d_h * t]) * np.ravel(slopes)
        )
        d_h, d_c = weights @ d_products[-1], d_c * f
    return outputs, np.append(h, c), d_products[::-1]


@pytest.mark.parametrize(("width", "scale"), [(1, 1), (21, 200), (112, 1), (400, 1)])
def test_the_kernel_equals_its_twin(level, rng, width, scale):
    layer, packing = LSTMLayer(1, width, rng), Packing(np.arange(8, 0, -1))
    products, d_outputs, state = (
        rng.standard_normal(shape, dtype=np.float32)
        for shape in [(36, 4 * width), (36, width), (8, 2 * width)]
    )
    products *= scale
    outputs, last, tape = layer.forward(products.copy(), packing, state, layer.strips())
    _, d_products = layer.backward(tape, d_outputs.copy())
    for i in range(8):
        rows = packing.sequence == i
        expected = twin(layer, products[rows], state[i], d_outputs[rows])
        found = outputs[rows], last[i], d_products[rows]
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours, theirs, atol=2e-5)


def test_an_epoch_reads_each_token_once_with_all_before_it(rng):
    """Only at the start of a lane may training lack the state that scoring has."""
    lengths = [900, 0, 0, 3, *rng.integers(150, size=12)]
    text = as_text([rng.integers(4, size=n) for n in lengths])
    network = Network(Architecture("lstm", 3, 1, 1, 1, 0, (5, 4)), np.ones(4), rng)
    for layer in network.context.layers:
        layer.bias.value += 1  # The cells then forget slowly.
    everywhere, expected = range(text.n_positions), np.empty((text.n_positions, 3))
    network.evaluate(lambda _, hidden: hidden, text, everywhere, Workers(), expected)
    spans, vectors = split(text, 0, rng)[0], network.output.weights

    def epoch(feed):
        return [feed.forward(rows, rng) for rows in feed.epoch(rng)]

    feed = network.context.feed(vectors, text, spans, 10, 0.0)
    for _ in range(2):
        _, hidden, _ = zip(*epoch(feed), strict=True)
        assert min(map(len, hidden)) >= STRIDE
        assert_allclose(np.sort(np.vstack(hidden), 0), np.sort(expected, 0), atol=1e-5)
    batches, _, _ = zip(
        *epoch(network.context.feed(vectors, text, spans, 300, 0.0)), strict=True
    )
    ids = np.concatenate([batch.ids for batch in batches])
    assert_array_equal(np.bincount(ids + 1), [len(lengths), *np.bincount(text.ids)])


def lstm(**params):
    return quick(**{"architecture": "lstm", **params})


def test_the_automatic_regularization_leaves_it_a_memory(rng):
    documents = [
        [f"open_{k}", *map(str, rng.integers(20, size=22)), f"close_{k}"]
        for k in rng.integers(4, size=3100)
    ]
    model = lstm(n_components=32, hidden_layer_sizes=64, k="auto", max_iter=12)
    scores = model.fit(documents[:3000]).score_tokens(documents[3000:])
    assert np.mean([each[-2] for each in scores]) > -0.5  # Chance is -1.39.


@pytest.mark.parametrize(
    "params",
    [
        {"k": "auto", "n_jobs": 2, "batch_size": 512, "max_iter": 4},
        {"k": 256, "objective": "ranking", "noise": "uniform"},
        {"objective": "softmax"},
    ],
    ids=str,
)
def test_markov_text_reaches_its_entropy(params):
    model = lstm(
        **{"max_iter": 3, "batch_size": 384, "learning_rate": 0.03, **params}
    ).fit(TRAIN)
    assert -ENTROPY - 0.06 < model.score(TEST) < -ENTROPY + 0.02
    assert abs(model.log_partition_error(TEST[:200]).mean()) < 0.1


def test_threads_are_reproducible():
    first, second = (lstm(n_jobs=3, batch_size=999).fit(TRAIN[:200]) for _ in range(2))
    assert_array_equal(first.embeddings_, second.embeddings_)


def test_a_continued_fit_keeps_the_automatic_sizes():
    model = lstm(n_components="auto").partial_fit(["a b c"])
    width = model.embeddings_.shape[1]
    model.partial_fit([[f"w{i}" for i in range(1500)]])
    assert model.embeddings_.shape == (1505, width)
    with pytest.raises(ValueError, match="Cannot continue the fit with architecture"):
        model.set_params(architecture="feedforward").partial_fit(["a b c"])


@pytest.mark.parametrize("normalizer", ["fixed", "per_context"])
@pytest.mark.parametrize("corpus", [["a"], ["", "a b", ""]])
def test_tiny_corpora_work(corpus, normalizer):
    model = lstm(normalizer=normalizer, early_stopping=True, max_iter=9, tol=9).fit(
        corpus
    )
    assert np.isfinite(model.score_samples(["", "never seen"])).all()


def test_memory_does_not_grow_with_a_document():
    def peak(n_tokens):
        text = as_text([np.arange(n_tokens) % 4])
        network = Network(Architecture("lstm", 3, 1, 1, 1, 0, (16,)), np.ones(4), rng)
        tracemalloc.start()
        spans = split(text, 0, rng)[0]
        feed = network.context.feed(network.output.weights, text, spans, 256, 0.1)
        feed.forward(next(feed.epoch(rng)), rng)
        network.evaluate(network.log_partition, text, text.ends, Workers())
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    rng = np.random.default_rng(0)
    assert peak(40_000) < 1.1 * peak(4_000)
