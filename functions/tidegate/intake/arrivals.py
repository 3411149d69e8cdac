"""When a batch was taken in, and each record's place in the order of intake."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from tidegate.journal.archive.history import ITEM_ROOM
from tidegate.journal.origins import NANOSECONDS, Origin, origin_at
from tidegate.journal.prepared import Failure


class Arrival(NamedTuple):
    time_ms: int
    first: int
    is_again: bool = False  # so a record keeps the period and the place of its first intake
    batch: str = ""  # that of its history, if it is archived
    offsets: Sequence[int] = ()  # from `first`, for each item, where a replay knows them

    def archived(self) -> "Arrival":
        return self._replace(batch=str(self.first))

    @property
    def archived_ms(self) -> int:
        return self.time_ms if self.batch else 0

    def order_of(self, row: int) -> int:
        if self.offsets:
            return self.first + self.offsets[row]
        return self.first + (row if self.is_again else row * ITEM_ROOM)

    def origin_of(self, row: int) -> Origin:
        return origin_at(self.time_ms, self.order_of(row))


def first_arrival(now_ms: int, last_commit_ms: int = 0) -> Arrival:
    """It follows the pipe's last commit, even if another machine's clock ran ahead of this one.

    The nanoseconds keep the order while a local clock stands still.
    """
    return Arrival(now_ms, (max(now_ms, last_commit_ms) * NANOSECONDS + time.time_ns()) * ITEM_ROOM)


def arrival_of(failure: Failure) -> Arrival:
    first = int(failure.order or failure.time_ms * NANOSECONDS * ITEM_ROOM)
    return Arrival(failure.time_ms, first, is_again=True, batch=failure.batch)
