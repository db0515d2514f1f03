"""What ``noise="auto"`` does where Z has a closed form, or is a sum over a grid.

The model is then its own noise without any draws. With the noise's term replaced by its
expectation, NCE against the model itself is maximum likelihood, at any k.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from sknce._training import blocks
from sknce._utils.typing import Floats, Table
from sknce.energy.monte_carlo.grid import Grid, Nodes, settle, tolerance
from sknce.energy.monte_carlo.importance import Importance
from sknce.energy.parametric.loss import Loss, Scatter, block_size, check_defined
from sknce.energy.parametric.model import Model
from sknce.energy.parametric.solver import Settings, Solution, solve
from sknce.energy.problem import Problem

# The nodes times the parameters. Their features may take eight bytes each.
_MAX_VALUES = 2**26
_MAX_GRIDS = 6
# A fit on a narrow grid may have no finite Z where one on a wider grid has.
_MAX_DIVERGENT = 2


class _Points(NamedTuple):
    """Some encoded points, and their shares of a distribution."""

    U: Table
    shares: Floats


class Likelihood(Loss):
    """The mean negative log-likelihood. Z is a sum over `nodes`, or a closed form.

    The offset is log Z, which follows from `theta`, so the solver need not move it.
    """

    def __init__(self, model: Model, problem: Problem, nodes: Nodes | None) -> None:
        self.model, self.workers = model, problem.workers
        self.n_rows = problem.total_weight
        X, shares, size = problem.X, problem.weights / len(problem.X), block_size(model)
        # Each block is spread over the table, so that a few stand for all.
        n = math.ceil(len(X) / size)
        self.rows = [_Points(model.encode(X[i::n]), shares[i::n]) for i in range(n)]
        self.nodes: list[Nodes] = []
        if nodes is not None:
            used = np.flatnonzero(nodes.log_volumes > -np.inf)
            for span in blocks(len(used), size):
                X, log_volumes, is_extreme = (each[used[span]] for each in nodes)
                self.nodes.append(Nodes(model.encode(X), log_volumes, is_extreme))
                check_defined(self._log_masses(model.start, self.nodes[-1]), X, "point")

    def _log_masses(self, theta: Floats, block: Nodes) -> Floats:
        scores = self.model.log_score(theta, block.X) + block.log_volumes
        scores[block.is_extreme & ~(scores < np.inf)] = -np.inf
        return scores

    def _weigh_nodes(self, theta: Floats) -> tuple[float, list[_Points]]:
        """Return log Z, and the model's distribution over the nodes."""
        masses = self.workers.map(lambda x: self._log_masses(theta, x), self.nodes)
        total = float(logsumexp(np.concatenate(masses)))
        pairs = zip(self.nodes, masses, strict=True)
        return total, [_Points(block.X, np.exp(x - total)) for block, x in pairs]

    def _mean_jacobian(self, theta: Floats, points: list[_Points]) -> Floats:
        parts = self.workers.map(lambda x: self.model.pull(theta, *x), points)
        return np.sum(parts, axis=0)

    def _log_partition(self, theta: Floats) -> tuple[float, Floats]:
        """Return log Z and its gradient."""
        if not self.nodes:
            return self.model.log_partition(theta)
        total, points = self._weigh_nodes(theta)
        if not math.isfinite(total):
            return math.inf, 0 * theta
        return total, self._mean_jacobian(theta, points)

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        theta, model = x[:-1], self.model
        value, slope = self._log_partition(theta)
        scores = self.workers.map(
            lambda block: block.shares @ model.log_score(theta, block.U), self.rows
        )
        gradient = slope - self._mean_jacobian(theta, self.rows)
        return value - sum(scores), np.append(gradient, 0)

    def with_offset(self, theta: Floats) -> Floats:
        return np.append(theta, self._log_partition(theta)[0])

    def _scatter(self, theta: Floats, points: Iterable[_Points]) -> Scatter:
        scatter = Scatter(len(theta))
        for U, shares in points:
            scatter.add(self.model.jacobian(theta, U), shares)
        return scatter

    def _information(self, theta: Floats, rows: list[_Points]) -> Floats:
        """Return the Gauss-Newton Hessian. If need be, `rows` stand for the model."""
        if self.nodes:
            return self._scatter(theta, self._weigh_nodes(theta)[1]).moments()
        known = self.model.information(theta)
        return self._scatter(theta, rows).moments() if known is None else known

    def curvature(self, x: Floats, least: float) -> Floats:
        rows = self.rows[: 1 + 5 * len(x) // block_size(self.model)]
        floor = least * self._scatter(x[:-1], rows).moments()
        return self._information(x[:-1], rows) + floor

    def diagonal(self, x: Floats, least: float) -> Floats:
        theta, (U, shares) = x[:-1], self.rows[0]
        total = self.model.squares(theta, U, shares / shares.sum())
        if self.nodes:
            points = self._weigh_nodes(theta)[1]
            total = least * total + sum(self.model.squares(theta, *x) for x in points)
        return np.append(total, 1)

    def sandwich(self, x: Floats) -> tuple[Floats, Floats]:
        scatter = self._scatter(x[:-1], self.rows)
        spread = np.pad(scatter.centred(), (0, 1))
        return self.n_rows * self._information(x[:-1], self.rows), self.n_rows * spread

    def whole_hessian(self, x: Floats, basis: Floats) -> Floats:
        changes = [(self(x + move)[1] - self(x - move)[1]) / 2 for move in basis.T]
        # This term holds the offset at log Z.
        gaps = np.append(self._log_partition(x[:-1])[1], -1) @ basis
        return self.n_rows * (np.array(changes) @ basis + np.outer(gaps, gaps))


def maximize_likelihood(
    set_parameters: Callable[[Model, Floats], float],
    model: Model,
    sampler: Importance,
    problem: Problem,
    settings: Settings,
) -> tuple[Solution, Problem] | None:
    """Return the likeliest fit of the sampler's energy, which `set_parameters` moves.

    The grid has to suit the fit, so the two are found in turn. The problem is
    returned with the last grid. The result is None if no grid serves.
    """

    def fit(nodes: Nodes | None, theta: Floats) -> Solution:
        loss = Likelihood(model, problem, nodes)
        solution = solve(loss, np.append(theta, 0), settings)
        return solution._replace(x=loss.with_offset(solution.x[:-1]))

    theta, n_divergent = model.start, 0
    if model.has_closed_form:
        return fit(None, theta), problem
    grid = Grid.around(sampler, problem.X, integrate=True)
    for _ in range(_MAX_GRIDS):
        if grid is None or grid.size * len(theta) > _MAX_VALUES:
            break
        solution = fit(grid.nodes, theta)
        if not grid.can_widen().any():
            return solution, problem
        set_parameters(model, solution.x)
        theta = solution.x[:-1]
        if sampler.escapes(problem.X, problem.streams.draws):
            n_divergent, grid = n_divergent + 1, grid.widened()
            if n_divergent == _MAX_DIVERGENT or not grid.is_small:
                break
            continue
        found = settle(grid, tolerance(problem.total_weight))
        if found is not None and found.grid is grid:
            return solution, problem.using(grid=grid)
        grid = None if found is None else found.grid
    return None
