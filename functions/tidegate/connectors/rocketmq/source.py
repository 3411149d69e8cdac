"""RocketMQ. Lambda has no event for it, so `send` and `invoke` use a plain one of ours."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidegate.connectors.headers import as_object, declared_charset
from tidegate.connectors.source import (
    Event,
    Payload,
    WrongShapeError,
    instant,
    read_each,
    text_of,
    with_base64,
)
from tidegate.events.record import Record
from tidegate.project.sources import RocketMqSource


def record(
    *,
    topic: str,
    message_id: str,
    tag: str | None,
    keys: Sequence[str],
    group: str | None,
    born_ms: int | None,
    properties: Mapping[str, object],
    body: bytes | None,
) -> Record:
    """`group` is a FIFO message's group, which is its partition."""
    time_ms = instant(born_ms)
    system = {
        "messageId": message_id,
        "tag": tag or None,
        "keys": [text_of(key) for key in keys],
        "messageGroup": group or None,
        "bornTimestamp": time_ms,
    }
    named = as_object(list(properties.items()))
    data = {
        "topic": topic,
        "systemProperties": system,
        "userProperties": named,
        "body": None,
    }
    found = Record(message_id, topic, time_ms, data, "body", body, partition=group or None)
    found.charset = declared_charset(named.items())
    return found


def records(source: RocketMqSource, event: Any) -> list[Record]:
    entries = event.get("messages") if isinstance(event, dict) else None
    if not isinstance(entries, list):
        raise WrongShapeError("a RocketMQ", "a list `messages`, each with a base64 `body`")
    return read_each(entries, lambda entry: _read(source, entry), source.topic)


def _read(source: RocketMqSource, entry: Any) -> Record:
    system = entry["systemProperties"]
    found = record(
        topic=text_of(entry.get("topic", source.topic)),
        message_id=text_of(system["messageId"]),
        tag=text_of(system.get("tag")),
        keys=system.get("keys") or (),
        group=text_of(system.get("messageGroup")),
        born_ms=system.get("bornTimestamp"),
        properties=entry.get("userProperties") or {},
        body=None,
    )
    return with_base64(found, entry["body"])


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
