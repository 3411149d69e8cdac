"""Typed values in table items and staged files: one byte of format version, then MessagePack.

Within a format version a struct may gain a field with a default. It never loses, renames or
reorders one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from tidegate.backends.ports import Condition, Due, Expect, Item, Key, Put, Table
from tidegate.errors import UnavailableError

FORMAT_VERSION = 1

T = TypeVar("T")


class TooNewError(UnavailableError):
    """Old and new code overlap during a deployment, so this is retried like an outage."""


def require_known_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise TooNewError(
            f"this data has format {version}, and this Tidegate reads up to {FORMAT_VERSION}; "
            "upgrade Tidegate, or wait for the deployment to finish"
        )


def encode(value: object) -> bytes:
    return bytes([FORMAT_VERSION]) + msgspec.msgpack.encode(value)


def decode(data: bytes, kind: type[T]) -> T:
    require_known_format(data[0])
    return msgspec.msgpack.decode(memoryview(data)[1:], type=kind)


@dataclass(frozen=True, slots=True)
class Stored(Generic[T]):
    key: Key
    value: T
    version: Condition  # what a write that builds on this value must expect
    due: Due | None = None


def from_item(item: Item, kind: type[T]) -> Stored[T]:
    return Stored(item.key, decode(item.body, kind), item.version, item.due)


def load(table: Table, key: Key, kind: type[T]) -> Stored[T] | None:
    item = table.get(key)
    return from_item(item, kind) if item else None


def load_or(table: Table, key: Key, default: T) -> Stored[T]:
    """The stored value, or `default` as one that is yet to be created."""
    return load(table, key, type(default)) or Stored(key, default, Expect.ABSENT)


def load_all(table: Table, partition: str, kind: type[T], **bounds: Any) -> Iterator[Stored[T]]:
    """`Table.query`, decoded."""
    return (from_item(item, kind) for item in table.query(partition, **bounds))


def put(
    key: Key,
    value: object,
    expect: Condition = Expect.ANYTHING,
    due: Due | None = None,
    expires_ms: int | None = None,
) -> Put:
    return Put(key, encode(value), expect, due, expires_ms)


def swap(stored: Stored[T], value: T, due: Due | None = None) -> Put:
    """A write that succeeds only if nobody has written since `stored` was read."""
    return put(stored.key, value, stored.version, due)
