"""A batch of records as a list for each field, which is how the shortcut takes them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

from tidegate.events.payloads import UTF_8
from tidegate.events.record import Record
from tidegate.events.sheets import plain_values


class Columns(NamedTuple):
    """As `Record`, for records that each have a payload and the same fields of `data`."""

    ids: Sequence[str]
    subjects: Sequence[str]
    times_ms: Sequence[int | None]
    data: dict[str, Sequence[Any]]
    payload_field: str
    payloads: Sequence[bytes]


class Stretch(NamedTuple):
    """One partition's records in a batch."""

    positions: Sequence[int]  # rising
    newest_ms: int


class Stretches(Sequence[Record]):
    """Records, partition after partition, that stay in columns unless one of them is asked for.

    A change to a record does not reach the columns: to change any, make a list of them all.
    """

    def __init__(self, columns: Columns, by_partition: dict[str, Stretch]) -> None:
        self.columns = columns
        self.by_partition = by_partition

    def __len__(self) -> int:
        return len(self.columns.ids)

    def __getitem__(self, index: Any) -> Any:
        return self._records[index]

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records)

    @cached_property
    def _records(self) -> list[Record]:
        ids, subjects, times_ms, data, field, payloads = self.columns
        partitions = [
            partition for partition, each in self.by_partition.items() for _ in each.positions
        ]
        positions = [position for each in self.by_partition.values() for position in each.positions]
        datas = plain_values({**data})
        fields = repeat(field)
        return list(
            map(Record, ids, subjects, times_ms, datas, fields, payloads, partitions, positions)
        )


def payload_field_of(records: Sequence[Record]) -> str | None:
    if isinstance(records, Stretches):
        return records.columns.payload_field
    return records[0].payload_field if records else None


def columns_of(records: Sequence[Record], field: str) -> Columns:
    """Raises `ValueError` unless each is a plain record with its payload at `field`."""
    if isinstance(records, Stretches):
        return records.columns
    payloads = [
        r.payload
        for r in records
        if r.payload
        and (r.payload_field, r.charset) == (field, UTF_8)
        and not (r.problem or r.unwanted or r.attributes)
    ]
    if len(payloads) < len(records):
        raise ValueError("a record is not a plain payload")
    datas = [record.data for record in records]
    [names] = set(map(tuple, datas))
    return Columns(
        [record.id for record in records],
        [record.subject for record in records],
        [record.time_ms for record in records],
        {name: [data[name] for data in datas] for name in names},
        field,
        payloads,
    )
