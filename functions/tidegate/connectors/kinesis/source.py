"""Kinesis. A shard is a partition, and a sequence number is a position."""

from collections.abc import Sequence
from typing import Any

from tidegate.connectors.source import (
    Event,
    Payload,
    entries_from,
    instant_in_seconds,
    read_each,
    resource_name,
    text_of,
    with_base64,
)
from tidegate.errors import UsageError
from tidegate.events.record import Record
from tidegate.project.sources import KinesisSource, Source


def record(
    *,
    stream: str,
    shard: str,
    sequence_number: str,
    partition_key: str,
    arrived_ms: int | None,
    value: bytes | None,
) -> Record:
    data = {"partitionKey": partition_key, "sequenceNumber": sequence_number, "value": None}
    return Record(
        f"{shard}:{sequence_number}",
        resource_name(stream),
        arrived_ms,
        data,
        "value",
        value,
        partition=shard,
        position=int(sequence_number),
        receipt=sequence_number,
    )


def shard_named(number: int) -> str:
    return f"shardId-{number:012d}"


def records(source: KinesisSource, event: Any) -> list[Record]:
    return stream_records(source.stream, event)


def stream_records(stream: str, event: Any) -> list[Record]:
    entries = entries_from(event, "aws:kinesis", "kinesis", "a Kinesis")
    return read_each(entries, lambda entry: _read(stream, entry), resource_name(stream))


def require_own_stream(source: Source, event: Any) -> None:
    """Another stream has the same shard ids, so its positions would hide this one's records."""
    arns = {text_of(each.get("eventSourceARN")) for each in event["Records"] if type(each) is dict}
    own = source.position_scope
    if others := {resource_name(arn) for arn in arns if ":stream/" in arn} - {own}:
        raise UsageError(
            f"the batch is refused, as it has records of stream {min(others)[:128]!r} and the pipe "
            f"reads {own}; delete the mapping of that stream, or mend the event's `eventSourceARN`"
        )


def _read(stream: str, entry: Any) -> Record:
    fields = entry["kinesis"]
    found = record(
        stream=entry.get("eventSourceARN") or stream,
        shard=entry["eventID"].partition(":")[0],
        sequence_number=text_of(fields["sequenceNumber"]),
        partition_key=text_of(fields.get("partitionKey")),
        arrived_ms=instant_in_seconds(fields.get("approximateArrivalTimestamp")),
        value=None,
    )
    return with_base64(found, fields.get("data"))


def events(source: KinesisSource, payloads: Sequence[Payload]) -> list[Event]:
    return [stream_event(payloads)]


def stream_event(payloads: Sequence[Payload]) -> Event:
    return {"Records": [_entry(payload) for payload in payloads]}


def _entry(payload: Payload) -> Event:
    return {
        "eventSource": "aws:kinesis",
        "eventID": f"{shard_named(payload.partition)}:{payload.offset}",
        "kinesis": {
            "partitionKey": str(payload.partition),
            "sequenceNumber": str(payload.offset),
            "approximateArrivalTimestamp": payload.time_ms / 1000,
            "data": payload.base64,
        },
    }
