"""Reads one target's items from the journal, by partition, and fetches nothing twice."""

from collections.abc import Iterator
from functools import lru_cache

from tidegate.journal import log
from tidegate.journal.cursors import Position
from tidegate.journal.log import Entry
from tidegate.journal.prepared import Item
from tidegate.runtime.invocation import Runtime

_PAGE_ENTRIES = 200
_CACHED_ENTRIES_MAX = 20_000
_CACHED_BLOBS = 8

Partitions = dict[str, list[Item]]


class TargetReader:
    def __init__(self, rt: Runtime, pipe: str, target: str) -> None:
        self._rt, self._pipe, self._target = rt, pipe, target
        self._following: dict[int, int] = {}
        self._entries: dict[int, Entry] = {}
        self._fetched = lru_cache(maxsize=_CACHED_BLOBS)(self._read)
        self.has_fetched_a_blob = False

    def partitions_by_entry(
        self, after_seq: int, through_seq: int
    ) -> Iterator[tuple[int, list[str]]]:
        """Each entry's seq, and the partitions in which it has items for this target."""
        while after_seq < through_seq:
            if after_seq not in self._following and not self._load_page(after_seq, through_seq):
                return
            after_seq = self._following[after_seq]
            if after_seq <= through_seq:
                segment = self._entries[after_seq].segments.get(self._target)
                yield after_seq, segment.partitions if segment else []

    def items(
        self, partition: str, start: Position, through_seq: int
    ) -> Iterator[tuple[Position, Item]]:
        for seq, partitions in self.partitions_by_entry(start.seq - 1, through_seq):
            if partition in partitions:
                read = self._fetched if self._entries[seq].blob.key else self._read
                items = read(seq)[partition]
                for index in range(start.item if seq == start.seq else 0, len(items)):
                    yield Position(seq, index), items[index]

    def _load_page(self, after_seq: int, through_seq: int) -> bool:
        if len(self._entries) > _CACHED_ENTRIES_MAX:
            self._following, self._entries = {}, {}
        previous = after_seq
        for seq, entry in log.entries(self._rt, self._pipe, after_seq, through_seq, _PAGE_ENTRIES):
            self._following[previous], self._entries[seq] = seq, entry
            previous = seq
        return previous != after_seq

    def _read(self, seq: int) -> Partitions:
        entry = self._entries[seq]
        self.has_fetched_a_blob |= bool(entry.blob.key)
        return log.read_segment(self._rt, entry, self._target, Partitions)
