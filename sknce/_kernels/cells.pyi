from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Floats = NDArray[np.float32]

ROWS: int
MOST_BUMPS: int

class Heads:
    n_columns: int
    n_outputs: int
    def __init__(
        self,
        n_values: ArrayLike,
        n_bumps: ArrayLike,
        bounds: ArrayLike,
        steps: Sequence[NDArray[np.float64] | None],
    ) -> None: ...
    def score(self, outputs: _Floats, base: _Floats, cells: _Floats) -> _Floats: ...
    def draw(
        self, j: int, outputs: _Floats, base: _Floats, cells: _Floats, uniforms: _Floats
    ) -> None: ...
    def contrast(
        self,
        outputs: _Floats,
        noise: _Floats | None,
        base: _Floats,
        cells: _Floats,
        *,
        objective: str,
        k: int,
        log_partitions: _Floats,
        weights: _Floats,
        uniforms: _Floats,
    ) -> tuple[float, _Floats, _Floats]: ...

def regress(loadings: _Floats, values: _Floats) -> _Floats: ...
