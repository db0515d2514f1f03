"""The sample space that the parameters choose for an energy with a single Z."""

import numpy as np

from sknce._tables.box import check_bits
from sknce._tables.inference import declared_types, strict_space
from sknce._tables.reading import TEMPORAL, RawColumn, RawTable
from sknce._tables.space import TableSpace
from sknce._utils.typing import Floats
from sknce.energy.problem import Plan
from sknce.noise.rows import noise_traits, resolve_noise

_BITS, _SPINS = frozenset([0.0, 1.0]), frozenset([-1.0, 1.0])


def choose_space(table: RawTable, plan: Plan, find_whole: bool = False) -> TableSpace:
    """Return the strict space that `noise`, `column_types` and `bounds` choose.

    Under `find_whole`, whole numbers are discrete unless their type is declared.
    """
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
    for raw, kind in zip(table.columns, declared, strict=True):
        if kind == "auto" and raw.storage not in TEMPORAL:
            fix = f"Drop it, or use column_types={{{raw.name!r}: 'categorical'}}."
            raw.as_numbers(fix=fix)
    if find_whole and name == "real":
        return _space_of_whole_numbers(table, declared, plan)
    kinds = [default if kind == "auto" else kind for kind in declared]
    if "continuous" in kinds and name != "real":
        raise ValueError(
            f"noise={plan.noise!r} is discrete, and column_types makes column "
            f"{table.names[kinds.index('continuous')]!r} continuous. Use noise='auto'."
        )
    return strict_space(table, kinds, plan.bounds)


def _space_of_whole_numbers(
    table: RawTable, declared: list[str], plan: Plan
) -> TableSpace:
    """Return the space in which each undeclared column is what its values suggest."""
    values = {
        j: _whole_values(raw)
        for j, raw in enumerate(table.columns)
        if declared[j] == "auto"
    }
    pairs = [pair for pair in (_BITS, _SPINS) if pair in values.values()]
    kinds, columns = list(declared), list(table.columns)
    low = np.full(len(columns), -np.inf)
    for j, seen in values.items():
        raw = columns[j]
        # A column that never changes, beside bits or spins, is one of them.
        levels = [
            x for x in ([_BITS] if raw.storage == "boolean" else pairs) if seen <= x
        ]
        if not seen:
            kinds[j] = "continuous"
        elif levels:
            kinds[j], both = "categorical", np.resize(list(levels[0]), len(raw.numbers))
            columns[j] = raw._replace(numbers=both, labels=None)
        else:
            kinds[j] = "integer"
            low[j] = min(min(seen), 1) if min(seen) >= 0 else -np.inf
    bounds = (low, np.inf) if plan.bounds is None else plan.bounds
    return strict_space(table._replace(columns=columns), kinds, bounds)


def _whole_values(raw: RawColumn) -> frozenset[float]:
    """Return a column's lowest three values, or none unless all are whole numbers."""
    numbers: Floats = raw.as_numbers() if raw.find_word() is None else np.empty(0)
    is_whole = (np.round(numbers) == numbers).all() and np.isfinite(numbers).all()
    return frozenset(np.unique(numbers)[:3].tolist() if is_whole else ())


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
