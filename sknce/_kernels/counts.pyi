import numpy as np
from numpy.typing import NDArray

_Doubles = NDArray[np.float64]

class Places:
    def __init__(
        self,
        ids: NDArray[np.int32],
        offsets: NDArray[np.int64],
        lookup: NDArray[np.int32],
        positions: NDArray[np.int64],
    ) -> None: ...
    def __len__(self) -> int: ...
    def words(self) -> NDArray[np.int32]: ...
    def repeats(self, size: int) -> _Doubles: ...
    def add_repeats(self, size: int, scales: _Doubles, out: _Doubles) -> None: ...

class Trie:
    def __init__(
        self, words: NDArray[np.int32], first: NDArray[np.int64], order: int
    ) -> None: ...
    def extensions(self, places: Places) -> NDArray[np.int64]: ...
    def score(self, places: Places, kept: _Doubles, backoff: _Doubles) -> _Doubles: ...
    def add_all(
        self,
        places: Places,
        kept: _Doubles,
        backoff: _Doubles,
        scales: _Doubles,
        out: _Doubles,
    ) -> None: ...
    def followers(
        self, places: Places, shares: _Doubles, history: _Doubles
    ) -> _Doubles: ...
    def add_followers(
        self,
        places: Places,
        shares: _Doubles,
        history: _Doubles,
        scales: _Doubles,
        out: _Doubles,
    ) -> None: ...
