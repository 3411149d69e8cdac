"""A Kafka topic: a partition is behind while a record lies between the journal and its end.

Only committed records count, so it clears whether or not Lambda's mapping reads aborted ones.
"""

from confluent_kafka import KafkaError

from tidegate.connectors.access import TIMEOUT_S
from tidegate.connectors.kafka.client import Topic
from tidegate.connectors.kafka.offsets import PipeOffsets
from tidegate.connectors.probe import EndOffsets, Probe
from tidegate.project.source_types.brokers import KafkaSource
from tidegate.runtime.invocation import Runtime


class KafkaProbe(Probe[KafkaSource]):
    def __init__(self, rt: Runtime, pipe: str, source: KafkaSource) -> None:
        super().__init__(rt, pipe, source)
        self._topic = Topic(rt, pipe, source)
        self._offsets = PipeOffsets(rt, pipe, source, self._topic)

    def end_offsets(self) -> EndOffsets:
        at_ms = self._rt.now_ms()
        ends = self._topic.end_offsets(self._offsets.partitions())
        return EndOffsets(at_ms, {str(number): end for number, end in ends.items()})

    def behind(self, ends: EndOffsets, first: EndOffsets) -> list[str]:
        latest = {int(name): offset for name, offset in first.marks.items()}
        unread = self._offsets.unread(self._offsets.partitions(), latest)
        reached = {number: each.start for number, each in unread.items()}
        stops = {n: min(each.end, ends.marks.get(str(n), 0)) for n, each in unread.items()}
        skipped, at_end = self._skip_gaps({n: at for n, at in reached.items() if at < stops[n]})
        reached |= skipped
        if not self._rt.is_local:
            self._offsets.note_reached(reached)
        lags = []
        for number, offset in reached.items():
            if offset < stops[number]:
                lag = f"a backlog, from offset {offset} to {stops[number] - 1}"
                if number in at_end:
                    lag = f"an open transaction, from offset {offset}"
                lags.append(f"partition {number} of topic {self._topic.name} has {lag}")
        return lags

    def _skip_gaps(self, starts: dict[int, int]) -> tuple[dict[int, int], set[int]]:
        """Each partition's next record, past what compaction and transactions left empty.

        Also those that have none to give: they are at their end, or at an open transaction.
        """
        consumer = self._topic.consumer
        found: dict[int, int] = {}
        at_end = set()
        consumer.assign(self._topic.topic_partitions(starts))
        # A partition is paused by its first answer, so there are about as many as partitions.
        while len(found) < len(starts) and (message := consumer.poll(TIMEOUT_S)) is not None:
            number, error = message.partition() or 0, message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise self._topic.failure(error)
            if number not in found:
                found[number] = message.offset() or 0
                consumer.pause(self._topic.topic_partitions({number: 0}))
                if error:
                    at_end.add(number)
        return found, at_end

    def close(self) -> None:
        self._topic.close()
