"""Limits how many runs go at once: a workflow's `max_active`, a backfill's or a loop's `parallel`.

A pool is one partition: an item for each slot that is taken, and then the queue, in order.
"""

from itertools import count

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Task
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.workflows.runs.state import QUEUED, Pool
from tidegate.workflows.runs.store import HOLDER_PREFIX, commit, load_for_update, pool_partition

_LIVE = "live#"


def live_pool(workflow: str, size: int, turn: str) -> Pool:
    return Pool(_LIVE + workflow, size, turn)


def is_live(pool: Pool) -> bool:
    return pool.name.startswith(_LIVE)


def size_of(rt: Runtime, pool: Pool) -> int:
    """An edit of `max_active` also holds for the runs that are already queued."""
    workflow = rt.project.workflows.get(pool.name.removeprefix(_LIVE)) if is_live(pool) else None
    return workflow.max_active if workflow else pool.size


def front(rt: Runtime, pool: Pool) -> tuple[list[str], dict[str, int]]:
    """The runs that hold a slot, and the free slot that each of the next in the queue may take."""
    holders: dict[int, str] = {}
    queued: list[str] = []
    for each in stored.load_all(rt.table, pool_partition(pool.name), str, limit=size_of(rt, pool)):
        if each.key.sort.startswith(HOLDER_PREFIX):
            holders[int(each.key.sort.removeprefix(HOLDER_PREFIX))] = each.value
        else:
            queued.append(each.value)
    free = (slot for slot in count() if slot not in holders)
    return list(holders.values()), dict(zip(queued, free, strict=False))


def admit(rt: Runtime, pool: Pool) -> None:
    """Gives the free slots to the first in the queue. On a `ConflictError`, call it again."""
    admitted = []
    try:
        for run_id, slot in front(rt, pool)[1].items():
            loaded = load_for_update(rt, run_id)
            if loaded is None or loaded.run.slot != QUEUED:
                raise ConflictError(f"the line of {pool.name} has moved; try again")
            loaded.run.slot = slot
            commit(rt, loaded, rt.now_ms())
            admitted.append(Task("run", run_id))
    finally:
        enqueue(rt, *admitted)
