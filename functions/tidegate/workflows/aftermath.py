"""Does what a run owes to others after a write. Each part is safe to repeat."""

from tidegate.alerts import alert_hourly
from tidegate.observability import count, logger
from tidegate.runtime import Runtime
from tidegate.times import HOUR_MS, compact, iso
from tidegate.workflows import cascading, children, lateness, performing, places, rules
from tidegate.workflows.graph import CALLERS, Graph
from tidegate.workflows.ids import COUNTED, parse_id
from tidegate.workflows.spans import ID_PREFIX
from tidegate.workflows.state import Owed, Run, Status
from tidegate.workflows.waiters import send_news, warn_readers


def settle_debts(rt: Runtime, run: Run, graph: Graph) -> None:
    """Clears them in `run` only. A crash before its next commit has them done again."""
    owed = Owed(run.owed)
    for halt in run.halts:
        if graph.kinds[halt.node] in CALLERS:
            children.kill_children(rt, run, graph, halt)
        else:
            performing.stop_waiting_work(rt, run, graph, halt)
    if Owed.PLACE in owed and run.pool:
        places.admit(rt, run.pool)
    if Owed.STALENESS in owed:
        lateness.mark_dependants(rt, run)
    if run.cascade and run.status is Status.SUCCEEDED:
        cascading.rerun_dependants(rt, run)
        run.cascade = ()
    run.owed, run.halts = 0, []
    if run.renew and run.ended and not lateness.renew(rt, run):
        # Its dependants' late runs must stop waiting for one that will not come.
        run.renew, run.owed = False, Owed.NEWS
    if Owed.NEWS in owed and run.kind in COUNTED:
        if run.is_void:
            lateness.withdraw(rt, run)
        send_news(rt, run.workflow, compact(run.scheduled_ms))
        if run.stuck or run.status is Status.FAILED:
            warn_readers(rt, run.workflow, run.scheduled_ms)
    if Owed.NEWS in owed and run.caller:
        send_news(rt, run.workflow, parse_id(run.id).sort)
    _alert(rt, run, graph, owed)


def _alert(rt: Runtime, run: Run, graph: Graph, owed: Owed) -> None:
    """Last, so that a conflict in another part does not repeat an alert."""
    advice = f"Run `tidegate why {run.id}` for the cause."
    if Owed.FAILURE_ALERT in owed:
        logger.info("A run failed")
        count(RunsFailed=1)
        _send(rt, run, "failed", f"{_failure(run, graph)}. {advice}")
    if Owed.DEADLINE_ALERT in owed:
        count(DeadlinesMissed=1)
        due = iso(run.scheduled_ms + (graph.workflow.deadline_ms or 0))
        _send(rt, run, "missed its deadline", f"It had not ended by {due}. {advice}")


def _send(rt: Runtime, run: Run, happened: str, message: str) -> None:
    """Runs that come in floods share one alert an hour."""
    if run.kind == "event":
        alert_hourly(rt, f"An event run of {run.workflow} {happened}", message)
    elif run.backfill:
        alert_hourly(
            rt, f"A run of {run.workflow} in {ID_PREFIX}{run.backfill} {happened}", message
        )
    elif run.kind == "scheduled" and run.created_ms - run.scheduled_ms > HOUR_MS:
        alert_hourly(rt, f"A run of {run.workflow} that was catching up {happened}", message)
    else:
        rt.services.alert(f"Run {run.id} {happened}", message)


def _failure(run: Run, graph: Graph) -> str:
    """Names only: an error may quote a payload, and an alert leaves the stack."""
    if run.killed:
        return "It was killed"
    if failed := rules.unforgiven(run, graph):
        return f"Failed nodes: {', '.join(graph.names[index] for index in failed)}"
    if frozen := [graph.names[i] for i in graph.order if run.nodes[i].status is Status.FROZEN]:
        return f"Frozen nodes: {', '.join(frozen)}"
    return "What it depends on has failed or is frozen"
