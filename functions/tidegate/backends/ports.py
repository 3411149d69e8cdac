"""The ports through which the core does its I/O: the state table, an object store, the catalog of
Iceberg tables, a queue and a clock.

Any call may raise `UnavailableError`, and then a write may or may not have happened.
A call that is over one of the limits below raises `TooLargeError`, on every backend.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tidegate.errors import TidegateError, UnavailableError

ITEM_MAX_BYTES = 400 * 1024
PARTITION_KEY_MAX_BYTES = 2048
SORT_KEY_MAX_BYTES = 1024
TRANSACTION_MAX_WRITES = 100
TRANSACTION_MAX_BYTES = 4 * 1024 * 1024
OBJECT_KEY_MAX_BYTES = 1024
MESSAGE_MAX_BYTES = 1024 * 1024
DELAY_MAX_MS = 900_000

QUEUES = ("delivery", "sink", "step", "poller", "repair", "alerts")


class ConflictError(TidegateError):
    """A condition failed, or the write lost a race. Read again: it may be your own success."""


class MissingObjectError(TidegateError):
    """No object has that key."""


class RefusedError(UnavailableError):
    """The store answered, and will not do it: a retry helps only once someone has acted."""


class TooLargeError(TidegateError):
    """AWS would refuse this for its size."""


class Key(NamedTuple):
    partition: str
    sort: str = "-"


class Task(NamedTuple):
    """A hint that there may be work. `kind` picks the worker; see `tidegate.runtime.tasks`."""

    kind: str
    name: str
    detail: str = ""


class Due(NamedTuple):
    """From `at_ms` on, each tick sends `task`, until the item is rewritten or deleted."""

    at_ms: int
    task: Task


class Item(NamedTuple):
    key: Key
    body: bytes
    version: str  # new and unique at each write
    due: Due | None


class Expect(Enum):
    ABSENT = "absent"
    ANYTHING = "anything"


# A string is the version that the item must still have.
Condition = str | Expect


@dataclass(frozen=True, slots=True)
class Put:
    key: Key
    body: bytes
    expect: Condition
    due: Due | None = None
    expires_ms: int | None = None  # removed some time after this, perhaps days after


@dataclass(frozen=True, slots=True)
class Delete:
    key: Key
    expect: Condition = Expect.ANYTHING
    # Then the store drops the copies that it can reach of all that was ever deleted. It is slow.
    scrubs: bool = False


@dataclass(frozen=True, slots=True)
class Check:
    key: Key
    expect: Condition


Write = Put | Delete | Check


class Table(Protocol):
    """Reads are consistent, except `due`."""

    def get(self, key: Key) -> Item | None: ...

    def get_many(self, keys: Sequence[Key]) -> dict[Key, Item]:
        """Any number of keys, but not as one snapshot. Absent ones are left out."""

    def write(self, *writes: Write) -> str:
        """All or nothing, each key at most once. Returns the version of the items it put."""

    def delete_many(self, keys: Sequence[Key]) -> None:
        """Any number of keys, with no condition, and not atomically."""

    def query(
        self,
        partition: str,
        *,
        prefix: str = "",
        after: str | None = None,
        before: str | None = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[Item]:
        """Items in sort key order, read page by page. `after` and `before` are excluded."""

    def due(self, until_ms: int) -> Iterator[Due]:
        """What is due at or before `until_ms`. It comes from an index, which may lag."""


class ObjectInfo(NamedTuple):
    key: str
    size_bytes: int
    modified_ms: int
    etag: str


class Bucket(Protocol):
    """An object appears whole or not at all."""

    def put(self, key: str, data: bytes) -> None: ...

    def create(self, key: str, chunks: Iterable[bytes]) -> bool:
        """Stream a new object, in bounded memory. False if the key is taken."""

    def replace(self, key: str, data: bytes | Iterable[bytes], etag: str) -> bool:
        """Overwrite an object, in bounded memory. False if it is gone, or has another etag."""

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes: ...

    def stream(self, key: str) -> Iterator[bytes]: ...

    def download(self, key: str, path: Path) -> None: ...

    def head(self, key: str) -> ObjectInfo | None: ...

    def list(self, prefix: str) -> Iterator[ObjectInfo]:
        """In key order."""

    def delete(self, keys: Sequence[str]) -> None:
        """Any number of keys. An absent one is no error."""

    def locate(self, key: str) -> str:
        """Where a person finds it: `s3://bucket/key`, or a file's path."""


class ObjectStore(Protocol):
    def bucket(self, name: str | None = None) -> Bucket:
        """A bucket that the project names; by default the stack's own lake."""

    @property
    def state(self) -> Bucket:
        """Failed records and run outputs. They may be unmasked, so they avoid the lake."""


class CatalogEntry(NamedTuple):
    metadata_location: str  # empty for a table that is not Iceberg's
    version: str  # new at each write
    others: Mapping[str, Any] = {}  # what people and other tools have set, which a write keeps


class CatalogColumn(NamedTuple):
    name: str
    hive_type: str
    field_id: int


class Listing(NamedTuple):
    """What a catalog says of a table. Readers go by the metadata file; the rest is for people."""

    location: str
    metadata_location: str
    columns: Sequence[CatalogColumn]


class Catalog(Protocol):
    """Points each Iceberg table at its metadata. A name is `NAME` or `DATABASE.NAME`."""

    def get(self, name: str) -> CatalogEntry | None: ...

    def put(self, name: str, listing: Listing, over: CatalogEntry | None) -> None:
        """Raises `ConflictError` unless the entry is still `over`, or still absent."""


class Message(NamedTuple):
    body: str
    delay_ms: int = 0


class Queue(Protocol):
    def send(self, queue: str, messages: Sequence[Message]) -> None:
        """Any number of messages, to one of `QUEUES`."""


class Clock(Protocol):
    def now_ms(self) -> int: ...
