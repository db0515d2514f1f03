import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

def update(
    value: _Floats,
    mean: _Floats,
    square: _Floats,
    gradient: _Floats,
    step: dict[str, float],
) -> None: ...

class RowSums:
    def __init__(
        self,
        part: int,
        n_parts: int,
        slots: NDArray[np.int32],
        touched: NDArray[np.int32],
        sums: _Floats,
    ) -> None: ...
    def add(
        self,
        indptr: NDArray[np.int64],
        indices: NDArray[np.int32],
        weights: _Floats,
        values: _Floats,
    ) -> None: ...
    def apply(
        self,
        value: _Floats,
        square: _Floats,
        settled: NDArray[np.float64],
        clock: NDArray[np.float64],
        step: dict[str, float],
    ) -> None: ...
