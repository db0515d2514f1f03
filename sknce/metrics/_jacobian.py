"""Following each cell of a table through a pipeline's steps.

Whether a step does harm at a cell depends on how the density scores that cell. So what
goes wrong is only recorded here, as a `Fault`, unless it spoils the whole table.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sknce._utils.compat import input_columns, take_columns
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.wrappers import Step, transform_copy, transforming_steps
from sknce.metrics._cells import Cells
from sknce.metrics._slopes import NoJacobian, log_scales, log_slopes

#: What a cell's score may need of the steps, as bits: a slope at the cell, that they
#: keep the column's order, or that they give no other value the same result.
SLOPE, ORDER, IDENTITY = 1, 2, 4


class Fault(NamedTuple):
    """Cells of one column at which a step fails some needs."""

    needs: int
    column: int
    #: The step's input in the rows at fault, and NaN in all others.
    values: Floats
    step: str
    #: What the step does, with a field for the value.
    problem: str


@dataclass
class Image:
    """What some steps make of a `table`. All else goes by their input's columns."""

    table: Any
    #: The column of `table` that each one becomes.
    places: Indices
    #: Of shape (n, d). Those of mixed columns have a meaning only in their sum.
    log_slopes: Floats
    #: A step that is not linear in the column, or "".
    bent_by: NDArray[np.object_]
    is_mixed: Mask
    faults: list[Fault] = field(default_factory=list)

    @classmethod
    def unchanged(cls, table: Any) -> Self:
        """Return the image under no steps."""
        n, d = np.shape(table)
        bent_by, is_mixed = np.full(d, "", dtype=object), np.zeros(d, dtype=bool)
        return cls(table, np.arange(d), np.zeros((n, d)), bent_by, is_mixed)

    def add(self, later: Self, columns: Indices) -> None:
        """Take on what further steps do, whose input are these of the `columns`."""
        self.log_slopes[:, columns] += later.log_slopes
        self.bent_by[columns] = np.where(
            later.bent_by == "", self.bent_by[columns], later.bent_by
        )
        self.is_mixed[columns] |= later.is_mixed
        self.places[columns] = later.places
        self.faults += [x._replace(column=columns[x.column]) for x in later.faults]

    def require(self, needs: Indices) -> None:
        """Raise if a step fails what some cell needs."""
        for fault in self.faults:
            values = fault.values[needs[:, fault.column] & fault.needs > 0]
            if (values := values[~np.isnan(values)]).size:
                raise refusal(fault.step, fault.problem.format(values[0]))


def refusal(step: str, problem: object) -> ValueError:
    """Return the error for a step after which there is no fair score."""
    return ValueError(
        f"The step {step} {problem}, so the density after it has no log-likelihood in "
        "the units of the input. Remove the step, or apply it to X before the search "
        "so that all candidates share it."
    )


def name_step(name: str, step: object) -> str:
    """Return how a message names a step."""
    return f"{name!r} ({type(step).__name__})"


def follow(steps: list[Step], X: Any) -> Image:
    """Return the image of `X` under the steps."""
    if len(np.shape(X)) != 2:
        raise refusal(name_step(*steps[0]), "takes an input that is not a table")
    image = Image.unchanged(X)
    for name, step in steps:
        try:
            later = _of_step(step, name_step(name, step), image.table)
        except NoJacobian as problem:
            raise refusal(name_step(name, step), problem) from None
        image.add(later, np.argsort(image.places))
        image.table = later.table
    return image


def _of_step(step: Any, name: str, X: Any) -> Image:
    if isinstance(step, FrozenEstimator):
        return _of_step(step.estimator, name, X)
    if isinstance(step, Pipeline):
        return follow(transforming_steps(step.steps), X)
    Y = transform_copy(step, X)
    if len(np.shape(Y)) != 2:
        raise NoJacobian("gives an output that is not a table")
    if np.shape(X) != np.shape(Y):
        raise NoJacobian(f"turns {np.shape(X)[1]} columns into {np.shape(Y)[1]}")
    image = Image.unchanged(Y)
    if (scales := log_scales(step)) is not None:
        image.log_slopes += scales
    elif isinstance(step, ColumnTransformer):
        _add_branches(image, step, X)
    elif isinstance(step, PCA):
        image.log_slopes -= np.log(step.explained_variance_) / 2 if step.whiten else 0
        if len(image.places) > 1:
            image.is_mixed[:], image.bent_by[:] = True, name
            rows = np.zeros(len(image.log_slopes))
            problem = "mixes columns whose cells are scored as probabilities"
            image.faults = [
                Fault(IDENTITY, j, rows, name, problem) for j in image.places
            ]
    else:
        _add_columnwise(image, step, name, X)
    return image


def _add_branches(image: Image, step: ColumnTransformer, X: Any) -> None:
    inputs, outputs = input_columns(step), step.output_indices_
    every = image.places.copy()
    branches = [each for each in step.transformers_ if every[outputs[each[0]]].size]
    if sorted(j for name, _, _ in branches for j in inputs[name]) != every.tolist():
        raise NoJacobian("drops a column, or uses one twice")
    for name, branch, _ in branches:
        weight = (step.transformer_weights or {}).get(name, 1)
        if weight == 0:
            raise NoJacobian(f"gives {name!r} the weight zero")
        own = follow(
            transforming_steps([(name, branch)]), take_columns(X, inputs[name])
        )
        own.log_slopes += np.log(abs(weight))
        own.places += outputs[name].start
        image.add(own, np.array(inputs[name]))


def _add_columnwise(image: Image, step: Any, name: str, X: Any) -> None:
    cells, Y = Cells.of(X), Cells.of(image.table).values
    if (np.isnan(cells.values) != np.isnan(Y)).any():
        raise NoJacobian("fills in missing cells, or makes cells missing")
    image.log_slopes = log_slopes(step, X, cells)
    for j, (x, y, logs) in enumerate(
        zip(cells.values.T, Y.T, image.log_slopes.T, strict=True)
    ):
        is_known, at = ~np.isnan(x), f"at the value {{:g}} of its column {j}"
        if not _is_linear(x[is_known], y[is_known], logs[is_known]):
            image.bent_by[j] = name
        is_folded = not _is_monotone(x[is_known], y[is_known])
        for needs, is_faulty, problem in [
            (
                SLOPE | ORDER,
                cells.is_text[j],
                "turns text into numbers that are scored by a density",
            ),
            (SLOPE, logs == -np.inf, f"is flat {at}"),
            (SLOPE, ~np.isfinite(logs), f"jumps or has no slope {at}"),
            (SLOPE | ORDER, is_folded, f"is not one-to-one in its column {j}"),
            (IDENTITY, _are_merged(x, y), f"merges different values of its column {j}"),
        ]:
            if np.any(is_faulty):
                values = np.where(is_faulty, x, np.nan)
                image.faults.append(Fault(needs, j, values, name, problem))


def _is_linear(x: Floats, y: Floats, logs: Floats) -> bool:
    """Tell whether the slopes at different values all agree with that between them."""
    if not len(x):
        return True
    with np.errstate(all="ignore"):
        return bool((np.abs(logs - np.log(np.ptp(y) / np.ptp(x))) < 1e-3).all())


def _is_monotone(x: Floats, y: Floats) -> bool:
    """Tell whether `y` only rises or only falls with `x`, apart from rounding."""
    rises = np.diff(y[np.argsort(x)])
    tolerance = 1e-6 * np.abs(y).max(initial=0)
    return bool((rises >= -tolerance).all() or (rises <= tolerance).all())


def _are_merged(x: Floats, y: Floats) -> Mask:
    """Mark the cells whose `y` is also that of an `x` which differs beyond rounding."""
    order = np.lexsort([x, y])
    x, rising = x[order], y[order]
    is_shared = (np.diff(rising) == 0) & (np.diff(x) > 1e-12 * np.abs(x[1:]))
    return np.isin(y, rising[1:][is_shared])
