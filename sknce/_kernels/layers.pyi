from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.floating[Any]]

def activate(
    values: _Floats,
    bias: _Floats | None,
    slopes: _Floats | None,
    activation: str,
    dropout: float = 0,
    seed: int = 0,
) -> None: ...
def combine_rows(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    weights: _Floats,
    table: _Floats,
    out: _Floats,
) -> None: ...
