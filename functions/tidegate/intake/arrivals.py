"""When a batch was taken in, and each record's place in the order of intake."""

import time
from typing import NamedTuple

from tidegate.journal.prepared import Failure

# An order's digits: milliseconds, nanoseconds, and room for the items that a redriven record gives.
_NANOSECONDS, _ITEMS = 10**19, 10**6


class Arrival(NamedTuple):
    time_ms: int
    first: int
    is_again: bool = False  # so a record keeps the period and the place of its first intake

    def order_of(self, row: int) -> int:
        return self.first + (row if self.is_again else row * _ITEMS)


def first_arrival(now_ms: int, last_commit_ms: int = 0) -> Arrival:
    """It follows the pipe's last commit, even if another machine's clock ran ahead of this one.

    The nanoseconds keep the order while a local clock stands still.
    """
    return Arrival(now_ms, (max(now_ms, last_commit_ms) * _NANOSECONDS + time.time_ns()) * _ITEMS)


def arrival_of(failure: Failure) -> Arrival:
    first = int(failure.order or failure.time_ms * _NANOSECONDS * _ITEMS)
    return Arrival(failure.time_ms, first, is_again=True)
