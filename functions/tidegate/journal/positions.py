"""Decides which records of a source with positions are new."""

from collections.abc import Mapping
from typing import NamedTuple

from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.journal.log import Partition


class Sifted(NamedTuple):
    fresh: RecordBatch
    recreated: Record | None = None  # an old position, with a time newer than its partition's


def sift(batch: RecordBatch, held: Mapping[str, Partition]) -> Sifted:
    """Leaves out the records whose positions are held, or that come twice."""
    repeats = set()
    for name, records in batch.slices.items():
        reached = last_held = held[name].position if name in held else -1
        for record in records:
            if record.position is None:
                continue
            if record.position > reached:
                reached = record.position
            elif record.position <= last_held and (record.time_ms or 0) > held[name].newest_ms:
                return Sifted(batch, record)
            else:
                repeats.add(id(record))
    return Sifted(RecordBatch.of(r for r in batch if id(r) not in repeats) if repeats else batch)


def advanced(batch: RecordBatch, held: Mapping[str, Partition]) -> dict[str, Partition]:
    """The partitions that these sifted records move, as they are once the records are held."""
    moved = {}
    for name, records in batch.slices.items():
        if times_ms := [record.time_ms or 0 for record in records if record.position is not None]:
            last = next(record for record in reversed(records) if record.position is not None)
            newest_ms = max(*times_ms, held[name].newest_ms if name in held else 0)
            moved[name] = Partition(str(last.position), newest_ms)
    return moved
