"""RabbitMQ: Lambda's Amazon MQ event."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from tidegate.connectors import source as common
from tidegate.connectors.headers import as_object, with_list
from tidegate.connectors.rabbitmq import PROPS
from tidegate.connectors.source import MALFORMED, Event, Payload, WrongShapeError, text_of
from tidegate.events.batches import RecordBatch
from tidegate.events.payloads import UTF_8, charset_in, known_charset
from tidegate.events.record import Record
from tidegate.project.source_types.brokers import RabbitMqSource
from tidegate.times import to_datetime, to_ms

_PROPS = PROPS.split()


def record(
    envelope: Event,
    props: Mapping[str, Any],
    headers: Mapping[Any, object] | None,
    timestamp_ms: int | None,
) -> Record:
    """With no payload yet, and no id unless it has a `messageId`. `props` are in camel case."""
    time_ms = common.instant(timestamp_ms)
    known: dict[str, Any] = {name: _plain(props.get(name)) for name in _PROPS}
    known["timestamp"] = time_ms
    pairs = list((headers or {}).items())
    known |= {"headers": as_object(pairs), **with_list("headerList", pairs)}
    data = {"envelope": envelope, "props": known, "body": None}
    found = Record(text_of(known["messageId"]), envelope["queue"], time_ms, data, "body")
    # Spring and Celery declare the charset as the encoding, where others put `gzip`.
    encoding = known_charset(text_of(known["contentEncoding"])) or UTF_8
    found.charset = charset_in(text_of(known["contentType"]), encoding)
    return found


def envelope_of(
    queue: str, vhost: str, is_redelivered: bool, exchange: object = None, key: object = None
) -> Event:
    """Lambda tells neither the exchange nor the routing key."""
    route = {"exchange": _plain(exchange), "routingKey": _plain(key)}
    return {"queue": queue, "vhost": vhost, **route, "redeliver": is_redelivered}


def _plain(value: object) -> object:
    return value if value is None or type(value) is int else text_of(value)


def records(source: RabbitMqSource, event: Any) -> RecordBatch:
    queues = event.get("rmqMessagesByQueue") if isinstance(event, dict) else None
    if not isinstance(queues, dict) or not all(type(each) is list for each in queues.values()):
        raise WrongShapeError("a RabbitMQ", "`rmqMessagesByQueue`, with a list for each queue")
    found: list[Record] = []
    for address, entries in queues.items():
        queue, _, vhost = address.rpartition("::") if "::" in address else (address, "", "/")
        found += common.read_each(entries, partial(_read, queue, vhost), queue)
    return RecordBatch.of(found)


def _read(queue: str, vhost: str, entry: Any) -> Record:
    props = entry.get("basicProperties") or {}
    headers = {name: _header(value) for name, value in (props.get("headers") or {}).items()}
    envelope = envelope_of(queue, vhost, bool(entry.get("redelivered")))
    found = record(envelope, props, headers, _java_time_ms(props.get("timestamp")))
    return common.with_base64(found, entry["data"])


def _header(value: object) -> object:
    """A string comes as `{"bytes": [...]}`, also within a table or an array."""
    if isinstance(value, dict):
        if list(value) == ["bytes"]:
            return common.java_bytes(value["bytes"])
        return {name: _header(inner) for name, inner in value.items()}
    return [_header(inner) for inner in value] if isinstance(value, list) else value


def _java_time_ms(text: Any) -> int | None:
    """`Jan 1, 1970, 12:33:41 AM`. Its commas and spaces differ between versions of Java."""
    try:
        moment = datetime.strptime(re.sub(r"[,\s]+", " ", text), "%b %d %Y %I:%M:%S %p")
    except MALFORMED:
        return None
    return to_ms(moment.replace(tzinfo=UTC))


def events(source: RabbitMqSource, payloads: Sequence[Payload]) -> list[Event]:
    entries = [
        {
            "basicProperties": {
                "messageId": payload.id,
                "timestamp": f"{to_datetime(payload.time_ms):%b %d, %Y, %I:%M:%S %p}",
            },
            "redelivered": False,
            "data": payload.base64,
        }
        for payload in payloads
    ]
    address = f"{source.queue}::{source.vhost}"
    return [{"eventSource": "aws:rmq", "rmqMessagesByQueue": {address: entries}}]
