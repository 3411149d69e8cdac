"""The record batch, which every source returns and every stage of a pipe takes."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, groupby
from typing import Any

from tidegate.events.columns import Column, as_values, kept, value_of
from tidegate.events.payloads import UTF_8
from tidegate.events.record import Record
from tidegate.events.type_hints import TypeHints

Event = dict[str, Any]


@dataclass(eq=False)
class RecordBatch(Sequence[Record]):
    """A source's records, as a list for each field of `Record`, and then their events.

    A row is a record's index. A change to a record does not reach the lists: to change any, make
    a new batch of them.
    """

    ids: list[str]
    subjects: list[str]
    times_ms: list[int | None]
    data: Column
    payload_field: str | None
    payloads: list[bytes | None]  # None where the record must be asked how to read it
    partitions: list[str | None]
    positions: list[int | None]
    # By row: those that the source made itself, and those that have been asked for since.
    records: dict[int, Record] = field(default_factory=dict)
    type_hints: list[TypeHints] = field(default_factory=list)  # of `data`, if unwrapping gave any

    # Once it is decoded, these three have an item for each event that is still on its way.
    events: Column = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    # The payload's own JSON, where the event has only those of its fields that the pipe reads.
    lines: list[bytes | None] = field(default_factory=list)

    @classmethod
    def of(cls, records: Iterable[Record]) -> "RecordBatch":
        given = dict(enumerate(records))
        size = len(given)
        name = next((each.payload_field for each in given.values() if each.payload_field), None)
        ids, subjects, times_ms, data, payloads, partitions, positions = (
            list[Any]([None] * size) for _ in range(7)
        )
        batch = cls(ids, subjects, times_ms, data, name, payloads, partitions, positions)
        batch.put(given)
        return batch

    def put(self, records: Mapping[int, Record]) -> None:
        """Sets these rows, for records that hold more than the lists can."""
        self.data = data = as_values(self.data)
        self.records |= records
        for row, record in records.items():
            is_plain = record.payload_field and record.charset == UTF_8
            is_plain = is_plain and not (record.problem or record.unwanted or record.attributes)
            self.ids[row], self.subjects[row] = record.id, record.subject
            self.times_ms[row], data[row] = record.time_ms, record.data
            self.payloads[row] = record.payload if is_plain else None
            self.partitions[row], self.positions[row] = record.partition, record.position

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: Any) -> Any:
        row = range(len(self))[row]
        if isinstance(row, range):
            return [self[each] for each in row]
        if row not in self.records:
            self.records[row] = Record(
                self.ids[row],
                self.subjects[row],
                self.times_ms[row],
                value_of(self.data, row),
                self.payload_field,
                self.payloads[row],
                self.partitions[row],
                self.positions[row],
            )
        return self.records[row]

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))

    @property
    def has_attributes(self) -> bool:
        return any(record.attributes for record in self.records.values())

    def lacks_payload(self, row: int) -> bool:
        """As the record came. JSON's `null` is a payload."""
        return self.payloads[row] is None and self[row].payload is None

    @cached_property
    def slices(self) -> dict[str, list[int]]:
        """The rows of each ordered partition."""
        slices: dict[str, list[int]] = {}
        for partition, rows in groupby(range(len(self)), self.partitions.__getitem__):
            if partition is not None:
                slices.setdefault(partition, []).extend(rows)
        return slices

    def named(self, new_id: Callable[[], str]) -> "RecordBatch":
        """Gives an id to each record that its source did not name."""
        for row, record in self.records.items():
            self.ids[row] = record.id = record.id or new_id()
        return self

    def without_records(self, rows: Container[int]) -> "RecordBatch":
        return self.of(self[row] for row in range(len(self)) if row not in rows) if rows else self

    def where(self, is_kept: Sequence[object]) -> "RecordBatch":
        """The same records, with only some of the events."""
        if all(is_kept):
            return self
        rows, lines = list(compress(self.rows, is_kept)), list(compress(self.lines, is_kept))
        return replace(self, events=kept(self.events, is_kept), rows=rows, lines=lines)

    def without_events(self, rows: Container[int]) -> "RecordBatch":
        return self.where([row not in rows for row in self.rows]) if rows else self
