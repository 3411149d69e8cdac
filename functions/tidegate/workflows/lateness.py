"""Late data: marks the runs that used an older revision, and their dependants, and renews them."""

from functools import partial

from tidegate.runtime import Runtime
from tidegate.workflows.control import load_control
from tidegate.workflows.definitions import as_scheduled, definition, keep_definition
from tidegate.workflows.ids import COUNTED
from tidegate.workflows.starting import create, new_run
from tidegate.workflows.state import Outside, Owed, Run
from tidegate.workflows.store import amend, counted_runs, nudge
from tidegate.workflows.waiters import readers_of

_NEAR_MAX = 200


def mark_stale(rt: Runtime, run: Run, *, renew: bool) -> bool:
    """False if that changes nothing. Only a whole run of a schedule's time is renewed."""
    renew = renew and run.kind in COUNTED and run.chosen is None and _makes_runs(rt, run.workflow)
    if run.is_void or (run.stale and (run.renew or not renew)):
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
    if run.is_void or not _makes_runs(rt, run.workflow):
        return False
    number = 1 + max((int(o.id.rpartition("-")[2]) for o in others if o.kind == "late"), default=0)
    # Today's graph, over the window that `run` had.
    then = definition(rt, run.definition)
    digest = as_scheduled(rt, keep_definition(rt, run.workflow), then.schedule, then.timezone)
    late = new_run(rt, run.workflow, digest, run.scheduled_ms, "late", str(number))
    late.serial = max(rt.now_ms(), *(other.rank + 1 for other in [run, *others]))
    late.interval, late.in_turn = run.interval, run.in_turn
    create(rt, late)
    return True


def earlier_renewal(rt: Runtime, late: Run) -> Run | None:
    """The run of the time before, while that time's late run is to come or to end.

    Each late run waits for just that one, so they go oldest first at a constant cost.
    """
    near = list(
        counted_runs(rt, late.workflow, 0, late.scheduled_ms - 1, reverse=True, limit=_NEAR_MAX)
    )
    runs = [run for run in near if run.scheduled_ms == near[0].scheduled_ms and not run.is_void]
    for run in runs:
        is_owed = run.renew and not any(other.replaces(run) for other in runs)
        if not run.stuck and (is_owed or (run.kind == "late" and not run.ended)):
            return run
    return None


def withdraw(rt: Runtime, void: Run) -> None:
    """A run has ended without starting, so it does not renew the stale runs of its time.

    A late run is not made again until more late data comes. One that a backfill had spared is.
    """

    def reconsider(run: Run) -> bool:
        run.renew = run.renew and void.kind != "late"
        run.owed |= Owed.NEWS
        return True

    others = list(counted_runs(rt, void.workflow, void.scheduled_ms, void.scheduled_ms))
    for run in others:
        if run.renew and run.rank < void.rank and not any(each.replaces(run) for each in others):
            amend(rt, run.id, reconsider)


def _makes_runs(rt: Runtime, workflow: str) -> bool:
    settings = rt.project.workflows.get(workflow)
    return bool(settings and settings.schedule) and load_control(rt, workflow).value.enabled
