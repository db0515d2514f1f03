"""What "auto" means for a batch size, a number of epochs, or any other setting."""

import math
from dataclasses import dataclass

import numpy as np

from sknce._utils.validation import is_auto


@dataclass(frozen=True)
class Rule:
    """A setting as a function of the size of the data.

    The function runs through `points`, which map sizes to settings, in straight lines
    on logarithmic axes, and is level beyond them. So ``Rule({1280: 32, 10240: 256})``
    is a fortieth of the size, kept between 32 and 256.
    """

    points: dict[float, float]

    def at(self, size: float) -> float:
        """Return the automatic setting."""
        logs = np.log(list(self.points.items()))
        return math.exp(np.interp(math.log(size), logs[:, 0], logs[:, 1]))

    def count(self, value: int | str, size: float) -> int:
        """Return the parameter `value` or, if it is "auto", the rounded setting."""
        return round(self.at(size)) if is_auto(value) else int(value)


def or_auto(value: float | str, automatic: float) -> float:
    """Return the parameter `value` or, if it is "auto", the number `automatic`."""
    return float(automatic if is_auto(value) else value)
