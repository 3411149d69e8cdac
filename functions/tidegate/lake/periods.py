"""The hours or days that a sink seals, in its own time zone."""

from datetime import tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple

from tidegate.project.sinks import Sink
from tidegate.times import DAY_MS, MINUTE_MS, to_datetime

Unit = Literal["hour", "day"]

# Every zone in use is a whole number of these from UTC, and changes its offset at one.
STEP_MS = 15 * MINUTE_MS


class Period(NamedTuple):
    start_ms: int
    end_ms: int


FOREVER = Period(-(2**52), 2**52)


def period_unit(sink: Sink) -> Unit | None:
    if sink.table:
        return sink.period
    if "{dd}" not in sink.path:
        return None
    return "hour" if "{HH}" in sink.path else "day"


def period_at(unit: Unit, zone: tzinfo, time_ms: int) -> Period:
    """The repeated hour of a 25-hour day is two periods, told apart by their offsets."""
    day, within_ms = divmod(time_ms, DAY_MS)
    return _periods_by_step(unit, zone, day)[within_ms // STEP_MS]


def periods_between(sink: Sink, zone: tzinfo, start_ms: int, end_ms: int) -> list[Period]:
    """The periods that overlap the span from `start_ms` up to, but without, `end_ms`."""
    unit = period_unit(sink)
    periods: list[Period] = []
    while unit and start_ms < end_ms:
        periods.append(period_at(unit, zone, start_ms))
        start_ms = periods[-1].end_ms
    return periods


@lru_cache(maxsize=4096)
def _periods_by_step(unit: Unit, zone: tzinfo, day: int) -> list[Period]:
    """For each step of a day of UTC."""
    periods = [_period_around(unit, zone, day * DAY_MS)]
    for step_ms in range(day * DAY_MS + STEP_MS, (day + 1) * DAY_MS, STEP_MS):
        is_same = step_ms < periods[-1].end_ms
        periods.append(periods[-1] if is_same else _period_around(unit, zone, step_ms))
    return periods


def _period_around(unit: Unit, zone: tzinfo, step_ms: int) -> Period:
    def label(time_ms: int) -> object:
        local = to_datetime(time_ms, zone)
        return local.date() if unit == "day" else (local.hour, local.utcoffset())

    own = label(step_ms)
    start_ms, end_ms = step_ms, step_ms + STEP_MS
    while label(start_ms - STEP_MS) == own:
        start_ms -= STEP_MS
    while label(end_ms) == own:
        end_ms += STEP_MS
    return Period(start_ms, end_ms)
