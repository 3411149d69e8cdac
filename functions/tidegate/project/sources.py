"""A pipe's `source`, and the destinations that are addressed as sources are."""

import hashlib
import json
from datetime import tzinfo
from typing import Annotated

from pydantic import Field

from tidegate.project.source_types import aws, brokers, cdc, http
from tidegate.times import parse_time

Source = Annotated[
    http.HttpSource
    | aws.SqsSource
    | brokers.KafkaSource
    | brokers.RabbitMqSource
    | brokers.RocketMqSource
    | brokers.MqttSource
    | aws.LogsSource
    | aws.KinesisSource
    | cdc.CdcSource
    | aws.EventBridgeSource,
    Field(discriminator="type"),
]

Address = Annotated[
    aws.SqsAddress | brokers.KafkaAddress | brokers.RocketMqAddress | aws.EventBridgeAddress,
    Field(discriminator="type"),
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
