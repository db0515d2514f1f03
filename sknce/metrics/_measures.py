"""How a density scores each cell, which decides what a change of units does to it."""

from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from sknce._density import NCEDensityEstimator
from sknce._tables.columns import Column, Steps
from sknce._tables.rules.kinds import Function
from sknce._utils.typing import Floats, Indices, Mask
from sknce.metrics._cells import Cells


class Kind(IntEnum):
    """What the score of one cell is the log of."""

    #: The probability of a level or a date, or 1 for an identifier or a gap.
    UNITLESS = 0
    #: The probability of exactly that number.
    MASS = 1
    #: The probability of a rounding step, over its width.
    STEP = 2
    #: The probability of the narrow box in which a rule puts the cell, over its width.
    BOX = 3
    DENSITY = 4


class Measures(NamedTuple):
    """Each cell's `Kind`, and the width of its step or box."""

    kinds: Indices
    widths: Floats
    #: Whether a step's probability is that of its centre alone.
    is_exact: Mask

    @classmethod
    def filled(cls, shape: tuple[int, ...], kind: Kind) -> Self:
        """Return measures of a single kind."""
        return cls(np.full(shape, kind), np.ones(shape), np.zeros(shape, dtype=bool))

    def describe(self, rows: Mask, j: int, column: Column, x: Floats) -> None:
        """Set some cells of column `j` to be scored as the values `x` of `column`."""
        if column.type not in ("continuous", "integer"):
            self.kinds[rows, j] = Kind.UNITLESS
        elif isinstance(column, Steps):
            self.kinds[rows, j], self.widths[rows, j] = Kind.STEP, column.width
            self.is_exact[rows, j] = column.is_exact
        else:
            is_mass = np.isin(x[rows], column.values)
            self.kinds[rows, j] = np.where(is_mass, Kind.MASS, Kind.DENSITY)


def measures_of(density: Any, X: Any) -> Measures:
    """Return how a fitted density scores each cell of `X`."""
    if isinstance(density, NCEDensityEstimator):
        return _of_estimator(density, density._read(X))
    is_whole = getattr(density, "sample_space", None) in ("binary", "integer")
    values = Cells.of(X).values
    measures = Measures.filled(values.shape, Kind.STEP if is_whole else Kind.DENSITY)
    measures.is_exact[:] = is_whole
    measures.kinds[np.isnan(values)] = Kind.UNITLESS
    return measures


def is_on_sphere(density: Any) -> bool:
    """Tell whether a density is of unit vectors, whose cells cannot move one by one."""
    noise = getattr(density, "noise_", density)
    return getattr(noise, "sample_space", None) == "sphere"


def _of_estimator(density: NCEDensityEstimator, X: Floats) -> Measures:
    space, measures = density.energy_.space_, Measures.filled(X.shape, Kind.UNITLESS)
    for j, (column, x) in enumerate(zip(space.columns, X.T, strict=True)):
        measures.describe(~np.isnan(x), j, column, x)
        # A parametric energy takes -1 and 1 as levels unasked, and others as steps.
        is_unasked = space.is_strict and density.column_types == "auto"
        if is_unasked and column.values.tolist() == [-1, 1]:
            measures.kinds[:, j] = Kind.MASS
    measures.is_exact[:] |= space.is_strict
    for j, rule in space.derivations.items():
        if space.columns[j].has_steps or space.columns[j].type == "categorical":
            continue
        if isinstance(rule, Function):
            is_ruled = np.isfinite(rule.log_probability(X))
            measures.kinds[is_ruled, j] = Kind.BOX if rule.box else Kind.MASS
            measures.widths[is_ruled, j] = rule.box
        else:  # The model scores the difference from the other column of an order.
            parts = density._table_model().parts
            part = parts.spellings[j].difference
            x = parts.expand(X)[:, part]
            measures.describe(~np.isnan(x), j, parts.margins[part].column, x)
    return measures
