"""How far a workflow, function or forward target has got in its pipe's journal."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from tidegate.backends import stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import Key, Task
from tidegate.backends.stored import Stored
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.leases import FencedLease, Lease


class Position(NamedTuple):
    """An entry, and an index into one partition's items in it."""

    seq: int
    item: int


class Batch(msgspec.Struct, rename={"partition": "lane"}):
    """Stored before its first push, so that every attempt sends the same events."""

    number: int
    cut_ms: int
    partition: str
    count: int
    start: Position | None  # in the journal, until the first failure
    blob: Blob | None = None  # a copy, from then on, so that the journal can move on
    attempts: int = 0
    first_attempt_ms: int = 0
    retry_ms: int = 0
    error: str = ""


class Cursor(msgspec.Struct):
    lease: Lease | None = None
    seen_seq: int = 0
    waiting: dict[str, Position] = {}  # by partition: its first unsent item, if it has one
    held: list[str] = []  # ordered partitions with a batch that awaits a retry
    parked: int = 0
    sending: Batch | None = None
    blocked: Batch | None = None
    skip: bool = False  # the operator has given up on the blocked batch
    batches: int = 0
    last_cut_ms: int = 0
    delivered: int = 0
    dead_lettered: int = 0
    discarded: int = 0

    @property
    def done_seq(self) -> int:
        """Nothing is needed from this entry or an earlier one."""
        needed = [*self.waiting.values(), self.sending.start if self.sending else None]
        return min([self.seen_seq, *(position.seq - 1 for position in needed if position)])


def cursor_key(pipe: str, target: str) -> Key:
    return Key(f"cursor#{pipe}#{target}")


def read_cursor(rt: Runtime, pipe: str, target: str) -> Cursor:
    return stored.load_or(rt.table, cursor_key(pipe, target), Cursor()).value


def lease_cursor(rt: Runtime, pipe: str, target: str) -> FencedLease[Cursor]:
    return FencedLease(rt, cursor_key(pipe, target), Cursor(), Task("deliver", pipe, target))


def parked_key(pipe: str, target: str, batch: Batch) -> Key:
    return Key(_parked(pipe, target), f"{batch.retry_ms:013d}#{batch.number:012d}")


def parked_batches(
    rt: Runtime, pipe: str, target: str, limit: int | None = None
) -> Iterator[Stored[Batch]]:
    """The batches that await a retry, soonest first."""
    return stored.load_all(rt.table, _parked(pipe, target), Batch, limit=limit)


def _parked(pipe: str, target: str) -> str:
    return f"parked#{pipe}#{target}"
