"""The table of a parametric model's estimates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sknce._utils.typing import Floats


class Row(NamedTuple):
    """One parameter of a :class:`~sknce.Summary`."""

    estimate: float
    standard_error: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Summary:
    """Estimates with their standard errors and intervals. It prints as a table.

    :meth:`NCEDensityEstimator.summary` returns one. ``summary[name]`` gives the
    ``estimate``, ``standard_error``, ``lower`` and ``upper`` of one parameter.

    Attributes
    ----------
    names : list of str
        The energy's parameters, and last ``"log_partition"``. This is also the order
        of the estimator's ``covariance_``.
    estimate, standard_error : ndarray of shape (n_names,)
        Their values and standard errors. The errors are NaN if the fit has none.
    lower, upper : ndarray of shape (n_names,)
        The ends of each confidence interval, by the normal approximation.
    level : float
        The intervals' confidence level.
    """

    names: list[str]
    estimate: Floats
    standard_error: Floats
    lower: Floats
    upper: Floats
    level: float

    def _columns(self) -> dict[str, Floats]:
        return {field: getattr(self, field) for field in Row._fields}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Any:
        return iter(self.names)

    def __getitem__(self, name: str) -> Row:
        if name not in self.names:
            raise KeyError(f"No parameter is called {name!r}. See the attribute names.")
        i = self.names.index(name)
        return Row(*(float(column[i]) for column in self._columns().values()))

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame, with the names as its index."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=self.names)

    def __repr__(self) -> str:
        tail = 100 * (1 - self.level) / 2
        titles = ["estimate", "std. error", f"{tail:g}%", f"{100 - tail:g}%"]
        width = max(map(len, self.names))
        lines = [" " * width + "".join(f"{title:>12}" for title in titles)]
        for name, *values in zip(self.names, *self._columns().values(), strict=True):
            lines.append(name.ljust(width) + "".join(f"{x:>#12.4g}" for x in values))
        return "\n".join(lines)
