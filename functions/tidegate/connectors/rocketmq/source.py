"""RocketMQ. Lambda has no event for it, so `send` and `invoke` use a plain one of ours."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidegate.connectors import source as common
from tidegate.connectors.headers import as_object, declared_charset
from tidegate.connectors.source import Event, Payload, WrongShapeError, text_of
from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.project.source_types.brokers import RocketMqSource


def record(topic: str, given: Mapping[str, Any], properties: Mapping[str, object]) -> Record:
    """With no payload yet. `given` are the system properties. A FIFO group is a partition."""
    message_id, time_ms = text_of(given["messageId"]), common.instant(given.get("bornTimestamp"))
    group = text_of(given.get("messageGroup")) or None
    system = {
        "messageId": message_id,
        "tag": text_of(given.get("tag")) or None,
        "keys": [text_of(key) for key in given.get("keys") or ()],
        "messageGroup": group,
        "bornTimestamp": time_ms,
    }
    named = as_object(list(properties.items()))
    data = {"topic": topic, "systemProperties": system, "userProperties": named, "body": None}
    found = Record(message_id, topic, time_ms, data, "body", partition=group)
    found.charset = declared_charset(named.items())
    return found


def records(source: RocketMqSource, event: Any) -> RecordBatch:
    entries = event.get("messages") if isinstance(event, dict) else None
    if not isinstance(entries, list):
        raise WrongShapeError("a RocketMQ", "a list `messages`, each with a base64 `body`")
    return common.read_each(entries, lambda entry: _read(source, entry), source.topic)


def _read(source: RocketMqSource, entry: Any) -> Record:
    system, topic = entry["systemProperties"], text_of(entry.get("topic", source.topic))
    found = record(topic, system, entry.get("userProperties") or {})
    return common.with_base64(found, entry["body"])


def events(source: RocketMqSource, payloads: Sequence[Payload]) -> list[Event]:
    first_tag = (source.tag or "*").partition("||")[0].strip()
    messages = [
        {
            "topic": source.topic,
            "systemProperties": {
                "messageId": payload.id,
                "tag": None if first_tag == "*" else first_tag,
                "bornTimestamp": payload.time_ms,
            },
            "userProperties": {},
            "body": payload.base64,
        }
        for payload in payloads
    ]
    return [{"messages": messages}]
