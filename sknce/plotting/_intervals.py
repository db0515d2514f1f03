"""Pictures of a regressor's quantiles beside the targets."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom
from sklearn.base import BaseEstimator

from sknce._regression.targets import read_targets
from sknce._tables.dates import as_dates
from sknce._tables.reading import RawTable
from sknce._tables.space import position
from sknce._utils.typing import Floats
from sknce._utils.validation import check_int, check_real
from sknce.plotting._canvas import AS_TYPED, Display, add_legend
from sknce.plotting._models import fitted_model, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _quantiles(
    estimator: BaseEstimator, X: Any, y: ArrayLike, levels: ArrayLike, output: int
) -> tuple[Floats, Floats]:
    """Return one output's targets, and its quantiles with a line for each level."""
    model, X = fitted_model(estimator, X)
    predict = require(model, "predict_quantiles", "Pass an NCERegressor.")
    quantiles = predict(X, levels)
    quantiles = quantiles.reshape(len(quantiles), -1, quantiles.shape[-1])
    targets = read_targets(y, len(quantiles))
    if check_int("output", output, 0) >= len(targets) or len(targets) != len(
        quantiles[0]
    ):
        raise ValueError(
            f"output={output} needs a y with the regressor's {len(quantiles[0])} "
            f"outputs, counted from 0. This y has {len(targets)}."
        )
    return targets[output].numbers, quantiles[:, output].T


class IntervalDisplay(Display):
    """A regressor's medians and central intervals, with the true targets as points.

    Make one with :meth:`from_estimator`. The legend gives the share of the targets that
    each interval holds.

    Parameters
    ----------
    x, y, medians : ndarray of shape (n_samples,)
        Each row's place on the horizontal axis, its target, and its predicted median.
    intervals : dict
        For each level, the lower and the upper ends, of shape (2, n_samples).
    x_name : str
        The label of the horizontal axis.

    Attributes
    ----------
    bands_ : list of matplotlib collections
        The intervals, the widest first.
    line_ : matplotlib Line2D
        The medians.
    scatter_ : matplotlib PathCollection
        The targets.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self,
        *,
        x: np.ndarray,
        y: Floats,
        medians: Floats,
        intervals: dict[float, Floats],
        x_name: str,
    ) -> None:
        self.x, self.y, self.medians = x, y, medians
        self.intervals, self.x_name = intervals, x_name

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        feature: Hashable = None,
        levels: Sequence[float] = (0.5, 0.9),
        output: int = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the intervals of some rows, which are best held out from the fit.

        Parameters
        ----------
        estimator : NCERegressor
            Fitted. It may be a search's best, or end a pipeline.
        X : array-like or data frame of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        feature : str or int, default=None
            The column of numbers or dates for the horizontal axis. Rows that lack it
            are not drawn. By default the rows are ranked by their predicted medians.
        levels : sequence of float, default=(0.5, 0.9)
            The probability of each interval.
        output : int, default=0
            Which of several outputs to draw.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : IntervalDisplay
            The values and their artists.
        """
        levels = [
            check_real("Each of levels", x, 0, 1, "neither") for x in np.ravel(levels)
        ]
        wanted = [0.5, *(0.5 + sign * x / 2 for x in levels for sign in (-1, 1))]
        targets, quantiles = _quantiles(estimator, X, y, wanted, output)
        x: np.ndarray = quantiles[0].argsort(kind="stable").argsort()
        name = "rows, ranked by predicted median"
        if feature is not None:
            table = RawTable.of(X)
            raw = table.columns[position("feature", feature, table.names)]
            name = raw.name if isinstance(raw.name, str) else f"column {raw.name}"
            if (dates := as_dates(raw)) and dates.storage == "datetime":
                x = dates.numbers.astype("M8[us]")
            else:
                x = raw.as_numbers(fix="Choose a feature of numbers or dates.")
        ends = dict(zip(levels, quantiles[1:].reshape(-1, 2, len(x)), strict=True))
        display = cls(x=x, y=targets, medians=quantiles[0], intervals=ends, x_name=name)
        return display.plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : IntervalDisplay
            This display.
        """
        ax, order = self._use_axes(ax), np.lexsort([self.medians, self.x])
        x, self.bands_ = self.x[order], []
        labels: list[str] = []
        for level, (low, high) in sorted(self.intervals.items(), reverse=True):
            style: dict[str, Any] = {"alpha": 0.2 + 0.15 * min(len(labels), 4), "lw": 0}
            self.bands_.append(
                ax.fill_between(x, low[order], high[order], color="C0", **style)
            )
            share = np.mean((low <= self.y) & (self.y <= high))
            labels.append(f"{100 * level:g}% interval, holds {share:.0%}")
        (self.line_,) = ax.plot(x, self.medians[order], color="C0", linewidth=1)
        self.scatter_ = ax.scatter(x, self.y[order], s=6, color="0.15", linewidths=0)
        ax.set_xlabel(self.x_name, **AS_TYPED)
        ax.set_ylabel("y")
        handles = [self.scatter_, self.line_, *self.bands_]
        add_legend(ax, handles, ["true value", "median", *labels])
        return self


class CoverageDisplay(Display):
    """The calibration of a regressor: the share of targets below each of its quantiles.

    A calibrated regressor follows the diagonal. A curve that is flatter shows intervals
    that are too narrow, and one that is steeper shows intervals that are too wide. Make
    one with :meth:`from_estimator`.

    Parameters
    ----------
    levels, shares : ndarray of shape (n_levels,)
        The quantiles' levels, and the share of the targets below each.
    n_samples : int
        The number of targets.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    band_ : matplotlib collection
        Where each share of a calibrated regressor lies 95% of the time.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, *, levels: Floats, shares: Floats, n_samples: int) -> None:
        self.levels, self.shares, self.n_samples = levels, shares, n_samples

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        output: int = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the calibration on rows that were held out from the fit.

        A target that equals its quantile, as a count or a zero can, counts as below it
        as far as the level asks.

        Parameters
        ----------
        estimator : NCERegressor
            Fitted. It may be a search's best, or end a pipeline.
        X : array-like or data frame of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        output : int, default=0
            Which of several outputs to draw.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : CoverageDisplay
            The values and their artists.
        """
        levels = np.r_[1, 5:100:5, 99] / 100
        targets, quantiles = _quantiles(estimator, X, y, levels, output)
        limits = np.mean([targets < quantiles, targets <= quantiles], axis=2)
        shares = np.clip(levels, *limits)
        return cls(levels=levels, shares=shares, n_samples=len(targets)).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : CoverageDisplay
            This display.
        """
        ax, n = self._use_axes(ax), self.n_samples
        low, high = np.divide(binom.interval(0.95, n, self.levels), n)
        self.band_ = ax.fill_between(self.levels, low, high, color="0.85")
        (self.line_,) = ax.plot(self.levels, self.shares, marker=".")
        ax.set(xlabel="level of the predicted quantile", xlim=(0, 1))
        ax.set(ylabel="share of true values below it", ylim=(0, 1))
        add_legend(ax, [self.line_, self.band_], ["observed", "calibrated, 95% range"])
        return self
