"""Reads and writes a run, with the items that mirror it: its place, and the list of open runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tidegate.backends import stored
from tidegate.backends.ports import (
    Condition,
    ConflictError,
    Delete,
    Due,
    Expect,
    Item,
    Key,
    Put,
    Task,
    Write,
)
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import compact
from tidegate.workflows.definition import versions
from tidegate.workflows.definition.graph import WHOLE, Graph
from tidegate.workflows.runs.control import TRIES_MAX
from tidegate.workflows.runs.ids import COUNTED, PAST_THE_END, parse_id, runs_partition
from tidegate.workflows.runs.state import IN_LINE, NO_SLOT, External, Outbox, Run, Status

HOLDER_PREFIX = "0#"
WAITER_PREFIX = "1#"


class _Saved(NamedTuple):
    """A run as the table has it."""

    version: Condition = Expect.ABSENT
    body: bytes = b""
    due_ms: int | None = None
    slot: int = NO_SLOT
    is_open: bool = False


@dataclass
class Held:
    """A run to change in place and then `commit`."""

    run: Run
    saved: _Saved = field(default_factory=_Saved)

    @classmethod
    def of(cls, item: Item) -> "Held":
        run = stored.decode(item.body, Run)
        due_ms = item.due.at_ms if item.due else None
        return cls(run, _Saved(item.version, item.body, due_ms, run.slot, _is_listed(run)))


def hold(rt: Runtime, run_id: str) -> Held | None:
    item = rt.table.get(parse_id(run_id).key)
    return Held.of(item) if item else None


def load_run(rt: Runtime, run_id: str) -> Run | None:
    held = hold(rt, run_id)
    return held.run if held else None


def counted_runs(
    rt: Runtime,
    workflow: str,
    first_ms: int,
    last_ms: int,
    *,
    reverse: bool = False,
    limit: int | None = None,
) -> Iterator[Run]:
    """The scheduled, backfill and late runs in a range of times, both ends included."""
    after, before = compact(max(0, first_ms - 1)) + PAST_THE_END, compact(last_ms) + PAST_THE_END
    if after < before:
        partition = runs_partition(workflow)
        for item in rt.table.query(
            partition, after=after, before=before, reverse=reverse, limit=limit
        ):
            if parse_id(f"{workflow}@{item.key.sort}").kind in COUNTED:
                yield stored.decode(item.body, Run)


def is_replaced(rt: Runtime, run: Run) -> bool:
    others = counted_runs(rt, run.workflow, run.scheduled_ms, run.scheduled_ms)
    return any(other.replaces(run) for other in others)


def open_runs(rt: Runtime, workflow: str) -> Iterator[str]:
    """The ids of the runs that have not ended, oldest first."""
    return (f"{workflow}@{item.key.sort}" for item in rt.table.query(f"open#{workflow}"))


def pool_partition(name: str) -> str:
    return f"places#{name}"


def writes_for(held: Held, due_ms: int | None) -> list[Write]:
    run, saved, key = held.run, held.saved, parse_id(held.run.id).key
    due = None if due_ms is None else Due(due_ms, Task("run", run.id))
    writes: list[Write] = [stored.put(key, run, saved.version, due)]
    if run.slot != saved.slot:
        if saved.slot != NO_SLOT:
            writes.append(Delete(_place_key(run, saved.slot)))
        if run.slot != NO_SLOT:
            # Only this condition keeps two runs from one place.
            expect = Expect.ANYTHING if run.slot == IN_LINE else Expect.ABSENT
            writes.append(stored.put(_place_key(run, run.slot), run.id, expect))
    if _is_listed(run) != saved.is_open:
        listing = Key(f"open#{run.workflow}", key.sort)
        writes.append(Delete(listing) if saved.is_open else stored.put(listing, None))
    return writes


def commit(rt: Runtime, held: Held, due_ms: int | None, *, force: bool = False) -> None:
    """Raises `ConflictError` if anyone has written the run since it was read."""
    run = held.run
    if run.ended:
        leave_pool(run)
    writes = writes_for(held, due_ms)
    assert isinstance(writes[0], Put)
    body = writes[0].body
    if force or (body, due_ms) != (held.saved.body, held.saved.due_ms):
        # A crash just after leaves the run due at `due_ms`, which covers all that is left to do.
        version = rt.table.write(*writes)
        held.saved = _Saved(version, body, due_ms, run.slot, _is_listed(run))


def leave_pool(run: Run) -> None:
    if run.slot != NO_SLOT:
        run.slot = NO_SLOT
        run.outbox |= Outbox.SLOT


def amend(rt: Runtime, run_id: str, change: Callable[[Run], bool]) -> Run | None:
    """Change a run from outside and wake it, unless `change` returns False.

    The write also makes any step that is under way start again, and see what caused the change.
    """
    for _ in range(TRIES_MAX):
        held = hold(rt, run_id)
        if held is None or held.run.expired:
            return None
        if not change(held.run):
            return held.run
        try:
            commit(rt, held, rt.now_ms(), force=True)
        except ConflictError:
            continue
        enqueue(rt, Task("run", run_id))
        return held.run
    raise ConflictError(f"{run_id} is changing too quickly; try again")


def nudge(run: Run, node: int, now_ms: int) -> bool:
    """Have a run look again at what a node waits for. False if it no longer waits."""
    if run.ended:
        return False
    if node != WHOLE and run.nodes[node].status is Status.RUNNING:
        run.nodes[node].next_ms = now_ms
    elif run.external_of(node) is External.MET:
        return False
    else:
        run.set_external(node, External.UNKNOWN)
    return True


def _is_listed(run: Run) -> bool:
    return not run.ended and run.kind != "loop"


def _place_key(run: Run, slot: int) -> Key:
    assert run.pool is not None
    sort = WAITER_PREFIX + run.pool.turn if slot == IN_LINE else f"{HOLDER_PREFIX}{slot}"
    return Key(pool_partition(run.pool.name), sort)


def graph_of(rt: Runtime, run: Run) -> Graph:
    return versions.graph(rt, run.definition, run.loop_path, run.chosen)
