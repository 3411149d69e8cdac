"""EventBridge: one event from a rule. It keeps its own id, source, type and time."""

from collections.abc import Sequence
from typing import Any

from tidegate.connectors import source as common
from tidegate.connectors.source import Event, Payload, WrongShapeError, text_of
from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.project.source_types.aws import EventBridgeSource
from tidegate.times import iso_exact


def records(source: EventBridgeSource, event: Any) -> RecordBatch:
    if not isinstance(event, dict) or not {"source", "detail-type", "detail"} <= event.keys():
        raise WrongShapeError("an EventBridge", "`source`, `detail-type` and `detail`")
    resources = event.get("resources")
    subject = text_of(resources[0]) if resources and isinstance(resources, list) else source.bus
    if isinstance(event["detail"], dict):
        found = Record("", subject, None, event["detail"])
    else:
        error = TypeError("its detail is not a JSON object")
        found = common.unreadable(event["detail"], error, subject)
    found.id = text_of(event.get("id"))
    found.time_ms = common.instant_in_text(event.get("time"))
    found.attributes = {"source": text_of(event["source"]), "type": text_of(event["detail-type"])}
    return RecordBatch.of([found])


def events(source: EventBridgeSource, payloads: Sequence[Payload]) -> list[Event]:
    return [
        {
            "version": "0",
            "id": payload.id,
            "source": source.source,
            "detail-type": source.types[0] if source.types else "Sent Event",
            "time": iso_exact(payload.time_ms),
            "resources": [],
            "detail": payload.object_or_text(),
        }
        for payload in payloads
    ]
