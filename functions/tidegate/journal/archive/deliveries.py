"""Notes how an archived pipe's batches ended, where that was not simply in a successful push."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.journal.origins import Origin
from tidegate.journal.prepared import Item
from tidegate.runtime.invocation import Runtime
from tidegate.times import DAY_MS, MINUTE_MS

End = Literal["delivered", "dead_lettered", "discarded"]


class Delivery(msgspec.Struct, array_like=True):
    """Of the events in one batch that were taken in within one minute."""

    end: End
    where: str
    serials: list[int]  # of their origins
    redriven: list[int]  # of those that had been dead letters


def note(
    rt: Runtime,
    pipe: str,
    target: str,
    number: int,
    items: Sequence[Item],
    end: End,
    where: str = "",
) -> None:
    """It is safe to repeat."""
    settings = rt.project.pipes.get(pipe)
    if not (settings and settings.archive_ms):
        return
    if end == "delivered" and not where:
        items = [item for item in items if item.is_redriven]
    by_minute: dict[Key, Delivery] = defaultdict(lambda: Delivery(end, where, [], []))
    for item in items:
        if item.origin:
            delivery = by_minute[minute_key(pipe, target, item.origin)]
            delivery.serials.append(item.origin.serial)
            delivery.redriven += [item.origin.serial] * item.is_redriven
    expires_ms = rt.now_ms() + settings.archive_ms + DAY_MS
    for (partition, minute), delivery in by_minute.items():
        key = Key(partition, f"{minute}{number:012d}")
        rt.table.write(stored.put(key, delivery, expires_ms=expires_ms))


def minute_key(pipe: str, target: str, origin: Origin) -> Key:
    return Key(f"delivered#{pipe}#{target}", f"{origin.time_ms // MINUTE_MS:010d}#")


def of_minute(rt: Runtime, key: Key) -> list[Delivery]:
    """Oldest first."""
    found = stored.load_all(rt.table, key.partition, Delivery, prefix=key.sort)
    return [each.value for each in found]
