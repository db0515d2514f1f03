import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknce import NCEDensityEstimator
from sknce.energy import CustomEnergy, MLPEnergy
from sknce.noise import BernoulliNoise, MixtureNoise
from tests.density.common import parametric, small

X = np.random.default_rng(0).random((30, 2))
RANDOM_FIT = (
    "Repeating rows changes the random draws of noise, so fits differ by chance."
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        NCEDensityEstimator(
            MLPEnergy((8,)),
            noise=MixtureNoise(warp=True, max_components=2),
            max_iter=2,
            max_partition_samples=1000,
        )
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_FIT
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"k": 0}, "k must be a positive integer, got 0"),
        ({"k": 10**12}, "k=1000000000000 would take"),
        ({"k": 10**12, "energy": "gaussian"}, "k=1000000000000 would take"),
        ({"energy": MLPEnergy((10**7, 10**7))}, "would take"),
        ({"energy": MLPEnergy((0,))}, "hidden_layer_sizes"),
        ({"objective": "softmax"}, "objective='softmax'.*'ranking'"),
        ({"contamination": 0.7}, "contamination"),
        ({"max_iter": "many"}, "max_iter"),
        ({"bounds": (0, 0.9)}, "at row 2, column 'b', outside the bounds"),
        ({"bounds": (1, 0)}, "low below high"),
        ({"bounds": (0, [1, 1, 1])}, "each of the 2 columns"),
        ({"bounds": 1}, r"must be \(low, high\)"),
        ({"bounds": (0, 1), "noise": BernoulliNoise()}, "bounds=None"),
        ({"bounds": (0, 1), "noise": stats.norm(9, 1)}, "within bounds"),
        ({"noise": stats.uniform(0, 0.9)}, "zero at row 2"),
    ],
)
def test_a_bad_parameter_is_named(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NCEDensityEstimator(**{"energy": "mlp"} | params).fit(
            pd.DataFrame(X, columns=["a", "b"])
        )


def test_bad_rows_and_weights_are_named():
    with pytest.raises(ValueError, match="too few rows: n_samples=3"):
        small().fit(X[:3])
    with pytest.raises(ValueError, match="too few rows of positive sample_weight"):
        small().fit(X, sample_weight=np.arange(30) < 2)
    with pytest.raises(ValueError, match=r"sample_weight is -1\.0 at row 0"):
        small().fit(X, sample_weight=np.arange(30) - 1)
    with pytest.raises(ValueError, match="more rows than the 10 columns"):
        parametric("gaussian").fit(X.reshape(6, 10))


@pytest.mark.parametrize("warm_start", [False, True])
def test_an_interrupted_refit_leaves_the_old_fit(warm_start, monkeypatch):
    model = small(noise="gaussian", max_iter=2, early_stopping=False).fit(X)
    scores = model.set_params(warm_start=warm_start).score_samples(X)

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPEnergy, "log_partition", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(2 * X)
    assert_array_equal(model.score_samples(X), scores)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", ["gaussian", GaussianMixture()])
def test_the_parts_know_the_column_names(noise):
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = parametric("gaussian", noise=noise).fit(frame)
    for score in (model.noise_.score_samples, model.energy_.energy):
        assert np.isfinite(score(frame)).all()
        with pytest.raises(ValueError, match="same order"):
            score(frame[["b", "a"]])


def test_verbose_shows_progress(capsys):
    parametric("gaussian", noise="auto", bounds=(-50, np.inf), verbose=1).fit(X)
    (bar,) = capsys.readouterr().err.rstrip().split("\n")
    assert "training" in bar
    assert "loss" in bar


@pytest.mark.parametrize("value", [0.0, 0.02, 20.0])
@pytest.mark.parametrize("energy", ["gaussian", MLPEnergy((4,))])
def test_any_change_in_a_constant_column_is_an_outlier(energy, value, rng):
    rows = np.column_stack([rng.normal(size=99), np.full(99, value)])
    model = parametric(energy, max_iter=20 if energy == "gaussian" else 1)
    model.set_params(early_stopping=False).fit(rows)
    new = np.array([[0, value], [0, value * 1.0001 + 1e-9], [0, 2 * value + 0.02]])
    assert_array_equal(model.predict(new), [1, -1, -1])
    assert model.predict(new[:1].astype(np.float32)) == 1


@pytest.mark.filterwarnings("ignore:The learned log Z")
def test_any_change_in_a_constant_count_is_an_outlier(rng):
    rows = np.column_stack([rng.poisson(3, 200), np.full(200, 5)])
    first_column = CustomEnergy(lambda theta, X: theta[0] * (X[:, 0] - 3) ** 2, [1.0])
    model = parametric(first_column, column_types="integer", bounds=(0, 20)).fit(rows)
    assert_array_equal(model.predict([[3, 5], [3, 6], [3, 4]]), [1, -1, -1])
