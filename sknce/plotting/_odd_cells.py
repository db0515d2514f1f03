"""The picture of one row's odd cells."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sknce._tables.frames import write_table
from sknce._tables.reading import RawColumn, RawTable, read_columns
from sknce._utils.typing import Floats
from sknce._utils.validation import check_int, check_real
from sknce.plotting._canvas import AS_TYPED, Display, pyplot, shorten
from sknce.plotting._models import fitted_model, modelled_columns, require
from sknce.plotting._shares import cell_texts

# The axis ends at this p-value at the latest, and smaller ones are labelled as such.
_SMALLEST = 1e-6


class OddCellsDisplay(Display):
    """The cells of one row, from the oddest to the most ordinary.

    A cell's bar shows its p-value: the probability, given the rest of its row, of a
    value at most as likely. Beside the bar is the value that the model expects there.
    When two cells contradict each other both look odd, and the model cannot tell which
    one is wrong. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    pvalues : ndarray of shape (n_cells,)
        The cells' p-values, with NaN for a missing cell.
    feature_names : list of str
        The cells' columns.
    values, expected : list of str
        Each cell's value, and the value that ``impute`` would fill in for it.
    threshold : float, default=0.01
        A cell with a smaller p-value is drawn in red.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self,
        *,
        pvalues: Floats,
        feature_names: Sequence[str],
        values: Sequence[str],
        expected: Sequence[str],
        threshold: float = 0.01,
    ) -> None:
        self.pvalues = pvalues
        self.feature_names = feature_names
        self.values = values
        self.expected = expected
        self.threshold = threshold

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        row: int | None = None,
        n_cells: int = 15,
        threshold: float = 0.01,
        ax: Any = None,
    ) -> Self:
        """Explain one row of a table by a fitted density.

        Parameters
        ----------
        estimator : NCEDensityEstimator
            Fitted with the autoregressive energy. It may be a search's best, or end a
            pipeline, in which case the picture is of the transformed columns.
        X : array-like or data frame of shape (n_samples, n_features)
            The table.
        row : int, default=None
            The row's position in `X`, not its label in an index. By default, the row
            with the lowest ``decision_function``.
        n_cells : int, default=15
            The most cells to draw. The oddest are chosen, and no identifier.
        threshold : float, default=0.01
            A cell with a smaller p-value is drawn in red.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : OddCellsDisplay
            The values and their artists.
        """
        pyplot()
        model, X = fitted_model(estimator, X)
        fix = "Pass an NCEDensityEstimator with energy='autoregressive'."
        require(model, "cell_pvalues", fix)
        n_rows = len(model._read(X))
        check_real("threshold", threshold, _SMALLEST, 1)
        if row is None:
            row = int(np.argmin(model.decision_function(X)))
        if check_int("row", row, 0) >= n_rows:
            raise ValueError(
                f"row={row} is past the end of X, which has {n_rows} rows."
            )
        table = RawTable.of(X).take(np.array([row]))
        cells, prefix = table.columns, "" if table.is_frame else "x"
        (pvalues,) = model.cell_pvalues(_copies(table, []))
        order = np.array(modelled_columns(model))
        order = order[np.argsort(pvalues[order], kind="stable")]
        order = order[: check_int("n_cells", n_cells)]
        filled = list(read_columns(model.impute(_copies(table, order.tolist()))))
        return cls(
            pvalues=pvalues[order],
            feature_names=[f"{prefix}{cells[j].name}" for j in order],
            values=[cell_texts(cells[j])[0] or "missing" for j in order],
            expected=[_expected(cells[j], filled[j], i) for i, j in enumerate(order)],
            threshold=threshold,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : OddCellsDisplay
            This display.
        """
        ax = self._use_axes(ax)
        rows = np.arange(len(self.pvalues))
        ends = np.maximum(np.nan_to_num(self.pvalues, nan=1.0), _SMALLEST)
        colors = np.where(ends < self.threshold, "C3", "0.75").tolist()
        self.bars_ = ax.barh(rows, 1 - ends, left=ends, color=colors)
        ax.axvline(self.threshold, color="0.3", linestyle=":")
        ax.set_xscale("log")
        ax.set_xlim(1, min(ends.min(), self.threshold) / 3)
        ax.set_xlabel("p-value given the rest of the row (longer is odder)")
        for row in rows[np.less(self.pvalues, _SMALLEST)]:
            text = f"under {_SMALLEST:g} "
            ax.text(_SMALLEST, row, text, ha="right", va="center", color="white")
        pairs = zip(self.feature_names, self.values, strict=True)
        labels = [f"{shorten(name)} = {shorten(value)}" for name, value in pairs]
        ax.set_yticks(rows, labels, **AS_TYPED)
        ax.set_ylim(len(rows) - 0.4, -0.6)
        right = ax.secondary_yaxis("right")
        labels = [f"expected {shorten(value)}" for value in self.expected]
        right.set_yticks(rows, labels, color="0.3", **AS_TYPED)
        right.tick_params(length=0)
        return self


def _copies(row: RawTable, blanks: list[int]) -> Any:
    """Return copies of one row that each lack one of its cells, and then the row."""
    columns = [
        x._replace(numbers=np.where(np.equal([*blanks, -1], j), np.nan, x.numbers[0]))
        for j, x in enumerate(row.columns)
    ]
    return write_table(row._replace(columns=columns), row.is_frame)


def _expected(cell: RawColumn, filled: RawColumn, row: int) -> str:
    storage = "boolean" if cell.storage == "boolean" else filled.storage
    return cell_texts(filled._replace(storage=storage))[row] or "missing"
