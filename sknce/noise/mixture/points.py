"""The steps of fitting a mixture that visit every point, one block of points at a time.

Points are columns: ``Z`` has shape (n_features, n_points). Narrow tables go to compiled
kernels, and wide ones to BLAS.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from sknce._kernels import gaussians
from sknce._training import blocks
from sknce._utils.typing import Floats

# A block is one thread's unit of work. Its size does not depend on the number of
# threads, so neither does the fit.
_BLOCK_POINTS = 4096
# Single precision holds the square of a whitened value from this far out.
_FARTHEST = 1e9
# Added to the kernel's sums of squares, relatively, to outweigh their rounding.
_ROUNDING = 1e-6


def invert_lower(factors: Floats) -> Floats:
    """Return the inverse of each lower triangular matrix."""
    return np.array([dtrtri(factor.T, lower=0)[0].T for factor in factors])


class Components(NamedTuple):
    """A mixture's Gaussians, with what is needed to evaluate their densities."""

    means: Floats
    #: The lower Cholesky factors of the covariances.
    factors: Floats
    #: The inverses of `factors`.
    whiteners: Floats
    #: The log-determinants of the covariances.
    log_dets: Floats
    #: The log of each one's weight times its density at its mean.
    log_peaks: Floats

    @classmethod
    def of(cls, weights: Floats, means: Floats, factors: Floats) -> Self:
        """Derive the other fields."""
        log_dets = 2 * np.log(np.diagonal(factors, 0, 1, 2)).sum(axis=1)
        log_volumes = (log_dets + means.shape[1] * math.log(math.tau)) / 2
        log_peaks = np.log(weights) - log_volumes
        return cls(means, factors, invert_lower(factors), log_dets, log_peaks)

    def log_joint(self, Z: Floats) -> Floats:
        """Return log(weight * density), of shape (size, n_points)."""
        squares = np.empty((len(self.means), Z.shape[1]))
        for out, mean, whitener in zip(
            squares, self.means, self.whiteners, strict=True
        ):
            white = whitener @ (Z - mean[:, None])
            np.einsum("dn,dn->n", white, white, out=out)
        return self.log_peaks[:, None] - squares / 2


class PlainBlock:
    """Weighted points in any number of dimensions."""

    def __init__(self, Z: Floats, weights: Floats) -> None:
        self.Z, self.weights = Z, weights

    def share(self, components: Components) -> tuple[Floats, float]:
        """Divide each point's weight among the components.

        Return the shares, and the weighted sum of the points' log-densities.
        """
        joint = components.log_joint(self.Z)
        top = joint.max(axis=0)
        shares = np.exp(np.maximum(joint - top, -60))  # Avoids slow subnormal numbers.
        totals = shares.sum(axis=0)
        return shares * (self.weights / totals), self.weights @ (top + np.log(totals))

    def sums(self, components: Components, shares: Floats) -> Floats:
        """Return each component's sum of share * v v', for v = (1, point - mean)."""
        size, d = components.means.shape
        sums, v = np.empty((size, d + 1, d + 1)), np.empty((d + 1, len(self.weights)))
        for out, mean, share in zip(sums, components.means, shares, strict=True):
            v[0] = np.sqrt(share)
            np.subtract(self.Z, mean[:, None], out=v[1:])
            v[1:] *= v[0]
            np.matmul(v, v.T, out=out)
        return sums

    def gradient(self, components: Components, shares: Floats) -> Floats:
        """Return the derivative by each point of its log-densities times its shares."""
        gradient = np.zeros_like(self.Z)
        means, whiteners = components.means, components.whiteners
        for mean, whitener, share in zip(means, whiteners, shares, strict=True):
            gradient -= (whitener.T @ whitener) @ (self.Z - mean[:, None]) * share
        return gradient


class TiledBlock:
    """The methods of `PlainBlock` in single precision, by the kernels.

    The last tile is filled up with points of weight zero.
    """

    def __init__(self, Z: Floats, weights: Floats) -> None:
        d, self.n_points = Z.shape
        n_tiles = math.ceil(self.n_points / gaussians.TILE_SIZE)
        padded = np.zeros((d + 1, n_tiles * gaussians.TILE_SIZE), dtype=np.float32)
        padded[0, : self.n_points] = weights
        padded[1:, : self.n_points] = np.clip(Z, -_FARTHEST, _FARTHEST)
        self.weights = padded[0]
        self.tiles = padded[1:].reshape(d, n_tiles, -1).transpose(1, 0, 2).copy()

    def share(self, components: Components) -> tuple[Floats, float]:
        """See `PlainBlock.share`. The shares are in tiles."""
        log_peaks = components.log_peaks.astype(np.float32)
        shape = len(self.tiles), len(log_peaks), gaussians.TILE_SIZE
        shares = np.empty(shape, dtype=np.float32)
        return shares, gaussians.share(
            *_in_single(components), log_peaks, self.tiles, self.weights, shares
        )

    def sums(self, components: Components, shares: Floats) -> Floats:
        """See `PlainBlock.sums`."""
        size, d = components.means.shape
        white, colour = np.zeros((2, size, d + 1, d + 1))
        # Sums of whitened points keep a thin direction's variance in single precision.
        gaussians.sum_white_products(*_in_single(components), self.tiles, shares, white)
        white[:, 1:, 1:] *= 1 + _ROUNDING * np.eye(d)
        colour[:, 0, 0], colour[:, 1:, 1:] = 1, components.factors
        return colour @ white @ colour.transpose(0, 2, 1)

    def gradient(self, components: Components, shares: Floats) -> Floats:
        """See `PlainBlock.gradient`."""
        tiles = np.zeros_like(self.tiles)
        gaussians.add_gradient(*_in_single(components), self.tiles, shares, tiles)
        return tiles.transpose(1, 0, 2).reshape(tiles.shape[1], -1)[:, : self.n_points]


def _in_single(components: Components) -> tuple[Floats, Floats]:
    means = np.ascontiguousarray(components.means, dtype=np.float32)
    return means, np.ascontiguousarray(components.whiteners, dtype=np.float32)


Block = PlainBlock | TiledBlock


def make_blocks(Z: Floats, weights: Floats) -> list[Block]:
    """Cut weighted points into blocks, of the faster kind for their width."""
    kind = TiledBlock if len(Z) <= gaussians.MAX_N_FEATURES else PlainBlock
    spans = blocks(len(weights), _BLOCK_POINTS)
    return [kind(Z[:, span], weights[span]) for span in spans]
