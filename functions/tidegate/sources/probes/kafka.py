"""A Kafka topic: a partition is behind while a record lies between the journal and its end."""

from confluent_kafka import KafkaError, KafkaException

from tidegate.brokers.access import TIMEOUT_S
from tidegate.brokers.kafka import Topic
from tidegate.pipes.journal import read_head
from tidegate.project.sources import KafkaSource
from tidegate.runtime import Runtime
from tidegate.sources.probes.base import Ends, Probe


class KafkaProbe(Probe):
    def __init__(self, rt: Runtime, pipe: str, source: KafkaSource) -> None:
        self._rt = rt
        # Read before the broker is asked, so that it is never ahead of the topic's bounds.
        self._lanes = read_head(rt, pipe).value.lanes
        self._topic = Topic(rt, pipe, source)

    def fix_ends(self) -> Ends:
        at_ms = self._rt.now_ms()
        partitions = self._topic.partitions()
        return Ends(at_ms, {str(number): self._topic.bounds(number)[1] for number in partitions})

    def behind(self, ends: Ends, first: Ends) -> list[str]:
        partitions = [number for number in self._topic.partitions() if str(number) in ends.marks]
        committed = self._topic.committed(partitions)
        holds: dict[int, str] = {}
        gaps: dict[int, range] = {}
        for number in partitions:
            low, high = self._topic.bounds(number)
            lane = self._lanes.get(str(number))
            if lane and low < high <= lane.position:
                holds[number] = "has started again from a lower offset"
                continue
            offset = self._next_offset(number, committed.get(number), first)
            if gap := range(max(low, offset), min(high, ends.marks[str(number)])):
                gaps[number] = gap
        for number, offset in self._first_records(gaps).items():
            holds[number] = f"has a backlog, from offset {offset} to {gaps[number][-1]}"
        return [f"partition {n} of topic {self._topic.name} {holds[n]}" for n in sorted(holds)]

    def _next_offset(self, number: int, committed: int | None, first: Ends) -> int:
        """The first offset that may still reach intake."""
        if lane := self._lanes.get(str(number)):
            # A mapping goes by the group's offset, and the poller by the journal.
            skipped_to = None if self._rt.is_local else committed
            return max(lane.position + 1, skipped_to or 0)
        if committed is not None:
            return committed
        return self._topic.start_offset(number, latest=first.marks.get(str(number), 0))

    def _first_records(self, gaps: dict[int, range]) -> dict[int, int]:
        """The first record in each gap that has one. Compaction and transactions leave none."""
        consumer = self._topic.consumer
        found = {number: gap.start for number, gap in gaps.items()}
        unseen = set(gaps)
        consumer.assign(self._topic.places(found))
        # A partition is paused by its first answer, so there are about as many as partitions.
        while unseen and (message := consumer.poll(TIMEOUT_S)) is not None:
            number, offset, error = message.partition(), message.offset(), message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if number is None or number not in unseen:
                continue
            unseen.remove(number)
            consumer.pause(self._topic.places({number: 0}))
            if error or offset is None or offset >= gaps[number].stop:
                del found[number]
            else:
                found[number] = offset
        return found

    def close(self) -> None:
        self._topic.close()
