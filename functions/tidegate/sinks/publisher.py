"""Closes drafts into plans, and turns each plan into its object, exactly once."""

import os
from collections.abc import Iterable, Iterator

from tidegate.backends import snapshots, stored
from tidegate.backends.ports import Delete, Key, Write
from tidegate.backends.stored import Stored
from tidegate.errors import UnavailableError
from tidegate.journal import watchlist
from tidegate.lake.formats import FORMATS
from tidegate.lake.periods import Period
from tidegate.observability import count, logger
from tidegate.project.sinks import Sink
from tidegate.project.values import MB
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import state
from tidegate.sinks.buffers import DraftEditor
from tidegate.sinks.state import OpenFile, Published, Sealed, Writer

# Each plan is two writes of the transaction that records it as done.
_PLANS_A_COMMIT = 40
_RAW_BYTES_A_COMMIT = 128 * MB


def close_drafts(writer: Writer, drafts: Iterable[tuple[str, OpenFile]]) -> None:
    """A crash after a commit leaves plans, which the next writer publishes first."""
    editor = DraftEditor(writer)
    uncommitted = False
    for name, draft in drafts:
        editor.close(name, draft)
        uncommitted = not editor.is_full
        if editor.is_full:
            editor.commit()
    if uncommitted:
        editor.commit()


def publish_some(writer: Writer) -> None:
    """Publish the oldest plans, in order."""
    rt = writer.rt
    writes: list[Write] = []
    chunks: list[str] = []
    revisions: dict[Period | None, int] = {None: 0}
    raw_bytes = 0
    for plan in stored.load_all(
        rt.table, state.pending_files_of(writer.sink), OpenFile, limit=_PLANS_A_COMMIT
    ):
        draft = plan.value
        if draft.period and draft.period not in revisions:
            revisions[draft.period] = next_revision(rt, writer.sink, draft.period)
        keys = [state.chunk_prefix(writer.sink) + chunk.name for chunk in draft.chunks]
        writes += _publish(writer, plan, keys, revisions[draft.period])
        chunks += keys
        raw_bytes += draft.raw_bytes
        if raw_bytes >= _RAW_BYTES_A_COMMIT:
            break
    # A crash just after this leaves the chunks, for the sweep.
    writer.commit(*writes)
    rt.objects.bucket().delete(chunks)


def next_revision(rt: Runtime, sink: str, period: Period) -> int:
    sealed = stored.load(rt.table, Key(state.sealed_of(sink), state.period_sort(period)), Sealed)
    return sealed.value.revision + 1 if sealed else 1


def _publish(
    writer: Writer, plan: Stored[OpenFile], chunks: list[str], revision: int
) -> list[Write]:
    """Upload one object. Returns the writes that record it as done."""
    draft, held = plan.value, writer.state
    sink = snapshots.recall(writer.rt.objects, draft.settings, Sink)
    try:
        sink, size_bytes = _upload_or_divert(writer, sink, draft.key, chunks)
    except UnavailableError:
        watchlist.watch(writer.rt, f"sink:{writer.sink}")
        raise
    records = sum(draft.records.values())
    logger.info("Published an object", key=draft.key, records=records, size_bytes=size_bytes)
    count(Objects=1)
    held.pending_files -= 1
    if draft.invalid:
        return [Delete(plan.key)]
    for pipe, amount in draft.records.items():
        held.delivered[pipe] = held.delivered.get(pipe, 0) + amount
    key = Key(state.objects_of(writer.sink), f"{state.period_sort(draft.period)}#{plan.key.sort}")
    published = Published(
        sink.bucket, draft.key, records, size_bytes, sink.format, sink.compression, revision
    )
    return [Delete(plan.key), stored.put(key, published)]


def _upload_or_divert(writer: Writer, sink: Sink, key: str, chunks: list[str]) -> tuple[Sink, int]:
    """Returns the settings with the bucket that took the object, and its size."""
    rt = writer.rt
    try:
        return sink, _upload(rt, sink, key, chunks)
    except UnavailableError:
        # The bucket may have been a slip, or be one that we may no longer write to.
        today = rt.project.sinks.get(writer.sink, sink)
        if today.bucket == sink.bucket:
            raise
    diverted = sink.model_copy(update={"bucket": today.bucket})
    size_bytes = _upload(rt, diverted, key, chunks)
    old, new = (each.bucket or "the stack's own bucket" for each in (sink, today))
    alert_hourly(
        rt,
        f"Sink {writer.sink} cannot write to its earlier bucket",
        f"Records that were taken in for {old} are published in {new} instead. None is lost; "
        f"copy the objects over if they are needed in {old}.",
    )
    return diverted, size_bytes


def _upload(rt: Runtime, sink: Sink, key: str, chunks: list[str]) -> int:
    sent_bytes = 0

    def counted(content: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal sent_bytes
        for data in content:
            sent_bytes += len(data)
            yield data

    bucket = rt.objects.bucket(sink.bucket)
    # A crash just after this leaves the object and its plan; the retry finds the key taken.
    if bucket.create(key, counted(_content(rt, sink, chunks))):
        return sent_bytes
    if info := bucket.head(key):
        return info.size_bytes
    raise UnavailableError(f"another writer is still uploading {key}")


def _content(rt: Runtime, sink: Sink, chunks: list[str]) -> Iterable[bytes]:
    found = FORMATS[sink.format]
    deployed_bytes = int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "0")) * MB
    memory_bytes = (
        deployed_bytes or rt.project.runtime.sink_memory_bytes or found.needs.memory_bytes
    )
    return found.io.write(map(rt.objects.bucket().get, chunks), sink, memory_bytes)
