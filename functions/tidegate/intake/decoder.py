"""The decode stage: turns records into CloudEvents, and parses only what the pipe reads."""

from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from tidegate.events import exact_json
from tidegate.events.batches import Event, RecordBatch, map_each
from tidegate.events.errors import BAD_RECORD, BadRecordError
from tidegate.events.payloads import DECODERS, UTF_8
from tidegate.events.record import Record
from tidegate.intake.reads import reads_of
from tidegate.project.model import Project
from tidegate.times import iso_exact

_loads_fields = lru_cache(maxsize=64)(exact_json.loads_fields)


def event_id(record: Record, epoch: int) -> str:
    """A recreated topic uses its offsets again, so their ids differ by the epoch."""
    return f"{record.id}@{epoch}" if epoch and record.position is not None else record.id


class Decoder:
    """An event shares nothing that a step may change with its record, which a failure keeps."""

    def __init__(self, project: Project, name: str, payload_field: str) -> None:
        pipe = project.pipe(name)
        self._source = f"/tidegate/{project.name}/{name}"
        self._type = f"tidegate.{pipe.source.type}"
        self._field = payload_field
        self._decode = DECODERS[pipe.source.decode]
        self._reads = reads_of(project, pipe, self._field)

    def decode(
        self, batch: RecordBatch, epoch: int, received_ms: int
    ) -> tuple[RecordBatch, dict[int, str]]:
        """An event for each record, and by row why some of them are not to be used."""
        records, field = batch.records, self._field
        fields, verbatim = self._parse_fields(records)
        events: list[Event] = [
            {"id": record.id, "data": {**record.data, field: parsed} if line else None}
            for record, parsed, line in zip(records, fields, verbatim, strict=True)
        ]
        errors = {}
        for row in [] if all(verbatim) else [n for n, line in enumerate(verbatim) if not line]:
            try:
                events[row]["data"] = self._whole_data(records[row])
            except BAD_RECORD as error:
                errors[row] = str(error)
        if epoch:
            for event, record in zip(events, records, strict=True):
                event["id"] = event_id(record, epoch)
        # A sender's own attributes may hold credentials, which are sought in the event.
        if self._reads.envelope or any(map(attrgetter("attributes"), records)):
            events = [
                self.with_envelope(event, record, received_ms)
                for event, record in zip(events, records, strict=True)
            ]
        return RecordBatch(records, events, list(range(len(records))), verbatim), errors

    def with_envelope(self, event: Event, record: Record, received_ms: int) -> Event:
        """The event with all its attributes, which are left out where nothing needs them."""
        whole = {
            "specversion": "1.0",
            "id": event["id"],
            "source": self._source,
            "type": self._type,
            "subject": record.subject,
            "time": iso_exact(received_ms if record.time_ms is None else record.time_ms),
            "datacontenttype": "application/json",
            "data": event["data"],
        }
        return whole | exact_json.clone(record.attributes) if record.attributes else whole

    def opened(self, batch: RecordBatch) -> RecordBatch:
        """If the pipe changes payloads, gives each its other fields, still unparsed."""
        if not self._reads.opens_payload:
            return batch
        field, changes_data = self._field, self._reads.changes_source_fields
        for event, line in zip(batch.events, batch.verbatim, strict=True):
            if line:
                data = event["data"] = (
                    exact_json.clone(event["data"]) if changes_data else event["data"]
                )
                data[field] = exact_json.with_unparsed(data[field], line)
        return RecordBatch(batch.records, batch.events, batch.rows, [None] * len(batch.rows))

    def restore_payloads(self, batch: RecordBatch) -> None:
        """Puts each payload's own bytes in its event, which can then only be encoded."""
        field = self._field
        for event, line in zip(batch.events, batch.verbatim, strict=True):
            if line:
                event["data"][field] = msgspec.Raw(line)

    def _parse_fields(self, records: list[Record]) -> tuple[list[Any], list[bytes | None]]:
        """Of each payload that is a JSON object in UTF-8, the fields that are read and its line."""
        if self._reads.fields is None:
            return [None] * len(records), [None] * len(records)
        field = self._field
        payloads = [
            record.payload or b""
            if record.payload_field == field and record.charset == UTF_8 and not record.problem
            else b""
            for record in records
        ]
        fields, others = map_each(_loads_fields(self._reads.fields), payloads, catching=BAD_RECORD)
        for row in others:
            payloads[row] = b""
        return fields, exact_json.as_lines(payloads)

    def _whole_data(self, record: Record) -> Any:
        if record.problem:
            raise BadRecordError(record.problem)
        data = exact_json.clone(record.data) if self._reads.opens_payload else record.data
        if record.payload_field and record.payload is not None:
            return {**data, record.payload_field: self._decode(record.payload, record.charset)}
        return data
