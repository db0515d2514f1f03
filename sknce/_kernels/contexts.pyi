import numpy as np
from numpy.typing import NDArray

def gather(
    ids: NDArray[np.int32],
    offsets: NDArray[np.int64],
    lookup: NDArray[np.int32],
    positions: NDArray[np.int64],
    context_size: int,
    history: NDArray[np.float32],
) -> tuple[
    NDArray[np.int64], NDArray[np.int32], NDArray[np.float32], NDArray[np.int32]
]: ...
