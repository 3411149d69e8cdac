"""Names the item that an event or a failure came from, whatever its id has become."""

from typing import NamedTuple

from tidegate.journal.archive.history import ITEM_ROOM

# An order's digits: milliseconds, nanoseconds, and then `ITEM_ROOM`.
NANOSECONDS = 10**19


class Origin(NamedTuple):
    """These sort in the order of intake. All that an item opens into later shares its origin."""

    time_ms: int
    serial: int


def origin_at(time_ms: int, order: int) -> Origin:
    return Origin(time_ms, order // ITEM_ROOM % NANOSECONDS)
