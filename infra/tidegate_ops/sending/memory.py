"""Remembers what `send` put at each offset, so that sending it again is a true redelivery.

A broker redelivers a record with its first timestamp. An old offset with a newer timestamp is
what a recreated topic looks like, and blocks the pipe.
"""

from collections.abc import Sequence
from itertools import groupby
from zlib import crc32

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.runtime import Runtime
from tidegate.sources.reading import Payload
from tidegate.times import DAY_MS

KEPT_MS = 30 * DAY_MS

_PAGE_OFFSETS = 1000


class _Page(msgspec.Struct):
    # By offset within the page: the payload's checksum, and its timestamp.
    sent: dict[int, tuple[int, int]] = {}


def with_first_times(
    rt: Runtime, pipe: str, lane: str, held: int, payloads: Sequence[Payload]
) -> list[Payload]:
    """Give each repeat its first timestamp, and remember what lies past the offset `held`."""
    stamped = []
    for number, neighbours in groupby(payloads, lambda payload: payload.offset // _PAGE_OFFSETS):
        key = Key(f"sent#{pipe}", f"{lane}#{number}")
        page = stored.load_or(rt.table, key, _Page()).value
        for payload in neighbours:
            slot, checksum = payload.offset % _PAGE_OFFSETS, crc32(payload.body)
            if payload.offset > held:
                page.sent[slot] = (checksum, payload.time_ms)
            elif (first := page.sent.get(slot)) and first[0] == checksum:
                payload = payload._replace(time_ms=first[1])
            stamped.append(payload)
        # A crash after this leaves notes on offsets not yet held, which the next send replaces.
        rt.table.write(stored.put(key, page, expires_ms=rt.now_ms() + KEPT_MS))
    return stamped
