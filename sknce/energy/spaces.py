"""The sample space that the parameters choose for an energy with a single Z."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np

from sknce._tables.box import check_bits
from sknce._tables.inference import declared_types, strict_space
from sknce._tables.reading import RawTable
from sknce._tables.space import TableSpace
from sknce._utils.typing import Floats
from sknce.energy.problem import Plan
from sknce.noise.rows import noise_traits, resolve_noise

# Whole numbers with a smaller standard deviation than this are far from being reals.
_COARSE = 5.0


def choose_space(table: RawTable, plan: Plan) -> TableSpace:
    """Return the strict space that `noise`, `column_types` and `bounds` choose."""
    name = noise_traits(plan.noise).sample_space
    if name == "sphere":
        _require_no_bounds(plan)
        space = strict_space(table, ["continuous"] * len(table.columns), None)
        space.on_sphere = True
        return space
    if sets_bits(table, plan):
        return strict_space(table, ["integer"] * len(table.columns), (0, 1))
    default = "integer" if name == "integer" else "continuous"
    declared = declared_types(plan.column_types, table.names)
    kinds = [default if kind == "auto" else kind for kind in declared]
    if "continuous" in kinds and name != "real":
        raise ValueError(
            f"noise={plan.noise!r} is discrete, and column_types makes column "
            f"{table.names[kinds.index('continuous')]!r} continuous. Use noise='auto'."
        )
    return strict_space(table, kinds, plan.bounds)


def sets_bits(table: RawTable, plan: Plan) -> bool:
    """Tell whether the noise makes each cell a bit, and raise if one is not."""
    if noise_traits(plan.noise).sample_space != "binary":
        return False
    if plan.column_types == "auto":
        _require_no_bounds(plan)
    numbers = [column.as_numbers(fix="Code it as 0 and 1.") for column in table.columns]
    check_bits(np.column_stack(numbers), table.names)
    return True


def _require_no_bounds(plan: Plan) -> None:
    if plan.bounds is not None:
        raise ValueError(
            f"{type(resolve_noise(plan.noise)).__name__} sets the sample space, so "
            f"bounds={plan.bounds!r} cannot apply. Use bounds=None."
        )


def warn_if_whole(X: Floats, names: Sequence[Hashable]) -> None:
    """Warn that whole numbers are about to be fitted as reals, if that matters."""
    is_whole = (np.round(X) == X).all(axis=0)
    with np.errstate(over="ignore"):
        deviations = X[:, is_whole].std(axis=0)
    matters = (deviations > 0) & (is_whole.all() | (deviations < _COARSE))
    if matters.any():
        name = names[np.flatnonzero(is_whole)[matters.argmax()]]
        warnings.warn(
            f"Column {name!r} of X holds only whole numbers, and is fitted as real "
            "numbers, which gives wrong estimates for a model of counts or levels. "
            "Pass column_types='integer' or 'categorical' to make Z a sum, a mapping "
            f"such as {{{name!r}: 'integer'}}, or 'continuous' if reals are meant.",
            stacklevel=5,
        )
