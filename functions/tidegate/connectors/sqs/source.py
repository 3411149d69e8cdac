"""SQS, standard and FIFO. A FIFO message group is a partition with no positions."""

from collections.abc import Sequence
from typing import Any

from tidegate.connectors import source as common
from tidegate.connectors.headers import declared_charset
from tidegate.connectors.source import Event, Payload, text_of
from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.project.source_types.aws import SqsSource


def records(source: SqsSource, event: Any) -> RecordBatch:
    entries = common.entries_from(event, "aws:sqs", "messageId", "an SQS")
    return common.read_each(entries, lambda entry: _read(source, entry), _queue(source))


def _read(source: SqsSource, entry: Any) -> Record:
    message_id = text_of(entry["messageId"])
    queue = common.resource_name(entry.get("eventSourceARN") or _queue(source))
    system = {name: text_of(value) for name, value in (entry.get("attributes") or {}).items()}
    own = entry.get("messageAttributes") or {}
    # A standard queue may have groups too, for fairness; they give no order.
    ordered = queue.endswith(".fifo") or source.fifo or "SequenceNumber" in system
    found = Record(
        message_id,
        queue,
        common.instant(system.get("SentTimestamp")),
        {"messageId": message_id, "messageBody": None, **_attributes(own, system)},
        "messageBody",
        partition=system.get("MessageGroupId") if ordered else None,
        receipt=message_id,
    )
    body = entry["body"]
    if not isinstance(body, str):
        raise TypeError("its body is not a string")
    if source.base64:
        # Encoders for mail and the `base64` command break their output into lines.
        common.with_base64(found, "".join(body.splitlines()))
        found.charset = declared_charset(found.data["attributes"].items())
    if found.problem or not source.base64:
        found.payload = common.bytes_of(body)
    return found


def _attributes(own: Event, system: dict[str, str]) -> Event:
    texts = {name: _value(attribute) for name, attribute in own.items()}
    binary = {name for name, attribute in own.items() if attribute.get("stringValue") is None}
    listed = [
        {"name": name, "value": text} | ({"encoding": "base64"} if name in binary else {})
        for name, text in texts.items()
        if name in binary or name in system
    ]
    return {"attributes": texts | system} | ({"attributeList": listed} if listed else {})


def _value(attribute: Any) -> str:
    text = attribute.get("stringValue")
    return text_of(attribute.get("binaryValue") if text is None else text)


def _queue(source: SqsSource) -> str:
    return common.resource_name(source.queue or "queue")


def events(source: SqsSource, payloads: Sequence[Payload]) -> list[Event]:
    return [{"Records": [_entry(source, payload) for payload in payloads]}]


def _entry(source: SqsSource, payload: Payload) -> Event:
    attributes = {"ApproximateReceiveCount": "1", "SentTimestamp": str(payload.time_ms)}
    if source.fifo:
        attributes["MessageGroupId"] = str(payload.partition)
    return {
        "eventSource": "aws:sqs",
        "eventSourceARN": f"arn:aws:sqs:local:000000000000:{_queue(source)}",
        "messageId": payload.id,
        "body": payload.base64 if source.base64 else payload.text,
        "attributes": attributes,
        "messageAttributes": {},
    }
