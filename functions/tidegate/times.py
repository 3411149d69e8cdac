"""Instants are whole milliseconds since 1970, UTC. This module reads and spells them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from tidegate.errors import UsageError

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_FIXED_ZONE = re.compile(r"(?:UTC|GMT)(?:([+-])(\d{1,2})(?::?([0-5]\d))?)?", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?:[T ]+(\d{1,2})(.*))?")
_YEAR_LAST = re.compile(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b")


@lru_cache(maxsize=64)
def zone_named(name: str) -> tzinfo:
    """The zone for an IANA name, in any letter case, or for an offset such as `UTC+8:00`."""
    if fixed := _FIXED_ZONE.fullmatch(name):
        sign, hours, minutes = fixed.groups()
        offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        if offset <= timedelta(hours=14):
            return timezone(-offset if sign == "-" else offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.lower():
                return ZoneInfo(known)
    raise ValueError(
        f"{name!r} is not a time zone; use an IANA name such as America/New_York, "
        "or an offset such as UTC+8:00"
    )


def to_datetime(time_ms: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + time_ms * _MILLISECOND).astimezone(zone)


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def iso(time_ms: int, zone: tzinfo = UTC) -> str:
    """`2026-11-01T05:00:00Z`: how commands print a time. In another zone it ends in the offset."""
    return to_datetime(time_ms, zone).isoformat(timespec="seconds").replace("+00:00", "Z")


def iso_exact(time_ms: int) -> str:
    """As `iso`, with the milliseconds when there are any: an event's `time`."""
    second, milliseconds = divmod(time_ms, SECOND_MS)
    whole = _whole_second(second)
    return f"{whole}.{milliseconds:03d}Z" if milliseconds else f"{whole}Z"


@lru_cache(maxsize=256)
def _whole_second(second: int) -> str:
    return iso(second * SECOND_MS)[:-1]


def compact(time_ms: int) -> str:
    """`20261101T050000Z`: how ids and object keys spell a time. It sorts as time does."""
    return iso(time_ms).replace("-", "").replace(":", "")


def parse_time(text: str, zone: tzinfo) -> int:
    """A time as a person types it. Without an offset it is in `zone`."""
    spelled = text.strip().upper().removesuffix(" UTC")
    if spelled != text.strip().upper():
        spelled += "Z"
    if found := _YEAR_FIRST.fullmatch(spelled):
        year, month, day, hour, rest = found.groups()
        spelled = f"{year}-{month:0>2}-{day:0>2}" + (f"T{hour:0>2}{rest}" if hour else "")
    elif _YEAR_LAST.match(spelled):
        raise UsageError(
            f"{text!r} could have the day or the month first; put the year first, as in 2026-11-01"
        )
    try:
        moment = datetime.fromisoformat(spelled)
        time_ms = to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a time; write it as 2026-11-01, '2026-11-01 05:00' "
            "or 2026-11-01T05:00:00Z"
        ) from None
    if not 1970 <= moment.year <= 2250:
        raise UsageError(f"{text!r} is out of range; use a year from 1970 to 2250")
    return time_ms


def is_bare_date(text: str) -> bool:
    """Whether `text` names a day with no time of day."""
    return re.fullmatch(r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{8}", text.strip()) is not None


def parse_end_time(text: str, zone: tzinfo) -> int:
    """The last millisecond of what `text` names: a bare date's day, or a time's second."""
    time_ms = parse_time(text, zone)
    if is_bare_date(text):
        return to_ms(to_datetime(time_ms, zone) + timedelta(days=1)) - 1
    return time_ms - time_ms % SECOND_MS + SECOND_MS - 1
