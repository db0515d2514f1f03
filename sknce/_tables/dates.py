"""Dates that a table keeps as text or as numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from sknce._tables.forms import COMPACT, COMPACT_YEARS
from sknce._tables.objects import read_times
from sknce._tables.raw import TEMPORAL, RawColumn
from sknce._tables.zones import from_clock, to_clock

# ISO 8601, with and without separators. The groups are the local time and the offset.
_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?)?"
    r"|\d{8}(?:T\d{4}(?:\d\d(?:[.,]\d{1,9})?)?)?)"
    r"(Z|(?<=.{13})[+-]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
# The places of the digits in "2024-01-31T08:30:00.250000".
_DIGITS = [i for i, x in enumerate("####-##-##T##:##:##.######") if x == "#"]

_DAY, _MONTH, _YEAR = (
    r"(0?[1-9]|[12]\d|3[01])",
    r"(0?[1-9]|1[0-2])",
    r"(\d\d|[12]\d{3})",
)
_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{,6}\.?"
_LIKE_DATE = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(({_DAY}[./-]{_MONTH}|{_MONTH}[./-]{_DAY})[./-]{_YEAR}"
    rf"|[12]\d{{3}}[./-]{_MONTH}[./-]{_DAY}"
    rf"|({_DAY}(st|nd|rd|th|\.)?[ /-]?{_NAME}|{_NAME}[ /-]{_DAY}(st|nd|rd|th)?)"
    rf",?[ /-]?{_YEAR})"
    r"(,?[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_LIKE_NUMBER = re.compile(
    r"[+-]?[$€£]? ?"
    r"(\d*[.,]\d+|\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(\.\d{3})+(,\d+)?"
    r"|\d{1,3}('\d{3})+(\.\d+)?|\d{1,3}(\s\d{3})+[.,]\d+)"
    r"\s?[$€£%]?"
)


def as_dates(raw: RawColumn, zone: str | None = None) -> RawColumn | None:
    """Return the column as dates, if it is temporal or holds only ISO 8601 dates.

    They are on their own clocks or, given a `zone`, instants; see `in_zone`. The form
    writes text in the most detailed notation among it, and with one of its offsets.
    """
    if raw.storage in TEMPORAL:
        return in_zone(raw, zone) if raw.storage == "datetime" else raw
    if raw.storage != "text" and not _are_compact(raw):
        return None
    text = raw.as_text()
    moments, longest = [], None
    for label in text.labels or ():
        if not (match := _ISO.fullmatch(label.strip())):
            return None
        try:
            moment = datetime.fromisoformat(match[0])
        except ValueError:
            return None
        if (
            len(match[0]) == 8
            and not COMPACT_YEARS[0] <= moment.year <= COMPACT_YEARS[1]
        ):
            return None
        moments.append(moment)
        if longest is None or match.end(1) > longest.end(1):
            longest = match
    if longest is None:
        return None
    # Digits beyond the microseconds are written as zeros.
    notation = re.sub(r"\d", "#", re.sub(r"\d", "0", longest[1]), count=len(_DIGITS))
    form = replace(raw.form, notation=notation + (longest[2] or ""))
    if form.kind == "plain":
        form = replace(form, kind="str" if raw.storage == "text" else "float64")
    numbers = text.replace_labels(read_times(moments, zone))
    return RawColumn(raw.name, "datetime", numbers, form=form)


def in_zone(raw: RawColumn, zone: str | None) -> RawColumn:
    """Return dates for a column in `zone`, or on their own clock for one in none."""
    own, form = raw.form.zone, replace(raw.form, zone=zone)
    if own and zone:
        return raw._replace(form=form)
    return raw._replace(numbers=from_clock(to_clock(raw.numbers, own), zone), form=form)


def _are_compact(raw: RawColumn) -> bool:
    """Tell whether a column's numbers all have the size of a date like 20240131."""
    if raw.storage not in ("integer", "float") or raw.labels is not None:
        return False
    if raw.form.kind in ("float32", "decimal"):  # A float32 lacks the eighth digit.
        return False
    low, high = COMPACT_YEARS[0] * 10**4, (COMPACT_YEARS[1] + 1) * 10**4
    return not any(
        ((x < low) | (x > high)).any() or (x % 1 > 0).any() or (x % 100 > 31).any()
        for x in (raw.numbers[:100], raw.numbers)
    )


def in_notation(raw: RawColumn) -> RawColumn:
    """Undo `as_dates`. A column whose form has no notation is returned as it is."""
    notation, form = raw.form.notation, replace(raw.form, notation=None)
    if notation is None or raw.labels is not None:
        return raw._replace(form=form)
    distinct, codes = raw.factorize()
    step = int(raw.form.resolution)
    ticks = np.rint(np.clip(distinct, *raw.form.limits)).astype(np.int64)
    moments = ((ticks + step // 2) // step * step).view("M8[us]")
    full = np.datetime_as_string(moments).astype("U26").view("U1").reshape(-1, 26)
    letters = np.tile(list(notation), (len(distinct), 1))
    places = [i for i, x in enumerate(notation) if x == "#"]
    letters[:, places] = full[:, _DIGITS[: len(places)]]
    texts = letters.view(f"U{len(notation)}").ravel().tolist()
    raw = raw._replace(storage=form.storage, form=form).with_texts(texts, codes)
    if notation == COMPACT and form.storage != "text":
        return raw._replace(numbers=raw.as_numbers(), labels=None)
    return raw


def looks_like_dates_or_numbers(labels: Sequence[str]) -> str | None:
    """Return "dates" or "numbers" if most labels read as such, and otherwise None.

    A number counts only if it has a decimal or a thousands mark.
    """
    some = [label.strip() for label in labels[:: len(labels) // 1000 + 1]]
    for answer, pattern in (("dates", _LIKE_DATE), ("numbers", _LIKE_NUMBER)):
        if 2 * sum(pattern.fullmatch(x) is not None for x in some) > len(some):
            return answer
    return None
