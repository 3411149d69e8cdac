"""Seals periods: cuts their drafts, then writes each manifest and tells the workflows."""

from collections.abc import Iterator

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Delete, Due, Key, Put, Task, Write
from tidegate.lake.paths import MANIFEST_PREFIX
from tidegate.lake.periods import Period
from tidegate.observability import logger
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.sinks import catalog, state
from tidegate.sinks.buffers import is_sealed
from tidegate.sinks.publisher import close_drafts, next_revision
from tidegate.sinks.state import OpenFile, Published, Sealed, SealEvent, Unsealed, Writer
from tidegate.sinks.watermark import Calendar


def cut_period(writer: Writer, period: Period) -> None:
    """Close every draft of the period."""
    if writer.state.drafts:
        prefix = f"{state.period_sort(period)}#"
        drafts = stored.load_all(
            writer.rt.table, state.open_files_of(writer.sink), OpenFile, prefix=prefix
        )
        close_drafts(writer, ((draft.key.sort, draft.value) for draft in drafts))


def periods_to_seal(writer: Writer, calendar: Calendar, horizon_ms: int) -> Iterator[Period]:
    """Oldest first: every period since the sink began, and those before that hold records.

    The caller seals each before it asks for the next, and `sealed_until_ms` follows.
    """
    held = writer.state
    first_ms = min(calendar.period_at(held.began_ms).start_ms, horizon_ms)
    if held.sealed_until_ms is None or held.sealed_until_ms < first_ms:
        yield from _marked_before(writer, first_ms)
        held.sealed_until_ms = first_ms
        _notify(writer, SealEvent(0, first_ms, 0))
    while held.sealed_until_ms < horizon_ms:
        period = calendar.period_at(held.sealed_until_ms)
        if period.end_ms > horizon_ms:
            break
        yield period
        held.sealed_until_ms = max(held.sealed_until_ms, period.end_ms)
    # Records staged under an earlier `path` or time zone have periods of their own.
    yield from _marked_before(writer, horizon_ms)


def announce(writer: Writer, period: Period) -> None:
    """Write the period's next manifest. All its records must be published."""
    revision = next_revision(writer.rt, writer.sink, period)
    writer.state.announcing = Sealed(period, revision)
    # From here no writer publishes before this manifest is written, so all would write the same.
    writer.commit()
    finish_announcing(writer, writer.state.announcing)


def finish_announcing(writer: Writer, sealing: Sealed) -> None:
    rt, held = writer.rt, writer.state
    period, revision = sealing.period, sealing.revision
    objects = catalog.period_objects(rt, writer.sink, period.start_ms, revision)
    _write_manifest(rt, writer.sink, period, revision, objects)
    records = sum(each.records for each in objects)
    sort = state.period_sort(period)
    writes: list[Write] = [
        stored.put(
            Key(state.sealed_of(writer.sink), sort),
            Sealed(period, revision, records, len(objects), rt.now_ms()),
        )
    ]
    if mark := stored.load(rt.table, Key(state.unsealed_of(writer.sink), sort), Unsealed):
        writes.append(Delete(mark.key))
        if mark.value.timer:
            writes.append(Delete(Key(state.timers_of(writer.sink), mark.value.timer)))
    is_late = is_sealed(held, period)
    held.revisions += is_late
    if held.sealed_until_ms == period.start_ms:
        held.sealed_until_ms = period.end_ms
    held.announcing = None
    _notify(writer, SealEvent(*period, revision, held.revisions if is_late else 0), *writes)
    logger.info("Sealed a period", period=sort, revision=revision, records=records)


def _marked_before(writer: Writer, horizon_ms: int) -> list[Period]:
    marks = stored.load_all(
        writer.rt.table,
        state.unsealed_of(writer.sink),
        Unsealed,
        before=state.period_sort(Period(horizon_ms, horizon_ms)),
    )
    return [
        mark.value.period
        for mark in marks
        if not mark.value.timer and mark.value.period.end_ms <= horizon_ms
    ]


def _notify(writer: Writer, notice: SealEvent, *writes: Write) -> None:
    """Commit `writes` with a notice. A crash just after leaves it due, for the tick."""
    task = Task("sealed", writer.sink)
    put: Put = stored.put(
        catalog.seal_event_key(writer.sink, notice), notice, due=Due(writer.rt.now_ms(), task)
    )
    writer.commit(put, *writes)
    enqueue(writer.rt, task)


def _write_manifest(
    rt: Runtime, sink: str, period: Period, revision: int, objects: list[Published]
) -> None:
    """A frozen writer may wake with an old revision, so a manifest only ever moves forward."""
    manifest = {
        "revision": revision,
        "records": sum(each.records for each in objects),
        "objects": [
            {"key": each.key, "records": each.records, "bytes": each.size_bytes} for each in objects
        ],
    }
    data = msgspec.json.encode(manifest) + b"\n"
    settings = rt.project.sinks.get(sink)
    bucket = rt.objects.bucket(
        settings.bucket if settings else objects[-1].bucket if objects else None
    )
    key = f"{MANIFEST_PREFIX}{sink}/{state.period_sort(period)}.json"
    # A crash just after either write leaves the manifest ahead of the table; the retry finds it.
    if bucket.create(key, [data]):
        return
    current = bucket.head(key)
    if current and msgspec.json.decode(bucket.get(key))["revision"] >= revision:
        return
    if not (current and bucket.replace(key, data, current.etag)):
        raise ConflictError(f"{key} was changed by another writer")
