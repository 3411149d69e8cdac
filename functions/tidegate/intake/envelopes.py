"""Turns a source's record into a CloudEvent."""

from typing import Any

from tidegate.events import exact_json
from tidegate.events.batches import Columns
from tidegate.events.errors import BadRecordError
from tidegate.events.payloads import DECODERS
from tidegate.events.record import Record
from tidegate.events.sheets import Sheet
from tidegate.project.sources import Decode
from tidegate.times import iso_exact


def event_id(record: Record, epoch: int) -> str:
    """A recreated topic uses its offsets again, so their ids differ by the epoch."""
    return f"{record.id}@{epoch}" if epoch and record.position is not None else record.id


class EventMaker:
    def __init__(self, source: str, kind: str, decode: Decode, *, will_change: bool) -> None:
        """With `will_change`, an event shares nothing with its record, which failures keep."""
        self._source = source
        self._type = f"tidegate.{kind}"
        self._decode = DECODERS[decode]
        self._will_change = will_change

    def make(self, record: Record, epoch: int, received_ms: int) -> dict[str, Any]:
        if record.problem:
            raise BadRecordError(record.problem)
        data, attributes = record.data, record.attributes
        if self._will_change:
            data, attributes = exact_json.clone(data), exact_json.clone(attributes)
        if record.payload_field and record.payload is not None:
            data = {**data, record.payload_field: self._decode(record.payload, record.charset)}
        event = self._envelope(
            event_id(record, epoch),
            record.subject,
            iso_exact(received_ms if record.time_ms is None else record.time_ms),
            data,
        )
        return event | attributes if attributes else event

    def envelopes(self, columns: Columns, received_ms: int) -> dict[str, Sheet]:
        """The events of a batch, but for their `data`."""
        times = [iso_exact(received_ms if each is None else each) for each in columns.times_ms]
        fields = self._envelope(columns.ids, columns.subjects, times, {})
        return {
            name: [value] * len(times) if isinstance(value, str) else value
            for name, value in fields.items()
        }

    def _envelope(
        self, name: object, subject: object, time: object, data: object
    ) -> dict[str, Any]:
        return {
            "specversion": "1.0",
            "id": name,
            "source": self._source,
            "type": self._type,
            "subject": subject,
            "time": time,
            "datacontenttype": "application/json",
            "data": data,
        }
