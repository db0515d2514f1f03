"""The mixture noise, which is the density estimator's default."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sknce._base import atomic_fit
from sknce._tables.box import Bounds, Box
from sknce._tables.checking import check_table
from sknce._training import Streams, Workers, some_rows
from sknce._training.holdout import find_copies
from sknce._utils import fields
from sknce._utils.memory import check_memory
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Indices, Seed
from sknce._utils.validation import (
    check_flag,
    check_int,
    check_shared_params,
    is_auto,
)
from sknce.noise._tail import HeavyTail
from sknce.noise.base import BaseRowNoise, weighted_rows
from sknce.noise.families import Family, gaussian_family, standardize
from sknce.noise.mixture.search import Fitter, WarpedMixture, fit_size
from sknce.noise.mixture.sizes import fit_any_size
from sknce.noise.mixture.wild import find_wild, with_wild_components


class MixtureNoise(BaseRowNoise):
    """A mixture of Gaussians with full covariances, optionally of warped columns.

    The noise is a good density estimator by itself. It includes a heavy-tailed
    component with the weight of about one row, so that a row far from the data still
    gets a finite log-density. Rows with a far value, such as a 999999 that stands for
    "missing", do not affect the fit to the other rows.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of Gaussians. ``"auto"`` doubles it while that helps on held-out
        rows, and then averages fits of several sizes, which is much better than any
        one of them. Up to 1,200 rows, the sizes are weighted by cross-validation.
    warp : bool, default=False
        Whether each column first goes through an increasing spline, learned with the
        mixture. That follows skew, heavy tails and sharp edges, at about twice the
        time.
    bounds : (low, high), default=None
        Edges of the data at which the density should not fall off. The noise spills
        a little over them. By default, those of the estimator given this noise.
    max_components : int, default=256
        The largest size that ``"auto"`` tries.
    max_samples : int, default=100_000
        A longer table is fitted on this many random rows.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the fit. By default the estimator given this noise supplies it.
    n_jobs : int, default=None
        The number of threads. By default, that of the estimator given this noise.

    Attributes
    ----------
    n_components_ : int
        The size that was given, or that did best on the held-out rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sknce.noise import MixtureNoise
    >>> X = np.random.default_rng(0).lognormal(size=(2000, 1))  # Entropy 1.42.
    >>> round(MixtureNoise(1, warp=True, random_state=0).fit(X).score(X), 1)
    -1.4
    """

    mixture_: WarpedMixture

    is_positive = True
    may_overfit = True
    _schema = Schema(
        "MixtureNoise",
        location_="d",
        scale_="d",
        mixture_=fields.part("WarpedMixture", d="d"),
        tail_=fields.part(HeavyTail, d="d"),
        n_components_=fields.count(),
    )

    def __init__(
        self,
        n_components: int | str = "auto",
        warp: bool = False,
        *,
        bounds: Bounds = None,
        max_components: int = 256,
        max_samples: int = 100_000,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.warp = warp
        self.bounds = bounds
        self.max_components = max_components
        self.max_samples = max_samples
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_params(self, n_rows: int, n_features: int) -> None:
        check_shared_params(self, auto=["n_components"])
        check_flag("warp", self.warp)
        check_int("max_components", self.max_components)
        n_rows = min(n_rows, check_int("max_samples", self.max_samples, 2))
        size = 1 if is_auto(self.n_components) else int(self.n_components)
        if n_rows < max(size, 2):
            raise ValueError(
                f"MixtureNoise(n_components={self.n_components!r}) needs at least "
                f"{max(size, 2)} rows, got n_samples={n_rows}. Give more rows or use "
                "fewer components."
            )
        check_memory(
            8.0 * size * (10 * n_features**2 + n_rows),
            f"A mixture of {size} components in {n_features} columns",
            "Use a smaller n_components, or fewer columns.",
        )

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the mixture to a table.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The observations.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' relative weights.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, which copies of one observation share. They are
            held out together when the size is chosen. By default, equal rows are
            copies. Give `groups` if you have added jitter to the rows.

        Returns
        -------
        self : object
            The fitted noise.
        """
        table = check_table(self, X, reset=True)
        rows, weights, kept = weighted_rows(table, sample_weight)
        if groups is not None and np.shape(groups) != (len(table),):
            raise ValueError(
                f"groups has shape {np.shape(groups)}, and there are {len(table)} "
                "rows. Give one label for each row."
            )
        with Workers():
            self._fit(
                rows, weights, None if groups is None else np.asarray(groups)[kept]
            )
        return self

    def _fit(self, X: Floats, weights: Floats, groups: Indices | None = None) -> None:
        self._check_params(*X.shape)
        box = Box.from_bounds(self.bounds, X.shape[1])
        box.check(X)
        streams = Streams.from_seed(self.random_state)
        rows = some_rows(len(X), self.max_samples, streams.hold_out)
        X, weights = X[rows], weights[rows]
        groups = _renumber(find_copies(X) if groups is None else groups[rows])
        # Copies add no evidence, so the weights add up to the number of distinct rows.
        weights = weights * ((groups.max() + 1) / weights.sum())
        self.tail_ = HeavyTail(X, weights, min(0.01, 1 / weights.sum()))
        self.scale_ = self.tail_.scale
        # The warp can magnify a crowded region, and its rounding errors with it.
        # Centring on the median puts that region near zero, where floats are finest.
        self.location_ = np.median(X, axis=0) if self.warp else self.tail_.location

        size = 2 if is_auto(self.n_components) else int(self.n_components)
        codes = find_wild(X, max(size, len(X) // 2))
        tame = codes == 0
        self._fit_body(X[tame], weights[tame], groups[tame], box, streams)
        self.mixture_ = with_wild_components(
            self.mixture_, self._standardize(X), weights, codes
        )

    def _fit_body(
        self, X: Floats, weights: Floats, groups: Indices, box: Box, streams: Streams
    ) -> None:
        X, origin = _mirror(X, box, self.scale_)
        # A change of units alters the last bits of the standardized values. Rounding to
        # single precision removes those, so that the fit is the same in any units.
        U = self._standardize(X).astype(np.float32).astype(np.float64, order="C")
        with Workers(self.n_jobs) as workers:
            fitter = Fitter(U, weights[origin], streams.weights, workers)
            if not is_auto(self.n_components):
                self.n_components_ = int(self.n_components)
                self.mixture_ = fit_size(fitter, self.n_components_, self.warp)
                return
            floor = self.tail_.mix_log_density(X, np.array(-np.inf))
            self.mixture_, self.n_components_ = fit_any_size(
                fitter,
                _renumber(groups)[origin],
                floor + np.log(self.scale_).sum(),
                streams.hold_out,
                warp=self.warp,
                max_size=int(self.max_components),
            )

    def _standardize(self, X: Floats) -> Floats:
        return np.ascontiguousarray(standardize(X, self.location_, self.scale_).T)

    def _log_density(self, X: Floats) -> Floats:
        body = self.mixture_.log_density(self._standardize(X))
        return self.tail_.mix_log_density(X, body - np.log(self.scale_).sum())

    def _families(self) -> list[Family]:
        gaussians, warp = self.mixture_.gaussians, self.mixture_.warp
        plain = gaussian_family(self.location_, self.scale_, gaussians.factors[0])

        def forward(j: int, x: Floats) -> tuple[Floats, Floats]:
            u, log_slope = plain.forward(j, x)
            if warp is None:
                return u, log_slope
            z, slopes = warp.column(j).forward(u[None])
            return z[0], log_slope + np.log(slopes[0])

        def inverse(j: int, z: Floats) -> Floats:
            u = z if warp is None else warp.column(j).inverse(z[None])[0]
            return plain.inverse(j, u)

        log_weights = np.log(gaussians.weights)
        body = Family(log_weights, gaussians.means, gaussians.factors, forward, inverse)
        return self.tail_.mix_families(body)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        def body(n: int) -> Floats:
            return self.mixture_.sample(n, rng).T * self.scale_ + self.location_

        return self.tail_.mix_sample(n_samples, body, rng)


def _renumber(labels: Indices) -> Indices:
    """Number groups from zero. If there is only one, make each row its own group."""
    groups = np.unique(labels, return_inverse=True)[1]
    return groups if groups.any() else np.arange(len(groups))


def _mirror(X: Floats, box: Box, scale: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Add the mirror images of rows near an edge; also return each row's original.

    A mixture fitted to both has no reason to fall off at the edge.
    """
    edges = [
        (j, edge)
        for side in (box.low, box.high)
        for j, edge in enumerate(side)
        if np.isfinite(edge)
    ]
    origin = np.arange(len(X))
    for j, edge in edges:
        distance = np.abs(X[:, j] - edge)
        reach = np.quantile(distance, min(0.15, 0.6 / len(edges)))
        near = distance < min(reach, scale[j] / 2)
        images = X[near]
        images[:, j] = 2 * edge - images[:, j]
        X, origin = np.vstack([X, images]), np.append(origin, origin[near])
    return X, origin
