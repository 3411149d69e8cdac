"""The part of a schema, and of its records, that a condition can see. No I/O."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from tidegate.lake.jsonl import batched
from tidegate.lake.schema.fields import REST_COLUMN, Field, Schema, unpack, with_members
from tidegate.lake.schema.inference import Record
from tidegate.repair.erase.condition import Condition

T = TypeVar("T")

# Each batch is a query, which takes milliseconds to start.
_BATCH_RECORDS = 20_000
_BATCH_BYTES = 4 * 1024 * 1024


class Named:
    """Only the top-level keys that the condition names are typed and converted."""

    def __init__(self, condition: Condition, view: str) -> None:
        self.names = condition.names
        self.is_whole_row = view.lower() in condition.bare
        self._takes_all = self.is_whole_row or any(n.startswith(REST_COLUMN) for n in self.names)
        # After `id`, the key `Id` has the column `Id_1`.
        self._keys = self.names | {re.sub(r"_[0-9]+\Z", "", name) for name in self.names}

    def has(self, key: str) -> bool:
        return self._takes_all or (key.replace("\0", "_") or "_").lower() in self._keys

    def records(self, records: Sequence[Record]) -> list[Record]:
        keys = list(filter(self.has, dict.fromkeys(chain.from_iterable(records))))
        return [{key: each[key] for key in keys if key in each} for each in records]

    def schema(self, schema: Schema) -> Schema:
        members = {key: each for key, each in schema.root.parts.items() if self.has(key)}
        declared = {key: each for key, each in schema.declared.items() if key in members}
        rest = schema.rest if self._takes_all else ""
        return Schema(with_members(schema.root, members), declared, rest)


def filled(field: Field, other: Field) -> Field:
    """With the fields, at any depth, that only `other` has. No type changes."""
    if field.is_unused:
        return replace(other, name=field.name)
    if field.element is not None and other.element is not None:
        field = replace(field, element=filled(field.element, other.element))
    if field.members is None or field.pinned:
        return field
    members = {
        key: filled(each, other.parts[key]) if key in other.parts else each
        for key, each in field.members.items()
    }
    taken = {each.name.lower() for each in members.values()}
    added = {key: each for key, each in other.parts.items() if each.name.lower() not in taken}
    kinds = field.kinds or other.kinds * (other.members is not None)
    return with_members(replace(field, kinds=kinds), members | (added | members))


def unpacked(data: bytes) -> Schema:
    return unpack(data) if data else Schema()


def in_batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    return batched(items, size_of, _BATCH_RECORDS, _BATCH_BYTES)
