"""The variables, or *parts*, in which the members of a model read and draw a row.

Most columns are one part. A date is several: its digits, and its month, which is only
an input. One of two ordered columns also has its difference from the other. A column
that may be missing has a part that says whether it is, which is drawn but never scored.
An identifier has no other part.

A matrix of *values* has the table's columns first, and then these further parts.
"""

from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from sknce._table_model.margin import (
    COPIED,
    HIDDEN,
    LOW,
    OWN_NOISE,
    POSITION,
    UNCOPIABLE,
    UNCOUNTED,
    UNTRAINED,
    WIDTH,
    Margin,
)
from sknce._tables.calendar import Dates
from sknce._tables.columns import LOG_EXCEPTION, Column, Levels, Steps
from sknce._tables.numbers import fit_numbers
from sknce._tables.reading import RawColumn
from sknce._tables.rules.kinds import Copy, Function, Order
from sknce._tables.space import TableSpace
from sknce._utils import fields
from sknce._utils.stored import Schema, Stored
from sknce._utils.typing import Floats, Indices, Mask

Flags = NDArray[np.uint16]


class Encoded(NamedTuple):
    """Rows as the networks and the noise take them."""

    #: Of shape (n, n_parts).
    values: Floats
    #: The fields of each cell in single precision, of shape (n, n_parts, 5).
    cells: Floats
    flags: Flags
    #: Each row's sum of the log-probabilities that no member decides.
    log_fixed: Floats
    #: Each row's sum of the warps' log-slopes, over the counted cells of bodies.
    log_slope: Floats

    def take(self, rows: Indices | Mask | slice) -> "Encoded":
        """Return some of the rows."""
        return Encoded(*(field[rows] for field in self))


class Spelling(NamedTuple):
    """The numbers of one column's parts, with -1 for one that it lacks."""

    gap: int
    difference: int
    #: The column itself, or the digits of a date.
    digits: list[int]
    month: int

    @property
    def parts(self) -> list[int]:
        """All of them, in the order in which they are predicted."""
        every = [self.gap, self.difference, *self.digits, self.month]
        return [part for part in every if part >= 0]


class Parts(Stored):
    """A sample space, with a `Margin` for each part."""

    _schema = Schema(
        "Parts",
        derived=["spellings", "owners", "copies"],
        space=fields.part(TableSpace, d="d"),
        margins=fields.list_of(fields.part(Margin)),
    )

    def __init__(
        self, space: TableSpace, X: Floats, weights: Floats, has_heaps: bool = True
    ) -> None:
        """Fit the margins to weighted rows."""
        self.space = space
        self._derive()
        values = self.expand(X)
        self.margins = [
            Margin(self._column(part, x, has_heaps), x, weights)
            for part, x in enumerate(values.T)
        ]

    def _derive(self) -> None:
        columns = self.space.columns
        owners = list(range(len(columns)))

        def new(j: int, is_wanted: object = True) -> int:
            owners.extend([j] * bool(is_wanted))
            return len(owners) - 1 if is_wanted else -1

        self.spellings = []
        for j, column in enumerate(columns):
            digits, has_month = [j] * (column.type != "identifier"), False
            if isinstance(column, Dates):
                digits = [new(j) for _ in range(len(column.radices) + 1)]
                has_month = column.storage == "datetime"
            gap = new(j, column.gap_share)
            difference = new(j, isinstance(self.space.derivations.get(j), Order))
            self.spellings.append(Spelling(gap, difference, digits, new(j, has_month)))
        #: The column to which each part belongs.
        self.owners = np.array(owners)
        #: For a column, those that it may copy, each with the rule that says so.
        self.copies: dict[int, list[tuple[int, Copy]]] = {}
        for rule in self.space.rules:
            if isinstance(rule, Copy):
                for j, source in (rule.places.tolist(), rule.places.tolist()[::-1]):
                    self.copies.setdefault(j, []).append((source, rule))

    def _column(self, part: int, x: Floats, has_heaps: bool) -> Column:
        """Return the values that a part may take."""
        owner = self.space.columns[self.owners[part]]
        if part < len(self.space.columns):
            return owner
        spelling, raw = self.spellings[self.owners[part]], RawColumn(part, "float", x)
        radix = {spelling.gap: 2, spelling.month: 12}.get(part, 0)
        if part in spelling.digits[1:]:
            radix = int(cast(Dates, owner).radices[spelling.digits.index(part) - 1])
        if 0 < radix <= 24:
            levels = Levels(raw)
            levels.n_unseen = radix - len(levels.values)
            return levels
        column = fit_numbers(
            raw, "integer" if owner.has_steps else "auto", has_heaps, True
        )
        if isinstance(column, Steps) and isinstance(owner, Steps):
            # The part counts the owner's steps, and skips none that the rows did not.
            column.width, column.is_exact = owner.width, True
        if radix:
            column.bounds = np.array([0.0, radix - 1])
        return column

    def expand(self, X: Floats) -> Floats:
        """Return the values of all parts, for rows that the space has read."""
        values = np.full((len(X), len(self.owners)), np.nan, order="F")
        values[:, : X.shape[1]] = X
        for j, spelling in enumerate(self.spellings):
            if spelling.gap >= 0:
                values[:, spelling.gap] = np.isnan(X[:, j])
        self.spell(values, range(X.shape[1]))
        return values

    def spell(self, values: Floats, columns: Iterable[int]) -> None:
        """Set the digits and the differences of some columns, where those are known."""
        for j in columns:
            column, spelling = self.space.columns[j], self.spellings[j]
            if spelling.difference >= 0:
                order = cast(Order, self.space.derivations[j])
                values[:, spelling.difference] = order.difference(values)
            if isinstance(column, Dates):
                x = values[:, j]
                for part, digit in zip(spelling.digits, column.split(x), strict=True):
                    np.copyto(values[:, part], digit, where=~np.isnan(x))
                if spelling.month >= 0:
                    values[:, spelling.month] = column.month(column.snap(x))

    def join(self, values: Floats, j: int) -> None:
        """Set a column from its digits, if it has any."""
        if isinstance(column := self.space.columns[j], Dates):
            values[:, j] = column.join(list(values[:, self.spellings[j].digits].T))

    def finest_last(self) -> list[int]:
        """Return the columns by their number of steps, for rules to solve last."""
        columns = self.space.columns
        sizes = [np.ptp(margin.warp.knots) for margin in self.margins[: len(columns)]]
        coarseness = np.divide([x.step * x.has_steps for x in columns], sizes)
        coarseness[[x.is_closed for x in columns]] += 1
        return np.argsort(-coarseness, kind="stable").tolist()

    def dependents(self, j: int) -> list[int]:
        """Return a column, with those whose encoding depends on its value."""
        ruled = [k for k, rule in self.space.derivations.items() if j in rule.sources]
        return list(dict.fromkeys([j, *ruled, *(k for k, _ in self.copies.get(j, ()))]))

    def encode(
        self, values: Floats, columns: Iterable[int] | None = None, jitter: bool = False
    ) -> Encoded:
        """Encode the parts of some columns, or of all. The others look missing."""
        cells = np.empty((*values.shape, 5), dtype=np.float32)
        cells[:] = [-1, 0, 0, np.nan, -1]
        flags = np.zeros(values.shape, dtype=np.uint16)
        rows = Encoded(values, cells, flags, *np.zeros((2, len(values))))
        for j in range(len(self.spellings)) if columns is None else columns:
            self.encode_column(rows, j, jitter)
        return rows

    def encode_part(self, rows: Encoded, part: int, jitter: bool = False) -> Floats:
        """Set one part's cells, and return their fixed scores and their log-slopes."""
        x = np.ascontiguousarray(rows.values[:, part])
        rows.cells[:, part], *logs = self.margins[part].encode(x, jitter)
        return np.array(logs)

    def encode_column(self, rows: Encoded, j: int, jitter: bool = False) -> None:
        """Set the cells and flags of a column's parts, and add to the rows' sums."""
        spelling, rule = self.spellings[j], self.space.derivations.get(j)
        logs = np.zeros((2, len(rows.values)))
        for part in spelling.digits:
            logs += self.encode_part(rows, part, jitter)
        for part in {spelling.gap, spelling.month} - {-1}:
            self.encode_part(rows, part)
            rows.flags[:, part] = UNCOUNTED
        if j in self.copies:
            self.mark_copies(rows, j)
        # Where a rule applies, it gives the column's score in place of the members.
        if isinstance(rule, Function):
            log_rule = rule.log_probability(rows.values)
            is_ruled = np.isfinite(log_rule)
            logs[:, is_ruled] = 0
            logs[0] += np.nan_to_num(log_rule, neginf=LOG_EXCEPTION)
        elif rule is not None:
            is_ruled = ~np.isnan(rows.values[:, spelling.difference])
            logs = np.where(is_ruled, self.encode_part(rows, spelling.difference), logs)
        if rule is not None:
            rows.flags[:, spelling.digits] = UNCOUNTED * is_ruled[:, None]
        rows.log_fixed[:] += logs[0]
        rows.log_slope[:] += logs[1]

    def mark_copies(self, rows: Encoded, j: int) -> None:
        """Flag which sources a column's cells could copy, and which they do."""
        margin, flags = self.margins[j], np.zeros(len(rows.values), dtype=np.int32)
        column, x = margin.column, rows.values[:, j]
        for number, (source, rule) in enumerate(self.copies[j]):
            other = self.space.columns[source].snap(rows.values[:, source])
            own = column.snap(other)
            is_usable = (column.bounds[0] <= own) & (own <= column.bounds[1])
            is_usable &= np.isin(own, margin.specials[margin.is_apart], invert=True)
            with np.errstate(over="ignore"):
                is_equal = is_usable & (np.abs(column.snap(x) - own) <= rule.box / 2)
            is_equal &= ~np.isnan(rows.cells[:, j, POSITION])
            flags |= (COPIED * is_equal | UNCOPIABLE * ~is_usable) << number
            if rule.box and is_equal.any():
                low, width = margin.interval(x[is_equal], rule.box)
                rows.cells[is_equal, j, LOW], rows.cells[is_equal, j, WIDTH] = (
                    low,
                    width,
                )
        rows.flags[:, j] = flags

    def hide(self, flags: Flags, hidden: Mask) -> None:
        """Make encoded flags those for training, with some columns hidden as inputs."""
        is_touched = np.any(hidden, axis=1)
        flags |= hidden[:, self.owners] * np.uint16(HIDDEN)
        flags |= is_touched[:, None] * np.uint16(OWN_NOISE)

        def mark(parts: int | list[int], rows: Mask, flag: int) -> None:
            flags.T[parts] |= rows * np.uint16(flag)

        # A hidden cell looks like a gap, so it would mislead the account of real gaps.
        mark([x.gap for x in self.spellings if x.gap >= 0], is_touched, UNTRAINED)
        for j, rule in self.space.derivations.items():
            spelling, is_open = (
                self.spellings[j],
                np.any(hidden[:, rule.sources], axis=1),
            )
            is_ruled = flags[:, spelling.digits[0]] & UNCOUNTED > 0
            mark(spelling.digits, is_ruled & ~is_open, UNTRAINED)
            if spelling.difference >= 0:
                mark(spelling.difference, is_open, HIDDEN | UNTRAINED)
        for j, copies in self.copies.items():
            for number, (source, _) in enumerate(copies):
                mark(j, hidden[:, source], UNCOPIABLE << number)

    def permits(self, X: Floats, is_exempt: Mask) -> Mask:
        """Tell which rows keep bounds, walls and rules, but for the exempt cells."""
        values, is_kept = self.expand(X), self.space.contains(X)
        is_exempt = np.atleast_2d(is_exempt)
        for j in np.flatnonzero(~is_exempt.all(axis=0)).tolist():
            for part in {j, *self.spellings[j].digits[1:]}:
                is_kept &= is_exempt[:, j] | self.margins[part].permits(values[:, part])
        for rule in self.space.rules:
            is_kept &= is_exempt[:, rule.places].all(axis=1) | ~rule.is_broken(X)
        return is_kept

    def _check_state(self, check: fields.Check) -> None:
        self._derive()
        is_matched = len(self.margins) == len(self.owners)
        check.require(is_matched, "margins", "one for each part")
        is_few = all(len(each) <= 3 for each in self.copies.values())
        check.require(is_few, "space", "one with few copies for each column")
