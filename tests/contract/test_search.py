"""A search is won by the better setting: not by scoring less, by units, or by luck."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

from sknce import NCEDensityEstimator
from sknce.energy import AutoregressiveEnergy
from sknce.metrics import hit_rate_scorer, log_likelihood_scorer
from tests.contract.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

_rng = np.random.default_rng(0)
# Each line is about one of four topics, whose ten words have very unequal counts.
_ranks = _rng.choice(10, (300, 12), p=(_zipf := 1 / np.arange(1, 11)) / _zipf.sum())
TEXT = [" ".join(f"w{i % 4}_{rank}" for rank in line) for i, line in enumerate(_ranks)]

COARSE = FunctionTransformer(lambda X: np.round(X / 2) * 2)
FIRST_COLUMN = FunctionTransformer(lambda X: X[:, :1])
SHRUNK_AND_BENT = FunctionTransformer(lambda X: np.sinh(X) / 1e4)
SMALL_VOCABULARY = [{"model__min_count": 100}, {"model__max_vocab_size": 5}]

# For each estimator: a scorer, and settings that throw information away.
LOSSY = [
    (
        "density",
        log_likelihood_scorer,
        [{"step": step} for step in (COARSE, PCA(1), SHRUNK_AND_BENT)],
    ),
    (
        "classifier",
        log_likelihood_scorer,
        [{"step": COARSE}, {"step": FIRST_COLUMN}, {"model__n_components": 1}],
    ),
    ("encoder", None, [{"step": FIRST_COLUMN}, {"model__n_components": 1}]),
    ("regressor", log_likelihood_scorer, [{"step": COARSE}, {"model__n_units": 1}]),
    ("imputer", None, [{"step": COARSE}, {"model__n_units": 1}]),
    ("language", None, SMALL_VOCABULARY),
    ("language", hit_rate_scorer(10), SMALL_VOCABULARY),
    ("embedder", None, SMALL_VOCABULARY),
    ("embedder", hit_rate_scorer(10), SMALL_VOCABULARY),
]


def test_every_estimator_has_lossy_settings():
    assert {type(CASES[name].prototype) for name, _, _ in LOSSY} == {
        type(case.prototype) for case in CASES.values()
    }


@pytest.mark.filterwarnings("ignore::UserWarning")  # A refused step scores NaN.
@pytest.mark.parametrize(("name", "scoring", "settings"), LOSSY)
def test_throwing_information_away_never_wins(name, scoring, settings):
    case = CASES[name]
    pipeline = Pipeline(
        [("step", "passthrough"), ("model", case.make(**case.thorough))]
    )
    grid = [{}, *({key: [value] for key, value in x.items()} for x in settings)]
    split = ShuffleSplit(1, test_size=0.3, random_state=0)
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=split, refit=False)
    search.fit(TEXT if settings is SMALL_VOCABULARY else case.X, case.y)
    whole, *lossy = search.cv_results_["mean_test_score"]
    assert np.isfinite(whole)
    assert whole > np.nanmax(lossy) + 0.02
    assert np.isfinite(lossy).sum() == (1 if name == "density" else len(lossy))


def mixed_table(n, rng):
    """Return a level, a count, a heaped amount and a real, and the true scores."""
    is_large, is_free = rng.random((2, n)) < 0.3
    visits = stats.nbinom(1, np.where(is_large, 0.15, 0.4))
    count = visits.rvs(random_state=rng)
    size = stats.norm(np.log1p(count), 0.5)
    paid = stats.gamma(4, scale=np.where(is_large, 8, 3))
    amount = np.where(is_free, 0, paid.rvs(random_state=rng).round(1))
    table = pd.DataFrame(
        {
            "shop": np.where(is_large, "large", "small"),
            "count": count,
            "amount": amount,
            "size": size.rvs(random_state=rng),
        }
    )
    in_step = paid.cdf(amount + 0.05) - paid.cdf(amount - 0.05)
    truth = np.log(np.where(is_large, 0.3, 0.7)) + visits.logpmf(count)
    truth += np.log((0.3 * (amount == 0) + 0.7 * in_step) / 0.1)
    return table, truth + size.logpdf(table["size"])


def on_numbers(step):
    numbers = make_column_selector(dtype_include="number")
    return make_column_transformer((step, numbers), remainder="passthrough").set_output(
        transform="pandas"
    )


def test_no_scaler_noise_or_k_lifts_the_default_energy_above_the_truth(rng):
    table, truth = mixed_table(2800, rng)
    train, test = np.split(np.arange(len(table)), [800])
    model = NCEDensityEstimator(max_iter=10, random_state=0)
    scalers = [on_numbers(StandardScaler()), on_numbers(PowerTransformer())]
    grid = [
        {"step": ["passthrough", *scalers]},
        {"model__k": [1, 16], "model__noise": [stats.t(3, 5, 10)]},
        {"model__noise": ["gaussian", KernelDensity()]},
    ]
    search = GridSearchCV(
        Pipeline([("step", "passthrough"), ("model", model)]),
        grid,
        scoring=log_likelihood_scorer,
        cv=[(train, test)],
        refit=False,
        error_score="raise",
    )
    gains = search.fit(table).cv_results_["mean_test_score"] - truth[test].mean()
    # Each gain is a mean over the same 2,000 rows, with a standard error near 0.01.
    assert (gains < 0.01).all()
    assert (gains > -0.2).all()
    assert gains[1] == pytest.approx(gains[0], abs=0.05)


def table_model(**params):
    energy = AutoregressiveEnergy(1, n_units=16, n_blocks=1)
    return NCEDensityEstimator(energy, random_state=0, **params)


def test_k_changes_neither_the_noise_nor_much_of_a_small_tables_score(rng):
    X = np.exp(rng.normal(size=(1100, 3)) @ np.triu(np.full((3, 3), 0.4)))
    first, second = (table_model(k=k, max_iter=10).fit(X[:100]) for k in (1, 16))
    assert_array_equal(first.noise_.score_samples(X), second.noise_.score_samples(X))
    assert first.score(X[100:]) == pytest.approx(second.score(X[100:]), abs=0.1)


def test_the_seed_that_made_the_data_is_as_good_as_any():
    X = np.random.default_rng(0).choice(4, (1000, 1), p=[0.55, 0.3, 0.1, 0.05])
    shares = np.bincount(X[:, 0]) / len(X)
    model = table_model(max_iter=10).fit(X)
    assert_allclose(np.exp(model.score_samples(np.c_[0:4])), shares, atol=0.03)


def test_copies_of_the_rows_do_not_make_a_density_memorize_them(rng):
    X = np.column_stack([rng.normal(size=(1200, 2)), rng.poisson(3, 1200)])
    truth = stats.norm.logpdf(X[:, :2]).sum(axis=1) + stats.poisson(3).logpmf(X[:, 2])
    model = table_model().fit(X[:200].repeat(10, axis=0))
    assert model.score(X[200:]) == pytest.approx(truth[200:].mean(), abs=0.2)
