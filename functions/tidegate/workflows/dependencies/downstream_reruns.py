"""Carries `rerun --downstream` on to the runs of other workflows that used the old result."""

from collections import defaultdict
from functools import partial

from tidegate.errors import TidegateError
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition.graph import WHOLE
from tidegate.workflows.dependencies.late_runs import decide_late_run
from tidegate.workflows.dependencies.waiters import readers_of
from tidegate.workflows.runs import repairs
from tidegate.workflows.runs.ids import COUNTED, parse_id
from tidegate.workflows.runs.state import External, Run
from tidegate.workflows.runs.store import amend, graph_of, is_replaced


def rerun_dependants(rt: Runtime, run: Run) -> None:
    """Safe to repeat, since a dependant that has used the new result is left alone."""
    waiting: dict[str, set[int]] = defaultdict(set)
    for reader in readers_of(rt, run):
        if parse_id(reader.run).kind in COUNTED:
            waiting[reader.run].add(reader.node)
    for run_id, nodes in waiting.items():
        amend(rt, run_id, partial(_rerun, rt, run, nodes))


def _rerun(rt: Runtime, upstream: Run, nodes: set[int], run: Run) -> bool:
    graph = graph_of(rt, run)
    used = [node for node in nodes if _used_old_result(rt, upstream, run, node)]
    if not used or is_replaced(rt, run):
        return False
    try:
        repairs.rerun(run, graph, graph.order if WHOLE in used else used, downstream=True)
    except TidegateError:
        # It is running, or its `rerun` settings forbid it.
        return decide_late_run(rt, run, is_wanted=False)
    run.repair_serial = max(rt.now_ms() + 1, upstream.repair_serial)
    return True


def _used_old_result(rt: Runtime, upstream: Run, run: Run, node: int) -> bool:
    started_ms = run.started_ms_of(node)
    if run.external_of(node) is not External.MET or not started_ms:
        return False
    if run.followed.get(node, {}).get(upstream.id) == upstream.repair_serial:
        return False
    # One that was let through before the rerun may have started in the middle of it.
    return started_ms < max(upstream.repair_serial, upstream.ended_ms or 0) and any(
        wait.workflow == upstream.workflow and wait.node in (None, *upstream.cascade)
        for wait in graph_of(rt, run).waits.get(node, ())
    )
