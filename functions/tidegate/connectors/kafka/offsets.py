"""A pipe's offsets in its Kafka topic, and whether the topic was recreated or cut under it.

The offsets that count are committed to the journal, by `intake.commit`. The group's follow them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.connectors.kafka.client import Topic
from tidegate.journal.log import read_head
from tidegate.journal.stops import PipeStoppedError, block
from tidegate.project.source_types.brokers import KafkaSource
from tidegate.project.sources import start_time_ms
from tidegate.runtime.alerts import alert
from tidegate.runtime.invocation import Runtime

_LOSSES_SHOWN_MAX = 10


class Unread(NamedTuple):
    first_kept: int
    start: int  # the first offset that may still reach intake
    end: int


class _Seen(msgspec.Struct, frozen=True):
    """What the journal cannot tell. The poller writes it under `dev`, and the probe on a stack."""

    scope: str = ""
    epoch: int = 0
    topic_id: str = ""
    group_and_start: tuple[str, str] = ("", "")
    # By partition: no unread record lies before this. Unlike the journal's, it passes markers.
    offsets: dict[int, int] = {}


class PipeOffsets:
    def __init__(self, rt: Runtime, pipe: str, source: KafkaSource, topic: Topic) -> None:
        self._rt, self._pipe, self._source, self._topic = rt, pipe, source, topic
        self._losses: dict[int, range] = {}
        # Read before the broker is asked, so that it is never ahead of the topic's end offsets.
        head, scope = read_head(rt, pipe).value, source.position_scope
        # Intake blocks a pipe that holds another topic's offsets. Those of `send` are left out.
        partitions = head.partitions if head.origin == scope else {}
        self.held = {int(name): each for name, each in partitions.items() if name.isdecimal()}
        self._key = Key("topics", pipe)
        self._stored = before = stored.load_or(rt.table, self._key, _Seen()).value
        self._seen = _Seen(scope, head.epoch, "", (topic.group, source.start))
        if (before.scope, before.epoch) == (scope, head.epoch):
            is_same = before.group_and_start == self._seen.group_and_start
            offsets = before.offsets if is_same else {}
            self._seen = replace(self._seen, topic_id=before.topic_id, offsets=offsets)

    def partitions(self) -> list[int]:
        """Blocks the pipe if the topic is not the one whose offsets it holds."""
        found, known_id = self._topic.describe(), self._seen.topic_id
        if known_id and found.id:
            if found.id != known_id:
                raise self._block(f"was recreated: its id was {known_id}, and is now {found.id}")
        elif gone := set(self.held) - set(found.partitions):
            raise self._block(f"looks recreated: it no longer has partition {min(gone)}")
        self._seen = replace(self._seen, topic_id=known_id or found.id)
        return found.partitions

    def unread(
        self, partitions: list[int], latest: Mapping[int, int] | None = None
    ) -> dict[int, Unread]:
        """`latest` is where `start: latest` began, if that was earlier than now."""
        committed = self._topic.committed(partitions)
        firsts, ends = self._topic.first_offsets(partitions), self._topic.end_offsets(partitions)
        if self._rt.is_local:
            # The poller goes by the journal, and in a new epoch the group's are the old topic's.
            committed = {
                number: offset
                for number, offset in committed.items()
                if number not in self.held and offset <= ends[number] and not self._seen.epoch
            }
        if self._seen.offsets:
            # A partition that was added since holds only new records.
            starts = {number: self._seen.offsets.get(number, 0) for number in partitions}
        else:
            starts = self._first_starts(firsts, ends, latest)
        found = {}
        for number in partitions:
            first, start = firsts[number], committed.get(number, starts[number])
            if partition := self.held.get(number):
                if partition.position >= ends[number]:
                    raise self._block(
                        f"looks recreated: partition {number} ends at offset {ends[number]}, "
                        f"yet offset {partition.position} has been read"
                    )
                start = max(partition.position + 1, committed.get(number, 0))
            if lost := range(max(start, self._seen.offsets.get(number, 0)), first):
                self._losses[number] = lost
            found[number] = Unread(first, min(max(first, start), ends[number]), ends[number])
        return found

    def _first_starts(
        self, firsts: dict[int, int], ends: dict[int, int], latest: Mapping[int, int] | None
    ) -> dict[int, int]:
        """Where partitions with no other position begin."""
        before, seen, start = self._stored, self._seen, self._source.start
        is_recreated = before.scope == seen.scope and before.topic_id != seen.topic_id
        if start == "earliest" or (seen.epoch and (self._rt.is_local or is_recreated)):
            return firsts
        if (time_ms := start_time_ms(start, self._rt.project.zone())) is not None:
            return ends | self._topic.offsets_at(ends, time_ms)
        if latest is None:
            return self._topic.stable_offsets(ends)
        return {number: latest.get(number, first) for number, first in firsts.items()}

    def commit_to_group(self, offsets: Mapping[int, int]) -> None:
        """Commits the next offset of each partition. On a stack, Lambda's mapping does this."""
        self._topic.set_group_offsets(offsets)

    def note_reached(self, reached: Mapping[int, int]) -> bool:
        """No unread record lies before these offsets. Returns whether anything was new."""
        if self._losses:
            self._report_losses()
        offsets = self._seen.offsets
        moved = {n: max(offset, offsets.get(n, 0)) for n, offset in reached.items()}
        self._seen = replace(self._seen, offsets=offsets | moved)
        if self._seen == self._stored:
            return False
        # A crash just before this reports the same loss again.
        self._rt.table.write(stored.put(self._key, self._seen))
        self._stored = self._seen
        return True

    def _report_losses(self) -> None:
        """The pipe goes on: while it waited for a person, retention would delete more."""
        ranges = [
            f"offsets {lost[0]} to {lost[-1]} of partition {number}"
            for number, lost in sorted(self._losses.items())
        ]
        if len(ranges) > _LOSSES_SHOWN_MAX:
            ranges[_LOSSES_SHOWN_MAX:] = [f"those of {len(ranges) - _LOSSES_SHOWN_MAX} more"]
        message = (
            f"topic {self._topic.name} deleted {', '.join(ranges)} before they were read, so "
            "their records are lost; the pipe goes on with what is left. Raise the topic's "
            "retention, and have the records produced again"
        )
        alert(self._rt, "records_lost", f"Pipe {self._pipe} has lost records", message)
        self._losses = {}

    def _block(self, cause: str) -> PipeStoppedError:
        return block(self._rt, self._pipe, self._seen.epoch, f"topic {self._topic.name} {cause}")
