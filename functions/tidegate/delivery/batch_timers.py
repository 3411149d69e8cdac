"""Decides when a batch is sent, and when it is tried again."""

from collections.abc import Iterable
from random import Random
from typing import Literal, NamedTuple

from tidegate.journal.prepared import Item
from tidegate.project.pipes import Batch as Limits
from tidegate.times import DAY_MS, SECOND_MS

EXPONENTIAL_RETRIES = 176
EXPONENTIAL_WAIT_MAX_S = 512
BACKOFF_RETRIES = 3
BACKOFF_WAIT_MS = (10 * SECOND_MS, 20 * SECOND_MS)

Policy = Literal["exponential", "backoff"]


class Cut(NamedTuple):
    items: list[Item]
    due_ms: int  # when it is sent, unless more arrives first


def cut_batch(waiting: Iterable[Item], limits: Limits) -> Cut:
    """The next batch of the waiting items. An item over the size is a batch of its own."""
    items: list[Item] = []
    size_bytes = 0
    for item in waiting:
        size_bytes += len(item.body)
        if items and size_bytes > limits.size_bytes:
            return Cut(items, 0)
        items.append(item)
        if len(items) == limits.count or size_bytes >= limits.size_bytes:
            return Cut(items, 0)
    return Cut(items, min((item.arrived_ms for item in items), default=0) + limits.interval_ms)


def next_attempt_ms(
    policy: Policy, attempts: int, first_attempt_ms: int, now_ms: int, random: Random
) -> int | None:
    """When to try again after that many attempts have failed. None: that was the last."""
    if policy == "backoff":
        return now_ms + random.randint(*BACKOFF_WAIT_MS) if attempts <= BACKOFF_RETRIES else None
    time_ms: int = now_ms + min(2 ** (attempts - 1), EXPONENTIAL_WAIT_MAX_S) * SECOND_MS
    if attempts > EXPONENTIAL_RETRIES or time_ms > first_attempt_ms + DAY_MS:
        return None
    return time_ms
