"""Late data: marks the runs that used an older revision, and their dependants, and renews them."""

from functools import partial

from tidegate.runtime import Runtime
from tidegate.workflows.control import load_control
from tidegate.workflows.definitions import keep_definition
from tidegate.workflows.ids import COUNTED
from tidegate.workflows.starting import create, new_run
from tidegate.workflows.state import Outside, Owed, Run
from tidegate.workflows.store import amend, counted_runs, nudge
from tidegate.workflows.waiters import readers_of


def mark_stale(rt: Runtime, run: Run, *, renew: bool) -> bool:
    """False if that changes nothing. Only a whole run of a schedule's time is renewed."""
    renew = renew and run.kind in COUNTED and run.chosen is None and _makes_runs(rt, run.workflow)
    if run.stale and (run.renew or not renew):
        return False
    run.stale, run.renew = True, renew
    run.owed |= Owed.STALENESS
    return True


def mark_dependants(rt: Runtime, run: Run) -> None:
    def mark(dependant: Run, node: int) -> bool:
        if dependant.outside_of(node) is Outside.MET:
            return mark_stale(rt, dependant, renew=run.renew)
        # It may be deciding right now that it is met.
        return nudge(dependant, node, rt.now_ms())

    for reader in readers_of(rt, run) if run.kind in COUNTED else ():
        amend(rt, reader.run, partial(mark, node=reader.node))


def renew(rt: Runtime, run: Run) -> bool:
    """Start the late run that follows `run`, unless a newer run has. False if none can come."""
    others = list(counted_runs(rt, run.workflow, run.scheduled_ms, run.scheduled_ms))
    if any(other.replaces(run) for other in others):
        return True
    if not _makes_runs(rt, run.workflow):
        return False
    number = 1 + max((int(o.id.rpartition("-")[2]) for o in others if o.kind == "late"), default=0)
    digest = keep_definition(rt, run.workflow)
    late = new_run(rt, run.workflow, digest, run.scheduled_ms, "late", str(number))
    late.serial = max(rt.now_ms(), *(other.rank + 1 for other in [run, *others]))
    create(rt, late)
    return True


def _makes_runs(rt: Runtime, workflow: str) -> bool:
    settings = rt.project.workflows.get(workflow)
    return bool(settings and settings.schedule) and load_control(rt, workflow).value.enabled
