"""Scheduled runs that are not yet due. They can be shown and frozen, though none is stored."""

from datetime import UTC

from tidegate.errors import NotFoundError, UsageError
from tidegate.runtime.invocation import Runtime
from tidegate.times import parse_time
from tidegate.workflows.definition.versions import keep_definition
from tidegate.workflows.dependencies.upstream import look_up_dependencies
from tidegate.workflows.runs import rules
from tidegate.workflows.runs.control import current_control
from tidegate.workflows.runs.creation import new_scheduled_run
from tidegate.workflows.runs.ids import is_run_id, parse_id
from tidegate.workflows.runs.state import Run
from tidegate.workflows.runs.store import graph_of, load_run


def find_run(rt: Runtime, run_id: str) -> tuple[Run, bool]:
    """A run, and whether it is stored."""
    if not is_run_id(run_id):
        raise UsageError(
            f"{run_id[:100]!r} is not a run's id, such as load@20261101T050000Z; "
            "`tidegate runs WORKFLOW` lists them"
        )
    if run := load_run(rt, run_id):
        return run, True
    if run := _upcoming_run(rt, run_id):
        return run, False
    # It may have become due between the two reads.
    if run := load_run(rt, run_id):
        return run, True
    workflow = parse_id(run_id).workflow
    rt.project.workflow(workflow)
    raise NotFoundError(f"there is no run {run_id}; `tidegate runs {workflow}` lists them")


def _upcoming_run(rt: Runtime, run_id: str) -> Run | None:
    identity = parse_id(run_id)
    time_ms = parse_time(identity.time, UTC)
    control = current_control(rt, identity.workflow)
    if identity.kind != "scheduled" or time_ms not in control.coming(time_ms, time_ms):
        return None
    digest = keep_definition(rt, identity.workflow)
    run = new_scheduled_run(rt, identity.workflow, digest, control, time_ms)
    graph, freezes = graph_of(rt, run), rules.in_force(run, control.freezes)
    # It is judged as before its time, so that nothing starts or ends.
    while lookups := rules.advance(run, graph, freezes, min(rt.now_ms(), time_ms - 1)).lookups:
        for index in lookups:
            look_up_dependencies(rt, run, graph, index, listen=False)
    return run
