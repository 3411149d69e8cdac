"""A pipe's `source`, and the destinations that are addressed as sources are."""

import hashlib
import json
from datetime import tzinfo
from typing import Annotated

from pydantic import Field

from tidegate.project.source_types.aws import (
    EventBridgeAddress,
    EventBridgeSource,
    KinesisSource,
    LogsSource,
    SqsAddress,
    SqsSource,
)
from tidegate.project.source_types.brokers import (
    KafkaAddress,
    KafkaSource,
    MqttSource,
    RabbitMqSource,
    RocketMqAddress,
    RocketMqSource,
)
from tidegate.project.source_types.cdc import CdcSource
from tidegate.project.source_types.common import Auth, Decode
from tidegate.project.source_types.http import Allow, HttpSource, Method, Signature
from tidegate.times import parse_time

__all__ = [
    "Address",
    "Allow",
    "Auth",
    "CdcSource",
    "Decode",
    "EventBridgeAddress",
    "EventBridgeSource",
    "HttpSource",
    "KafkaAddress",
    "KafkaSource",
    "KinesisSource",
    "LogsSource",
    "Method",
    "MqttSource",
    "RabbitMqSource",
    "RocketMqAddress",
    "RocketMqSource",
    "Signature",
    "Source",
    "SqsAddress",
    "SqsSource",
    "group_of",
    "origin_of",
    "start_time_ms",
]

Source = Annotated[
    HttpSource
    | SqsSource
    | KafkaSource
    | RabbitMqSource
    | RocketMqSource
    | MqttSource
    | LogsSource
    | KinesisSource
    | CdcSource
    | EventBridgeSource,
    Field(discriminator="type"),
]

Address = Annotated[
    SqsAddress | KafkaAddress | RocketMqAddress | EventBridgeAddress, Field(discriminator="type")
]


def group_of(project_name: str, stack: str, pipe_name: str, source: Source) -> str:
    """The name that a broker knows this pipe by: its group, session or subscription."""
    return getattr(source, "group", None) or f"tidegate-{project_name}-{stack}-{pipe_name}"


def start_time_ms(start: str, zone: tzinfo) -> int | None:
    """The time in a source's `start`. None for `latest` and `earliest`."""
    return None if start in ("latest", "earliest") else parse_time(start, zone)


def origin_of(source: Source) -> str:
    """A digest of where a source reads. What is known of one origin says nothing of another."""
    return hashlib.sha256(json.dumps(source.origin(), sort_keys=True).encode()).hexdigest()[:20]
