import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from sknce._nn import (
    MLP,
    AdamW,
    GradientTask,
    OutputLoss,
    Parameter,
    RowGradient,
    SampledOutput,
    SparseRows,
)
from sknce._training import Streams, Workers, run_epochs
from sknce.objectives import _BY_NAME


def multiplied_out(parameter, gradients):
    total = np.zeros(parameter.value.shape)
    for owner, term in gradients:
        if owner is parameter and isinstance(term, RowGradient):
            indptr, indices, weights = term.rows
            shape = (len(indptr) - 1, len(total))
            total += (
                sparse.csr_matrix((weights, indices, indptr), shape).T @ term.values
            )
        elif owner is parameter:
            total += term
    return total


def finite_differences(function, array, step=3e-3):
    gradient = np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        kept = array[index]
        array[index] = kept + step
        above = function()
        array[index] = kept - step
        gradient[index] = (above - function()) / (2 * step)
        array[index] = kept
    return gradient


@pytest.mark.parametrize("activation", ["relu", "silu"])
@pytest.mark.parametrize("dropout", [0, 0.3])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("sizes", [(4, 3), (4, 9, 5, 1)])
def test_mlp_gradient(rng, activation, dropout, is_sparse, sizes):
    X = rng.normal(size=(6, 4)).astype(np.float32)
    d_output = rng.normal(size=(6, sizes[-1])).astype(np.float32)
    net = MLP(sizes, rng, activation=activation, sparse_input=4 if is_sparse else None)
    for bias in net.biases:
        bias.value += rng.normal(size=bias.value.shape)

    def forward():
        rates = {"dropout": dropout, "input_dropout": dropout}
        return net.forward(X.copy(), np.random.default_rng(1), **rates)

    def loss():
        return np.sum(forward()[0] * d_output, dtype=float)

    gradients, d_input = net.backward(forward()[1], d_output, to_input=not is_sparse)
    for parameter in net.parameters:
        expected = finite_differences(loss, parameter.value, 1e-3)
        assert_allclose(multiplied_out(parameter, gradients), expected, atol=2e-3)
    if not is_sparse:
        assert_allclose(d_input, finite_differences(loss, X, 1e-3), atol=2e-3)


def test_mlp_predicts_alike_in_every_form(rng):
    X = rng.normal(size=(7, 5)) * (rng.random((7, 5)) < 0.5)
    net = MLP((5, 11, 3), rng, activation="silu")
    expected = net.predict(X)
    assert expected.dtype == np.float64
    assert_allclose(net.predict(sparse.csr_matrix(X)), expected, atol=1e-14)
    assert_allclose(net.forward(X.astype(np.float32))[0], expected, atol=1e-6)


@pytest.mark.parametrize("name", _BY_NAME)
def test_output_gradient(rng, name):
    counts = np.array([5, 1, 3, 0, 2, 9])
    layer = SampledOutput(counts, 3, rng, 0.5)
    output = OutputLoss(layer, _BY_NAME[name](), (counts + 1) / 26, k=3)
    hidden = rng.normal(size=(7, 3)).astype(np.float32)
    targets = rng.integers(6, size=7).astype(np.int32)
    log_z, weights = rng.normal(size=7), rng.random(7)

    def result():
        rng = np.random.default_rng(1)
        return output(hidden, targets, rng, log_partition=log_z, sample_weight=weights)

    pairs = [(hidden, result().d_hidden), (log_z, result().d_log_partition)]
    pairs += [
        (p.value, multiplied_out(p, result().gradients)) for p in layer.parameters
    ]
    for array, gradient in pairs:
        expected = finite_differences(lambda: result().loss, array)
        assert_allclose(gradient, expected, atol=2e-3)


@pytest.mark.parametrize("n", [1, 7, 1500, 2500])
def test_streamed_predictions_equal_the_full_product(rng, n):
    layer = SampledOutput(rng.integers(9, size=2500), 5, rng, 1.0)
    hidden = rng.normal(size=(20, 5))
    scores = hidden @ layer.weights.value.T + layer.bias.value.T
    assert_allclose(layer.log_partition(hidden), logsumexp(scores, axis=1))
    assert_allclose(layer.log_proba(hidden), log_softmax(scores, axis=1))
    assert_array_equal(layer.top(hidden, n), np.argsort(-scores, axis=1)[:, :n])


def adamw_twin(value, gradients, rate, alpha, beta1):
    mean, square = np.zeros((2, *value.shape))
    for t, gradient in enumerate(gradients, 1):
        mean = beta1 * mean + (1 - beta1) * gradient
        square = 0.999 * square + 0.001 * gradient**2
        spread = np.sqrt(square / (1 - 0.999**t)) + 1e-8
        value = value * np.exp(-rate * alpha) - rate * mean / (1 - beta1**t) / spread
    return value


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("shape", [(5, 1), (41, 19), (901, 131)])
@pytest.mark.parametrize("table", [False, True])
def test_adamw_equals_its_twin(level, rng, n_jobs, shape, table):
    start = rng.normal(size=shape)
    parameter = Parameter(start, table=table)
    sums = []
    with Workers(n_jobs) as workers:
        optimizer = AdamW([parameter], 0.5, workers)
        for _ in range(4):
            terms = list(rng.random((2, *shape), dtype=np.float32))
            if table:  # Rows repeat, and many are skipped.
                picks = rng.integers(shape[0] // 2, size=(2, shape[0]))
                terms = list(map(RowGradient, map(SparseRows.picking, picks), terms))
            gradients = [(parameter, term) for term in terms]
            sums.append(multiplied_out(parameter, gradients) / 2)
            optimizer.step(gradients, 0.1, 1 / 2)
        optimizer.settle()
    expected = adamw_twin(start, sums, 0.1, 0.5, 0.0 if table else 0.9)
    assert_allclose(parameter.value, expected, atol=1e-4)


class MeanTask(GradientTask):
    def __init__(self, values, workers):
        self.values, self.mean, self.seen = values, Parameter([0.0]), []
        options = {"n_samples": len(values), "batch_size": 700, "alpha": 0}
        super().__init__(
            [self.mean], streams=Streams.from_seed(0), workers=workers, **options
        )

    def loss_gradient(self, rows, rng):
        self.seen.extend(rows)
        errors = self.mean.value - self.values[rows]
        return errors @ errors / 2, len(rows), [(self.mean, errors.sum(keepdims=True))]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_task_sees_each_row_once_an_epoch_and_converges(rng, n_jobs):
    values = rng.normal(2, size=2001)
    with Workers(n_jobs) as workers:
        task = MeanTask(values, workers)
        run_epochs(task, max_iter=50, learning_rate=0.2)
    assert_array_equal(np.bincount(task.seen), np.full(2001, 50))
    assert task.mean.value[0] == pytest.approx(values.mean(), abs=0.01)


def test_a_long_gradient_is_clipped():
    weights = Parameter(np.zeros(2))
    optimizer = AdamW([weights], 0, Workers(), max_norm=1)
    optimizer.step([(weights, np.float32([3, 0])), (weights, np.float32([0, 4]))], 1, 2)
    assert_allclose(weights.mean, [0.06, 0.08], rtol=1e-6)  # A tenth of the gradient.
    optimizer.step([(weights, np.float32([0.5, 0]))], 1, 1)
    assert_allclose(weights.mean, [0.104, 0.072], rtol=1e-6)
