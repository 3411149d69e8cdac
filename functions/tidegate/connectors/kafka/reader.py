"""Kafka, under `dev`. The journal says where to resume; the group's offsets follow it."""

from collections import defaultdict, deque
from collections.abc import Sequence

from confluent_kafka import KafkaError, Message

from tidegate.connectors.kafka import source as kafka
from tidegate.connectors.kafka.client import Topic
from tidegate.connectors.kafka.offsets import PipeOffsets
from tidegate.connectors.poller_state import Progress
from tidegate.connectors.reader import EndHistory, Reader
from tidegate.events.record import Record
from tidegate.project.source_types.brokers import KafkaSource
from tidegate.runtime.invocation import Runtime

_FETCH_MAX = 2000


class KafkaReader(Reader[KafkaSource]):
    _topic: Topic
    _offsets: PipeOffsets

    def __init__(self, rt: Runtime, pipe: str, source: KafkaSource, bookmark: bytes) -> None:
        super().__init__(rt, pipe, source, bookmark)
        self._fetched: deque[Message] = deque()
        self._next: dict[int, int] = {}  # by partition: every record before this has been read
        self._ends: dict[int, EndHistory] = defaultdict(EndHistory)

    def open(self) -> None:
        self._topic = Topic(self._rt, self._pipe, self._source)
        self._offsets = PipeOffsets(self._rt, self._pipe, self._source, self._topic)
        self._take_new_partitions()
        self._note_reached()  # so that `latest` stays where it first was

    def _take_new_partitions(self) -> None:
        new = [number for number in self._offsets.partitions() if number not in self._next]
        if not new:
            return
        starts = {}
        for number, unread in self._offsets.unread(new).items():
            self._next[number] = unread.start
            # The last held record is read again. If it is another, intake blocks the pipe, which
            # guards a topic that has no id.
            is_kept = number in self._offsets.held and unread.start > unread.first_kept
            starts[number] = unread.start - 1 if is_kept else unread.start
        self._topic.consumer.incremental_assign(self._topic.topic_partitions(starts))

    def read(self, wait_s: float) -> Record | None:
        if not self._fetched:
            self._fetch(wait_s)
        while self._fetched:
            if record := self._take(self._fetched.popleft()):
                return record
        return None

    def _fetch(self, wait_s: float) -> None:
        consumer = self._topic.consumer
        if (first := consumer.poll(wait_s)) is not None:
            fetched = [first, *consumer.consume(_FETCH_MAX, 0)]
            # The client goes on into a recreated topic, so only a check after the fetch says
            # which topic these came from.
            self._offsets.partitions()
            self._fetched += fetched

    def _take(self, message: Message) -> Record | None:
        number, offset = message.partition() or 0, message.offset() or 0
        if error := message.error():
            if error.code() != KafkaError._PARTITION_EOF:
                # If the offset is out of range, the next reader finds out why as it opens.
                raise self._topic.failure(error)
            self._next[number] = max(offset, self._next[number])  # past markers and aborted records
            return None
        record, held = self._record(message), self._offsets.held.get(number)
        self._next[number] = max(offset + 1, self._next[number])
        is_held = held and offset == held.position and (record.time_ms or 0) <= held.newest_ms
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
        following = {int(each.partition or 0): (each.position or 0) + 1 for each in records}
        self._offsets.commit_to_group(following)

    def progress(self) -> Progress:
        at_ms = self._rt.now_ms()
        self._take_new_partitions()
        ends = self._topic.end_offsets(self._next)
        self._note_reached()
        for number, end in ends.items():
            self._ends[number].note(at_ms, end)
        return Progress(
            caught_up_ms=min(self._ends[n].caught_up_ms(self._next[n]) for n in ends),
            backlog=sum(max(0, end - self._next[number]) for number, end in ends.items()),
        )

    def _note_reached(self) -> None:
        if self._offsets.note_reached(self._next):
            self._offsets.commit_to_group(self._next)

    def close(self) -> None:
        if hasattr(self, "_topic"):
            self._topic.close()
