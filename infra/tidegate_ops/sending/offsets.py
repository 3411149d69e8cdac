"""Takes in records whose offsets `send` or `invoke` chose, where a broker would have.

Intake drops whatever comes at an offset that it holds. No broker puts two payloads at one offset,
but a person can, so a checksum of each is kept, and what would be lost is refused.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tidegate.backends.ports import Expect
from tidegate.events.record import Record
from tidegate.pipes import journal, lanes, shards
from tidegate.pipes.intake import Claim, take_in
from tidegate.pipes.journal import Head, Lane
from tidegate.project.sources import placeholder_of
from tidegate.runtime import Runtime
from tidegate.sources.polled import is_polled, read_poller
from tidegate_ops.sending.memory import Notes, Slot

# Before the name of a lane, and the id of a record, that is kept apart from the real source's.
_APART = "send-"


class Taken(NamedTuple):
    retry: list[Record]
    refused: list[Record]  # at offsets that hold other payloads
    unverified: list[Record]  # dropped as redeliveries, though it is not known what is there


class Offsets:
    """One look at a pipe's offsets. `take` raises `ClaimLostError` if they have moved since."""

    def __init__(self, rt: Runtime, pipe: str, *, is_lambda_event: bool) -> None:
        """A Lambda event has timestamps of its own, and on a stack stands for the real source."""
        self._rt = rt
        self._pipe = pipe
        self._is_lambda_event = is_lambda_event
        self._head = journal.read_head(rt, pipe).value
        self._held: dict[str, Lane | None] = {}
        source = rt.project.pipe(pipe).source
        if rt.is_local:
            is_read = is_polled(rt, source) and read_poller(rt, pipe).version != Expect.ABSENT
            self._is_apart = is_read or any(name.startswith(_APART) for name in self._head.lanes)
        else:
            self._is_apart = not is_lambda_event and not placeholder_of(source)

    def next_offset(self, lane: str) -> int:
        held = self._lane(lane)
        return held.position + 1 if held else 0

    def take(self, records: Sequence[Record], checksums: Sequence[int]) -> Taken:
        slots = [
            Slot(record, record.lane, record.position, checksum)
            for record, checksum in zip(records, checksums, strict=True)
            if record.lane is not None and record.position is not None
        ]
        notes = Notes(self._rt, self._pipe, [(slot.lane, slot.offset) for slot in slots])
        fresh: dict[tuple[str, int], Slot] = {}
        reached: dict[str, int] = {}
        refused: list[Record] = []
        unverified: list[Record] = []
        for slot in slots:
            record, lane, offset, checksum = slot
            held = self._lane(lane)
            if held and offset <= held.position:
                noted = notes.at(lane, offset)
                is_same = noted is not None and noted.checksum == checksum
                if self._is_apart or (is_same and not self._is_lambda_event):
                    record.time_ms = None  # so that it cannot look newer than its lane
                # Intake drops a redelivery, and blocks the pipe at what looks like a new topic.
                if not is_same and (record.time_ms or 0) <= held.newest_ms:
                    is_unknown = noted is None and self._is_lambda_event
                    (unverified if is_unknown else refused).append(record)
            elif offset > reached.get(lane, -1):
                fresh[lane, offset], reached[lane] = slot, offset
            elif (lane, offset) not in fresh or fresh[lane, offset].checksum != checksum:
                refused.append(record)
        left_out = set(map(id, refused))
        kept = [self._placed(record) for record in records if id(record) not in left_out]
        claim = Claim(self._claimed(kept), partial(notes.adding, list(fresh.values())))
        return Taken(take_in(self._rt, self._pipe, kept, claim=claim), refused, unverified)

    def _lane(self, source_lane: str) -> Lane | None:
        name = _APART + source_lane if self._is_apart else source_lane
        if name not in self._held:
            self._held[name] = shards.held_lanes(self._rt, self._pipe, self._head, [name]).get(name)
        return self._held[name]

    def _placed(self, record: Record) -> Record:
        if self._is_apart and record.lane is not None:
            record.id, record.lane = _APART + record.id, _APART + record.lane
        return record

    def _claimed(self, records: Sequence[Record]) -> dict[str, Lane]:
        return {name: lane for name in lanes.touched(records) if (lane := self._held.get(name))}


def leave_to_brokers(rt: Runtime) -> None:
    """Before `dev` polls. A reader resumes from its lanes, so it would skip what `send` claimed."""
    for name, pipe in rt.project.pipes.items():
        if rt.live and is_polled(rt, pipe.source):
            journal.amend_head(rt, name, partial(_set_apart, rt, name))


def _set_apart(rt: Runtime, pipe: str, head: Head) -> None:
    for name, lane in list(head.lanes.items()):
        noted = Notes(rt, pipe, [(name, lane.position)]).at(name, lane.position)
        if noted and noted.time_ms == lane.newest_ms and _APART + name not in head.lanes:
            head.lanes[_APART + name] = head.lanes.pop(name)
