"""The settings of AWS's own queues, streams, log groups and buses."""

from typing import Literal

from pydantic import Field, field_validator

from tidegate.project import addresses
from tidegate.project.addresses import Start
from tidegate.project.source_types.common import SourceBase, Texts, not_empty
from tidegate.project.values import Model

FIFO_BATCH_MAX = 10


class SqsAddress(Model):
    """An SQS queue to send to."""

    type: Literal["sqs"]
    queue: addresses.Queue
    """Its name, URL or ARN. A FIFO queue's name ends in `.fifo`."""

    @property
    def fifo(self) -> bool:
        return self.queue.endswith(".fifo")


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


class LogsSource(SourceBase):
    """A CloudWatch Logs log group."""

    type: Literal["logs"]
    log_group: addresses.LogGroup
    """Its name or ARN."""
    start: Start = "latest"
    """`latest`, or `earliest` or a time, to read its past too."""


class KinesisSource(SourceBase):
    """A Kinesis stream."""

    type: Literal["kinesis"]
    stream: addresses.Stream
    """Its name or ARN."""
    start: Start = "latest"
    """`latest`, `earliest`, or a time. It counts only until the pipe has a position."""


class EventBridgeAddress(Model):
    """An EventBridge bus to send to."""

    type: Literal["eventbridge"]
    bus: addresses.Bus = "default"
    """Its name or ARN."""
    source: addresses.OwnEventSource | None = None
    """The events' `source`. By default `tidegate.<project>`."""


class EventBridgeSource(SourceBase):
    """Events from an EventBridge bus."""

    type: Literal["eventbridge"]
    bus: addresses.Bus = "default"
    """Its name or ARN."""
    source: str = Field(min_length=1)
    """The `source` to take, such as `aws.ec2`."""
    types: Texts | None = None
    """The `detail-type` values to take. By default, all."""

    _some_types = field_validator("types")(not_empty)
