"""Choosing an energy's sample space, and reading tables as rows of it."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sknce._tables.checking import check_columns, check_table, check_weights
from sknce._tables.columns import TableSpace, declared_types
from sknce._tables.lattice import Lattice
from sknce._tables.reading import RawColumn, read_columns
from sknce._tables.spaces import Binary, Box, Sphere
from sknce._tables.writing import library_of
from sknce._utils.typing import Floats, Indices
from sknce._utils.validation import is_auto
from sknce.energy.problem import Plan, Space
from sknce.noise.rows import noise_traits, resolve_noise

# Whole numbers with a smaller standard deviation than this are far from being reals.
_COARSE = 5.0


def read_training(
    owner: BaseEstimator, X: Any, plan: Plan, sample_weight: Any
) -> tuple[Floats, Space]:
    """Return the training table as a matrix, and the space that the plan chooses."""
    name = noise_traits(plan.noise).sample_space
    is_set_by_noise = name == "sphere" or (name == "binary" and plan.bounds is None)
    if name == "integer" or not (is_auto(plan.column_types) or is_set_by_noise):
        default = "integer" if name == "integer" else "continuous"
        if found := _read_lattice(owner, X, plan, default, sample_weight):
            return found
    table = check_table(owner, X, reset=True)
    return table, plain_space(plan, table.shape[1])


def plain_space(plan: Plan, n_features: int) -> Box | Binary | Sphere:
    """Return the space that `noise` and `bounds` choose, with no regard to types."""
    name = noise_traits(plan.noise).sample_space
    if name == "real":
        return Box.from_bounds(plan.bounds, n_features)
    if plan.bounds is not None:
        raise ValueError(
            f"{type(resolve_noise(plan.noise)).__name__} sets the sample space, so "
            f"bounds={plan.bounds!r} cannot apply. Use bounds=None."
        )
    return Binary() if name == "binary" else Sphere()


def _read_lattice(
    owner: BaseEstimator, X: Any, plan: Plan, default: str, sample_weight: Any
) -> tuple[Floats, Lattice] | None:
    """Return the table and its lattice, or None if every column is continuous."""
    table = read_table(owner, X, reset=True)
    declared = declared_types(plan.column_types, [raw.name for raw in table])
    kinds = [default if kind == "auto" else kind for kind in declared]
    if "continuous" in kinds and noise_traits(plan.noise).sample_space != "real":
        raise ValueError(
            f"noise={plan.noise!r} is discrete, and column_types makes column "
            f"{table[kinds.index('continuous')].name!r} continuous. Use noise='auto'."
        )
    if set(kinds) == {"continuous"}:
        return None
    rows = rows_with_weight(table, sample_weight)
    weighted = [raw._replace(numbers=raw.numbers[rows]) for raw in table]
    space = Lattice.of(weighted, kinds, plan.bounds, library_of(X))
    return space.encode(table), space


def read_rows(
    owner: BaseEstimator, X: Any, space: Space, *, reset: bool = False
) -> Floats:
    """Return a table as a matrix for an energy whose sample space is already chosen."""
    if isinstance(space, TableSpace):
        table = read_table(owner, X, reset=reset)
        check_n_columns(len(space.columns), len(table))
        return space.encode(table)
    dtype = np.float64 if reset else (np.float64, np.float32)
    return check_table(owner, X, reset=reset, dtype=dtype)


def read_table(owner: BaseEstimator, X: Any, *, reset: bool) -> list[RawColumn]:
    """Return the columns of a table of any contents; see `check_columns`."""
    return list(read_columns(check_columns(owner, X, reset=reset)))


def rows_with_weight(table: list[RawColumn], sample_weight: Any) -> slice | Indices:
    """Return the rows that may shape a sample space."""
    weights = check_weights(sample_weight, len(table[0].numbers))
    return slice(None) if weights is None else np.flatnonzero(weights)


def check_n_columns(n_fitted: int, n_given: int) -> None:
    """Raise if an energy that keeps an earlier fit meets another number of columns."""
    if n_fitted != n_given:
        raise ValueError(
            f"The frozen energy was fitted on {n_fitted} columns, and X has {n_given}. "
            "Fit it on the same columns."
        )


def warn_if_whole(X: Floats, names: Any) -> None:
    """Warn that whole numbers are about to be fitted as reals, if that matters."""
    is_whole = (np.round(X) == X).all(axis=0)
    with np.errstate(over="ignore"):
        deviations = X[:, is_whole].std(axis=0)
    matters = (deviations > 0) & (is_whole.all() | (deviations < _COARSE))
    if matters.any():
        j = int(np.flatnonzero(is_whole)[matters.argmax()])
        name = j if names is None else names[j]
        warnings.warn(
            f"Column {name!r} of X holds only whole numbers, and is fitted as real "
            "numbers, which gives wrong estimates for a model of counts or levels. "
            "Pass column_types='integer' or 'categorical' to make Z a sum, a mapping "
            f"such as {{{name!r}: 'integer'}}, or 'continuous' if reals are meant.",
            stacklevel=5,
        )
