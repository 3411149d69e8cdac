"""Makes the scheduled runs. Each workflow's item is due at its next time, so nothing is scanned."""

from contextlib import suppress
from functools import partial
from itertools import islice

from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Task
from tidegate.project.workflows import Workflow
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import TICK_MS, enqueue, enqueue_when_due
from tidegate.runtime.tick import reconcile_again
from tidegate.workflows.definition.timetable import timetable_of
from tidegate.workflows.definition.versions import keep_definition
from tidegate.workflows.dependencies import lineage
from tidegate.workflows.dependencies.waiters import notify
from tidegate.workflows.runs import control as controls
from tidegate.workflows.runs import slots
from tidegate.workflows.runs.control import ON_TIME_MS, Control
from tidegate.workflows.runs.creation import new_scheduled_run
from tidegate.workflows.runs.state import Run
from tidegate.workflows.runs.store import RUNS_AT_ONCE, amend, creation_writes, open_runs


def reconcile(rt: Runtime) -> None:
    """Starts new schedules, and applies edited and removed workflows."""
    found = stored.load_all(rt.table, controls.PARTITION, Control)
    known = {each.key.sort: each.value for each in found}
    renames = lineage.current(rt)
    for name in sorted({*known, *rt.project.workflows}):
        control = known.get(name, Control())
        if control.cursor_ms is None and not rt.starts_schedules:
            continue
        earlier = {old: known[old] for old in renames.names_of(name)[1:] if old in known}
        revise = partial(_reconciled, rt, name, earlier)
        if revise(control) != control:
            controls.amend_control(rt, name, revise)
    for name, workflow in rt.project.workflows.items():
        # A raised `max_active` frees slots. On a conflict runs are moving, and pass them on.
        with suppress(ConflictError):
            slots.admit(rt, slots.live_pool(name, workflow.max_active, ""))


def _reconciled(rt: Runtime, name: str, earlier: dict[str, Control], control: Control) -> Control:
    """With no `start` of its own, a renamed workflow goes on from where it stopped."""
    workflow, now_ms = rt.project.workflows.get(name), rt.now_ms()
    if workflow and not workflow.start and control.timetable is None and earlier:
        ended = (controls.revised(each, rt.project, old, now_ms) for old, each in earlier.items())
        last = max(ended, key=lambda each: each.cursor_ms or 0)
        control = replace(control, cursor_ms=last.cursor_ms, edits=last.edits)
    return controls.revised(control, rt.project, name, now_ms)


def start_due(rt: Runtime, task: Task) -> None:
    name, now_ms = task.name, rt.now_ms()
    before = controls.load_control(rt, name)
    control = before.value
    if control.changed:
        _spread_change(rt, name)
        control = replace(control, changed=False)
    runs: list[Run] = []
    workflow = rt.project.workflows.get(name)
    # While old and new code overlap, times are left to the code that has the stored schedule.
    if control.timetable != timetable_of(rt.project, workflow):
        if control.cursor_ms is not None:
            # A tick of the old code may have put its schedule back, and died before saying so.
            reconcile_again(rt)
    elif workflow and control.enabled:
        control, runs = _make_runs(rt, name, caught_up(control, workflow, now_ms), now_ms)
    if control == before.value:
        return
    write = controls.control_write(before, control, now_ms)
    # The runs and the cursor move together, and a crash just after leaves the runs due.
    rt.table.write(write, *creation_writes(runs, now_ms))
    enqueue(rt, *(Task("run", run.id) for run in runs))
    enqueue_when_due(rt, [write.due])


def caught_up(control: Control, workflow: Workflow, now_ms: int) -> Control:
    """Moves the cursor over the missed times that `catchup` drops."""
    if workflow.catchup == "all" or control.timetable is None or control.history is None:
        return control
    first_ms = next(control.coming(last_ms=now_ms), None)
    if first_ms is None or first_ms >= max(control.resumed_ms, now_ms - ON_TIME_MS):
        return control
    if workflow.catchup == "latest":
        until_ms = min(now_ms, control.timetable.end_ms)
        cursor_ms = control.history.before(until_ms + 1) or first_ms
    else:
        cursor_ms = max(control.resumed_ms, now_ms - TICK_MS + 1)
    if cursor_ms <= first_ms:
        return control
    return replace(control, cursor_ms=cursor_ms, changed=True)


def _make_runs(rt: Runtime, name: str, control: Control, now_ms: int) -> tuple[Control, list[Run]]:
    times = list(islice(control.coming(last_ms=now_ms), RUNS_AT_ONCE))
    if not times:
        return control, []
    digest = keep_definition(rt, name)
    runs = [new_scheduled_run(rt, name, digest, control, time_ms) for time_ms in times]
    presets = {at_ms: each for at_ms, each in control.presets.items() if at_ms > times[-1]}
    return replace(control, cursor_ms=times[-1] + 1, presets=presets), runs


def _spread_change(rt: Runtime, name: str) -> None:
    """Has open runs apply new freezes, and dependants check whether their times will come."""
    for run_id in list(open_runs(rt, name)):
        amend(rt, run_id, lambda run: not run.ended)
    notify(rt, name)
