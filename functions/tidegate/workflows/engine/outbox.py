"""Sends the notifications in a run's outbox. Each is safe to repeat."""

from tidegate.observability import count, logger
from tidegate.runtime.alerts import Kind, alert
from tidegate.runtime.invocation import Runtime
from tidegate.times import HOUR_MS, compact, iso
from tidegate.workflows.definition import versions
from tidegate.workflows.definition.graph import CHILD_RUN_KINDS, Graph
from tidegate.workflows.dependencies import downstream_reruns, late_runs
from tidegate.workflows.dependencies.waiters import notify, warn_readers
from tidegate.workflows.engine import attempt_runner, child_runs, on_failure
from tidegate.workflows.runs import rules, slots
from tidegate.workflows.runs.ids import COUNTED, parse_id
from tidegate.workflows.runs.spans import ID_PREFIX
from tidegate.workflows.runs.state import Outbox, Run, Status


def send_outbox(rt: Runtime, run: Run, graph: Graph) -> None:
    """Empties the outbox only in memory. A crash before the next commit has it sent again."""
    outbox = Outbox(run.outbox)
    for attempt in run.to_stop:
        then = versions.graph(rt, attempt.definition, (), None) if attempt.definition else graph
        if then.kinds[attempt.node] in CHILD_RUN_KINDS:
            child_runs.kill_children(rt, run, then, attempt)
        else:
            attempt_runner.stop_attempt(rt, run, then, attempt)
    if Outbox.ON_FAILURE in outbox:
        on_failure.start_handlers(rt, run, graph)
        run.unhandled = {}
    if Outbox.SLOT in outbox and run.pool:
        slots.admit(rt, run.pool)
    if Outbox.STALENESS in outbox:
        late_runs.mark_dependants(rt, run)
    if run.cascade and run.status is Status.SUCCEEDED:
        downstream_reruns.rerun_dependants(rt, run)
        run.cascade = ()
    run.outbox, run.to_stop, run.late_run_ms = 0, [], None
    if run.needs_late_run and run.ended and not late_runs.start_late_run(rt, run):
        # Its dependants' late runs must stop waiting for one that will not come.
        run.needs_late_run, run.outbox = False, Outbox.NOTIFY
    if Outbox.NOTIFY in outbox and run.kind in COUNTED:
        if run.ended_unstarted:
            late_runs.reconsider_late_runs(rt, run)
        notify(rt, run.workflow, compact(run.scheduled_ms))
        if run.stuck or run.status is Status.FAILED:
            warn_readers(rt, run.workflow, run.scheduled_ms)
    if Outbox.NOTIFY in outbox and run.caller:
        notify(rt, run.workflow, parse_id(run.id).sort)
    _alert(rt, run, graph, outbox)


def _alert(rt: Runtime, run: Run, graph: Graph, outbox: Outbox) -> None:
    """Comes last, so that a conflict in another notification does not repeat an alert."""
    advice = f"Run `tidegate why {run.id}` for the cause."
    if Outbox.FAILURE_ALERT in outbox:
        logger.info("A run failed")
        count(RunsFailed=1)
        _send(rt, run, "run_failed", f"{_failure(run, graph)}. {advice}")
    if Outbox.DEADLINE_ALERT in outbox:
        count(DeadlinesMissed=1)
        due = iso(run.scheduled_ms + (graph.workflow.deadline_ms or 0))
        _send(rt, run, "deadline_missed", f"It had not ended by {due}. {advice}")


def _send(rt: Runtime, run: Run, kind: Kind, message: str) -> None:
    happened = "failed" if kind == "run_failed" else "missed its deadline"
    if flood := _flood_of(run):
        alert(rt, kind, f"{flood} {happened}", message, hourly=True)
    else:
        # A run that is repaired may fail again, but it has only one deadline.
        occasion = f"{run.repair_serial}#{run.ended_ms}" if kind == "run_failed" else "deadline"
        alert(rt, kind, f"Run {run.id} {happened}", message, occasion=occasion)


def _flood_of(run: Run) -> str | None:
    """Runs that come in floods share one subject, and so one alert an hour."""
    if run.kind == "event":
        return f"An event run of {run.workflow}"
    if run.kind == "failure":
        return f"An on_failure run of {run.workflow}"
    if run.backfill:
        return f"A run of {run.workflow} in {ID_PREFIX}{run.backfill}"
    if run.kind == "scheduled" and run.created_ms - run.scheduled_ms > HOUR_MS:
        return f"A run of {run.workflow} that was catching up"
    return None


def _failure(run: Run, graph: Graph) -> str:
    """Gives only names, since an error may quote a payload, and an alert leaves the stack."""
    if run.killed:
        return "It was killed"
    if failed := rules.unforgiven(run, graph):
        return f"Failed nodes: {', '.join(graph.names[index] for index in failed)}"
    if frozen := [graph.names[i] for i in graph.order if run.nodes[i].status is Status.FROZEN]:
        return f"Frozen nodes: {', '.join(frozen)}"
    return "What it depends on has failed or is frozen"
