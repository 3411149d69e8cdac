"""What a sink has published and sealed, as workflows and operators read it."""

from collections.abc import Sequence
from datetime import UTC

from tidegate.backends import stored
from tidegate.backends.ports import Delete, Key
from tidegate.connectors import health, prober
from tidegate.lake.periods import Period
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import state
from tidegate.sinks.buffers import is_sealed
from tidegate.sinks.state import Published, Sealed, SealEvent, WriterState
from tidegate.sinks.watermark import calendar_clash, calendar_of
from tidegate.times import iso, parse_time

__all__ = ["Published", "SealEvent"]

_LAST_MS = 253_402_300_799_000  # the end of the year 9999


def writer_state(rt: Runtime, sink: str) -> WriterState:
    return stored.load_or(rt.table, state.writer_key(sink), WriterState(rt.now_ms())).value


def sealed_revisions(rt: Runtime, sink: str, periods: Sequence[Period]) -> dict[int, int]:
    """By period start. An unsealed period is absent; 0 is one empty and older than the sink."""
    # Read first: it moves only once the periods behind it have their items.
    held = writer_state(rt, sink)
    if calendar_clash(held, calendar_of(rt, sink)):
        return {}
    revisions = {period.start_ms: 0 for period in periods if is_sealed(held, period)}
    keys = [Key(state.sealed_of(sink), state.period_sort(period)) for period in periods]
    for item in rt.table.get_many(keys).values():
        sealed = stored.decode(item.body, Sealed)
        revisions[sealed.period.start_ms] = sealed.revision
    return revisions


def period_objects(rt: Runtime, sink: str, start_ms: int, revision: int) -> list[Published]:
    """What that revision of the period's manifest lists, oldest first."""
    prefix = f"{state.period_sort(Period(start_ms, start_ms))}#"
    found = stored.load_all(rt.table, state.objects_of(sink), Published, prefix=prefix)
    return [each.value for each in found if each.value.revision <= revision]


def all_objects(rt: Runtime, sink: str) -> list[Published]:
    """Every published object, sealed or not."""
    return [each.value for each in stored.load_all(rt.table, state.objects_of(sink), Published)]


def last_object(rt: Runtime, sink: str) -> Published | None:
    """The newest object of the latest period that has any."""
    found = stored.load_all(rt.table, state.objects_of(sink), Published, reverse=True, limit=1)
    return next((each.value for each in found), None)


def first_period_ms(rt: Runtime, sink: str, within: Period) -> int | None:
    """The start of the first period with an object, of those that start in a range."""
    after = state.period_sort(within)
    before = state.period_sort(Period(min(within.end_ms, _LAST_MS), 0))
    for item in rt.table.query(state.objects_of(sink), after=after, before=before, limit=1):
        return parse_time(item.key.sort.partition("#")[0], UTC)
    return None


def why_unsealed(rt: Runtime, sink: str, period: Period) -> list[str]:
    settings = rt.project.sink(sink)
    if clash := calendar_clash(writer_state(rt, sink), calendar_of(rt, sink)):
        return [clash]
    due_ms = period.end_ms + settings.grace_ms
    if rt.now_ms() < due_ms:
        return [f"it is open until {iso(due_ms)}"]
    pipes = rt.project.pipes_into(sink)
    probed = pipes if settings.time != "processing" else []
    reasons = [reason for pipe in probed for reason in prober.holds(rt, pipe)]
    return health.failures(rt, pipes) or reasons or ["its records are being published"]


def notices(rt: Runtime, sink: str) -> list[SealEvent]:
    return [each.value for each in stored.load_all(rt.table, state.seal_events_of(sink), SealEvent)]


def dismiss(rt: Runtime, sink: str, notice: SealEvent) -> None:
    rt.table.write(Delete(seal_event_key(sink, notice)))


def seal_event_key(sink: str, notice: SealEvent) -> Key:
    ended = state.period_sort(Period(notice.end_ms, notice.end_ms))
    return Key(state.seal_events_of(sink), f"{ended}#{notice.revision:06d}")
