"""Leases keep two workers from doing one job. Safety comes from conditional writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import (
    Check,
    ConflictError,
    Delete,
    Due,
    Key,
    MissingObjectError,
    Task,
    Write,
)
from tidegate.errors import UnavailableError
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import TICK_MS, enqueue_when_due
from tidegate.times import SECOND_MS

_LOCAL_RECHECK_MS = 3 * SECOND_MS


class Lease(msgspec.Struct, frozen=True, array_like=True):
    until_ms: int
    token: str
    process: int  # the holder on this machine; 0 in Lambda


def take(rt: Runtime) -> Lease:
    """A lease that ends with this invocation."""
    return Lease(rt.deadline_ms, rt.unique_name(), os.getpid() if rt.is_local else 0)


def is_held(rt: Runtime, lease: Lease | None) -> bool:
    """A lease whose local process has died is free, so that a restart need not wait for it."""
    if lease is None or lease.until_ms <= rt.now_ms():
        return False
    if lease.process:
        try:
            os.kill(lease.process, 0)
        except (ProcessLookupError, PermissionError):
            return False
    return True


def recheck_ms(rt: Runtime, lease: Lease) -> int:
    """The due time for an item under this lease: when its holder may be found dead."""
    if lease.process:
        return min(lease.until_ms, rt.now_ms() + _LOCAL_RECHECK_MS)
    return lease.until_ms


class Leasable(Protocol):
    lease: Lease | None


T = TypeVar("T", bound=Leasable)


class FencedLease(Generic[T]):
    """One worker's lease on a state item. Each of its writes swaps that item in the same
    transaction, so a worker that has been overtaken can change nothing."""

    def __init__(self, rt: Runtime, key: Key, default: T, task: Task) -> None:
        self.rt = rt
        self._task = task
        self._saved = stored.load_or(rt.table, key, default)
        self._saved_body = stored.encode(self._saved.value)
        self._lease = take(rt)
        self.state = self._saved.value
        self._others: list[FencedLease[Any]] = []

    def join(self, other: "FencedLease[Any]") -> None:
        """From now on, a commit of either stores both states."""
        self._others, other._others = [other], [self]

    def part(self) -> None:
        for each in (*self._others, self):
            each._others = []

    @property
    def is_taken(self) -> bool:
        return self.state.lease != self._lease and is_held(self.rt, self.state.lease)

    def commit(self, *writes: Write) -> None:
        """Store the state with `writes`, and take or keep the lease."""
        dues: dict[FencedLease[Any], Due | None] = {}
        for each in (self, *self._others):
            each.state.lease = each._lease
            dues[each] = Due(recheck_ms(self.rt, each._lease), each._task)
        self._write(dues, writes)

    def release(self, due_ms: int | None) -> None:
        """Store the state, if it has changed, and come back at `due_ms`."""
        self.state.lease = None
        due = None if due_ms is None else Due(due_ms, self._task)
        is_new_time = due != self._saved.due
        if is_new_time or stored.encode(self.state) != self._saved_body:
            self._write({self: due}, ())
        if is_new_time:
            enqueue_when_due(self.rt, [due])

    def check(self) -> None:
        """Raises `ConflictError` if this worker has been overtaken."""
        self.rt.table.write(Check(self._saved.key, self._saved.version))

    def end(self, *writes: Write) -> None:
        """Remove the state item, with `writes`, and leave no copy of it."""
        self.rt.table.write(Delete(self._saved.key, self._saved.version, scrubs=True), *writes)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """On an error, give the lease back, so that the next tick can try again."""
        try:
            yield
        except Exception as error:
            if isinstance(error, MissingObjectError):
                # Whoever overtook us has cleaned up; if nobody has, the object is really lost.
                self.check()
            with suppress(UnavailableError, ConflictError):
                self._give_back()
            raise

    def _give_back(self) -> None:
        # The state in memory may be half changed, so free the stored one.
        current = stored.load(self.rt.table, self._saved.key, type(self.state))
        if current and current.value.lease == self._lease:
            current.value.lease = None
            due = Due(self.rt.now_ms() + TICK_MS, self._task)
            self.rt.table.write(stored.swap(current, current.value, due))

    def _write(self, dues: "dict[FencedLease[Any], Due | None]", writes: tuple[Write, ...]) -> None:
        swaps = {each: stored.swap(each._saved, each.state, due) for each, due in dues.items()}
        version = self.rt.table.write(*swaps.values(), *writes)
        for each, swap in swaps.items():
            each._saved = stored.Stored(swap.key, each.state, version, swap.due)
            each._saved_body = swap.body
