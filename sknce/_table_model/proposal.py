"""The draws that a fixed noise gives a network to train against."""

import numpy as np
from scipy.special import ndtri

from sknce._kernels.table import N_NOISE_BUMPS
from sknce._table_model.margin import POSITION
from sknce._table_model.network import TableNetwork
from sknce._table_model.noise import numeric_columns, term_frequencies
from sknce._table_model.parts import Encoded, Parts
from sknce._table_model.regression import Regression
from sknce._table_model.training import FixedNoise
from sknce._table_model.warp import ColumnWarp
from sknce._training import blocks
from sknce._utils.memory import check_memory
from sknce._utils.typing import Rng
from sknce.noise import RowNoise
from sknce.noise.rows import draw

_N_DRAWS = 4000
# Each bump stands for an equal share of a conditional, between these normal scores.
_SCORES = ndtri((np.arange(N_NOISE_BUMPS) + np.array([[0.1], [0.9]])) / N_NOISE_BUMPS)


class Proposal:
    """A Gaussian copula that is fitted to a noise's draws, on the warped scale.

    Any noise can draw, and this has the conditionals that training needs. A part that
    is no numeric column is a standard normal of its own.
    """

    def __init__(self, noise: RowNoise, parts: Parts, rng: Rng) -> None:
        self.frequencies = term_frequencies(noise, parts)
        numeric = numeric_columns(parts)
        draws = draw(noise, (max(_N_DRAWS, 4 * len(numeric)), len(numeric)), rng)
        #: For each column with a body, the map from its warped scale to normal scores.
        self.warps: dict[int, ColumnWarp] = {}
        scores = []
        for j, x in zip(numeric, draws.T, strict=True):
            if parts.margins[j].has_body:
                u = parts.margins[j].warp.forward(x)[0]
                self.warps[j] = ColumnWarp.fit(u, np.ones(len(u)))
                scores.append(np.clip(self.warps[j].forward(u)[0], -5, 5))
        self.covariance = np.eye(len(parts.margins))
        if scores:
            moments = np.array(scores) @ np.transpose(scores) / len(draws)
            self.covariance[np.ix_(*[list(self.warps)] * 2)] = moments
            self.covariance += 1e-4 * np.eye(len(self.covariance))

    def conditionals(self, network: TableNetwork, rows: Encoded) -> FixedNoise:
        """Return the distribution of each cell, given those before it in a network."""
        plan, n = network.wiring, len(rows.cells)
        terms = np.zeros((len(network.order), plan.n_outputs), dtype=np.float32)
        for place, part in enumerate(network.order):
            outputs = network.first_outputs(
                place, N_NOISE_BUMPS, self.frequencies[part]
            )
            terms[place, : len(outputs)] = outputs[: plan.n_outputs]
        bodies = network.order[plan.parts["body"] >= 0]
        what = f"A fixed noise for {n:,} rows"
        check_memory(8 * N_NOISE_BUMPS * n * len(bodies), what, "Use noise='auto'.")
        bumps = np.empty((n, len(bodies), 2, N_NOISE_BUMPS), dtype=np.float32)
        factor = np.linalg.cholesky(self.covariance[np.ix_(bodies, bodies)])
        chain = Regression.of(np.zeros((1, len(bodies))), factor[None])
        for span in blocks(n if len(bodies) else 0, 8192):
            Z = rows.cells[span, bodies, POSITION].astype(np.float64)
            for z, part in zip(Z.T, bodies, strict=True):
                if part in self.warps:
                    z[~np.isnan(z)] = self.warps[part].forward(z[~np.isnan(z)])[0]
            centres, spreads = chain.condition(np.clip(Z, -6, 6)[None])
            for i, part in enumerate(bodies):
                u = centres[i] + spreads[i] * _SCORES[:, None]
                low, high = self.warps[part].inverse(u) if part in self.warps else u
                bumps[span, i, 0] = np.clip((low + high) / 2, -50, 50)
                bumps[span, i, 1] = np.log(np.clip(0.4 * (high - low), 1e-6, 50))
        return FixedNoise(terms, bumps)
