"""Fitting an energy of few parameters on fixed noise draws."""

from typing import Self

import numpy as np

from sknce._training import or_auto
from sknce._utils.typing import Floats
from sknce.energy.base import BaseEnergy
from sknce.energy.parametric.inference import standard_errors
from sknce.energy.parametric.loss import FixedNoiseLoss
from sknce.energy.parametric.model import Model, Training
from sknce.energy.parametric.solver import solve
from sknce.energy.problem import Plan, Problem
from sknce.energy.protocol import Fit


class ParametricEnergy(BaseEnergy):
    """An energy with few enough parameters for a full-batch solver."""

    def _make_model(self, training: Training) -> Model:
        raise NotImplementedError

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Minimize the loss by L-BFGS, starting from `previous` if it is given."""
        X, weights, alpha = problem.X, problem.weights, or_auto(plan.alpha, 0)
        problem.check_memory(self, len(X))
        log_q = problem.checked_log_q()
        draws, inside = problem.draw(len(X))
        names, rng = problem.feature_names, problem.streams.weights
        model = self._make_model(
            Training(X, weights, log_q, draws[inside], names, alpha > 0, rng)
        )
        if previous is not None:
            start = model.resume(previous)
            if start.shape != model.start.shape:
                raise ValueError(
                    f"warm_start=True cannot go on from {len(start)} parameters to "
                    f"{len(model.start)}. Use warm_start=False after changing the "
                    "energy."
                )
            model.start = start
        with np.errstate(all="ignore"):
            loss = FixedNoiseLoss(model, problem, log_q, draws, inside)
            del draws
            x, curve = solve(
                loss,
                loss.with_offset(model.start),
                alpha=alpha,
                max_iter=int(or_auto(plan.max_iter, 500)),
                tol=plan.tol,
                verbose=plan.verbose,
            )
            errors = None
            if not problem.objective.learns_log_partition:
                x = loss.with_offset(x[:-1])
            elif not alpha and model.l1 is None:
                errors = standard_errors(loss, x)
        report = model.report(x[:-1], x[-1])
        log_partition = float(report.pop("log_partition"))
        for name, value in report.items():
            setattr(self, f"{name}_", value)
        attributes = {} if errors is None else {"standard_errors_": errors}
        return Fit(log_partition, curve, attributes=attributes)


def check_more_rows_than_columns(energy: BaseEnergy, X: Floats, fix: str) -> None:
    """Raise if the covariance of `X` must be singular."""
    if len(X) <= X.shape[1]:
        raise ValueError(
            f"{type(energy).__name__} needs more rows than the {X.shape[1]} columns, "
            f"got n_samples={len(X)}. Give more rows, or {fix}."
        )


def overflow_to_infinity(energies: Floats) -> Floats:
    """Mend the NaN that a row near the largest float makes of a growing energy."""
    return np.where(np.isnan(energies), np.inf, energies)
