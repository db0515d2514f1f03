"""The picture of the learned log Z against its reference."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from sknce._utils.typing import Floats
from sknce.plotting._canvas import AS_TYPED, Display, add_legend, pyplot
from sknce.plotting._models import fitted_model, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LogPartitionDisplay(Display):
    """The learned log Z against the exact or estimated one, a row for each model.

    For a density, the reference is `log_partition_estimate_` with a 95% confidence
    interval. For a language model, it is the mean exact log Z over all contexts of a
    text, with the range that holds 95% of them. Under ``normalizer="per_context"``,
    each context's learned offset is first taken out. Self-normalized scores are too
    high by the reference minus the learned value.

    Make one with :meth:`from_estimator` or :meth:`from_estimators`.

    Parameters
    ----------
    learned, reference : ndarray of shape (n_models,)
        The two values of log Z.
    interval : ndarray of shape (n_models, 2)
        The ends of the reference's interval.
    names : list of str
        The label of each row.

    Attributes
    ----------
    learned_, reference_ : matplotlib Line2D
        The markers.
    interval_ : matplotlib LineCollection
        The intervals.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce import NCEDensityEstimator
    >>> from sknce.plotting import LogPartitionDisplay
    >>> X = np.random.default_rng(0).normal(size=(2000, 1))  # log Z is 0.92.
    >>> model = NCEDensityEstimator("gaussian", noise="gaussian", random_state=0).fit(X)
    >>> display = LogPartitionDisplay.from_estimator(model)
    >>> display.learned.round(1), display.reference.round(1)
    (array([0.9]), array([0.9]))
    """

    def __init__(
        self,
        *,
        learned: Floats,
        reference: Floats,
        interval: Floats,
        names: Sequence[str],
    ) -> None:
        self.learned = learned
        self.reference = reference
        self.interval = interval
        self.names = names

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any = None,
        *,
        name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the two values of log Z for one model.

        Parameters
        ----------
        estimator : NCEDensityEstimator or NCELanguageModel
            Fitted. It may be a search's best, or end a pipeline.
        X : corpus, default=None
            For a language model, held-out documents. A density needs none.
        name : str, default=None
            The row's label. By default, the model's k.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : LogPartitionDisplay
            The values and their artists.
        """
        if name is None:
            name = f"k={getattr(fitted_model(estimator)[0], 'k', None)}"
        return cls.from_estimators({name: estimator}, X, ax=ax)

    @classmethod
    def from_estimators(
        cls,
        estimators: Mapping[str, BaseEstimator],
        X: Any = None,
        *,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the two values of log Z for several models.

        Parameters
        ----------
        estimators : dict
            A fitted model under each row's label.
        X : corpus, default=None
            For language models, held-out documents. Densities need none.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : LogPartitionDisplay
            The values and their artists.
        """
        pyplot()
        if not isinstance(estimators, Mapping) or not estimators:
            raise TypeError(
                "estimators must be a dict of one or more fitted models by name, got "
                f"{estimators!r}."
            )
        X = list(X) if isinstance(X, Iterator) else X
        rows = np.array(
            [_compare(*fitted_model(each, X)) for each in estimators.values()]
        )
        return cls(
            learned=rows[:, 0],
            reference=rows[:, 1],
            interval=rows[:, 2:],
            names=[str(name) for name in estimators],
        ).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : LogPartitionDisplay
            This display.
        """
        ax = self._use_axes(ax)
        rows = np.arange(len(self.names))
        self.interval_ = ax.hlines(rows, *self.interval.T, color="C0", lw=8, alpha=0.3)
        (self.reference_,) = ax.plot(self.reference, rows, "C0|", ms=12, mew=2)
        (self.learned_,) = ax.plot(self.learned, rows, "C1D")
        names = [
            name if np.isfinite(value) else f"{name} (cannot be normalized)"
            for name, value in zip(self.names, self.reference, strict=True)
        ]
        ax.set_yticks(rows, names, **AS_TYPED)
        ax.set(xlabel="log Z", ylim=(len(rows) - 0.5, -1.25))
        add_legend(
            ax,
            [self.learned_, (self.interval_, self.reference_)],
            ["learned", "exact or estimated, with 95% interval"],
        )
        return self


def _compare(model: BaseEstimator, X: Any) -> tuple[float, ...]:
    """Return the learned log Z, the reference, and the two ends of its interval."""
    if not hasattr(model, "score_tokens"):
        fix = "Pass an NCEDensityEstimator or an NCELanguageModel."
        estimate = require(model, "log_partition_estimate_", fix)
        reach = 1.96 * model.log_partition_se_
        return model.log_partition_, estimate, estimate - reach, estimate + reach
    if X is None:
        raise ValueError(
            "X is None, but a language model's exact log Z depends on the context. "
            "Pass held-out documents as X."
        )
    network = copy(model).set_params(mixture=False)
    trusted = np.concatenate(network.score_tokens(X, self_normalized=True))
    exact = model.log_partition_ + trusted - np.concatenate(network.score_tokens(X))
    return model.log_partition_, exact.mean(), *np.quantile(exact, [0.025, 0.975])
