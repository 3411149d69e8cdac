"""The store of dead letters, and of quarantined and invalid records."""

import zlib
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from tidegate.backends import blobs, stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import Delete, Due, Expect, Key, MissingObjectError, Put, Task
from tidegate.backends.stored import Stored
from tidegate.events import exact_json
from tidegate.events.record import Record
from tidegate.journal.origins import Origin, origin_at
from tidegate.journal.prepared import Failure
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime


class Group(msgspec.Struct, frozen=True):
    """Failures that were committed together."""

    count: int
    blob: Blob
    has_lines: bool = False  # that a sink's writer has refused
    received_ms: tuple[int, int] | None = None  # the first and last intake of its failures


def keep(
    rt: Runtime, pipe: str, failed: Sequence[Failure], over: Stored[Group] | None = None
) -> Put:
    """The write that stores `failed`: as a new group, or in place of `over`."""
    now_ms, name = rt.now_ms(), rt.unique_name()
    blob = blobs.stow(
        rt.objects.state, f"failed/{pipe}/{name}", stored.encode(_without_repeats(failed))
    )
    times_ms = [each.origin.time_ms if each.origin else each.time_ms for each in failed]
    has_lines = any(each.placement for each in failed)
    group = Group(len(failed), blob, has_lines, (min(times_ms), max(times_ms)))
    if over:
        return stored.swap(over, group, over.due)
    due = Due(now_ms + rt.project.retention.failed_ms, Task("failures", pipe))
    return stored.put(Key(_partition(pipe), f"{now_ms:013d}#{name}"), group, Expect.ABSENT, due)


def groups(rt: Runtime, pipe: str, after: str | None = None) -> Iterator[Stored[Group]]:
    """Oldest first."""
    return stored.load_all(rt.table, _partition(pipe), Group, after=after)


def read(rt: Runtime, group: Group) -> list[Failure]:
    try:
        data = blobs.fetch(rt.objects.state, group.blob)
    except MissingObjectError:
        return []  # A redrive has just taken it, or a shortened retention has.
    failed: list[Failure] = []
    for failure in stored.decode(data, list[Failure]):
        failed.append(failure if failure.content else replace(failure, content=failed[-1].content))
    return failed


def read_latest(rt: Runtime, group: Stored[Group]) -> list[Failure]:
    """What is left of it, if a redrive has taken some since it was listed."""
    if failed := read(rt, group.value):
        return failed
    again = stored.load(rt.table, group.key, Group)
    return read_latest(rt, again) if again and again.version != group.version else []


def origin_of(failure: Failure) -> Origin:
    if failure.order:
        return origin_at(failure.time_ms, int(failure.order))
    return failure.origin or Origin(failure.time_ms, zlib.crc32(failure.id.encode()))


def _without_repeats(failed: Sequence[Failure]) -> list[Failure]:
    return [
        replace(failure, content=b"") if n and failure.content is failed[n - 1].content else failure
        for n, failure in enumerate(failed)
    ]


def expire(rt: Runtime, task: Task) -> None:
    """Remove the groups that `retention.failed` no longer covers."""
    for group in groups(rt, task.name):
        if group.due and group.due.at_ms <= rt.now_ms():
            # A crash just after this leaves a stray blob, for the bucket's lifecycle rule.
            rt.table.write(Delete(group.key, group.version))
            blobs.discard(rt.objects.state, [group.value.blob])


def sweep(rt: Runtime, pipe: str) -> bool:
    """Remove the blobs that crashes and lost races have left. True if younger ones remain."""
    listed = list(rt.objects.state.list(f"failed/{pipe}/"))
    named = {each.value.blob.key for each in groups(rt, pipe)} if listed else set()
    if old := blobs.strays(listed, named, rt.now_ms()):
        rt.objects.state.delete(old)
    return sum(each.key not in named for each in listed) > len(old)


def alert_of_misfit(rt: Runtime, sink: str, reason: str) -> None:
    alert_hourly(
        rt,
        "records_invalid",
        f"Sink {sink} has records that do not fit its schema",
        f"They are invalid, and kept for `tidegate redrive`. One reason is {reason}.",
    )


def freeze(record: Record) -> bytes:
    """The record as a failure keeps it. Its JSON goes as text, to keep each number's digits."""
    try:
        data = exact_json.dumps([record.data, record.attributes])
    except (TypeError, ValueError) as error:
        problem = f"the record is not JSON ({error})"
        payload = record.payload or ascii(record.data).encode()
        record = replace(record, payload=payload, problem=problem)
        data = b"[null,null]"
    digits = None if record.position is None else str(record.position)
    rest = replace(record, data=None, attributes=None, position=None, receipt="", cursors=None)
    return stored.encode((rest, data, digits))


def thaw(content: bytes) -> Record:
    record, data, digits = stored.decode(content, tuple[Record, bytes, str | None])
    record.data, record.attributes = exact_json.loads(data)
    record.position = None if digits is None else int(digits)
    return record


def _partition(pipe: str) -> str:
    return f"failed#{pipe}"
