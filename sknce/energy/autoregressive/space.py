"""From the estimator's parameters and training table to a table's sample space."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sknce._tables.columns import TableSpace
from sknce._tables.writing import library_of
from sknce._utils.typing import Floats
from sknce._utils.validation import is_auto
from sknce.energy.problem import Plan
from sknce.energy.spaces import plain_space, read_table, rows_with_weight
from sknce.noise.rows import noise_traits


def infer_space(
    owner: BaseEstimator, X: Any, plan: Plan, sample_weight: Any
) -> tuple[Floats, TableSpace]:
    """Return the training table as a matrix, and the sample space of its columns."""
    table = read_table(owner, X, reset=True)
    column_types, bounds = plan.column_types, plan.bounds
    if noise_traits(plan.noise).sample_space == "binary":
        bits = plain_space(plan, len(table))
        numbers = [column.as_numbers(fix="Code it as 0 and 1.") for column in table]
        bits.check(np.nan_to_num(np.column_stack(numbers)), [x.name for x in table])
        column_types, bounds = "integer", (0, 1)
    space = TableSpace.infer(
        table,
        rows_with_weight(table, sample_weight),
        column_types=column_types,
        bounds=bounds,
        point_masses=plan.point_masses,
        grid=is_auto(plan.dequantize) or bool(plan.dequantize),
        library=library_of(X),
    )
    return space.encode(table), space
