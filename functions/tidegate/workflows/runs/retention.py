"""Removes a run, with its results, logs and objects, once `retention.runs` has passed."""

from tidegate.backends.ports import Delete
from tidegate.runtime.invocation import Runtime
from tidegate.times import HOUR_MS
from tidegate.workflows.runs.attempts import attempts_partition
from tidegate.workflows.runs.ids import parse_id
from tidegate.workflows.runs.store import LoadedRun, commit, load_run
from tidegate.workflows.runs.values import objects_prefix


def expiry_ms(rt: Runtime, ended_ms: int) -> int:
    return ended_ms + rt.project.retention.runs_ms


def remove(rt: Runtime, loaded: LoadedRun) -> None:
    run = loaded.run
    caller = load_run(rt, run.caller.run) if run.caller else None
    if caller and not caller.ended and not run.expired:
        commit(rt, loaded, max(expiry_ms(rt, rt.now_ms()), rt.now_ms() + HOUR_MS))
        return
    # From here on no repair can reopen it. A crash leaves it due, and the removal is repeated.
    run.expired = True
    commit(rt, loaded, loaded.saved.due_ms)
    rt.table.delete_many([item.key for item in rt.table.query(attempts_partition(run.id))])
    if keys := [each.key for each in rt.objects.state.list(objects_prefix(run.id))]:
        rt.objects.state.delete(keys)
    rt.table.write(Delete(parse_id(run.id).key))
