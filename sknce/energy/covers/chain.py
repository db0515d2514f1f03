"""A quick noise for discrete tables: each column given the earlier ones."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

from sknce._tables.space import TableSpace
from sknce._tables.statistics import Whitener
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Rng
from sknce.noise.base import BaseRowNoise
from sknce.noise.rows import log_density

# A numeric column with more values than this is cut at its quantiles.
_MAX_BINS = 32
# Up to this many bins, each bin of a numeric column is a feature for later columns.
_FEW_BINS = 8
# A categorical column with more levels is treated as independent of the others.
_MAX_LINKED_LEVELS = 64
# The probability of the values beyond the data, on each side where there are any.
_TAIL_SHARE = 0.01
_MAX_ROWS = 20_000
# The multiplications that one pass over the rows may take, in all the regressions.
_MAX_WORK = 4e8


class Bins(Stored):
    """Intervals that cover one column, in index form, with a density within each.

    The density is level within the range `inner` of the data. Beyond that it falls as
    an inverse square on the scale `reach`, up to the column's bounds. Those tails are
    squeezed into finite intervals, and `edges` are on the squeezed axis.
    """

    _schema = Schema(
        "ChainBins",
        edges="n_edges",
        inner="2",
        reach=fields.NUMBER,
        half_step=fields.NUMBER,
        features="n_features? n_bins",
        n_features=fields.count("n_features?"),
    )

    def __init__(
        self, x: Floats, low: float, high: float, is_discrete: bool, is_ordered: bool
    ) -> None:
        self.half_step = half = 0.5 if is_discrete else 0.0
        first, last = (low, high) if not is_ordered else (x.min(), x.max())
        if is_discrete and (last - first < _MAX_BINS or not is_ordered):
            edges = np.arange(first - half, last + 1)
        else:
            cuts = np.quantile(x, ndtr(np.linspace(-2.5, 2.5, _MAX_BINS // 2)))
            cuts = np.floor(cuts) + half if is_discrete else cuts
            edges = np.unique([first - half, *cuts, last + half])
        if len(edges) == 1:  # A constant continuous column gets a narrow interval.
            edges = np.clip(
                edges + np.array([-1e-3, 1e-3]) * (abs(first) or 1), low, high
            )
        self.inner, self.reach = edges[[0, -1]], float(edges[-1] - edges[0]) / 4
        self.edges = np.unique(
            [*self._squeeze(np.array([low - half, high + half])), *edges]
        )
        self.features = self._make_features(self.find(x), is_ordered)
        self.n_features = len(self.features)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def _make_features(self, bins: Indices, is_ordered: bool) -> Floats:
        """Return what each bin tells later columns, centred on the data."""
        shares = np.bincount(bins, minlength=len(self)) / len(bins)
        if is_ordered and len(self) > _FEW_BINS:
            middles = np.clip(np.cumsum(shares) - shares / 2, 1e-4, 1 - 1e-4)
            features = ndtri(middles)[None] / 2
        elif len(self) > _MAX_LINKED_LEVELS:
            features = np.empty((0, len(self)))
        else:
            features = np.eye(len(self))[int(len(self) <= 2) :]
        return features - (features @ shares)[:, None]

    @property
    def is_tail(self) -> Floats:
        """Which bins lie beyond the data."""
        return (self.edges[:-1] < self.inner[0]) | (self.edges[1:] > self.inner[1])

    def _squeeze(self, x: Floats) -> Floats:
        nearest = np.clip(x, *self.inner)
        closeness = 1 / (1 + np.abs(x - nearest) / self.reach)
        return nearest + np.sign(x - nearest) * self.reach * (1 - closeness)

    def find(self, x: Floats) -> Indices:
        """Return the bin of each value."""
        # Squeezing moves no value to another bin, since each tail is one bin.
        return np.searchsorted(self.edges[1:-1], x, side="right")

    def log_density(self, x: Floats, bins: Indices) -> Floats:
        """Return each value's log-density, or log-probability, given its bin."""
        result = -np.log(np.diff(self.edges))[bins]
        if (far := np.flatnonzero(self.is_tail[bins])).size:
            beyond = np.abs(x[far] - np.clip(x[far], *self.inner))
            for side in (-self.half_step, self.half_step):
                result[far] -= np.log1p(np.maximum(beyond + side, 0) / self.reach)
        return result

    def sample(self, bins: Indices, rng: Rng) -> Floats:
        """Return a value from each of `bins`."""
        shares = rng.uniform(1e-12, 1 - 1e-12, len(bins))
        squeezed = self.edges[bins] + shares * np.diff(self.edges)[bins]
        nearest = np.clip(squeezed, *self.inner)
        closeness = np.maximum(1 - np.abs(squeezed - nearest) / self.reach, 1e-12)
        x = nearest + (squeezed - nearest) / closeness
        return np.round(x) + 0.0 if self.half_step else x


def _log_softmax(logits: Floats) -> Floats:
    logits = logits - logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def _regress(features: Floats, bins: Indices, prior: Floats, weights: Floats) -> Floats:
    """Return the weights of a multinomial logistic regression of `bins` on `features`.

    The first feature is 1. `prior` adds to each bin's count. The other weights have a
    smoothed l1 penalty of about the size of their gradient's sampling noise, so that
    the many links that the data does not support stay near zero.
    """
    n_bins, total = len(prior), weights.sum()
    observed = np.zeros((n_bins, len(bins)))
    observed[bins, np.arange(len(bins))] = weights
    counts = observed.sum(axis=1) + prior
    shares, targets = counts / counts.sum(), observed @ features.T
    start = np.zeros((n_bins, len(features)))
    start[:, 0] = np.log(shares)
    if len(features) == 1 or n_bins == 1:
        return start
    # The standard deviation of each weight's gradient, if the columns are independent.
    spread = np.sqrt(np.outer(shares * (1 - shares), features**2 @ weights + 1))

    def loss(flat: Floats) -> tuple[float, Floats]:
        W = start + flat.reshape(start.shape) / spread
        log_p, log_base = _log_softmax(W @ features), _log_softmax(W[:, 0])
        gradient = (np.exp(log_p) * weights) @ features.T - targets
        gradient[:, 0] += prior.sum() * np.exp(log_base) - prior
        gradient /= spread
        scaled = W[:, 1:] * spread[:, 1:]
        size = np.sqrt(scaled**2 + 0.05)
        gradient[:, 1:] += scaled / size
        value = size.sum() - (observed * log_p).sum() - prior @ log_base
        return value / total, gradient.ravel() / total

    options = {"maxiter": 30, "gtol": 0.2 / total, "ftol": 0}
    best = minimize(
        loss, 0 * start.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return start + best.x.reshape(start.shape) / spread


class ChainNoise(BaseRowNoise):
    """A chain of logistic regressions, each of a column's bin on the earlier columns.

    It is what ``noise="auto"`` fits to a table with integer or categorical columns. It
    fits in a moment, follows pairwise dependence, and gives every row of the sample
    space a positive probability.

    Parameters
    ----------
    space : object
        The sample space.
    """

    _schema = Schema(
        "ChainNoise",
        bins_=fields.list_of(fields.part(Bins)),
        links_=fields.list_of(fields.array(np.float64, None)),
        whitener=fields.part(Whitener, d="d"),
    )

    def __init__(self, space: TableSpace) -> None:
        self.space = space

    def _fit(self, X: Floats, weights: Floats) -> None:
        self.whitener = Whitener(X, weights)
        indices, bounds = (
            self.space.to_index(X),
            zip(*self.space.index_bounds(), strict=True),
        )
        self.bins_ = [
            Bins(
                x, low, high, column.type != "continuous", column.type != "categorical"
            )
            for x, (low, high), column in zip(
                indices.T, bounds, self.space.columns, strict=True
            )
        ]
        n_linked = sum(len(each) for each in self.bins_ if each.n_features)
        n_rows = np.clip(
            _MAX_WORK / (self._n_features * (n_linked + 1)), 1000, _MAX_ROWS
        )
        rows = slice(None, None, int(np.ceil(len(X) / n_rows)))
        indices, weights = indices[rows], weights[rows] / weights[rows].mean()
        features = np.ones((1, len(indices)))
        self.links_ = []
        for x, bins in zip(indices.T, self.bins_, strict=True):
            found = bins.find(x)
            prior = 0.5 + _TAIL_SHARE * len(x) * bins.is_tail
            known = features if bins.n_features else features[:1]
            self.links_.append(_regress(known, found, prior, weights))
            features = np.vstack([features, bins.features[:, found]])

    @property
    def _n_features(self) -> int:
        return 1 + sum(each.n_features for each in self.bins_)

    def _pass(self, indices: Floats, rng: Rng | None) -> Floats:
        """Return the log-density of rows in index form, which `rng` first draws."""
        features, n_known = np.ones((self._n_features, len(indices))), 1
        total, each_row = np.zeros(len(indices)), np.arange(len(indices))
        for x, bins, links in zip(indices.T, self.bins_, self.links_, strict=True):
            log_p = _log_softmax(links @ features[: links.shape[1]])
            if rng is None:
                found = bins.find(x)
                total += log_p[found, each_row] + bins.log_density(x, found)
            else:
                below = np.cumsum(np.exp(log_p[:-1]), axis=0)
                found = (below < rng.random(len(x))).sum(axis=0)
                x[:] = bins.sample(found, rng)
            n_new = bins.n_features
            features[n_known : n_known + n_new] = bins.features[:, found]
            n_known += n_new
        return total

    def _sample(self, n_samples: int, rng: Rng) -> Floats:
        indices = np.empty((n_samples, self.n_features_in_), order="F")
        self._pass(indices, rng)
        return self.space.from_index(np.clip(indices, *self.space.index_bounds()))

    def _log_density(self, X: Floats) -> Floats:
        inside = self.space.contains(X)
        result = np.full(len(X), -np.inf)
        indices = np.asfortranarray(self.space.to_index(X[inside]))
        with np.errstate(over="ignore"):
            result[inside] = self._pass(indices, None)
        return result

    def log_density(self, X: Floats) -> Floats:
        """Return the normalized log-density of rows that need no checks."""
        return log_density(self, X)

    def move(self, X: Floats, rng: Rng) -> Floats:
        """Return rows of the space after a symmetric random step in one column each."""
        indices, (low, high) = self.space.to_index(X), self.space.index_bounds()
        rows, j = np.arange(len(X)), rng.integers(X.shape[1], size=len(X))
        lengths = self.whitener.scale[j] * np.exp(rng.uniform(-2, 1, len(X)))
        steps = lengths * rng.standard_normal(len(X))
        is_discrete, sizes = self.space.is_discrete[j], (high - low + 1)[j]
        steps = np.where(is_discrete, np.sign(steps) * np.ceil(np.abs(steps)), steps)
        moved = indices[rows, j] + steps
        # Among levels, or a few whole numbers, the step goes to any other value.
        is_level = np.array([each.type == "categorical" for each in self.space.columns])
        few = np.flatnonzero(is_discrete & (is_level[j] | (sizes <= _FEW_BINS)))
        jumps = 1 + np.floor(rng.random(len(few)) * (sizes[few] - 1))
        least = low[j[few]]
        moved[few] = least + (indices[few, j[few]] - least + jumps) % sizes[few]
        indices[rows, j] = moved
        return self.space.from_index(indices)

    def _check_state(self, check: fields.Check) -> None:
        check.part("space", self.space, TableSpace, d="d")
        check.shape("bins_", (len(self.bins_), len(self.links_)), "d d")
        n_known = 1
        for bins, links in zip(self.bins_, self.links_, strict=True):
            shapes = (len(bins), 1), (len(bins), n_known)
            is_right = links.shape in shapes and bins.features.shape[1] == len(bins)
            check.require(is_right, "links_", "of the sizes of the bins")
            n_known += bins.n_features
