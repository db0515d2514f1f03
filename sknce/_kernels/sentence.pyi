import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

def score(
    words: list[int],
    vectors: _Floats,
    bias: _Floats,
    context_size: int,
    history: _Floats,
    layers: list[tuple[_Floats, _Floats]],
    widest: int,
    log_partition: float,
) -> NDArray[np.float64]: ...
