"""The parameter ``bounds``: a lowest and a highest value for each column."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sknce._utils.typing import Floats, Mask

#: What the parameter may be. It comes from users, so it is checked and not typed.
Bounds = Any
_OPEN = -np.inf, np.inf


class Box(NamedTuple):
    """The reals from `low` to `high`, which may be infinite, in each column."""

    low: Floats
    high: Floats

    @classmethod
    def from_bounds(cls, bounds: Bounds, n_features: int) -> Self:
        """Return the box that the parameter `bounds` describes."""
        try:
            sides = zip((None, None) if bounds is None else bounds, _OPEN, strict=True)
            low, high = (
                np.full(n_features, end if side is None else side, dtype=np.float64)
                for side, end in sides
            )
        except (TypeError, ValueError):
            raise ValueError(
                "bounds must be (low, high), each a number or one number for each of "
                f"the {n_features} columns, got {bounds!r}."
            ) from None
        if not (low < high).all():
            j = int(np.argmin(low < high))
            raise ValueError(
                f"bounds must have low below high, got {low[j]} and {high[j]} for "
                f"column {j}. Use -np.inf or np.inf for an open side."
            )
        return cls(low, high)

    def outside(self, X: Floats) -> Mask:
        """Tell which cells lie beyond the bounds. A missing one does not."""
        return (self.low > X) | (self.high < X)

    def contains(self, X: Floats) -> Mask:
        """Tell which rows are complete and lie in the box."""
        return np.all((self.low <= X) & (self.high >= X), axis=1)

    def check(
        self,
        X: Floats,
        names: Sequence[Hashable] | None = None,
        show: Callable[[int, float], str] = lambda _, x: str(x),
    ) -> None:
        """Raise if a cell lies beyond the bounds. `show` spells a column's value."""
        if (outside := self.outside(X)).any():
            i, j = divmod(int(outside.argmax()), X.shape[1])
            x, low, high = (show(j, each[j]) for each in (X[i], *self))
            raise ValueError(
                f"X is {x} at row {i}, column {(names[j] if names else j)!r}, outside "
                f"the bounds ({low}, {high}). Widen bounds or drop the row."
            )


def are_bits(X: Floats) -> Mask:
    """Tell which cells are 0 or 1."""
    return (X == 0) | (X == 1)


def check_bits(X: Floats, names: Sequence[Hashable] | None = None) -> None:
    """Raise if a cell is neither 0, 1 nor missing."""
    if (outside := ~are_bits(X) & ~np.isnan(X)).any():
        i, j = divmod(int(outside.argmax()), X.shape[1])
        raise ValueError(
            f"BernoulliNoise needs binary data, and X is {X[i, j]} at row {i}, column "
            f"{(names[j] if names else j)!r}. Code values as 0 and 1, as (X + 1) / 2 "
            "does for spins, or use a continuous noise."
        )
