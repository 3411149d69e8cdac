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
from tidegate.sinks.state import SealWatermark, Writer, WriterState
from tidegate.times import HOUR_MS, MINUTE_MS, SECOND_MS, iso

OVERDUE_AFTER_MS = 30 * MINUTE_MS
_INBOX_WAIT_MS = 5 * SECOND_MS


class Calendar(NamedTuple):
    unit: Unit
    zone: tzinfo
    grace_ms: int
    by_event_time: bool
    name: str
    table: str

    def period_at(self, time_ms: int) -> Period:
        return period_at(self.unit, self.zone, time_ms)

    def watermark_at(self, time_ms: int) -> int:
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
    by_event_time = sink.time != "processing"
    return Calendar(
        unit, zone, sink.grace_ms, by_event_time, f"{unit}s in {zone}", sink.table or ""
    )


def calendar_clash(current: WriterState, calendar: Calendar | None) -> str | None:
    """New periods would overlap the sealed ones, or runs would miss the earlier records."""
    if calendar and current.delivered and current.first_table != calendar.table:
        place = f"table {current.first_table}" if current.first_table else "objects under a path"
        return f"the sink's earlier records are in {place}; put that back, or give it a new name"
    if calendar is None or current.calendar in ("", calendar.name):
        return None
    setting = "period" if calendar.table else "path"
    return (
        f"the sink has sealed {current.calendar}, so it cannot seal {calendar.name}; "
        f"put its {setting} and time zone back, or give the sink a new name"
    )


def advance(writer: Writer, calendar: Calendar) -> int | None:
    """The time up to which the sink may seal now. If None, the writer is set to come back."""
    rt, current = writer.rt, writer.state
    now_ms = rt.now_ms()
    due_ms = calendar.next_seal_ms(current.sealed_until_ms, current.began_ms)
    if now_ms < due_ms:
        writer.come_back_at(due_ms)
        return None
    if clash := calendar_clash(current, calendar):
        alert_hourly(rt, "seal_overdue", f"Sink {writer.sink} cannot seal", clash)
        writer.come_back_at(now_ms + HOUR_MS)
        return None
    current.calendar = calendar.name
    pipes = rt.project.pipes_into(writer.sink)
    if current.watermark is None:
        cleared_ms, reasons = now_ms, []
        for pipe in pipes if calendar.by_event_time else ():
            source = prober.watermark(rt, pipe, due_ms)
            cleared_ms = min(cleared_ms, source.until_ms)
            reasons += source.holds
        # A failing source holds back a seal by either kind of time. Otherwise the period would look
        # quiet, and workflows would run on it.
        failing = health.failures(rt, pipes)
        if failing or cleared_ms < due_ms:
            _alert_if_overdue(writer, due_ms, failing or reasons)
            writer.come_back_at(now_ms + TICK_MS)
            return None
        current.watermark = SealWatermark(calendar.watermark_at(cleared_ms), rt.now_ms())
    # Intake has committed what the sources held, but some of it may wait in an inbox.
    cleared_ms = current.watermark.cleared_ms
    if waiting := [pipe for pipe in pipes if inbox.holds_any_from(rt, pipe, cleared_ms)]:
        enqueue(rt, *(Task("inbox", pipe) for pipe in waiting))
        _alert_if_overdue(writer, due_ms, [f"pipe {pipe} has a backlog" for pipe in waiting])
        writer.come_back_at(now_ms + _INBOX_WAIT_MS)
        return None
    return current.watermark.until_ms


def _alert_if_overdue(writer: Writer, due_ms: int, reasons: list[str]) -> None:
    # A clock that has jumped makes a seal look overdue before anything has held it back.
    if reasons and writer.rt.now_ms() >= due_ms + OVERDUE_AFTER_MS:
        message = f"It was due at {iso(due_ms)}: {'; '.join(reasons)}."
        alert_hourly(writer.rt, "seal_overdue", f"Sink {writer.sink} has an overdue seal", message)
