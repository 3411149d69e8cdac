"""A pipe's `source`, and the destinations that are addressed as sources are."""

import hashlib
import json
import re
from datetime import tzinfo
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tidegate.project import addresses
from tidegate.project.addresses import Start, as_list
from tidegate.project.values import Duration, Model, Secret, Vpc
from tidegate.times import SECOND_MS, parse_time

CONCURRENCY_MAX = 2000
FIFO_BATCH_MAX = 10

_HOW_IT_READS = {"auth", "base64", "batch", "concurrency", "decode", "tables", "tag", "vpc"}


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower().replace("_", "-") if isinstance(value, str) else value


Method = Annotated[
    Literal["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH"], BeforeValidator(_upper)
]
Scheme = Annotated[Literal["https", "http"], BeforeValidator(_lower)]
Mechanism = Annotated[Literal["plain", "scram-sha-256", "scram-sha-512"], BeforeValidator(_lower)]
Decode = Literal["auto", "json", "text", "binary"]
Texts = Annotated[list[str], BeforeValidator(as_list)]


def _exactly_one(model: Model, advice: str, *keys: str) -> None:
    given = [key for key in keys if getattr(model, key) is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} do not go together; keep one of them")
    if not given:
        raise ValueError(f"there is no {' or '.join(keys)}; add {advice}")


def _not_empty(names: list[str] | None) -> list[str] | None:
    if names is not None and not (names and all(names)):
        raise ValueError("an empty list or name would match nothing; leave it out to take all")
    return names


class SourceBatch(Model):
    """How much one invocation reads. The first limit that is reached closes the batch."""

    count: int = Field(1000, ge=1, le=10_000)
    """At most this many records. Lambda reads at most 10 from a FIFO queue."""
    interval_ms: Duration = Field(SECOND_MS, alias="interval", le=15 * SECOND_MS)
    """How long to wait for more, after the first record."""


class SourceBase(Model):
    decode: Decode = "auto"
    """How a payload is read. `auto` is JSON where it parses, else text; `binary` gives base64."""
    batch: SourceBatch = Field(default_factory=SourceBatch)
    """How much one invocation reads."""


class Auth(Secret):
    """A secret that holds `{"username": ..., "password": ...}`, as Lambda's mappings want it.

    With `username`, the secret is the password alone, which only a poller or a forward can use.
    """

    username: str | None = None
    """With this, the secret is the password alone. Lambda's mappings cannot use that form."""

    @model_validator(mode="before")
    @classmethod
    def _take_password(cls, value: Any) -> Any:
        if isinstance(value, Auth) or (isinstance(value, dict) and "password" not in value):
            return value
        password = value["password"] if isinstance(value, dict) else None
        if not isinstance(password, dict):
            raise ValueError(
                "a login is never written in the project file; write auth: {secret: NAME}, "
                "or auth: {username: USER, password: {secret: NAME}}"
            )
        if "username" not in value or "secret" in value:
            raise ValueError("password goes with username alone; write auth: {secret: NAME}")
        return {key: each for key, each in value.items() if key != "password"} | password


class KafkaAuth(Auth):
    """A SASL login, sent over TLS."""

    mechanism: Mechanism = "scram-sha-512"
    """The SASL mechanism."""


class Allow(Model):
    """Who may call a webhook. With both lists, both must hold."""

    cidrs: Texts | None = None
    """Addresses or blocks, IPv4 or IPv6."""
    domains: Texts | None = None
    """Hosts of `Origin`, else `Referer`. This is a filter, not authentication."""


class Signature(Model):
    """How a webhook's signature is checked."""

    scheme: Literal["github", "stripe", "standard-webhooks", "hmac-sha256"]
    """The sender's way of signing."""
    secret: Secret
    """The signing key."""
    header: str = "X-Signature"
    """For `hmac-sha256`: the header that holds the signature, in hex."""

    @field_validator("secret", mode="before")
    @classmethod
    def _take_bare_name(cls, value: Any) -> Any:
        """`{scheme: github, secret: HOOK_KEY}` names a secret too, if it is spelt as a name."""
        is_name = isinstance(value, str) and re.fullmatch(r"[A-Z]+[0-9]*(_[A-Z0-9]+)*", value)
        return {"secret": value} if is_name else value


class HttpSource(SourceBase):
    """A webhook, at `/hooks/<pipe>`."""

    type: Literal["http"]
    methods: Annotated[list[Method], BeforeValidator(as_list)] = ["POST"]
    """The methods that it answers."""
    protocols: Annotated[list[Scheme], BeforeValidator(as_list)] = ["https", "http"]
    """The protocols that it answers. A deployed stack serves only HTTPS."""
    allow: Allow | None = None
    """Who may call it. By default, anyone."""
    signature: Signature | None = None
    """Refuse a request that is not signed."""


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


class KafkaAddress(Model):
    """A Kafka topic. Give one of `brokers` and `cluster`."""

    type: Literal["kafka"]
    brokers: addresses.Brokers | None = None
    """The `host:port` of some of a self-managed cluster's brokers."""
    cluster: addresses.Cluster | None = None
    """An MSK cluster's ARN. Without `auth`, it is entered by IAM."""
    topic: addresses.KafkaTopic
    """One topic."""
    auth: KafkaAuth | None = None
    """A SASL login."""
    vpc: Vpc | None = None
    """The network from which the brokers are reached."""

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        _exactly_one(self, 'brokers: ["host:9092"], or an MSK ARN as cluster', "brokers", "cluster")
        return self


class KafkaSource(KafkaAddress, SourceBase):
    """A Kafka topic. Give one of `brokers` and `cluster`."""

    group: addresses.KafkaGroup | None = None
    """The consumer group. By default `tidegate-<project>-<stack>-<pipe>`."""
    start: Start = "latest"
    """`latest`, `earliest`, or a time. It counts only until the pipe has a position."""
    concurrency: int | None = Field(None, ge=1, le=CONCURRENCY_MAX)
    """At most this many of Lambda's pollers read the topic. By default Lambda chooses."""


class RabbitMqSource(SourceBase):
    """A RabbitMQ queue. Give one of `broker` and `url`."""

    type: Literal["rabbitmq"]
    broker: addresses.MqBroker | None = None
    """An Amazon MQ broker's ARN."""
    url: addresses.AmqpUrl | None = None
    """Any other broker: `amqp://host:port` or `amqps://`. It may be a secret."""
    vhost: addresses.AmqpName = "/"
    """The virtual host. If it is left out, one in `url` counts."""
    queue: addresses.AmqpName
    """A queue that exists."""
    auth: Auth | None = None
    """The login."""

    @model_validator(mode="after")
    def _one_broker(self) -> Self:
        _exactly_one(self, "url: amqps://host, or an Amazon MQ ARN as broker", "broker", "url")
        return self


class _RocketMq(Model):
    type: Literal["rocketmq"]
    endpoint: addresses.Endpoint
    """The `host:port` of a RocketMQ 5 proxy. With `https://` before it, over TLS."""
    topic: addresses.RocketMqName
    """One topic."""
    auth: Auth | None = None
    """The access key as the username, and its secret as the password."""


class RocketMqAddress(_RocketMq):
    """A RocketMQ topic to send to."""

    tag: addresses.Tag | None = None
    """The tag that each message gets."""


class RocketMqSource(_RocketMq, SourceBase):
    """A RocketMQ topic."""

    tag: addresses.TagFilter | None = None
    """The tags to take, as a list or as `paid || refunded`. By default, all."""
    group: addresses.RocketMqName | None = None
    """The consumer group. By default `tidegate-<project>-<stack>-<pipe>`."""
    start: Start = "latest"
    """`latest`, `earliest`, or a time. It counts only until the pipe has a position."""


class MqttSource(SourceBase):
    """An MQTT topic, on AWS IoT Core or on a broker of your own."""

    type: Literal["mqtt"]
    topic: addresses.TopicFilter
    """A topic filter, in which `+` is one level and `#` the rest."""
    url: addresses.MqttUrl | None = None
    """Your own broker: `mqtt://host:port`, `mqtts://`, `ws://` or `wss://`. It may be a secret."""
    auth: Auth | None = None
    """The login for that broker."""

    @model_validator(mode="after")
    def _auth_needs_url(self) -> Self:
        if self.auth and not self.url:
            raise ValueError("auth is for a broker of your own; add its url, or take auth out")
        return self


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


class MySql(Model):
    """A MySQL or MariaDB server, whose binlog is read."""

    url: addresses.MySqlUrl
    """`mysql://host:port`, or `mysqls://` to verify its certificate. It may be a secret."""
    auth: Auth | None = None
    """A login with the replication privileges."""


class CdcSource(SourceBase):
    """Changes to a database's rows. Give one of `dms`, `dynamodb` and `mysql`."""

    type: Literal["cdc"]
    dms: addresses.Stream | None = None
    """The name or ARN of the Kinesis stream that a DMS task writes to."""
    dynamodb: addresses.TableStream | None = None
    """The ARN of a table's stream."""
    mysql: MySql | None = None
    """A server whose binlog is read."""
    tables: Texts | None = None
    """Each is `table` or `database.table`, in which `*` is any text. By default, all."""
    start: Start = "latest"
    """`latest`, `earliest`, or a time. It counts only until the pipe has a position."""

    _some_tables = field_validator("tables")(_not_empty)

    @model_validator(mode="before")
    @classmethod
    def _gather_mysql(cls, value: Any) -> Any:
        """`mysql` may be the URL itself, and `url` and `auth` may stand beside it."""
        if not isinstance(value, dict) or not isinstance(value.get("mysql"), str | bool | dict):
            return value
        mysql = value["mysql"]
        if not isinstance(mysql, dict) or set(mysql) == {"secret"}:
            mysql = {} if "url" in value else {"url": mysql}
        beside = {key: value[key] for key in ("url", "auth") if key in value and key not in mysql}
        return {key: value[key] for key in value if key not in beside} | {"mysql": mysql | beside}

    @model_validator(mode="after")
    def _one_database(self) -> Self:
        _exactly_one(self, "one, such as mysql: {url: mysql://host}", "dms", "dynamodb", "mysql")
        if self.dynamodb and self.start not in ("latest", "earliest"):
            raise ValueError("a DynamoDB stream cannot start at a time; use latest or earliest")
        return self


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

    _some_types = field_validator("types")(_not_empty)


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


def needs_poller(source: Source) -> bool:
    """Whether a deployed stack reads this source itself, as Lambda has no mapping for it."""
    if isinstance(source, RabbitMqSource | MqttSource):
        return source.url is not None
    if isinstance(source, CdcSource):
        return source.mysql is not None
    if isinstance(source, LogsSource):
        return source.start != "latest"
    return isinstance(source, RocketMqSource)


def group_of(project_name: str, stack: str, pipe_name: str, source: Source) -> str:
    """The name that a broker knows this pipe by: its group, session or subscription."""
    named = source.group if isinstance(source, KafkaSource | RocketMqSource) else None
    return named or f"tidegate-{project_name}-{stack}-{pipe_name}"


def start_time_ms(start: str, zone: tzinfo) -> int | None:
    """The time in a source's `start`. None for `latest` and `earliest`."""
    return None if start in ("latest", "earliest") else parse_time(start, zone)


def placeholder_of(place: Source | Address) -> str | None:
    """The broker's address, if it is only an example, which nothing may contact."""
    urls: list[str | Secret | None] = []
    if isinstance(place, KafkaAddress):
        urls += place.brokers or []
    elif isinstance(place, _RocketMq):
        urls += place.endpoint.split(";")
    elif isinstance(place, RabbitMqSource | MqttSource):
        urls = [place.url]
    elif isinstance(place, CdcSource) and place.mysql:
        urls = [place.mysql.url]
    reserved = (url for url in urls if isinstance(url, str) and addresses.is_reserved(url))
    return next(reserved, None)


def client_extra(place: Source | Address) -> str | None:
    """The extra that holds the client with which this broker is polled, probed or sent to."""
    if isinstance(place, KafkaAddress | _RocketMq):
        return place.type
    if isinstance(place, RabbitMqSource | MqttSource) and place.url:
        return place.type
    return "mysql" if isinstance(place, CdcSource) and place.mysql else None


def origin_of(source: Source) -> str:
    """A digest of where a source reads. What is known of one origin says nothing of another."""
    place = source.model_dump(mode="json", exclude=_HOW_IT_READS)
    if mysql := place.get("mysql"):
        place["mysql"] = mysql["url"]
    return hashlib.sha256(json.dumps(place, sort_keys=True).encode()).hexdigest()[:20]
