"""From the estimator's parameters and training table to a table's sample space."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sknce._tables.checking import check_columns, check_weights
from sknce._tables.columns import TableSpace
from sknce._tables.reading import read_columns
from sknce._tables.writing import library_of
from sknce._utils.typing import Floats
from sknce._utils.validation import is_auto
from sknce.energy.problem import Plan
from sknce.energy.spaces import plain_space
from sknce.noise.rows import noise_traits


def read_space(
    owner: BaseEstimator,
    X: Any,
    plan: Plan,
    space: TableSpace | None,
    sample_weight: Any,
) -> tuple[TableSpace, Floats]:
    """Return the sample space, unless one is given, and the table encoded for it."""
    X = check_columns(owner, X, reset=True)
    table = list(read_columns(X))
    if space is None:
        weights = check_weights(sample_weight, len(table[0].numbers))
        column_types, bounds = plan.column_types, plan.bounds
        if noise_traits(plan.noise).sample_space == "binary":
            bits = plain_space(plan, len(table))
            numbers = np.column_stack(
                [x.as_numbers(fix="Code it as 0 and 1.") for x in table]
            )
            bits.check(np.nan_to_num(numbers), [x.name for x in table])
            column_types, bounds = "integer", (0, 1)
        space = TableSpace.infer(
            table,
            slice(None) if weights is None else np.flatnonzero(weights),
            column_types=column_types,
            bounds=bounds,
            point_masses=plan.point_masses,
            grid=is_auto(plan.dequantize) or bool(plan.dequantize),
            library=library_of(X),
        )
    elif len(table) != len(space.columns):
        raise ValueError(
            f"The frozen energy was fitted on {len(space.columns)} columns, and X has "
            f"{len(table)}. Fit it on the same columns."
        )
    matrix = space.encode(table)
    space.check(matrix, space.names)
    return space, matrix
