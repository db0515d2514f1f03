"""Pairs, the in-batch loss, the critics' gradients and the bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax

from sknce._contrastive import bound, passes, task
from sknce._contrastive.critics import Contrasts, FutureCritic, TowerCritic
from sknce._contrastive.pairs import FuturePairs, Options, Pairs, ResampledPairs
from sknce._contrastive.ratio_critic import RatioCritic
from sknce._tables.scaling import ColumnScaler
from sknce._training import Streams, Workers
from sknce.datasets import make_correlated_gaussians
from tests.core.test_nn import finite_differences, multiplied_out


def unscaled(kind, tables, groups=None, **options):
    pairs = kind(tables, [], options=Options(**options), groups=groups)
    pairs.scaled = tables
    return pairs


def make_task(critic, pairs, k, workers):
    input_dropout = 0 if isinstance(critic, RatioCritic) else 0.1
    run = passes.Training(np.random.default_rng(0), workers, 0.1, input_dropout)
    members = np.arange(len(pairs))
    options = {"k": k, "learn_scale": True, "alpha": 0, "streams": Streams.from_seed(0)}
    return task.ContrastTask(critic, pairs, members, run=run, **options)


@pytest.mark.parametrize("batch_size", [2, 35, 70])
def test_in_batch_loss_equals_its_twin(level, rng, monkeypatch, batch_size):
    monkeypatch.setattr(task, "_SCORES_AT_ONCE", 1)
    queries, keys = rng.normal(size=(2, 3, 70, 5)).astype(np.float32)
    batch = np.arange(70) // batch_size
    scores = queries @ keys.transpose(0, 2, 1)
    log_p = log_softmax(np.where(batch[:, None] == batch, scores, -np.inf), axis=2)
    d_scores = np.exp(log_p) - np.eye(70)
    loss, d_queries, d_keys = task.in_batch_loss(queries, keys, batch_size, Workers())
    assert loss == pytest.approx(-log_p.diagonal(0, 1, 2).sum(), rel=1e-5)
    assert_allclose(d_queries, d_scores @ keys, atol=1e-4)
    assert_allclose(d_keys, d_scores.transpose(0, 2, 1) @ queries, atol=1e-4)


@pytest.mark.parametrize("kind", ["shared", "two", "sparse", "future", "ratio"])
def test_gradient(rng, monkeypatch, kind):
    monkeypatch.setattr(passes, "_MAX_SHARD", 5)
    X, y = rng.normal(size=(2, 9, 2)).astype(np.float32)
    scalers, pairs = [ColumnScaler(X), ColumnScaler(y)], unscaled(Pairs, [X, y])
    if kind == "sparse":
        scalers[0].is_sparse, pairs.scaled[0] = True, sparse.csr_matrix(X)
    if kind == "future":
        pairs = unscaled(FuturePairs, [X], context_size=2, horizon=3)
        critic = FutureCritic(scalers[0], (3, 3), 2, 3, rng)
    elif kind == "ratio":
        critic = RatioCritic(scalers, (3, 2), rng)
    else:
        critic = TowerCritic(scalers[: 1 if kind == "shared" else 2], (3, 3), rng)
    for parameter in critic.parameters:
        parameter.value += rng.normal(0, 0.5, parameter.value.shape)

    def result():
        return make_task(critic, pairs, 2, Workers()).loss_gradient(np.arange(6), rng)

    for parameter in [*critic.parameters, critic.log_scale]:
        expected = finite_differences(lambda: result()[0], parameter.value, 1e-3)
        found = multiplied_out(parameter, result()[2])
        assert_allclose(found, expected, rtol=0.01, atol=0.02)


@pytest.mark.parametrize(("n", "k", "size"), [(300, 255, 256), (300, 6, 7), (9, 99, 9)])
def test_every_batch_has_k_negatives_and_every_pair_is_used(rng, n, k, size):
    X = rng.normal(size=(n, 1))
    critic = TowerCritic([ColumnScaler(X)], (2,), rng)
    steps = list(make_task(critic, unscaled(Pairs, [X, X]), k, Workers()).batches())
    batches = np.reshape(steps, (-1, size))
    assert {len(set(batch)) for batch in batches} == {size}
    assert_array_equal(np.unique(batches), np.arange(n))


def test_future_pairs_stay_inside_their_sequence(rng):
    groups = list("ababababcb")
    options = {"context_size": 2, "horizon": 2, "skip_short": True}
    pairs = unscaled(FuturePairs, [np.arange(10)], groups, **options)
    past, future = pairs.take(np.arange(len(pairs)), rng)
    assert past.reshape(-1, 2).tolist() == [[0, 0], [0, 2], [1, 1], [1, 3], [3, 5]]
    assert future.reshape(2, -1).T.tolist() == [[2, 4], [4, 6], [3, 5], [5, 7], [7, 9]]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_resampling_takes_cells_from_the_same_column(rng, container):
    X = np.arange(4000.0).reshape(400, 10)
    pairs = unscaled(ResampledPairs, [container(X.copy())], corruption=0.3)
    views = pairs.take(np.arange(400), rng)
    first, second = (sparse.csr_matrix(view).toarray() for view in views)
    assert_array_equal(first % 10, X % 10)
    assert (first != X).mean() == pytest.approx(0.3, abs=0.03)
    assert (first == second).mean() == pytest.approx(0.7**2, abs=0.03)


class ExactCritic:
    """The log density ratio of correlated Gaussians, up to a term in x."""

    def __init__(self, information):
        self.unshared = np.exp(-2 * information / 20)

    def contrast(self, X, y, run):
        shared = 1 - self.unshared
        queries = np.c_[X * shared**0.5, np.ones(len(X))] / self.unshared
        keys = np.c_[y, -shared * (y**2).sum(axis=1) / 2]
        return Contrasts(queries[None], keys[None], None)


@pytest.mark.parametrize(("truth", "known"), [(2, 1.89), (4, 3.34), (6, 4.21)])
def test_bound_of_the_exact_critic(rng, monkeypatch, truth, known):
    monkeypatch.setattr(bound, "_SCORES_AT_ONCE", 128 * 100)
    sides = make_correlated_gaussians(20_000, information=truth, random_state=0)
    order = np.arange(20_000)
    parts = bound.margins(ExactCritic(truth), unscaled(Pairs, sides), order, 128, rng)
    block = np.concatenate(list(parts), axis=1)
    assert block.shape == (1, 20_000, 128)
    assert bound.bound_terms(block, 1.0).mean() == pytest.approx(known, abs=0.04)
    assert bound.best_scale(block[:, :2000], 3.0) == pytest.approx(1, abs=0.1)
