"""Kafka, under `dev`. The journal says where to resume; the group's offsets follow it."""

from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, Message

from tidegate.brokers.access import BrokerError
from tidegate.brokers.kafka import Topic, name_of
from tidegate.events.record import Record
from tidegate.pipes.journal import read_head
from tidegate.project.sources import KafkaSource
from tidegate.runtime import Runtime
from tidegate.sources import kafka
from tidegate.sources.polled import Progress
from tidegate.sources.readers.base import Reader


class KafkaReader(Reader):
    _topic: Topic

    def __init__(self, rt: Runtime, pipe: str, source: KafkaSource, bookmark: bytes) -> None:
        self._rt = rt
        self._pipe = pipe
        self._source = source
        self._partitions: set[int] = set()
        # By partition: the last offset that the journal holds, and the newest time it has seen.
        self._held: dict[int, tuple[int, int]] = {}

    def open(self) -> None:
        self._topic = Topic(self._rt, self._pipe, self._source)
        self._take_new_partitions()

    def _take_new_partitions(self) -> None:
        partitions = self._topic.partitions()
        new = [number for number in partitions if number not in self._partitions]
        if not new:
            return
        head = read_head(self._rt, self._pipe).value
        committed = self._topic.committed(partitions)
        offsets, unseen = {}, {}
        for number in new:
            low, high = self._topic.bounds(number)
            if lane := head.lanes.get(str(number)):
                # The last held record is read again: if it is another, the topic was recreated.
                offsets[number] = lane.position if low <= lane.position < high else low
                self._held[number] = (lane.position, lane.newest_ms)
            elif head.epoch:
                unseen[number] = low
            elif number in committed:
                unseen[number] = committed[number] if low <= committed[number] <= high else low
            else:
                # A partition that was added after the group began holds only new records.
                unseen[number] = self._topic.start_offset(number, low if committed else high)
        # So that `latest` stays where it first was, though nothing arrives before a restart.
        self._commit(unseen)
        self._topic.consumer.incremental_assign(self._topic.places(offsets | unseen))
        self._partitions.update(new)

    def read(self, wait_s: float) -> Record | None:
        message = self._topic.consumer.poll(wait_s)
        if message is None:
            return None
        if error := message.error():
            if error.code() == KafkaError._PARTITION_EOF:
                return None
            raise KafkaException(error)
        record = self._record(message)
        position, newest_ms = self._held.pop(message.partition() or 0, (None, 0))
        is_held = record.position == position and (record.time_ms or 0) <= newest_ms
        return None if is_held else record

    def _record(self, message: Message) -> Record:
        headers = message.headers()
        return kafka.record(
            topic=self._source.topic,
            partition=message.partition() or 0,
            offset=message.offset() or 0,
            timestamp_ms=message.timestamp()[1],
            key=message.key(),
            value=message.value(),
            headers=headers.items() if isinstance(headers, dict) else headers,
        )

    def acknowledge(self, records: Sequence[Record]) -> None:
        self._commit({int(each.lane or 0): (each.position or 0) + 1 for each in records})

    def _commit(self, offsets: dict[int, int]) -> None:
        try:
            if offsets:
                self._topic.consumer.commit(offsets=self._topic.places(offsets), asynchronous=False)
        except KafkaException as error:
            raise BrokerError(
                f"{name_of(self._source)}: the group's offsets were not stored "
                f"({error.args[0].str()}); if another consumer has this group, name a new `group`"
            ) from error

    def progress(self) -> Progress:
        """Kafka has a probe of its own, so this only looks for new partitions, and for silence."""
        self._take_new_partitions()
        return Progress()

    def close(self) -> None:
        if hasattr(self, "_topic"):
            self._topic.close()
