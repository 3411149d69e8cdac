"""Which pipes are polled, and what the table remembers of each one's poller."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Due, Key, Task
from tidegate.backends.stored import Stored
from tidegate.connectors.attempts import Attempts
from tidegate.connectors.connector import connector_of
from tidegate.errors import UnavailableError
from tidegate.project.sources import Source
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.leases import Lease
from tidegate.runtime.tasks import enqueue_when_due

POLLERS = "pollers"

_RACES_MAX = 10


class Progress(msgspec.Struct, frozen=True):
    """What a reader knows once all that it has read is committed."""

    caught_up_ms: int = 0  # all that the source held at this time is committed
    bookmark: bytes = b""  # for the pipe's next reader
    idle_until_ms: int = 0  # there is nothing to read before this
    finished: bool = False  # there will never be more to read
    backlog: int | None = None  # how many records the source still holds for us, if it tells


class Poller(msgspec.Struct, frozen=True):
    project: str = ""  # the digest of the project that may poll; any other's poller ends
    origin: str = ""  # the digest of the source that has caught up or finished
    type: str = ""  # of the source that left the bookmark
    progress: Progress = Progress()
    lease: Lease | None = None
    next_ms: int = 0  # no poller starts before this
    failures: int = 0  # in a row
    problem: str = ""  # the last of them
    attempts: Attempts = Attempts()


def is_polled(rt: Runtime, source: Source) -> bool:
    """A laptop has no event source mapping, so there every source that has a reader is polled."""
    connector = connector_of(source)
    is_read = bool(connector.reader) if rt.is_local else connector.needs_poller
    return is_read and not source.placeholder


def read_poller(rt: Runtime, pipe: str) -> Stored[Poller]:
    return stored.load_or(rt.table, Key(POLLERS, pipe), Poller())


def amend_poller(
    rt: Runtime, pipe: str, change: Callable[[Poller], Poller | None]
) -> Poller | None:
    """Stores and returns the result of `change`, unless that is None.

    A crash just after leaves the item due: when its lease ends, or else at `next_ms`.
    """
    for _ in range(_RACES_MAX):
        item = read_poller(rt, pipe)
        poller = change(item.value)
        if poller is None:
            return None
        due = _due(rt, pipe, poller)
        with suppress(ConflictError):
            rt.table.write(stored.swap(item, poller, due))
            if poller.lease is None:
                enqueue_when_due(rt, [due])
            return poller
    raise UnavailableError(f"the poller of pipe {pipe} is being changed by too many at once")


def _due(rt: Runtime, pipe: str, poller: Poller) -> Due | None:
    if not rt.live or poller.progress.finished:
        return None
    return Due(poller.lease.until_ms if poller.lease else poller.next_ms, Task("poll", pipe))
