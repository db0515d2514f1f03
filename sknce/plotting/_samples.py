"""The picture of real against sampled columns."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sknce._tables.forms import UNITS, Form
from sknce._tables.reading import as_frame, read_columns
from sknce._tables.space import position
from sknce._utils.typing import Floats, Seed
from sknce._utils.validation import check_int
from sknce.plotting._canvas import AS_TYPED, add_legend, pyplot, shorten
from sknce.plotting._models import fitted_model, modelled_columns, require
from sknce.plotting._shares import ColumnShares, count_shares

_MAX_COLUMNS = 20
_REAL, _SAMPLED = "0.75", "C0"
_UNIT_NAMES = {"D": "d", "m": "min", "us": "µs"}


class SamplesDisplay:
    """Each column of a real table beside the same column of sampled rows.

    A column of numbers, dates, times or durations gets a histogram, and any other a bar
    for each of its commonest levels. Heights are shares of the cells that are not
    missing. The text under a panel gives the real and the sampled share of what it does
    not draw: missing cells, a value that a tenth of the rows hold, and the farthest
    values.

    The panels show one column at a time, so they cannot show whether the samples keep
    the relations between columns. Make one with :meth:`from_estimator` or
    :meth:`from_tables`.

    Parameters
    ----------
    columns : list of named tuples
        For each panel: `name`; `shares` of shape (2, n_bins), the real ones first;
        either `levels` or bin `edges`; `others`, the shares that are not drawn; and
        `temporal`, which is "datetime", "time" or "duration" if the edges are
        microseconds.

    Attributes
    ----------
    real_, sampled_ : list of matplotlib artists
        The histogram or the bars of each panel.
    axes_ : ndarray of matplotlib Axes
        The panels, one for each column.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sknce.plotting import SamplesDisplay
    >>> real, sampled = [["a"], ["b"], ["b"], [None]], [["a"], ["b"]]
    >>> (column,) = SamplesDisplay.from_tables(real, sampled).columns
    >>> column.levels, column.shares.round(2).tolist()
    (['b', 'a'], [[0.67, 0.33], [0.5, 0.5]])
    """

    def __init__(self, *, columns: Sequence[ColumnShares]) -> None:
        self.columns = columns

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        features: Sequence[int | str] | None = None,
        n_samples: int = 5000,
        random_state: Seed = 0,
        ax: Any = None,
    ) -> Self:
        """Draw rows from a fitted density, and compare them with `X`.

        Parameters
        ----------
        estimator : NCEDensityEstimator
            Fitted. It may be a search's best, or end a pipeline, in which case the
            picture is of the transformed columns.
        X : array-like or data frame of shape (n_rows, n_features)
            Real rows, best ones that the fit has not seen.
        features : list of int or str, default=None
            The columns to draw, by position or name. By default all but the
            identifiers, up to 20.
        n_samples : int, default=5000
            The number of rows to draw from the model.
        random_state : int, RandomState, Generator or None, default=0
            Seeds the draws.
        ax : array-like of matplotlib Axes, default=None
            One for each column. By default, a new figure.

        Returns
        -------
        display : SamplesDisplay
            The values and their artists.
        """
        pyplot()
        model, X = fitted_model(estimator, X)
        require(model, "_read", "Pass an NCEDensityEstimator.")(X)
        n_samples = check_int("n_samples", n_samples)
        is_frame = as_frame(X) is not None and hasattr(model, "feature_names_in_")
        sampled = model.sample(n_samples, random_state, as_frame=is_frame)
        if features is None:
            frame, kept = as_frame(X), modelled_columns(model)
            features = kept if frame is None else [frame.columns[j] for j in kept]
            _check_count(len(features))
        return cls.from_tables(X, sampled, features=features, ax=ax)

    @classmethod
    def from_tables(
        cls,
        real: Any,
        sampled: Any,
        *,
        features: Sequence[int | str] | None = None,
        ax: Any = None,
    ) -> Self:
        """Compare two tables that have the same columns.

        Parameters
        ----------
        real, sampled : array-like or data frame of shape (n_rows, n_features)
            The tables, which may differ in length. Two data frames are matched by
            their columns' names, and other tables by position.
        features : list of int or str, default=None
            The columns to draw, by position or name. By default all, up to 20.
        ax : array-like of matplotlib Axes, default=None
            One for each column. By default, a new figure.

        Returns
        -------
        display : SamplesDisplay
            The values and their artists.
        """
        pyplot()
        left = list(read_columns(real, "real"))
        right = list(read_columns(sampled, "sampled"))
        names = [column.name for column in left]
        are_frames = as_frame(real) is not None and as_frame(sampled) is not None
        by_name = {column.name: column for column in right}
        if len(left) != len(right) or (are_frames and set(names) != set(by_name)):
            raise ValueError(
                f"real has the columns {names}, and sampled has {list(by_name)}. Pass "
                "tables with the same columns."
            )
        if not len(left[0].numbers) or not len(right[0].numbers):
            raise ValueError("real and sampled must each have at least one row.")
        right = [by_name[name] for name in names] if are_frames else right
        if features is None:
            _check_count(len(names))
        keys: Any = names if features is None else features
        keys = keys if isinstance(keys, list) else np.array(keys, object, ndmin=1)
        if not len(keys):
            raise ValueError("features is empty. Name at least one column.")
        chosen = [position("features", key, names) for key in keys]
        return cls(columns=[count_shares(left[j], right[j]) for j in chosen]).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : array-like of matplotlib Axes, default=None
            One for each column. By default, a new figure.

        Returns
        -------
        display : SamplesDisplay
            This display.
        """
        self.axes_ = _panels(len(self.columns)) if ax is None else np.ravel(ax)
        if len(self.axes_) != len(self.columns):
            raise ValueError(
                f"ax holds {len(self.axes_)} axes, and there are {len(self.columns)} "
                "columns to draw. Pass one for each column."
            )
        self.figure_ = self.axes_[0].figure
        drawn = [_draw(*each) for each in zip(self.axes_, self.columns, strict=True)]
        self.real_, self.sampled_ = map(list, zip(*drawn, strict=True))
        if ax is None:
            labels = ["real", "sampled"]
            self.figure_.legend(drawn[0], labels, loc="outside upper right", ncols=2)
        else:
            add_legend(self.axes_[0], drawn[0], ["real", "sampled"])
        return self


def _check_count(n_columns: int) -> None:
    if n_columns > _MAX_COLUMNS:
        raise ValueError(
            f"The table has {n_columns} columns, which is too many for one figure. "
            f"Choose some, such as features=range({_MAX_COLUMNS})."
        )


def _panels(n_panels: int) -> Any:
    n_rows = math.ceil(n_panels / 4)
    n_across = math.ceil(n_panels / n_rows)
    size = 3.2 * n_across, 2.5 * n_rows + 0.4
    figure = pyplot().figure(figsize=size, layout="constrained")
    return np.array(
        [figure.add_subplot(n_rows, n_across, i + 1) for i in range(n_panels)]
    )


def _lay_axis(ax: Any, edges: Floats, temporal: str | None) -> Floats:
    """Set the ticks of a histogram, and return its edges in the units of the axis."""
    from matplotlib import dates

    if temporal in ("datetime", "time"):
        locator = dates.AutoDateLocator("UTC", minticks=2, maxticks=6)
        formatter = dates.ConciseDateFormatter(locator, "UTC")
        if temporal == "time":  # These are times on the first day of 1970.
            formatter.formats = formatter.zero_formats = ["%H:%M"] * 5 + ["%S.%f"]
            formatter.offset_formats = [""] * 5 + ["%H:%M"]
        ax.xaxis.set(major_locator=locator, major_formatter=formatter)
        ax.xaxis.get_offset_text().set_fontsize("small")
        ax.margins(x=0)  # matplotlib draws no date after the year 9999.
        edges = np.clip(edges, *Form("datetime", "s").limits)
        return dates.date2num(edges.astype(np.int64).view("M8[us]"))
    if temporal == "duration":
        unit = next((x for x in UNITS if abs(edges).max() >= 3 * UNITS[x]), "us")
        ax.xaxis.set_major_formatter(f"{{x:g}} {_UNIT_NAMES.get(unit, unit)}")
        edges = edges / UNITS[unit]
    is_whole = bool((edges % 1 == 0.5).all())
    ax.locator_params("x", nbins=5, integer=is_whole, min_n_ticks=1)
    return edges


def _draw(ax: Any, column: ColumnShares) -> tuple[Any, Any]:
    real, sampled = 100 * column.shares
    percent = "{x:g}%"
    if column.levels is None:
        assert column.edges is not None
        edges = _lay_axis(ax, column.edges, column.temporal)
        artists = (
            ax.stairs(real, edges, fill=True, color=_REAL),
            ax.stairs(sampled, edges, color=_SAMPLED, linewidth=1.5),
        )
        ax.yaxis.set_major_formatter(percent)
    else:
        rows = np.arange(len(column.levels))
        artists = (
            ax.barh(rows - 0.2, real, 0.4, color=_REAL),
            ax.barh(rows + 0.2, sampled, 0.4, color=_SAMPLED),
        )
        ax.set_yticks(rows, list(map(shorten, column.levels)), **AS_TYPED)
        ax.invert_yaxis()
        ax.xaxis.set_major_formatter(percent)
    ax.tick_params(labelsize="small")
    ax.set_title(shorten(column.name, 30), fontsize="medium", **AS_TYPED)
    notes = (
        f"{key}: {x:.1%} real, {y:.1%} sampled" for key, (x, y) in column.others.items()
    )
    ax.set_xlabel("\n".join(notes), fontsize="small", color="0.3", **AS_TYPED)
    return artists
