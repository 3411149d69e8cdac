"""Kafka: Lambda's MSK and self-managed events."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from pybase64 import b64decode

from tidegate.connectors.headers import Pairs, as_object, declared_charset, with_list
from tidegate.connectors.source import (
    MALFORMED,
    YEAR_10000_MS,
    Event,
    Payload,
    WrongShapeError,
    instant,
    is_text,
    java_bytes,
    read_each,
    text_of,
    with_base64,
)
from tidegate.errors import UsageError
from tidegate.events.batches import RecordBatch, map_each
from tidegate.events.payloads import UTF_8
from tidegate.events.record import Record
from tidegate.project.sources import KafkaSource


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
    """A `value` of None is a tombstone."""
    time_ms = instant(timestamp_ms)
    pairs = list(headers or ())
    named = as_object(pairs)
    data = {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "timestamp": time_ms,
        "headers": named,
        **with_list("headerList", pairs),
        "key": None if key is None else text_of(key),
        **({} if is_text(key) else {"keyEncoding": "base64"}),
        "value": None,
    }
    name = f"{topic}-{partition}-{offset}"
    found = Record(name, topic, time_ms, data, "value", value, str(partition), offset)
    found.charset = declared_charset(named.items())
    return found


def records(source: KafkaSource, event: Any) -> RecordBatch:
    slices = event.get("records") if isinstance(event, dict) else None
    if not isinstance(slices, dict) or not all(type(each) is list for each in slices.values()):
        raise WrongShapeError("a Kafka", "`records`, with a list for each partition")
    entries = list(chain(*slices.values()))
    found, unusual = map_each(_read_usual, entries, catching=MALFORMED)
    for index in unusual:
        [found[index]] = read_each([entries[index]], _read_any, source.topic)
    _require_own_topic(source, [each.subject for each in found])
    return RecordBatch(found)


def _require_own_topic(source: KafkaSource, topics: Iterable[str]) -> None:
    """Another topic's offsets would be taken for this one's, and hide its records."""
    if others := set(topics) - {source.topic}:
        raise UsageError(
            f"the batch is refused, as it has records of topic {min(others)[:249]!r} and the pipe "
            f"reads {source.topic}; delete the mapping of that topic, or mend the event's `topic`"
        )


def _read_usual(entry: Any) -> Record:
    """What `_read_any` gives, at a third of the cost, for a well-formed entry with a text key."""
    topic, partition, offset = entry["topic"], entry["partition"], entry["offset"]
    time_ms, key, headers = entry["timestamp"], entry.get("key"), entry.get("headers")
    is_typed = type(topic) is str and type(partition) is type(offset) is type(time_ms) is int
    if not (is_typed and 0 <= time_ms < YEAR_10000_MS):
        raise ValueError
    data = {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "timestamp": time_ms,
        "headers": _usual_headers(headers) if headers else {},
        "key": None if key is None else b64decode(key, None, True).decode(),
        "value": None,
    }
    name, payload = f"{partition}", b64decode(entry["value"], None, True)
    return Record(f"{topic}-{name}-{offset}", topic, time_ms, data, "value", payload, name, offset)


def _usual_headers(headers: object) -> dict[str, str]:
    pairs = _pairs(headers)
    named = {name: bytes.decode(value) for name, value in pairs}  # type: ignore[arg-type]
    if len(named) < len(pairs) or declared_charset(named.items()) != UTF_8:
        raise ValueError("the headers need more than an object of text")
    return named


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


def _pairs(headers: object) -> Pairs:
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
