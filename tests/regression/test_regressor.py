"""The regressor's distributions, against known answers and against each other."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknce import NCERegressor, log_likelihood_scorer
from sknce._table_model.heads import first_heads
from sknce.plotting import CoverageDisplay, IntervalDisplay

pytestmark = pytest.mark.filterwarnings("ignore:The held-out score was still rising")


def quick(**params):
    sizes = {"n_networks": 2, "n_units": 16, "n_blocks": 1, "max_iter": 15}
    return NCERegressor(random_state=0, **sizes | params)


_rng = np.random.default_rng(0)
X = _rng.uniform(0, 1, (1500, 1))
_amounts = _rng.lognormal(X[:, 0], 0.5) * (_rng.random(1500) < X[:, 0])
TARGETS = {
    "real": _rng.normal(3 * X[:, 0], 0.2 + X[:, 0]),
    "counts": _rng.poisson(3 * X[:, 0] ** 2),
    "often zero": _amounts,
    "rounded, often zero": _amounts.round(1),
    "a code off the grid": np.where(X[:, 0] < 0.2, -7, 10 * _rng.poisson(20, 1500)),
    "bits": _rng.random(1500) < X[:, 0],
}
every_target = pytest.mark.parametrize("name", TARGETS)


@cache
def fitted(name):
    return quick().fit(X, TARGETS[name])


def outcomes(name, x):
    """Return all values of y, or a fine grid, with their probabilities given x."""
    y, sizes = {
        "real": (np.arange(-30, 30, 0.005), 0.005),
        "often zero": (np.r_[0, np.arange(-30, 90, 0.005) + 0.0025], 0.005),
        "rounded, often zero": (np.arange(-900, 2000) / 10, 0.1),
        "a code off the grid": (np.r_[-7, -5000:5000:10], 1),
    }.get(name, (np.arange(-300, 300), 1))
    y = np.sort(y)
    sizes = np.where((y == 0) & (name == "often zero"), 1, sizes)
    return y, sizes * np.exp(fitted(name).log_density(np.full((len(y), 1), x), y))


@every_target
def test_all_verbs_describe_one_normalized_distribution(name):
    model, (y, p) = fitted(name), outcomes(name, 0.6)
    assert p.sum() == pytest.approx(1, abs=1e-3)
    if TARGETS[name].min() >= 0:
        p = p * (y >= 0) * (y <= 1 if name == "bits" else 1)
    p /= p.sum()
    (mean,), (std,) = model.predict([[0.6]], return_std=True)
    assert mean == pytest.approx(y @ p, abs=0.02 * std)
    assert std == pytest.approx(np.sqrt((y - y @ p) ** 2 @ p), rel=0.08)
    levels = [0.03, 0.25, 0.5, 0.8, 0.97]
    expected = y[np.searchsorted(np.cumsum(p), levels)]
    assert_allclose(model.predict_quantiles([[0.6]], levels)[0], expected, atol=0.01)
    draws = np.sort(model.sample_y([[0.6]], 20_000, random_state=0)[0])
    shares = np.searchsorted(draws, y + 1e-9) / len(draws)
    assert_allclose(shares, np.cumsum(p), atol=0.015)


@every_target
def test_heads_score_as_the_kernel_does(name):
    model = fitted(name)._models[0]
    rows, network = model._encode(X, TARGETS[name].astype(float)), model.kinds[0][0]
    (head,) = first_heads([network], rows)
    scores = head.log_probability(rows.cells[:, 0])
    assert_allclose(scores, network.sums(rows)[0], atol=1e-4)


@every_target
def test_quantiles_never_cross_and_draws_keep_steps_and_walls(name, rng):
    model, levels = fitted(name), np.r_[1e-9, rng.random(20), 1 - 1e-9]
    quantiles = model.predict_quantiles(X[:30], levels)
    assert (np.diff(quantiles[:, levels.argsort()]) >= 0).all()
    values = np.c_[quantiles, model.sample_y(X[:30], 50, random_state=0)]
    assert values.min() >= 0 or TARGETS[name].min() < 0
    assert (values % 1 == 0).all() == (TARGETS[name] % 1 == 0).all()


def test_zeros_and_counts_have_their_true_probabilities():
    for x in (0.3, 0.8):
        zero = np.exp(fitted("often zero").log_density([[x]], [0.0]))
        assert zero == pytest.approx(1 - x, abs=0.07)
        counts = np.exp(fitted("counts").log_density([[x]] * 4, range(4)))
        assert_allclose(counts, stats.poisson(3 * x**2).pmf(range(4)), atol=0.06)


def test_linear_mean_and_linear_spread_give_straight_quantiles(rng):
    x, levels = rng.uniform(0, 1, 6000), np.array([0.1, 0.5, 0.9])
    model = quick().fit(x[:, None], rng.normal(5 + 4 * x, 0.5 + x))
    x = np.linspace(0.05, 0.95, 10)[:, None]
    lines = 5 + 4 * x + (0.5 + x) * stats.norm.ppf(levels)
    errors = (model.predict_quantiles(x, levels) - lines) / (0.5 + x)
    assert np.abs(errors).max() < 0.2


def test_defaults_match_a_linear_model_on_few_noisy_rows(rng):
    X = rng.normal(size=(2300, 5))
    y = X.sum(axis=1) + 4 * rng.normal(size=len(X))
    ridge = BayesianRidge().fit(X[:300], y[:300]).predict(X[300:], return_std=True)
    model = NCERegressor(random_state=0).fit(X[:300], y[:300])
    best = stats.norm.logpdf(y[300:], *ridge).mean()
    assert log_likelihood_scorer(model, X[300:], y[300:]) > best - 0.03


@pytest.mark.parametrize(("n_rows", "n_columns"), [(12, 3), (40, 3), (20, 25)])
def test_intervals_hold_their_level_on_tiny_tables(rng, n_rows, n_columns):
    held = []
    for _ in range(8):
        X = rng.normal(size=(n_rows + 100, n_columns))
        y = X[:, :3].sum(axis=1) + rng.normal(size=len(X))
        # The networks learn their rows by heart, as those of the defaults do.
        model = quick(n_networks=4, max_iter=25, learning_rate=0.03)
        low, high = model.fit(X[:n_rows], y[:n_rows]).predict_interval(X[n_rows:]).T
        held.append((low <= y[n_rows:]) & (y[n_rows:] <= high))
    assert 0.85 < np.mean(held) < 0.96


def test_a_tight_line_holds_for_new_rows_just_beyond_the_old(rng):
    X = rng.normal(size=(1200, 3))
    y = X.sum(axis=1) + rng.normal(0, 0.01, len(X))
    logs = quick().fit(X[:200], y[:200]).log_density(X[200:], y[200:])
    assert logs.mean() > stats.norm(0, 0.01).logpdf(0) - 0.5 - 0.25
    assert logs.min() > -25


def test_a_line_holds_along_a_long_tail_but_not_to_a_wild_cell(rng):
    X = rng.lognormal(0, 1.5, (400, 2))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    assert_allclose(quick().fit(X, y).predict(X), X.sum(axis=1), rtol=0.05, atol=1)
    model = quick().fit(np.r_[X, [[1e9, 1]]], np.r_[y, 2])
    assert np.median(np.abs(model.predict(X) - X.sum(axis=1))) < 1


def test_two_modes_stay_apart(rng):
    y = rng.choice([-1, 1], len(X)) * (1 + X[:, 0]) + rng.normal(0, 0.1, len(X))
    model = quick(n_networks=5).fit(X, y)
    logs = model.log_density([[0.5]] * 3, [-1.5, 0, 1.5])
    assert_allclose(logs[::2], stats.norm(0, 0.1).logpdf(0) - np.log(2), atol=0.3)
    assert_allclose(model.predict_interval([[0.5]], 0.5), [[-1.5, 1.5]], atol=0.05)
    assert logs[1] < -4


@pytest.mark.parametrize("as_dates", [False, True])
def test_a_trend_does_not_turn_back(rng, as_dates):
    def table(days):
        return (np.datetime64("2020-01-01") + days if as_dates else days)[:, None]

    days = np.arange(1001)
    model = quick().fit(table(days), 100 + 2 * days + rng.normal(0, 20, len(days)))
    before, inside, *after = model.predict(table(np.array([-500, 990, 1200, 50_000])))
    assert inside == pytest.approx(2080, abs=25)
    assert before < 130
    assert min(after) > inside - 10


def test_several_outputs_are_joint(rng):
    first = rng.normal(X[:, 0], 1)
    Y = pd.DataFrame({"a": first, "b": rng.normal(10 - first, 0.1)})
    model = quick().fit(X, Y)
    assert_allclose(model.predict([[0.5]]), [[0.5, 9.5]], atol=0.2)
    ends = [[[-0.5, 1.5], [8.5, 10.5]]]
    assert_allclose(model.predict_interval([[0.5]], 0.683), ends, atol=0.25)
    draws = model.sample_y([[0.1], [0.9]], 500, random_state=0)
    assert draws.shape == (2, 2, 500)
    assert draws.sum(axis=1).std() == pytest.approx(0.1, abs=0.03)
    entropy = stats.norm(0, [1, 0.1]).entropy().sum()
    assert model.log_density(X, Y).mean() == pytest.approx(-entropy, abs=0.1)
    with pytest.raises(ValueError, match="y has 1 columns"):
        model.log_density(X, first)


def test_a_raw_frame(rng):
    n = 900
    frame = pd.DataFrame(
        {
            "id": [f"row {i}" for i in range(n)],
            "kind": rng.choice(["a", "b"], n),
            "day": pd.Timestamp("2021-01-04") + pd.to_timedelta(np.arange(n), "D"),
            "size": rng.normal(size=n),
            "empty": np.nan,
        }
    )
    y = 3 * (frame.kind == "a") + 2 * (frame.day.dt.day_of_week > 4) + 2 * frame["size"]
    frame.loc[::4, "size"] = np.nan
    model = quick(max_iter=30).fit(frame, y + rng.normal(0, 0.2, n))
    new = frame[:3].assign(kind=["a", "a", "new"], size=[1, None, 1], empty="text")
    mean, std = model.predict(new, return_std=True)
    assert_allclose(mean[:2], [5, 3], atol=0.6)
    assert std[0] < 0.6 < 1.4 < std[1]
    assert 1.5 < mean[2] < 5.5


def test_weights_count_and_zero_weights_leave_rows_out(rng):
    y = rng.choice([0.0, 10.0], len(X)) + rng.normal(size=len(X))
    model = quick().fit(X, y, sample_weight=np.where(y > 5, 3, 1))
    assert model.predict(X).mean() == pytest.approx(7.5, abs=0.6)
    model = quick(max_iter=1).fit(X, y, sample_weight=y > 5)
    assert_array_equal(
        model.predict(X), quick(max_iter=1).fit(X[y > 5], y[y > 5]).predict(X)
    )


def test_units_and_wild_cells_do_not_matter():
    y = TARGETS["real"]
    clean = fitted("real").log_density(X, y).mean()
    scaled = quick().fit(X * 1e-9, y * 1e12).log_density(X * 1e-9, y * 1e12)
    assert scaled.mean() + np.log(1e12) == pytest.approx(clean, abs=0.02)
    stds = [
        quick(max_iter=1).fit(X[:99], y[:99] * unit).predict(X[:1], True)[1] / unit
        for unit in (1, 1e-200)
    ]
    assert_allclose(*stds, rtol=0.05)
    model = quick().fit(np.r_[X, [[3e38], [0.5]]], np.r_[y, 0, -3e38])
    assert model.log_density(X, y).mean() == pytest.approx(clean, abs=0.03)
    assert_allclose(model.predict(X), 3 * X[:, 0], atol=0.3)
    assert np.isfinite(model.log_density([[-1e308], [1e308]], [1e149, -1e149])).all()


@pytest.mark.parametrize("point_masses", [True, False])
@pytest.mark.parametrize("value", [0, -2.5])
def test_a_constant_target(value, point_masses):
    model = quick(point_masses=point_masses, max_iter=1).fit(X[:50], [value] * 50)
    assert_array_equal(model.predict(X[:2], return_std=True), [[value] * 2, [0, 0]])
    assert (model.predict_interval(X[:2]) == value).all()
    assert (model.sample_y(X[:2], 5) == value).all()
    same, other = model.log_density(X[:2], [value, value + 1])
    assert same > other + 10


def test_log_partition_is_learned_and_more_noise_samples_help(rng):
    y = np.sin(8 * X[:, 0]) + rng.normal(0, 0.02, len(X))
    models = [quick(noise="gaussian", k=k, max_iter=3).fit(X, y) for k in (1, 32)]
    few, many = (log_likelihood_scorer(model, X, y) for model in models)
    assert many > few + 0.1
    own = fitted("real")._models[0]
    network = own.kinds[0][0]
    log_z = network.sums(own._encode(X))[1]
    assert network.learned_log_partition != 0
    assert np.abs(log_z - network.learned_log_partition).mean() < 0.1


def test_the_scorer_sees_through_a_pipeline_and_weighs_rows():
    y = TARGETS["real"]
    pipeline = make_pipeline(StandardScaler(), quick(max_iter=1)).fit(X, y)
    logs = pipeline[-1].log_density(pipeline[0].transform(X), y)
    score = log_likelihood_scorer(pipeline, X, y, sample_weight=X[:, 0])
    assert score == pytest.approx(np.average(logs, weights=X[:, 0]))


def test_threads_change_no_result_and_one_bar_is_shown(capsys):
    model = quick(n_jobs=2, verbose=1).fit(X, TARGETS["real"])
    assert capsys.readouterr().err.count("\n") == 1
    assert_array_equal(model.sample_y(X, 2, 0), fitted("real").sample_y(X, 2, 0))


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        (6, [1, 2, None, 4, 5, 6], "y contains NaN at row 2"),
        (6, pd.array([1, 2, 3, None, 5, 6]), "y contains NaN at row 3"),
        (6, np.ma.masked_equal(range(6), 4), "y contains NaN at row 4"),
        (6, [1, np.inf, 3, 4, 5, 6], "y contains infinity.* at row 1"),
        (6, list("abcdef"), "of y holds text"),
        (6, range(5), "X has 6 rows and y has 5"),
        (1, [1], "too few rows: n_samples=1"),
    ],
)
def test_bad_training_input_is_named(rows, y, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X[:rows], y)


@pytest.mark.parametrize("level", [0, 1, 90, -0.1, np.nan, "0.9"])
def test_a_bad_level_is_named(level):
    with pytest.raises(ValueError, match=r"level must be a number in \(0, 1\)"):
        fitted("real").predict_interval(X, level)
    with pytest.raises(ValueError, match=r"quantiles must be a number in \(0, 1\)"):
        fitted("real").predict_quantiles(X, [0.5, level])


@pytest.mark.parametrize("name", ["real", "counts"])
def test_displays(name):
    model, y = fitted(name), TARGETS[name]
    display = IntervalDisplay.from_estimator(model, X[:99], y[:99], feature=0)
    assert_allclose(display.intervals[0.9].T, model.predict_interval(X[:99]))
    assert_array_equal(display.line_.get_xdata(), np.sort(X[:99, 0]))
    display = CoverageDisplay.from_estimator(model, X, y)
    assert_allclose(display.shares, display.levels, atol=0.06)
    assert CoverageDisplay.from_estimator(model, X[:99], y[:99] + 9).shares.max() < 0.1
    with pytest.raises(ValueError, match="output=1"):
        CoverageDisplay.from_estimator(model, X[:9], y[:9], output=1)


@parametrize_with_checks(
    [quick(n_networks=1, max_iter=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Repeats change the batches."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
