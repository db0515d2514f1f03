"""Fitting an energy of few parameters on fixed noise draws."""

from typing import Any

import numpy as np

from sknce._density.inference import standard_errors
from sknce._density.loss import FixedNoiseLoss
from sknce._density.problem import Fit, Problem, best_offset, contrast
from sknce._density.solver import solve
from sknce.energy.base import Energy, ParametricEnergy, Training
from sknce.noise.rows import log_density


def fit_parametric(
    energy: ParametricEnergy,
    problem: Problem,
    *,
    previous: ParametricEnergy | None,
    feature_names: Any,
    alpha: float,
    max_iter: int,
    tol: float,
    verbose: int,
) -> Fit:
    """Set the attributes of `energy`, starting from those of `previous` if given."""
    X, weights, rng = problem.X, problem.weights, problem.rng
    log_q = problem.checked_log_q()
    draws, inside = problem.draw(len(X))
    energy.n_features_in_ = X.shape[1]
    model = energy._make_model(
        Training(X, weights, log_q, draws[inside], feature_names, alpha > 0, rng)
    )
    if previous is not None:
        start = model.resume(previous)
        if start.shape != model.start.shape:
            raise ValueError(
                f"warm_start=True cannot go on from {len(start)} parameters to "
                f"{len(model.start)}. Use warm_start=False after changing the energy."
            )
        model.start = start
    with np.errstate(all="ignore"):
        loss = FixedNoiseLoss(model, problem, log_q, draws, inside)
        del draws
        x = loss.with_offset(model.start)
        x, curve = solve(
            loss, x, alpha=alpha, max_iter=max_iter, tol=tol, verbose=verbose
        )
        errors = None
        if not problem.objective.learns_log_partition:
            x = loss.with_offset(x[:-1])
        elif not alpha and model.l1 is None:
            errors = standard_errors(loss, x)
    attributes = model.report(x[:-1], x[-1])
    log_partition = float(attributes.pop("log_partition"))
    for name, value in attributes.items():
        setattr(energy, f"{name}_", value)
    return Fit(log_partition, curve, standard_errors=errors)


def fit_offset(energy: Energy, problem: Problem) -> Fit:
    """Learn only log Z, for an energy that keeps an earlier fit."""
    X, weights, workers = problem.X, problem.weights, problem.workers
    if energy.n_features_in_ != X.shape[1]:
        raise ValueError(
            f"The frozen energy was fitted on {energy.n_features_in_} columns, and X "
            f"has {X.shape[1]}. Fit it on the same columns."
        )
    log_q = problem.checked_log_q()
    draws, inside = problem.draw(len(X))
    ratios = energy._checked_log_score(X, workers) - log_q
    noise_ratios = energy._log_score(draws, workers) - log_density(problem.noise, draws)
    noise_ratios[~inside] = -np.inf
    offset = best_offset(ratios, noise_ratios, weights)
    loss = contrast(problem.objective, ratios, noise_ratios, offset, weights).loss
    return Fit(offset, [loss / len(X)])
