import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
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

    def __init__(self, sample_space="real"):
        self.sample_space = sample_space

    def fit(self, X, y=None):
        self.is_fitted_ = True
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
    x = np.pi ** np.arange(-14, 23)[:, None]
    assert jacobian(LOG, x) == pytest.approx(-np.log(x).mean(), abs=1e-4)
    x = np.array([[0], [1e-300], [-1e-12], [np.pi], [1e4]])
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
        ValueError, match=r"'quantiletransformer'.*is flat at the value 9.5"
    ):
        log_likelihood_scorer(pipeline, [[9.5]])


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


def test_gaps_get_no_jacobian():
    table = np.where(np.arange(400)[:, None] < [0, 100, 400 - 2], np.nan, X)
    expected = -np.log(np.nanmax(table, axis=0)) @ [1, 0.75, 0.005]
    assert jacobian(pre.MaxAbsScaler(), table) == pytest.approx(expected)


def test_bits_count_by_the_steps_of_the_input(rng):
    spins = rng.choice([-3.0, 3.0], (200, 2))
    density = NCEDensityEstimator(
        "gaussian", noise=BernoulliNoise(), contamination=0.2, random_state=0
    )
    pipeline = make_pipeline(pre.MinMaxScaler(), density).fit(spins)
    expected = pipeline.score(spins) - 2 * np.log(6)
    assert log_likelihood_scorer(pipeline, spins) == pytest.approx(expected)


def test_text_may_be_coded_as_levels():
    table = pd.DataFrame({"x": [1.0, 4.0, 2.0], "kind": ["u", "v", "u"]})
    halve = pre.FunctionTransformer(lambda X: X / 2)
    step = make_column_transformer((pre.OrdinalEncoder(), ["kind"]), (halve, ["x"]))
    assert jacobian(step, table, "integer") == pytest.approx(-np.log(2), 1e-5)
    with pytest.raises(ValueError, match=r"'ordinalencoder'.*turns text into numbers"):
        jacobian(step, table)


@pytest.mark.parametrize(
    ("step", "table", "space", "cause"),
    [
        (PCA(2), X, "real", "turns 3 columns into 2"),
        (PCA(), X.round(), "integer", "mixes columns whose cells are scored as prob"),
        (pre.PolynomialFeatures(), X, "real", "turns 3 columns into 10"),
        (pre.Normalizer(), X, "real", "mixes or reorders columns"),
        (pre.FunctionTransformer(np.round), X, "real", "is flat at the value"),
        (pre.FunctionTransformer(np.sign), X - X[0], "real", "is flat|jumps"),
        (pre.FunctionTransformer(np.abs), X - 1, "real", "is not one-to-one"),
        (pre.FunctionTransformer(np.abs), X.round() - 1, "real", "is not one-to-one"),
        (pre.Binarizer(threshold=1), X.round(), "binary", "merges different values"),
        (pre.Binarizer(threshold=1), X.round(), "real", "is flat where column"),
        (pre.OrdinalEncoder(), X.round(), "real", "refuses values that round"),
        (SimpleImputer(), np.where(X > 9, np.nan, X), "real", "fills in missing cells"),
        (
            ColumnTransformer([("x", LOG, [0, 1]), ("y", LOG, [1])]),
            X,
            "real",
            "drops a column, or uses one twice",
        ),
    ],
)
def test_a_step_without_a_jacobian_is_named(step, table, space, cause):
    with pytest.raises(ValueError, match=rf"\({type(step).__name__}\) ({cause})"):
        jacobian(step, table, space)


@pytest.mark.parametrize("table", [X, X.round(1), FRAME])
@pytest.mark.parametrize(
    "kind", [pre.PowerTransformer, pre.StandardScaler, pre.MinMaxScaler, PCA]
)
def test_a_step_that_works_in_place_changes_neither_the_score_nor_x(kind, table):
    scores = []
    for copy in (True, False):
        steps = kind(copy=copy), pre.RobustScaler(copy=copy), GaussianMixture()
        pipeline, given = make_pipeline(*steps).fit(table.copy()), table.copy()
        scores.append(log_likelihood_scorer(pipeline, given))
        assert_array_equal(given, table)
    assert_allclose(*scores)


def test_a_step_before_a_classifier_leaves_x_as_it_was():
    pipeline = make_pipeline(pre.StandardScaler(copy=False), LogisticRegression())
    given, y = X.copy(), X[:, 0] > 1
    log_likelihood_scorer(pipeline.fit(X.copy(), y), given, y)
    assert_array_equal(given, X)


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
