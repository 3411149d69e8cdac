"""Acts on sealed periods: starts the runs that wait for them, and marks stale ones."""

from collections.abc import Mapping
from functools import partial

from tidegate.backends.ports import Wake
from tidegate.runtime import Runtime
from tidegate.sinks import catalog
from tidegate.workflows.definitions import graph_of
from tidegate.workflows.lateness import mark_stale
from tidegate.workflows.state import Outside, Run
from tidegate.workflows.store import amend, nudge
from tidegate.workflows.waiters import readers_from


def on_sealed(rt: Runtime, task: Wake) -> None:
    sink = task.name
    notices = catalog.notices(rt, sink)
    if not notices:
        return
    newest: dict[int, int] = {}
    for notice in notices:
        newest[notice.start_ms] = max(notice.revision, newest.get(notice.start_ms, 0))
    for reader in list(readers_from(rt, f"sink:{sink}", min(newest))):
        first_ms, last_ms = reader.window
        # A notice may span many periods: all those before the sink began.
        if any(each.start_ms <= last_ms and first_ms < each.end_ms for each in notices):
            amend(rt, reader.run, partial(_tell, rt, sink, newest, reader.node))
    for notice in notices:
        # A crash before this repeats the telling, which changes nothing twice.
        catalog.dismiss(rt, sink, notice)


def _tell(rt: Runtime, sink: str, newest: Mapping[int, int], node: int, run: Run) -> bool:
    if run.outside_of(node) is not Outside.MET:
        return nudge(run, node, rt.now_ms())
    used = run.revisions_of(node).get(sink, {})
    if all(revision >= newest.get(start_ms, 0) for start_ms, revision in used.items()):
        return False
    workflow = rt.project.workflows.get(run.workflow) or graph_of(rt, run).workflow
    return mark_stale(rt, run, renew=workflow.on_late == "rerun")
