import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import config_context
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline

from sknce import NCEDensityEstimator, NCELanguageModel
from sknce.energy import AutoregressiveEnergy
from sknce.metrics import log_likelihood_scorer
from sknce.noise import BernoulliNoise, GaussianNoise

_rng = np.random.default_rng(0)
X = np.exp(_rng.normal(size=(400, 3)) @ [[1, 0.5, 0], [0, 1, 0], [0, 0.3, 2]]) * [
    1,
    50,
    0.01,
]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
LOG = pre.FunctionTransformer(np.log)


class Flat(DensityMixin, BaseEstimator):
    """Scores every row 0, so the scorer gives the log-Jacobian alone."""

    def __init__(self, types=None, masses=None):
        self.types, self.masses = types, masses

    def fit(self, X, y=None):
        self.column_types_ = dict(enumerate(self.types or []))
        self.point_masses_ = self.masses or {}
        return self

    def score_samples(self, X):
        return np.zeros(X.shape[0])


def jacobian(step, X, *args):
    return log_likelihood_scorer(make_pipeline(step, Flat(*args)).fit(X), X)


@pytest.mark.parametrize(
    "step",
    [
        "passthrough",
        pre.StandardScaler(),
        pre.StandardScaler(with_std=False),
        pre.MinMaxScaler((-3, 8)),
        pre.MaxAbsScaler(),
        pre.RobustScaler(unit_variance=True),
        PCA(),
        PCA(whiten=True),
        pre.FunctionTransformer(lambda X: 3 - 7 * X),
        make_pipeline(pre.MinMaxScaler(), "passthrough", PCA(whiten=True)),
        FrozenEstimator(pre.StandardScaler().fit(FRAME[:50])),
        ColumnTransformer(
            [("x", PCA(whiten=True), ["c", "a"]), ("none", pre.MinMaxScaler(), [])],
            remainder="passthrough",
            transformer_weights={"x": -4},
        ),
    ],
    ids=lambda step: type(step).__name__,
)
def test_an_affine_step_leaves_the_score_as_it_was(step):
    train, test = FRAME[:300], FRAME[300:]
    expected = GaussianNoise().fit(train).score(test)
    pipeline = make_pipeline(step, GaussianNoise()).fit(train)
    assert log_likelihood_scorer(pipeline, test) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "table", [X, X.astype(np.float32), FRAME, pd.DataFrame(X)[::-1]]
)
def test_a_log_step_gives_the_lognormal_density(table):
    logs = np.log(X)
    normal = stats.multivariate_normal(logs.mean(axis=0), np.cov(logs.T, bias=True))
    expected = (normal.logpdf(logs) - logs.sum(axis=1)).mean()
    pipeline = make_pipeline(LOG, GaussianNoise()).fit(table)
    assert log_likelihood_scorer(pipeline, table) == pytest.approx(expected, abs=1e-4)


def test_differences_reach_values_of_very_different_sizes():
    x = 10.0 ** np.arange(-7, 12)[:, None]
    assert jacobian(LOG, x) == pytest.approx(-np.log(x).mean(), abs=1e-4)
    x = np.array([[0], [1e-300], [-1e-12], [3], [1e4]])
    expected = -np.log1p(x**2).mean() / 2
    assert jacobian(pre.FunctionTransformer(np.arcsinh), x) == pytest.approx(
        expected, 1e-5
    )


@pytest.mark.parametrize(
    ("step", "table"),
    [
        (pre.PowerTransformer(), np.log(X)),
        (pre.PowerTransformer(standardize=False), np.log(X)),
        (pre.PowerTransformer("box-cox"), X),
    ],
)
def test_the_power_transformers_closed_form_agrees_with_differences(step, table):
    closed = jacobian(step, table)
    hidden = pre.FunctionTransformer(step.transform)
    assert jacobian(hidden, table) == pytest.approx(closed, abs=1e-4)


def test_a_quantile_transformers_density_integrates_to_one(rng):
    x = rng.normal(size=(200, 1))
    pipeline = make_pipeline(pre.QuantileTransformer(n_quantiles=5), Flat()).fit(x)
    edges = np.linspace(x.min(), x.max(), 41)
    middles = (edges[1:] + edges[:-1]) / 2
    density = np.exp([log_likelihood_scorer(pipeline, [[each]]) for each in middles])
    assert density @ np.diff(edges) == pytest.approx(1, abs=0.03)
    with pytest.raises(
        ValueError, match=r"'quantiletransformer'.*is flat at the value 9"
    ):
        log_likelihood_scorer(pipeline, [[9.0]])


def test_a_search_over_preprocessing_picks_the_better_units():
    steps = [pre.MinMaxScaler(), pre.PowerTransformer("box-cox")]
    density = NCEDensityEstimator("gaussian", noise="gaussian", random_state=0)
    pipeline = Pipeline([("step", None), ("density", density)])
    scoring = {"own": lambda model, X: model.score(X), "input": log_likelihood_scorer}
    search = GridSearchCV(
        pipeline, {"step": steps}, cv=2, scoring=scoring, refit="input"
    )
    results = search.fit(X**0.3).cv_results_
    assert list(results["rank_test_own"]) == [1, 2]
    assert list(results["rank_test_input"]) == [2, 1]
    best = log_likelihood_scorer(search.best_estimator_, X**0.3)
    assert log_likelihood_scorer(search, X**0.3) == best


def test_a_kernel_density_is_scored_by_its_mean():
    density = KernelDensity().fit(X[:50])
    assert log_likelihood_scorer(density, X[:9]) == pytest.approx(
        density.score(X[:9]) / 9
    )


MIXED = np.array([[1.5, 2, 7], [0.0, 3, 8], [np.nan, 5, 7], [2.5, 2, np.nan]])
TYPES = ["continuous", "integer", "categorical"]


@pytest.mark.parametrize(
    "step", [pre.MaxAbsScaler(), pre.FunctionTransformer(lambda X: X / [2.5, 5, 8])]
)
def test_only_cells_with_units_get_a_jacobian(step):
    expected = -(2 * np.log(2.5) + 4 * np.log(5)) / 4
    assert jacobian(step, MIXED, TYPES, {0: np.zeros(1)}) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scaling_a_mixed_table_leaves_the_default_models_score_as_it_was(rng):
    amounts = rng.lognormal(size=400) * (rng.random(400) < 0.5)
    gappy = np.where(rng.random(400) < 0.2, np.nan, rng.normal(0, 30, 400))
    table = np.column_stack([amounts, gappy, rng.binomial(5, 0.5, 400)])
    energy = AutoregressiveEnergy(1, n_units=8, n_blocks=1)
    density = NCEDensityEstimator(energy, noise="gaussian", max_iter=3, random_state=0)
    expected = density.fit(table).score(table)
    pipeline = make_pipeline(pre.StandardScaler(), density).fit(table)
    assert log_likelihood_scorer(pipeline, table) == pytest.approx(expected, abs=0.02)


def test_bits_get_no_jacobian(rng):
    spins = rng.choice([-3.0, 3.0], (200, 2))
    density = NCEDensityEstimator(
        "gaussian", noise=BernoulliNoise(), contamination=0.2, random_state=0
    )
    pipeline = make_pipeline(pre.MinMaxScaler(), density).fit(spins)
    assert log_likelihood_scorer(pipeline, spins) == pipeline.score(spins)


def test_text_may_be_coded_as_levels():
    table = pd.DataFrame({"x": [1.0, 4.0, 2.0], "kind": ["u", "v", "u"]})
    step = make_column_transformer((pre.OrdinalEncoder(), ["kind"]), (LOG, ["x"]))
    for kind in ("categorical", "integer"):
        assert jacobian(step, table, [kind, "continuous"]) == pytest.approx(
            -np.log(2), 1e-5
        )
    with pytest.raises(ValueError, match=r"'ordinalencoder'.*turns text into numbers"):
        jacobian(step, table)


@pytest.mark.parametrize(
    ("step", "table", "types", "cause"),
    [
        (PCA(2), X, None, "turns 3 columns into 2"),
        (pre.PolynomialFeatures(), X, None, "turns 3 columns into 10"),
        (pre.Normalizer(), X, None, "mixes or reorders columns"),
        (pre.FunctionTransformer(np.round), X, None, "is flat at the value"),
        (pre.FunctionTransformer(np.sign), np.array([[0.0]]), None, "jumps"),
        (pre.FunctionTransformer(np.abs), X - 1, None, "is not one-to-one"),
        (pre.Binarizer(threshold=1), X, ["categorical"] * 3, "merges different values"),
        (
            pre.FunctionTransformer(np.log1p),
            MIXED,
            TYPES,
            "is not linear in its column 1",
        ),
        (SimpleImputer(), MIXED, None, "fills in missing cells"),
        (
            ColumnTransformer([("x", LOG, [0, 1]), ("y", LOG, [1])]),
            X,
            None,
            "drops a column, or uses one twice",
        ),
    ],
)
def test_a_step_without_a_jacobian_is_named(step, table, types, cause):
    with pytest.raises(ValueError, match=rf"\({type(step).__name__}\) {cause}"):
        jacobian(step, table, types)


@pytest.mark.parametrize(
    "model", [IsolationForest(), LinearRegression(), NCELanguageModel()]
)
def test_other_estimators_are_refused(model):
    with pytest.raises(TypeError, match=f"needs a density.*got {type(model).__name__}"):
        log_likelihood_scorer(model, X)


@pytest.mark.parametrize("in_dict", [False, True])
@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_it_as_they_reach_scikit_learns_scorers(routing, in_dict, rng):
    y, weights = (X[:, 0] > 1) ^ (rng.random(400) < 0.2), rng.random(400) ** 4
    means = []
    with config_context(enable_metadata_routing=routing):
        for scorer in (log_likelihood_scorer, get_scorer("neg_log_loss")):
            model = LogisticRegression()
            if routing:
                model.set_fit_request(sample_weight=True)
                scorer = scorer.set_score_request(sample_weight=True)
            scorer = pickle.loads(pickle.dumps(scorer))
            scoring = {"score": scorer} if in_dict else scorer
            search = GridSearchCV(model, {"C": [1]}, cv=2, scoring=scoring, refit=False)
            search.fit(np.log(X), y, sample_weight=weights)
            means.append(search.cv_results_["mean_test_score"])
    assert_allclose(*means)


def test_under_routing_weights_need_a_request():
    with config_context(enable_metadata_routing=True):
        log_likelihood_scorer.set_score_request(sample_weight=True)  # Returns a copy.
        density = GaussianNoise().set_fit_request(sample_weight=True)
        search = GridSearchCV(density, {}, scoring=log_likelihood_scorer)
        with pytest.raises(UnsetMetadataPassedError, match="log_likelihood_scorer"):
            search.fit(X, sample_weight=X[:, 0])


def test_a_weighted_score_is_that_of_repeated_rows(rng):
    pipeline = make_pipeline(LOG, GaussianMixture()).fit(X)
    counts = rng.integers(3, size=len(X))
    expected = log_likelihood_scorer(pipeline, np.repeat(X, counts, axis=0))
    score = log_likelihood_scorer(pipeline, X, sample_weight=counts)
    assert score == pytest.approx(expected)
