"""The settings of AWS's own queues, streams, log groups and buses."""

import re
from typing import Literal

from pydantic import Field

from tidegate.project import addresses
from tidegate.project.addresses import Start
from tidegate.project.source_types.common import Claim, Peer, Selection, SourceBase

# A queue's ARN, then its URL: the region, the account and the name.
_QUEUE_ADDRESS = re.compile(
    r"arn:[^:]+:sqs:([^:]+):(\d+):(.+)|https?://(?:sqs\.)?([^./]+)[^/]*/(\d+)/([^/]+)/?"
)


class SqsAddress(Peer):
    """An SQS queue to send to."""

    type: Literal["sqs"]
    queue: addresses.Queue
    """Its name, URL or ARN. A FIFO queue's name ends in `.fifo`."""

    @property
    def fifo(self) -> bool:
        return self.queue.endswith(".fifo")

    @property
    def name(self) -> str:
        return self.queue


class SqsSource(SourceBase):
    """An SQS queue, standard or FIFO."""

    type: Literal["sqs"]
    queue: addresses.Queue | None = None
    """Its name, URL or ARN. Without it, the stack makes a queue."""
    base64: bool = False
    """Whether each body is base64."""

    @property
    def fifo(self) -> bool:
        return self.queue is not None and self.queue.endswith(".fifo")

    @property
    def own_queue(self) -> Literal["source-queue"] | None:
        return None if self.queue else "source-queue"

    @property
    def claim(self) -> Claim | None:
        if address := _QUEUE_ADDRESS.fullmatch(self.queue or ""):
            *home, queue = filter(None, address.groups())
            return Claim("queue", queue, home)
        return Claim("queue", self.queue) if self.queue else None


class LogsSource(SourceBase):
    """A CloudWatch Logs log group."""

    type: Literal["logs"]
    log_group: addresses.LogGroup
    """Its name or ARN."""
    start: Start = "latest"
    """`latest`, or `earliest` or a time, to read its past too."""

    @property
    def own_queue(self) -> Literal["failure-queue"]:
        return "failure-queue"


class KinesisSource(SourceBase):
    """A Kinesis stream."""

    type: Literal["kinesis"]
    stream: addresses.Stream
    """Its name or ARN."""
    start: Start = "latest"
    """`latest`, `earliest`, or a time. It counts only until the pipe has a position."""

    @property
    def position_scope(self) -> str:
        return self.stream.rpartition("/")[2]

    @property
    def has_shards(self) -> bool:
        return True


class EventBridgeAddress(Peer):
    """An EventBridge bus to send to."""

    type: Literal["eventbridge"]
    bus: addresses.Bus = "default"
    """Its name or ARN."""
    source: addresses.OwnEventSource | None = None
    """The events' `source`. By default `tidegate.<project>`."""

    @property
    def name(self) -> str:
        return self.bus


class EventBridgeSource(SourceBase):
    """Events from an EventBridge bus."""

    type: Literal["eventbridge"]
    bus: addresses.Bus = "default"
    """Its name or ARN."""
    source: str = Field(min_length=1)
    """The `source` to take, such as `aws.ec2`."""
    types: Selection = None
    """The `detail-type` values to take. By default, all."""

    @property
    def own_queue(self) -> Literal["failure-queue"]:
        return "failure-queue"
