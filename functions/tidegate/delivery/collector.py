"""Removes the journal entries that every target has passed, and repeats tasks that were lost."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from tidegate.backends import blobs, stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import ConflictError, Due, Task
from tidegate.journal import failures, inbox, log
from tidegate.journal.archive import packer
from tidegate.journal.cursors import parked_batches, read_cursor
from tidegate.journal.log import Head
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import TICK_MS, enqueue
from tidegate.sinks.catalog import writer_state
from tidegate.sinks.state import Backlog
from tidegate.times import MINUTE_MS

_ROUND_ENTRIES = 1000
# For entries that a target has seen and still needs. Its own due time brings it back to them.
_NEEDED_RECHECK_MS = 15 * MINUTE_MS


class Progress(NamedTuple):
    done_seq: int
    has_unseen: bool  # so its task may have been lost


def collect(rt: Runtime, task: Task) -> None:
    pipe = task.name
    head = log.read_head(rt, pipe)
    value = head.value
    progress = {name: _progress(rt, pipe, name, seq) for name, seq in value.newest.items()}
    lagging = [name for name, each in progress.items() if each.has_unseen]
    enqueue(rt, *(log.task_of(pipe, name) for name in lagging))
    packed_seq = packer.pack_if_due(rt, pipe, value) if value.archived_seq else 0
    if _remove_passed(rt, pipe, value, progress, packed_seq) == _ROUND_ENTRIES:
        enqueue(rt, task)
        return
    now_ms = rt.now_ms()
    is_needed = any(progress[name].done_seq < seq for name, seq in value.newest.items())
    is_needed |= packed_seq < value.archived_seq
    if head.due is None or (is_needed and head.due.at_ms > now_ms):
        return
    if value.sweep_ms is not None and value.sweep_ms <= now_ms:
        again = _sweep(rt, pipe, value) | failures.sweep(rt, pipe)
        value.sweep_ms = now_ms + blobs.STRAY_AFTER_MS if again else None
    due_ms = now_ms + (TICK_MS if lagging else _NEEDED_RECHECK_MS) if is_needed else value.sweep_ms
    if due_ms != head.due.at_ms:
        # If intake has got in first, the head is still due, and the tick brings us back.
        with suppress(ConflictError):
            rt.table.write(stored.swap(head, value, Due(due_ms, task) if due_ms else None))


def _progress(rt: Runtime, pipe: str, target: str, newest_seq: int) -> Progress:
    task = log.task_of(pipe, target)
    if task.kind == "sink":
        backlog = writer_state(rt, task.name).backlogs.get(pipe, Backlog())
        return Progress(backlog.appended_seq, backlog.seen_seq < newest_seq)
    cursor = read_cursor(rt, pipe, target)
    return Progress(cursor.done_seq, cursor.seen_seq < newest_seq and not cursor.blocked)


def _remove_passed(
    rt: Runtime, pipe: str, head: Head, progress: Mapping[str, Progress], packed_seq: int
) -> int:
    passed = []
    for seq, entry in log.entries(rt, pipe, 0, head.seq, _ROUND_ENTRIES):
        is_unpacked = entry.archive and packed_seq < seq
        if is_unpacked or any(progress[name].done_seq < seq for name in entry.segments):
            break
        passed.append((seq, entry))
    # A crash between these leaves entries with no blob, which nobody needs, for the next round.
    log.delete_blobs(rt, (entry.blob.key for _, entry in passed))
    rt.table.delete_many([log.entry_key(pipe, seq) for seq, _ in passed])
    return len(passed)


def _sweep(rt: Runtime, pipe: str, head: Head) -> bool:
    """Remove the blobs that crashes and lost races have left. True if any others remain."""
    listed = [
        *rt.objects.bucket().list(log.blob_prefix(pipe)),
        *rt.objects.state.list(log.private_prefix(pipe)),
    ]
    if not listed:
        return False
    try:
        named = {blob.key for blob in blobs_in_use(rt, pipe, head)}
    except ConflictError:
        return True
    unnamed = blobs.strays(listed, named, rt.now_ms())
    log.delete_blobs(rt, unnamed)
    return len(unnamed) < len(listed)


def blobs_in_use(rt: Runtime, pipe: str, head: Head) -> Iterator[Blob]:
    yield from (item.value.blob for item in inbox.items(rt, pipe))
    yield from (entry.blob for _, entry in log.entries(rt, pipe, 0, head.seq))
    for target in head.newest:
        cursor = read_cursor(rt, pipe, target)
        parked = [batch.value for batch in parked_batches(rt, pipe, target)]
        # A batch moves between the cursor and the parked items, and could be missed in both.
        if read_cursor(rt, pipe, target) != cursor:
            raise ConflictError(f"{target} is at work")
        batches = [cursor.sending, cursor.blocked, *parked]
        yield from (batch.blob for batch in batches if batch and batch.blob)
