import numpy as np
from numpy.typing import NDArray

def shuffled(n: int, seed: int, start: int, stop: int) -> NDArray[np.int64]: ...
