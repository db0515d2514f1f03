"""What ``noise="auto"`` does where Z cannot be summed: the model draws its own noise.

A noise that follows only the data leaves the model free wherever the data is absent.
When the noise is the fitted model itself, the gradient of the NCE loss is that of the
log-likelihood, so the fit is the maximum-likelihood one even if the model is wrong.
The fit is therefore repeated, each time against draws from the last, until it settles.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

from sknce._utils.typing import Floats
from sknce.energy.monte_carlo.importance import Importance, effective_size
from sknce.energy.parametric.loss import FixedNoiseLoss
from sknce.energy.parametric.model import Model
from sknce.energy.parametric.model_draws import ModelSampler
from sknce.energy.parametric.solver import Settings, Solution, solve
from sknce.energy.problem import MOST_COPIES, NoiseSample, Problem

_MAX_ROUNDS = 20
# A shorter table gets as many draws as one of this length, since they cost little.
_LEAST_ROWS = 1000
# The last round takes this many times more draws, so that they add little to the
# estimate's variance, as long as its draws times its parameters stay under the limit.
_LAST_ROUND_FACTOR, _LAST_ROUND_VALUES = 4, 30_000_000
# A step is lengthened only while this share of the old draws stays effective.
_LEAST_OVERLAP = 0.3


def covering_sample(sampler: Importance, problem: Problem, k: int) -> NoiseSample:
    """Return `k` draws a row from the noise, mixed with its heavy-tailed cover."""
    X, rng, n_draws = problem.X, problem.streams.draws, k * len(problem.X)
    draws = rng.permutation(sampler.propose(n_draws + n_draws % 2, rng))[:n_draws]
    # An energy may overflow at a very far draw, so the first fit ignores those.
    inside = problem.space.contains(draws) & ~sampler.is_far(draws)
    log_q, draws_log_q = sampler.log_proposal(X), sampler.log_proposal(draws)
    return NoiseSample.of(X, log_q, draws, draws_log_q, inside)


def draws_per_row(problem: Problem, n_parameters: int = 0) -> int:
    """Return `k`, multiplied where the rows are few, or few beside the parameters."""
    n_rows = max(_LEAST_ROWS, min(3 * n_parameters, 20 * _LEAST_ROWS))
    return problem.k * math.ceil(n_rows / len(problem.X))


class Refitting:
    """A fit of the sampler's energy, which `set_parameters` moves, to its own draws."""

    def __init__(
        self,
        set_parameters: Callable[[Model, Floats], float],
        model: Model,
        sampler: Importance,
        problem: Problem,
        settings: Settings,
    ) -> None:
        self.set_parameters, self.model = set_parameters, model
        self.first_problem, self.settings = problem, settings
        self.problem = problem = problem.repeated(MOST_COPIES)
        self.draws = ModelSampler(sampler, problem.X, problem.streams.draws)
        self.is_penalized = bool(settings.alpha) or model.l1 is not None
        (n_rows, n_features), n_parameters = problem.X.shape, len(model.start)
        # Without a penalty, many parameters could separate too few draws from the rows.
        self.k = draws_per_row(problem, 0 if self.is_penalized else n_parameters)
        n_values = problem.k * n_rows * (n_parameters + n_features + 10)
        factor = min(_LAST_ROUND_FACTOR, _LAST_ROUND_VALUES // n_values)
        self.last_k = max(self.k, factor * problem.k)

    def run(self, first_sample: Callable[[], NoiseSample]) -> Solution:
        """Return the settled fit. `first_sample` gives a first, rough fit its noise."""
        model = self.model
        loss = self._against_model(model.start) if model.starts_close else None
        if loss is None:
            first = FixedNoiseLoss(model, self.first_problem, first_sample())
            rough = self.settings._replace(
                tol=max(self.settings.tol, 1e-3),
                max_iter=min(self.settings.max_iter, 100),
            )
            x = solve(first, first.with_offset(model.start), rough).x
            if (loss := self._against_model(x[:-1])) is None:
                solution = solve(first, x, self.settings)
                self._warn_unless_divergent(solution, "could not be sampled")
                return solution
            del first

        for _ in range(_MAX_ROUNDS):
            old = loss.own_x
            assert old is not None
            solution = solve(loss, old, self.settings)
            step = (solution.x - old)[:-1]
            length, progress = self._best_length(loss, old[:-1], step)
            chance = self._chance_progress(solution.x)
            if self.k == self.last_k and progress < chance:
                return solution
            if progress < 4 * chance:
                self.k = self.last_k
            for shorter in (1, 2, 4, 8):  # A whole step may leave Z infinite.
                if loss := self._against_model(old[:-1] + step * length / shorter):
                    break
            if loss is None:
                break
        self._warn_unless_divergent(solution, "did not settle")
        return solution

    def _against_model(self, theta: Floats) -> FixedNoiseLoss | None:
        """Return the loss whose noise is the model at `theta`, if it can be sampled."""
        problem, model = self.problem, self.model
        shift = self.set_parameters(model, np.append(theta, 0))
        if (drawn := self.draws.draw(self.k * len(problem.X))) is None:
            return None
        X, (log_partition, error, *_) = drawn
        x = np.append(theta, log_partition - shift)
        return FixedNoiseLoss.against_model(model, problem, X, x, error)

    def _best_length(
        self, loss: FixedNoiseLoss, theta: Floats, step: Floats
    ) -> tuple[float, float]:
        """Return the best multiple of `step`, and the nats for each row that it makes.

        NCE gives an outlying row a bounded say in each round, so its step can be far
        too short. The old draws estimate the log-likelihood further along.
        """
        ratios, noise_ratios, weights = loss.ratios(theta + step)
        progress = float(np.var(noise_ratios[np.isfinite(noise_ratios)])) / 2
        best_length, best_gain = 1.0, -math.inf
        for length in () if self.is_penalized else 2.0 ** np.arange(12):
            if length > 1:
                ratios, noise_ratios, _ = loss.ratios(theta + length * step)
                if effective_size(noise_ratios) < _LEAST_OVERLAP * len(noise_ratios):
                    break
            shares = np.repeat(weights, loss.k) / (loss.k * len(weights))
            gain = np.average(ratios, weights=weights) - logsumexp(
                noise_ratios, b=shares
            )
            if not gain > best_gain:
                break
            best_length, best_gain = length, float(gain)
        return best_length, max(progress, best_gain)

    def _chance_progress(self, x: Floats) -> float:
        """Return a progress that fresh draws alone seldom exceed.

        Two fits on m draws each lie about ``n_parameters / m`` nats apart. A progress
        well under the fit's own sampling error is ignored too.
        """
        return (np.count_nonzero(x) + 5) * max(2 / self.k, 0.25) / len(self.problem.X)

    def _warn_unless_divergent(self, solution: Solution, what: str) -> None:
        self.set_parameters(self.model, solution.x)
        if not self.draws.diverges():  # The estimator has a warning for an infinite Z.
            warnings.warn(
                f"With noise='auto' the model is fitted against its own draws, and it "
                f"{what}. The estimate may be far from the maximum-likelihood one, and "
                "its standard errors too small. Use a larger k, a penalty, or more "
                "rows.",
                ConvergenceWarning,
                stacklevel=6,
            )
