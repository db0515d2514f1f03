from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.floating[Any]]

def sampled(name: str, data: _Floats, noise: _Floats, weights: _Floats) -> float: ...
def softmax(scores: _Floats, targets: NDArray[np.int32], weights: _Floats) -> float: ...
def logsumexp(scores: _Floats, bias: _Floats | None = None) -> NDArray[np.float64]: ...
