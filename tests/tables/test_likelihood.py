"""The table model is normalized, learns known answers, and draws what it scores."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknce import NCEDensityEstimator
from sknce.energy import AutoregressiveEnergy
from sknce.noise import BernoulliNoise, GaussianNoise, MixtureNoise
from tests.tables.common import quick, shop, shop_model

NOISES = [MixtureNoise(2, warp=True), "gaussian", "uniform"]


def noise_scores(model, X):
    return model.score_samples(X) - model.log_density_ratio(X)


def every_row():
    """Return rows that cover the sample space of `shop`, and the measure of each."""
    edges = np.sinh(np.linspace(-3, 11, 260)) / 50
    amounts = np.r_[0, (edges[1:] + edges[:-1]) / 2]
    axes = [["new", "regular", "vip"], [False, True], range(-1, 19), amounts]
    rows = pd.DataFrame(itertools.product(*axes), columns=shop(1).columns)
    return rows, np.resize(np.r_[1, np.diff(edges)], len(rows))


def test_a_mixed_model_has_mass_one_and_its_samples_follow_its_scores():
    model, (rows, measure) = shop_model(), every_row()
    masses = np.exp(model.score_samples(rows)) * measure
    assert masses.sum() == pytest.approx(1, abs=3e-3)
    samples = model.sample(20_000, 0)

    def cells(table):
        size = np.digitize(table.amount, [0, 1e-9, 1, 2, 4])
        return [table.kind, table.member, table.visits.clip(0, 4), size]

    expected = pd.Series(masses).groupby(cells(rows)).sum() * len(samples)
    counts = samples.groupby(cells(samples)).size().reindex(expected.index).fillna(0)
    # The grid's cells straddle the bins' edges, which adds a few percent.
    assert (abs(counts - expected) < 4 * np.sqrt(expected + 1) + 0.04 * expected).all()


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("bounds", [None, ([0, -1.5], [np.inf, 1.5])])
def test_the_model_and_its_noise_are_normalized_on_steps_and_bounds(noise, bounds, rng):
    x = stats.truncnorm.rvs(-1.5, 1.5, size=400, random_state=rng)
    X = np.column_stack([rng.poisson(np.exp(x / 2)), np.where(x > 1, 1.25, x)])
    model = quick(noise=noise, bounds=bounds, max_iter=2).fit(X)
    assert model.column_types_ == {0: "integer", 1: "continuous"}
    assert_array_equal(model.point_masses_[1], [1.25])
    edges = (
        np.linspace(-1.5, 1.5, 241) if bounds else np.sinh(np.linspace(-3.5, 3.5, 400))
    )
    axis = np.r_[1.25, (edges[1:] + edges[:-1]) / 2]
    counts = np.arange(0 if bounds else -12, 20)
    rows = np.array(list(itertools.product(counts, axis)))
    measure = np.resize(np.r_[1, np.diff(edges)], len(rows))
    for scores in (model.score_samples(rows), noise_scores(model, rows)):
        assert np.exp(scores) @ measure == pytest.approx(1, abs=0.01)
    # Either column alone is normalized too.
    alone = np.column_stack([counts, np.full(len(counts), np.nan)])
    assert np.exp(model.score_samples(alone)).sum() == pytest.approx(1, abs=1e-3)
    assert model.score_samples([[np.nan, np.nan]]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("noise", NOISES)
def test_the_noise_draws_what_it_scores(noise, rng):
    X = rng.poisson(rng.gamma(3, size=(500, 1)), (500, 2))
    model = quick(noise=noise, bounds=(0, np.inf), max_iter=1).fit(X)
    model.energy_._model.weigh(1 - 1e-9)
    rows = np.array(list(itertools.product(range(7), range(7))))
    expected = np.exp(noise_scores(model, rows))
    for given, chosen in [(None, slice(None)), ({1: 3}, rows[:, 1] == 3)]:
        samples = model.sample(6000, 0, given=given)
        counts = (samples[:, None] == rows[chosen]).all(axis=2).sum(axis=0)
        shares = expected[chosen] / expected[chosen].sum()
        assert stats.chisquare(counts, shares * counts.sum()).pvalue > 1e-3


@pytest.mark.parametrize("noise", NOISES)
def test_on_plain_numbers_the_ratio_is_to_the_fitted_noise(noise, rng):
    X = rng.normal(size=(300, 3)).cumsum(axis=1)
    model = quick(noise=noise, max_iter=1).fit(X)
    rows = np.vstack([X[:20], 30 * X[:5]])
    assert_allclose(noise_scores(model, rows), model.noise_.score_samples(rows))


def test_counts_with_a_bound_have_their_probabilities(rng):
    X = rng.poisson(0.7, (2000, 1))
    model = quick(bounds=(0, np.inf)).fit(X)
    probabilities = np.exp(model.score_samples(np.arange(200)[:, None]))
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    assert_allclose(probabilities[:5], stats.poisson(0.7).pmf(range(5)), atol=0.025)
    between, nearest, outside = model.score_samples([[1.4], [1], [-1]])
    assert (between, outside) == (pytest.approx(nearest + np.log(1e-6)), -np.inf)
    wide = quick(max_iter=1).fit(rng.poisson(40, (300, 1)))
    assert wide.score_samples([[40.4]]) == wide.score_samples([[40]])


@pytest.mark.parametrize(
    "params", [{}, {"bounds": (0, 1)}, {"noise": BernoulliNoise()}]
)
def test_bits_sum_to_one_so_bounds_win_nothing(params, rng):
    model = quick(**params).fit(rng.random((1000, 5)) < 0.3 + np.zeros(5))
    bits = np.array(list(itertools.product([0, 1], repeat=5)))
    for scores in (model.score_samples(bits), noise_scores(model, bits)):
        assert np.exp(scores).sum() == pytest.approx(1, abs=1e-3)


def test_a_column_of_two_integers_leaves_a_little_for_all_others(rng):
    model = quick(max_iter=1).fit(10 * rng.integers(2, size=(20, 1)))
    steps = 10 * np.arange(-200, 200)[:, None]
    probabilities = 10 * np.exp(model.score_samples(steps))
    assert probabilities.sum() == pytest.approx(1, abs=1e-6)
    assert 0 < probabilities[202] < 1e-3
    assert model.score_samples([[4]]) < model.score_samples([[0]]) - 10


def test_zero_amounts_are_drawn_as_zeros_and_none_below(rng):
    X = rng.lognormal(size=(2000, 1)) * (rng.random((2000, 1)) < 0.4)
    model = quick().fit(X)
    samples = model.sample(5000, 0)
    assert np.mean(samples == 0) == pytest.approx(0.6, abs=0.03)
    assert samples.min() == 0
    assert np.exp(model.score_samples([[0]])) == pytest.approx(0.6, abs=0.03)
    assert quick(point_masses=False, max_iter=1).fit(X).point_masses_ == {}


@pytest.mark.parametrize("objective", ["binary", "ranking", "importance"])
@pytest.mark.parametrize("noise", [MixtureNoise(1), "gaussian"])
def test_every_objective_learns_what_a_gaussian_misses(objective, noise, rng):
    a, b = rng.normal(size=(2, 4000))
    X = np.column_stack([a, 1.5 * abs(a) + 0.4 * b])
    model = quick(noise=noise, objective=objective, k=16, max_iter=12).fit(X[:2000])
    entropy = np.log(2 * np.pi * np.e * 0.4)
    assert -entropy - 0.15 < model.score(X[2000:]) < -entropy + 0.05
    assert model.noise_gain_ > 0.6
    assert model.log_partition_ == pytest.approx(model.log_partition_estimate_, abs=0.1)
    assert model.loss_curve_[-1] < model.loss_curve_[0] - 0.3


def test_a_poor_noise_needs_a_large_k(rng):
    a, b = rng.normal(size=(2, 3000))
    X = np.column_stack([a, 1.5 * abs(a) + 0.1 * b])
    few, many = (
        quick(noise=GaussianNoise(scale=8), k=k).fit(X[:1500]).score(X[1500:])
        for k in (1, 32)
    )
    assert many > few + 0.1


def test_both_identities_of_the_energy_hold():
    model, rows = shop_model(), shop(20, 1)
    log_score = -model.energy_.energy(rows)
    assert_allclose(
        model.score_samples(rows), log_score - model.log_partition_estimate_
    )
    own = model.score_samples(rows, self_normalized=True)
    assert_allclose(own, log_score - model.log_partition_)
    assert list(model.noise_.feature_names_in_) == ["member", "visits", "amount"]


def test_scores_do_not_depend_on_order_batch_or_threads(rng):
    rows = shop(700, 1).mask(rng.random((700, 4)) < 0.2)
    model, order = shop_model(), rng.permutation(700)[:300]
    for method in (model.score_samples, model.decision_function):
        assert_allclose(method(rows.iloc[order]), method(rows)[order], rtol=1e-10)
        assert_allclose(method(rows[:1]), method(rows)[:1], rtol=1e-10)
    one, two = (quick(2, max_iter=1, n_jobs=n).fit(rows).score(rows) for n in (1, 2))
    assert one == two


def test_units_change_the_score_by_their_jacobian(rng):
    X = np.column_stack([rng.lognormal(size=400), rng.poisson(2, 400)])
    plain = quick().fit(X).score(X)
    scaled = X * [1e-6, 0.37] + [3, 0.1]
    assert quick().fit(scaled).score(scaled) == pytest.approx(
        plain - np.log(1e-6 * 0.37), abs=0.02
    )


@pytest.mark.parametrize("wild", [999999, 3.4e38])
def test_a_wild_cell_does_not_harm_the_clean_rows(wild, rng):
    X = rng.normal(size=(2000, 2)).cumsum(axis=1)
    dirty = X[:1000].copy()
    dirty[7, 0] = wild
    clean, other = (quick().fit(x).score(X[1000:]) for x in (X[:1000], dirty))
    assert other == pytest.approx(clean, abs=0.05)


def test_rare_levels_and_unseen_levels_share_one_unit_of_mass(rng):
    levels = rng.zipf(1.3, 3000) % 600
    table = pd.DataFrame({"x": levels % 2 + 0.2 * rng.normal(size=3000), "id": levels})
    model = quick(column_types={"id": "categorical"}, max_iter=3).fit(table)
    every = pd.DataFrame({"x": np.nan, "id": np.r_[np.unique(levels), 999]})
    probabilities = np.exp(model.score_samples(every))
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)
    samples = model.sample(3000, 0)
    assert set(samples["id"]) <= set(levels)
    assert samples["id"].nunique() > 300
    assert model.noise_gain_ > 0.2


def test_a_warm_start_goes_on_and_a_frozen_energy_stays():
    table, test = shop(600), shop(600, 1)
    model = quick(max_iter=1, learning_rate=0.003, warm_start=True).fit(table)
    first, energy = model.score(test), model.energy_
    assert model.set_params(max_iter=10).fit(table).score(test) > first + 0.05
    frozen = NCEDensityEstimator(FrozenEstimator(energy)).fit(test)
    assert frozen.score(test) == pytest.approx(first)


@pytest.mark.parametrize(
    "noise", [stats.norm(1, 3), KernelDensity(), GaussianMixture(2), stats.poisson(2)]
)
def test_a_noise_without_conditionals_keeps_the_energy_and_the_space(noise):
    table, test = shop(1000), shop(1000, 1)
    model = NCEDensityEstimator(noise=noise, max_iter=10, random_state=0).fit(table)
    assert type(model.energy_) is AutoregressiveEnergy
    assert model.column_types_ == shop_model().column_types_
    assert model.score(test) == pytest.approx(shop_model().score(test), abs=0.25)
    assert model.noise_.sample(3, random_state=0).shape == (3, 3)
    with pytest.raises(ValueError, match="Cannot continue the fit with noise="):
        model.set_params(noise="gaussian", warm_start=True).fit(table)


def test_a_noise_that_draws_beyond_the_bounds_leaves_the_mass_at_one(rng):
    angles = rng.vonmises(0, 2, (600, 1)) % (2 * np.pi)
    model = quick(noise=stats.vonmises(1.5), bounds=(0, 2 * np.pi)).fit(angles)
    middles = (np.arange(2000)[:, None] + 0.5) * np.pi / 1000
    assert np.exp(model.score_samples(middles)).mean() * 2 * np.pi == pytest.approx(
        1, 1e-3
    )


def test_against_itself_a_network_learns_as_much_from_one_draw_as_from_many():
    one, many = (quick(k=k).fit(shop(800)).score(shop(2000, 1)) for k in (1, 64))
    assert one == pytest.approx(many, abs=0.02)


def test_one_bar_shows_the_fit_and_its_held_out_score(capsys):
    quick(4, verbose=1, n_jobs=2).fit(shop(200))
    (bar,) = capsys.readouterr().err.strip().split("\n")
    assert re.search(r"training: 100%.*held-out -\d", bar.split("\r")[-1])


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [quick(noise="gaussian", max_iter=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Repeats change the batches."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
