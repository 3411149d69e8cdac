"""Keeps track of the parts that may hold what the deployed project cannot move.

Plain `sam deploy` removes a part whatever it holds. `operations.pending` watches these.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Due, Key, Task
from tidegate.backends.stored import Stored
from tidegate.errors import UnavailableError
from tidegate.journal.log import task_of
from tidegate.project.model import Project
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import HOUR_MS

WATCH = Task("stranded", "all")
# Also the wait before the first alert, in which `tidegate deploy` ends and records its discards.
WATCH_EVERY_MS = HOUR_MS

_RACES_MAX = 10


class Watched(msgspec.Struct):
    alert_ms: int  # no alert goes out before this
    discarded: bool = False


class Watchlist(msgspec.Struct):
    parts: dict[str, Watched] = {}  # by the names that --discard takes


def read(rt: Runtime) -> Stored[Watchlist]:
    return stored.load_or(rt.table, Key("stranded"), Watchlist())


def parts_of(project: Project) -> set[str]:
    parts = {f"sink:{name}" for name in project.sinks}
    parts |= {f"workflow:{name}" for name in project.workflows}
    for name, pipe in project.pipes.items():
        parts |= {f"pipe:{name}", *(f"pipe:{name}/{target.name}" for target in pipe.to)}
        if queue := pipe.source.own_queue:
            parts.add(f"pipe:{name}/{queue}")
    return parts


def is_queue(part: str) -> bool:
    return part.partition("/")[2] in ("source-queue", "failure-queue")


def reconcile(rt: Runtime, before: Project | None) -> None:
    """Watch the parts that have left since `before`, and no longer those that are back."""
    present = parts_of(rt.project)
    back = present & read(rt).value.parts.keys()

    def forget(parts: dict[str, Watched]) -> None:
        for part in back:
            parts.pop(part, None)

    _amend(rt, parts_of(before) - present if before else (), forget)
    _enqueue_targets(rt, back)


def watch(rt: Runtime, part: str) -> None:
    """For a worker that cannot move what a part holds. It will call again, so this never raises."""
    with suppress(UnavailableError):
        _amend(rt, [part], lambda _: None)


def is_discarded(rt: Runtime, part: str) -> bool:
    watched = read(rt).value.parts.get(part)
    return watched is not None and watched.discarded


def discard(rt: Runtime, named: Collection[str], removed: Collection[str]) -> None:
    """After `tidegate deploy`. A pipe stands for its targets, and a queue that went was checked."""
    named = {*named, *filter(is_queue, removed)}
    found: set[str] = set()

    def mark(parts: dict[str, Watched]) -> None:
        found.update(part for part in parts if part in named or part.partition("/")[0] in named)
        for part in found & parts.keys():
            parts[part].discarded = True

    _amend(rt, named, mark)
    _enqueue_targets(rt, found)


def _amend(rt: Runtime, new: Iterable[str], change: Callable[[dict[str, Watched]], None]) -> None:
    next_ms = rt.now_ms() + WATCH_EVERY_MS
    for _ in range(_RACES_MAX):
        item = read(rt)
        before = stored.encode(item.value)
        for part in sorted(new):
            item.value.parts.setdefault(part, Watched(next_ms))
        change(item.value.parts)
        with suppress(ConflictError):
            if stored.encode(item.value) != before:
                # A crash just after this leaves the list due, and targets look again by themselves.
                rt.table.write(stored.swap(item, item.value, item.due or Due(next_ms, WATCH)))
            return
    raise UnavailableError("the list of removed parts has too many writers at once; try again")


def _enqueue_targets(rt: Runtime, parts: Iterable[str]) -> None:
    pairs = (part.removeprefix("pipe:").partition("/") for part in parts if not is_queue(part))
    enqueue(rt, *(task_of(pipe, target) for pipe, _, target in sorted(pairs) if target))
