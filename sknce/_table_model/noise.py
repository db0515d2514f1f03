"""A fitted noise, carried over to a table's sample space column by column.

The noise's conditional for a number is integrated over its step and cut to the bounds.
Levels and heaps get their frequencies, and a number that is not one of the noise's own
columns is a standard normal on its warped scale. The result is normalized on the same
space as the networks, so it can be averaged and compared with them.
"""

import math

import numpy as np

from sknce._kernels.chains import log_cells
from sknce._kernels.losses import logsumexp
from sknce._table_model.margin import UNCOUNTED, Margin, truncated_normal
from sknce._table_model.parts import Encoded, Parts
from sknce._table_model.regression import Regression
from sknce._tables.rules.kinds import Function
from sknce._training import blocks, checkpoint
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Rng
from sknce.noise import RowNoise
from sknce.noise.base import BaseRowNoise
from sknce.noise.families import Family, log_normal_mass

_BLOCK_VALUES = 2**16
# Stands for the log of zero, which would turn differences into NaN.
_IMPOSSIBLE = -1e300


def has_conditionals(noise: object) -> bool:
    """Tell whether a noise can give one column's distribution given the others."""
    return hasattr(noise, "_families")


def numeric_columns(parts: Parts) -> list[int]:
    """Return the columns to which a noise is fitted."""
    return [j for j, column in enumerate(parts.space.columns) if not column.is_text]


def term_frequencies(noise: RowNoise | None, parts: Parts) -> list[Floats]:
    """Return the probabilities of each part's terms under a noise."""
    frequencies = [margin.frequencies for margin in parts.margins]
    if getattr(noise, "sample_space", None) == "binary":
        for j, p in enumerate(getattr(noise, "probabilities_", ())):
            margin = parts.margins[j]
            frequencies[j] = np.bincount(
                margin.terms, np.where(margin.specials, p, 1 - p)
            )
    return frequencies


class TableNoise(Stored):
    """A noise over the numeric columns, as a distribution over whole rows."""

    _schema = Schema(
        "CarriedNoise",
        derived=["families", "family_of", "prior", "chain", "places", "frequencies"],
        fitted=fields.part(BaseRowNoise, d="n_numeric").or_none(),
        parts=fields.part(Parts, d="d"),
    )

    def __init__(self, fitted: RowNoise | None, parts: Parts) -> None:
        """`fitted` `has_conditionals`, or is None for a table without numbers."""
        self.fitted, self.parts = fitted, parts
        self._derive()

    def _check_state(self, check: fields.Check) -> None:
        is_matched = check.sizes.get("n_numeric", 0) == len(numeric_columns(self.parts))
        is_usable = self.fitted is None or has_conditionals(self.fitted)
        check.require(is_matched and is_usable, "fitted", "one of the numbers")

    def _derive(self) -> None:
        parts = self.parts
        self.frequencies = term_frequencies(self.fitted, parts)
        self.families: list[Family] = getattr(self.fitted, "_families", list)()
        #: The columns that the Gaussians describe, each with its number in the noise.
        self.places = {
            j: place
            for place, j in enumerate(numeric_columns(parts))
            if parts.margins[j].has_body and j not in parts.space.derivations
        }
        for j in self.places:  # The Gaussians pass over a heap, so its term has all.
            margin, shares = parts.margins[j], self.frequencies[j].copy()
            inner = margin.terms[~margin.is_apart & (margin.terms < margin.n_values)]
            added = shares[inner] * (1 / margin.term_share - 1)
            shares[inner] += added
            shares[-1] -= min(added.sum(), 0.99 * shares[-1])
            self.frequencies[j] = shares / shares.sum() if len(inner) else shares
        if self.places:
            means, factors, places = [], [], list(self.places.values())
            for family in self.families:
                roots = family.factors[:, places]
                means.append(family.means[:, places])
                factors.append(np.linalg.cholesky(roots @ roots.transpose(0, 2, 1)))
            self.chain = Regression.of(np.concatenate(means), np.concatenate(factors))
            self.family_of = np.repeat(np.arange(len(means)), list(map(len, means)))
        self.prior = np.concatenate([[]] + [x.log_weights for x in self.families])

    @property
    def is_blind(self) -> bool:
        """Whether the table has levels, heaps or gaps, which it takes as unrelated."""
        return any(len(margin.frequencies) > 1 for margin in self.parts.margins)

    @property
    def omits_columns(self) -> bool:
        """Whether it takes a whole column as unrelated, such as levels or a date."""
        parts, derived = self.parts, self.parts.space.derivations
        return any(
            margin.has_body or len(margin.specials) > 1
            for j, spelling in enumerate(parts.spellings)
            if j not in self.places and not isinstance(derived.get(j), Function)
            for margin in (parts.margins[part] for part in spelling.digits)
        )

    def score(self, rows: Encoded) -> Floats:
        """Return each row's log-likelihood. Missing cells are integrated out."""
        scores = rows.log_fixed.copy()
        for spelling in self.parts.spellings:
            for part in {spelling.difference, *spelling.digits} - {-1, *self.places}:
                is_counted = rows.flags[:, part] & UNCOUNTED == 0
                scores += np.where(is_counted, self.score_alone(rows, part), 0)
        for some, walk in self._walks(rows):
            scores[some] += logsumexp(walk.joint)
        return np.where(scores < _IMPOSSIBLE / 2, -np.inf, scores)

    def _walks(
        self, rows: Encoded, is_two_way: bool = False
    ) -> list[tuple[Indices, "NoiseWalk"]]:
        """Go through the Gaussians' columns in blocks, the rows with gaps apart."""
        walks: list[tuple[Indices, NoiseWalk]] = []
        has_gaps = np.isnan(rows.values[:, list(self.places)]).any(axis=1)
        for is_gappy in (False, True)[: 2 * bool(self.places)]:
            numbers = np.flatnonzero(has_gaps == is_gappy)
            width = len(self.prior) * (len(self.places) if is_gappy else 1)
            for span in blocks(len(numbers), max(16, _BLOCK_VALUES // width)):
                walk = NoiseWalk(self, rows.take(numbers[span]))
                walk.finish(is_gappy, is_two_way)
                walks.append((numbers[span], walk))
        return walks

    def score_alone(self, rows: Encoded, part: int) -> Floats:
        """Return the scores of a part that the Gaussians do not describe."""
        margin, x = self.parts.margins[part], rows.values[:, part]
        return margin.score_alone(x, rows.cells[:, part], self.frequencies[part])

    def around_peak(self, rows: Encoded, j: int, offsets: Floats) -> Floats:
        """Return values of column `j`, which is missing, that suit each row's others.

        They lie `offsets` standard deviations from the likeliest Gaussian's mean.
        """
        values = np.empty((len(rows.values), len(offsets)))
        for some, walk in self._walks(rows, is_two_way=True):
            assert walk.known is not None
            best, rank = walk.joint.argmax(axis=1), list(self.places).index(j)
            mean, deviation = walk.known[:, rank, np.arange(len(some)), best, None]
            values[some] = self.unmap(
                j, mean + deviation * offsets, self.family_of[best]
            )
        return values

    def unmap(self, j: int, z: Floats, families: Indices) -> Floats:
        """Return the values of column `j` that each row's family maps to `z`."""
        for i, family in enumerate(self.families):
            own = z[families == i]
            z[families == i] = family.inverse(self.places[j], own.ravel()).reshape(
                own.shape
            )
        return z

    def walk(self, rows: Encoded, rng: Rng, is_free: bool = False) -> "NoiseWalk":
        """Start to go through the parts of some rows, none given if `is_free`."""
        walk = NoiseWalk(self, rows, rng)
        edges = [self.parts.margins[j].edges for j in self.places]
        # Bounds and given cells shift the Gaussians' weights at each column. Without
        # them, one Gaussian can draw the whole row.
        if is_free and self.places and np.isinf(edges).all():
            shares = np.exp(self.prior - logsumexp(self.prior[None]))
            walk.chosen = rng.choice(len(shares), (len(rows.values), 1), p=shares)
            walk.joint = np.zeros(walk.chosen.shape)
        return walk


class NoiseWalk:
    """A pass through the parts of some rows, as `NetworkWalk` is for a network."""

    def __init__(
        self, noise: TableNoise, rows: Encoded, rng: Rng | None = None
    ) -> None:
        self.noise, self.rows, self.rng = noise, rows, rng or np.random.default_rng(0)
        self.bodies = list(noise.places)
        n, d = len(rows.values), len(noise.parts.spellings)
        others = [j for j in range(d) if j not in noise.places]
        self.columns = noise.parts.space.sources_first(self.bodies + others)
        #: The Gaussians that take part: all of them, or one for each row.
        self.chosen: Indices = np.arange(len(noise.prior))[None]
        #: Each one's log-weight plus its log-likelihood of the cells so far.
        self.joint = np.tile(noise.prior, (n, 1))
        #: Those cells as each family maps them, and how many they are.
        self.mapped, self.rank = np.zeros((len(noise.families), n, len(self.bodies))), 0
        #: The means and the deviations of all cells, in rows that have gaps.
        self.known: Floats | None = None

    def finish(self, has_gaps: bool, is_two_way: bool) -> None:
        """Take in all the Gaussians' columns."""
        if has_gaps:
            for rank, j in enumerate(self.bodies):
                x = self.noise.parts.margins[j].column.snap(self.rows.values[:, j])
                z = self._map(j, np.nan_to_num(x))[0]
                self.mapped[:, :, rank] = np.where(np.isnan(x), np.nan, z)
            noise = self.noise
            self.known = noise.chain.condition(self.mapped, noise.family_of, is_two_way)
        self._observe_until(len(self.bodies))
        self.known = self.known if is_two_way else None
        del self.rows, self.mapped

    def _map(self, j: int, x: Floats) -> Floats:
        """Return mapped values and the maps' log-slopes, a line for each family."""
        place = self.noise.places[j]
        return np.stack(
            [each.forward(place, x) for each in self.noise.families], axis=1
        )

    def _conditional(self) -> tuple[Floats, Floats]:
        """Return the next column's mean and deviation in each row and Gaussian."""
        chain, family_of, rank = self.noise.chain, self.noise.family_of, self.rank
        if self.known is not None:
            return self.known[0, rank], self.known[1, rank]
        slopes, Z = chain.slopes[:, rank, :rank], self.mapped[:, :, :rank]
        intercepts = chain.means[:, rank] - (slopes * chain.means[:, :rank]).sum(axis=1)
        if self.chosen.shape[1] < len(intercepts):
            own = self.chosen[:, 0]
            Z = Z[family_of[own], np.arange(len(own))]
            means = np.einsum("ij,ij->i", Z, slopes[own])[:, None]
        else:
            means = np.hstack([z @ slopes[family_of == i].T for i, z in enumerate(Z)])
        return means + intercepts[self.chosen], chain.deviations[self.chosen, rank]

    def _log_mass(self, j: int, low: Floats, high: Floats, *normal: Floats) -> Floats:
        """Return each Gaussian's log-mass of an interval, or log-density at a point."""
        (a, log_slope), width = self._map(j, low), high - low
        b = self._map(j, high)[0] if width.any() else a
        # Over a narrow step the map's slope is more accurate than a difference.
        with np.errstate(divide="ignore", invalid="ignore"):
            narrow = log_slope + np.log(np.where(width > 0, width, 1))
            log_width = np.where(b - a > 1e-7 * (1 + np.abs(a)), np.log(b - a), narrow)
        means, deviations = normal
        cells = np.broadcast_to(
            [(a + b) / 2, b - a, log_width], (3, len(a), len(means))
        )
        families = self.noise.family_of[self.chosen].astype(np.int64)
        arrays: list[Floats] = [families, means, deviations, np.log(deviations)]
        return log_cells(cells, *(np.broadcast_to(x, means.shape) for x in arrays))

    def _inside(self, margin: Margin, *normal: Floats) -> Floats:
        """Return `joint`, times each Gaussian's probability of the bounds."""
        if np.isinf(margin.edges).all():
            return self.joint
        with np.errstate(over="ignore"):
            edges = np.clip(margin.edges, -1e300, 1e300)[:, None]
        z = self._map(self.bodies[self.rank], edges[:, 0])[0][self.noise.family_of]
        means, deviations = normal
        log_mass = log_normal_mass(*((x - means) / deviations for x in z.T))
        return np.maximum(self.joint + log_mass, _IMPOSSIBLE)

    def _observe_until(self, rank: int) -> None:
        while self.rank < rank:
            checkpoint()
            j = self.bodies[self.rank]
            margin = self.noise.parts.margins[j]
            x = margin.column.snap(np.nan_to_num(self.rows.values[:, j]))
            if self.joint.shape[1] == len(self.noise.prior):
                half = margin.column.step / 2 * margin.column.has_steps
                normal = self._conditional()
                log_body = (
                    self._log_mass(j, x - half, x + half, *normal) - margin.log_step
                )
                if half:  # Far out, the two edges of a step are the same float.
                    log_body += math.log(2 * half) * (x - half == x + half)[:, None]
                if (inside := self._inside(margin, *normal)) is not self.joint:
                    log_body -= (logsumexp(inside) - logsumexp(self.joint))[:, None]
                self.joint += margin.add_terms(
                    self.rows.cells[:, j], log_body, self.noise.frequencies[j]
                )
                np.maximum(self.joint, _IMPOSSIBLE, out=self.joint)
            if self.known is None:
                self.mapped[:, :, self.rank] = self._map(j, x)[0]
            self.rank += 1

    def weigh(self, part: int) -> Floats:
        """Return the log-likelihood of the part's cells, on the warped scale."""
        margin = self.noise.parts.margins[part]
        log_slope = margin.encode(np.ascontiguousarray(self.rows.values[:, part]))[2]
        if part not in self.noise.places:
            return self.noise.score_alone(self.rows, part) - log_slope
        self._observe_until(self.bodies.index(part))
        before = logsumexp(self.joint)
        self._observe_until(self.rank + 1)
        return logsumexp(self.joint) - before - log_slope

    def draw(self, part: int, which: Indices) -> Floats:
        """Return a value of the part for some of the rows. It may be called again."""
        noise, rng, n = self.noise, self.rng, len(which)
        margin, frequencies = noise.parts.margins[part], noise.frequencies[part]
        if part not in noise.places:
            return margin.draw_alone(n, rng, frequencies=frequencies)
        self._observe_until(self.bodies.index(part))
        normal = self._conditional()
        inside = self._inside(margin, *normal)[which]
        ends = np.cumsum(np.exp(inside - inside.max(axis=1, keepdims=True)), axis=1)
        place = (ends < rng.random((n, 1)) * ends[:, -1:]).sum(axis=1)
        mean, deviation, own = (
            np.broadcast_to(each, self.joint.shape)[which, place]
            for each in (*normal, noise.family_of[self.chosen])
        )
        edges = self._map(part, np.clip(margin.edges, -1e300, 1e300))[0][own].T
        z = mean + deviation * truncated_normal((edges - mean) / deviation, rng, n)
        terms = rng.choice(len(frequencies), n, p=frequencies)
        return margin.decode(terms, noise.unmap(part, z, own), rng.random(n))
