"""The inputs of the network that tilts the noise."""

import numpy as np

from sknce._tables.statistics import Whitener, normal_knots
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats


class NetworkInputs(Stored):
    """Three bounded views of each row, whatever the columns' units and tails.

    Normal scores spread out crowded values. Their whitened form magnifies directions
    in which the data is thin. A compressed linear view keeps gaps, and the far field.
    """

    _schema = Schema(
        "NetworkInputs",
        knots="d n_knots",
        scores="n_knots",
        middle="d",
        spread="d",
        whitener=fields.part(Whitener, d="d"),
        linear_clip=fields.NUMBER,
        white_clip=fields.NUMBER,
    )

    def __init__(self, X: Floats, weights: Floats) -> None:
        self.linear_clip, self.white_clip = 1e3, 8.0
        self.knots, self.scores = normal_knots(X.T, 17)
        self.whitener = Whitener(self._normal_scores(X), weights)
        low, self.middle, high = self.knots[:, [5, 8, 11]].T
        self.spread = 2 * (high - low) / (self.scores[11] - self.scores[5])

    def _normal_scores(self, X: Floats) -> Floats:
        pairs = zip(X.T, self.knots, strict=True)
        return np.column_stack([np.interp(x, knots, self.scores) for x, knots in pairs])

    def transform(self, X: Floats) -> Floats:
        """Return the network's inputs for rows of the table."""
        scores = self._normal_scores(X)
        with np.errstate(over="ignore"):
            linear = (X - self.middle) / self.spread
        linear = np.clip(linear, -self.linear_clip, self.linear_clip)
        white = np.clip(self.whitener.whiten(scores), -self.white_clip, self.white_clip)
        return np.hstack([scores, white, 2 * np.arcsinh(linear)])
