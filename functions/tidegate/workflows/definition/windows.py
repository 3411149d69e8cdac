"""Which upstream times, or which periods of a sink, an external dependency means."""

from datetime import timedelta, tzinfo
from typing import NamedTuple

from tidegate.lake.periods import Period, Unit, period_at, period_unit, periods_between
from tidegate.project.model import Project
from tidegate.project.sinks import Sink
from tidegate.project.workflows import Dependency, Match, Workflow
from tidegate.times import DAY_MS, to_datetime, to_ms
from tidegate.workflows.definition.cron import Schedule
from tidegate.workflows.definition.timetable import Times, midnight_ms, schedule_of

# These wait for one upstream time, and the others for all those in a range.
SINGLE = ("nearest", "previous")
# Every run looks up each of its periods, and keeps their revisions in its one item.
LOOKBACK_MAX_MS: dict[Unit, int] = {"hour": 100 * DAY_MS, "day": 400 * DAY_MS}


class Window(NamedTuple):
    """Both ends are included."""

    first_ms: int
    last_ms: int


def own_schedule(project: Project, workflow: Workflow | None) -> Schedule | None:
    if workflow is None or workflow.schedule is None:
        return None
    return schedule_of(workflow.schedule, workflow.timezone or project.timezone)


def match_of(project: Project, workflow: Workflow, wait: Dependency) -> Match | None:
    """The `match` that is written or implied. None if it has to be written."""
    if wait.match or wait.sink:
        return wait.match or "interval"
    ours = own_schedule(project, workflow)
    theirs = own_schedule(project, project.workflows.get(wait.workflow or ""))
    if ours is None or theirs is None:
        return None
    if ours == theirs:
        return "nearest"
    return "day" if ours.at_most_daily and theirs.at_most_daily else None


def interval_at(schedule: Times, time_ms: int) -> Window:
    """A manual run between two scheduled times sees what the earlier one saw."""
    last_ms = schedule.before(time_ms + 1) or time_ms
    return Window((schedule.before(last_ms) or last_ms) + 1, last_ms)


def run_window(
    match: Match, shift_ms: int, time_ms: int, zone: tzinfo, interval: Times | Window | None
) -> Window:
    """The upstream times that a run at `time_ms` looks at. A single match takes the last.

    `interval` is the run's own, or the schedule that gives it.
    """
    if match in ("day", "previous_day"):
        days = 0 if match == "day" else -1
        first_ms = midnight_ms(time_ms, zone, days)
        last_ms = midnight_ms(time_ms, zone, days + 1) - 1
    elif match == "interval":
        assert interval is not None
        own = interval if isinstance(interval, Window) else interval_at(interval, time_ms)
        first_ms, last_ms = own
    else:
        return Window(0, time_ms + shift_ms - (match == "previous"))
    return Window(first_ms + shift_ms, last_ms + shift_ms)


def periods_in(
    window: Window, wait: Dependency, sink: Sink, zone: tzinfo, day_zone: tzinfo | None
) -> list[Period]:
    """The periods that end in the window, so that each has one run, and those of the lookback.

    `zone` is the sink's. `day_zone` is the workflow's, if its windows are whole days.
    """
    unit = period_unit(sink)
    assert unit is not None
    # An interval holds its end, and a day its start.
    start_ms = window.first_ms - (wait.match == "interval")
    end_ms = window.last_ms + (wait.match != "interval")
    own_ms = period_at(unit, zone, start_ms).start_ms
    first_ms = _earlier(own_ms, wait.lookback_ms, zone if unit == "day" else day_zone)
    return [each for each in periods_between(sink, zone, first_ms, end_ms) if each.end_ms <= end_ms]


def _earlier(time_ms: int, duration_ms: int, day_zone: tzinfo | None) -> int:
    """With a zone, whole days move the calendar, so a clock change adds or drops no period."""
    days, rest_ms = divmod(duration_ms, DAY_MS)
    if day_zone is None or not days:
        return time_ms - duration_ms
    return to_ms(to_datetime(time_ms, day_zone) - timedelta(days=days)) - rest_ms


def narrowed(match: Match, window: Window, upstream: Times) -> Window | None:
    """The window of a single match, as its one upstream time. None if there is none."""
    if match not in SINGLE:
        return window
    time_ms = upstream.before(window.last_ms + 1)
    return None if time_ms is None else Window(time_ms, time_ms)
