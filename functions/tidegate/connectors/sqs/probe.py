"""An SQS queue. It has no positions, but a message leaves it only once intake has committed it.

So the messages of one time are committed when the queue is later empty, or, if it is never
empty, when its oldest message is younger than that time.
"""

from tidegate.connectors.mappings import QUEUE_AGE, newest_point
from tidegate.connectors.probe import EndOffsets, Probe
from tidegate.connectors.sqs.client import queue_url
from tidegate.project.addresses import queue_name
from tidegate.project.source_types.aws import SqsSource
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS, SECOND_MS, iso, to_ms

# SQS's counts may leave out what was sent in the last minute.
_COUNTS_LAG_MS = MINUTE_MS
_AGES_LOOK_BACK_MS = 15 * MINUTE_MS
_COUNTS = [
    "ApproximateNumberOfMessages",
    "ApproximateNumberOfMessagesNotVisible",
    "ApproximateNumberOfMessagesDelayed",
]


class SqsProbe(Probe[SqsSource]):
    def __init__(self, rt: Runtime, pipe: str, source: SqsSource) -> None:
        super().__init__(rt, pipe, source)
        self._queue = source.queue or rt.services.queue_url(pipe)

    def behind(self, ends: EndOffsets, first: EndOffsets) -> list[str]:
        name = queue_name(self._queue)
        if self._rt.now_ms() < ends.at_ms + _COUNTS_LAG_MS:
            return [f"queue {name} takes a minute to count what it held at {iso(ends.at_ms)}"]
        held = self._count()
        if held == 0 or self._oldest_sent_ms() >= ends.at_ms:
            return []
        return [f"queue {name} holds {held:,} messages, some perhaps from before {iso(ends.at_ms)}"]

    def _count(self) -> int:
        sqs = self._rt.services.client("sqs")
        url = queue_url(sqs, self._queue)
        counts = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=_COUNTS)["Attributes"]
        return sum(int(counts[name]) for name in _COUNTS)

    def _oldest_sent_ms(self) -> int:
        """No message in the queue was sent before this. 0 if nothing is known."""
        cloudwatch, queue = self._rt.services.client("cloudwatch"), queue_name(self._queue)
        age = QUEUE_AGE._replace(dimensions={"QueueName": queue})
        if not (newest := newest_point(cloudwatch, age, self._rt.now_ms(), _AGES_LOOK_BACK_MS)):
            return 0
        # Its time is the start of its minute, which errs on the side of waiting.
        return to_ms(newest["Timestamp"]) - round(float(newest["Maximum"]) * SECOND_MS)
