import numpy as np
from numpy.typing import NDArray

TILE_SIZE: int
MAX_N_FEATURES: int

_Singles = NDArray[np.float32]

def share(
    means: _Singles,
    whiteners: _Singles,
    log_peaks: _Singles,
    tiles: _Singles,
    weights: _Singles,
    shares: _Singles,
) -> float: ...
def sum_white_products(
    means: _Singles,
    whiteners: _Singles,
    tiles: _Singles,
    shares: _Singles,
    sums: NDArray[np.float64],
) -> None: ...
def add_gradient(
    means: _Singles,
    whiteners: _Singles,
    tiles: _Singles,
    shares: _Singles,
    gradient: _Singles,
) -> None: ...
