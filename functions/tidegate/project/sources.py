"""A pipe's `source`, and the destinations that are addressed as sources are."""

from typing import Annotated, Literal

from pydantic import Field

from tidegate.project.values import Duration, Model, Secret, Vpc
from tidegate.times import SECOND_MS

Method = Literal["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH"]
Decode = Literal["auto", "json", "text", "binary"]
# `latest`, `earliest` or a time.
Start = str


class SourceBatch(Model):
    count: int = Field(1000, ge=1, le=10_000)
    interval_ms: Duration = Field(SECOND_MS, alias="interval", le=15 * SECOND_MS)


class SourceBase(Model):
    decode: Decode = "auto"
    batch: SourceBatch = Field(default_factory=SourceBatch)


class Auth(Secret):
    """A secret that holds `{"username": ..., "password": ...}`, as Lambda's mappings want it."""


class KafkaAuth(Auth):
    mechanism: Literal["plain", "scram-sha-256", "scram-sha-512"] = "scram-sha-512"


class Allow(Model):
    cidrs: list[str] | None = None
    domains: list[str] | None = None


class Signature(Model):
    scheme: Literal["github", "stripe", "standard-webhooks", "hmac-sha256"]
    secret: Secret
    header: str = "X-Signature"


class HttpSource(SourceBase):
    type: Literal["http"]
    methods: list[Method] = ["POST"]
    protocols: list[Literal["https", "http"]] = ["https", "http"]
    allow: Allow | None = None
    signature: Signature | None = None


class SqsAddress(Model):
    type: Literal["sqs"]
    queue: str


class SqsSource(SourceBase):
    type: Literal["sqs"]
    queue: str | None = None
    base64: bool = False


class KafkaAddress(Model):
    type: Literal["kafka"]
    brokers: list[str] | None = None
    cluster: str | None = None
    topic: str
    auth: KafkaAuth | None = None
    vpc: Vpc | None = None


class KafkaSource(KafkaAddress, SourceBase):
    group: str | None = None
    start: Start = "latest"
    concurrency: int | None = None


class RabbitMqSource(SourceBase):
    type: Literal["rabbitmq"]
    broker: str | None = None
    url: str | None = None
    vhost: str = "/"
    queue: str
    auth: Auth | None = None


class RocketMqAddress(Model):
    type: Literal["rocketmq"]
    endpoint: str
    topic: str
    tag: str | None = None
    auth: Auth | None = None


class RocketMqSource(RocketMqAddress, SourceBase):
    group: str | None = None
    start: Start = "latest"


class MqttSource(SourceBase):
    type: Literal["mqtt"]
    topic: str
    url: str | None = None
    auth: Auth | None = None


class LogsSource(SourceBase):
    type: Literal["logs"]
    log_group: str
    start: Start = "latest"


class KinesisSource(SourceBase):
    type: Literal["kinesis"]
    stream: str
    start: Start = "latest"


class MySql(Model):
    url: str
    auth: Auth | None = None


class CdcSource(SourceBase):
    type: Literal["cdc"]
    dms: str | None = None
    dynamodb: str | None = None
    mysql: MySql | None = None
    tables: list[str] | None = None
    start: Start = "latest"


class EventBridgeAddress(Model):
    type: Literal["eventbridge"]
    bus: str = "default"
    source: str | None = None


class EventBridgeSource(SourceBase):
    type: Literal["eventbridge"]
    bus: str = "default"
    source: str
    types: list[str] | None = None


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
