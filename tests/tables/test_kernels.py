"""The kernels of the table model, against plain NumPy and finite differences."""

from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from sknce._kernels.chains import log_cells
from sknce._kernels.knots import interpolate, locate
from sknce._table_model.fitting import rank_parts
from sknce._table_model.margin import HIDDEN, OWN_NOISE, TERM, UNCOUNTED, UNTRAINED
from sknce._table_model.network import Design, TableNetwork
from sknce._table_model.parts import Parts
from sknce._table_model.regression import Regression
from sknce._table_model.warp import ColumnWarp
from sknce._tables.inference import Reading, infer_space
from sknce._tables.reading import RawTable
from sknce.objectives import make_objective
from tests.tables.twin import Twin, fixed_noise

N = 37


@cache
def problem(is_tied=False):
    """Return a network with random weights and heads of every kind, and rows for it."""
    rng, n = np.random.default_rng(0), 600
    bill = rng.lognormal(6, 1, n).round()
    table = pd.DataFrame(
        {
            "level": rng.choice(list("abc"), n),
            "real": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "mass": np.maximum(rng.normal(size=n), 0),
            "count": rng.poisson(2, n),
            "bill": np.where(rng.random(n) < 0.2, 500, bill),
            "paid": np.where(rng.random(n) < 0.4, bill, rng.lognormal(6, 1, n).round()),
        }
    )
    raw = RawTable.of(table)
    space = infer_space(raw, Reading(bounds={"mass": (0, None), "count": (0, 12)}))
    parts = Parts(space, X := space.read(raw), np.ones(n))
    assert len(parts.copies) == 2
    root = np.eye(7) + rng.normal(0, 0.2, (7, 7))
    moments = rng.normal(0, 0.1, 7), root @ root.T
    design = Design(21, 2, 3, (1.0, 5.0), is_two_way=is_tied, is_tied=is_tied)
    network = TableNetwork(parts, *rank_parts(parts, range(6)), moments, design, rng)
    for number in range(len(network.wiring.matrices)):
        matrix, is_used = network.wiring.view(network.weights.value, number)
        matrix += rng.normal(0, 0.12, matrix.shape) * is_used
    rows = parts.encode(parts.expand(X[:N]))
    rows.flags[:] |= np.uint16(HIDDEN) * (rng.random(rows.flags.shape) < 0.15)
    return network, rows


@pytest.mark.parametrize("is_tied", [False, True])
def test_scores_and_draws_match_the_twin(is_tied, level, rng):
    network, rows = problem(is_tied)
    heads = Twin(network, rows).heads(network.weights.value)
    scores = np.array([head.cell - head.whole for head in heads])
    is_known = rows.cells[:, network.order, TERM].T >= 0
    is_counted = is_known & (rows.flags[:, network.order].T & UNCOUNTED == 0)
    expected = np.where(is_counted, scores, 0).sum(0), sum(head.whole for head in heads)
    assert_allclose(network.sums(rows), expected, atol=2e-4)
    kernel = network.kernel
    tapes = kernel.tapes(N)
    for place, head in enumerate(heads):
        # A regression on all known cells has no meaning in the middle of a row.
        start, stop = (0, len(heads)) if is_tied else (max(place - 1, 0), place)
        kernel.advance(rows.cells, rows.flags, tapes, start, stop)
        quantiles = rng.random(N)
        term, low, score = drawn = kernel.draw(place, tapes, np.arange(N), quantiles)
        last = kernel.draw(place, tapes, [N - 1], quantiles[-1:])
        assert_array_equal(last, drawn[:, -1:])
        assert_allclose(score, np.where(is_known[place], scores[place], 0), atol=1e-4)
        expected_term, expected_low = head.draw(quantiles)
        assert_array_equal(term, expected_term)
        assert_allclose((low - expected_low)[term == head.n_values], 0, atol=2e-3)
    places, marks = np.arange(len(heads)), rng.random((len(heads), N)) < 0.5
    marks[0] = False
    described = kernel.describe(rows.cells, rows.flags, places, marks)
    for head, lines, is_wanted in zip(heads, described, marks, strict=True):
        expected = np.vstack([head.shares, head.location, head.scale])
        assert_allclose(lines, expected[:, is_wanted], 1e-4, 1e-4)


def gradient(network, rows, weights, **settings):
    """Return the kernel's gradient, as Adam's first moment after one idle step."""
    network = deepcopy(network)
    settings = {"dropout": 0, "seed": 0, "alpha": 0, "sparsity": 0} | settings
    arrays = np.float32(weights), np.array([len(weights)]), np.zeros(1)
    total = network.kernel.train(rows.cells, rows.flags, *arrays, **settings)
    return total, network.weights.mean * 10 * weights.sum()


def assert_slopes(network, found, function, rng, **tolerances):
    """Compare a gradient with a function's slope along each matrix of weights."""
    for number in range(len(network.wiring.matrices)):
        move = np.zeros(len(found))
        matrix, is_used = network.wiring.view(move, number)
        matrix += rng.normal(size=matrix.shape) * is_used
        if move.any() and number != 3:  # The learned log Z is no part of the heads.
            ends = [function(network.weights.value + h * move) for h in (1e-6, -1e-6)]
            slope = (ends[0] - ends[1]) / 2e-6
            assert found @ move == pytest.approx(slope, **tolerances), number


def slopes_of(objective, ratios, log_partition):
    """Return the public objective's derivatives by the cell's and the draws' scores."""
    zeros = np.zeros_like(ratios)
    result = make_objective(objective).loss_gradient(
        ratios[0], ratios[1:].T, zeros[0], zeros[1:].T, log_partition=log_partition
    )
    return np.vstack([result.d_scores, result.d_noise_scores.T])


@pytest.mark.parametrize(
    ("objective", "is_tied"),
    [("binary", False), ("ranking", True), ("importance", False)],
)
def test_against_itself_the_gradient_is_the_expected_one(
    objective, is_tied, level, rng
):
    (network, rows), k = problem(is_tied), 3
    rows = rows._replace(flags=rows.flags.copy())
    rows.flags[:5] |= UNTRAINED
    twin, weights = Twin(network, rows), rng.random(N)
    learned = network.wiring.view(network.weights.value, 3)[0][0].astype(float)
    heads = twin.heads(network.weights.value)
    factors = np.array(
        [
            slopes_of(objective, np.tile(head.whole, (k + 1, 1)), log_z)
            for head, log_z in zip(heads, learned, strict=True)
        ]
    )
    is_known = rows.cells[:, network.order, TERM].T >= 0
    factors *= (is_known * weights * (np.arange(N) >= 5))[:, None]

    def loss(values):
        pairs = zip(twin.heads(values), factors, strict=True)
        return sum(f[0] @ head.cell + f[1:].sum(0) @ head.whole for head, f in pairs)

    total, found = gradient(network, rows, weights, objective=objective, k=k)
    assert total == pytest.approx(network.sums(rows)[0][5:] @ weights[5:], rel=1e-4)
    assert_slopes(network, found, loss, rng, rel=2e-3, abs=2e-3)
    expected = -factors.sum(axis=(1, 2)) * (objective == "binary")
    assert_allclose(network.wiring.view(found, 3)[0][0], expected, atol=1e-3)


@pytest.mark.parametrize("objective", ["binary", "ranking", "importance"])
def test_against_a_fixed_noise_the_gradient_is_the_objectives(objective, level, rng):
    (network, rows), k = problem(), 3
    rows = rows.take(np.arange(32))
    rows.flags[:] &= ~np.uint16(OWN_NOISE)
    terms = rng.normal(0, 0.5, (7, network.wiring.n_outputs)).astype(np.float32)
    bumps = rng.normal(0, 0.5, (32, 5, 2, 4)).astype(np.float32)
    twin = Twin(network, rows)
    learned = network.wiring.view(network.weights.value, 3)[0][0].astype(float)
    points, factors = [], []
    for place, head in enumerate(twin.heads(network.weights.value)):
        noise, own, shared = fixed_noise(twin, place, terms, bumps)
        points.append([head.draw(own, within_cell=True)])
        points[-1] += [noise.draw((shared + i) / k) for i in range(k)]
        ratios = [head.at(*x) - noise.at(*x) + noise.whole for x in points[-1]]
        factors.append(slopes_of(objective, np.array(ratios), learned[place]))
        factors[-1][:, rows.cells[:, network.order[place], TERM] < 0] = 0

    def loss(values):
        triples = zip(twin.heads(values), points, factors, strict=True)
        return sum(np.vdot(f, [head.at(*x) for x in some]) for head, some, f in triples)

    settings = {"objective": objective, "k": k, "noise_terms": terms, "noise": bumps}
    _, found = gradient(network, rows, np.ones(32), **settings)
    assert_slopes(network, found, loss, rng, rel=0.01, abs=0.02)


def test_a_step_is_adamw_with_an_l1_penalty_and_keeps_the_masks(level):
    network, rows = problem()
    settings = {"objective": "binary", "k": 1, "dropout": 0.3, "seed": 5}
    _, found = gradient(network, rows, np.ones(N), **settings)
    assert not np.allclose(
        found, gradient(network, rows, np.ones(N), **settings | {"seed": 6})[1]
    )
    moved, arrays = (
        deepcopy(network),
        (np.ones(N, np.float32), np.array([N]), np.array([0.01])),
    )
    moved.kernel.train(
        rows.cells, rows.flags, *arrays, alpha=2, sparsity=0.4, **settings
    )
    for number, (*_, decay, shrink) in enumerate(network.wiring.matrices):
        before, is_used = network.wiring.view(network.weights.value, number)
        slope = network.wiring.view(found, number)[0] / N
        expected = before * np.exp(-0.02 * decay) - 0.01 * slope / (
            np.abs(slope) + 1e-8
        )
        expected -= np.clip(expected, -0.004 * shrink, 0.004 * shrink)
        after = network.wiring.view(moved.weights.value, number)[0]
        assert_allclose(after[is_used], expected[is_used], atol=1e-5)
        assert not after[~is_used].any()


def test_a_rows_score_is_exactly_the_same_in_any_batch(level, rng):
    network, rows = problem()
    for some in (rng.permutation(N), np.array([7]), np.arange(3 * N) % N):
        assert_array_equal(network.sums(rows.take(some)), network.sums(rows)[:, some])


def test_extreme_weights_and_cells_have_finite_scores(level, rng):
    network, rows = deepcopy(problem())
    network.weights.value[:] *= 5
    rows.cells[..., 1] = 1400 * rng.choice([-1, 1], rows.flags.shape)
    rows.cells[..., 2] *= 10.0 ** -rng.integers(30, size=rows.flags.shape)
    rows.cells[..., 4] = rng.choice([np.nan, -5, 1e9], rows.flags.shape)
    assert np.isfinite(network.sums(rows)).all()


def test_arrays_that_do_not_fit_are_refused():
    network, (_, cells, flags, *_) = problem()
    kernel = network.kernel
    for call in [
        lambda: kernel.score(cells[1:], flags),
        lambda: kernel.score(cells[:, 1:].copy(), flags[:, 1:].copy()),
        lambda: kernel.advance(cells, flags, kernel.tapes(1), 0, 1),
        lambda: kernel.advance(cells, flags, kernel.tapes(N), 0, 99),
        lambda: gradient(
            network, problem()[1], np.ones(N - 1), objective="binary", k=1
        ),
    ]:
        with pytest.raises(ValueError, match="not fit"):
            call()


@pytest.mark.parametrize("is_two_way", [False, True])
def test_regression_conditions_on_the_known_values_alone(is_two_way, rng):
    roots, means = rng.normal(size=(2, 6, 6)), rng.normal(size=(2, 6))
    covariances = roots @ roots.transpose(0, 2, 1) + 0.1 * np.eye(6)
    mapped = np.where(rng.random((20, 6)) < 0.4, np.nan, rng.normal(size=(2, 20, 6)))
    chain = Regression.of(means, np.linalg.cholesky(covariances))
    found = chain.condition(mapped, np.array([1, 0]), is_two_way)
    for j, row, k in np.ndindex(found.shape[1:]):
        x, covariance = mapped[1 - k, row] - means[k], covariances[k]
        known = np.flatnonzero(~np.isnan(x if is_two_way and np.isnan(x[j]) else x[:j]))
        slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, j])
        variance = covariance[j, j] - slopes @ covariance[known, j]
        assert_allclose(
            found[:, j, row, k], [means[k, j] + slopes @ x[known], variance**0.5]
        )


@pytest.mark.parametrize("width", [0, 1e-9, 1e-3, 0.1, 0.45, 3, 80])
def test_a_normals_mean_density_is_right_in_any_interval(width):
    middles = np.array([0, 0.1, -2, 7, -29, 33, -90.0])
    cells = np.array([2 * middles + 1, np.full(7, 2.0 * width), np.full(7, 0.3)])
    ones = np.ones((7, 1))
    found = log_cells(cells[:, None], np.int64(0 * ones), ones, 2 * ones, 0 * ones)
    points = middles + width * (np.arange(200_000)[:, None] / 200_000 - 0.4999975)
    expected = logsumexp(stats.norm.logpdf(points), axis=0) - np.log(len(points))
    assert_allclose(found[:, 0], expected + 0.3, atol=1e-4)


@given(
    st.lists(st.integers(-50, 50), min_size=1, max_size=200),
    st.sampled_from([1e-200, 1.0, 1e200]),
    st.booleans(),
)
def test_a_warp_rises_inverts_and_has_its_slope(values, unit, is_integer):
    x = (np.array(values, dtype=float) ** 3 + 7) * unit
    warp = ColumnWarp.fit(x, np.ones(len(x)), unit * is_integer)
    points = (np.linspace(-60, 60, 41) + 0.0123) ** 3 * unit
    u, log_slope = warp.forward(points)
    assert (np.diff(u) > 0).all()
    assert_allclose(warp.inverse(u), points, rtol=1e-6, atol=1e-6 * unit)
    rise = warp.forward(points + 1e-4 * unit)[0] - u
    assert_allclose(rise / 1e-4, np.exp(log_slope) * unit, rtol=0.01, atol=1e-8)
    assert np.abs(warp.forward(np.array([-1.7e308, 1.7e308]))[0]).max() < 1e4


@given(
    st.lists(st.integers(-50, 50), min_size=2, max_size=40, unique=True).map(sorted),
    st.lists(st.floats() | st.integers(-60, 60), max_size=40),
)
def test_the_search_among_knots_is_numpys(knots, x):
    x, values = np.array(x, dtype=float)[::-1, None], np.sin(knots)
    counts = np.where(np.isnan(x), 0, np.searchsorted(knots, x, "right"))
    assert_array_equal(locate(knots, x), counts, strict=True)
    heights, pieces = interpolate(knots, values, x)
    assert (heights.shape, heights.dtype) == (x.shape, x.dtype)
    assert_allclose(heights, np.interp(x, knots, values), atol=1e-14)
    assert_array_equal(pieces, np.clip(counts - 1, 0, len(knots) - 2))
