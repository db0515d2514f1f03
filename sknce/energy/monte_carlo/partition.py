"""A value of log Z that does not rely on the one that was learned."""

import math
import warnings

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from sknce._training import or_auto
from sknce._utils.typing import Floats, Rng
from sknce._utils.validation import is_auto
from sknce.energy.monte_carlo.grid import Grid, settle, tolerance
from sknce.energy.monte_carlo.importance import ROUND_SIZE, Importance, effective_size
from sknce.energy.monte_carlo.target import Target
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Partition

#: Under this effective sample size an estimate of log Z is not to be trusted.
MIN_EFFECTIVE_SIZE = 100
# The effective shares of draws under which the proposal is refitted, and annealed.
_REFIT_BELOW = 0.1
_ANNEAL_BELOW = 0.005
# Annealing takes at most this many steps in all for each draw that the cap allows.
_STEPS_PER_DRAW = 10
_TRIAL_STEPS, _TRIAL_CHAINS, _CHAINS_AT_ONCE = 64, 256, 1024

_DIVERGENT = Partition(math.nan, math.nan, 0.0)


def summarize(log_weights: Floats) -> Partition:
    """Return the log of the mean weight, with its error.

    `log_weights` has a row for each half of the proposal.
    """
    top = log_weights.max()
    if not np.isfinite(top):
        return _DIVERGENT
    weights = np.exp(log_weights - top)
    mean = weights.mean()
    variance = weights.var(axis=1, ddof=1).mean() if weights.size > 2 else math.inf
    error = math.sqrt(variance / weights.size) / mean
    return Partition(top + math.log(mean), error, effective_size(log_weights))


def estimate_partition(
    energy: Target, problem: Problem, plan: Plan, is_bounded: bool = False
) -> Partition:
    """Return log Z: exactly if that is possible, and NaN if Z is infinite.

    An energy `is_bounded` if its density is at most a fixed multiple of the noise's. Z
    is then finite, and importance sampling needs no better proposal than the noise,
    and fewer evaluations than quadrature.
    """
    sampler = Importance.of(energy, problem.noise, problem.cover, problem.workers)
    X, rng = problem.X, problem.streams.partition
    if (exact := energy._exact_log_partition()) is not None:
        return Partition(float(exact)) if math.isfinite(exact) else _DIVERGENT
    if not is_bounded and sampler.escapes(X, rng):
        return _DIVERGENT

    # By default the error is small beside the sampling error of a score.
    tol = or_auto(plan.partition_tol, np.clip(0.2 / math.sqrt(len(X)), 0.002, 0.01))
    grid = problem.grid or Grid.around(sampler, X, integrate=not is_bounded)
    found = settle(grid, tolerance(problem.total_weight))
    if found is not None and found.error <= tol:
        is_finite = math.isfinite(found.log_partition)
        return Partition(found.log_partition, found.error) if is_finite else _DIVERGENT

    cap = max(2, plan.max_partition_samples)
    log_weights = sampler.round(rng, min(ROUND_SIZE, cap) // 2 * 2)[1].reshape(2, -1)
    efficiency, n_left, n_steps = effective_size(log_weights) / ROUND_SIZE, cap, 0
    is_enough = efficiency >= min(_REFIT_BELOW, 1 / (cap * tol**2 + 1e-300))
    if not (is_enough or is_bounded or cap < 8 * ROUND_SIZE):
        sampler, efficiency, n_spent = sampler.improved(
            X, efficiency, _REFIT_BELOW, rng
        )
        n_left, log_weights = cap - n_spent - ROUND_SIZE, np.empty((2, 0))
        if efficiency < _ANNEAL_BELOW:
            n_steps = _annealing_steps(sampler, _STEPS_PER_DRAW * cap, rng)
        if n_steps:
            n_left = min(n_left, _STEPS_PER_DRAW * cap // n_steps) - _TRIAL_CHAINS

    result = summarize(log_weights) if log_weights.size else _DIVERGENT
    while not _is_settled(result, tol) and (n_more := n_left - log_weights.size) >= 2:
        size = min(n_more, _CHAINS_AT_ONCE if n_steps else ROUND_SIZE) // 2 * 2
        more = (
            sampler.anneal(rng, size, n_steps)
            if n_steps
            else sampler.round(rng, size)[1]
        )
        log_weights = np.hstack([log_weights, more.reshape(2, -1)])
        result = summarize(log_weights)
    if not is_auto(plan.partition_tol) and tol and result.standard_error > tol:
        warnings.warn(
            f"The standard error of log Z is still {result.standard_error:.2g}, above "
            f"partition_tol={tol:g}. Raise max_partition_samples={cap}, or "
            "partition_tol.",
            ConvergenceWarning,
            stacklevel=6,
        )
    return result._replace(cover=sampler.cover)


def refine_partition(sampler: Importance, tol: float, most_draws: int) -> Partition:
    """Return log Z from fresh draws, which go on until its error is under `tol`.

    They stop as soon as it is plain that `most_draws` will not do. The error is then
    the one that so many would leave. The draws are the same in each call.
    """
    rng = np.random.default_rng(0)
    draws, log_weights = sampler.round(rng)
    if efficiency := effective_size(log_weights) / ROUND_SIZE:
        starts = rng.choice(draws, ROUND_SIZE, p=softmax(log_weights))
        sampler = sampler.improved(starts, efficiency, 0.8, rng)[0]
    size, rounds = 4 * ROUND_SIZE, []
    while True:
        rounds.append(summarize(sampler.round(rng, size)[1].reshape(2, -1))[:2])
        log_values, errors = np.transpose(rounds)
        error = float(np.linalg.norm(softmax(log_values) * errors))
        log_value = float(np.logaddexp.reduce(log_values)) - math.log(len(rounds))
        reachable = error * math.sqrt(min(1, size * len(rounds) / most_draws))
        if not reachable < tol:
            return Partition(log_value, reachable)
        if error < tol and len(rounds) > 1:
            return Partition(log_value, error)


def _is_settled(result: Partition, tol: float) -> bool:
    # A standard error from few effective draws is itself too uncertain to stop on.
    return result.standard_error < tol and result.effective_size >= MIN_EFFECTIVE_SIZE


def _annealing_steps(sampler: Importance, n_evaluations: int, rng: Rng) -> int:
    """Return the length of chain that gets the most from `n_evaluations`.

    That is the length at which the log-weights have a variance of about 1. A short
    trial measures the variance, which falls in inverse proportion to the length. The
    result is 0 if annealing cannot succeed either.
    """
    trial = sampler.anneal(rng, _TRIAL_CHAINS, _TRIAL_STEPS)
    trial = trial[np.isfinite(trial)]
    # The upper half alone counts, since the cover's far draws make a long lower tail.
    deviation = np.ptp(np.quantile(trial, [0.5, 0.977])) / 2 if len(trial) else math.inf
    best, longest = _TRIAL_STEPS * deviation**2, n_evaluations // _CHAINS_AT_ONCE
    if best > 20 * longest:
        return 0
    # Short chains mix less well than that rule assumes, so it is given a margin.
    return int(np.clip(4 * best, _TRIAL_STEPS, longest))
