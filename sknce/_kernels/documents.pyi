import numpy as np
from numpy.typing import NDArray

_Span = tuple[NDArray[np.int32], NDArray[np.int64], int, int]

class Sieve:
    def __init__(
        self,
        ids: NDArray[np.int32],
        offsets: NDArray[np.int64],
        rows: NDArray[np.int32],
        keep: NDArray[np.float64] | float,
        documents: NDArray[np.bool_] | bool = True,
    ) -> None: ...
    def select(self, start: int, stop: int, reach: int, seed: int) -> _Span: ...
    def find_paired(self, n_rows: int) -> NDArray[np.bool_]: ...

def pool(
    ids: NDArray[np.int32],
    offsets: NDArray[np.int64],
    rows: NDArray[np.int32],
    weights: NDArray[np.float64],
    vectors: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None: ...
