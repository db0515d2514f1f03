"""A network's inputs: what it is told about each cell."""

from typing import NamedTuple

import numpy as np

from sknce._kernels.cells import regress
from sknce._nn import Gradients, Parameter
from sknce._table_model.margin import LEVEL, POSITION, Margin
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Rng

_MAX_EMBEDDING = 16


class Tape(NamedTuple):
    """What `CellInputs.backward` needs."""

    inputs: Floats
    positions: Floats
    places: Indices


class CellInputs(Stored):
    """Turns cells, whose columns are in a network's order, into its inputs.

    Each cell has an embedding of its level, or of its being missing. A number also has
    its warped value, its residual from a linear regression on the earlier numbers, and
    sines and cosines of the value at learned frequencies, which resolve fine detail.
    """

    _schema = Schema(
        "CellInputs",
        bodies=fields.array(np.int64, "n_bodies?", non_negative=True),
        mean=fields.array(np.float32, "n_bodies? 1"),
        loadings=fields.array(np.float32, "n_bodies? n_bodies?"),
        frequencies=Parameter.field("n_waves n_lines 1"),
        amplitudes=fields.array(np.float32, "n_amplitudes 1 1"),
        embeddings=Parameter.field("n_weights"),
        owners=fields.array(np.int64, "n_slots", non_negative=True),
        starts=fields.array(np.int64, "n_slots 1", non_negative=True),
        gap_levels=fields.array(np.float32, "d 1"),
        limit=fields.NUMBER,
    )

    def __init__(
        self,
        margins: list[Margin],
        mean: Floats,
        covariance: Floats,
        frequencies: Floats,
        rng: Rng,
    ) -> None:
        """`mean` and `covariance` are those of the warped bodies, in the same order."""
        #: Inputs are kept within this many standard deviations.
        self.limit = 6.0
        self.bodies = np.flatnonzero([margin.has_body for margin in margins])
        self.mean = mean[:, None].astype(np.float32)
        self.loadings = np.linalg.cholesky(covariance).T.astype(np.float32, order="C")
        shape = (len(frequencies), max(1, len(self.bodies)), 1)
        spread = np.exp(rng.uniform(-0.3, 0.3, shape))
        self.frequencies = Parameter(frequencies[:, None, None] * spread, decay=0)
        # Faster waves are weaker, or a network would use them to memorize rows.
        self.amplitudes = np.tile(frequencies**-0.5, 2).astype(np.float32)[
            :, None, None
        ]
        # All embeddings lie in one vector. Each input that comes from them is a slot,
        # which belongs to a column and has one weight for each of its levels.
        tables = [_first_embedding(margin, rng) for margin in margins]
        self.embeddings = Parameter(np.concatenate([x.T.ravel() for x in tables]))
        self.owners = np.repeat(np.arange(len(tables)), [x.shape[1] for x in tables])
        self.gap_levels = np.array([[len(x) - 1] for x in tables], dtype=np.float32)
        sizes = np.array([len(x) for x in tables])[self.owners]
        self.starts = (np.cumsum(sizes) - sizes)[:, None]

    @property
    def parameters(self) -> list[Parameter]:
        """Everything that is trained."""
        return [self.frequencies, self.embeddings]

    @property
    def ranks(self) -> Indices:
        """The column that each input describes."""
        per_body = 2 + 2 * len(self.frequencies.value)
        return np.concatenate([np.tile(self.bodies, per_body), self.owners])

    def hide(self, cells: Floats, hidden: Floats) -> None:
        """Make cells look missing as inputs. They can still be predicted."""
        np.copyto(cells[POSITION], np.nan, where=hidden)
        np.copyto(cells[LEVEL], self.gap_levels, where=hidden)

    def forward(self, cells: Floats) -> tuple[Floats, Tape]:
        """Return the regression's centre and spread for each cell, and a tape.

        `cells` has the shape (5, d, n), and the tape's `inputs` a column for each row.
        """
        n_bodies, n = len(self.bodies), cells.shape[2]
        n_waves = len(self.frequencies.value)
        places = cells[LEVEL].astype(np.intp)[self.owners] + self.starts
        inputs = np.empty(((2 + 2 * n_waves) * n_bodies + len(places), n), np.float32)
        self.embeddings.value.take(places, out=inputs[-len(places) :], mode="clip")
        base = np.ones((2, *cells.shape[1:]), dtype=np.float32)
        positions = np.clip(cells[POSITION, self.bodies], -self.limit, self.limit)
        if n_bodies:
            centre, spread = regress(self.loadings, positions - self.mean)
            centre += self.mean
            base[0, self.bodies], base[1, self.bodies] = centre, spread
            is_unknown = np.isnan(positions)
            np.copyto(positions, centre, where=is_unknown)
            lines = inputs[: -len(places)].reshape(-1, n_bodies, n)
            lines[0] = positions
            np.clip(
                (positions - centre) / spread, -self.limit, self.limit, out=lines[1]
            )
            angles = self.frequencies.value * positions
            np.sin(angles, out=lines[2 : 2 + n_waves])
            np.cos(angles, out=lines[2 + n_waves :])
            lines[2:] *= self.amplitudes * ~is_unknown
        return base, Tape(inputs, positions, places)

    def backward(self, tape: Tape, d_inputs: Floats) -> Gradients:
        """Return the gradients of the parameters."""
        n_slots, size = len(tape.places), self.embeddings.value.size
        d_slots = d_inputs[-n_slots:].ravel()
        gradients = [(self.embeddings, np.bincount(tape.places.ravel(), d_slots, size))]
        if len(self.bodies):
            shape = (2, -1, *tape.positions.shape)
            waves = slice(2 * len(self.bodies), -n_slots)
            sines, cosines = tape.inputs[waves].reshape(shape)
            d_sines, d_cosines = d_inputs[waves].reshape(shape)
            d_angles = d_sines * cosines - d_cosines * sines
            d_frequencies = np.einsum("wdn,dn->wd", d_angles, tape.positions)
            gradients.append((self.frequencies, d_frequencies))
        return gradients

    def _check_state(self, check: fields.Check) -> None:
        columns = np.concatenate([self.bodies, self.owners])
        check.require(columns.max() < check.sizes["d"], "owners", "columns")
        check.shape("frequencies", (max(1, len(self.bodies)),), "n_lines")
        check.shape("amplitudes", (2 * check.sizes["n_waves"],), "n_amplitudes")
        check.require(self.loadings.flags.c_contiguous, "loadings", "in C order")


def _first_embedding(margin: Margin, rng: Rng) -> Floats:
    """Return a row for each level: one-hot if the levels are few, and else random."""
    n_specials = len(margin.specials)
    n_distinct = n_specials + margin.has_body
    shares = margin.frequencies[margin.terms] * np.exp(margin.log_shares)
    table = np.eye(n_distinct, min(n_distinct, _MAX_EMBEDDING))
    if n_distinct > _MAX_EMBEDDING:
        table = rng.normal(0, 0.3, table.shape)
        # Random values for a rare level would only help to memorize its rows.
        table[:n_specials][margin.terms == margin.n_values - 1] = 0
    if margin.has_body:  # An ordinary number is described by the other inputs.
        return np.insert(table, n_specials, 0, axis=0)
    table -= shares @ table / shares.sum()
    table = 2 * table[:, :1] if n_specials == 2 else table
    return np.vstack([table, np.zeros((2, table.shape[1]))])
