"""Fitting an energy of few parameters on fixed noise draws."""

import warnings
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sknce._tables.reading import RawTable
from sknce._tables.space import TableSpace
from sknce._training import ProgressBar, or_auto
from sknce._utils.typing import Floats
from sknce._utils.validation import is_auto
from sknce.energy.base import BaseEnergy
from sknce.energy.dequantize import thicken
from sknce.energy.monte_carlo.importance import Importance
from sknce.energy.parametric.inference import MAX_PARAMETERS, estimate_covariance
from sknce.energy.parametric.likelihood import maximize_likelihood
from sknce.energy.parametric.loss import FixedNoiseLoss, Loss
from sknce.energy.parametric.model import Model, Report, Training
from sknce.energy.parametric.refitting import Refitting, covering_sample, draws_per_row
from sknce.energy.parametric.solver import Settings, Solution, solve
from sknce.energy.problem import MOST_COPIES, Plan, Problem
from sknce.energy.protocol import Fit
from sknce.energy.spaces import choose_space

# A noise that is mistaken for the rows less often than this, relative to a perfect one,
# teaches the model little.
_LEAST_OVERLAP = 0.1
# A noise needs this many rows, so fewer are repeated if their weights allow.
_FEW_ROWS = 10


class ParametricEnergy(BaseEnergy):
    """An energy with few enough parameters for a full-batch solver."""

    # The fitted attributes that hold the parameters, without their underscore.
    _parameters: ClassVar[tuple[str, ...]] = ("coef",)
    # Whether column_types="auto" takes whole numbers for counts or levels.
    _finds_whole: ClassVar[bool] = False

    def choose_space(self, table: RawTable, plan: Plan) -> TableSpace:
        """Return the sample space. A frozen energy of real numbers stays one.

        :meta private:
        """
        return choose_space(
            table, plan, self._finds_whole and not hasattr(self, "space_")
        )

    def _fitted_parameters(self) -> dict[str, Floats]:
        return {name: getattr(self, f"{name}_") for name in self._parameters}

    def _make_model(self, training: Training) -> Model:
        raise NotImplementedError

    def _prepare(self, problem: Problem) -> Problem:
        """Return the problem with the rows that the solver gets."""
        return problem

    def _parameter_names(self) -> list[str]:
        """Return a name for each number that `_flatten` takes from the parameters."""
        raise NotImplementedError

    def _column_names(self) -> list[str]:
        default = [f"x{j}" for j in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", default))

    def _flatten(self, report: Report) -> Floats:
        """Return each number of a report once, with log Z last."""
        names = (*self._parameters, "log_partition")
        return np.concatenate([np.ravel(report[name]) for name in names])

    def _unflatten(self, values: Floats) -> Report:
        """Undo `_flatten`."""
        report: Report = {"log_partition": float(values[-1])}
        start = 0
        for name in self._parameters:
            like = getattr(self, f"{name}_")
            report[name] = values[start : start + like.size].reshape(like.shape)
            start += like.size
        return report

    def named_estimates(
        self, log_partition: float, standard_errors: Report | None
    ) -> tuple[list[str], Floats, Floats]:
        """Return the names, values and standard errors of the parameters and log Z.

        :meta private:
        """
        report: Report = {**self._fitted_parameters(), "log_partition": log_partition}
        values = self._flatten(report)
        errors = (
            values * np.nan
            if standard_errors is None
            else self._flatten(standard_errors)
        )
        return [*self._parameter_names(), "log_partition"], values, errors

    def _set_parameters(self, model: Model, x: Floats) -> float:
        """Set the fitted attributes from the solver's `x`, and return log Z."""
        report = model.report(x[:-1], x[-1])
        for name in self._parameters:
            setattr(self, f"{name}_", report[name])
        return float(report["log_partition"])

    def train(self, problem: Problem, plan: Plan, previous: Self | None) -> Fit:
        """Minimize the loss by L-BFGS, starting from `previous` if it is given."""
        problem.check_memory(self, len(problem.X))
        most_rows = _FEW_ROWS if is_auto(plan.noise) else MOST_COPIES
        problem = self._prepare(problem.repeated(most_rows)).with_covering_noise()
        alpha, max_iter = or_auto(plan.alpha, 0), int(or_auto(plan.max_iter, 500))
        bar = ProgressBar(desc="training", unit=" iterations", disable=not plan.verbose)
        settings = Settings(alpha, max_iter, plan.tol, bar)
        with bar, np.errstate(all="ignore"):
            solution, problem = self._solve(problem, settings, previous)
            loss, x, curve, _ = solution
            if not problem.objective.learns_log_partition:
                x = loss.with_offset(x[:-1])
            _warn_about(solution._replace(x=x), settings)
            log_partition = self._set_parameters(loss.model, x)
            has_errors = problem.objective.learns_log_partition and not alpha
            attributes = self._inference(loss, x, has_errors and loss.model.l1 is None)
        return Fit(log_partition, curve, attributes=attributes, problem=problem)

    def _solve(
        self, problem: Problem, settings: Settings, previous: Self | None
    ) -> tuple[Solution, Problem]:
        """Return the fit against the noise or, for "auto", against the model itself."""
        make_sample = problem.noise_sample
        if refit := is_auto(problem.plan.noise):
            sampler = Importance.of(self, problem.noise, problem.cover, problem.workers)
            make_sample = partial(
                covering_sample, sampler, problem, draws_per_row(problem)
            )
        sample = cache(make_sample)
        X, names, rng = problem.X, problem.feature_names, problem.streams.weights
        is_penalized = settings.alpha > 0
        model = self._make_model(
            Training(X, problem.weights, self.space_, sample, names, is_penalized, rng)
        )
        start = model.resume(previous._fitted_parameters()) if previous else model.start
        if start.shape != model.start.shape:
            raise ValueError(
                f"warm_start=True cannot go on from {len(start)} parameters to "
                f"{len(model.start)}. Use warm_start=False after changing the energy."
            )
        model.start = start
        if not refit:
            loss = FixedNoiseLoss(model, problem, sample())
            sample.cache_clear()
            return solve(loss, loss.with_offset(start), settings), problem

        def fit() -> tuple[Solution, Problem]:
            parts = self._set_parameters, model, sampler, problem, settings
            if (solved := maximize_likelihood(*parts)) is not None:
                return solved
            rounds = Refitting(*parts)
            return rounds.run(sample), problem.using(cover=rounds.draws.sampler.cover)

        solved = fit()
        self._set_parameters(model, solved[0].x)
        if model.can_confine and sampler.escapes(X, rng):
            probes = sampler.probes(X, rng, radii=(1e3, 1e6, 1e12, 1e30))
            if model.confine(*probes):
                model.start = start
                return fit()
        return solved

    def _inference(self, loss: Loss, x: Floats, has_errors: bool) -> dict[str, object]:
        """Return the estimator's attributes that count and judge the parameters."""
        model = loss.model
        n_dropped = (
            0 if model.l1 is None else int(((x[:-1] == 0) & (model.l1 > 0)).sum())
        )
        attributes: dict[str, object] = {
            "n_parameters_": len(x) - 1 - n_dropped - model.n_confounded
        }
        if has_errors and len(x) > MAX_PARAMETERS:
            warnings.warn(
                f"standard_errors_ and covariance_ are left out for an energy of "
                f"{len(x) - 1} parameters. They are computed for fewer than "
                f"{MAX_PARAMETERS}.",
                stacklevel=5,
            )
        elif has_errors:
            matrix, attributes["n_parameters_"] = estimate_covariance(
                loss, x, lambda x: self._flatten(model.report(x[:-1], x[-1]))
            )
            attributes["covariance_"] = matrix
            attributes["standard_errors_"] = self._unflatten(np.sqrt(np.diag(matrix)))
        return attributes


def _warn_about(solution: Solution, settings: Settings) -> None:
    """Warn if the solver did not converge, or the noise was of little use."""
    if not solution.has_converged:
        warnings.warn(
            f"The solver did not converge in max_iter={settings.max_iter} iterations. "
            "Raise max_iter or tol. If the loss keeps falling it has no minimum: use a "
            "noise closer to the data, a larger k, or alpha above 0.",
            ConvergenceWarning,
            stacklevel=5,
        )
    elif (overlap := solution.loss.overlap(solution.x)) < _LEAST_OVERLAP:
        warnings.warn(
            f"The noise is so unlike the data that only {overlap:.1%} of the rows "
            "teach the model anything, so the estimates are imprecise. Use "
            "noise='auto'.",
            stacklevel=5,
        )


def with_volume(problem: Problem) -> Problem:
    """Thicken rows that lie in a plane, where a density would grow without limit."""
    X, space = problem.X, problem.space
    if not space.is_box or len(X) <= X.shape[1]:
        return problem
    return problem.using(X=thicken(X, space.box, problem.streams.jitter))


def check_numeric(energy: BaseEnergy, training: Training) -> None:
    """Raise if a column has several texts as levels, whose numbers mean nothing."""
    for column in training.space.columns:
        if column.is_text and len(column.values) > 2:
            raise ValueError(
                f"{type(energy).__name__} needs numbers, and column {column.name!r} of "
                "X holds text. Use ExponentialFamily with a OneHotEncoder."
            )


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
