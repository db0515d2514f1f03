"""The picture of a density in one or two columns."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from sknce._tables.space import TableSpace
from sknce._training import Workers, some_rows
from sknce._utils.typing import Floats, Seed
from sknce._utils.validation import check_int, make_rng
from sknce.plotting._canvas import AS_TYPED, Display, add_legend, pyplot
from sknce.plotting._models import fitted_model, require

_DRAWS_FOR_MARGINAL = 30_000
_MARGIN = 0.15


class DensityDisplay(Display):
    """A fitted density in one or two columns, with its data and its noise.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    grid : list of ndarray
        The grid's coordinates along each of the one or two columns.
    density : ndarray of shape (len(grid[0]),) or (len(grid[0]), len(grid[1]))
        The density on the grid.
    data, noise : ndarray of shape (n_points, len(grid))
        Observations, and draws from the noise.
    feature_names : list of str
        The columns' names.
    is_exact : bool, default=True
        False if `density` is a smoothed histogram of the model's draws.

    Attributes
    ----------
    density_ : matplotlib artist
        The curve, or the filled contours.
    data_, noise_ : matplotlib artist
        The histograms in one column, or the points in two.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sknce import NCEDensityEstimator
    >>> from sknce.plotting import DensityDisplay
    >>> X, _ = make_moons(300, noise=0.1, random_state=0)
    >>> model = NCEDensityEstimator("gaussian", noise="gaussian", random_state=0).fit(X)
    >>> DensityDisplay.from_estimator(model, X).density.shape
    (100, 100)
    """

    def __init__(
        self,
        *,
        grid: Sequence[Floats],
        density: Floats,
        data: Floats,
        noise: Floats,
        feature_names: Sequence[str],
        is_exact: bool = True,
    ) -> None:
        self.grid = grid
        self.density = density
        self.data = data
        self.noise = noise
        self.feature_names = feature_names
        self.is_exact = is_exact

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        features: Sequence[int | str] | None = None,
        grid_resolution: int = 100,
        n_points: int = 1000,
        random_state: Seed = 0,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted density over the range of `X`.

        The density is exact if all columns are drawn, and they are continuous and have
        no point masses. Otherwise it is a smoothed histogram of draws from the model.
        Rows with a missing cell in the drawn columns are not shown.

        Parameters
        ----------
        estimator : NCEDensityEstimator
            Fitted. It may be a search's best, or end a pipeline, in which case the
            picture is of the transformed columns.
        X : array-like of shape (n_samples, n_features)
            The observations to show.
        features : list of int or str, default=None
            One or two numeric columns, by position or name. By default, the first two.
            For text columns, use :class:`SamplesDisplay`.
        grid_resolution : int, default=100
            Grid points along each column.
        n_points : int, default=1000
            The number of noise draws, and the most observations to show.
        random_state : int, RandomState, Generator or None, default=0
            Seeds the draws.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            For matplotlib's ``plot`` in one column, or ``contourf`` in two.

        Returns
        -------
        display : DensityDisplay
            The values and their artists.
        """
        pyplot()
        model, X = fitted_model(estimator, X)
        energy = require(model, "energy_", "Pass an NCEDensityEstimator.")
        table = model._read(X)
        numeric, is_continuous = _describe_space(energy.space_)
        columns, names = _find_columns(model, features, numeric)
        data = table[:, columns]
        data = data[~np.isnan(data).any(axis=1)]
        if not len(data):
            raise ValueError(f"No row of X has a value in all of the columns {names}.")
        size = check_int("grid_resolution", grid_resolution, 2)
        n_points, rng = check_int("n_points", n_points), make_rng(random_state)

        edges = [_cell_edges(column, size) for column in data.T]
        grid = [(each[1:] + each[:-1]) / 2 for each in edges]
        is_exact = len(columns) == table.shape[1] and is_continuous
        if is_exact:
            mesh = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1)
            points = mesh.reshape(-1, len(columns))[:, np.argsort(columns)]
            with Workers() as workers:
                log_density = model._density().score(points, workers)
            density = np.exp(log_density).reshape(mesh.shape[:-1])
        else:
            draws = model.sample(_DRAWS_FOR_MARGINAL, rng, as_frame=False)
            counts, _ = np.histogramdd(draws[:, columns].astype(float), bins=edges)
            volume = np.prod([each[1] - each[0] for each in edges])
            density = gaussian_filter(counts, size / 70) / (len(draws) * volume)
        if np.isnan(density).any():
            raise ValueError(
                "The fitted energy cannot be normalized, so there is no density to "
                "draw. Set bounds, or use an energy that grows in every direction."
            )
        noise = model.noise_.sample(n_points, random_state=rng)
        return cls(
            grid=grid,
            density=density,
            data=data[some_rows(len(data), n_points, rng)],
            noise=np.asarray(noise)[:, [numeric.index(j) for j in columns]],
            feature_names=names,
            is_exact=is_exact,
        ).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            For matplotlib's ``plot`` in one column, or ``contourf`` in two.

        Returns
        -------
        display : DensityDisplay
            This display.
        """
        ax = self._use_axes(ax)
        label = "density" if self.is_exact else "density, from the model's draws"
        if len(self.grid) == 1:
            self._plot_curve(ax, kwargs)
            ax.set_ylabel(label)
            handles = [self.density_, self.data_, self.noise_]
            add_legend(ax, handles, ["model", "data", "noise"])
        else:
            self._plot_contours(ax, kwargs)
            ax.figure.colorbar(self.density_, ax=ax, label=label)
            add_legend(ax, [self.data_, self.noise_], ["data", "noise"])
        ax.set_xlim(self.grid[0][[0, -1]])
        ax.set_xlabel(self.feature_names[0], **AS_TYPED)
        return self

    def _plot_curve(self, ax: Any, style: dict[str, Any]) -> None:
        edges = np.linspace(self.grid[0][0], self.grid[0][-1], 41)

        def heights(points: Floats) -> Floats:
            return np.histogram(points, edges)[0] / (len(points) * np.diff(edges))

        self.data_ = ax.stairs(heights(self.data), edges, fill=True, color="0.8")
        self.noise_ = ax.stairs(heights(self.noise), edges, color="C1")
        (self.density_,) = ax.plot(self.grid[0], self.density, **style)

    def _plot_contours(self, ax: Any, style: dict[str, Any]) -> None:
        defaults = {"levels": 12} | ({} if "colors" in style else {"cmap": "Blues"})
        self.density_ = ax.contourf(*self.grid, self.density.T, **defaults | style)
        self.noise_ = ax.scatter(*self.noise.T, s=5, c="C1", alpha=0.6, linewidths=0)
        self.data_ = ax.scatter(*self.data.T, s=5, c="k", alpha=0.6, linewidths=0)
        ax.set_ylim(self.grid[1][[0, -1]])
        ax.set_ylabel(self.feature_names[1], **AS_TYPED)


def _describe_space(space: TableSpace) -> tuple[list[int], bool]:
    """Return the numeric columns, and whether rows have a density with no spikes."""
    numeric = [j for j, column in enumerate(space.columns) if not column.is_text]
    return numeric, not space.on_sphere and all(
        x.type == "continuous" and not len(x.values) for x in space.columns
    )


def _find_columns(
    model: Any, features: Sequence[int | str] | None, numeric: list[int]
) -> tuple[list[int], list[str]]:
    positions = range(model.n_features_in_)
    names = list(getattr(model, "feature_names_in_", [f"x{j}" for j in positions]))
    known: dict[Any, int] = {key: j for j in positions for key in (j, names[j])}
    asked = numeric[:2] if features is None else np.array(features, object, ndmin=1)
    columns = [known.get(key, -1) for key in asked]
    if not numeric or set(columns) - {-1, *numeric}:
        raise ValueError(
            "A density can be drawn only over numeric columns, and "
            f"features={features!r} chooses text. Use SamplesDisplay for text columns."
        )
    if -1 in columns or len(columns) not in (1, 2) or len(set(columns)) < len(columns):
        raise ValueError(
            f"features must be one or two different columns, got {features!r}. Use "
            f"positions from 0 to {positions[-1]}, or names such as {names[0]!r}."
        )
    return columns, [names[j] for j in columns]


def _cell_edges(values: Floats, n_cells: int) -> Floats:
    margin = _MARGIN * np.ptp(values) or 1.0
    return np.linspace(values.min() - margin, values.max() + margin, n_cells + 1)
