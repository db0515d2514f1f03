import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, logsumexp, softmax

from sknce._kernels import losses
from sknce.objectives import (
    BinaryNCE,
    ImportanceSampling,
    NegativeSampling,
    RankingNCE,
    Softmax,
)

SAMPLED = [BinaryNCE, RankingNCE, ImportanceSampling, NegativeSampling]


def twin(objective, s, noise_s, log_q, noise_log_q, log_z):
    """Return each row's loss, and its derivatives by the data and noise scores."""
    k = noise_s.shape[1]
    r, noise_r = s - log_q, noise_s - noise_log_q
    if objective is RankingNCE:
        both = np.column_stack([r, noise_r])
        shares = softmax(both, axis=1)
        return logsumexp(both, axis=1) - r, shares[:, 0] - 1, shares[:, 1:]
    if objective is ImportanceSampling:
        loss = logsumexp(noise_r, axis=1) - np.log(k) - s
        return loss, -np.ones_like(s), softmax(noise_r, axis=1)
    if objective is BinaryNCE:
        s, noise_s = r - log_z - np.log(k), noise_r - log_z[:, None] - np.log(k)
    loss = np.logaddexp(0, -s) + np.logaddexp(0, noise_s).sum(axis=1)
    return loss, -expit(-s), expit(noise_s)


def draw_inputs(rng, n, k, scale=1.0):
    shapes = [n, (n, k), n, (n, k), n]
    return [scale * rng.normal(size=shape) for shape in shapes]


@pytest.mark.parametrize("objective", SAMPLED)
@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 3e-6), (np.float64, 1e-13)])
def test_sampled_objectives_equal_their_twin(level, rng, objective, dtype, tol):
    for k in (1, 3, 8, 17, 513, 1100):
        for scale in (1, 30, 1e4):
            inputs = [each.astype(dtype) for each in draw_inputs(rng, 5, k, scale)]
            weights = rng.random(5)
            before = [each.copy() for each in inputs]
            result = objective().loss_gradient(
                *inputs[:4], log_partition=inputs[4], sample_weight=weights
            )
            loss, d_data, d_noise = twin(objective, *(x.astype(float) for x in inputs))
            close = {"rtol": tol, "atol": tol * scale}
            assert result.d_noise_scores.dtype == dtype
            assert_allclose(result.loss, weights @ loss, **close)
            assert_allclose(result.d_scores, weights * d_data, **close)
            assert_allclose(result.d_noise_scores, weights[:, None] * d_noise, **close)
            assert all(map(np.array_equal, inputs, before))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(n=st.integers(1, 1200), scale=st.sampled_from([1, 50]), seed=st.integers(0, 99))
def test_softmax_and_logsumexp_equal_their_twins(level, dtype, n, scale, seed):
    rng = np.random.default_rng(seed)
    scores = (scale * rng.normal(size=(3, n))).astype(dtype)
    targets, bias = rng.integers(n, size=3), rng.normal(size=n).astype(dtype)
    exact = scores.astype(float)
    loss, gradient = Softmax().loss_gradient(scores, targets)
    expected = logsumexp(exact, axis=1) - exact[range(3), targets]
    assert_allclose(loss, expected.sum(), atol=1e-5)
    assert_allclose(gradient, softmax(exact, axis=1) - np.eye(n)[targets], atol=1e-5)
    assert_allclose(
        losses.logsumexp(scores, bias), logsumexp(exact + bias, axis=1), atol=2e-5
    )


@pytest.mark.parametrize("objective", SAMPLED)
def test_gradients_by_finite_differences(rng, objective):
    s, noise_s, log_q, noise_log_q, log_z = draw_inputs(rng, 3, 4)

    def result(x):
        return objective().loss_gradient(
            x[:3], x[6:].reshape(3, 4), log_q, noise_log_q, log_partition=x[3:6]
        )

    x = np.concatenate([s, log_z, noise_s.ravel()])
    _, d_data, d_noise, d_log_z = result(x)
    expected = approx_fprime(x, lambda x: result(x).loss)
    assert_allclose([*d_data, *d_log_z, *d_noise.ravel()], expected, atol=1e-5)


def test_softmax_gradient_by_finite_differences(rng):
    def result(x):
        return Softmax().loss_gradient(x.reshape(2, 5), [4, 0], sample_weight=[2, 0.5])

    x = rng.normal(size=10)
    expected = approx_fprime(x, lambda x: result(x)[0])
    assert_allclose(result(x)[1].ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("objective", SAMPLED)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_non_finite_score_shows_in_the_loss(level, objective, bad):
    noise = np.zeros((1, 20), dtype=np.float32)
    noise[0, 13] = bad
    assert not np.isfinite(objective().loss_gradient([0], noise, 0, 0).loss)


def test_negative_sampling_is_binary_nce_when_kq_is_one(rng):
    s, noise_s, *_ = draw_inputs(rng, 6, 50)
    log_q = -np.log(50)
    binary = BinaryNCE().loss_gradient(s, noise_s, log_q, log_q)
    plain = NegativeSampling().loss_gradient(s, noise_s, log_q, log_q)
    assert binary.loss == pytest.approx(plain.loss)
    assert_allclose(binary.d_noise_scores, plain.d_noise_scores)


def test_binary_gradient_approaches_maximum_likelihood(rng):
    scores = np.log(rng.dirichlet(np.ones(5)))
    _, (exact,) = Softmax().loss_gradient([scores], [2])
    errors = []
    for repeats in (1, 10, 100, 1000):  # Uniform noise, with each draw at its mean.
        draws = np.tile(np.arange(5), repeats)
        result = BinaryNCE().loss_gradient(
            scores[[2]], [scores[draws]], -np.log(5), -np.log(5)
        )
        gradient = np.bincount(draws, result.d_noise_scores[0])
        gradient[2] += result.d_scores[0]
        errors.append(np.abs(gradient - exact).max())
    assert (np.diff(np.log10(errors)) < -0.7).all()
    assert errors[-1] < 1e-3


@pytest.mark.parametrize(
    ("objective", "ratio"), [(RankingNCE, 1 / 3), (BinaryNCE, 3 / 7)]
)
def test_ma_and_collins_example(objective, ratio):
    context, label, draw = np.indices((2, 2, 2)).reshape(3, -1)
    weights = np.array([[1 / 4, 3 / 4], [1 / 2, 1 / 2]])[context, label]

    def loss(x):
        scores = np.array([[x[0], 0], [0, 0]])
        return objective().loss_gradient(
            scores[context, label],
            scores[context, draw][:, None],
            np.log(0.5),
            np.log(0.5),
            log_partition=x[1],
            sample_weight=weights,
        )[0]

    assert np.exp(minimize(loss, [0, 0]).x[0]) == pytest.approx(ratio, abs=1e-4)


def test_softmax_leaves_read_only_scores_alone():
    scores = np.zeros((1, 2))
    scores.flags.writeable = False
    assert_array_equal(
        Softmax().loss_gradient(scores, [0], copy=False)[1], [[-0.5, 0.5]]
    )


@pytest.mark.parametrize("targets", [[2], [-1], [0.0], [0, 0]])
def test_bad_targets_never_reach_the_kernel(targets):
    with pytest.raises(ValueError, match="targets must hold one integer from 0 to 1"):
        Softmax().loss_gradient([[0.0, 0.0]], targets)


@pytest.mark.parametrize("noise", [np.zeros((2, 3)), np.zeros((1, 0)), np.zeros(1)])
def test_mismatched_shapes_are_refused(noise):
    with pytest.raises(ValueError, match="noise_scores"):
        BinaryNCE().loss_gradient([0.0], noise, 0, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("objective", SAMPLED)
def test_merged_draws_equal_the_repeated_ones(level, rng, objective, dtype):
    counts = rng.integers(1, 5, size=19)
    scores, noise = rng.normal(size=3), rng.normal(size=(3, 19)).astype(dtype)
    log_q, loss_gradient = -rng.random(19), objective().loss_gradient
    shared = {"log_partition": 0.3, "sample_weight": [1, 2, 0.5]}
    merged = loss_gradient(scores, noise, -1, log_q, noise_counts=counts, **shared)
    whole = loss_gradient(
        scores, noise.repeat(counts, 1), -1, log_q.repeat(counts), **shared
    )
    sums = np.add.reduceat(whole.d_noise_scores, counts.cumsum() - counts, axis=1)
    for found, expected in zip(
        merged, whole._replace(d_noise_scores=sums), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
