"""Decides how far a sink may seal now, and what holds it back."""

from datetime import tzinfo
from typing import NamedTuple

from tidegate.backends.ports import Task
from tidegate.connectors import health, prober
from tidegate.journal import inbox
from tidegate.lake.periods import Period, Unit, period_at, period_unit
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import TICK_MS, enqueue
from tidegate.sinks.state import Hold, Writer, WriterState
from tidegate.times import HOUR_MS, MINUTE_MS, SECOND_MS, iso

OVERDUE_AFTER_MS = 30 * MINUTE_MS
_INBOX_WAIT_MS = 5 * SECOND_MS


class Calendar(NamedTuple):
    unit: Unit
    zone: tzinfo
    grace_ms: int
    by_event_time: bool
    name: str

    def period_at(self, time_ms: int) -> Period:
        return period_at(self.unit, self.zone, time_ms)

    def horizon_at(self, time_ms: int) -> int:
        """The end of the last period whose grace has passed by then."""
        return self.period_at(time_ms - self.grace_ms).start_ms

    def next_seal_ms(self, sealed_until_ms: int | None, began_ms: int) -> int:
        if sealed_until_ms is None:
            return began_ms
        return self.period_at(sealed_until_ms).end_ms + self.grace_ms


def calendar_of(rt: Runtime, name: str) -> Calendar | None:
    sink = rt.project.sinks.get(name)
    if sink is None or (unit := period_unit(sink)) is None:
        return None
    zone = rt.project.zone(sink)
    return Calendar(unit, zone, sink.grace_ms, sink.time != "processing", f"{unit}s in {zone}")


def calendar_clash(held: WriterState, calendar: Calendar | None) -> str | None:
    """New periods would overlap the sealed ones, and their manifests would miss records."""
    if calendar is None or held.calendar in ("", calendar.name):
        return None
    return (
        f"the sink has sealed {held.calendar}, so it cannot seal {calendar.name}; "
        "put its path and time zone back, or give the sink a new name"
    )


class Verdict(NamedTuple):
    horizon_ms: int | None  # seal up to here now
    again_ms: int  # else, ask again then


def judge(writer: Writer, calendar: Calendar) -> Verdict:
    rt, held = writer.rt, writer.state
    now_ms = rt.now_ms()
    due_ms = calendar.next_seal_ms(held.sealed_until_ms, held.began_ms)
    if now_ms < due_ms:
        return Verdict(None, due_ms)
    if clash := calendar_clash(held, calendar):
        alert_hourly(rt, f"Sink {writer.sink} cannot seal", clash)
        return Verdict(None, now_ms + HOUR_MS)
    held.calendar = calendar.name
    pipes = rt.project.pipes_into(writer.sink)
    if held.hold is None:
        cleared_ms, reasons = now_ms, []
        for pipe in pipes if calendar.by_event_time else ():
            watermark = prober.watermark(rt, pipe, due_ms)
            cleared_ms = min(cleared_ms, watermark.until_ms)
            reasons += watermark.holds
        # By any kind of time: the period would look quiet, and workflows would run on it.
        failing = health.failures(rt, pipes)
        if failing or cleared_ms < due_ms:
            _alert_if_overdue(writer, due_ms, failing or reasons)
            return Verdict(None, now_ms + TICK_MS)
        held.hold = Hold(calendar.horizon_at(cleared_ms), rt.now_ms())
    # Intake has committed what the sources held, but some of it may wait in an inbox.
    if waiting := [pipe for pipe in pipes if inbox.holds_any_from(rt, pipe, held.hold.cleared_ms)]:
        enqueue(rt, *(Task("inbox", pipe) for pipe in waiting))
        _alert_if_overdue(writer, due_ms, [f"pipe {pipe} has a backlog" for pipe in waiting])
        return Verdict(None, now_ms + _INBOX_WAIT_MS)
    return Verdict(held.hold.horizon_ms, now_ms)


def _alert_if_overdue(writer: Writer, due_ms: int, reasons: list[str]) -> None:
    # A clock that has jumped makes a seal look overdue before anything has held it.
    if reasons and writer.rt.now_ms() >= due_ms + OVERDUE_AFTER_MS:
        alert_hourly(
            writer.rt,
            f"Sink {writer.sink} has an overdue seal",
            f"It was due at {iso(due_ms)}: {'; '.join(reasons)}.",
        )
