"""How a source or a destination names its broker, queue, stream or topic."""

import re
from collections.abc import Callable
from datetime import UTC, date
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

from tidegate.errors import UsageError
from tidegate.project.values import File, Secret
from tidegate.times import parse_time

_ARN = r"arn:aws[a-z-]*:{}:[a-z0-9-]+:[0-9]+:"
_HOST_AND_PORT = re.compile(r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?")
_QUEUE = rf"({_ARN.format('sqs')}|https?://[^/@\s]+(/[^/\s]+)*/)?[A-Za-z0-9_-]{{1,80}}(\.fifo)?"
_STREAM = rf"({_ARN.format('kinesis')}stream/)?[A-Za-z0-9_.-]{{1,128}}"
_BUS = rf"({_ARN.format('events')}event-bus/)?[A-Za-z0-9/._-]{{1,256}}"
_RESERVED_HOST = re.compile(r"(.*\.)?(example\.(com|net|org)|example|invalid)\.?")
_MQTT_TOPIC_MAX_BYTES = 65_535


def as_list(value: Any) -> Any:
    """One text stands for a list of one."""
    return [value] if isinstance(value, str) else value


def lower_case(value: Any) -> Any:
    return value.lower().replace("_", "-") if isinstance(value, str) else value


def split_url(url: str) -> tuple[str, int | None]:
    """The host and port of a URL, or of a bare `host:port`."""
    parts = urlsplit(url if "://" in url else f"//{url}")
    return parts.hostname or "", parts.port


def is_reserved(url: str) -> bool:
    """Whether the host is one that RFC 2606 keeps for examples, so no broker is there."""
    return _RESERVED_HOST.fullmatch(split_url(url)[0]) is not None


def is_tls(url: str) -> bool:
    return url.partition("://")[0].lower() in ("amqps", "https", "mqtts", "mysqls", "ssl", "wss")


def require_tls(ca: File | Secret | None, url: str | Secret | None, instead: str) -> None:
    if ca and not isinstance(url, Secret) and not is_tls(url or ""):
        raise ValueError(f"ca is for a connection over TLS; write {instead}, or take ca out")


def queue_name(queue: str) -> str:
    """The name of an SQS queue that is given by name, URL or ARN."""
    return re.split("[:/]", queue)[-1]


def region_of(resource: str) -> str | None:
    """The region in an ARN or in an SQS URL."""
    found = re.match(r"arn:[^:]*:[^:]*:([^:]+):|https://sqs\.([a-z0-9-]+)\.amazonaws\.", resource)
    return found and (found[1] or found[2])


def checked_url(text: str, schemes: tuple[str, ...]) -> str:
    """A broker's URL; the first scheme is the default. No error repeats it, lest it be secret."""
    url = text if "://" in text else f"{schemes[0]}://{text}"
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"\s", url):
        raise ValueError(
            f"this is not a broker's URL; write it as {schemes[0]}://host:port "
            f"(the schemes are {', '.join(schemes)})"
        )
    return url


def _url(*schemes: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if re.match(r"([^:/]*://)?[^:@/]*:(?!//).*@", value):
            raise ValueError(
                "this URL holds a password; take it out and add auth: {secret: NAME}, "
                "or write url: {secret: NAME}"
            )
        return checked_url(value, schemes)

    return BeforeValidator(check)


def _matching(pattern: str, what: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {what}; {advice}")
        return text

    return AfterValidator(check)


def _host_and_port(text: str, default_port: int) -> str:
    if "@" in text:
        raise ValueError("this address holds a login; take it out and add auth: {secret: NAME}")
    found = _HOST_AND_PORT.fullmatch(text.strip())
    if not found or not 0 < int(found[2] or default_port) < 65_536:
        raise ValueError(f"{text!r} is not an address; write it as host:{default_port}")
    return f"{found[1]}:{found[2] or default_port}"


def _brokers(value: Any) -> Any:
    if value == []:
        raise ValueError('there are no brokers; name at least one, as in ["host:9092"]')
    return value.split(",") if isinstance(value, str) else value


def _endpoint(text: str) -> str:
    scheme = "https://" if text.startswith("https://") else ""
    hosts = re.split("[;,]", re.sub("https?://", "", text).strip(";/"))
    return scheme + ";".join(_host_and_port(host, 8081) for host in hosts)


def _start(value: Any) -> str:
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if text.lower() in ("latest", "earliest"):
        return text.lower()
    try:
        parse_time(text, UTC)
    except UsageError as error:
        if text[:1].isdigit():
            raise ValueError(str(error)) from None
        raise ValueError(
            f"{text!r} is not a place to start; use latest, earliest "
            "or a time such as 2026-11-01T05:00:00Z"
        ) from None
    return text


def _topic_filter(text: str) -> str:
    if not text or "\0" in text or len(text.encode()) > _MQTT_TOPIC_MAX_BYTES:
        raise ValueError("the topic is empty, too long or holds NUL; write it as sensors/+/heat")
    levels = text.split("/")
    if any("+" in level and level != "+" for level in levels):
        raise ValueError(f"+ in {text!r} is not a whole level; write it as sensors/+/heat")
    if "#" in "/".join(levels[:-1] if levels[-1] == "#" else levels):
        raise ValueError(f"# in {text!r} is not the whole last level; write it as sensors/#")
    return text


def unwrapping(*keys: str) -> Callable[[Any], Any]:
    """`dms: {stream: X}` means `dms: X`."""

    def unwrap(value: Any) -> Any:
        if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in keys:
            return next(iter(value.values()))
        return value

    return unwrap


def _any_of(value: Any) -> Any:
    return "||".join(map(str, value)) if isinstance(value, list) else value


def _log_group_name(value: Any) -> Any:
    around_the_name = _ARN.format("logs") + r"log-group:|:\*$"
    return re.sub(around_the_name, "", value) if isinstance(value, str) else value


AMQP_SCHEMES = ("amqp", "amqps")
MQTT_SCHEMES = ("mqtt", "mqtts", "tcp", "ssl", "ws", "wss")
MYSQL_SCHEMES = ("mysql", "mysqls", "mariadb")

AmqpUrl = Annotated[str | Secret, _url(*AMQP_SCHEMES)]
MqttUrl = Annotated[str | Secret, _url(*MQTT_SCHEMES)]
MySqlUrl = Annotated[str | Secret, _url(*MYSQL_SCHEMES)]

# `latest`, `earliest` or a time.
Start = Annotated[str, BeforeValidator(_start)]

Broker = Annotated[str, AfterValidator(lambda text: _host_and_port(text, 9092))]
Brokers = Annotated[list[Broker], BeforeValidator(_brokers)]
Cluster = Annotated[
    str,
    _matching(
        _ARN.format("kafka") + r"cluster/\S+",
        "an MSK cluster's ARN",
        "write it as arn:aws:kafka:REGION:ACCOUNT:cluster/NAME/ID, or list the hosts in brokers",
    ),
]
KafkaTopic = Annotated[
    str,
    _matching(
        r"[A-Za-z0-9._-]{1,249}",
        "a Kafka topic",
        "name one topic, in at most 249 letters, digits, dots, _ and -",
    ),
]
KafkaGroup = Annotated[
    str,
    _matching(
        r"[A-Za-z0-9/*:_+=.@-]{1,200}",
        "a group's name",
        "use at most 200 letters, digits, dots, _ and -",
    ),
]

Queue = Annotated[
    str,
    _matching(
        _QUEUE, "an SQS queue", "give its name, URL or ARN (a FIFO queue's name ends in .fifo)"
    ),
]

MqBroker = Annotated[
    str,
    _matching(
        _ARN.format("mq") + r"broker:\S+",
        "an Amazon MQ broker's ARN",
        "write it as arn:aws:mq:REGION:ACCOUNT:broker:NAME:ID, or use url for any other broker",
    ),
]
AmqpName = Annotated[
    str, _matching(r"[^\x00-\x1f]{1,255}", "a RabbitMQ name", "use 1 to 255 characters")
]

Endpoint = Annotated[str, AfterValidator(_endpoint)]
RocketMqName = Annotated[
    str, _matching(r"[%A-Za-z0-9_-]{1,255}", "a RocketMQ name", "use letters, digits, %, _ and -")
]
Tag = Annotated[str, _matching(r"[^|*\s]+", "a tag", "give one word, with no | or *")]
TagFilter = Annotated[
    str,
    _matching(r"[^|]*[^|\s][^|]*(\|\|[^|]+)*", "a choice of tags", "write it as paid || refunded"),
    BeforeValidator(_any_of),
]

TopicFilter = Annotated[str, AfterValidator(_topic_filter)]

LogGroup = Annotated[
    str,
    BeforeValidator(_log_group_name),
    _matching(r"[A-Za-z0-9._/#-]{1,512}", "a log group", "give its name, such as /aws/lambda/app"),
]

Stream = Annotated[
    str,
    _matching(_STREAM, "a Kinesis stream", "give its name or its ARN"),
    BeforeValidator(unwrapping("stream")),
]
TableStream = Annotated[
    str,
    _matching(
        rf"({_ARN.format('dynamodb')}table/)?[A-Za-z0-9_.-]{{1,255}}(/stream/\S+)?",
        "a DynamoDB stream",
        "write it as arn:aws:dynamodb:REGION:ACCOUNT:table/NAME/stream/TIME",
    ),
    BeforeValidator(unwrapping("stream", "table")),
]

Bus = Annotated[str, _matching(_BUS, "an event bus", "give its name or its ARN")]
OwnEventSource = Annotated[
    str,
    _matching(
        r"(?!aws\.).{1,256}",
        "a source that we may send as",
        "use at most 256 characters, not starting with aws.",
    ),
]
