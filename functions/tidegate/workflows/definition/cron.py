"""Cron schedules in a time zone.

cronsim walks the wall clock. Which instants a wall time means is decided here, by Debian's rules,
because cronsim applies them neither to six fields nor alike in both directions.
"""

import re
from collections.abc import Hashable, Iterable
from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim, CronSimError

from tidegate.times import to_datetime, to_ms

WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")

_TEXT_MAX_CHARS = 1000
_YEARS = range(1900, 2300)
_SOME_WALL_TIME = datetime(2000, 1, 1)
_FORM = (
    "write minute, hour, day of month, month and day of week, as in '30 2 * * *', "
    "or six fields with seconds first, or a name such as '@daily'"
)
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_BY_HAND = "remove `schedule`, and start the workflow with `tidegate run`"
# What to do in place of the names that other schedulers have.
_NOT_OURS = {
    "@once": _BY_HAND,
    "@reboot": _BY_HAND,
    "@continuous": "remove `schedule` and let a pipe start it, or write '* * * * *'",
    "@quarterly": "write '0 0 1 */3 *'",
    "@every": "write a step, as in '*/15 * * * *' for every 15 minutes",
}
_RANGE_TO_SUNDAY = re.compile(rf"\b(0*[1-7]|{'|'.join(WEEKDAYS[1:])})-(?:SUN|0+)\b")


class Schedule:
    """Two schedules are equal when they mean the same, however they are spelled."""

    def __init__(self, text: str, zone: tzinfo) -> None:
        self.text = text
        self.zone = zone
        fields = _six_fields(text)
        self._expression = " ".join(fields)
        try:
            parsed = CronSim(self._expression, _SOME_WALL_TIME)
        except (CronSimError, ValueError) as error:
            cause = str(error).lower()
            raise ValueError(f"{text!r} is not a schedule ({cause}); {_FORM}") from None
        if next(parsed, None) is None:
            raise ValueError(f"{text!r} never fires; choose a day that exists in those months")
        self.at_most_daily = len(parsed.seconds) == len(parsed.minutes) == len(parsed.hours) == 1
        # Debian runs a job for a set time of day exactly once, and any other as the clock shows.
        self._follows_clock = "*" in (fields[1][0], fields[2][0]) or len(parsed.hours) == 24
        self._meaning = (_meaning(parsed), zone)

    def after(self, time_ms: int) -> int | None:
        """The first time that it fires, strictly later."""
        return self._nearest(time_ms, 1)

    def before(self, time_ms: int) -> int | None:
        """The last time that it fired, strictly earlier."""
        return self._nearest(time_ms, -1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schedule) and self._meaning == other._meaning

    def __hash__(self) -> int:
        return hash(self._meaning)

    def __repr__(self) -> str:
        return f"Schedule({self.text!r}, {self.zone})"

    def _nearest(self, time_ms: int, direction: int) -> int | None:
        wall = to_datetime(time_ms, self.zone).replace(tzinfo=None, fold=0)
        first_ms, second_ms = self._readings(wall)
        # In a repeated hour, wall times that lie behind us may still have an instant ahead.
        origin = wall - direction * timedelta(milliseconds=second_ms - first_ms)
        nearest_ms = None
        for candidate in CronSim(self._expression, origin, reverse=direction < 0):
            if candidate.year not in _YEARS:
                break
            distances = [direction * (each - time_ms) for each in self._instants(candidate)]
            for distance_ms in distances:
                if distance_ms > 0 and (nearest_ms is None or distance_ms < nearest_ms):
                    nearest_ms = distance_ms
            if distances and nearest_ms is not None and min(distances) >= nearest_ms:
                break
        return None if nearest_ms is None else time_ms + direction * nearest_ms

    def _instants(self, wall: datetime) -> set[int]:
        """When a matching wall time fires: never, once or twice."""
        first_ms, second_ms = self._readings(wall)
        if first_ms <= second_ms:
            return {first_ms, second_ms} if self._follows_clock else {first_ms}
        if self._follows_clock:
            return set()
        # The clock jumps over it, so it fires at the jump.
        wall = wall.replace(second=0)
        while first_ms > second_ms:
            wall += timedelta(minutes=1)
            first_ms, second_ms = self._readings(wall)
        return {first_ms}

    def _readings(self, wall: datetime) -> tuple[int, int]:
        """A wall time's two instants: equal usually, rising if repeated, falling if skipped."""
        first, second = (wall.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1))
        return to_ms(first.astimezone(UTC)), to_ms(second.astimezone(UTC))


def _six_fields(text: str) -> list[str]:
    if len(text) > _TEXT_MAX_CHARS:
        raise ValueError(f"the schedule is over {_TEXT_MAX_CHARS} characters; use ranges or steps")
    fields = _NAMED.get(text.strip().lower(), text).upper().split()
    if fields and fields[0].startswith("@"):
        names = "write @hourly, @daily, @weekly, @monthly or @yearly alone, or five cron fields"
        raise ValueError(f"{text!r} is not a schedule; {_NOT_OURS.get(fields[0].lower(), names)}")
    if len(fields) not in (5, 6):
        raise ValueError(f"{text!r} is not a schedule (it needs five or six fields); {_FORM}")
    *time_of_day, day, month, weekday = ["0", *fields][-6:]
    # As in Quartz, `L` alone is the last day of the week.
    weekday = {"?": "*", "L": "SAT"}.get(weekday, weekday)
    for number, name in enumerate(WEEKDAYS):
        weekday = weekday.replace(f"{name}L", f"{number}L")  # cronsim takes only the number here
    weekday = _RANGE_TO_SUNDAY.sub(r"\1-7", weekday)  # cronsim's ranges only rise
    return [*time_of_day, "*" if day == "?" else day, month, weekday]


def _meaning(parsed: CronSim) -> Hashable:
    days = set(parsed.days)
    weekdays = {(w[0] % 7, w[1]) if isinstance(w, tuple) else w % 7 for w in parsed.weekdays}
    both = parsed.day_and
    if not both and (days >= set(range(1, 32)) or weekdays >= set(range(7))):
        days, weekdays, both = set(range(1, 32)), set(range(7)), True
    fields: tuple[Iterable[Hashable], ...]
    fields = (parsed.seconds, parsed.minutes, parsed.hours, days, parsed.months, weekdays)
    return (*(frozenset(each) for each in fields), both)
