"""The kernels and the layers of the table model, against plain NumPy."""

from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from sknce._kernels.cells import Heads, regress
from sknce._table_model.margin import encode
from sknce._table_model.warp import ColumnWarp
from sknce.objectives import make_objective
from tests.density.common import finite_differences
from tests.tables.common import shop, shop_model

N = 16
STEPS = np.array([[-1.0, 0.25], [0.75, 1.0]])
# The numbers of values and of bumps, the bounds, and the steps of integers.
HEADS = {
    "levels": (3, 0, (-np.inf, np.inf), None),
    "numbers": (0, 3, (-np.inf, np.inf), None),
    "masses within bounds": (2, 2, (-1.5, np.inf), None),
    "integers within bounds": (0, 2, (-1.0, 2.0), STEPS),
}


class Twin:
    """One column's distribution in N rows, in double precision."""

    def __init__(self, name, outputs, base):
        self.n_values, _, self.bounds, self.steps = HEADS[name]
        self.values = outputs[: self.n_values].astype(float)
        self.weights, shift, stretch = np.split(outputs[self.n_values :], 3)
        centre, spread = base[:, 0].astype(float)
        self.bumps = stats.logistic(centre + spread * shift, spread * np.exp(stretch))
        self.ends = [self.bumps.cdf(x) for x in self.bounds]
        inside = self.weights + np.log(self.ends[1] - self.ends[0])
        self.log_masses = np.vstack([self.values, inside])
        self.log_partition = logsumexp(self.log_masses, axis=0)

    def score(self, term, low, width):
        mass = self.bumps.cdf(low + width) - self.bumps.cdf(low)
        density = np.where(width > 0, mass / (width + 1e-300), self.bumps.pdf(low))
        body = np.log((np.exp(self.weights) * density).sum(axis=0) + 1e-300)
        return np.vstack([self.values, body])[term.astype(int), np.arange(N)]

    def draw(self, quantile):
        masses = np.exp(self.log_masses - self.log_partition)
        ends = np.cumsum(masses, axis=0)
        chosen = (ends <= quantile).sum(axis=0)
        within = (quantile - ends + masses)[self.n_values :] / masses[self.n_values :]
        places = self.bumps.ppf(self.ends[0] + within * (self.ends[1] - self.ends[0]))
        low = np.vstack([0 * self.values, places])[chosen, np.arange(N)]
        return np.minimum(chosen, self.n_values), low

    def snap(self, term, low):
        width = np.zeros(N)
        for start, size in [] if self.steps is None else self.steps.T:
            inside = (start <= low) & (low <= start + size)
            low, width = np.where(inside, start, low), np.where(inside, size, width)
        return term, low, width


def problem(name, rng):
    n_values, n_bumps, bounds, steps = HEADS[name]
    heads = Heads([n_values], [n_bumps], [bounds], [steps])
    outputs, noise = rng.normal(0, 0.6, (2, heads.n_outputs, N)).astype(np.float32)
    base = np.float32([rng.normal(0, 0.5, (1, N)), rng.uniform(0.5, 1, (1, N))])
    cells = np.zeros((3, 1, N), dtype=np.float32)
    cells[0], cells[1] = (
        rng.integers(n_values + (n_bumps > 0), size=N),
        rng.uniform(-1, 2, N),
    )
    return heads, outputs, noise, base, cells


@pytest.mark.parametrize("name", HEADS)
def test_scores_and_draws_match_the_twin(name, level, rng):
    heads, outputs, _, base, cells = problem(name, rng)
    if HEADS[name][3] is not None:
        cells[2] = 10 ** rng.uniform(-5, 0, N)
    twin = Twin(name, outputs, base)
    scores, log_partitions = heads.score(outputs, base, cells)[:, 0]
    expected = twin.score(*cells[:, 0].astype(float)) - twin.log_partition
    assert_allclose(scores, expected, atol=1e-5)
    assert_allclose(log_partitions, twin.log_partition, atol=1e-5)
    uniforms = rng.random(N, dtype=np.float32)
    heads.draw(0, outputs, base, cells, uniforms)
    term, low = twin.draw(uniforms)
    assert_array_equal(cells[0, 0], term)
    assert_allclose((cells[1, 0] - low)[term == twin.n_values], 0, atol=1e-3)


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize(
    ("objective", "is_adaptive"),
    [("binary", True), ("binary", False), ("ranking", False), ("importance", False)],
)
def test_the_gradient_is_that_of_the_public_objective(
    name, objective, is_adaptive, level, rng
):
    heads, outputs, noise, base, cells = problem(name, rng)
    weights, uniforms = rng.random((2, 1, N), dtype=np.float32)
    k, q = 3, Twin(name, outputs if is_adaptive else noise, base)
    points = [cells[:2, 0].astype(float)]
    points += [q.draw((uniforms[0] + i) / k) for i in range(k)]
    points = [q.snap(*point) for point in points]
    log_q = np.array([q.score(*point) - q.log_partition for point in points])
    model = Twin(name, outputs, base)
    scores = np.array([model.score(*point) for point in points])
    result = make_objective(objective).loss_gradient(
        scores[0],
        scores[1:].T,
        log_q[0],
        log_q[1:].T,
        log_partition=0.3,
        sample_weight=weights[0],
    )
    factors = np.vstack([result.d_scores, result.d_noise_scores.T])

    def change(move):  # Rows are independent, so one move serves all of them.
        moved = Twin(name, outputs + move[:, None], base)
        return (factors * [moved.score(*point) for point in points]).sum(axis=0)

    log_likelihood, d_outputs, d_log_partitions = heads.contrast(
        outputs,
        None if is_adaptive else noise,
        base,
        cells,
        objective=objective,
        k=k,
        log_partitions=np.float32([0.3]),
        weights=weights[0],
        uniforms=uniforms,
    )
    expected = finite_differences(change, np.zeros(len(outputs)), 1e-4)
    assert_allclose(d_outputs, expected, atol=2e-3)
    assert_allclose(d_log_partitions, result.d_log_partition.sum(), atol=1e-3)
    expected = weights[0] @ (scores[0] - model.log_partition)
    assert log_likelihood == pytest.approx(expected, abs=1e-3)


def test_extreme_outputs_and_cells_have_finite_scores(level, rng):
    heads, outputs, _, base, cells = problem("integers within bounds", rng)
    cells[1], cells[2] = (
        1400 * rng.choice([-1, 1], N),
        10.0 ** -rng.integers(40, size=N),
    )
    assert np.isfinite(heads.score(200 * outputs, base, cells)).all()


def test_arrays_that_do_not_fit_are_refused(rng):
    heads, outputs, _, base, cells = problem("numbers", rng)
    for arrays in [
        (outputs[1:].copy(), base, cells),
        (outputs, base[:1].copy(), cells),
        (outputs, base, cells[:2].copy()),
        [np.ascontiguousarray(x[..., 1:]) for x in (outputs, base, cells)],
    ]:
        with pytest.raises(ValueError, match="do not fit"):
            heads.score(*arrays)


def test_regression_conditions_on_the_known_values_alone(rng):
    root = rng.normal(size=(6, 6))
    covariance = root @ root.T + 0.1 * np.eye(6)
    values = np.where(rng.random((6, 40)) < 0.4, np.nan, rng.normal(size=(6, 40)))
    loadings = np.linalg.cholesky(covariance).T.astype(np.float32, order="C")
    centre, spread = regress(loadings, values.astype(np.float32))
    for j, row in np.ndindex(values.shape):
        known = np.flatnonzero(~np.isnan(values[:j, row]))
        slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, j])
        variance = covariance[j, j] - slopes @ covariance[known, j]
        expected = slopes @ values[known, row], variance**0.5
        assert_allclose([centre[j, row], spread[j, row]], expected, atol=1e-4)


def test_the_networks_gradient_matches_finite_differences(rng):
    energy = shop_model().energy_
    network = deepcopy(energy._model.networks[1])
    cells = encode(energy._model.margins, shop_model()._read(shop(N))).cells
    cells = network.arrange(cells)
    network.inputs.hide(cells, rng.random(cells.shape[1:]) < 0.2)
    factors = rng.normal(size=(network.heads.n_outputs, N)).astype(np.float32)

    def forward():
        _, inputs = network.inputs.forward(cells)
        outputs, tape = network.layers.forward(
            inputs.inputs, np.random.default_rng(0), 0.3
        )
        return np.sum(outputs * factors, dtype=float), inputs, tape

    _, inputs, tape = forward()
    gradients, d_inputs = network.layers.backward(tape, factors)
    gradients += network.inputs.backward(inputs, d_inputs)
    assert len(gradients) == len(network.parameters) - 1
    for parameter, gradient in gradients:
        start, direction = (
            parameter.value.copy(),
            rng.normal(size=parameter.value.shape),
        )
        ends = []
        for step in (1e-3, -1e-3):
            parameter.value[...] = start + step * direction
            ends.append(forward()[0])
        parameter.value[...] = start
        slope = (ends[0] - ends[1]) / 2e-3
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=0.01, abs=0.02)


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
