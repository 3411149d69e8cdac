"""Turns each pending file into its object, exactly once."""

import os
from collections.abc import Iterable, Iterator, Mapping

from tidegate.backends import blobs, snapshots, stored
from tidegate.backends.ports import Delete, Write
from tidegate.errors import UnavailableError
from tidegate.journal import watchlist
from tidegate.lake.formats import FORMATS
from tidegate.lake.periods import Period
from tidegate.observability import count, logger
from tidegate.project.sinks import Sink
from tidegate.project.values import MB
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import buffers, catalog, state
from tidegate.sinks.state import OpenFile, Published, Steps, Writer

# Each file is two writes of the transaction that records it as done.
_FILES_A_COMMIT = 40
_RAW_BYTES_A_COMMIT = 128 * MB


def append_and_publish(writer: Writer, newest: Mapping[str, int]) -> Steps:
    """Append each pipe's entries up to its seq in `newest`, and publish the files that fill."""
    backlogs = writer.state.backlogs
    for pipe, seq in newest.items():
        while backlogs[pipe].appended_seq < seq:
            yield
            if writer.state.sweep_ms is None:
                writer.state.sweep_ms = writer.rt.now_ms() + blobs.STRAY_AFTER_MS
            buffers.append_round(writer, pipe)
            yield from publish_pending(writer)
            if backlogs[pipe].appended_seq < seq:
                buffers.scan_journal(writer, pipe)


def publish_pending(writer: Writer) -> Steps:
    while writer.state.pending_files:
        yield
        _publish_oldest(writer)


def _publish_oldest(writer: Writer) -> None:
    """Publish as many pending files as one transaction records, in order."""
    rt, current = writer.rt, writer.state
    writes: list[Write] = []
    chunks: list[str] = []
    valid: dict[int, Published] = {}
    revisions: dict[Period | None, int] = {None: 0}
    raw_bytes = 0
    for pending in state.PENDING_FILES.query(rt, writer.sink, limit=_FILES_A_COMMIT):
        file, number = pending.value, pending.key.sort
        if file.period and file.period not in revisions:
            revisions[file.period] = catalog.next_revision(rt, writer.sink, file.period)
        keys = [writer.chunk_prefix + chunk.name for chunk in file.chunks]
        published = _publish(writer, file, keys, revisions[file.period])
        current.pending_files -= 1
        writes.append(Delete(pending.key))
        if not file.invalid:
            for pipe, amount in file.records.items():
                current.delivered[pipe] = current.delivered.get(pipe, 0) + amount
            sort = f"{state.period_sort(file.period)}#{number}"
            writes.append(stored.put(state.OBJECTS.key(writer.sink, sort), published))
            valid[int(number)] = published
        chunks += keys
        raw_bytes += file.raw_bytes
        if raw_bytes >= _RAW_BYTES_A_COMMIT:
            break
    if valid:
        # A crash just after this leaves the files pending, so the next writer repeats the call.
        writer.committer.commit_files(valid)
    # A crash just after this leaves the chunks, for the sweep.
    writer.commit(*writes)
    rt.objects.bucket().delete(chunks)


def _publish(writer: Writer, file: OpenFile, chunks: list[str], revision: int) -> Published:
    sink = snapshots.recall(writer.rt.objects, file.settings, Sink)
    try:
        bucket, size_bytes = _upload_or_divert(writer, sink, file.key, chunks)
    except UnavailableError:
        watchlist.watch(writer.rt, writer.target)
        raise
    records = sum(file.records.values())
    logger.info("Published an object", key=file.key, records=records, size_bytes=size_bytes)
    count(Objects=1)
    return Published(bucket, file.key, records, size_bytes, sink.format, sink.compression, revision)


def _upload_or_divert(
    writer: Writer, sink: Sink, key: str, chunks: list[str]
) -> tuple[str | None, int]:
    """Returns the bucket that took the object, and the object's size."""
    rt = writer.rt
    try:
        return sink.bucket, _upload(rt, sink, sink.bucket, key, chunks)
    except UnavailableError:
        # The bucket's name may have been mistyped, or we may no longer write to it.
        today = rt.project.sinks.get(writer.sink, sink)
        if today.bucket == sink.bucket:
            raise
    size_bytes = _upload(rt, sink, today.bucket, key, chunks)
    old, new = (each.bucket or "the stack's own bucket" for each in (sink, today))
    alert_hourly(
        rt,
        f"Sink {writer.sink} cannot write to its earlier bucket",
        f"Records that were taken in for {old} are published in {new} instead. None is lost; "
        f"copy the objects over if they are needed in {old}.",
    )
    return today.bucket, size_bytes


def _upload(rt: Runtime, sink: Sink, bucket_name: str | None, key: str, chunks: list[str]) -> int:
    sent_bytes = 0

    def counted(content: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal sent_bytes
        for data in content:
            sent_bytes += len(data)
            yield data

    bucket = rt.objects.bucket(bucket_name)
    # A crash just after this leaves the file pending; the retry finds the key taken.
    if bucket.create(key, counted(_content(rt, sink, chunks))):
        return sent_bytes
    if info := bucket.head(key):
        return info.size_bytes
    raise UnavailableError(f"another writer is still uploading {key}")


def _content(rt: Runtime, sink: Sink, chunks: list[str]) -> Iterable[bytes]:
    found = FORMATS[sink.format]
    default_bytes = rt.project.runtime.sink_memory_bytes or found.needs.memory_bytes
    memory_bytes = int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "0")) * MB or default_bytes
    return found.io.write(map(rt.objects.bucket().get, chunks), sink, memory_bytes)
