"""How a density scores each cell, which decides what a change of units does to it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sknce._tables.reading import read_columns
from sknce._utils.typing import Floats, Mask

#: A level, a point mass or a missing cell. Its score has no units.
UNITLESS = 0
#: An integer cell, scored by its step's probability over the step's width.
STEP = 1
#: A cell that is scored by a density.
DENSITY = 2
#: One of the three for each cell of a table.
Cells = NDArray[np.int8]

_BY_TYPE = {"categorical": UNITLESS, "integer": STEP, "continuous": DENSITY}
_BY_SPACE = {"binary": UNITLESS, "integer": STEP}


def as_numbers(X: Any) -> tuple[Floats, Mask]:
    """Return a table's cells, with codes for text, and which columns hold text."""
    columns = list(read_columns(X.toarray() if sparse.issparse(X) else X))
    is_text = np.array([column.find_word() is not None for column in columns])
    cells = [
        column.numbers if text else column.as_numbers()
        for column, text in zip(columns, is_text, strict=True)
    ]
    return np.column_stack(cells), is_text


def scored_cells(density: Any, X: Any) -> Cells:
    """Return how a fitted density scores each cell of `X`."""
    values, _ = as_numbers(X)
    cells = np.full(values.shape, DENSITY, dtype=np.int8)
    masses = getattr(density, "point_masses_", {})
    for j, (name, kind) in enumerate(getattr(density, "column_types_", {}).items()):
        is_mass = np.isin(values[:, j], masses.get(name, ()))
        cells[:, j] = np.where(is_mass, UNITLESS, _BY_TYPE[kind])
    noise = getattr(density, "noise_", None) or density
    space = getattr(noise, "sample_space", "real")
    if space == "binary" or not hasattr(density, "column_types_"):
        cells[:] = _BY_SPACE.get(space, DENSITY)
    cells[np.isnan(values)] = UNITLESS
    return cells
