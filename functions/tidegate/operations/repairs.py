"""Freezes, kills and repairs runs."""

from collections.abc import Callable
from typing import TypedDict, final

from msgspec.structs import replace

from tidegate.errors import NotFoundError, TidegateError, UsageError
from tidegate.operations import backfills, runs, workflows
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition import versions
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.dependencies import lineage
from tidegate.workflows.runs import repairs, rules
from tidegate.workflows.runs.control import Control, amend_control, load_control
from tidegate.workflows.runs.creation import next_serial
from tidegate.workflows.runs.latest import take_graph
from tidegate.workflows.runs.spans import ID_PREFIX
from tidegate.workflows.runs.state import Freezes, Run, Status
from tidegate.workflows.runs.store import amend, graph_of
from tidegate.workflows.triggers.upcoming import find_run

_PRESETS_MAX = 1000


@final
class AcceptedGaps(TypedDict):
    sink: str
    accepted: list[str]


class Rerun(runs.Run):
    nodes: list[str]  # those that were started afresh
    outdated: list[str]  # edited nodes that will run as they were, or keep an earlier result


# What any repair gives. The others are final, so that a test for `status` tells mypy it is a run.
Repaired = runs.Run | workflows.WorkflowSummary | backfills.BackfillProgress | AcceptedGaps


def set_frozen(
    rt: Runtime, target: str, frozen: bool, *, node: str | None = None
) -> runs.Run | workflows.WorkflowSummary:
    """`target` is a run's id or a workflow's name."""
    change = set_run_frozen if "@" in target else workflows.set_frozen
    return change(rt, target, frozen, node=node)


def set_run_frozen(rt: Runtime, run_id: str, frozen: bool, *, node: str | None = None) -> runs.Run:
    """The run need not be due yet."""
    run, is_stored = find_run(rt, run_id)
    if not is_stored and _preset(rt, run, node, frozen):
        return runs.run_summary(rt, run_id)
    above = load_control(rt, run.workflow).value.freezes

    def change(run: Run, graph: Graph) -> None:
        repairs.set_frozen(run, graph, node, frozen, above)
        rules.show_freezes(run, graph, rules.in_force(run, above))

    if run.ended and run.caller:
        _require_top_level(run)
    return _repair(rt, run_id, change, as_newest=run.ended)


def kill(
    rt: Runtime, target: str, *, node: str | None = None
) -> runs.Run | backfills.BackfillProgress:
    """`target` is a run's id, or a backfill's."""
    if target.startswith(ID_PREFIX) and "@" not in target:
        if node is not None:
            raise UsageError(f"{target} is not a run, so it has no nodes; name one of its runs")
        return backfills.kill_backfill(rt, target)
    return kill_run(rt, target, node=node)


def kill_run(rt: Runtime, run_id: str, *, node: str | None = None) -> runs.Run:
    """End the run, or one node of it, as failed, and stop its work."""

    def change(run: Run, graph: Graph) -> None:
        if node is not None:
            repairs.kill_node(run, graph, node, rt.now_ms())
        elif not repairs.kill(run, graph, rt.now_ms()) and not run.killed:
            raise TidegateError(f"{run.id} has already {run.status.word}; there is nothing to kill")

    return _repair(rt, run_id, change, as_newest=False)


def rerun(
    rt: Runtime,
    run_id: str,
    *,
    node: str | None = None,
    downstream: bool = False,
    latest: bool = False,
) -> Rerun:
    """With `latest` the run takes today's graph, and no `node` means those that need it."""
    again: list[str] = []
    outdated: list[str] = []

    def change(run: Run, graph: Graph) -> None:
        _require_top_level(run)
        named, edited = graph.order, versions.edited_since(rt.project, run.workflow, graph.workflow)
        if latest:
            graph, named = _take_latest(rt, run, graph)
        if node is not None:
            _require_node(rt, run, graph, node)
            named = [repairs.included_index(run, graph, node)]
        reset = repairs.rerun(run, graph, named, downstream=downstream)
        again[:] = (graph.names[index] for index in graph.order if index in reset)
        states = ((index, run.nodes[index]) for index in graph.order)
        old = (
            i for i, s in states if (s.status is Status.SUCCEEDED if latest else not s.started_ms)
        )
        outdated[:] = (graph.names[index] for index in old if graph.names[index] in edited)

    summary = _repair(rt, run_id, change, as_newest=True)
    return {**summary, "nodes": again, "outdated": outdated}


def _take_latest(rt: Runtime, run: Run, then: Graph) -> tuple[Graph, list[int]]:
    if run.workflow not in rt.project.workflows:
        raise TidegateError(
            f"the project no longer has workflow {run.workflow}; rerun it without --latest, "
            "or backfill its time under the workflow's new name"
        )
    digest, gone = versions.keep_latest(rt, run.workflow, then.workflow)
    today = versions.graph(rt, digest, (), run.chosen, gone)
    wanted = take_graph(run, then, today, digest, gone)
    return today, [index for index in today.order if index in wanted]


def set_success(rt: Runtime, run_id: str, node: str) -> runs.Run:
    def change(run: Run, graph: Graph) -> None:
        if run.ended:
            _require_top_level(run)
        repairs.set_success(run, graph, node, rt.now_ms())

    return _repair(rt, run_id, change, as_newest=True)


def accept_gap(rt: Runtime, sink: str) -> AcceptedGaps:
    """Let runs read a renamed or removed sink, although it lacks a part of their data."""
    rt.project.sink(sink)
    if rt.is_local:
        lineage.reconcile(rt)  # no tick may have seen the edit yet
    return {"sink": sink, "accepted": [lineage.describe(g) for g in lineage.accept_gaps(rt, sink)]}


def _repair(
    rt: Runtime, run_id: str, change: Callable[[Run, Graph], None], *, as_newest: bool
) -> runs.Run:
    """With `as_newest`, dependants use this run from now on, even if a backfill came later."""
    if not find_run(rt, run_id)[1]:
        raise TidegateError(f"{run_id} is not yet due; to hold it, run `tidegate freeze {run_id}`")
    rank = next_serial(rt).rank if as_newest else 0

    def apply(run: Run) -> bool:
        change(run, graph_of(rt, run))
        if not run.ended:
            run.repair_serial = max(run.repair_serial, rank)
        return True

    if (run := amend(rt, run_id, apply)) is None:
        raise NotFoundError(f"{run_id} is past its retention; backfill its time instead")
    return runs.summary(rt, run)


def _require_node(rt: Runtime, run: Run, graph: Graph, node: str) -> None:
    today = rt.project.workflows.get(run.workflow)
    if today and node in today.nodes and (node not in graph.index or node in run.retired):
        raise TidegateError(f"node {node} was added after {run.id} was made; add --latest")


def _require_top_level(run: Run) -> None:
    if run.caller:
        raise UsageError(f"{run.id} is part of {run.caller.run}; repair the node that called it")


def _preset(rt: Runtime, run: Run, node: str | None, frozen: bool) -> bool:
    """Stores the freeze of a run that is not yet due. False if it has been made meanwhile."""
    if node is not None:
        graph_of(rt, run).find(node)

    def change(control: Control) -> Control:
        if (control.cursor_ms or 0) > run.scheduled_ms:
            return control
        own = control.presets.get(run.scheduled_ms, Freezes())
        changed = repairs.overruled(own, node, frozen, control.freezes)
        every = control.presets | {run.scheduled_ms: changed}
        presets = {time_ms: each for time_ms, each in every.items() if each != Freezes()}
        if len(presets) > _PRESETS_MAX:
            raise TidegateError(
                f"{_PRESETS_MAX:,} coming runs of {run.workflow} are frozen; freeze the workflow"
            )
        return replace(control, presets=presets)

    return (amend_control(rt, run.workflow, change).cursor_ms or 0) <= run.scheduled_ms
