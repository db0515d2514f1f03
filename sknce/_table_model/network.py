"""One network: each part's distribution, given the parts of a lower rank."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sknce._kernels.table import MOST_BUMPS, Kernel
from sknce._nn import Parameter
from sknce._table_model import wiring
from sknce._table_model.margin import Margin
from sknce._table_model.parts import Encoded, Parts
from sknce._table_model.regression import Regression
from sknce._training import blocks, checkpoint
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Rng

# Work in blocks of about this many multiplications, so that Python can handle Ctrl-C.
WORK_AT_ONCE = 2**30
_MOST_SLOTS, _MOST_SLOTS_FOR_HEAPS = 16, 6
_FIRST_COPY_SHARE = 0.03


class Design(NamedTuple):
    """The sizes and the form of a network."""

    n_units: int
    n_blocks: int
    n_bumps: int
    #: The starting frequencies of the sines and cosines of each position.
    frequencies: tuple[float, ...] = (1.0, 2.5, 6.0, 15.0)
    #: Whether the regression for a missing or hidden cell uses all known cells.
    is_two_way: bool = False
    #: Whether a head's first bump moves and scales all the others.
    is_tied: bool = False


class TableNetwork(Stored):
    """A masked network whose outputs are the terms of parts.

    `order` lists its parts, and all else here follows that order. `ranks` has a line of
    rising ranks for them as inputs, and one as outputs, in which -1 means no head.

    Each cell has an embedding of its level, or of its being missing. A number also has
    its position, its residual from a linear regression on the earlier positions, and
    sines and cosines of the position at learned frequencies, which resolve fine detail.
    One that may be a copy of an earlier cell also says whether it is.
    """

    _schema = Schema(
        "MaskedPartNetwork",
        derived=["wiring", "kernel"],
        parts=fields.part(Parts, d="d"),
        order=fields.array(np.int64, "n_used", non_negative=True),
        ranks=fields.array(np.int64, "2 n_used"),
        n_slots=fields.array(np.int64, "n_used", non_negative=True),
        n_units=fields.count(),
        n_layers=fields.count(),
        n_bumps=fields.count(),
        is_two_way=fields.of(bool),
        is_tied=fields.of(bool),
        n_waves=fields.count("n_waves?"),
        amplitudes=fields.array(np.float32, "n_waves?"),
        limit=fields.NUMBER,
        mean="n_bodies?",
        factor="n_bodies? n_bodies?",
        weights=Parameter.field("n_weights"),
    )

    def __init__(
        self,
        parts: Parts,
        order: Indices,
        ranks: Indices,
        moments: tuple[Floats, Floats],
        design: Design,
        rng: Rng,
    ) -> None:
        """Start as the linear regression whose mean and covariance are `moments`."""
        self.parts = parts
        self.order, self.ranks = order.astype(np.int64), ranks.astype(np.int64)
        self.n_units, self.n_layers = design.n_units, 2 * design.n_blocks
        self.n_bumps = design.n_bumps
        self.is_two_way, self.is_tied = design.is_two_way, design.is_tied
        frequencies = np.array(design.frequencies, dtype=np.float64)
        # Faster waves are weaker, or a network would use them to memorize rows.
        self.amplitudes = (frequencies**-0.5).astype(np.float32)
        self.n_waves = len(frequencies)
        #: Inputs are kept within this many standard deviations.
        self.limit = 6.0
        bodies = [part for part in order if parts.margins[part].has_body]
        self.mean = moments[0][bodies]
        self.factor = np.linalg.cholesky(moments[1][np.ix_(bodies, bodies)])
        gaps = {spelling.gap for spelling in parts.spellings}
        tables = [_first_embedding(parts.margins[x], x not in gaps, rng) for x in order]
        self.n_slots = np.array([table.shape[1] for table in tables], dtype=np.int64)

        plan = wiring.Wiring(self)
        self.weights = Parameter(np.zeros(plan.n_weights))
        weights, n_units = self.weights.value, self.n_units
        for number in (wiring.FIRST, *wiring.HIDDEN_LAYERS + np.arange(self.n_layers)):
            fan_in = n_units if number else max(plan.n_inputs, 1)
            plan.put(
                weights, number, rng.uniform(-1, 1, (n_units, fan_in)) / fan_in**0.5
            )
        spread = np.exp(rng.uniform(-0.3, 0.3, (len(bodies), len(frequencies))))
        plan.put(weights, wiring.FREQUENCIES, (frequencies * spread).ravel())
        for place, table in enumerate(tables):
            plan.put(weights, plan.number(wiring.EMBEDDING, place), table.ravel())
            outputs = self.first_outputs(place, self.n_bumps)
            plan.put(weights, plan.number(wiring.OUTPUT_BIAS, place), outputs)
        self._derive()

    def _derive(self) -> None:
        self.wiring = wiring.Wiring(self)
        regression = Regression.of(self.mean[None], self.factor[None])
        self.kernel = Kernel(
            self.wiring, regression, self.weights, self.amplitudes, self.limit
        )

    def first_outputs(
        self, place: int, n_bumps: int, frequencies: Floats | None = None
    ) -> Floats:
        """Return outputs that give each term its frequency, and the body a normal."""
        part = self.order[place]
        margin, n_copies = (
            self.parts.margins[part],
            len(self.parts.copies.get(part, ())),
        )
        shares = margin.frequencies if frequencies is None else frequencies
        singles = np.r_[shares[: margin.n_values], np.full(n_copies, _FIRST_COPY_SHARE)]
        log_singles = np.log(singles) - np.log1p(n_copies * _FIRST_COPY_SHARE)
        if not margin.has_body:
            return log_singles
        locations = ndtri((np.arange(n_bumps) + 0.5) / n_bumps) * 0.9
        variance = 1 - np.mean(locations**2)
        bumps = np.empty((3, n_bumps))
        bumps[0] = np.log(shares[-1] / n_bumps / (1 + n_copies * _FIRST_COPY_SHARE))
        bumps[1], bumps[2] = locations, np.log(variance * 3) / 2 - np.log(np.pi)
        if self.is_tied:
            bumps[1:, 1:] -= bumps[1:, :1]
        return np.r_[log_singles, bumps.ravel()]

    @property
    def columns(self) -> list[int]:
        """The columns that own the parts, in their order."""
        return list(dict.fromkeys(self.parts.owners[self.order].tolist()))

    @property
    def learned_log_partition(self) -> float:
        """The sum of the log Z that NCE has learned for each head."""
        return float(
            self.wiring.view(self.weights.value, wiring.LOG_PARTITIONS)[0].sum()
        )

    def sums(self, rows: Encoded) -> Floats:
        """Return each row's log-likelihood on the warped scale, and its exact log Z."""
        sums = np.empty((2, len(rows.cells)))
        for span in blocks(len(rows.cells), 32 * (1 + WORK_AT_ONCE // 32 // self.size)):
            checkpoint()
            sums[:, span] = self.kernel.score(rows.cells[span], rows.flags[span])
        return sums

    @property
    def size(self) -> int:
        """About how many multiplications scoring a row takes."""
        return int(self.wiring.counts.sum()) + 1000

    def score(self, rows: Encoded) -> Floats:
        """Return each row's log-likelihood in the table's units."""
        return self.sums(rows)[0] + rows.log_fixed + rows.log_slope

    def walk(self, rows: Encoded, rng: Rng, is_free: bool = False) -> "NetworkWalk":
        """Start to go through the parts of some rows."""
        return NetworkWalk(self, rows, rng)

    def _check_state(self, check: fields.Check) -> None:
        is_order = len(set(self.order)) == len(self.order)
        is_order &= self.order.max() < len(self.parts.margins)
        check.require(is_order, "order", "a list of parts")
        inward, outward = self.ranks
        is_rising = (np.diff(inward) >= 0).all() and np.abs(self.ranks).max() < 2**31
        is_rising &= (np.diff(outward[outward >= 0]) >= 0).all()
        check.require(is_rising, "ranks", "rising")
        check.require(0 < self.n_bumps <= MOST_BUMPS, "n_bumps", "in its range")
        n_weights = check.sizes["n_weights"]
        is_sound = self.n_units > 0 and self.n_layers % 2 == 0
        is_sound &= self.n_units * (self.n_layers + 1) <= n_weights
        check.require(
            is_sound and self.n_slots.max() <= 1024, "n_units", "in its range"
        )
        plan = wiring.Wiring(self)
        check.shape("weights", (plan.n_weights,), "n_weights")
        check.shape("mean", (plan.n_bodies,), "n_bodies?")


class NetworkWalk:
    """A pass through a network's parts, in which each is drawn or weighed in its turn.

    The caller encodes each part into `rows` before it goes on to a later one.
    """

    def __init__(self, network: TableNetwork, rows: Encoded, rng: Rng) -> None:
        self.network, self.rows, self.rng = network, rows, rng
        self.columns = network.columns
        self.places = {part: i for i, part in enumerate(network.order.tolist())}
        self.tapes, self.place = network.kernel.tapes(len(rows.cells)), -1

    def _visit(self, part: int, is_changed: bool, which: Indices) -> Floats:
        kernel, rows, place = self.network.kernel, self.rows, self.places[part]
        if is_changed or place != self.place:
            checkpoint()
            kernel.advance(
                rows.cells, rows.flags, self.tapes, max(self.place, 0), place
            )
            self.place = place
        return kernel.draw(place, self.tapes, which, self.rng.random(len(which)))

    def weigh(self, part: int) -> Floats:
        """Return the log-likelihood of the part's cells, on the warped scale."""
        return self._visit(part, True, np.arange(len(self.rows.cells)))[2]

    def draw(self, part: int, which: Indices) -> Floats:
        """Return a value of the part for some of the rows. It may be called again."""
        parts, (terms, u, _) = self.network.parts, self._visit(part, False, which)
        margin, uniforms = parts.margins[part], self.rng.random(len(u))
        # The jitter fills in the digits that single precision lacks.
        x = margin.warp.inverse(u + 1e-6 * (uniforms - 0.5)) if margin.has_body else u
        x = margin.decode(terms.astype(np.intp), x, uniforms)
        for term, (source, _) in enumerate(
            parts.copies.get(part, ()), margin.n_values + 1
        ):
            copied = self.rows.values[which[terms == term], source]
            x[terms == term] = margin.column.snap(copied)
        return x


def _first_embedding(margin: Margin, is_input: bool, rng: Rng) -> Floats:
    """Return a row for each level: one-hot if the levels are few, and else random."""
    n_specials = len(margin.specials)
    n_distinct = n_specials + margin.has_body
    has_heaps = margin.has_body and not margin.column.is_closed
    most = _MOST_SLOTS_FOR_HEAPS if has_heaps else _MOST_SLOTS
    table = np.eye(n_distinct, min(n_distinct, most) * is_input)
    if n_distinct > most:
        table = rng.normal(0, 0.3, table.shape)
        # Random values for a rare level would only help to memorize its rows.
        table[:n_specials][margin.terms == len(margin.frequencies) - 1] = 0
    if margin.has_body:  # An ordinary number is described by the other inputs.
        return np.insert(table, n_specials, 0, axis=0)
    shares = margin.frequencies[margin.terms] * np.exp(margin.log_shares)
    table -= shares @ table / shares.sum()
    table = 2 * table[:, :1] if n_specials == 2 else table
    return np.vstack([table, np.zeros((2, table.shape[1]))])
