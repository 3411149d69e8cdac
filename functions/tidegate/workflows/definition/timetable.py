"""When a workflow runs: its schedule, in its zone, within its effective period."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

import msgspec

from tidegate.project.model import Project
from tidegate.project.workflows import Workflow
from tidegate.times import parse_end_time, parse_time, to_datetime, to_ms, zone_named
from tidegate.workflows.definition.cron import Schedule

NEVER_MS = 2**53


class Timetable(msgspec.Struct, frozen=True):
    cron: str
    timezone: str
    start_ms: int | None = None
    end_ms: int = NEVER_MS

    @property
    def schedule(self) -> Schedule:
        return schedule_of(self.cron, self.timezone)


class Edit(msgspec.Struct, frozen=True, array_like=True):
    """A schedule that has been replaced."""

    cron: str
    timezone: str
    ended_ms: int  # its times are before this
    resumed_ms: int  # and its successor's from this on, which is later only after a removal


class Era(NamedTuple):
    """A schedule, and when it was in force."""

    cron: str
    timezone: str
    start_ms: int
    end_ms: int

    @property
    def schedule(self) -> Schedule:
        return schedule_of(self.cron, self.timezone)


class History(NamedTuple):
    """A workflow's times across its edits: each is a time of the schedule then in force."""

    cron: str
    timezone: str
    edits: tuple[Edit, ...] = ()

    @property
    def eras(self) -> list[Era]:
        starts = [-NEVER_MS, *(edit.resumed_ms for edit in self.edits)]
        past = [Era(e.cron, e.timezone, starts[n], e.ended_ms) for n, e in enumerate(self.edits)]
        return [*past, Era(self.cron, self.timezone, starts[-1], NEVER_MS)]

    @property
    def unedited(self) -> "History":
        """The history as if today's schedule had always been in force."""
        return History(self.cron, self.timezone)

    def era_at(self, time_ms: int) -> Era:
        return next(era for era in self.eras if time_ms < era.end_ms)

    def before(self, time_ms: int) -> int | None:
        for era in reversed(self.eras):
            found_ms = era.schedule.before(min(time_ms, era.end_ms))
            if found_ms is not None and found_ms >= era.start_ms:
                return found_ms
        return None

    def after(self, time_ms: int) -> int | None:
        for era in self.eras:
            if time_ms < era.end_ms:
                found_ms = era.schedule.after(max(time_ms, era.start_ms - 1))
                if found_ms is not None and found_ms < era.end_ms:
                    return found_ms
        return None


Times = Schedule | History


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


def fires(schedule: Times, first_ms: int, last_ms: int) -> Iterator[int]:
    """A schedule's times, with both ends included, whatever the effective period."""
    time_ms = first_ms - 1
    while time_ms < last_ms and (later_ms := schedule.after(time_ms)) is not None:
        if (time_ms := later_ms) <= last_ms:
            yield time_ms


def midnight_ms(time_ms: int, zone: tzinfo, days_later: int = 0) -> int:
    """The start of a local day, counted from the one that holds `time_ms`."""
    day = to_datetime(time_ms, zone).date() + timedelta(days=days_later)
    return to_ms(datetime.combine(day, time(), zone))
