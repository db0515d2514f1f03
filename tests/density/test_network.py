import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

from sknce._tables.box import Box
from sknce._tables.grids import integer_step
from sknce._tables.inference import strict_space
from sknce._tables.reading import RawTable
from sknce._training import Streams, Workers
from sknce.datasets import make_ising
from sknce.energy import MLPEnergy
from sknce.energy.dequantize import dequantize
from sknce.energy.mlp.training import _TiltTask
from sknce.energy.problem import Plan, Problem
from sknce.noise import BernoulliNoise, GaussianNoise, MixtureNoise
from tests.density.common import grid, small

MOONS, _ = make_moons(3000, noise=0.12, random_state=0)
TRAIN, TEST = MOONS[:1000], MOONS[1000:]
QUICK = {"noise": "gaussian", "learning_rate": 0.02, "batch_size": 100}


@pytest.fixture(scope="module")
def model():
    return small(**QUICK).fit(TRAIN)


def test_the_network_learns_what_the_noise_misses(model):
    assert model.score(TEST) > model.noise_.score(TEST) + 0.5
    assert len(model.validation_scores_) == len(model.loss_curve_) == model.n_iter_


def test_the_density_integrates_to_one_and_draws_follow_it(model):
    points, area = grid(-3, 4, 140)
    mass = np.exp(model.score_samples(points)) * area
    assert mass.sum() == pytest.approx(1, abs=0.02)
    learned = model.score_samples(points, self_normalized=True)
    assert np.exp(learned).sum() * area == pytest.approx(1, abs=0.05)
    draws = model.sample(5000, random_state=0)
    for corner in ([0, 0.5], [1, 0], [1.5, 1]):
        share = (draws < corner).all(axis=1).mean()
        assert share == pytest.approx(mass[(points < corner).all(1)].sum(), abs=0.02)


def test_the_scores_fit_together(model):
    scores = model.score_samples(TEST)
    learned = model.score_samples(TEST, self_normalized=True)
    assert_array_equal(learned, -model.energy_.energy(TEST) - model.log_partition_)
    ratios = scores - model.noise_.score_samples(TEST)
    assert_allclose(model.log_density_ratio(TEST), ratios, atol=1e-12)
    assert_allclose(model.decision_function(TEST), scores - model.offset_)
    assert (model.predict(TRAIN) == -1).sum() == 100
    assert_allclose(model.score_samples(TEST[7:8]), scores[7], rtol=1e-12)
    assert model.score(TEST[::-1]) == pytest.approx(scores.mean(), rel=1e-12)


@pytest.mark.parametrize("objective", ["binary", "ranking", "importance"])
def test_the_networks_gradient(objective, rng):
    X, weights = TRAIN[:20], rng.random(20)
    noise, energy = GaussianNoise().fit(X), MLPEnergy((5,))
    energy._initialize(X, weights, noise, rng)
    energy.network_.weights[-1].value += 1
    space = strict_space(RawTable.of(X), ["continuous"] * 2, (-0.8, 1.8))
    plan = Plan.of(small(k=3, objective=objective))
    streams = Streams.from_seed(0)
    problem = Problem(X, weights, np.arange(20), space, plan, streams, Workers())
    problem = problem.using(noise=noise)
    task = _TiltTask(energy, problem, np.arange(20), 0.3, 20, 0.0)
    batch = next(task.batches())
    assert not task.inside.all()
    for parameter, gradient in task.loss_gradient(batch, rng)[2]:
        move = 0.01 * rng.normal(size=gradient.shape).astype(np.float32)
        parameter.value += move
        up = task.loss_gradient(batch, rng)[0]
        parameter.value -= 2 * move
        down = task.loss_gradient(batch, rng)[0]
        parameter.value += move
        assert (up - down) / 2 == pytest.approx(
            (gradient * move).sum(), rel=0.01, abs=1e-4
        )


def test_ranking_trains_the_network_too():
    model = small(objective="ranking", **QUICK).fit(TRAIN)
    assert model.score(TEST) > model.noise_.score(TEST) + 0.5
    assert model.log_partition_ == model.log_partition_estimate_


def test_few_rows_are_no_worse_than_the_noise():
    model = small().fit(TRAIN[:200])
    assert model.score(TEST) > model.noise_.score(TEST) - 0.03
    far = np.finfo(float).max
    assert np.isfinite(model.score_samples([[far, -far], [1e30, 0]])).all()


def test_a_noise_that_overfits_does_not_mislead_the_network(rng):
    X = rng.normal(size=(550, 5)) @ rng.normal(size=(5, 60))
    X += 0.3 * rng.normal(size=X.shape)
    model = small(noise="mixture", learning_rate=0.02).fit(X[:50])
    assert model.score(X[50:]) > model.noise_.score(X[50:]) - 0.03


def test_units_only_shift_the_log_density():
    params = {"noise": MixtureNoise(2, warp=True), "max_iter": 3}
    one, thousand = (
        small(early_stopping=False, **params).fit(factor * TRAIN[:300])
        for factor in (1, 1000)
    )
    shifted = one.score_samples(TEST) - 2 * np.log(1000)
    assert_allclose(thousand.score_samples(1000 * TEST), shifted, atol=1e-4)


def test_single_precision_far_from_zero_matches_double():
    X = (TRAIN[:200] + 1e4).astype(np.float32)
    single, double = (
        small(noise=MixtureNoise(2), max_iter=2, early_stopping=False)
        .fit(each)
        .score_samples(each)
        for each in (X, X.astype(np.float64))
    )
    assert_array_equal(single, double)


@pytest.mark.filterwarnings("ignore:The held-out score")
def test_untidy_columns_are_ordinary_input(rng):
    a, b = rng.normal(size=(2, 800))
    skewed, cauchy = rng.lognormal(0, 2, 800), rng.standard_cauchy(800)
    counts = rng.poisson(3, 800)
    X = np.column_stack([a, b, a + b, skewed, skewed, cauchy, counts, 0 * a + 7])
    model = small(noise=MixtureNoise(warp=True, max_components=2), max_iter=3)
    model.fit(X[:400])
    free = (
        stats.norm.logpdf([a, b]).sum(axis=0)
        + stats.lognorm(2).logpdf(skewed)
        + stats.cauchy.logpdf(cauchy)
        + stats.poisson(3).logpmf(counts)
    )
    # Each of the two dependent columns is known to about a hundredth of its spread.
    assert model.score(X[400:]) > free[400:].mean() + 7
    assert abs(model.log_partition_ - model.log_partition_estimate_) < 0.05


def test_integers_get_a_density_without_spikes(rng):
    X = rng.poisson(3, (1000, 1))
    values = np.arange(1, 6)[:, None]
    model = small(noise=MixtureNoise(6), max_iter=2, early_stopping=False)
    scores = model.fit(X).score_samples(values)
    assert_allclose(scores, stats.poisson(3).logpmf(values[:, 0]), atol=0.25)
    assert (
        model.set_params(column_types="continuous").fit(X).score(values)
        > scores.mean() + 1
    )


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([0, 2, 5], 1),
        ([10, 30, 40], 10),
        ([7.5], 1),
        ([-0.3, 0.4, 1.8], 0.7),
        ([0.1, 0.2, 0.35], 0.05),
        ([0.1, 0.2, 0.357], 0),
        (np.arange(100) / 7, 0),
    ],
)
def test_which_columns_are_jittered(values, step, rng):
    column = np.tile(np.array(values, dtype=float), 50)
    assert integer_step(np.unique(column), len(column)) == pytest.approx(step)
    box = Box.from_bounds((column.min(), np.inf), 1)
    jittered = dequantize(column[:, None], np.ones(1, bool), box, rng)[:, 0]
    assert jittered.min() >= column.min()
    assert abs(jittered - column).max() == pytest.approx(step / 2, rel=0.1)


def test_no_density_is_lost_at_the_edges(rng):
    model = small(bounds=(0, 1)).fit(rng.random((2000, 2)))
    along = np.linspace(0, 1, 21)
    for edge in (0, 1):
        points = np.column_stack([along, np.full(21, edge)])
        assert model.score(points) == pytest.approx(0, abs=0.25)
    points, area = grid(0, 1, 40)
    assert np.exp(model.score_samples(points)).sum() * area == pytest.approx(
        1, abs=0.02
    )
    assert model.score_samples([[0.5, 1.001]]) == -np.inf
    assert model.log_density_ratio([[0.5, 1.001]]) == -np.inf
    assert model.predict([[0.5, 1.001]]) == -1
    assert Box.from_bounds((0, 1), 2).contains(model.sample(500, 0)).all()


def test_a_network_over_binary_vectors():
    X = make_ising(2000, 5, strength=2, random_state=1).data
    model = small(noise=BernoulliNoise(0.5), learning_rate=0.02, batch_size=100)
    model.set_params(early_stopping=False, max_iter=15).fit(X)
    states, counts = np.unique(X, axis=0, return_counts=True)
    assert_allclose(np.exp(model.score_samples(states)), counts / 2000, atol=0.03)


def test_weights_shape_the_network():
    weights = np.where(TRAIN[:, 0] > 0.5, 1.0, 0.02)
    model = small(**QUICK | {"noise": stats.norm(0.5, 1)})
    draws = model.fit(TRAIN, sample_weight=weights).sample(500, 0)
    assert (draws[:, 0] > 0.4).mean() > 0.85


def test_a_row_of_weight_zero_is_left_out():
    model = small(noise="gaussian", max_iter=2, early_stopping=False)
    scores = model.fit(TRAIN[:100]).score_samples(TEST)
    model.fit(TRAIN[:150], sample_weight=5 * (np.arange(150) < 100))
    assert_array_equal(model.score_samples(TEST), scores)


def test_warm_start_keeps_the_noise_and_improves_a_copy_of_the_network():
    model = small(max_iter=3, early_stopping=False, warm_start=True, **QUICK).fit(TRAIN)
    energy, score = model.energy_, model.score(TEST)
    energies = energy.energy(TEST)
    assert model.fit(TRAIN).score(TEST) > score + 0.05
    assert model.noise_ is energy.noise_
    assert_array_equal(energy.energy(TEST), energies)


def test_threads_give_a_repeatable_fit():
    model = small(
        noise=MixtureNoise(2), max_iter=2, early_stopping=False, batch_size=256
    )
    serial = model.fit(TRAIN).score(TEST)
    first, second = (model.set_params(n_jobs=2).fit(TRAIN).score(TEST) for _ in "12")
    assert first == second == pytest.approx(serial, abs=0.02)


def test_a_search_prefers_the_better_noise_and_survives_divergence():
    frame = pd.DataFrame(TRAIN[:400], columns=["u", "v"])
    candidates = [{"noise": ["gaussian", MixtureNoise(8)]}, {"learning_rate": [1e6]}]
    base = small(noise="gaussian", max_iter=2, early_stopping=False)
    with pytest.warns(Warning, match="learning_rate|non-finite"):
        search = GridSearchCV(base, candidates, cv=2).fit(frame)
    assert search.best_index_ == 1
    assert np.isnan(search.cv_results_["mean_test_score"][2])
    with pytest.raises(ValueError, match="same order"):
        search.score(frame[["v", "u"]])


@pytest.mark.filterwarnings("ignore")
def test_a_narrow_noise_cannot_win(rng):
    X = rng.normal(size=(2000, 4))
    model = small(noise=GaussianNoise(0.5), max_iter=10, learning_rate=0.02)
    score = model.set_params(early_stopping=False).fit(X[:500]).score(X[500:])
    truth = stats.norm.logpdf(X[500:]).sum(axis=1).mean()
    assert model.noise_.score(X[500:]) + 0.2 < score < truth


def test_too_few_effective_draws_make_the_score_nan(model, monkeypatch):
    monkeypatch.setattr(model, "effective_sample_size_", 99.0)
    with pytest.warns(UserWarning, match="effective sample size of 99.0"):
        assert np.isnan(model.score(TEST))


def test_a_warm_start_reports_a_new_noise_that_it_cannot_use():
    model = small(noise="gaussian", max_iter=1, early_stopping=False, warm_start=True)
    noise = model.fit(TRAIN[:100]).noise_
    with pytest.raises(ValueError, match=r"Cannot continue .* noise=.uniform"):
        model.set_params(noise="uniform").fit(TRAIN[:100])
    assert model.noise_ is noise
