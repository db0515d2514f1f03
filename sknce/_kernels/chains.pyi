import numpy as np
from numpy.typing import NDArray

_Doubles = NDArray[np.float64]

def condition(
    means: _Doubles,
    slopes: _Doubles,
    deviations: _Doubles,
    families: NDArray[np.int64],
    mapped: _Doubles,
    is_two_way: bool = False,
) -> _Doubles: ...
def log_cells(
    cells: _Doubles,
    families: NDArray[np.int64],
    means: _Doubles,
    deviations: _Doubles,
    log_deviations: _Doubles,
) -> _Doubles: ...
