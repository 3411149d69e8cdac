"""The fields that each kind of source puts in its events' `data`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

ENVELOPE = ("specversion", "id", "source", "type", "subject", "time", "datacontenttype")


class Layout(NamedTuple):
    """A field is named from `data`, with dots."""

    payload: str = ""
    scalars: str = ""  # separated by spaces
    containers: str = ""  # objects and arrays whose members the sender names
    headers: tuple[str, ...] = ()  # the same, and each member may be a credential
    # Where the first of `headers` cannot hold a header as it came, this field lists it.
    header_list: str = ""


def field_of(data: Any, field: str) -> Any:
    """None if it is absent."""
    for name in field.split("."):
        data = data.get(name) if isinstance(data, dict) else None
    return data


# Those that an event has as the broker gave them.
RABBITMQ_PROPS = (
    "contentType contentEncoding deliveryMode priority correlationId replyTo expiration "
    "messageId type userId appId clusterId"
)


def _below(parent: str, names: str) -> str:
    return "".join(f" {parent}.{name} " for name in names.split())


# By the source's `type`. EventBridge's `data` is wholly the sender's.
LAYOUTS: Mapping[str, Layout] = {
    "http": Layout("body", "httpMethod path", headers=("headers", "queryString")),
    "sqs": Layout(
        "messageBody",
        "messageId",
        headers=("attributes", "attributeList"),
        header_list="attributeList",
    ),
    "kafka": Layout(
        "value",
        "topic partition offset timestamp key keyEncoding",
        headers=("headers", "headerList"),
        header_list="headerList",
    ),
    "kinesis": Layout("value", "partitionKey sequenceNumber"),
    "cdc": Layout("", "operation database table position sourceTimestamp", "key before after"),
    "rabbitmq": Layout(
        "body",
        _below("envelope", "queue vhost exchange routingKey redeliver")
        + _below("props", f"{RABBITMQ_PROPS} timestamp"),
        headers=("props.headers", "props.headerList"),
        header_list="props.headerList",
    ),
    "rocketmq": Layout(
        "body",
        "topic" + _below("systemProperties", "messageId tag messageGroup bornTimestamp"),
        "systemProperties.keys",
        ("userProperties",),
    ),
    "mqtt": Layout("body", "topic" + _below("props", "clientId timestamp qos retain")),
    "logs": Layout("message", "logGroup logStream timestamp"),
    "eventbridge": Layout(),
}
PAYLOAD_FIELDS = frozenset(layout.payload for layout in LAYOUTS.values()) - {""}
