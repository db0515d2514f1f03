"""A column of dates, times or durations, and the digits in which a model reads it."""

import math

import numpy as np

from sknce._tables.columns import Steps
from sknce._tables.dates import as_dates
from sknce._tables.forms import DAY
from sknce._tables.grids import Grid, find_grid
from sknce._tables.raw import RawColumn, spell
from sknce._tables.zones import from_clock, to_clock
from sknce._utils import fields
from sknce._utils.stored import Schema
from sknce._utils.typing import Floats, Rng

#: In microseconds, as cells are.
HOUR = DAY // 24
_MONDAY = 4 * DAY
_MONTH = 30.436875 * DAY
#: The fields of a date that other columns often repeat.
FIELDS = ("year", "year and month", "month", "day of the month", "weekday", "hour")
_KINDS = {"datetime": "dates", "time": "times of day", "duration": "durations"}


class Dates(Steps):
    """Steps of time. A cell scores the log-probability of its step, in any unit.

    The number of a step is written in digits, of which all but the first have the
    `radices`: the week, the weekday, the hour and the rest, as far as the step needs
    them. If `is_monthly`, the steps are months and `origin` is the offset within each.

    Cells are on the local clock, unless there is an `offset`. Then they are instants
    plus that, so that the difference of two is the time that has passed, even where the
    clocks were changed. Digits are always local.
    """

    _schema = Schema(
        "Dates",
        radices=fields.array(np.int64, "n_radices?"),
        is_monthly=fields.of(bool),
        offset=fields.NUMBER.or_none(),
    )
    is_text = True

    def __init__(self, raw: RawColumn, offset: float | None = None) -> None:
        known = np.unique(raw.numbers[~np.isnan(raw.numbers)])
        x = to_clock(known, raw.form.date_zone)
        self.is_monthly, self.offset, radices = False, None, []
        if raw.storage == "duration":
            step = find_grid(x).step or raw.form.resolution or 1.0
            grid = Grid(float(x[0] % step), step)
        elif len(x) > 1 and (origin := _offset_in_month(x)) is not None:
            grid, self.is_monthly = Grid(origin, _MONTH), True
        else:
            step = int(np.gcd.reduce(np.diff(x.astype(np.int64)), initial=DAY))
            if step < DAY and raw.form.date_zone and offset is not None:
                shifts = (known + offset - x).astype(np.int64)
                step, self.offset = int(np.gcd.reduce(shifts, initial=step)), offset
            step = step if step == DAY else math.gcd(step, HOUR)
            grid = Grid(float(x[0] % step + _MONDAY), float(step))
            radices = [7, 24, HOUR // step][: 1 + (step < DAY) + (step < HOUR)]
        super().__init__(raw, grid)
        self.type, self.width = "datetime", 1.0
        self.radices = np.array(radices, dtype=np.int64)

    def encode(self, raw: RawColumn, table: str = "X") -> Floats:
        if np.isnan(raw.numbers).all():
            return raw.numbers
        zone = self.form.date_zone
        if (dates := as_dates(raw, zone)) is None or dates.storage != self.storage:
            raise ValueError(
                f"Column {raw.name!r} of {table} must hold {_KINDS[self.storage]}, as "
                "it did in the training table. Convert it, with other cells missing."
                + " Text must be like '2024-01-31'."
                * (self.storage == "datetime")
            )
        if not zone and raw.form.zone not in (None, self.form.zone):
            raise ValueError(
                f"Column {raw.name!r} of {table} is in the time zone {raw.form.zone}, "
                f"and in the training table it was in {self.form.zone or 'none'}. "
                "Convert it to the training table's clock, and drop the zone."
            )
        if self.offset is None:
            return to_clock(dates.numbers, zone)
        return dates.numbers + self.offset

    def decode(self, x: Floats, rng: Rng) -> RawColumn:
        if self.offset is None:
            return super().decode(from_clock(x, self.form.date_zone), rng)
        return super().decode(x - self.offset, rng)

    def show(self, x: float) -> str:
        if not self.form.limits[0] <= x <= self.form.limits[1]:
            return str(x)
        return spell(self._clock(np.array([x])), self.storage)[0]

    def _clock(self, x: Floats) -> Floats:
        return x if self.offset is None else to_clock(x - self.offset, self.form.zone)

    def index(self, x: Floats) -> Floats:
        if not self.is_monthly:
            return super().index(x)
        return _convert(x - self.origin + 15 * DAY, "us", "M")

    def point(self, index: Floats) -> Floats:
        if not self.is_monthly:
            return super().point(index)
        return _convert(index, "M", "us") + self.origin

    def span(self, limits: Floats) -> Floats:
        nearest = self.index(limits)
        with np.errstate(invalid="ignore"):
            beyond = (self.point(nearest) - limits) * [-1, 1] > 0
        return nearest + beyond * np.array([1, -1])

    def split(self, x: Floats) -> list[Floats]:
        """Return the digits of each cell's step, the slowest first."""
        digits = [self.index(self._clock(x))]
        for radix in self.radices[::-1]:
            digits[:1] = np.divmod(digits[0], radix)
        return digits

    def join(self, digits: list[Floats]) -> Floats:
        """Return the cells that have these digits."""
        index = digits[0]
        for radix, digit in zip(self.radices, digits[1:], strict=True):
            index = index * radix + digit
        x = self.point(index)
        return x if self.offset is None else from_clock(x, self.form.zone) + self.offset

    def month(self, x: Floats) -> Floats:
        """Return each cell's month of the year, from 0."""
        return _convert(self._clock(x), "us", "M") % 12

    def field(self, x: Floats, name: str) -> Floats:
        """Return a number for one of the `FIELDS` of each cell."""
        clock = self._clock(x)
        months = _convert(clock, "us", "M")
        with np.errstate(invalid="ignore"):
            return {
                "weekday": (clock - _MONDAY) // DAY % 7,
                "month": months % 12,
                "year": months // 12,
                "hour": clock // HOUR % 24,
                "day of the month": (clock - _convert(months, "M", "us")) // DAY,
                "year and month": months,
            }[name]

    def _check_state(self, check: fields.Check) -> None:
        super()._check_state(check)
        check.require(self.storage in _KINDS, "storage", "one of time")
        check.require((self.radices > 1).all(), "radices", "above 1")


def _convert(x: Floats, unit: str, new_unit: str) -> Floats:
    """Return the count of `new_unit` since 1970, for that of `unit`."""
    is_known = np.abs(x) < (9e18 if unit == "us" else 3e6)
    times = np.where(is_known, x, 0).astype(np.int64).view(f"M8[{unit}]")
    counts = times.astype(f"M8[{new_unit}]").view(np.int64)
    return np.where(is_known, counts, np.where(np.isnan(x), x, np.copysign(np.inf, x)))


def _offset_in_month(x: Floats) -> float | None:
    """Return how far all cells lie from the start of a month, or of the next one."""
    months = _convert(x, "us", "M")
    for offsets in (x - _convert(months + later, "M", "us") for later in (0, 1)):
        if (offsets == offsets[0]).all() and abs(offsets[0]) < 28 * DAY:
            return float(offsets[0])
    return None
