"""Moves batches from journal entries into the archive's parts, and removes those that expire."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidegate.backends import blobs, stored
from tidegate.backends.ports import Check, Delete, Due, MissingObjectError, Task, Write
from tidegate.backends.stored import Stored
from tidegate.journal import log
from tidegate.journal.archive import parts
from tidegate.journal.archive.history import Archived, History, Revival, revived
from tidegate.journal.archive.parts import Part, State
from tidegate.project.values import MB
from tidegate.runtime import repair_lock
from tidegate.runtime.invocation import Runtime
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS

# A part is held in memory.
_PART_MAX_BYTES = 8 * MB
_PART_MAX_ITEMS = 500_000
_PART_MAX_ENTRIES = 1000
_PACK_EVERY_MS = 15 * MINUTE_MS
_STEP_MAX_MS = 2 * MINUTE_MS

_Revivals = Sequence[Revival]


def pack_if_due(rt: Runtime, pipe: str, head: log.Head) -> int:
    """Returns the seq up to which the archive needs no entry."""
    state = parts.read_state(rt, pipe)
    is_full = head.archived_seq - state.value.packed_seq >= _PART_MAX_ENTRIES // 2
    if is_full or rt.now_ms() - state.value.packed_ms >= _PACK_EVERY_MS:
        while state.value.packed_seq < head.archived_seq and rt.remaining_ms() > _STEP_MAX_MS:
            state = _pack_part(rt, pipe, state, head.archived_seq)
    return state.value.packed_seq


def pack_all(rt: Runtime, pipe: str) -> Iterator[None]:
    """Packs what has been committed so far. Yields before each step."""
    through_seq = log.read_head(rt, pipe).value.archived_seq
    while (state := parts.read_state(rt, pipe)).value.packed_seq < through_seq:
        yield
        _pack_part(rt, pipe, state, through_seq)


def _pack_part(rt: Runtime, pipe: str, state: Stored[State], through_seq: int) -> Stored[State]:
    try:
        batches, revivals, last_seq = _read(rt, pipe, state.value.packed_seq, through_seq)
        _revive_earlier(rt, pipe, state, revivals)
    except MissingObjectError:
        rt.table.write(Check(state.key, state.version))  # raises if another packer has won
        raise
    writes: list[Write] = []
    if histories := _with_revivals([each.history for each in batches], revivals):
        part = Part(
            last_seq,
            min(each.time_ms for each in histories),
            max(each.time_ms for each in histories),
            sum(len(each.indexes) for each in histories),
            parts.stow_histories(rt, pipe, histories),
            parts.stow_records(rt, pipe, [each.records for each in batches]),
        )
        writes.append(stored.put(parts.part_key(pipe, last_seq), part))
    keep_ms = _keep_ms(rt, pipe, state.value)
    value = replace(state.value, packed_seq=last_seq, packed_ms=rt.now_ms(), keep_ms=keep_ms)
    due = state.due or Due(rt.now_ms() + min(keep_ms, DAY_MS), Task("archive", pipe))
    # A crash before this leaves blobs that no part names, for the sweep.
    return Stored(state.key, value, rt.table.write(stored.swap(state, value, due), *writes), due)


def _read(
    rt: Runtime, pipe: str, after_seq: int, through_seq: int
) -> tuple[list[Archived], _Revivals, int]:
    """One part's worth, and the last seq that it covers."""
    batches, revivals = list[Archived](), list[Revival]()
    size_bytes = items = 0
    for count, (seq, entry) in enumerate(log.entries(rt, pipe, after_seq, through_seq), 1):
        segment = parts.read_segment(rt, seq, entry)
        batches += segment.batches
        revivals += segment.revivals
        size_bytes += entry.archive.length if entry.archive else 0
        items += sum(len(each.history.indexes) for each in segment.batches)
        if size_bytes >= _PART_MAX_BYTES or items >= _PART_MAX_ITEMS or count >= _PART_MAX_ENTRIES:
            return batches, revivals, seq
    return batches, revivals, through_seq


def _revive_earlier(rt: Runtime, pipe: str, state: Stored[State], revivals: _Revivals) -> None:
    for each in parts.parts(rt, pipe) if revivals else ():
        part = each.value
        if own := [
            revival
            for revival in revivals
            if revival.seq > part.revived_seq and part.first_ms <= revival.time_ms <= part.last_ms
        ]:
            histories = _with_revivals(parts.read_histories(rt, part), own)
            blob = parts.stow_histories(rt, pipe, histories)
            new = replace(part, histories=blob, revived_seq=own[-1].seq)
            parts.amend(rt, state, each, new)


def _with_revivals(histories: list[History], revivals: _Revivals) -> list[History]:
    by_batch: dict[str, list[Revival]] = defaultdict(list)
    for revival in revivals:
        by_batch[revival.batch].append(revival)
    return [revived(h, by_batch[h.batch]) if h.batch in by_batch else h for h in histories]


def expire(rt: Runtime, task: Task) -> None:
    """Looks at least daily, so that a shortened `archive` takes effect."""
    pipe, now_ms = task.name, rt.now_ms()
    state = parts.read_state(rt, pipe)
    if state.due is None or state.due.at_ms > now_ms:
        return
    if repair_lock.is_held(rt):
        rt.table.write(stored.swap(state, state.value, Due(now_ms + HOUR_MS, task)))
        return
    value = replace(state.value, keep_ms=_keep_ms(rt, pipe, state.value))
    # Only the oldest go, so what is left has no gap.
    while (first := next(parts.parts(rt, pipe, limit=1), None)) and (
        first.value.last_ms + value.keep_ms <= now_ms
    ):
        if rt.remaining_ms() < _STEP_MAX_MS:
            return
        value.expired_ms = max(value.expired_ms, first.value.last_ms)
        writes = stored.swap(state, value, state.due), Delete(first.key, first.version)
        # A crash just after this leaves the part's blobs, for the sweep.
        state = Stored(state.key, value, rt.table.write(*writes), state.due)
        blobs.discard(rt.objects.state, [first.value.histories, first.value.records])
    due_ms = min(first.value.last_ms + value.keep_ms, now_ms + DAY_MS) if first else None
    # Once an hour is soon enough, and each look lists the whole archive.
    due = due_ms and Due(max(due_ms, now_ms + min(HOUR_MS, value.keep_ms)), task)
    sweep(rt, pipe, Stored(state.key, value, state.version, state.due), due or None)


def sweep(rt: Runtime, pipe: str, state: Stored[State], due: Due | None) -> None:
    """Removes every blob that no part names, and sets when to look again.

    Whoever stows a blob names it in a write that expects the state's version, and this changes it.
    """
    listed = [each.key for each in rt.objects.state.list(parts.prefix(pipe))]
    version = rt.table.write(stored.swap(state, state.value, state.due))
    held = (each.value for each in parts.parts(rt, pipe))
    named = {blob.key for each in held for blob in (each.histories, each.records)}
    rt.objects.state.delete([key for key in listed if key not in named])
    if due != state.due:
        rt.table.write(stored.put(state.key, state.value, version, due))


def _keep_ms(rt: Runtime, pipe: str, state: State) -> int:
    settings = rt.project.pipes.get(pipe)
    return (settings and settings.archive_ms) or state.keep_ms
