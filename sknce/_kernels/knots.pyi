import numpy as np
from numpy.typing import ArrayLike, NDArray

def locate(edges: ArrayLike, x: ArrayLike) -> NDArray[np.intp]: ...
def interpolate(
    knots: ArrayLike, values: ArrayLike, x: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.intp]]: ...
