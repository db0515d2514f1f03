"""The log-Jacobian of a pipeline's steps, which takes a density to the input's units.

The steps are followed backwards from the density, since only the density knows which
cells have units.
"""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sknce._utils.compat import input_columns, take_columns
from sknce._utils.typing import Floats
from sknce._utils.wrappers import Step, transforming_steps
from sknce.metrics._cells import DENSITY, STEP, UNITLESS, Cells, as_numbers
from sknce.metrics._slopes import NoJacobian, log_slopes


def tables_between(steps: list[Step], X: Any) -> list[Any]:
    """Return `X`, and what each of the steps makes of it in turn."""
    tables = [X]
    for _, step in steps:
        tables.append(step.transform(tables[-1]))
    return tables


def log_jacobian(
    steps: list[Step], tables: list[Any], cells: Cells
) -> tuple[Floats, Cells]:
    """Return the steps' log-Jacobian at each row, and how their input's cells count.

    `tables` are from `tables_between`, and `cells` describes the last of them.
    """
    total = np.zeros(len(cells))
    for (name, step), X, Y in reversed(
        list(zip(steps, tables, tables[1:], strict=False))
    ):
        try:
            terms, cells = _of_step(step, X, Y, cells)
        except NoJacobian as problem:
            raise ValueError(
                f"The step {name!r} ({type(step).__name__}) {problem}, so the density "
                "after it has no log-likelihood in the units of the input. Remove the "
                "step, or apply it to X before the search so that all candidates "
                "share it."
            ) from problem.__cause__
        total += terms
    return total, cells


def _of_step(step: Any, X: Any, Y: Any, cells: Cells) -> tuple[Floats, Cells]:
    if isinstance(step, FrozenEstimator):
        return _of_step(step.estimator, X, Y, cells)
    if isinstance(step, Pipeline):
        steps = transforming_steps(step.steps)
        return log_jacobian(steps, tables_between(steps, X), cells)
    shape = np.shape(X)
    if len(shape) != 2:
        raise NoJacobian("takes an input that is not a table")
    if shape != cells.shape:
        raise NoJacobian(f"turns {shape[1]} columns into {cells.shape[1]}")
    if isinstance(step, ColumnTransformer):
        return _of_branches(step, X, cells)
    if isinstance(step, PCA):
        if (cells == UNITLESS).any():
            raise NoJacobian("mixes columns whose cells are scored as probabilities")
        log_scale = np.log(step.explained_variance_).sum() / 2 if step.whiten else 0.0
        return np.full(len(cells), -log_scale), np.full_like(cells, cells.min())
    return _of_columnwise(step, X, Y, cells)


def _of_branches(step: ColumnTransformer, X: Any, cells: Cells) -> tuple[Floats, Cells]:
    inputs, outputs = input_columns(step), step.output_indices_
    branches = [each for each in step.transformers_ if cells[:, outputs[each[0]]].size]
    used = sorted(j for name, _, _ in branches for j in inputs[name])
    if used != list(range(cells.shape[1])):
        raise NoJacobian("drops a column, or uses one twice")
    total, before = np.zeros(len(cells)), np.empty_like(cells)
    for name, branch, _ in branches:
        steps, own = transforming_steps([(name, branch)]), cells[:, outputs[name]]
        tables = tables_between(steps, take_columns(X, inputs[name]))
        terms, before[:, inputs[name]] = log_jacobian(steps, tables, own)
        weight = (step.transformer_weights or {}).get(name, 1)
        if weight == 0:
            raise NoJacobian(f"gives {name!r} the weight zero")
        total += terms + np.log(abs(weight)) * (own != UNITLESS).sum(axis=1)
    return total, before


def _of_columnwise(step: Any, X: Any, Y: Any, cells: Cells) -> tuple[Floats, Cells]:
    (x, is_text), (y, _) = as_numbers(X), as_numbers(Y)
    if (np.isnan(x) != np.isnan(y)).any():
        raise NoJacobian("fills in missing cells, or makes cells missing")
    if (cells[:, is_text] == DENSITY).any():
        raise NoJacobian("turns text into numbers that are scored by a density")
    cells = np.where(is_text, UNITLESS, cells).astype(np.int8)
    logs = log_slopes(step, X, x, cells != UNITLESS)
    for j, kinds in enumerate(cells.T):
        discrete = (kinds != DENSITY) & ~np.isnan(x[:, j])
        if len(np.unique(y[discrete, j])) < len(np.unique(x[discrete, j])):
            raise NoJacobian(f"merges different values of its column {j}")
        if not _is_monotone(x[kinds != UNITLESS, j], y[kinds != UNITLESS, j]):
            raise NoJacobian(f"is not one-to-one in its column {j}")
        on_steps = logs[kinds == STEP, j]
        if on_steps.size and np.ptp(on_steps) > 1e-3:
            raise NoJacobian(
                f"is not linear in its column {j}, which is an integer one"
            )
    return logs.sum(axis=1), cells


def _is_monotone(x: Floats, y: Floats) -> bool:
    """Tell whether `y` only rises or only falls with `x`, apart from rounding."""
    rises = np.diff(y[np.argsort(x)])
    tolerance = 1e-6 * np.abs(y).max(initial=0)
    return bool((rises >= -tolerance).all() or (rises <= tolerance).all())
