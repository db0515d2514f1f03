"""The picture of a fit's progress."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sknce._utils.validation import check_flag
from sknce.plotting._canvas import Display, add_legend, pyplot
from sknce.plotting._models import fitted_model, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LossCurveDisplay(Display):
    """The training loss, or the held-out score, after each epoch of a fit.

    Losses show whether a fit has settled. They do not compare across `k`, `noise` or
    `objective`; held-out scores do. Make one with :meth:`from_estimator`, and pass
    the same `ax` to draw several.

    Parameters
    ----------
    values : array-like of shape (n_iter,)
        The value after each epoch.
    name : str, default=None
        The curve's label in the legend.
    value_name : str, default="training loss"
        The label of the vertical axis.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sknce import NCELanguageModel
    >>> from sknce.plotting import LossCurveDisplay
    >>> model = NCELanguageModel(8, k=4, max_iter=5, random_state=0)
    >>> display = LossCurveDisplay.from_estimator(model.fit(["to be or not"] * 20))
    >>> len(display.values)
    5
    """

    def __init__(
        self,
        *,
        values: ArrayLike,
        name: str | None = None,
        value_name: str = "training loss",
    ) -> None:
        self.values = values
        self.name = name
        self.value_name = value_name

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        validation: bool = False,
        name: str | None = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw an estimator's `loss_curve_` or `validation_scores_`.

        Parameters
        ----------
        estimator : estimator
            Fitted. It may be a search's best, or end a pipeline.
        validation : bool, default=False
            Whether to draw the held-out scores that early stopping watched.
        name : str, default=None
            The curve's label in the legend.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            For matplotlib's ``plot``.

        Returns
        -------
        display : LossCurveDisplay
            The values and their artist.
        """
        model, _ = fitted_model(estimator)
        values = require(model, "loss_curve_", "Pass an estimator that was trained.")
        if check_flag("validation", validation):
            values = getattr(model, "validation_scores_", None)
            if not values:
                raise ValueError(
                    "validation=True, but this fit held nothing out. Fit with "
                    "early_stopping=True."
                )
        value_name = "held-out score" if validation else "training loss"
        display = cls(values=np.array(values), name=name, value_name=value_name)
        return display.plot(ax, **kwargs)

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            For matplotlib's ``plot``.

        Returns
        -------
        display : LossCurveDisplay
            This display.
        """
        ax = self._use_axes(ax)
        epochs = np.arange(1, np.size(self.values) + 1)
        kwargs = {"marker": ".", "label": self.name} | kwargs
        (self.line_,) = ax.plot(epochs, self.values, **kwargs)
        ax.set(xlabel="epoch or iteration", ylabel=self.value_name)
        ax.xaxis.set_major_locator(pyplot().MaxNLocator(integer=True, min_n_ticks=1))
        # matplotlib calls a line that has no label "_child0", and so on.
        labels = {line: str(line.get_label()) for line in ax.lines}
        if named := [x for x in labels if not labels[x].startswith("_child")]:
            add_legend(ax, named, [labels[line] for line in named])
        return self
