"""Default fits of parametric models, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import gammaln
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import PolynomialFeatures

from sknce import NCEDensityEstimator
from sknce.energy import CustomEnergy, ExponentialFamily, GaussianEnergy
from sknce.noise import BernoulliNoise
from tests.density.common import family, ising_chain, parametric

pytestmark = pytest.mark.filterwarnings("error")

POSITIVE = (0, np.inf)
POISSON = CustomEnergy(lambda t, X: gammaln(X[:, 0] + 1) - t[0] * X[:, 0], [0.0])


def gamma_statistics(X):
    return np.hstack([X, np.log(X)])


def products(X):
    return X[:, 1:] * X[:, :-1]


def test_two_spins_are_levels():
    X = np.repeat([[1, 1], [-1, -1], [1, -1], [-1, 1]], [35, 35, 15, 15], axis=0)
    model = family(products).fit(X)
    assert model.energy_.coef_[0] == pytest.approx(np.arctanh(0.4), abs=1e-4)
    assert model.column_types_ == {0: "categorical", 1: "categorical"}


@pytest.mark.parametrize(
    ("values", "params", "kind", "low"),
    [
        ([0, 1], {}, "categorical", -np.inf),
        ([False, True], {}, "categorical", -np.inf),
        ([0, 1, 2], {}, "integer", 0),
        ([3, 4, 7], {}, "integer", 1),
        ([-1, 0, 1], {}, "integer", -np.inf),
        ([3, 4, 7], {"bounds": POSITIVE}, "integer", 0),
        ([0, 1, 2.5], {}, "continuous", -np.inf),
        ([0, 1, 2], {"column_types": "continuous"}, "continuous", -np.inf),
    ],
)
def test_what_whole_numbers_are_taken_for(values, params, kind, low):
    energy = CustomEnergy(lambda t, X: (X[:, 0] - t[0]) ** 2, [0.0])
    model = NCEDensityEstimator(energy, random_state=0, **params)
    (column,) = model.fit(np.tile(values, 50)[:, None]).energy_.space_.columns
    assert (column.type, column.bounds[0]) == (kind, low)


def test_a_spin_that_never_changes_is_still_a_spin(rng):
    X = np.column_stack([rng.choice([-1, 1], 99), np.ones(99)])
    model = family(products).fit(X)
    assert model.energy_.coef_[0] == pytest.approx(np.arctanh(X[:, 0].mean()), abs=1e-4)
    assert np.isfinite(model.score([[1, -1]]))


@pytest.mark.parametrize("dtype", [bool, int])
def test_a_column_of_zeros_is_all_but_sure_to_stay_zero(dtype):
    X = np.zeros((50, 1), dtype=dtype)
    model = family(lambda X: X).fit(X)
    assert model.score(X) == pytest.approx(0, abs=1e-3)
    assert model.standard_errors_["coef"][0] == np.inf


def test_undeclared_text_gets_the_declaration_that_it_needs():
    with pytest.raises(ValueError, match=r"column_types=\{'a': 'categorical'\}"):
        family(lambda X: X == "x").fit(pd.DataFrame({"a": list("xyzxx")}))


def test_the_gaussian_and_a_frozen_energy_of_reals_stay_continuous(rng):
    counts = rng.poisson(3, (99, 1))
    assert parametric("gaussian").fit(counts).energy_.space_.is_all_reals
    fitted = parametric(ExponentialFamily(PolynomialFeatures(2))).fit(counts + 0.5)
    assert parametric(FrozenEstimator(fitted.energy_)).fit(counts).energy_.space_.is_box


@pytest.mark.parametrize(("noise", "slack"), [("auto", 1e-4), ("gaussian", 2.5)])
def test_a_cluster_of_far_rows_counts(noise, slack, rng):
    X = np.append(rng.normal(10, 1, 920), rng.choice([150.5, 170.5, 190.5], 80))
    model = parametric("gaussian", noise=noise).fit(X[:, None])
    assert model.energy_.mean_[0] == pytest.approx(X.mean(), abs=slack)


@pytest.mark.parametrize("wild", [999999, -3.4e38])
@pytest.mark.parametrize(
    ("energy", "noise", "slack"),
    [
        ("gaussian", "auto", 1e-6),
        ("gaussian", "gaussian", 0.02),
        (ExponentialFamily(PolynomialFeatures(2)), "auto", 1e-4),
    ],
)
def test_a_wild_cell_counts_as_the_likelihood_counts_it(
    energy, noise, slack, wild, rng
):
    X = rng.normal(size=(300, 2 if energy == "gaussian" else 1))
    X[0, 0] = wild
    mean, scale = X.mean(axis=0), X.std(axis=0)
    closed = stats.multivariate_normal(cov=np.corrcoef(X.T)).logpdf((X - mean) / scale)
    score = parametric(energy, noise=noise).fit(X).score(X)
    assert score == pytest.approx(closed.mean() - np.log(scale).sum(), abs=slack)


@pytest.mark.parametrize("energy", [GaussianEnergy(), GaussianEnergy(0.01)])
@pytest.mark.parametrize("noise", ["gaussian", "auto"])
def test_a_truncated_gaussian_keeps_a_positive_definite_precision(energy, noise):
    rng = np.random.default_rng(0)  # Without a limit, its likeliest fit is indefinite.
    X = np.column_stack([abs(rng.laplace(size=800)), rng.gamma(2, size=800)])
    model = parametric(energy, noise=noise, bounds=POSITIVE).fit(X)
    assert 0 < np.linalg.eigvalsh(model.energy_.precision_)[0] < 0.02
    truth = stats.expon.logpdf(X[:, 0]) + stats.gamma(2).logpdf(X[:, 1])
    assert model.score(X) == pytest.approx(truth.mean(), abs=0.05)


def test_a_finite_range_allows_any_precision(rng):
    model = parametric("gaussian", noise="auto", bounds=(0, 1))
    assert model.fit(rng.beta(0.5, 0.5, (500, 1))).energy_.precision_[0, 0] < -5


def test_more_parameters_than_draws_give_a_sound_gaussian(rng):
    train, test = rng.normal(size=(2, 300, 80))
    with pytest.warns(UserWarning, match="learned log Z|are left out"):
        model = parametric("gaussian").fit(train)
    assert model.score(test) > model.noise_.score(test) - 3


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_cubic_energy_gives_no_answers(mirrored, rng):
    X = rng.normal(size=(300, 1))
    X = np.vstack([X, -X]) if mirrored else X
    model = NCEDensityEstimator(
        ExponentialFamily(PolynomialFeatures(3)), random_state=0
    )
    with pytest.warns(UserWarning, match="cannot be normalized"):
        model.fit(X)
    for verb in (model.predict, model.decision_function, lambda _: model.sample()):
        with pytest.raises(ValueError, match="cannot be normalized"):
            verb(X)


@pytest.mark.parametrize("n_columns", [1, 2])
def test_a_family_stops_at_the_edge_of_what_can_be_normalized(n_columns, rng):
    # The tail is heavier than exponential, so the square's best coefficient is 0.
    X = rng.weibull(0.85, (600, n_columns))
    model = family(lambda X: np.hstack([X, X**2]), bounds=POSITIVE).fit(X)
    best = stats.expon(scale=X.mean(axis=0)).logpdf(X).sum(axis=1).mean()
    assert best - 0.002 < model.score(X) < best + 1e-5


def test_counts_that_vary_more_than_geometric_ones_get_the_geometric_fit(rng):
    X = rng.negative_binomial(0.6, 0.2, (600, 1))
    model = family(lambda X: np.hstack([X, -gammaln(X + 1)])).fit(X)
    best = stats.nbinom(1, 1 / (1 + X.mean())).logpmf(X).mean()
    assert model.score(X) == pytest.approx(best, abs=0.003)


@pytest.mark.parametrize(("shape", "n_columns"), [(3, 1), (0.2, 1), (3, 3)])
def test_the_aic_of_a_gamma_model_is_exact(shape, n_columns, rng):
    X = rng.gamma(shape, size=(5000 // n_columns, n_columns))
    best = sum(stats.gamma.logpdf(x, *stats.gamma.fit(x, floc=0)).sum() for x in X.T)
    model = family(gamma_statistics, bounds=POSITIVE).fit(X)
    assert model.aic(X) == pytest.approx(4 * n_columns - 2 * best, abs=0.05)
    assert model.log_partition_se_ == 0


def test_a_criterion_draws_until_its_error_is_under_one_or_raises(rng):
    X = rng.gamma(3, size=(300, 4))
    model = family(gamma_statistics, bounds=POSITIVE, partition_tol=0.05).fit(X)
    rate, power = np.split(model.energy_.coef_, 2)
    exact = 16 - 2 * stats.gamma(power + 1, scale=-1 / rate).logpdf(X).sum()
    assert 2 * len(X) * model.log_partition_se_ > 5
    assert model.aic(X) == pytest.approx(exact, abs=3.5)
    with pytest.raises(ValueError, match=r"Monte Carlo error.*max_partition_samples"):
        model.bic(X, sample_weight=1000)


@pytest.mark.parametrize("seed", range(3))
def test_one_bit_has_its_closed_form_for_every_seed(seed):
    model = family(lambda X: X).set_params(random_state=seed)
    row = model.fit(np.arange(150)[:, None] < 45).summary()["coef[0]"]
    assert row.estimate == pytest.approx(np.log(0.3 / 0.7), abs=1e-4)
    assert row.standard_error == pytest.approx((150 * 0.21) ** -0.5, rel=1e-3)
    assert row.z == pytest.approx(row.estimate / row.standard_error)
    assert row.p_value == pytest.approx(stats.chi2(1).sf(row.z**2))


def test_the_coefficient_of_an_unseen_level_has_an_infinite_error(rng):
    model = family(lambda X: X == [1, 2], column_types="integer", bounds=(0, 2))
    summary = model.fit(rng.integers(2, size=(200, 1))).summary()
    assert_array_equal(np.isinf(summary.standard_error), [False, True, False])
    assert summary.p_value[1] == 1


@pytest.mark.parametrize(
    ("model", "n_columns", "high"),
    [
        (NCEDensityEstimator(POISSON, random_state=0), 1, 9),
        (family(lambda X: X), 1, 2),
        (NCEDensityEstimator("gaussian", random_state=0), 2, 5),
        (family(products, noise=BernoulliNoise()), 3, 2),
    ],
)
def test_counts_as_weights_give_the_fit_of_the_repeated_rows(
    model, n_columns, high, rng
):
    cells = rng.binomial(high - 1, 0.3, (1000, n_columns))
    rows, counts = np.unique(cells, axis=0, return_counts=True)
    X = np.repeat(rows, counts, axis=0)
    repeated, criteria = model.fit(X).summary(), [model.aic(X), model.bic(X)]
    weighted = model.fit(rows, sample_weight=counts).summary()
    assert_allclose(weighted.estimate, repeated.estimate, atol=1e-4)
    assert_allclose(weighted.standard_error, repeated.standard_error, rtol=1e-3)
    found = [each(rows, sample_weight=counts) for each in (model.aic, model.bic)]
    assert_allclose(found, criteria, atol=1e-3)


def test_novelty_holds_out_a_share_of_each_count_and_not_whole_values(rng):
    X = rng.poisson(40, (5000, 1))
    rows, counts = np.unique(X, axis=0, return_counts=True)
    model = NCEDensityEstimator(
        POISSON, contamination=0.1, novelty=True, random_state=0
    )
    row = model.fit(rows, sample_weight=counts).summary()["theta[0]"]
    assert row.standard_error == pytest.approx((4000 * 40) ** -0.5, rel=0.05)
    assert row.estimate == pytest.approx(np.log(X.mean()), abs=0.004)
    assert (model.predict(X) == -1).mean() == pytest.approx(0.1, abs=0.03)


def test_counts_as_weights_get_their_draws_where_z_cannot_be_summed(rng):
    X = ising_chain(100, 20, 0.5, rng)
    model = family(products, partition_tol=0.05).fit(X, sample_weight=30)
    agreement = products(X).mean(axis=0)
    errors = (3000 * (1 - agreement**2)) ** -0.5
    assert_allclose(model.standard_errors_["coef"], errors, rtol=0.15)


def test_the_cache_of_the_noise_holds_no_training_cell(tmp_path, rng):
    frame = pd.DataFrame(rng.uniform(1000, 9000, (40, 2)).round(2), columns=["a", "b"])
    parametric("gaussian", memory=str(tmp_path)).fit(frame)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert "metadata.json" in [path.name for path in files]
    stored = b"".join(path.read_bytes() for path in files)
    for cell in frame.to_numpy().ravel():
        assert str(cell).encode() not in stored
        assert cell.tobytes() not in stored
