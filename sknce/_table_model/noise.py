"""A fitted noise, carried over to a table's sample space column by column.

The noise's conditional for a number is integrated over the step of an integer and cut
to the bounds. Levels and point masses get their frequencies. The result is normalized
on the same space as the networks, so it can be averaged and compared with them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from sknce._kernels.losses import logsumexp
from sknce._table_model.margin import POSITION, TERM, Encoded, Margin
from sknce._training import blocks, checkpoint
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask, Rng
from sknce.noise import RowNoise
from sknce.noise.base import BaseRowNoise
from sknce.noise.families import Family, log_normal_density, log_normal_mass

_BLOCK_VALUES = 2**16
_CHAINS_KEPT = 4
_MOST_GAPS = 2
# Stands for the log of zero, which would turn differences into NaN.
_IMPOSSIBLE = -1e300


class _Chain(NamedTuple):
    """For each of some columns, each Gaussian's regression on the columns before it."""

    family: Family
    intercepts: Floats  # (n_columns, n_gaussians)
    slopes: Floats  # (n_columns, n_columns, n_gaussians)
    deviations: Floats  # (n_columns, n_gaussians)

    @classmethod
    def of(cls, family: Family, columns: Indices) -> "_Chain":
        roots = family.factors[:, columns]
        factors = np.linalg.cholesky(roots @ roots.transpose(0, 2, 1))
        deviations = np.diagonal(factors, 0, 1, 2)
        residuals = np.linalg.inv(factors) * deviations[:, :, None]
        intercepts = np.einsum("kij,kj->ik", residuals, family.means[:, columns])
        slopes = np.ascontiguousarray(-residuals.transpose(1, 2, 0))
        return cls(family, intercepts, slopes, deviations.T)


class _Conditional:
    """One column's distribution in each Gaussian of all families, for some rows."""

    def __init__(
        self, chains: list[_Chain], mapped: Floats, rank: int, column: int
    ) -> None:
        self.families, self.column = [chain.family for chain in chains], column
        self.sizes = [chain.intercepts.shape[1] for chain in chains]
        self.deviations = np.hstack([chain.deviations[rank] for chain in chains])
        self.means = np.hstack(
            [
                Z[:, :rank] @ chain.slopes[rank, :rank] + chain.intercepts[rank]
                for chain, Z in zip(chains, mapped, strict=True)
            ]
        )

    def map(self, x: Floats) -> Floats:
        """Return the mapped values and the log-slopes, each with a line a family."""
        return np.stack(
            [each.forward(self.column, x) for each in self.families], axis=1
        )

    def standardize(self, z: Floats) -> Floats:
        return (np.repeat(z.T, self.sizes, axis=1) - self.means) / self.deviations

    def log_density(self, z: Floats, log_slopes: Floats) -> Floats:
        result = log_normal_density(self.standardize(z)) - np.log(self.deviations)
        return result + np.repeat(log_slopes.T, self.sizes, axis=1)

    def between(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return self.standardize(self.map(low)[0]), self.standardize(self.map(high)[0])

    def draw(self, log_weights: Floats, edges: Floats, rng: Rng) -> Floats:
        """Draw within `edges`. The weights count only the mass within them."""
        rows = np.arange(len(log_weights))
        chosen = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1)
        a, b = (each[rows, chosen] for each in self.between(*edges[:, None]))
        sign = np.where(a + b > 0, -1, 1)  # The lower tail is the accurate one.
        a, b = ndtr(sign * a), ndtr(sign * b)
        e = ndtri(np.clip(a + rng.random(len(rows)) * (b - a), 1e-300, 1 - 1e-16))
        return self.locate(chosen, sign * e)

    def locate(self, chosen: Indices, offsets: Floats) -> Floats:
        """Return the values `offsets` deviations from the chosen Gaussians' means."""
        z = (
            self.means[np.arange(len(chosen)), chosen]
            + offsets * self.deviations[chosen]
        )
        owner = np.searchsorted(np.cumsum(self.sizes), chosen, side="right")
        for i, family in enumerate(self.families):
            z[owner == i] = family.inverse(self.column, z[owner == i])
        return z


def has_conditionals(noise: object) -> bool:
    """Tell whether a noise can give one column's distribution given the others."""
    return hasattr(noise, "_families")


class TableNoise(Stored):
    """A noise over the numeric columns, as a distribution over whole rows."""

    _schema = Schema(
        "TableNoise",
        derived=["families", "_recent", "bodies", "places", "frequencies"],
        fitted=fields.part(BaseRowNoise, d="n_numeric").or_none(),
        margins=fields.list_of(fields.part(Margin)),
    )

    def __init__(self, fitted: RowNoise | None, margins: list[Margin]) -> None:
        """`fitted` `has_conditionals`, or is None for a table of text."""
        self.fitted, self.margins = fitted, margins
        self._derive()

    def _check_state(self, check: fields.Check) -> None:
        check.shape("margins", (len(self.margins),), "d")
        n_numeric = sum(not margin.column.is_text for margin in self.margins)
        is_matched = check.sizes.get("n_numeric", 0) == n_numeric
        is_usable = self.fitted is None or has_conditionals(self.fitted)
        check.require(is_matched and is_usable, "fitted", "one of the numbers")

    def _derive(self) -> None:
        noise, margins = self.fitted, self.margins
        self.families: list[Family] = getattr(noise, "_families", list)()
        self._recent: dict[bytes, list[_Chain]] = {}
        self.bodies = np.flatnonzero([margin.has_body for margin in margins])
        #: Each column's number among those that the noise was fitted to.
        self.places = np.cumsum([not x.column.is_text for x in margins]) - 1
        self.frequencies = [margin.frequencies for margin in margins]
        if (bits := getattr(noise, "probabilities_", None)) is not None:
            self.frequencies = [
                np.bincount(margin.terms, np.where(margin.specials, p, 1 - p))
                for margin, p in zip(margins, bits, strict=True)
            ]

    def _chains(self, columns: Indices) -> list[_Chain]:
        """Return each family's chain over these columns, and remember the latest."""
        key = columns.tobytes()
        if (chains := self._recent.get(key)) is None:
            chains = [_Chain.of(each, self.places[columns]) for each in self.families]
            recent = list(self._recent.items())[-_CHAINS_KEPT:]
            self._recent = dict([*recent, (key, chains)])
        return chains

    def _by_gaps(self, X: Floats) -> Iterator[tuple[Indices, Indices]]:
        """Yield the rows with each pattern of gaps, and the bodies that they have."""
        is_known = ~np.isnan(X[:, self.bodies])
        patterns, numbers = is_known[:1], np.zeros(len(X), dtype=np.intp)
        if not is_known.all():
            patterns, numbers = np.unique(is_known, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            yield np.flatnonzero(numbers.ravel() == number), self.bodies[pattern]

    def takes_part(self, X: Floats, n_spare: int = 0) -> Mask:
        """Tell which rows have few gaps. Each pattern needs its own factorization."""
        return np.isnan(X[:, self.bodies]).sum(axis=1) <= _MOST_GAPS + n_spare

    def score(self, rows: Encoded) -> Floats:
        """Return each row's log-likelihood. Missing cells are integrated out."""
        terms = rows.cells[:, TERM].astype(np.intp)
        scores = rows.log_fixed.copy()
        for frequencies, term in zip(self.frequencies, terms.T, strict=True):
            scores += np.append(np.log(frequencies), 0)[term]
        for some, columns in self._by_gaps(rows.X):
            scores[some] += self._score_bodies(rows.X[some], columns)
        return np.where(scores < _IMPOSSIBLE / 2, -np.inf, scores)

    def fill(self, rows: Encoded, rng: Rng) -> Floats:
        """Draw the missing cells in place, as `TableNetwork.fill` does."""
        X, n = rows.X, len(rows.X)
        scores = np.zeros(n)
        for j, margin in enumerate(self.margins):
            frequencies, term = self.frequencies[j], int(rows.cells[0, TERM, j])
            if not np.isnan(X[0, j]):
                scores += np.log(frequencies[term]) if term >= 0 else 0
                continue
            terms = rng.choice(len(frequencies), n, p=frequencies)
            X[:, j] = margin.decode(terms, np.zeros(n), rng.random(n))
            X[terms == margin.n_values, j] = np.nan
        if len(self.bodies):
            # The networks leave out the warps' slopes, which are the same in all rows.
            is_given = ~np.isnan(rows.cells[0, POSITION])
            scores += self._score_bodies(X, self.bodies, is_given, rng) - rows.log_slope
        return scores

    def around_peak(self, X: Floats, j: int, offsets: Floats) -> Floats:
        """Return values of column `j`, which is missing, that suit each row's others.

        They lie `offsets` standard deviations from the likeliest Gaussian's mean.
        """
        values = np.empty((len(X), len(offsets)))
        for some, columns in self._by_gaps(X):
            chains = self._chains(np.append(columns, j))
            _, joint, mapped = self._walk(X[some], columns, chains)
            last = _Conditional(chains, mapped, len(columns), self.places[j])
            best = joint.argmax(axis=1)
            values[some] = np.transpose([last.locate(best, each) for each in offsets])
        return values

    def _score_bodies(
        self,
        X: Floats,
        columns: Indices,
        counted: Mask | None = None,
        rng: Rng | None = None,
    ) -> Floats:
        """Return the log-likelihood of the cells in `columns`, or of those `counted`.

        Given `rng`, missing cells are drawn on the way.
        """
        scores = np.zeros(len(X))
        if len(columns):
            chains = self._chains(columns)
            n_gaussians = sum(len(each.log_weights) for each in self.families)
            for span in blocks(len(X), max(64, _BLOCK_VALUES // n_gaussians)):
                scores[span] = self._walk(X[span], columns, chains, counted, rng)[0]
        return scores

    def _walk(
        self,
        X: Floats,
        columns: Indices,
        chains: list[_Chain],
        counted: Mask | None = None,
        rng: Rng | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        """Observe the columns in turn.

        Return the rows' scores, each Gaussian's log-weight plus its log-likelihood of
        the cells, and the cells as each family maps them.
        """
        checkpoint()
        prior = np.concatenate([family.log_weights for family in self.families])
        joint, uncounted = np.tile(prior, (len(X), 1)), np.zeros(len(X))
        mapped = np.empty((len(chains), len(X), len(columns)))
        for rank, j in enumerate(columns):
            conditional = _Conditional(chains, mapped, rank, self.places[j])
            is_counted = counted is None or counted[j]
            before = 0 if is_counted else logsumexp(joint)
            margin = self.margins[j]
            mapped[:, :, rank] = self._observe(conditional, margin, X[:, j], joint, rng)
            uncounted += 0 if is_counted else logsumexp(joint) - before
        return logsumexp(joint) - uncounted, joint, mapped

    @staticmethod
    def _observe(
        conditional: _Conditional,
        margin: Margin,
        x: Floats,
        joint: Floats,
        rng: Rng | None,
    ) -> Floats:
        """Add the cells' log-likelihoods to `joint`, and return the mapped cells."""
        edges, inside = margin.edges, joint
        if np.isfinite(edges).any():
            inside = joint + log_normal_mass(*conditional.between(*edges[:, None]))
            inside = np.maximum(inside, _IMPOSSIBLE)
        is_body = ~np.isin(x, margin.specials)
        if rng is not None and np.isnan(x).any():
            drawn = margin.column.round(conditional.draw(inside, edges, rng))
            np.copyto(x, drawn, where=np.isnan(x))
        x = margin.column.snap(x)
        z, log_slopes = conditional.map(x)
        log_cell = conditional.log_density(z, log_slopes)
        if margin.is_integer:
            half = margin.column.step / 2
            a, b = conditional.between(x - half, x + half)
            # Over a narrow step the density is level, and more accurate than a mass.
            is_wide = b - a > 1e-4
            log_cell[is_wide] = (
                log_normal_mass(a[is_wide], b[is_wide]) - margin.log_step
            )
        if inside is not joint:
            log_cell -= (logsumexp(inside) - logsumexp(joint))[:, None]
        joint += log_cell if is_body.all() else np.where(is_body[:, None], log_cell, 0)
        np.maximum(joint, _IMPOSSIBLE, out=joint)
        return z
