"""MQTT: the event that the IoT rule selects, one message at a time."""

from collections.abc import Sequence
from typing import Any

from tidegate.connectors.source import (
    Event,
    Payload,
    WrongShapeError,
    instant,
    text_of,
    with_base64,
)
from tidegate.events.payloads import charset_in
from tidegate.events.record import Record
from tidegate.project.sources import MqttSource


def record(
    *,
    topic: str,
    body: bytes | None,
    timestamp_ms: int | None = None,
    client_id: str | None = None,
    qos: int | None = None,
    retain: bool | None = None,
    content_type: str = "",
    spare_id: str = "",
) -> Record:
    """MQTT has no message id that outlasts a connection, so `spare_id` names the message."""
    time_ms = instant(timestamp_ms)
    props = {"clientId": client_id, "timestamp": time_ms, "qos": qos, "retain": retain}
    data = {"topic": topic, "props": props, "body": None}
    return Record(spare_id, topic, time_ms, data, "body", body, charset=charset_in(content_type))


def records(source: MqttSource, event: Any) -> list[Record]:
    if not isinstance(event, dict) or not {"topic", "payload"} <= event.keys():
        raise WrongShapeError("an MQTT", "`topic` and a base64 `payload`")
    found = record(
        topic=text_of(event["topic"]),
        body=None,
        timestamp_ms=event.get("timestamp"),
        client_id=text_of(event.get("clientId")) or None,
    )
    return [with_base64(found, event["payload"])]


def events(source: MqttSource, payloads: Sequence[Payload]) -> list[Event]:
    topic = "/".join("send" if level in ("+", "#") else level for level in source.topic.split("/"))
    return [
        {"topic": topic, "payload": each.base64, "timestamp": each.time_ms, "clientId": "tidegate"}
        for each in payloads
    ]
