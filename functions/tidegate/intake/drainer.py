"""Moves a pipe's inbox into its journal, many items to an entry."""

from tidegate.backends.ports import Task
from tidegate.intake import gathering, rounds
from tidegate.journal import inbox, log
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import MINUTE_MS

_ROUND_MAX_MS = 2 * MINUTE_MS


def drain(rt: Runtime, task: Task) -> None:
    pipe, timer = task.name, gathering.Timer(rt, task)
    drained, amount, can_wait = inbox.read_drained(rt, pipe), 0, False
    while rt.remaining_ms() > _ROUND_MAX_MS:
        # The last commit's items must be gone before the shards are read, or they come twice.
        rt.table.delete_many(drained.value.keys)
        log.delete_blobs(rt, drained.value.blobs)
        waiting = () if can_wait else inbox.items(rt, pipe, rounds.ROUND_MAX_ITEMS)
        items, is_full = rounds.one_round(waiting)
        if not items:
            if drained.value.keys:
                rt.table.write(inbox.swap(drained, inbox.naming(rt, drained.value, [])))
            timer.set(amount)
            return
        drained = rounds.commit(rt, pipe, drained, items)
        amount += len(items)
        can_wait = not is_full and timer.will_return(amount)
    enqueue(rt, task)
