import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from sknce._tables.inference import strict_space
from sknce._tables.reading import RawTable
from sknce.datasets import make_ica, make_ising
from sknce.energy import CustomEnergy, ExponentialFamily, GaussianEnergy, ICAEnergy
from sknce.energy.monte_carlo import grid
from sknce.energy.parametric.model import Training
from sknce.noise import BernoulliNoise, GaussianNoise, SphereNoise
from tests.density.common import finite_differences, parametric

COVARIANCE = np.array([[4.0, 60.0], [60.0, 2500.0]])
NORMAL = stats.multivariate_normal([10.0, -300.0], COVARIANCE)
PAIRS = PolynomialFeatures(2, interaction_only=True, include_bias=False)


def quadratic(theta, X):
    return theta[0] * X[:, 0] ** 2 / 2


def quadratic_gradient(theta, X):
    return X**2 / 2


def test_gaussian_energy_learns_log_z_in_the_inputs_units():
    X = NORMAL.rvs(20_000, random_state=0)
    model = parametric("gaussian").fit(X)
    energy, errors = model.energy_, model.standard_errors_
    truth = np.log(2 * np.pi) + np.linalg.slogdet(COVARIANCE)[1] / 2
    assert model.log_partition_ == pytest.approx(truth, abs=0.03)
    assert (
        abs(energy.precision_ - np.linalg.inv(COVARIANCE)) < 4 * errors["precision"]
    ).all()
    # With the noise equal to the data, NCE has 1 + 1 / k times the least variance.
    assert_allclose(errors["mean"] ** 2, 1.25 * np.diag(COVARIANCE) / len(X), rtol=0.1)

    fitted = stats.multivariate_normal(energy.mean_, np.linalg.inv(energy.precision_))
    assert_allclose(model.score_samples(X[:9]), fitted.logpdf(X[:9]))
    assert (model.log_partition_se_, model.effective_sample_size_) == (0, np.inf)
    assert_allclose(np.cov(model.sample(20_000, 0).T), COVARIANCE, rtol=0.08)


@pytest.mark.parametrize("objective", ["ranking", "importance"])
def test_other_objectives_take_the_estimate_of_log_z(objective):
    X = NORMAL.rvs(3000, random_state=0)
    model = parametric("gaussian", objective=objective, k=16).fit(X)
    assert_allclose(model.energy_.precision_, np.linalg.inv(COVARIANCE), rtol=0.15)
    assert model.log_partition_ == model.log_partition_estimate_
    assert not hasattr(model, "standard_errors_")


@pytest.mark.parametrize(("k", "variances"), [(1, (3.004, 1.261)), (5, (2.222, 0.662))])
def test_standard_errors_have_the_asymptotic_values(k, variances, rng):
    energy = CustomEnergy(quadratic, [2.0], quadratic_gradient)
    model = parametric(energy, noise=stats.norm(0, 2**0.5), k=k)
    errors = model.fit(rng.normal(size=(20_000, 1))).standard_errors_
    found = 20_000 * np.array([errors["coef"][0], errors["log_partition"]]) ** 2
    assert_allclose(found, variances, rtol=0.1)


def test_intervals_of_a_weighted_fit_cover_the_truth(rng):
    z = []
    for seed in range(100):
        values = rng.normal(size=400).round(2)
        values, counts = np.unique(values, return_counts=True)
        model = parametric("gaussian", k=2, random_state=seed)
        model.fit(values[:, None], sample_weight=counts)
        errors = model.standard_errors_
        z.append((model.energy_.precision_[0, 0] - 1) / errors["precision"][0, 0])
        z.append(
            (model.log_partition_ - np.log(2 * np.pi) / 2) / errors["log_partition"]
        )
    assert 0.89 <= np.mean(np.abs(z) < 1.96) <= 0.99


def test_a_truncated_graphical_model():
    precision = np.array([[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 1]])
    X = stats.multivariate_normal([0.5] * 3, np.linalg.inv(precision)).rvs(40_000, 0)
    inside = (X > 0).all(axis=1)
    X = X[inside]
    model = parametric("gaussian", bounds=(0, np.inf)).fit(X)
    errors = model.standard_errors_
    assert (abs(model.energy_.precision_ - precision) < 4 * errors["precision"]).all()
    log_mass = 1.5 * np.log(2 * np.pi) - np.linalg.slogdet(precision)[1] / 2
    truth = log_mass + np.log(inside.mean())
    assert abs(model.log_partition_ - truth) < 4 * errors["log_partition"]
    assert model.log_partition_estimate_ == pytest.approx(
        model.log_partition_, abs=0.03
    )
    assert_allclose(model.sample(5000, 0).mean(axis=0), X.mean(axis=0), atol=0.04)

    sparse = parametric(GaussianEnergy(l1=0.03), bounds=(0, np.inf)).fit(X)
    assert_array_equal(sparse.energy_.precision_ != 0, precision != 0)
    assert not hasattr(sparse, "standard_errors_")


def test_ica_recovers_the_unmixing_matrix():
    truth = make_ica(16_000, random_state=0)
    model = parametric("ica", k=1).fit(truth.data * 10 + 5)
    match = 10 * model.energy_.components_ @ truth.components.T
    assert ((match - match.round()) ** 2).sum() < 2 * 10**-2.6
    assert_array_equal(abs(match.round()).sum(axis=0), 1)
    assert_allclose(model.energy_.mean_, 5, atol=0.3)
    log_partition = truth.log_partition + 4 * np.log(10)
    assert model.log_partition_ == pytest.approx(log_partition, abs=0.1)
    assert model.log_partition_estimate_ == pytest.approx(
        model.log_partition_, abs=0.03
    )
    sources = (model.sample(5000, 0) - 5) @ truth.components.T / 10
    assert stats.kstest(sources[:, 0], stats.laplace(0, 0.5**0.5).cdf).statistic < 0.03


def test_an_ising_model_against_enumeration(monkeypatch):
    truth = make_ising(4000, 10, random_state=0)
    model = parametric(ExponentialFamily(PAIRS), noise=BernoulliNoise()).fit(truth.data)
    errors = model.standard_errors_
    assert abs(model.log_partition_ - truth.log_partition) < 4 * errors["log_partition"]
    assert (abs(model.energy_.coef_ - truth.coef) < 4 * errors["coef"]).all()
    states = np.indices((2,) * 10).reshape(10, -1).T
    assert logsumexp(model.score_samples(states)) == pytest.approx(0, abs=1e-9)
    exact, means = model.log_partition_estimate_, truth.data.mean(axis=0)
    assert_allclose(model.sample(4000, 0).mean(axis=0), means, atol=0.04)

    monkeypatch.setattr(grid, "MAX_NODES", 0)
    model.fit(truth.data)
    assert 0 < abs(model.log_partition_estimate_ - exact) < 4 * model.log_partition_se_
    assert_allclose(model.sample(2000, 0, n_steps=10).mean(axis=0), means, atol=0.05)


@pytest.mark.parametrize("kappa", [4.0, 60.0])
def test_a_von_mises_fisher_model_against_its_closed_form(kappa):
    def log_partition(kappa):
        return np.log(4 * np.pi * np.sinh(kappa) / kappa)

    X = stats.vonmises_fisher([0.6, 0.0, 0.8], kappa).rvs(3000, random_state=0)
    model = parametric(ExponentialFamily(FunctionTransformer()), noise=SphereNoise())
    error = model.fit(X).standard_errors_["log_partition"]
    assert abs(model.log_partition_ - log_partition(kappa)) < 4 * error
    exact = log_partition(np.linalg.norm(model.energy_.coef_))
    assert model.log_partition_estimate_ == pytest.approx(exact, abs=1e-5)
    draws = model.sample(2000, 0, n_steps=30)
    assert_allclose(np.linalg.norm(draws, axis=1), 1)
    assert_allclose(draws.mean(axis=0), X.mean(axis=0), atol=0.04)


def test_a_constant_feature_gets_the_minimum_norm_solution(rng):
    X = rng.normal(3, 1, (2000, 1))
    plain, biased = (
        parametric(ExponentialFamily(PolynomialFeatures(include_bias=bias))).fit(X)
        for bias in (False, True)
    )
    half = plain.log_partition_ / 2
    assert_allclose(biased.energy_.coef_, [-half, *plain.energy_.coef_], atol=1e-3)
    assert biased.log_partition_ == pytest.approx(half, abs=1e-3)
    errors = biased.standard_errors_["coef"]
    assert_allclose(errors[1:], plain.standard_errors_["coef"], rtol=1e-3)


def test_a_parameter_that_does_nothing_has_an_infinite_error(rng):
    energy = CustomEnergy(lambda theta, X: quadratic(theta, X) + theta[1], [1.0, 0.0])
    errors = parametric(energy).fit(rng.normal(size=(500, 1))).standard_errors_
    assert_array_equal(np.isinf(errors["coef"]), [False, True])
    assert errors["log_partition"] == np.inf


def test_a_transformer_may_pick_columns_by_name(rng):
    frame = pd.DataFrame({"a": rng.exponential(0.5, 2000), "b": rng.random(2000)})
    energy = ExponentialFamily(make_column_transformer(("passthrough", ["a"])))
    model = parametric(energy, bounds=(0, [np.inf, 1])).fit(frame)
    assert_allclose(model.energy_.coef_, [-2], atol=0.2)
    assert model.score(frame) == pytest.approx(np.log(2) - 1, abs=0.06)


def test_a_custom_energy_fits_alike_with_and_without_its_gradient(rng):
    def gamma(theta, X):
        assert (X >= 0).all()
        return X[:, 0] / theta[0] - theta[1] * np.log(X[:, 0]) + 0 * np.log(theta[0])

    def gradient(theta, X):
        return np.hstack([-X / theta[0] ** 2, -np.log(X)])

    X = rng.gamma(3, 1e-3, (3000, 1))
    given, numeric = (
        parametric(CustomEnergy(gamma, [0.05, 0.0], each), bounds=(0, np.inf)).fit(X)
        for each in (gradient, None)
    )
    assert_allclose(given.energy_.coef_, numeric.energy_.coef_, rtol=1e-3)
    assert (
        abs(given.energy_.coef_ - [1e-3, 2]) < 4 * given.standard_errors_["coef"]
    ).all()
    draws = given.sample(2000, 0)[:, 0]
    assert stats.kstest(draws, stats.gamma(3, scale=1e-3).cdf).statistic < 0.04
    assert len(np.unique(draws)) == 2000


def test_an_energy_may_overflow_far_from_the_data(rng):
    def logistic(theta, X):
        u = np.exp(-X[:, 0] * theta[0])
        return -np.log(u / (1 + u) ** 2)

    model = parametric(CustomEnergy(logistic, [2.0])).fit(rng.logistic(size=(2000, 1)))
    exact = -np.log(model.energy_.coef_[0])
    assert model.log_partition_estimate_ == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("energy", [GaussianEnergy(), GaussianEnergy(0.1), ICAEnergy()])
def test_a_models_derivatives_and_report(energy, rng):
    X = rng.laplace(size=(40, 3)) @ rng.normal(size=(3, 3)) + 4
    space = strict_space(RawTable.of(X), ["continuous"] * 3, None)
    model = energy._make_model(Training(X, np.ones(40), space, None, None, False, rng))
    theta, U = model.start + rng.normal(0, 0.1, model.start.shape), model.encode(X)
    numeric = finite_differences(lambda theta: model.log_score(theta, U), theta).T
    assert_allclose(model.jacobian(theta, U), numeric, atol=1e-6)
    assert_allclose(model.gradient(theta, U, X[:, 0]), X[:, 0] @ numeric, atol=1e-4)

    report = model.report(theta, 0.5)
    vars(energy).update({f"{name}_": value for name, value in report.items()})
    assert_allclose(
        energy.log_score(X) - report["log_partition"], model.log_score(theta, U) - 0.5
    )
    assert_allclose(model.resume(report), theta)

    energy.space_ = space
    exact = energy._exact_log_partition() - report["log_partition"] + 0.5
    numeric = finite_differences(lambda theta: model.log_partition(theta)[0], theta)
    assert model.log_partition(theta)[0] == pytest.approx(exact)
    assert_allclose(model.log_partition(theta)[1], numeric, atol=1e-6)
    numeric = finite_differences(lambda theta: model.penalty(theta)[0], -theta)
    assert_allclose(model.penalty(-theta)[1], numeric, atol=1e-4)


@pytest.mark.parametrize("energy", ["gaussian", "ica"])
def test_collinear_and_constant_columns_keep_a_finite_density(energy, rng):
    a, b = rng.laplace(size=(2, 500))
    X = np.column_stack([a, b, a + b, np.ones(500)])
    model = parametric(energy).fit(X)
    assert model.score(X) > model.noise_.score(X) - 0.1


def test_weights_act_as_repeats(rng):
    X = rng.normal(size=(4000, 1))
    weights = np.where(X[:, 0] > 0, 3, 1)
    weighted = parametric("gaussian").fit(X, sample_weight=weights)
    repeated = np.repeat(X, weights, axis=0)
    assert weighted.energy_.mean_ == pytest.approx(repeated.mean(), abs=0.04)
    assert weighted.score(X, sample_weight=weights) == pytest.approx(
        weighted.score(repeated)
    )
    outliers = weighted.predict(repeated) == -1
    assert outliers.mean() == pytest.approx(0.1, abs=0.005)


def test_warm_start_goes_on_from_the_fit():
    X = make_ica(1000, random_state=0).data
    model = parametric("ica", max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        first = model.fit(X).loss_curve_
    assert model.set_params(max_iter="auto").fit(X).loss_curve_[0] < first[0]
    assert model.fit(X).n_iter_ == 1
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(energy="gaussian").fit(X)


def test_a_frozen_energy_keeps_its_fit_and_learns_log_z():
    X = NORMAL.rvs(4000, random_state=0)
    first = parametric("gaussian").fit(X[:2000])
    second = parametric(FrozenEstimator(first.energy_)).fit(X[2000:])
    assert_array_equal(second.energy_.precision_, first.energy_.precision_)
    assert second.log_partition_ == pytest.approx(first.log_partition_, abs=0.02)


def test_weight_decay_shrinks_the_parameters(rng):
    X, energy = rng.normal(size=(500, 1)), CustomEnergy(quadratic, [1.0])
    free, decayed = (parametric(energy, alpha=a).fit(X) for a in (0, 0.05))
    assert 0.5 < decayed.energy_.coef_[0] < free.energy_.coef_[0] - 0.05
    assert not hasattr(decayed, "standard_errors_")


@pytest.mark.parametrize(
    "energy",
    [
        ExponentialFamily(PolynomialFeatures(2)),
        ExponentialFamily(FunctionTransformer(np.cos)),
    ],
)
def test_an_energy_with_no_normalizer_warns_and_scores_nan(energy, rng):
    X = rng.beta(0.5, 0.5, (600, 1))
    model = parametric(energy, noise=stats.uniform())
    with pytest.warns(UserWarning, match="cannot be normalized"):
        model.fit(X)
    with pytest.warns(UserWarning, match="cannot be normalized"):
        assert np.isnan(model.score(X))
    with pytest.raises(ValueError, match="cannot be normalized"):
        model.sample()
    assert model.set_params(bounds=(0, 1)).fit(X).score(X) > 0


def test_a_noise_that_misses_mass_is_reported(rng):
    X = rng.uniform(-1, 1, (2000, 1)) * rng.uniform(0.8, 1, (2000, 1))
    with pytest.warns(UserWarning, match="learned log Z.*disagrees"):
        parametric("gaussian", noise=stats.uniform(-1, 2)).fit(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "energy", ["gaussian", ExponentialFamily(FunctionTransformer(np.square))]
)
def test_a_narrow_noise_cannot_win(energy, rng):
    X = rng.normal(size=(3000, 4))
    model = parametric(energy, noise=GaussianNoise(0.6)).fit(X[:1000])
    truth = stats.norm.logpdf(X[1000:]).sum(axis=1).mean()
    assert truth - 0.5 < model.score(X[1000:]) < truth


def log_of(theta, X):
    return theta[0] * np.log(X[:, 0])


@pytest.mark.parametrize(
    ("energy", "message"),
    [
        (CustomEnergy(lambda theta, X: X, [1.0]), r"function returned shape \(50, 1\)"),
        (CustomEnergy(lambda t, X: log_of(t, X - 0.5), [1.0]), "NaN at row 2 of X"),
        (CustomEnergy(log_of, [1.0]), "NaN at the noise draw.*bounds"),
        (CustomEnergy(quadratic, [1.0], quadratic), r"gradient returned shape \(50,\)"),
        (CustomEnergy(quadratic, [1.0], lambda t, X: X**2), "disagrees.*parameter 0"),
        (
            CustomEnergy(
                lambda t, X: quadratic(t**2, X), [0.0], lambda t, X: -t * X**2
            ),
            "disagrees",
        ),
        (CustomEnergy(quadratic, [np.nan]), "init must be"),
        (CustomEnergy("square", [1.0]), "function must be callable"),
        (ExponentialFamily(np.square), "FunctionTransformer"),
        (ExponentialFamily(FunctionTransformer(lambda X: np.log(X - 0.5))), "row 2"),
        (GaussianEnergy(l1=-1), "l1 must be"),
        (quadratic, "CustomEnergy takes a function"),
        ("flow", "energy='flow' is not known"),
    ],
)
def test_a_bad_energy_is_named(energy, message):
    X = np.linspace(0.01, 2, 50)[:, None]
    X[:2] = 1
    with pytest.raises((ValueError, TypeError), match=message):
        parametric(energy).fit(X)
