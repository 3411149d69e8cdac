"""When a workflow runs: its schedule, in its zone, within its effective period."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from functools import lru_cache

import msgspec

from tidegate.project.model import Project
from tidegate.project.workflows import Workflow
from tidegate.times import parse_end_time, parse_time, to_datetime, to_ms, zone_named
from tidegate.workflows.cron import Schedule

NEVER_MS = 2**53


class Timetable(msgspec.Struct, frozen=True):
    cron: str
    timezone: str
    start_ms: int | None = None
    end_ms: int = NEVER_MS

    @property
    def schedule(self) -> Schedule:
        return schedule_of(self.cron, self.timezone)

    def between(self, first_ms: int, last_ms: int = NEVER_MS) -> Iterator[int]:
        """Its times, with both ends included."""
        return fires(self.schedule, max(first_ms, self.start_ms or 0), min(last_ms, self.end_ms))


@lru_cache(maxsize=4096)
def schedule_of(cron: str, timezone: str) -> Schedule:
    return Schedule(cron, zone_named(timezone))


def timetable_of(project: Project, workflow: Workflow | None) -> Timetable | None:
    if workflow is None or workflow.schedule is None:
        return None
    zone = project.zone(workflow)
    return Timetable(
        workflow.schedule,
        workflow.timezone or project.timezone,
        parse_time(workflow.start, zone) if workflow.start else None,
        parse_end_time(workflow.end, zone) if workflow.end else NEVER_MS,
    )


def fires(schedule: Schedule, first_ms: int, last_ms: int) -> Iterator[int]:
    """A schedule's times, with both ends included, whatever the effective period."""
    time_ms = first_ms - 1
    while time_ms < last_ms and (later_ms := schedule.after(time_ms)) is not None:
        if (time_ms := later_ms) <= last_ms:
            yield time_ms


def midnight_ms(time_ms: int, zone: tzinfo, days_later: int = 0) -> int:
    """The start of a local day, counted from the one that holds `time_ms`."""
    day = to_datetime(time_ms, zone).date() + timedelta(days=days_later)
    return to_ms(datetime.combine(day, time(), zone))
