"""Kafka: Lambda's MSK and self-managed events. A partition is a lane."""

from collections.abc import Iterable, Sequence
from typing import Any

from pybase64 import b64decode

from tidegate.events.record import Record
from tidegate.project.sources import KafkaSource
from tidegate.sources.reading import (
    MALFORMED,
    YEAR_10000_MS,
    Event,
    Payload,
    WrongShapeError,
    instant,
    java_bytes,
    read_each,
    text_of,
    with_base64,
)


def record(
    *,
    topic: str,
    partition: int,
    offset: int,
    timestamp_ms: int | None,
    key: bytes | str | None,
    value: bytes | None,
    headers: Iterable[tuple[str, object]] | None,
) -> Record:
    """A `value` of None is a tombstone. Of headers that share a name, the last counts."""
    time_ms = instant(timestamp_ms)
    data = {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "timestamp": time_ms,
        "headers": {text_of(name): text_of(content) for name, content in headers or ()},
        "key": None if key is None else text_of(key),
        "value": None,
    }
    name = f"{topic}-{partition}-{offset}"
    return Record(name, topic, time_ms, data, "value", value, str(partition), offset)


def records(source: KafkaSource, event: Any) -> list[Record]:
    batches = event.get("records") if isinstance(event, dict) else None
    if not isinstance(batches, dict) or not all(type(each) is list for each in batches.values()):
        raise WrongShapeError("a Kafka", "`records`, with a list for each partition")
    found = []
    for entries in batches.values():
        try:
            found += _read_usual(entries)
        except MALFORMED:
            found += read_each(entries, _read_any, source.topic)
    return found


def _read_usual(entries: list[Any]) -> list[Record]:
    """The hot path: `_read_any` written out, for one partition's well-formed records."""
    topic, partition = entries[0]["topic"], entries[0]["partition"]
    if type(topic) is not str or type(partition) is not int:
        raise TypeError("not the usual record")
    lane, prefix = str(partition), f"{topic}-{partition}-"
    found = []
    for entry in entries:
        offset, time_ms = entry["offset"], entry["timestamp"]
        if (
            type(offset) is not int
            or type(time_ms) is not int
            or not 0 <= time_ms < YEAR_10000_MS
            or entry["partition"] != partition
            or entry["topic"] != topic
        ):
            raise TypeError("not the usual record")
        key, value, headers = entry.get("key"), entry.get("value"), entry.get("headers")
        if key is not None:
            try:  # noqa: SIM105 (`suppress` would cost a fifth of this loop)
                key = b64decode(key, None, True).decode()
            except UnicodeDecodeError:
                pass  # Not text, so it stays in base64.
        data = {
            "topic": topic,
            "partition": partition,
            "offset": offset,
            "timestamp": time_ms,
            "headers": {text_of(n): text_of(v) for n, v in _pairs(headers)} if headers else {},
            "key": key,
            "value": None,
        }
        payload = None if value is None else b64decode(value, None, True)
        found.append(
            Record(f"{prefix}{offset}", topic, time_ms, data, "value", payload, lane, offset)
        )
    return found


def _read_any(entry: Any) -> Record:
    found = record(
        topic=text_of(entry["topic"]),
        partition=int(entry["partition"]),
        offset=int(entry["offset"]),
        timestamp_ms=entry.get("timestamp"),
        key=_key(entry.get("key")),
        value=None,
        headers=_pairs(entry.get("headers")),
    )
    return found if entry.get("value") is None else with_base64(found, entry["value"])


def _key(encoded: Any) -> bytes | str | None:
    try:
        return None if encoded is None else b64decode(encoded, validate=True)
    except MALFORMED:
        return text_of(encoded)


def _pairs(headers: object) -> list[tuple[str, object]]:
    return [
        (name, java_bytes(value))
        for header in (headers if isinstance(headers, list) else [headers])
        if isinstance(header, dict)
        for name, value in header.items()
    ]


def events(source: KafkaSource, payloads: Sequence[Payload]) -> list[Event]:
    batches: dict[str, list[Event]] = {}
    for payload in payloads:
        batches.setdefault(f"{source.topic}-{payload.partition}", []).append(
            {
                "topic": source.topic,
                "partition": payload.partition,
                "offset": payload.offset,
                "timestamp": payload.time_ms,
                "timestampType": "CREATE_TIME",
                "headers": [],
                "value": payload.base64,
            }
        )
    origin = "aws:kafka" if source.cluster else "SelfManagedKafka"
    return [{"eventSource": origin, "records": batches}]
