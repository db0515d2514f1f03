"""What scikit-learn's tools expect of every estimator."""

import inspect
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from sknce.noise import UnigramNoise
from tests.contract.cases import TABLE_CASES, TEXT_CASES, every_case, for_each

pytestmark = pytest.mark.filterwarnings("ignore:The held-out score was still rising")

NEED_A_FIT = (
    "decision_function",
    "log_partition",
    "perplexity",
    "predict",
    "predict_proba",
    "score_samples",
    "score_tokens",
    "transform",
)


@every_case
def test_parameters_survive_clone_set_params_and_fit(case):
    estimator = case.make()
    params = estimator.get_params()
    assert set(vars(type(estimator)())) == set(estimator.get_params(deep=False))
    assert type(estimator)().set_params(**params).get_params() == params
    assert estimator.fit(case.X, case.y) is estimator
    assert estimator.get_params() == params
    assert repr(clone(estimator).get_params()) == repr(params)
    assert len(estimator.loss_curve_) == estimator.n_iter_ > 0
    assert not get_tags(estimator).non_deterministic


@every_case
def test_y_is_second_and_the_rest_is_keyword_only(case):
    for name in ("fit", "partial_fit", "score"):
        if hasattr(case.prototype, name):
            signature = inspect.signature(getattr(case.prototype, name))
            positional = [
                each.name
                for each in signature.parameters.values()
                if each.kind is each.POSITIONAL_OR_KEYWORD
            ]
            assert positional == ["X", "y"]


@every_case
def test_unfitted(case):
    estimator = case.make()
    with pytest.raises(NotFittedError):
        estimator.score(case.X, case.y)
    for name in NEED_A_FIT:
        if hasattr(estimator, name):
            with pytest.raises(NotFittedError):
                getattr(estimator, name)(case.X)


@every_case
def test_the_seed_alone_decides_the_fit(case):
    first = case.fitted()
    expected = case.output(first)
    other = case.fit(random_state=1)
    assert not np.array_equal(case.output(other), expected)
    assert_array_equal(
        case.output(other.set_params(random_state=0).fit(case.X, case.y)), expected
    )
    assert first.score(case.X, case.y) == other.score(case.X, case.y)


@every_case
def test_pickle_and_memory_mapped_joblib(case, tmp_path):
    fitted = case.fitted()
    joblib.dump(fitted, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for copy in (pickle.loads(pickle.dumps(fitted)), mapped):
        assert_array_equal(case.output(copy), case.output(fitted))
        assert copy.score(case.X, case.y) == fitted.score(case.X, case.y)
    for each in (fitted, mapped):
        if hasattr(each, "partial_fit"):
            each.partial_fit(case.X, case.y)
        else:
            each.set_params(warm_start=True).fit(case.X, case.y)
    assert_array_equal(case.output(mapped), case.output(fitted))


@every_case
def test_read_only_input(case):
    X, y = (None if each is None else np.array(each) for each in (case.X, case.y))
    for array in (X, y):
        if array is not None:
            array.flags.writeable = False
    assert_array_equal(
        case.output(case.make().fit(X, y), X), case.output(case.fitted())
    )


@every_case
def test_rows_do_not_depend_on_their_batch(case):
    fitted = case.fitted()
    assert_allclose(
        case.output(fitted, case.X[6::-1]), case.output(fitted)[6::-1], 1e-5, 1e-6
    )


@every_case
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_cross_validated_scores_match_the_known_answer(case, n_jobs):
    low, high = case.score_range
    pipeline = make_pipeline(
        FunctionTransformer(), case.make(n_jobs=n_jobs, **case.thorough)
    )
    assert low < cross_val_score(pipeline, case.X, case.y, cv=2).mean() <= high


@every_case
def test_the_known_answer_takes_training(case):
    untrained = case.make(learning_rate=1e-9, max_iter=1)
    if case.name == "language":  # Its counts need no training.
        untrained.set_params(mixture=False)
    assert cross_val_score(untrained, case.X, case.y, cv=2).mean() < case.score_range[0]


@every_case
def test_a_pipeline_scores_under_metadata_routing(case):
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(FunctionTransformer(), case.make()).fit(case.X, case.y)
        assert pipeline.score(case.X, case.y) == pipeline[-1].score(case.X, case.y)


@every_case
def test_a_parallel_search_gives_the_serial_scores(case):
    pipeline = make_pipeline(FunctionTransformer(), case.make())
    grid = {f"{pipeline.steps[-1][0]}__{key}": each for key, each in case.grid.items()}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs, error_score="raise")
        .fit(case.X, case.y)
        .cv_results_["mean_test_score"]
        for n_jobs in (None, 2)
    )
    assert np.isfinite(serial).all()
    assert_array_equal(parallel, serial)


@every_case
def test_a_search_carries_on_past_a_diverged_fit(case):
    grid = {"learning_rate": [1e30, case.prototype.learning_rate]}
    with (
        pytest.warns(UserWarning, match="non-finite"),
        pytest.warns(FitFailedWarning, match="diverged.*learning_rate"),
    ):
        search = GridSearchCV(case.make(), grid, cv=2).fit(case.X, case.y)
    assert search.best_index_ == 1


@for_each([case for case in TABLE_CASES + TEXT_CASES if "noise" in case.grid])
def test_nested_parameters_need_an_object(case):
    with pytest.raises(ValueError, match=r"is a name.*Pass noise=sknce\.noise\."):
        case.make().set_params(noise__exponent=0.5)
    estimator = case.make().set_params(noise=UnigramNoise(), noise__exponent=0.5)
    assert estimator.noise.exponent == 0.5


@every_case
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("k", 0),
        ("k", 1.5),
        ("max_iter", 0),
        ("learning_rate", -1),
        ("n_jobs", 0),
        ("random_state", "seed"),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_it_unfitted(case, name, value):
    estimator = case.make(**{name: value})
    with pytest.raises(ValueError, match=f"{name} must be .*{value!r}"):
        estimator.fit(case.X, case.y)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)


@every_case
def test_sizes_beyond_memory_are_refused(case):
    names = {"k", "n_components"} & set(case.prototype.get_params())
    for name in names - ({"k"} if case.name == "encoder" else set()):
        message = f"{name}=1000000000000.*(GB of memory|at most 10,000 draws)"
        with pytest.raises(ValueError, match=message):
            case.fit(**{name: 10**12})


@every_case
def test_empty_input_is_refused(case):
    with pytest.raises(ValueError, match=r"0 sample|empty"):
        case.make().fit(case.X[:0], None if case.y is None else case.y[:0])
