"""The picture of a search's scores against k."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseNCE
from sknce._utils.typing import Floats, Mask
from sknce.plotting._canvas import AS_TYPED, Display, add_legend, pyplot
from sknce.plotting._models import require

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection


class SearchDisplay(Display):
    """A search's held-out score against k, with a line for each noise.

    A band shows one standard deviation over the folds on either side. If other
    parameters were searched too, each combination has its line.

    A star marks the best setting, and a ring each setting that is within one standard
    error of it. That error is of the mean difference between the two, fold by fold,
    so it leaves out how much the folds themselves differ. Make one with
    :meth:`from_estimator`.

    Parameters
    ----------
    k : ndarray of shape (n_values,)
        The values of k, rising.
    scores : ndarray of shape (n_lines, n_values, n_folds)
        The held-out scores: NaN where a fit failed or was not tried.
    labels : list of str
        The name of each line.
    score_name : str, default="held-out score"
        The label of the vertical axis.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The mean scores.
    fill_between_ : list of matplotlib artists
        The bands.
    near_best_ : ndarray of bool, of shape (n_lines, n_values)
        The settings that are within one standard error of the best, itself included.
    best_marker_, near_best_markers_ : matplotlib PathCollection
        The star and the rings.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sknce import NCEDensityEstimator
    >>> from sknce.plotting import SearchDisplay
    >>> X = np.random.default_rng(0).normal(size=(200, 1))
    >>> grid = {"k": [1, 4], "noise": ["gaussian", "uniform"]}
    >>> model = NCEDensityEstimator("gaussian", random_state=0)
    >>> search = GridSearchCV(model, grid, cv=2).fit(X)
    >>> SearchDisplay.from_estimator(search).labels
    ['noise=gaussian', 'noise=uniform']
    """

    def __init__(
        self,
        *,
        k: Floats,
        scores: Floats,
        labels: Sequence[str],
        score_name: str = "held-out score",
    ) -> None:
        self.k = k
        self.scores = scores
        self.labels = labels
        self.score_name = score_name

    @classmethod
    def from_estimator(
        cls,
        search: BaseEstimator,
        *,
        param_name: str | None = None,
        metric: str | None = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the results of a search.

        Parameters
        ----------
        search : GridSearchCV or RandomizedSearchCV
            Fitted, with k among its parameters.
        param_name : str, default=None
            The full name of k, such as ``"model__k"``. It is needed only if the
            search covers the k of several estimators.
        metric : str, default=None
            Which of several scorers to draw. By default, the one that `refit` names.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            For matplotlib's ``plot``.

        Returns
        -------
        display : SearchDisplay
            The values and their artists.
        """
        pyplot()
        check_is_fitted(search)
        results = require(search, "cv_results_", "Pass a fitted GridSearchCV.")
        name, metric = _find_k(search, param_name), _find_metric(search, metric)
        folds = np.column_stack(
            [results[f"split{i}_test_{metric}"] for i in range(search.n_splits_)]
        )
        default = search.estimator.get_params().get(name)
        labels, cells = {}, {}
        for params, row in zip(results["params"], folds, strict=True):
            others = {key: value for key, value in params.items() if key != name}
            # Tell lines apart by a hash, since different objects can print the same.
            line = joblib.hash(others)
            labels[line] = _describe(others)
            cells[line, params.get(name, default)] = row
        ks = sorted({k for _, k in cells if k is not None})
        untried = np.full(search.n_splits_, np.nan)
        scores = [[cells.get((line, k), untried) for k in ks] for line in labels]
        return cls(
            k=np.array(ks),
            scores=np.array(scores),
            labels=list(labels.values()),
            score_name=f"held-out {metric}",
        ).plot(ax, **kwargs)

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
        display : SearchDisplay
            This display.
        """
        ax = self._use_axes(ax)
        kwargs.setdefault("marker", "o")
        self.lines_, self.fill_between_, labels = [], [], []
        for label, folds in zip(self.labels, self.scores, strict=True):
            shown = np.isfinite(folds).all(axis=1)
            k = self.k[shown]
            mean, std = folds[shown].mean(axis=1), folds[shown].std(axis=1)
            (line,) = ax.plot(k, mean, **kwargs)
            self.lines_.append(line)
            self.fill_between_.append(
                ax.fill_between(
                    k, mean - std, mean + std, color=line.get_color(), alpha=0.15
                )
            )
            gaps = ", ".join(map(str, self.k[~shown]))
            labels.append(f"{label} (no score at k={gaps})" if gaps else label)
        self._mark_best(ax)
        ax.set_xscale("log")
        if len(self.k) <= 12:
            ax.set_xticks(self.k, [str(k) for k in self.k])
            ax.set_xticks([], minor=True)
        ax.set_xlabel("k, noise samples per observation")
        ax.set_ylabel(self.score_name, **AS_TYPED)
        pairs = zip(self.lines_, labels, strict=True) if any(labels) else ()
        entries: dict[Artist, str] = dict(pairs)
        if self.near_best_.any():
            entries[self.best_marker_] = "best"
        if self.near_best_.sum() > 1:
            entries[self.near_best_markers_] = "within one standard error of the best"
        if entries:
            add_legend(ax, list(entries), list(entries.values()))
        return self

    def _mark_best(self, ax: "Axes") -> None:
        is_best, self.near_best_ = _near_best(np.asarray(self.scores, dtype=float))

        def mark(settings: Mask, marker: str, size: int) -> "PathCollection":
            k = self.k[settings.nonzero()[1]]
            means = np.asarray(self.scores)[settings].mean(axis=1)
            return ax.scatter(
                k, means, c="none", edgecolors="k", zorder=3, marker=marker, s=size
            )

        self.best_marker_ = mark(is_best, "*", 250)
        self.near_best_markers_ = mark(self.near_best_ & ~is_best, "o", 130)


def _near_best(scores: Floats) -> tuple[Mask, Mask]:
    """Mark the best setting, and all that are within one standard error of it."""
    is_scored, n_folds = np.isfinite(scores).all(axis=2), scores.shape[2]
    scores = np.where(np.isfinite(scores), scores, 0)
    means = np.where(is_scored, scores.mean(axis=2), -np.inf)
    is_best = np.arange(means.size).reshape(means.shape) == means.argmax()
    gaps = scores[is_best] - scores
    errors = gaps.std(axis=2) / np.sqrt(max(1, n_folds - 1))
    return is_best & is_scored, (gaps.mean(axis=2) <= errors) & is_scored


def _find_k(search: BaseEstimator, param_name: str | None) -> str:
    searched = sorted({name for each in search.cv_results_["params"] for name in each})
    if param_name is not None:
        names = [name for name in searched if name == param_name]
    else:
        names = [name for name in searched if name.rpartition("__")[2] == "k"]
    if len(names) > 1:  # Other steps, such as SelectKBest, have a parameter k too.
        steps = search.estimator.get_params()
        names = [x for x in names if isinstance(steps.get(x[: -len("__k")]), BaseNCE)]
    if len(names) != 1:
        raise ValueError(
            f"With param_name={param_name!r}, cannot tell which of the searched "
            f"parameters {searched} is k. Search over k, or name it with param_name."
        )
    return names[0]


def _find_metric(search: BaseEstimator, metric: str | None) -> str:
    prefix = "mean_test_"
    known = [key[len(prefix) :] for key in search.cv_results_ if key.startswith(prefix)]
    chosen = metric or (known[0] if len(known) == 1 else search.refit)
    if chosen not in known:
        raise ValueError(f"metric must be one of {known}, got {metric!r}.")
    return chosen


def _describe(params: Mapping[str, object]) -> str:
    def show(value: Any) -> str:
        if hasattr(value, "dist") and hasattr(value, "kwds"):  # From scipy.stats.
            keywords = (f"{key}={each}" for key, each in value.kwds.items())
            return f"{value.dist.name}({', '.join([*map(str, value.args), *keywords])})"
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    short = {name: name.rpartition("__")[2] for name in params}
    is_clear = len(set(short.values())) == len(short)
    return ", ".join(
        f"{short[name] if is_clear else name}={show(value)}"
        for name, value in params.items()
    )
