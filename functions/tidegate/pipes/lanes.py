"""Decides which records of a source with positions are new."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tidegate.events.record import Record
from tidegate.pipes.journal import Lane
from tidegate.project.sources import Source


class Sifted(NamedTuple):
    fresh: list[Record]
    duplicates: int
    recreated: Record | None  # an old position with a time newer than its lane has seen


def origin_of(source: Source) -> str:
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


def sift(records: Iterable[Record], lanes: Mapping[str, Lane]) -> Sifted:
    fresh: list[Record] = []
    duplicates = 0
    held = {name: lane.position for name, lane in lanes.items()}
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


def advanced(records: Iterable[Record], lanes: Mapping[str, Lane]) -> dict[str, Lane]:
    """The lanes that these records move, as they are once the records are held."""
    positions: dict[str, int] = {}
    newest = {name: lane.newest_ms for name, lane in lanes.items()}
    for record in records:
        name = record.lane
        if name is not None and record.position is not None:
            positions[name] = record.position
            if (record.time_ms or 0) >= newest.get(name, 0):
                newest[name] = record.time_ms or 0
    return {name: Lane(str(position), newest[name]) for name, position in positions.items()}
