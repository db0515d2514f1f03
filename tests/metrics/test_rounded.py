"""log_likelihood_scorer gives every density of rounded numbers the same measure."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline

from sknce import NCEDensityEstimator
from sknce.energy import AutoregressiveEnergy, ExponentialFamily
from sknce.metrics import log_likelihood_scorer
from sknce.noise import GaussianNoise, SphereNoise

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LAW = stats.nbinom(1, 0.15)
TRAIN, TEST = LAW.rvs((2, 1500, 1), random_state=0)
TEST = TEST[TEST[:, 0] <= TRAIN.max()]
TRUTH = LAW.logpmf(TEST).mean()
ROOT = pre.FunctionTransformer(np.sqrt)


def table_model(**params):
    energy = AutoregressiveEnergy(1, n_units=16, n_blocks=1)
    return NCEDensityEstimator(energy, max_iter=6, random_state=0, **params)


def score(*steps, train=TRAIN, test=TEST):
    return log_likelihood_scorer(make_pipeline(*steps).fit(train), test)


@pytest.mark.parametrize("unit", [1, 250, 0.01 / 3])
@pytest.mark.parametrize("density", [KernelDensity(bandwidth=0.02), table_model()])
def test_a_good_density_of_scaled_counts_scores_the_truth(density, unit):
    found = score(pre.StandardScaler(), density, train=TRAIN * unit, test=TEST * unit)
    assert TRUTH - 0.05 < found + np.log(unit) < TRUTH + 0.01


@pytest.mark.parametrize(
    "steps",
    [
        [GaussianMixture(20, random_state=0)],
        [pre.PowerTransformer(), GaussianMixture(10, random_state=0)],
        [pre.QuantileTransformer(n_quantiles=200), GaussianMixture(10, random_state=0)],
        [pre.PowerTransformer(), table_model()],
        [pre.QuantileTransformer(n_quantiles=200), table_model()],
        [ROOT, table_model()],
        [table_model(column_types="continuous")],
    ],
)
def test_spikes_on_counts_do_not_beat_the_truth(steps):
    pipeline = make_pipeline(*steps).fit(TRAIN)
    assert -np.inf < log_likelihood_scorer(pipeline, TEST) < TRUTH
    assert pipeline.score(TEST) > TRUTH + 0.5


def test_a_bent_step_gives_each_count_the_mass_of_its_span():
    roots = np.sqrt(TRAIN)
    law = stats.norm(roots.mean(), roots.std())
    low, high = (law.cdf(np.sqrt(np.maximum(TEST + x, 0))) for x in (-0.5, 0.5))
    expected = np.log(high - low).mean()
    assert score(ROOT, GaussianNoise()) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("step", ["passthrough", pre.MinMaxScaler(), PCA(whiten=True)])
def test_a_gaussian_scores_the_probability_of_each_step(step, rng):
    X = np.column_stack([rng.poisson(2, 600), rng.normal(size=600).round() / 10])
    X = np.array([(a, b) for a in X[:30, 0] for b in X[:30, 1]])  # Uncorrelated.
    law, half = stats.norm(X.mean(axis=0), X.std(axis=0)), np.array([0.5, 0.05])
    expected = np.log((law.cdf(X + half) - law.cdf(X - half)) / (2 * half))
    found = score(step, GaussianNoise(), train=X, test=X)
    assert found == pytest.approx(expected.sum(axis=1).mean(), abs=0.005)


def test_the_order_of_the_rows_has_no_effect(rng):
    density = GaussianMixture(10, reg_covar=1e-3, random_state=0).fit(TRAIN)
    weights, order = rng.random(len(TEST)), rng.permutation(len(TEST))
    first, second = (
        log_likelihood_scorer(density, TEST[rows], sample_weight=weights[rows])
        for rows in (order, np.argsort(TEST[:, 0]))
    )
    assert first == pytest.approx(second, abs=1e-12)


def test_spans_that_share_a_step_of_the_density_share_its_probability(rng):
    """The ranks of the training rows are steps, far wider than those of the input."""
    train, test = rng.uniform(0, 100, (2, 300, 1)).round(4)
    test = test[(test > train.min()) & (test < train.max()), None]
    step = pre.QuantileTransformer(n_quantiles=300)
    found = score(step, model := table_model(), train=train, test=test)
    assert model.energy_.space_.columns[0].has_steps
    assert -1 < found + np.log(100) < 0


def mixed_table(n, rng):
    net, fee = rng.lognormal(3, 1, (2, n)).round(2)
    start = rng.normal(size=n)
    return pd.DataFrame(
        {
            "heaped": np.where(rng.random(n) < 0.4, 0, rng.gamma(9, 2, n).round(1)),
            "mass": rng.lognormal(size=n) * (rng.random(n) < 0.5),
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(0, 30, n)),
            "flag": rng.random(n) < 0.3,
            "size": pd.Categorical(rng.choice([0.25, 0.5, 0.75], n)),
            "constant": 0.3,
            "net": net,
            "fee": fee,
            "total": net + fee,
            "start": start,
            "double": 2 * start,
            "kind": rng.choice(["u", "v"], n),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(90, size=n), "D"),
            "name": [f"row {i}" for i in range(n)],
        }
    )


@pytest.mark.parametrize(
    "scaler",
    [
        pre.StandardScaler(),
        pre.RobustScaler(),
        pre.FunctionTransformer(lambda X: X / 7),
    ],
)
def test_a_scaler_leaves_the_table_models_score_as_it_was(scaler, rng):
    table = mixed_table(900, rng)
    if isinstance(scaler, pre.FunctionTransformer):
        table = table.astype({"size": float, "flag": float})
    train, test = table[:600], table[600:]
    plain = table_model(noise="gaussian").fit(train)
    assert log_likelihood_scorer(plain, test) == pytest.approx(plain.score(test))
    step = make_column_transformer((scaler, slice(11)), remainder="passthrough")
    step.set_output(transform="pandas")
    found = score(step, table_model(noise="gaussian"), train=train, test=test)
    assert found == pytest.approx(plain.score(test), abs=0.2)


def test_equal_cells_of_an_order_have_no_units(rng):
    start = rng.normal(size=800)
    X = np.c_[start, start + rng.exponential(size=800) * (rng.random(800) < 0.5)]
    plain = table_model().fit(X)
    shrink = pre.FunctionTransformer(lambda X: X / 1024)
    found = score(shrink, table_model(), train=X, test=X)
    assert plain.rules_
    assert found == pytest.approx(plain.score(X), abs=0.05)


@pytest.mark.parametrize("step", [pre.PowerTransformer(), pre.MinMaxScaler(clip=True)])
def test_two_values_keep_their_probabilities_after_any_step(step, rng):
    X = 5.0 * (rng.random((400, 1)) < 0.1)
    expected = table_model().fit(X).score(X)
    assert score(step, table_model(), train=X, test=X) == pytest.approx(
        expected, abs=0.01
    )


def test_a_grid_over_energies_scores_spins_alike(rng):
    X = rng.choice([-1, 1], (600, 2), p=[0.3, 0.7])
    energy = ExponentialFamily(pre.FunctionTransformer())
    family = NCEDensityEstimator(energy, random_state=0)
    assert score(family, train=X, test=X) == pytest.approx(
        score(table_model(), train=X, test=X), abs=0.03
    )


def test_rounded_unit_vectors_stay_on_their_sphere(rng):
    X = pre.normalize(rng.normal(size=(50, 3))).round(9)
    assert score(SphereNoise(), train=X, test=X) == pytest.approx(-np.log(4 * np.pi))


@pytest.mark.parametrize("unit", [1, 40])
@pytest.mark.parametrize(
    ("steps", "slack"),
    [
        ([GaussianMixture(5, random_state=0)], 0.2),
        ([pre.StandardScaler(), GaussianMixture(5, random_state=0)], 0.5),
        ([pre.FunctionTransformer(np.log1p), GaussianMixture(5, random_state=0)], 0.2),
        ([pre.StandardScaler(), table_model()], 0.1),
        ([table_model(point_masses=False)], 2),
    ],
)
def test_a_spike_on_a_point_mass_gains_only_its_probability(steps, slack, unit, rng):
    law = stats.gamma(6, scale=unit)
    train, test = law.rvs((2, 800, 1), rng) * (rng.random((2, 800, 1)) < 0.7)
    truth = np.where(test, np.log(0.7) + law.logpdf(test), np.log(0.3)).mean()
    assert truth - slack < score(*steps, train=train, test=test) < truth + 0.01


def test_a_smooth_density_gives_a_point_mass_the_probability_of_the_usual_gap(rng):
    X = np.exp(rng.normal(size=(300, 2))) * (rng.random((300, 2)) < 0.7)
    model = GaussianMixture().fit(X)
    gaps = [np.median(np.diff(np.unique(x))) for x in X.T]
    expected = model.score(X) + (X == 0).mean(axis=0) @ np.log(gaps)
    assert log_likelihood_scorer(model, X) == pytest.approx(expected, abs=2e-3)
