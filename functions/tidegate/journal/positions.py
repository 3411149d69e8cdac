"""Decides which records of a source with positions are new."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tidegate.events.batches import Stretches
from tidegate.events.record import Record
from tidegate.journal.log import Partition
from tidegate.project.sources import Source


class Sifted(NamedTuple):
    fresh: Sequence[Record]
    duplicates: int
    recreated: Record | None  # an old position with a time newer than its partition has seen


def position_scope(source: Source) -> str:
    """What the source's positions count within. A broker's address may change; this may not."""
    if source.type == "kafka":
        return f"{source.cluster}/{source.topic}" if source.cluster else source.topic
    if source.type == "kinesis":
        return source.stream.rpartition("/")[2]
    if source.type == "cdc" and source.mysql:
        url = source.mysql.url
        return url if isinstance(url, str) else url.secret
    if source.type == "cdc":
        return (source.dms or "").rpartition("/")[2]
    return ""


def touched(records: Sequence[Record]) -> list[str]:
    if isinstance(records, Stretches):
        return sorted(records.by_partition)
    return sorted({record.partition for record in records if record.partition is not None})


def sift(records: Sequence[Record], partitions: Mapping[str, Partition]) -> Sifted:
    held = {name: partition.position for name, partition in partitions.items()}
    if isinstance(records, Stretches) and all(
        stretch.positions[0] > held.get(name, -1) for name, stretch in records.by_partition.items()
    ):
        return Sifted(records, 0, None)
    fresh: list[Record] = []
    duplicates = 0
    reached = dict(held)
    for record in records:
        name, position = record.partition, record.position
        if name is None or position is None:
            fresh.append(record)
        elif position > reached.get(name, -1):
            reached[name] = position
            fresh.append(record)
        elif position <= held.get(name, -1) and (record.time_ms or 0) > partitions[name].newest_ms:
            return Sifted([], 0, record)
        else:
            duplicates += 1
    return Sifted(fresh, duplicates, None)


def advanced(
    records: Sequence[Record], partitions: Mapping[str, Partition]
) -> dict[str, Partition]:
    """The partitions that these records move, as they are once the records are held."""
    newest = {name: partition.newest_ms for name, partition in partitions.items()}
    if isinstance(records, Stretches):
        return {
            name: Partition(str(stretch.positions[-1]), max(stretch.newest_ms, newest.get(name, 0)))
            for name, stretch in records.by_partition.items()
        }
    positions: dict[str, int] = {}
    for record in records:
        name = record.partition
        if name is not None and record.position is not None:
            positions[name] = record.position
            if (record.time_ms or 0) >= newest.get(name, 0):
                newest[name] = record.time_ms or 0
    return {name: Partition(str(position), newest[name]) for name, position in positions.items()}
