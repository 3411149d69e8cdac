"""Takes in records whose offsets `send` or `invoke` chose, where a broker would have.

Intake drops whatever comes at an offset that it holds. No broker puts two payloads at one offset,
but a person can, so a checksum of each is kept, and what would be lost is refused.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Expect, Key, Write
from tidegate.connectors.poller_state import is_polled, read_poller
from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.intake.commit import Claim, take_in
from tidegate.journal import log, shards
from tidegate.journal.log import Head, Partition
from tidegate.runtime.invocation import Runtime
from tidegate.times import DAY_MS

# Before the name of a partition, and the id of a record, that is kept apart from the real source's.
_APART = "send-"

KEPT_ON_A_STACK_MS = 30 * DAY_MS

_PAGE_OFFSETS = 1000
# They are written with the batch. Only sparse Kinesis sequence numbers fill more than 11.
_PAGES_MAX = 80


class Slot(NamedTuple):
    record: Record
    partition: str
    offset: int
    checksum: int


class Note(NamedTuple):
    checksum: int
    time_ms: int


class _Page(msgspec.Struct):
    sent: dict[int, Note] = {}  # by offset within the page


class Notes:
    """What was sent at some offsets, by which a redelivery is told from another payload."""

    def __init__(self, rt: Runtime, pipe: str, offsets: Iterable[tuple[str, int]]) -> None:
        self._rt = rt
        self._pipe = pipe
        items = rt.table.get_many(list({self._key(*each) for each in offsets}))
        self._pages = {key: stored.from_item(item, _Page).value for key, item in items.items()}

    def at(self, partition: str, offset: int) -> Note | None:
        return self._page(self._key(partition, offset)).sent.get(offset % _PAGE_OFFSETS)

    def adding(self, slots: Sequence[Slot], put_off: list[Record]) -> list[Write]:
        """The writes that note these slots, but for those whose records are put off."""
        left_out = set(map(id, put_off))
        added: dict[Key, dict[int, Note]] = {}
        for record, partition, offset, checksum in reversed(slots):
            if id(record) not in left_out:
                notes = added.setdefault(self._key(partition, offset), {})
                notes[offset % _PAGE_OFFSETS] = Note(checksum, record.time_ms or 0)
        expires_ms = None if self._rt.is_local else self._rt.now_ms() + KEPT_ON_A_STACK_MS
        return [
            stored.put(key, _Page(self._page(key).sent | notes), expires_ms=expires_ms)
            for key, notes in islice(added.items(), _PAGES_MAX)
        ]

    def _page(self, key: Key) -> _Page:
        return self._pages.get(key) or _Page()

    def _key(self, partition: str, offset: int) -> Key:
        return Key(f"sent#{self._pipe}", f"{partition}#{offset // _PAGE_OFFSETS}")


class Taken(NamedTuple):
    retry: list[Record]
    refused: list[Record]  # at offsets that hold other payloads
    unverified: list[Record]  # dropped as redeliveries, though it is not known what is there


class Offsets:
    """One look at a pipe's offsets. `take` raises `ClaimLostError` if they have moved since."""

    def __init__(self, rt: Runtime, pipe: str, *, is_lambda_event: bool) -> None:
        """A Lambda event has timestamps of its own, and on a stack stands for the real source."""
        self._rt = rt
        self._pipe = pipe
        self._is_lambda_event = is_lambda_event
        self._head = log.read_head(rt, pipe).value
        self._held: dict[str, Partition | None] = {}
        source = rt.project.pipe(pipe).source
        if rt.is_local:
            is_read = is_polled(rt, source) and read_poller(rt, pipe).version != Expect.ABSENT
            was_apart = any(name.startswith(_APART) for name in self._head.partitions)
            self._is_apart = is_read or was_apart
        else:
            self._is_apart = not is_lambda_event and not source.placeholder

    def next_offset(self, partition: str) -> int:
        held = self._partition(partition)
        return held.position + 1 if held else 0

    def take(self, records: RecordBatch, checksums: Sequence[int]) -> Taken:
        slots = [
            Slot(record, record.partition, record.position, checksum)
            for record, checksum in zip(records, checksums, strict=True)
            if record.partition is not None and record.position is not None
        ]
        notes = Notes(self._rt, self._pipe, [(slot.partition, slot.offset) for slot in slots])
        fresh: dict[tuple[str, int], Slot] = {}
        reached: dict[str, int] = {}
        refused: list[Record] = []
        unverified: list[Record] = []
        for slot in slots:
            record, partition, offset, checksum = slot
            held = self._partition(partition)
            if held and offset <= held.position:
                noted = notes.at(partition, offset)
                is_same = noted is not None and noted.checksum == checksum
                if self._is_apart or (is_same and not self._is_lambda_event):
                    record.time_ms = None  # so that it cannot look newer than its partition
                # Intake drops a redelivery, and blocks the pipe at what looks like a new topic.
                if not is_same and (record.time_ms or 0) <= held.newest_ms:
                    is_unknown = noted is None and self._is_lambda_event
                    (unverified if is_unknown else refused).append(record)
            elif offset > reached.get(partition, -1):
                fresh[partition, offset], reached[partition] = slot, offset
            elif (partition, offset) not in fresh or fresh[partition, offset].checksum != checksum:
                refused.append(record)
        left_out = set(map(id, refused))
        kept = RecordBatch.of(self._renamed(each) for each in records if id(each) not in left_out)
        claimed = {name: held for name in kept.slices if (held := self._held.get(name))}
        claim = Claim(claimed, partial(notes.adding, list(fresh.values())))
        return Taken(take_in(self._rt, self._pipe, kept, claim=claim), refused, unverified)

    def _partition(self, source_partition: str) -> Partition | None:
        name = _APART + source_partition if self._is_apart else source_partition
        if name not in self._held:
            held = shards.held_partitions(self._rt, self._pipe, self._head, [name])
            self._held[name] = held.get(name)
        return self._held[name]

    def _renamed(self, record: Record) -> Record:
        if self._is_apart and record.partition is not None:
            record.id, record.partition = _APART + record.id, _APART + record.partition
        return record


def leave_to_brokers(rt: Runtime) -> None:
    """Before `dev` polls. A reader resumes from the journal, so it would skip what `send` took."""
    for name, pipe in rt.project.pipes.items():
        if rt.live and is_polled(rt, pipe.source):
            log.amend_head(rt, name, partial(_set_apart, rt, name))


def _set_apart(rt: Runtime, pipe: str, head: Head) -> None:
    for name, partition in list(head.partitions.items()):
        noted = Notes(rt, pipe, [(name, partition.position)]).at(name, partition.position)
        if noted and noted.time_ms == partition.newest_ms and _APART + name not in head.partitions:
            head.partitions[_APART + name] = head.partitions.pop(name)
