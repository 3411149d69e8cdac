"""The registers through which a run is notified of what it waits for, with no polling.

A run registers and then checks. Whoever changes the thing writes it and then reads the register,
so one of the two always sees the other.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Delete, Key
from tidegate.runtime.invocation import Runtime
from tidegate.times import DAY_MS, compact
from tidegate.workflows.definition.windows import Window
from tidegate.workflows.runs.ids import COUNTED
from tidegate.workflows.runs.state import External, Run
from tidegate.workflows.runs.store import amend, recheck

# An entry must outlast its run, which may wait long before its retention begins.
_ENTRY_SPARE_MS = 400 * DAY_MS
_WARNED_MAX = 100


class Waiter(msgspec.Struct, frozen=True, array_like=True):
    run: str
    node: int


class Reader(msgspec.Struct, frozen=True, array_like=True):
    """A node that depends on a range of a sink's periods, or of a workflow's times."""

    run: str
    node: int
    window: Window


def await_notification(rt: Runtime, workflow: str, subject: str, run: Run, node: int) -> None:
    """Asks for one notification. `subject` is a time as ids spell it, or a child's sort key."""
    key = Key(f"waiters#{workflow}", f"{subject}#{run.id}#{node}")
    # A crash just after leaves the run due, so it registers and checks again.
    write_entry(rt, key, Waiter(run.id, node))


def notify(rt: Runtime, workflow: str, subject: str | None = None) -> None:
    """Makes the runs that wait on one subject of a workflow, or on any, check again."""
    prefix = "" if subject is None else f"{subject}#"
    for each in list(stored.load_all(rt.table, f"waiters#{workflow}", Waiter, prefix=prefix)):
        amend(rt, each.value.run, partial(recheck, node=each.value.node, now_ms=rt.now_ms()))
        with suppress(ConflictError):  # it has registered anew
            # A crash before this repeats the notification.
            rt.table.write(Delete(each.key, each.version))


def warn_readers(rt: Runtime, workflow: str, time_ms: int) -> None:
    """Tells the runs that listen for a later time in their window that an earlier one has failed.

    They would find out when the later one ends, so telling the nearest few is enough.
    """

    def warn(run: Run, node: int) -> bool:
        return run.external_of(node) is External.PENDING and recheck(run, node, rt.now_ms())

    for reader in list(islice(readers_from(rt, f"workflow:{workflow}", time_ms), _WARNED_MAX)):
        if reader.window.first_ms <= time_ms < reader.window.last_ms:
            amend(rt, reader.run, partial(warn, node=reader.node))


def register_reader(rt: Runtime, source: str, run: Run, node: int, window: Window) -> None:
    """`source` is `sink:NAME` or `workflow:NAME`. The entry stays, for the sake of late data."""
    sort = f"{compact(window.last_ms)}#{compact(window.first_ms)}#{run.id}#{node}"
    # A crash just after leaves the run due, so it registers and checks again.
    write_entry(rt, Key(f"readers#{source}", sort), Reader(run.id, node, window))


def readers_of(rt: Runtime, run: Run) -> list[Reader]:
    """The readers whose range holds the run's time, if it is a run that others can wait for."""
    source = f"workflow:{run.workflow}"
    later = readers_from(rt, source, run.scheduled_ms) if run.kind in COUNTED else ()
    return [reader for reader in later if reader.window.first_ms <= run.scheduled_ms]


def readers_from(rt: Runtime, source: str, time_ms: int) -> Iterator[Reader]:
    """The readers whose range ends at or after `time_ms`."""
    found = stored.load_all(rt.table, f"readers#{source}", Reader, after=compact(time_ms))
    return (each.value for each in found)


def write_entry(rt: Runtime, key: Key, entry: object) -> None:
    expires_ms = rt.now_ms() + rt.project.retention.runs_ms + _ENTRY_SPARE_MS
    rt.table.write(stored.put(key, entry, expires_ms=expires_ms))
