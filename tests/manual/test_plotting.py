import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknce import NCEDensityEstimator, NCELanguageModel, NegativeSamplingEmbedder
from sknce.datasets import make_markov_text
from sknce.noise import BernoulliNoise
from sknce.plotting import (
    DensityDisplay,
    EmbeddingDisplay,
    LogPartitionDisplay,
    LossCurveDisplay,
    OddCellsDisplay,
    SamplesDisplay,
    SearchDisplay,
)

GAUSSIAN = NCEDensityEstimator("gaussian", noise="gaussian", random_state=0)
MEAN, SCALE = np.array([10.0, -3.0, 0.0]), np.array([1.0, 4.0, 2.0])
ROWS = MEAN + SCALE * np.random.default_rng(0).normal(size=(1500, 3))
TEXT, _ = make_markov_text(60, n_words=8, random_state=0)
# The second is not valid mathematics, so drawing it as such raises.
AWKWARD = ["$x_1$", r"$\nothing{$", r"\$5", "_hidden", "a_b^c"]


def fit_density(X, **params):
    return clone(GAUSSIAN).set_params(**params).fit(X)


def fit_language(**params):
    model = NCELanguageModel(8, hidden_layer_sizes=(), k=4, max_iter=4, random_state=0)
    return model.set_params(**params).fit(TEXT)


def legend_of(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def assert_as_typed(texts, expected):
    assert [text.get_text() for text in texts] == expected
    assert not any(text.get_parse_math() or text.get_usetex() for text in texts)
    texts[0].figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("n_columns", "features", "is_exact"),
    [
        (1, None, True),
        (2, None, True),
        (2, [1, 0], True),
        (3, [2, 0], False),
        (3, 1, False),
    ],
)
def test_density_is_the_true_one_on_the_chosen_columns(n_columns, features, is_exact):
    X = ROWS[:, :n_columns]
    display = DensityDisplay.from_estimator(fit_density(X), X, features=features)
    columns = range(n_columns) if features is None else np.atleast_1d(features)
    mesh = np.meshgrid(*display.grid, indexing="ij")
    true = np.prod(
        [
            stats.norm.pdf(x, MEAN[j], SCALE[j])
            for x, j in zip(mesh, columns, strict=True)
        ],
        axis=0,
    )
    assert display.is_exact == is_exact
    assert_allclose(display.density, true, atol=0.15 * true.max())
    for points in display.data, display.noise:
        assert_allclose(points.mean(axis=0), MEAN[columns], atol=0.5)
    assert display.ax_.get_xlabel() == f"x{columns[0]}"
    assert legend_of(display)[-2:] == ["data", "noise"]


def test_density_keeps_column_names_as_typed():
    frame = pd.DataFrame(ROWS[:, :2], columns=AWKWARD[:2])
    model = fit_density(frame)
    display = DensityDisplay.from_estimator(model, frame, features=AWKWARD[1::-1])
    assert_as_typed([display.ax_.yaxis.label, display.ax_.xaxis.label], AWKWARD[:2])
    point = pd.DataFrame(
        [[display.grid[1][40], display.grid[0][60]]], columns=frame.columns
    )
    assert_allclose(np.log(display.density[60, 40]), model.score_samples(point))


def test_density_of_a_pipeline_is_in_the_transformed_columns():
    pipeline = make_pipeline(StandardScaler(), clone(GAUSSIAN)).fit(ROWS[:, :2])
    display = DensityDisplay.from_estimator(pipeline, ROWS[:, :2], n_points=2000)
    assert_allclose(display.data.std(axis=0), 1)


def test_density_is_zero_outside_bounds_and_drawn_for_binary_rows(rng):
    X = np.abs(ROWS[:, 2:])
    model = fit_density(X, bounds=(0, np.inf), noise="auto")
    display = DensityDisplay.from_estimator(model, X)
    assert_array_equal(display.density > 0, display.grid[0] >= 0)
    X = rng.random((200, 2)) < 0.5
    model = NCEDensityEstimator(
        noise=BernoulliNoise(), max_iter=1, early_stopping=False
    )
    assert not DensityDisplay.from_estimator(model.fit(X), X).is_exact


@pytest.mark.parametrize("features", [[0, 0], [0, 1, 2], [3], ["height"], []])
def test_density_refuses_wrong_features(features):
    with pytest.raises(ValueError, match="one or two different columns"):
        DensityDisplay.from_estimator(fit_density(ROWS), ROWS, features=features)


def test_search_draws_the_mean_and_spread_of_each_noise():
    noises = ["gaussian", stats.norm(10, scale=3)]
    grid = {"ncedensityestimator__k": [4, 1], "ncedensityestimator__noise": noises}
    search = GridSearchCV(make_pipeline(GAUSSIAN), grid, cv=3).fit(ROWS[:200, :1])
    display = SearchDisplay.from_estimator(search)
    assert legend_of(display)[:2] == ["noise=gaussian", "noise=norm(10, scale=3)"]
    mean, std = (
        search.cv_results_[f"{name}_test_score"].reshape(2, 2)[::-1].T
        for name in ("mean", "std")
    )
    for i, line in enumerate(display.lines_):
        assert_allclose(line.get_data(), [[1, 4], mean[i]])
        heights = display.fill_between_[i].get_paths()[0].vertices[:, 1]
        assert_allclose(
            np.unique(heights), np.sort([mean[i] - std[i], mean[i] + std[i]], None)
        )


def test_search_marks_by_paired_differences():
    folds = np.array([0.0, 50, 100])  # Their own spread must play no part.
    gaps = [[[0, 0, 0], [0.1, 0.1, 0.1]], [[-1, 0.5, 2], [0, np.inf, 0]]]
    scores = folds - np.array(gaps)
    display = SearchDisplay(k=np.array([1, 4]), scores=scores, labels=["a", "b"]).plot()
    assert_array_equal(display.near_best_, [[True, False], [True, False]])
    assert_allclose(display.best_marker_.get_offsets(), [[1, 50]])
    assert_allclose(display.near_best_markers_.get_offsets(), [[1, 49.5]])
    assert legend_of(display)[2:] == ["best", "within one standard error of the best"]


@pytest.mark.parametrize(
    ("scores", "marks"), [([[1.0], [2.0]], [0, 1]), ([[np.nan], [-np.inf]], [0, 0])]
)
def test_search_marks_with_one_fold_or_no_score(scores, marks):
    display = SearchDisplay(k=np.array([1, 4]), scores=np.array([scores]), labels=[""])
    assert_array_equal(display.plot().near_best_, [marks])


def test_search_names_failed_fits():
    search = GridSearchCV(GAUSSIAN, {"k": [1, 2], "noise": ["gaussian", "$x_1$"]}, cv=2)
    with pytest.warns((FitFailedWarning, UserWarning)):
        search.fit(ROWS[:100])
    texts = SearchDisplay.from_estimator(search).ax_.get_legend().get_texts()
    assert_as_typed(texts[:2], ["noise=gaussian", "noise=$x_1$ (no score at k=1, 2)"])


def test_search_finds_our_k_and_the_metric():
    pipeline = make_pipeline(SelectKBest(lambda X, y: X.var(axis=0)), GAUSSIAN)
    grid = {"selectkbest__k": [1, 2], "ncedensityestimator__k": [3, 5]}
    scoring = {"one": lambda *_: 1.0, "two": lambda *_: 2.0}
    search = GridSearchCV(pipeline, grid, cv=2, scoring=scoring, refit=False)
    search.fit(ROWS[:100], np.zeros(100))
    display = SearchDisplay.from_estimator(search, metric="two")
    assert_array_equal(display.k, [3, 5])
    assert_array_equal(display.scores, np.full((2, 2, 2), 2.0))
    with pytest.raises(ValueError, match=r"metric must be one of \['one', 'two'\]"):
        SearchDisplay.from_estimator(search)
    with pytest.raises(ValueError, match="name it with param_name"):
        SearchDisplay.from_estimator(search, param_name="k")


def test_log_partition_of_densities():
    models = {name: fit_density(ROWS, k=k) for k, name in enumerate(AWKWARD[:2], 1)}
    display = LogPartitionDisplay.from_estimators(models)
    assert_array_equal(
        display.learned_.get_xdata(), [x.log_partition_ for x in models.values()]
    )
    true = 1.5 * np.log(2 * np.pi) + np.log(SCALE).sum()
    assert_allclose(display.reference_.get_xdata(), true, atol=0.1)
    assert_as_typed(display.ax_.get_yticklabels(), AWKWARD[:2])


def test_log_partition_of_a_language_model_covers_every_context():
    model = fit_language()
    display = LogPartitionDisplay.from_estimator(model, iter(TEXT))
    exact = model.log_partition([x[:i] for x in TEXT for i in range(len(x) + 1)])
    assert_allclose(display.reference, exact.mean(), atol=1e-5)
    assert_allclose(display.interval[0], np.quantile(exact, [0.025, 0.975]), atol=1e-5)
    assert display.learned == model.log_partition_
    with pytest.raises(ValueError, match="Pass held-out documents"):
        LogPartitionDisplay.from_estimator(model)


def test_loss_curves_share_axes_and_a_legend():
    first, second = fit_language(), fit_language(k=8)
    ax = LossCurveDisplay.from_estimator(first, name=AWKWARD[1]).ax_
    display = LossCurveDisplay.from_estimator(second, name=AWKWARD[3], ax=ax)
    assert_array_equal(display.line_.get_data(), [[1, 2, 3, 4], second.loss_curve_])
    assert_as_typed(ax.get_legend().get_texts(), [AWKWARD[1], AWKWARD[3]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_validation_curve():
    model = fit_language(early_stopping=True)
    display = LossCurveDisplay.from_estimator(model, validation=True)
    assert_array_equal(display.line_.get_ydata(), model.validation_scores_)
    with pytest.raises(ValueError, match="early_stopping=True"):
        LossCurveDisplay.from_estimator(fit_density(ROWS), validation=True)


def test_embedding_draws_tokens_as_typed():
    model = NegativeSamplingEmbedder(4, subsample=0, random_state=0).fit([AWKWARD] * 10)
    assert_as_typed(EmbeddingDisplay.from_estimator(model).texts_, AWKWARD)
    # Three points lie in a plane, so the map keeps their distances.
    display = EmbeddingDisplay.from_estimator(model, AWKWARD[2:])
    cosine = pdist(model.embeddings_[2:].astype(float), "cosine")
    assert_allclose(pdist(display.points), np.sqrt(2 * cosine), atol=1e-5)
    with pytest.raises(KeyError, match="absent"):
        EmbeddingDisplay.from_estimator(model, ["absent"])
    with pytest.raises(ValueError, match="n_components to 2"):
        EmbeddingDisplay.from_estimator(model, reducer=PCA(3))


@pytest.mark.parametrize("vectors", [[[1.0]], [[1.0], [2.0]], np.ones((4, 3))])
def test_embedding_keeps_labels_apart_on_degenerate_maps(vectors):
    display = EmbeddingDisplay.from_vectors(vectors, range(len(vectors)))
    boxes = [text.get_window_extent() for text in display.texts_]
    assert len(boxes) == len(vectors)
    assert not any(a.count_overlaps([b]) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize(
    "draw",
    [
        lambda model: DensityDisplay.from_estimator(model, ROWS),
        EmbeddingDisplay.from_estimator,
        LogPartitionDisplay.from_estimator,
        LossCurveDisplay.from_estimator,
        lambda model: OddCellsDisplay.from_estimator(model, ROWS),
        lambda model: SamplesDisplay.from_estimator(model, ROWS),
        SearchDisplay.from_estimator,
    ],
)
def test_unfitted_and_foreign_estimators_are_refused(draw):
    with pytest.raises(NotFittedError):
        draw(NCEDensityEstimator())
    with pytest.raises(TypeError, match="This StandardScaler has no"):
        draw(StandardScaler().fit(ROWS))
