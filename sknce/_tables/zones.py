"""Time zones. An *instant* is microseconds since 1970 in UTC; a *clock* is local."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from sknce._utils.typing import Floats

EPOCH, MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
# No zone changes its offset and changes it back within this time.
_STRETCH = timedelta(days=4) / MICROSECOND
_FIRST, _LAST = ((datetime(year, 6, 1) - EPOCH) / MICROSECOND for year in (1, 9999))


def zone_name(zone: tzinfo | None) -> str | None:
    """Return the name of a zone of zoneinfo, pytz or dateutil, or else its offset."""
    if zone is None:
        return None
    for attribute in ("key", "zone", "_filename"):
        if name := getattr(zone, attribute, None):
            return name.rpartition("zoneinfo/")[2]
    offset = datetime(2000, 1, 1, tzinfo=zone).strftime("%z")
    return "UTC" if offset == "+0000" else f"{offset[:3]}:{offset[3:5]}"


def make_zone(name: str) -> tzinfo:
    """Undo `zone_name`."""
    if offset := re.fullmatch(r"UTC|Z|([+-])(\d\d):?(\d\d)?", name):
        sign, hours, minutes = offset.groups("0")
        size = timedelta(hours=int(hours), minutes=int(minutes))
        return timezone(-size if sign == "-" else size)
    return ZoneInfo(name)


def to_clock(instants: Floats, zone: str | None) -> Floats:
    """Return what a zone's clock shows at some instants."""
    return instants + _offsets(instants, zone, False) if zone else instants


def from_clock(clock: Floats, zone: str | None) -> Floats:
    """Undo `to_clock`. A time that came twice or never has the earlier offset."""
    return clock - _offsets(clock, zone, True) if zone else clock


def summer_offset(zone: str) -> float:
    """Return how far a zone's clock is ahead of UTC in its summer."""
    half_year = timedelta(days=182) / MICROSECOND
    return float(_offsets(np.array([100, 101]) * half_year, zone, False).max())


def _offsets(x: Floats, name: str, is_clock: bool) -> Floats:
    zone = make_zone(name)

    def look_up(x: Floats) -> Floats:
        distinct, places = np.unique(x, return_inverse=True)
        start = EPOCH.replace(tzinfo=zone)
        moments = [start + MICROSECOND * int(each) for each in distinct.tolist()]
        moments = moments if is_clock else list(map(zone.fromutc, moments))
        offsets = np.array([each.utcoffset() for each in moments], "m8[us]")
        return offsets.astype(np.float64)[places]

    # Python is asked about single cells only in the stretches in which clocks change.
    x = np.nan_to_num(x).clip(_FIRST, _LAST)
    starts, places = np.unique(x // _STRETCH * _STRETCH, return_inverse=True)
    first, last = look_up(np.append(starts, starts + _STRETCH)).reshape(2, -1)
    offsets, is_changing = first[places], (first != last)[places]
    offsets[is_changing] = look_up(x[is_changing])
    return offsets
