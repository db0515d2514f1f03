"""Landing on the maximum-likelihood fit, and saying how far to trust it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import gammaln
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from sknce import NCEDensityEstimator
from sknce.energy import CustomEnergy, GaussianEnergy
from sknce.energy.monte_carlo import grid
from sknce.energy.parametric import refitting
from tests.density.common import family, ising_chain, parametric, small

COUNTS = {"column_types": "integer", "bounds": (0, np.inf), "random_state": 0}
POISSON = CustomEnergy(lambda t, X: gammaln(X[:, 0] + 1) - t[0] * X[:, 0], [0.0])


@pytest.fixture(scope="module")
def iris():
    frame = pd.DataFrame(load_iris().data, columns=list("abcd"))
    return frame, NCEDensityEstimator("gaussian", random_state=0).fit(frame)


def test_a_gaussian_with_defaults_is_the_closed_form(iris):
    frame, model = iris
    covariance = np.cov(frame.T, bias=True)
    assert_allclose(model.energy_.mean_, frame.mean(), rtol=1e-4)
    assert_allclose(model.energy_.precision_, np.linalg.inv(covariance), rtol=1e-3)
    assert_allclose(model.covariance_[:4, :4], covariance / 150, rtol=1e-4)
    log_likelihood = stats.multivariate_normal(frame.mean(), covariance).logpdf(frame)
    assert model.aic(frame) == pytest.approx(2 * 14 - 2 * log_likelihood.sum())
    assert model.bic(frame) - model.aic(frame) == pytest.approx(14 * (np.log(150) - 2))


def test_the_summary_names_each_estimate(iris):
    _, model = iris
    summary = model.summary(level=0.9)
    assert len(summary) == 15
    assert_allclose(summary.standard_error**2, np.diag(model.covariance_))
    estimate, error, lower, upper = summary["precision[b, c]"]
    assert estimate == model.energy_.precision_[2, 1]
    assert error == model.standard_errors_["precision"][2, 1]
    assert_allclose([lower, upper], stats.norm(estimate, error).interval(0.9))
    assert summary.to_frame().loc["log_partition", "estimate"] == model.log_partition_
    titles, first, *_ = map(str.split, str(summary).splitlines())
    assert (titles[-4:], first[:2]) == (
        ["5%", "95%", "z", "p-value"],
        ["mean[a]", "5.843"],
    )
    with pytest.raises(KeyError, match="No parameter is called 'e'"):
        summary["e"]


def test_other_energies_have_no_summary(rng):
    X = rng.normal(size=(30, 1))
    model = small(noise="gaussian", max_iter=1, early_stopping=False).fit(X)
    with pytest.raises(ValueError, match="summary needs a parametric energy"):
        model.summary()
    with pytest.raises(ValueError, match="score on held-out rows"):
        model.aic(X)


@pytest.mark.parametrize(("n_nodes", "off", "rel"), [(999, 1e-3, 1e-3), (0, 0.5, 0.06)])
def test_a_wrong_model_lands_on_its_likeliest_fit_with_honest_errors(
    n_nodes, off, rel, rng, monkeypatch
):
    monkeypatch.setattr(grid, "MAX_NODES", n_nodes)
    X = rng.negative_binomial(1, 0.2, (2000, 1))  # Its variance is 5 times its mean.
    model = NCEDensityEstimator(POISSON, **COUNTS).fit(X)
    log_rate, error, *_ = model.summary()["theta[0]"]
    sandwich = X.std() / X.mean() / np.sqrt(len(X))
    assert abs(log_rate - np.log(X.mean())) < off * sandwich
    assert error == pytest.approx(sandwich, rel=rel)


def test_errors_of_a_wrong_model_that_is_not_linear(rng):
    # On two clusters the energy's curvature at the rows is far below its own mean.
    energy = CustomEnergy(lambda t, X: np.logaddexp(X - t, t - X)[:, 0], [0.3])
    X = rng.normal(rng.choice([-1.5, 1.5], (2000, 1)), 0.3)
    model = NCEDensityEstimator(
        energy, noise=stats.logistic(0, 1), k=40, random_state=0
    )
    slopes = np.tanh(X - model.fit(X).energy_.coef_)
    sandwich = slopes.std() / (1 - slopes**2).mean() / np.sqrt(len(X))
    assert model.standard_errors_["coef"][0] == pytest.approx(sandwich, rel=0.15)


def test_far_rows_count_as_the_likelihood_counts_them(rng):
    X = np.append(rng.normal(size=995), [-40, -30, 30, 35, 45])[:, None]
    model = family(lambda X: -(X**2) / 2).fit(X)
    assert model.energy_.coef_[0] == pytest.approx(1 / np.mean(X**2), rel=1e-4)


def test_a_fit_that_does_not_settle_warns(rng, monkeypatch):
    monkeypatch.setattr(grid, "MAX_NODES", 0)
    monkeypatch.setattr(refitting, "_MAX_ROUNDS", 1)
    with pytest.warns(ConvergenceWarning, match="did not settle"):
        NCEDensityEstimator(POISSON, **COUNTS).fit(rng.geometric(0.05, (500, 1)))


def test_parameters_that_are_not_identified_do_not_count(rng):
    model = family(lambda X: X == [0, 1, 2], column_types="categorical")
    assert model.fit(rng.integers(3, size=(99, 1))).n_parameters_ == 2


def test_a_wide_gaussian_never_holds_its_jacobian(rng):
    X = rng.normal(size=(400, 80))  # The Jacobian of 1,024 points would take 27 MB.
    tracemalloc.start()
    with pytest.warns(UserWarning, match="max_iter=1|disagrees"):
        parametric(GaussianEnergy(l1=0.1), max_iter=1).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_l1_finds_a_chain_from_dense_or_sparse_statistics(rng):
    X, (i, j) = ising_chain(1000, 6, 0.6, rng), np.triu_indices(6, 1)
    dense, thin = (
        family(function, column_types="categorical").set_params(energy__l1=0.04).fit(X)
        for function in (
            lambda X: X[:, i] == X[:, j],
            lambda X: sparse.csr_array(X[:, i] == X[:, j]),
        )
    )
    assert_allclose(thin.energy_.coef_, dense.energy_.coef_, atol=0.02)
    assert (dense.energy_.coef_[j == i + 1] > 0.6).all()
    assert np.count_nonzero(dense.energy_.coef_[j > i + 2]) <= 1
    assert abs(dense.energy_.coef_[j > i + 1]).max() < 0.15
    assert dense.n_parameters_ == np.count_nonzero(dense.energy_.coef_)
    assert np.isnan(dense.summary().standard_error).all()


def test_sparse_statistics_stay_sparse(rng):
    def one_hot(X):
        cells = (np.ones(len(X)), X[:, 0].astype(int), np.arange(len(X) + 1))
        return sparse.csr_matrix(cells, (len(X), 20_000))

    X = rng.choice(3, (2000, 1), p=[0.7, 0.2, 0.1])
    model = family(one_hot, noise=stats.randint(0, 4), bounds=(0, 3), alpha=1e-4)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # The dense statistics of the rows alone would take 320 MB.
    shares = np.exp(model.score_samples(np.c_[0:4]))
    assert_allclose(shares, [0.7, 0.2, 0.1, 0], atol=0.025)


def precisions(theta, X):
    return X**2 @ np.exp(theta) / 2


def precisions_vjp(theta, X, weights):
    return weights @ X**2 * np.exp(theta) / 2


@pytest.mark.parametrize("d", [4, 32])
def test_a_vjp_takes_the_place_of_the_jacobian(d, rng):
    X, calls = rng.normal(size=(300, d)), []

    def counted(theta, X):
        calls.append(len(X))
        return precisions(theta, X)

    def fit(function, **derivative):
        energy = CustomEnergy(function, np.full(d, 0.2), **derivative)
        noise = stats.norm()
        return parametric(energy, noise=noise, alpha=1e-6, partition_tol=0.1).fit(X)

    fast = fit(counted, vjp=precisions_vjp)
    whole = fit(precisions, gradient=lambda theta, X: X**2 * np.exp(theta) / 2)
    assert_allclose(fast.energy_.coef_, whole.energy_.coef_, atol=1e-3)
    assert len(calls) < 128  # Two Jacobians of 32 parameters would take this many.


@pytest.mark.parametrize(
    ("vjp", "message"),
    [
        (lambda *args: -precisions_vjp(*args), "vjp disagrees"),
        (lambda t, X, w: w @ X**2 / 2, "vjp disagrees"),
        (lambda t, X, w: w, r"vjp returned shape \(50,\)"),
        (3, "vjp must be callable"),
    ],
)
def test_a_wrong_vjp_is_named(vjp, message, rng):
    with pytest.raises((ValueError, TypeError), match=message):
        parametric(CustomEnergy(precisions, [0, 0], vjp=vjp)).fit(
            rng.normal(size=(50, 2))
        )
