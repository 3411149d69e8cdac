"""Remembers what `send` and `invoke` put at each offset, so that a redelivery can be told."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Key, Write
from tidegate.events.record import Record
from tidegate.runtime.invocation import Runtime
from tidegate.times import DAY_MS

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
    """The notes on some offsets, each given with its partition."""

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
