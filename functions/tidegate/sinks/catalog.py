"""What a sink has published and sealed, as workflows and operators read it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC
from itertools import islice
from typing import NamedTuple

from tidegate.backends import stored
from tidegate.backends.ports import Delete, Key
from tidegate.connectors import health, prober
from tidegate.errors import UnavailableError
from tidegate.lake.periods import Period
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import state
from tidegate.sinks.state import Published, Sealed, SealEvent, WriterState
from tidegate.sinks.watermark import calendar_clash, calendar_of
from tidegate.times import SECOND_MS, compact, iso, parse_time

_READS_MAX = 10
_LAST_MS = 253_402_300_799_000  # the end of the year 9999


class Upload(NamedTuple):
    planned: Key  # the item that asks for it
    id: str  # in the catalog
    bucket: str | None
    key: str


def writer_state(rt: Runtime, sink: str) -> WriterState:
    return stored.load_or(rt.table, state.writer_key(sink), WriterState(rt.now_ms())).value


def sealed_revisions(rt: Runtime, sink: str, periods: Sequence[Period]) -> dict[int, int]:
    """By period start. An unsealed period is absent; 0 is one empty and older than the sink."""
    # Read this first: `sealed_until_ms` moves only once the periods behind it have their items.
    current = writer_state(rt, sink)
    if calendar_clash(current, calendar_of(rt, sink)):
        return {}
    revisions = {period.start_ms: 0 for period in periods if current.is_sealed(period)}
    keys = [state.SEALED.key(sink, state.period_sort(period)) for period in periods]
    for item in rt.table.get_many(keys).values():
        sealed = stored.decode(item.body, Sealed)
        revisions[sealed.period.start_ms] = sealed.revision
    return revisions


def next_revision(rt: Runtime, sink: str, period: Period) -> int:
    sealed = state.SEALED.get(rt, sink, state.period_sort(period))
    return sealed.value.revision + 1 if sealed else 1


def period_objects(rt: Runtime, sink: str, revisions: Mapping[int, int]) -> list[Published]:
    """The objects in those revisions of the periods, which are by start. Oldest first."""
    return _at_one_moment(
        rt,
        sink,
        lambda current: [
            each
            for start_ms, revision in sorted(revisions.items())
            for each in shown(rt, sink, current, f"{compact(start_ms)}#")
            if each.revision <= revision or each.is_replayed
        ],
    )


def all_objects(rt: Runtime, sink: str) -> list[Published]:
    """Every published object, sealed or not."""
    return _at_one_moment(rt, sink, lambda current: shown(rt, sink, current))


def objects_between(
    rt: Runtime, sink: str, start_ms: int | None, end_ms: int | None
) -> list[Published]:
    """The objects of the periods, sealed or not, that start from `start_ms` and before `end_ms`."""
    # The keys of objects with no period sort before any digit.
    after = "0" if start_ms is None else compact(start_ms)
    before = compact(_LAST_MS if end_ms is None else end_ms)
    return _at_one_moment(
        rt, sink, lambda current: shown(rt, sink, current, after=after, before=before)
    )


def shown(
    rt: Runtime, sink: str, current: WriterState, prefix: str = "", **bounds: str
) -> list[Published]:
    """The catalog's objects, but for those that a replay has yet to show, or has replaced."""
    found, switch = state.OBJECTS.query(rt, sink, prefix=prefix, **bounds), current.switch
    return [each.value for each in found if not (switch and switch.hides(each.key.sort))]


def _at_one_moment(
    rt: Runtime, sink: str, read: Callable[[WriterState], list[Published]]
) -> list[Published]:
    """So that a view has all of a replay's objects, or none."""
    after = writer_state(rt, sink)
    for _ in range(_READS_MAX):
        found = read(before := after)
        after = writer_state(rt, sink)
        if (before.switch, before.generation) == (after.switch, after.generation):
            return found
    raise UnavailableError(f"sink {sink} is being replayed again and again; try again")


@contextmanager
def uploading(rt: Runtime, sink: str, own: WriterState) -> Iterator[list[Upload]]:
    """For a writer, which notes each object before it creates it, and commits within this.

    A key that is taken stops an overtaken writer's upload, unless a repair has freed it since.
    Such an object is deleted again.
    """
    uploads: list[Upload] = []
    try:
        yield uploads
    except Exception:
        with suppress(UnavailableError):
            # A repair's own worker may have been overtaken by the next, in the same generation.
            is_repaired = uploads and (
                own.repair or writer_state(rt, sink).generation != own.generation
            )
            for each in uploads if is_repaired else ():
                # In this order, as one transaction turns the first item into the second.
                if not (rt.table.get(each.planned) or state.OBJECTS.get(rt, sink, each.id)):
                    rt.objects.bucket(each.bucket).delete([each.key])
        raise


def has_objects_without_period(rt: Runtime, sink: str) -> bool:
    return bool(state.OBJECTS.values(rt, sink, prefix=f"{state.period_sort(None)}#", limit=1))


def last_object(rt: Runtime, sink: str) -> Published | None:
    """The newest object of the latest period that has any."""
    return next(iter(state.OBJECTS.values(rt, sink, reverse=True, limit=1)), None)


def first_period_ms(rt: Runtime, sink: str, within: Period) -> int | None:
    """The start of the first period with a record, of those that start in a range."""
    after, before = compact(within.start_ms), compact(min(within.end_ms, _LAST_MS))
    for each in state.OBJECTS.query(rt, sink, after=after, before=before, limit=1):
        return parse_time(each.key.sort.partition("#")[0], UTC)
    if not writer_state(rt, sink).first_table:
        return None
    after = compact(within.start_ms - SECOND_MS)
    sealed = state.SEALED.query(rt, sink, after=after, before=before)
    marks = state.UNSEALED.values(rt, sink, after=after, before=before, limit=1)
    filled = (each.value.period for each in sealed if each.value.records)
    firsts = [*islice(filled, 1), *(each.period for each in marks)]
    return min((each.start_ms for each in firsts), default=None)


def why_unsealed(rt: Runtime, sink: str, period: Period) -> list[str]:
    settings = rt.project.sink(sink)
    if clash := calendar_clash(current := writer_state(rt, sink), calendar_of(rt, sink)):
        return [clash]
    due_ms = period.end_ms + settings.grace_ms
    if rt.now_ms() < due_ms:
        return [f"it is open until {iso(due_ms)}"]
    if current.repair:
        return [f"{current.repair} is rewriting the sink; see `tidegate repairs`"]
    pipes = rt.project.pipes_into(sink)
    probed = pipes if settings.time != "processing" else []
    reasons = [reason for pipe in probed for reason in prober.holds(rt, pipe)]
    return health.failures(rt, pipes) or reasons or ["its records are being published"]


def seal_events(rt: Runtime, sink: str) -> list[SealEvent]:
    return state.SEAL_EVENTS.values(rt, sink)


def delete_seal_event(rt: Runtime, sink: str, event: SealEvent) -> None:
    rt.table.write(Delete(seal_event_key(sink, event)))


def seal_event_key(sink: str, event: SealEvent) -> Key:
    return state.SEAL_EVENTS.key(sink, f"{compact(event.end_ms)}#{event.revision:06d}")
