"""Z as a sum over a grid, for densities whose Z is known to be 1."""

import numpy as np
import pytest
from scipy import stats

from sknce import NCEDensityEstimator
from sknce.energy import BaseEnergy, Fit
from sknce.noise import SphereNoise

pytestmark = pytest.mark.filterwarnings("ignore:No training row")

POSITIVE = {"bounds": (0, np.inf)}
COUNTS = POSITIVE | {"column_types": "integer"}
RIDGE = 0.999 + 0.001 * np.eye(3)


class Known(BaseEnergy):
    def __init__(self, log_density):
        self.log_density = log_density

    def train(self, problem, plan, previous):
        return Fit(0.0, [0.0])

    def log_score(self, X):
        return self.log_density(X).reshape(len(X), -1).sum(axis=1)


def fit(log_density, X, **params):
    model = NCEDensityEstimator(Known(log_density), noise="gaussian", random_state=0)
    return model.set_params(**params).fit(X)


@pytest.mark.parametrize(
    ("distribution", "size", "params"),
    [
        (stats.cauchy(1e6, 1e-3), (200, 2), {}),
        (stats.laplace(), (200, 2), {}),
        (stats.norm(), (200, 1), {"bounds": (-1e300, 1e300)}),
        (stats.beta(0.5, 0.5), (200, 2), {"bounds": (0, 1)}),
        (stats.lognorm(3), (200, 3), POSITIVE),
        (stats.weibull_max(0.7), (200, 1), {"bounds": (-np.inf, 0)}),
        (stats.uniform(), (200, 1), {}),
        (stats.multivariate_normal([50] * 3, RIDGE), 200, POSITIVE),
        (stats.vonmises_fisher([0.6, 0.8], 0.5), 200, {"noise": SphereNoise()}),
        (stats.vonmises_fisher([0.6, 0, 0.8], 500), 200, {"noise": SphereNoise()}),
        (stats.poisson(2), (200, 4), COUNTS),
        (stats.zipf(3), (200, 1), COUNTS),
        (stats.nbinom(5, 1e-4), (200, 2), COUNTS),
    ],
)
def test_a_hard_density_sums_to_one(distribution, size, params):
    log_density = getattr(distribution, "logpdf", None) or distribution.logpmf
    model = fit(log_density, distribution.rvs(size, random_state=0), **params)
    assert model.effective_sample_size_ == np.inf
    assert model.log_partition_se_ < 2e-4
    assert abs(model.log_partition_estimate_) < 3e-5 + 3 * model.log_partition_se_


def test_a_mode_beyond_a_valley_is_found(rng):
    def log_density(X):
        halves = stats.norm.logpdf(X), stats.norm.logpdf(X, 80, 3)
        return np.logaddexp(*halves) - np.log(2)

    model = fit(log_density, rng.normal(size=(200, 1)))
    assert abs(model.log_partition_estimate_) < 1e-6


def test_a_pole_at_a_bound_cannot_be_normalized(rng):
    with pytest.warns(UserWarning, match="cannot be normalized"):
        fit(lambda X: -1.5 * np.log(X) - X, rng.gamma(2, size=(200, 1)), **POSITIVE)
