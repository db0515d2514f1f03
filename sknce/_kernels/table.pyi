import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Flags = NDArray[np.uint16]

CHUNK_ROWS: int
PADDING: int
MOST_BUMPS: int
MOST_COPIES: int
N_NOISE_BUMPS: int

class Kernel:
    def __init__(
        self,
        wiring: object,
        regression: object,
        weights: object,
        amplitudes: _Floats,
        limit: float,
    ) -> None: ...
    def tapes(self, n: int) -> _Floats: ...
    def score(self, cells: _Floats, flags: _Flags) -> NDArray[np.float64]: ...
    def advance(
        self,
        cells: _Floats,
        flags: _Flags,
        tapes: _Floats,
        start: int,
        stop: int,
        scored: bool = False,
    ) -> NDArray[np.float64]: ...
    def draw(
        self,
        part: int,
        tapes: _Floats,
        which: NDArray[np.integer],
        uniforms: NDArray[np.floating],
    ) -> _Floats: ...
    def describe(
        self,
        cells: _Floats,
        flags: _Flags,
        parts: NDArray[np.int64],
        is_wanted: NDArray[np.bool_],
    ) -> list[NDArray[np.float64]]: ...
    def train(
        self,
        cells: _Floats,
        flags: _Flags,
        row_weights: _Floats,
        ends: NDArray[np.int64],
        rates: NDArray[np.float64],
        *,
        objective: str,
        k: int,
        dropout: float,
        seed: int,
        alpha: float,
        sparsity: float,
        noise_terms: _Floats | None = None,
        noise: _Floats | None = None,
    ) -> float: ...
