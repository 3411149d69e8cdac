"""The record batch, which every source returns and every stage of a pipe takes.

A stage works on whole lists, since `map` and comprehensions cost a fraction of a loop that calls
a function for each step. A record that fails is set aside by its row, and the rest go on.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, groupby
from operator import attrgetter
from typing import Any, TypeVar

from tidegate.events.paths import MISSING
from tidegate.events.record import Record

T = TypeVar("T")
Event = dict[str, Any]


@dataclass
class RecordBatch(Sequence[Record]):
    """A source's records and, once they are decoded, the events that are still on their way."""

    records: list[Record]
    # These three have an item for each event. A row is the index of the event's record.
    events: list[Event] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    # The payload's own JSON, where the event holds only the fields that the pipe reads.
    verbatim: list[bytes | None] = field(default_factory=list)

    @classmethod
    def of(cls, records: Iterable[Record]) -> "RecordBatch":
        return cls(list(records))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Any:
        return self.records[index]

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    @cached_property
    def slices(self) -> dict[str, list[Record]]:
        """The records of each ordered partition."""
        slices: dict[str, list[Record]] = {}
        for partition, records in groupby(self.records, attrgetter("partition")):
            if partition is not None:
                slices.setdefault(partition, []).extend(records)
        return slices

    def named(self, new_id: Callable[[], str]) -> "RecordBatch":
        """Gives an id to each record that its source did not name."""
        for record in [each for each in self.records if not each.id]:
            record.id = new_id()
        return self

    def where(self, is_kept: Sequence[object]) -> "RecordBatch":
        """The same records, with only some of the events."""
        if all(is_kept):
            return self
        return RecordBatch(
            self.records,
            list(compress(self.events, is_kept)),
            list(compress(self.rows, is_kept)),
            list(compress(self.verbatim, is_kept)),
        )

    def without(self, rows: Container[int]) -> "RecordBatch":
        return self.where([row not in rows for row in self.rows]) if rows else self


def map_each(
    function: Callable[..., T],
    *lists: Iterable[Any],
    catching: type[Exception] | tuple[type[Exception], ...],
    instead: Any = None,
) -> tuple[list[T], dict[int, str]]:
    """The results, with `instead` where the function raised, and those errors by index."""
    results: list[T] = []
    errors: dict[int, str] = {}
    rest = map(function, *lists)
    while True:
        try:
            # On an error, `results` keeps what it has got, and `rest` goes on from the next item.
            results.extend(rest)
        except catching as error:
            errors[len(results)] = str(error)
            results.append(instead)
        else:
            return results, errors


def values_at(values: list[Any], steps: Iterable[str | int]) -> list[Any]:
    """What each value has at these names and indexes, or `MISSING`."""
    for step in steps:
        if isinstance(step, str):
            values = [each.get(step, MISSING) if type(each) is dict else MISSING for each in values]
        else:
            values = [
                each[step] if type(each) is list and -len(each) <= step < len(each) else MISSING
                for each in values
            ]
    return values
