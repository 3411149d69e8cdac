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
    positions = batch.positions
    for name, rows in batch.slices.items():
        reached = last_held = held[name].position if name in held else -1
        for row in rows:
            if (position := positions[row]) is None:
                continue
            if position > reached:
                reached = position
            elif position <= last_held and (batch.times_ms[row] or 0) > held[name].newest_ms:
                return Sifted(batch, batch[row])
            else:
                repeats.add(row)
    return Sifted(batch.without_records(repeats))


def advanced(batch: RecordBatch, held: Mapping[str, Partition]) -> dict[str, Partition]:
    """The partitions that these sifted records move, as they are once the records are held."""
    moved = {}
    positions, times_ms = batch.positions, batch.times_ms
    for name, all_rows in batch.slices.items():
        if rows := [row for row in all_rows if positions[row] is not None]:
            newest_ms = max(filter(None, map(times_ms.__getitem__, rows)), default=0)
            before_ms = held[name].newest_ms if name in held else 0
            moved[name] = Partition(str(positions[rows[-1]]), max(newest_ms, before_ms))
    return moved
