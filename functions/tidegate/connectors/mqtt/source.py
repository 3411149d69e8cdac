"""MQTT: the event that the IoT rule selects, one message at a time."""

from collections.abc import Sequence
from typing import Any

from tidegate.connectors import source as common
from tidegate.connectors.mqtt import PROPS
from tidegate.connectors.source import Event, Payload, WrongShapeError, text_of
from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.project.source_types.brokers import MqttSource


def record(topic: str, **known: Any) -> Record:
    """With no id and no payload yet. `known` are those of its `props` that the source tells."""
    props = dict.fromkeys(PROPS.split()) | known
    data = {"topic": topic, "props": props, "body": None}
    return Record("", topic, props["timestamp"], data, "body")


def records(source: MqttSource, event: Any) -> RecordBatch:
    if not isinstance(event, dict) or not {"topic", "payload"} <= event.keys():
        raise WrongShapeError("an MQTT", "`topic` and a base64 `payload`")
    time_ms = common.instant(event.get("timestamp"))
    client_id = text_of(event.get("clientId")) or None
    found = record(text_of(event["topic"]), clientId=client_id, timestamp=time_ms)
    return RecordBatch.of([common.with_base64(found, event["payload"])])


def events(source: MqttSource, payloads: Sequence[Payload]) -> list[Event]:
    topic = "/".join("send" if level in ("+", "#") else level for level in source.topic.split("/"))
    return [
        {"topic": topic, "payload": each.base64, "timestamp": each.time_ms, "clientId": "tidegate"}
        for each in payloads
    ]
