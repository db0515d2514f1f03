import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

def to_strips(matrix: _Floats) -> _Floats: ...
def forward(
    sizes: NDArray[np.int64],
    gates: _Floats,
    cells: _Floats,
    outputs: _Floats,
    bias: _Floats,
    weights: _Floats,
) -> None: ...
def backward(
    sizes: NDArray[np.int64],
    gates: _Floats,
    cells: _Floats,
    d_outputs: _Floats,
    transposed: _Floats,
) -> None: ...
