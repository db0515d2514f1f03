import numpy as np
from numpy.typing import NDArray

def build(
    probabilities: NDArray[np.float64],
) -> tuple[NDArray[np.uint32], NDArray[np.int32]]: ...
def draw(
    threshold: NDArray[np.uint32],
    alias: NDArray[np.int32],
    seed: int,
    out: NDArray[np.int32],
) -> None: ...
