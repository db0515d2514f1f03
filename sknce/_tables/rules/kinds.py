"""The kinds of rule. Their methods take encoded rows, of which any cell may be NaN."""

import math
from collections.abc import Sequence

import numpy as np

from sknce._tables.calendar import FIELDS, Dates
from sknce._tables.columns import LOG_EXCEPTION, Column, find
from sknce._tables.forms import DAY
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Mask


class Rule(Stored):
    """A relation among the `columns` at `places`, of which the last is the target."""

    _schema = Schema(
        None,
        places=fields.array(np.int64, "n_places", non_negative=True),
        columns=fields.list_of(fields.part(Column)),
    )

    #: Whether the model gets the target from the others, its sources.
    derives = True

    def __init__(self, columns: list[Column], places: Sequence[int]) -> None:
        self.places = np.array(places, dtype=np.int64)
        self.columns = [columns[j] for j in places]

    @property
    def target(self) -> int:
        """The place of the last column."""
        return int(self.places[-1])

    @property
    def sources(self) -> list[int]:
        """The places of the other columns."""
        return self.places[:-1].tolist()

    @property
    def names(self) -> list[str]:
        """The columns' names, as a rule's text has them."""
        return [
            x.name if isinstance(x.name, str) else f"x{x.name}" for x in self.columns
        ]

    @property
    def looseness(self) -> float:
        """About how many values of a source lead to the same target."""
        return 0.0

    def is_broken(self, X: Floats) -> Mask:
        """Tell which rows break the rule. One that lacks a needed cell does not."""
        return np.zeros(len(X), dtype=bool)

    def solve(self, X: Floats) -> None:
        """Fill in, in place, the gaps that the rule and the row's other cells fix."""

    def _check_state(self, check: fields.Check) -> None:
        check.shape("columns", (len(self.columns),), "n_places")
        is_pair = len(self.places) == 2 or isinstance(self, Formula)
        check.require(is_pair and len(set(self.places)) > 1, "places", "different")


class Function(Rule):
    """The sources fix the target, to within a `box` if it has no steps."""

    _schema = Schema(None, box=fields.NUMBER)

    def __init__(
        self, columns: list[Column], places: Sequence[int], box: float
    ) -> None:
        super().__init__(columns, places)
        self.box = box

    def compute(self, X: Floats) -> Floats:
        """Return the target before rounding, or NaN where the rule says nothing."""
        raise NotImplementedError

    def predict(self, X: Floats) -> Floats:
        """Return the target as a value of its column."""
        return self.columns[-1].snap(self.compute(X))

    def log_probability(self, X: Floats) -> Floats:
        """Return the target's score: NaN if the rule is silent, and -inf if broken."""
        column, x, exact = self.columns[-1], X[:, self.target], self.compute(X)
        if column.has_steps:
            # A product that ends in half a cent may have been rounded either way.
            margin = 1e-4 * column.step
            down, up = column.snap(exact - margin), column.snap(exact + margin)
            own = column.snap(x)
            share = ((own == down) / 2 + (own == up) / 2) / getattr(column, "width", 1)
            share = np.where(x == exact, 1 / getattr(column, "width", 1), share)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                share = (np.abs(x - exact) <= self.box / 2) / (self.box or 1)
        with np.errstate(divide="ignore"):
            scores = np.log(share) + math.log1p(-math.exp(LOG_EXCEPTION))
        return np.where(np.isnan(x) | np.isnan(exact), np.nan, scores)

    def is_broken(self, X: Floats) -> Mask:
        return self.log_probability(X) == -np.inf

    def solve(self, X: Floats) -> None:
        x = X[:, self.target]
        np.copyto(x, self.predict(X), where=np.isnan(x))


class Lookup(Function):
    """Where the source is one of `keys`, the target is that key's entry of `values`.

    Given a `field`, the keys are that field of a date. If it `has_bands`, a number
    between two keys that have the same entry has that entry too.
    """

    _schema = Schema(
        "Lookup",
        keys="n_keys",
        values="n_keys",
        field=fields.option(*FIELDS).or_none(),
        has_bands=fields.of(bool),
    )

    keys: Floats
    values: Floats

    def __init__(
        self, columns: list[Column], places: Sequence[int], field: str | None = None
    ) -> None:
        super().__init__(columns, places, 0.0)
        self.field, self.has_bands = field, False

    def compute(self, X: Floats) -> Floats:
        column = self.columns[0]
        keys = column.snap(X[:, self.places[0]])
        if self.field and isinstance(column, Dates):
            keys = column.field(keys, self.field)
        values = np.append(self.values, np.nan)
        if not self.has_bands:
            return values[find(self.keys, keys)]
        below = values[np.searchsorted(self.keys, keys, "right") - 1]
        above = values[np.searchsorted(self.keys, keys)]
        return np.where(below == above, below, np.nan)

    def __str__(self) -> str:
        start = f"the {self.field} of " * bool(self.field)
        return start + "{} decides {}".format(*self.names)


class GapLookup(Lookup):
    """A lookup whose values are 1 where the target is missing, and else 0."""

    _schema = Schema("GapLookup")
    derives = False

    def is_broken(self, X: Floats) -> Mask:
        return Rule.is_broken(self, X)  # A row's gaps are not scored.

    def forbids(self, before: Floats, after: Floats) -> Mask:
        """Tell where a source was filled in so that a present target should be gone."""
        source, target = np.isnan(before[:, self.places]).T
        return np.asarray(source & ~target & (self.compute(after) == 1))

    def solve(self, X: Floats) -> None:
        return None

    def __str__(self) -> str:
        return "{} decides where {} is missing".format(*self.names)


class Formula(Function):
    """The target is `constant` plus a weighted sum, or times a product of powers."""

    _schema = Schema(
        "Formula",
        coefficients="n_sources",
        constant=fields.NUMBER,
        is_product=fields.of(bool),
    )

    coefficients: Floats
    constant: float
    is_product: bool

    def _combine(self, sources: Floats) -> Floats:
        with np.errstate(all="ignore"):
            if self.is_product:
                x = self.constant * np.prod(sources**self.coefficients, axis=1)
            else:
                x = self.constant + (sources * self.coefficients).sum(axis=1)
        return np.where(np.isfinite(x), x, np.nan)

    def compute(self, X: Floats) -> Floats:
        return self._combine(X[:, self.sources])

    @property
    def looseness(self) -> float:
        *steps, own = (column.step for column in self.columns)
        finest = np.abs(self.coefficients * steps).min()
        return 1.5 if self.is_product else float(own / finest if finest else 0)

    def solve(self, X: Floats) -> None:
        super().solve(X)
        gaps = np.isnan(X[:, self.places])
        rows = np.flatnonzero(gaps.sum(axis=1) == 1)
        sources = np.nan_to_num(X[rows][:, self.sources], nan=float(self.is_product))
        target, rest = X[rows, self.target], self._combine(sources)
        for i, j in enumerate(self.sources):
            with np.errstate(all="ignore"):
                if self.is_product:
                    x = (target / rest) ** (1 / self.coefficients[i])
                else:
                    x = (target - rest) / self.coefficients[i]
            is_solved = gaps[rows, i] & np.isfinite(x)
            X[rows[is_solved], j] = self.columns[i].snap(x[is_solved])

    def __str__(self) -> str:
        *names, target = self.names
        if self.is_product:
            text = "" if self.constant == 1 else f"{self.constant:g}"
            for power, name in sorted(zip(-self.coefficients, names, strict=True)):
                text += (" * " if power < 0 else " / " if text else "1 / ") + name
                text += f" ** {abs(power):g}" * bool(abs(power) != 1)
            return f"{target} = {text.removeprefix(' * ')}"
        units = [DAY if column.type == "datetime" else 1 for column in self.columns]
        factors = np.append(self.coefficients * units[:-1], self.constant) / units[-1]
        text = ""
        terms = zip(factors, [*names, ""], strict=True)
        for factor, name in sorted(terms, key=lambda term: term[0] < 0):
            size = f"{abs(factor):g}"
            term = name if name and size == "1" else f"{size} * {name}".rstrip("* ")
            text += f" {'-' if factor < 0 else '+'} {term}" * bool(factor)
        in_days = ", in days" * bool(DAY in units and (1 in units or self.constant))
        return f"{target} = {text[1].strip('+')}{text[3:]}{in_days}"

    def _check_state(self, check: fields.Check) -> None:
        super()._check_state(check)
        check.shape("coefficients", (len(self.sources),), "n_sources")


class Order(Rule):
    """The target is at least its source if `sign` is 1, and at most if it is -1.

    If the rule `derives`, the model learns the difference in place of the target. It
    does so for two close dates even if their order is too safe to be `is_listed`.
    """

    _schema = Schema(
        "Order",
        sign=fields.such_that(lambda x: type(x) is int and abs(x) == 1, "1 or -1"),
        derives=fields.of(bool),
        is_listed=fields.of(bool),
    )

    sign: int
    is_listed: bool

    def _start(self, X: Floats) -> Floats:
        """Return the first of the target's steps that the source allows."""
        column, source = self.columns[-1], X[:, self.places[0]]
        if not column.has_steps:
            return source
        nearest = column.index(source)
        is_short = self.sign * (source - column.point(nearest)) > 1e-3 * column.step
        return nearest + self.sign * is_short

    def difference(self, X: Floats) -> Floats:
        """Return how far the target lies beyond the source, in steps if it has any."""
        column, x = self.columns[-1], X[:, self.target]
        with np.errstate(over="ignore", invalid="ignore"):
            difference = (column.index(x) if column.has_steps else x) - self._start(X)
        return np.nan_to_num(self.sign * difference + 0.0, nan=np.nan)

    def move(self, X: Floats, difference: Floats, is_back: bool = False) -> Floats:
        """Return the target at some differences or, if `is_back`, the source."""
        source, column = self.columns
        if is_back:
            x, change = X[:, self.target], -self.sign * difference
            x = (
                column.point(column.index(x) + change)
                if column.has_steps
                else x + change
            )
            return source.snap(x)
        x = self._start(X) + self.sign * difference
        return column.point(x) if column.has_steps else x

    def is_broken(self, X: Floats) -> Mask:
        return self.difference(X) < 0

    def __str__(self) -> str:
        return "{} <= {}".format(*self.names[:: self.sign]) * self.is_listed


class Copy(Rule):
    """The two cells are equal in some rows. Without steps, that is within a `box`."""

    _schema = Schema("Copy", box=fields.NUMBER)
    derives = False

    box: float

    def __str__(self) -> str:
        return "{1} = {0} in some rows".format(*self.names)
