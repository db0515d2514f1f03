"""The type aliases that several packages share."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

#: An array of single or double precision.
Floats = NDArray[Any]
#: Positions or counts, in any integer type.
Indices = NDArray[np.integer[Any]]
#: A checked table: a two-dimensional array or a CSR matrix. SciPy ships no types.
Table = Any
#: Class labels or names of groups, of any type.
Labels = NDArray[np.generic]
Mask = NDArray[np.bool_]
Rng = np.random.Generator
#: What a ``random_state`` parameter may be.
Seed = int | np.random.RandomState | np.random.Generator | None
Auto = Literal["auto"]
