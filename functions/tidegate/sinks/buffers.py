"""Moves a sink's blocks out of the journals and into drafts, many entries at a time."""

import heapq
import string
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from tidegate.backends import snapshots, stored
from tidegate.backends.ports import TRANSACTION_MAX_WRITES, Delete, Key, Task, Write
from tidegate.journal import log
from tidegate.journal.log import Segment
from tidegate.lake.codecs import Codec
from tidegate.lake.formats import object_suffix, staging_codec
from tidegate.lake.periods import Period
from tidegate.project.sinks import Sink
from tidegate.runtime.tasks import enqueue
from tidegate.sinks import state
from tidegate.sinks.state import (
    Backlog,
    Block,
    Chunk,
    OpenFile,
    Round,
    Timer,
    Unsealed,
    Writer,
    WriterState,
    draft_id,
)

# A member with less than this compresses badly on its own.
TINY_RAW_BYTES = 32 * 1024
# A chunk of this size is never copied again, so the largest object has about 1,000.
SETTLED_BYTES = 1024 * 1024


class Part(NamedTuple):
    data: bytes
    raw_bytes: int


def parts_to_absorb(chunks: Sequence[Chunk], new_bytes: int) -> int:
    """How many of the last chunks to rewrite with the new bytes.

    As in a binary counter, sizes at least double towards the front, so a byte is copied only
    a logarithmic number of times.
    """
    for count, chunk in enumerate(reversed(chunks)):
        is_near = chunk.size_bytes <= 2 * new_bytes and chunk.size_bytes < SETTLED_BYTES
        if not is_near and chunk.raw_bytes >= TINY_RAW_BYTES:
            return count
        new_bytes += chunk.size_bytes
    return len(chunks)


def rejoin(parts: Sequence[Part], codec: Codec) -> bytes:
    """The parts end to end, with each stretch of tiny ones compressed afresh as one member."""
    members: list[bytes] = []
    for is_tiny, stretch in groupby(parts, key=lambda part: part.raw_bytes < TINY_RAW_BYTES):
        datas = [part.data for part in stretch]
        if is_tiny and len(datas) > 1:
            datas = [codec.compress(b"".join(codec.decompress([b"".join(datas)])))]
        members += datas
    return b"".join(members)


_FULLEST_KEPT = 16
# One draft's step writes its item, its plan, two timers and its period's mark.
_WRITES_A_STEP = 8
_NAME_CHARACTERS = string.ascii_letters + string.digits


class DraftEditor:
    """Nothing is stored in the table until `commit`."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._rt = writer.rt
        self._writes: dict[Key, Write] = {}
        self._spent: list[str] = []
        self._marked: set[int] = set()

    @property
    def is_full(self) -> bool:
        return len(self._writes) + _WRITES_A_STEP >= TRANSACTION_MAX_WRITES

    def load(self, ids: Sequence[str]) -> dict[str, OpenFile]:
        if not self._writer.state.drafts:
            return {}
        items = self._rt.table.get_many([self._draft_key(each) for each in ids])
        return {key.sort: stored.decode(item.body, OpenFile) for key, item in items.items()}

    def open(self, draft_id: str, first: Block) -> OpenFile:
        sink = self.settings(first.settings)
        draft = OpenFile(first.directory, first.period, first.settings, first.invalid)
        is_late = is_sealed(self._writer.state, first.period)
        if not is_late:
            due_ms = first.arrived_ms + sink.roll.window_ms
            draft.timer = self._set_timer(Timer(due_ms, draft=draft_id), draft_id)
        if first.period:
            self._mark(first.period, first.arrived_ms + sink.grace_ms if is_late else None)
        self._writer.state.drafts += 1
        return draft

    def fill(self, draft_id: str, draft: OpenFile, pipe: str, blocks: Sequence[Block]) -> None:
        """Add the blocks as one chunk, which absorbs the small chunks before it."""
        sink = self.settings(draft.settings)
        lake, prefix = self._rt.objects.bucket(), state.chunk_prefix(self._writer.sink)
        parts = [Part(block.data, block.raw_bytes) for block in blocks]
        for _ in range(parts_to_absorb(draft.chunks, sum(len(part.data) for part in parts))):
            absorbed = draft.chunks.pop()
            self._spent.append(prefix + absorbed.name)
            parts.insert(0, Part(lake.get(prefix + absorbed.name), absorbed.raw_bytes))
        data = rejoin(parts, staging_codec(sink))
        chunk = Chunk(self._rt.unique_name(), len(data), sum(part.raw_bytes for part in parts))
        # A crash just after this leaves a chunk that no draft names, for the sweep.
        lake.put(prefix + chunk.name, data)
        draft.chunks.append(chunk)
        draft.raw_bytes += sum(block.raw_bytes for block in blocks)
        draft.records[pipe] = draft.records.get(pipe, 0) + sum(block.records for block in blocks)
        self._add(stored.put(self._draft_key(draft_id), draft))
        fullest = self._writer.state.fullest | {draft_id: sink.roll.size_bytes - draft.raw_bytes}
        self._writer.state.fullest = dict(
            heapq.nsmallest(_FULLEST_KEPT, fullest.items(), key=lambda pair: pair[1])
        )

    def close(self, draft_id: str, draft: OpenFile) -> None:
        """Make the draft a plan. Key times rise strictly, so names sort in the order of closing."""
        held = self._writer.state
        held.last_key_ms = max(self._rt.now_ms(), held.last_key_ms + 1)
        letters = "".join(self._rt.random.choices(_NAME_CHARACTERS, k=8))
        suffix = self._suffix(self.settings(draft.settings))
        draft.key = f"{draft.directory}{held.last_key_ms:013d}_{letters}{suffix}"
        plan_key = Key(state.pending_files_of(self._writer.sink), f"{held.last_key_ms:013d}")
        self._add(stored.put(plan_key, draft))
        self._add(Delete(self._draft_key(draft_id)))
        if draft.timer:
            self._add(Delete(Key(state.timers_of(self._writer.sink), draft.timer)))
        held.fullest.pop(draft_id, None)
        held.drafts -= 1
        held.pending_files += 1

    def commit(self) -> None:
        # A crash just after this leaves the absorbed chunks, for the sweep.
        self._writer.commit(*self._writes.values())
        if self._spent:
            self._rt.objects.bucket().delete(self._spent)
        self._writes, self._spent = {}, []

    def settings(self, digest: str) -> Sink:
        return snapshots.recall(self._rt.objects, digest, Sink)

    def _suffix(self, staged: Sink) -> str:
        """`.zstd` was once the default. A sink that asks to keep it gets no stray `.zst` from
        records that were staged with no suffix of their own."""
        suffix, today = object_suffix(staged), self._rt.project.sinks.get(self._writer.sink)
        if staged.suffix is None and suffix == ".zst" and today and today.suffix == ".zstd":
            return ".zstd"
        return suffix

    def _mark(self, period: Period, revise_ms: int | None) -> None:
        key = Key(state.unsealed_of(self._writer.sink), state.period_sort(period))
        if period.start_ms not in self._marked and not self._rt.table.get(key):
            timer = ""
            if revise_ms is not None:
                timer = self._set_timer(Timer(revise_ms, period=period), key.sort)
            self._add(stored.put(key, Unsealed(period, timer)))
        self._marked.add(period.start_ms)

    def _set_timer(self, timer: Timer, name: str) -> str:
        key = Key(state.timers_of(self._writer.sink), f"{timer.at_ms:013d}#{name}")
        self._add(stored.put(key, timer))
        return key.sort

    def _draft_key(self, draft_id: str) -> Key:
        return Key(state.open_files_of(self._writer.sink), draft_id)

    def _add(self, write: Write) -> None:
        self._writes[write.key] = write


def is_sealed(held: state.WriterState, period: Period | None) -> bool:
    until_ms = held.sealed_until_ms
    return period is not None and until_ms is not None and period.end_ms <= until_ms


# One round is held in memory.
ROUND_MAX_ENTRIES = 1000
ROUND_MAX_RECORDS = 200_000
ROUND_MAX_RAW_BYTES = 48 * 1024 * 1024


def survey(writer: Writer, pipe: str) -> int:
    """Size up a pipe's new entries, up to one round. Returns the seq of our newest entry."""
    target = f"sink:{writer.sink}"
    backlog = writer.state.backlogs.setdefault(pipe, Backlog())
    newest_seq = log.read_head(writer.rt, pipe).value.newest.get(target, 0)
    if backlog.seen_seq < newest_seq and not _is_a_round(backlog):
        for seq, entry in log.entries(writer.rt, pipe, backlog.seen_seq, newest_seq):
            backlog.seen_seq = seq
            if segment := entry.segments.get(target):
                _note(writer.state, backlog, segment)
            if _is_a_round(backlog):
                break
        else:
            backlog.seen_seq = newest_seq
    return newest_seq


def must_fold(held: WriterState, size_bytes: int, now_ms: int) -> bool:
    """Whether a round is full, or a window or the size roll may have been reached."""
    backlogs = [backlog for backlog in held.backlogs.values() if backlog.entries]
    room_bytes = min([size_bytes, *held.fullest.values()])
    return sum(backlog.raw_bytes for backlog in backlogs) >= room_bytes or any(
        _is_a_round(backlog) or (backlog.due_ms or 0) <= now_ms for backlog in backlogs
    )


def fold(writer: Writer, pipe: str) -> None:
    """Fold what the survey saw. Each commit stores how far it has got, so a crash resumes."""
    held, backlog = writer.state, writer.state.backlogs[pipe]
    progress = held.round = held.round or Round(pipe)
    writer.commit()
    editor = DraftEditor(writer)
    remaining = _read_round(writer, pipe, backlog)[progress.blocks_done :]
    drafts = editor.load(list(dict(remaining)))
    for name, pairs in groupby(remaining, key=lambda pair: pair[0]):
        blocks = [block for _, block in pairs]
        for taken in _fill(editor, name, drafts.pop(name, None), pipe, blocks):
            progress.blocks_done += taken
            if editor.is_full:
                editor.commit()
    held.round = None
    held.backlogs[pipe] = Backlog(folded_seq=backlog.seen_seq, seen_seq=backlog.seen_seq)
    editor.commit()
    enqueue(writer.rt, Task("journal", pipe))


def _is_a_round(backlog: Backlog) -> bool:
    return (
        backlog.entries >= ROUND_MAX_ENTRIES
        or backlog.records >= ROUND_MAX_RECORDS
        or backlog.raw_bytes >= ROUND_MAX_RAW_BYTES
    )


def _note(held: WriterState, backlog: Backlog, segment: Segment) -> None:
    backlog.entries += 1
    backlog.records += segment.records
    backlog.raw_bytes += segment.raw_bytes
    due_ms = segment.window_ends_ms
    if is_sealed(held, segment.oldest_period):
        due_ms = min(due_ms, segment.grace_ends_ms)
    backlog.due_ms = min(due_ms, backlog.due_ms or due_ms)


def _read_round(writer: Writer, pipe: str, backlog: Backlog) -> list[tuple[str, Block]]:
    """Each block with its draft's id: grouped by draft, and in journal order within one."""
    target = f"sink:{writer.sink}"
    name_of = lru_cache(maxsize=None)(draft_id)
    pairs = [
        (name_of(block.period, block.directory), block)
        for _, entry in log.entries(writer.rt, pipe, backlog.folded_seq, backlog.seen_seq)
        if target in entry.segments
        for block in log.read_segment(writer.rt, entry, target, list[Block])
    ]
    return sorted(pairs, key=lambda pair: pair[0])


def _fill(
    editor: DraftEditor, name: str, draft: OpenFile | None, pipe: str, blocks: Sequence[Block]
) -> Iterator[int]:
    """Add one directory's blocks, an object's worth at a time. Yields how many each step took."""
    while blocks:
        if draft and draft.settings != blocks[0].settings:
            editor.close(name, draft)
            draft = None
        draft = draft or editor.open(name, blocks[0])
        size_bytes = editor.settings(draft.settings).roll.size_bytes
        taken = list(_until_roll(blocks, draft.settings, size_bytes - draft.raw_bytes))
        editor.fill(name, draft, pipe, taken)
        if draft.raw_bytes >= size_bytes:
            editor.close(name, draft)
            draft = None
        blocks = blocks[len(taken) :]
        yield len(taken)


def _until_roll(blocks: Iterable[Block], settings: str, room_bytes: int) -> Iterator[Block]:
    for block in blocks:
        if room_bytes <= 0 or block.settings != settings:
            return
        room_bytes -= block.raw_bytes
        yield block
