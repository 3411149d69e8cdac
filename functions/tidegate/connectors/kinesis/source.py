"""Kinesis. A shard is a partition, and a sequence number is a position."""

from collections.abc import Sequence
from typing import Any

from tidegate.connectors import source as common
from tidegate.connectors.source import Event, Payload, text_of
from tidegate.errors import UsageError
from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.project.source_types.aws import KinesisSource
from tidegate.project.source_types.cdc import CdcSource
from tidegate.project.sources import Source


def records(source: KinesisSource | CdcSource, event: Any) -> RecordBatch:
    entries = common.entries_from(event, "aws:kinesis", "kinesis", "a Kinesis")
    subject = common.resource_name(source.stream)
    return common.read_each(entries, lambda entry: _read(source.stream, entry), subject)


def require_own_stream(source: Source, event: Any) -> None:
    """Another stream has the same shard ids, so its positions would hide this one's records."""
    arns = {text_of(each.get("eventSourceARN")) for each in event["Records"] if type(each) is dict}
    own = source.position_scope
    if others := {common.resource_name(arn) for arn in arns if ":stream/" in arn} - {own}:
        raise UsageError(
            f"the batch is refused, as it has records of stream {min(others)[:128]!r} and the pipe "
            f"reads {own}; delete the mapping of that stream, or mend the event's `eventSourceARN`"
        )


def _read(stream: str, entry: Any) -> Record:
    fields = entry["kinesis"]
    shard = text_of(entry["eventID"].partition(":")[0])
    number, key = text_of(fields["sequenceNumber"]), text_of(fields.get("partitionKey"))
    found = Record(
        f"{shard}:{number}",
        common.resource_name(entry.get("eventSourceARN") or stream),
        common.instant_in_seconds(fields.get("approximateArrivalTimestamp")),
        {"partitionKey": key, "sequenceNumber": number, "value": None},
        "value",
        partition=shard,
        position=int(number),
        receipt=number,
    )
    return common.with_base64(found, fields.get("data"))


def events(source: KinesisSource | CdcSource, payloads: Sequence[Payload]) -> list[Event]:
    return [{"Records": [_entry(payload) for payload in payloads]}]


def _entry(payload: Payload) -> Event:
    return {
        "eventSource": "aws:kinesis",
        "eventID": f"shardId-{payload.partition:012d}:{payload.offset}",
        "kinesis": {
            "partitionKey": str(payload.partition),
            "sequenceNumber": str(payload.offset),
            "approximateArrivalTimestamp": payload.time_ms / 1000,
            "data": payload.base64,
        },
    }
