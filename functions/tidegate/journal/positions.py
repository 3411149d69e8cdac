"""Decides which records of a source with positions are new."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tidegate.errors import UnavailableError
from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.journal.log import Partition

_UNREAD = Partition("-1", 0)

_Cursors = dict[int, tuple[bytes, bytes]]  # by row


class OvertakenError(UnavailableError):
    """Another reader has moved a partition, so these records must be read again from there."""


class Sifted(NamedTuple):
    fresh: RecordBatch
    recreated: Record | None = None  # an old position, with a time newer than its partition's
    repeats: Collection[int] = ()  # the rows that are left out


def sift(batch: RecordBatch, held: Mapping[str, Partition]) -> Sifted:
    """Leaves out the records whose positions are held, or that come twice."""
    repeats = set()
    positions, with_cursors = batch.positions, _with_cursors(batch)
    for name, cursors in with_cursors.items():
        _require_unbroken(batch, cursors, held.get(name, _UNREAD))
    for name, rows in batch.slices.items():
        reached = last_held = held[name].position if name in held else -1
        for row in rows:
            if (position := positions[row]) is None:
                continue
            if position > reached:
                reached = position
            elif (
                position <= last_held
                and (batch.times_ms[row] or 0) > held[name].newest_ms
                and row not in with_cursors.get(name, ())
            ):
                return Sifted(batch, batch[row])
            else:
                repeats.add(row)
    return Sifted(batch.without_records(repeats), repeats=repeats)


def _with_cursors(batch: RecordBatch) -> dict[str, _Cursors]:
    """By partition."""
    found: dict[str, _Cursors] = {}
    for row, record in batch.records.items():
        if record.cursors and record.partition:
            found.setdefault(record.partition, {})[row] = record.cursors
    return found


def _require_unbroken(batch: RecordBatch, cursors: _Cursors, held: Partition) -> None:
    """A held position does not show that such a record is in. Only the cursor does."""
    left_out = [row for row in cursors if (batch.positions[row] or 0) <= held.position]
    expected = cursors[max(left_out)][1] if left_out else cursors[min(cursors)][0]
    if expected != held.cursor:
        raise OvertakenError("another poller has read on meanwhile")


def advanced(batch: RecordBatch, held: Mapping[str, Partition]) -> dict[str, Partition]:
    """The partitions that these sifted records move, as they are once the records are held."""
    moved = {}
    positions, times_ms, with_cursors = batch.positions, batch.times_ms, _with_cursors(batch)
    for name, all_rows in batch.slices.items():
        if rows := [row for row in all_rows if positions[row] is not None]:
            newest_ms = max(filter(None, map(times_ms.__getitem__, rows)), default=0)
            before, cursors = held.get(name, _UNREAD), with_cursors.get(name)
            moved[name] = Partition(
                str(positions[rows[-1]]),
                max(newest_ms, before.newest_ms),
                cursors[max(cursors)][1] if cursors else before.cursor or None,
            )
    return moved
