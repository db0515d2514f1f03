"""The draws that a fixed noise gives a network to train against."""

import numpy as np
from scipy.special import ndtri

from sknce._kernels.cells import regress
from sknce._table_model.margin import POSITION
from sknce._table_model.network import TableNetwork
from sknce._table_model.noise import TableNoise
from sknce._utils.typing import Floats, Indices


class FixedProposal:
    """The conditionals of a noise of one Gaussian, in the form of a network's outputs.

    Each of a column's bumps stands for an equal share of the noise's conditional. That
    form can be drawn from and scored on the warped scale, where training takes place.
    """

    def __init__(self, noise: TableNoise, network: TableNetwork, X: Floats) -> None:
        self.network, self.X = network, X
        self.template = network.first_outputs().astype(np.float32)
        values = [
            noise.frequencies[j][: noise.margins[j].n_values] for j in network.order
        ]
        self.n_values = sum(map(len, values))
        self.template[: self.n_values] = np.log(np.concatenate(values))
        self.columns = network.order[network.inputs.bodies]
        if len(self.columns):
            self.family, self.places = noise.families[0], noise.places[self.columns]
            root = self.family.factors[0, self.places]
            # Single precision needs a little more variance than the noise's own floor.
            factor = np.linalg.cholesky(root @ root.T + 1e-5 * np.eye(len(root)))
            self.loadings = factor.T.astype(np.float32, order="C")
            self.means = self.family.means[0, self.places, None]
        shares = np.arange(network.n_bumps) + np.array([[0.1], [0.9]])
        self.scores = ndtri(shares / network.n_bumps)[:, :, None]

    def __call__(self, rows: Indices, cells: Floats, base: Floats) -> Floats:
        n, bodies = cells.shape[2], self.network.inputs.bodies
        outputs = np.repeat(self.template[:, None], n, axis=1)
        if not len(bodies):
            return outputs
        X = np.nan_to_num(self.X[np.resize(rows, n)][:, self.columns])
        Z = np.array(
            [
                self.family.forward(j, x)[0]
                for j, x in zip(self.places, X.T, strict=True)
            ]
        )
        # The noise must not depend on a cell that the network cannot see.
        Z = np.where(np.isnan(cells[POSITION, bodies]), np.nan, np.clip(Z, -50, 50))
        centres, spreads = regress(self.loadings, (Z - self.means).astype(np.float32))
        bumps = outputs[self.n_values :].reshape(len(bodies), 3, -1, n)
        for i, rank in enumerate(bodies):
            z = self.means[i] + centres[i] + spreads[i] * self.scores
            x = self.family.inverse(self.places[i], z.ravel())
            u = self.network.margins[rank].warp.forward(x)[0].reshape(z.shape)
            low, high = (u - base[0, rank]) / base[1, rank]
            bumps[i, 1] = (low + high) / 2
            bumps[i, 2] = np.log(np.maximum(0.4 * (high - low), 1e-6))
        return outputs
