"""Decides which records of a source with positions are new."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tidegate.events.batches import Stretches
from tidegate.events.record import Record
from tidegate.pipes.journal import Lane
from tidegate.project.sources import Source


class Sifted(NamedTuple):
    fresh: Sequence[Record]
    duplicates: int
    recreated: Record | None  # an old position with a time newer than its lane has seen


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
        return sorted(records.by_lane)
    return sorted({record.lane for record in records if record.lane is not None})


def sift(records: Sequence[Record], lanes: Mapping[str, Lane]) -> Sifted:
    held = {name: lane.position for name, lane in lanes.items()}
    if isinstance(records, Stretches) and all(
        stretch.positions[0] > held.get(name, -1) for name, stretch in records.by_lane.items()
    ):
        return Sifted(records, 0, None)
    fresh: list[Record] = []
    duplicates = 0
    reached = dict(held)
    for record in records:
        name, position = record.lane, record.position
        if name is None or position is None:
            fresh.append(record)
        elif position > reached.get(name, -1):
            reached[name] = position
            fresh.append(record)
        elif position <= held.get(name, -1) and (record.time_ms or 0) > lanes[name].newest_ms:
            return Sifted([], 0, record)
        else:
            duplicates += 1
    return Sifted(fresh, duplicates, None)


def advanced(records: Sequence[Record], lanes: Mapping[str, Lane]) -> dict[str, Lane]:
    """The lanes that these records move, as they are once the records are held."""
    newest = {name: lane.newest_ms for name, lane in lanes.items()}
    if isinstance(records, Stretches):
        return {
            name: Lane(str(stretch.positions[-1]), max(stretch.newest_ms, newest.get(name, 0)))
            for name, stretch in records.by_lane.items()
        }
    positions: dict[str, int] = {}
    for record in records:
        name = record.lane
        if name is not None and record.position is not None:
            positions[name] = record.position
            if (record.time_ms or 0) >= newest.get(name, 0):
                newest[name] = record.time_ms or 0
    return {name: Lane(str(position), newest[name]) for name, position in positions.items()}
