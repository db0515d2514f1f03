import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

MAX_BLOCK_INPUTS: int
MAX_GROUP: int

def padded_width(n_components: int) -> int: ...
def aligned_zeros(n_rows: int, width: int) -> NDArray[np.float32]: ...

class Rows:
    private_rows: NDArray[np.float32]
    def __init__(
        self, shared: NDArray[np.float32], n_private: int = 0, damping: float = 1
    ) -> None: ...
    def merge(self) -> None: ...

class ComposedRows(Rows):
    def __init__(
        self, shared: NDArray[np.float32], weights: csr_array, damping: float = 1
    ) -> None: ...

class WindowKernel:
    offset: float
    def __init__(
        self,
        inputs: Rows,
        outputs: Rows,
        threshold: NDArray[np.uint32],
        alias: NDArray[np.int32],
        *,
        k: int,
        window: int,
        group_size: int,
        block_inputs: int,
        is_cbow: bool,
        offset_rate: float = 0,
        rates: NDArray[np.float32] | None = None,
        cancelled: NDArray[np.uint8] = ...,
    ) -> None: ...
    def merge(self) -> None: ...
    def train(
        self,
        span: tuple[NDArray[np.int32], NDArray[np.int64], int, int],
        learning_rate: float,
        seed: int,
        n_merges: int = 1,
    ) -> tuple[float, int]: ...
