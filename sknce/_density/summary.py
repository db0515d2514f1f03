"""The table of a parametric model's estimates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtr

from sknce._utils.typing import Floats

if TYPE_CHECKING:
    import pandas as pd


def _z(estimate: Floats | float, standard_error: Floats | float) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(np.asarray(estimate), standard_error)


def _p_value(z: Floats | float) -> Floats:
    return 2 * ndtr(-np.abs(z))


class Row(NamedTuple):
    """One parameter of a :class:`~sknce.Summary`."""

    estimate: float
    standard_error: float
    lower: float
    upper: float

    @property
    def z(self) -> float:
        """The estimate divided by its standard error."""
        return float(_z(self.estimate, self.standard_error))

    @property
    def p_value(self) -> float:
        """The two-sided p-value of the hypothesis that the parameter is zero."""
        return float(_p_value(self.z))


@dataclass(frozen=True, eq=False)
class Summary:
    """Estimates with their standard errors and intervals. It prints as a table.

    :meth:`NCEDensityEstimator.summary` returns one. ``summary[name]`` gives the
    ``estimate``, ``standard_error``, ``lower``, ``upper``, ``z`` and ``p_value`` of one
    parameter, and unpacks as the first four.

    Attributes
    ----------
    names : list of str
        The energy's parameters, and last ``"log_partition"``. This is also the order
        of the estimator's ``covariance_``.
    estimate, standard_error : ndarray of shape (n_names,)
        Their values and standard errors. The errors are NaN if the fit has none.
    lower, upper : ndarray of shape (n_names,)
        The ends of each confidence interval, by the normal approximation.
    z, p_value : ndarray of shape (n_names,)
        Each estimate divided by its standard error, and the two-sided p-value of the
        hypothesis that the parameter is zero, by the same approximation.
    level : float
        The intervals' confidence level.
    """

    names: list[str]
    estimate: Floats
    standard_error: Floats
    lower: Floats
    upper: Floats
    level: float

    @property
    def z(self) -> Floats:
        return _z(self.estimate, self.standard_error)

    @property
    def p_value(self) -> Floats:
        return _p_value(self.z)

    def _columns(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in (*Row._fields, "z", "p_value")}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> Row:
        if name not in self.names:
            raise KeyError(f"No parameter is called {name!r}. See the attribute names.")
        i = self.names.index(name)
        return Row(*(float(getattr(self, field)[i]) for field in Row._fields))

    def to_frame(self) -> "pd.DataFrame":
        """Return the table as a pandas DataFrame, with the names as its index."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=self.names)

    def __repr__(self) -> str:
        tail = 100 * (1 - self.level) / 2
        titles = [
            "estimate",
            "std. error",
            f"{tail:g}%",
            f"{100 - tail:g}%",
            "z",
            "p-value",
        ]
        width = max(map(len, self.names))
        lines = [" " * width + "".join(f"{title:>12}" for title in titles)]
        for name, *values in zip(self.names, *self._columns().values(), strict=True):
            lines.append(name.ljust(width) + "".join(f"{x:>#12.4g}" for x in values))
        return "\n".join(lines)
