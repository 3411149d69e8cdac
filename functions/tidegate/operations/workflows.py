"""Operating and describing whole workflows."""

from msgspec.structs import replace

from tidegate.operations.runs import Json, page_of_runs
from tidegate.project.workflows import Dependency, Node, external_of, kind_of, parents_of
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.definition.versions import resolved
from tidegate.workflows.runs import repairs
from tidegate.workflows.runs.control import Control, amend_control, current_control
from tidegate.workflows.runs.state import Freezes
from tidegate.workflows.runs.store import open_runs


def set_enabled(rt: Runtime, workflow: str, enabled: bool) -> None:
    rt.project.workflow(workflow)

    def change(control: Control) -> Control:
        if control.enabled == enabled:
            return control
        return replace(control, enabled=enabled, resumed_ms=rt.now_ms())

    amend_control(rt, workflow, change)


def set_frozen(rt: Runtime, workflow: str, frozen: bool, *, node: str | None = None) -> Json:
    """It holds for the runs that have not ended, and for those to come."""
    graph = Graph(resolved(rt.project, workflow))

    def change(control: Control) -> Control:
        # A node that has left the file can still be unfrozen.
        if node is not None and node not in control.freezes.nodes:
            graph.find(node)
        freezes = repairs.overruled(control.freezes, node, frozen, Freezes())
        is_new = freezes != control.freezes
        return replace(control, freezes=freezes, changed=True) if is_new else control

    amend_control(rt, workflow, change)
    return workflow_summary(rt, workflow, latest=0)


def unfinished_runs(rt: Runtime, workflow: str) -> list[str]:
    """Their ids. The project need not have the workflow any more."""
    return list(open_runs(rt, workflow))


def workflow_summary(rt: Runtime, workflow: str, *, latest: int = 10) -> Json:
    settings = resolved(rt.project, workflow)
    control = current_control(rt, workflow)
    next_ms = next(control.coming(), None) if control.enabled else None
    runs = page_of_runs(rt, workflow, limit=latest, newest_first=True)["runs"] if latest else []
    return {
        "name": workflow,
        "schedule": settings.schedule,
        "timezone": settings.timezone,
        "referenceable": settings.referenceable,
        "enabled": control.enabled,
        "frozen": bool(control.freezes.whole),
        "frozen_nodes": sorted(control.freezes.nodes),
        "next_time": None if next_ms is None else iso(next_ms),
        "latest_runs": runs,
    }


def workflow_graph(rt: Runtime, workflow: str) -> Json:
    """`nodes` with their kinds, `edges` between them, and the outside dependencies as `waits`."""
    settings = resolved(rt.project, workflow)
    return {"name": workflow, "waits": _waits(settings.after)} | _body(settings.nodes)


def _body(nodes: dict[str, Node]) -> Json:
    described = [
        {"name": name, "kind": kind_of(node), "waits": _waits(external_of(node))}
        | ({"subflow": node.subflow} if node.subflow else {})
        | ({"body": _body(node.foreach.nodes)} if node.foreach else {})
        for name, node in nodes.items()
    ]
    parents = parents_of(nodes)
    edges = [{"from": parent, "to": name} for name in nodes for parent in parents[name]]
    return {"nodes": described, "edges": edges}


def _waits(waits: list[Dependency]) -> list[Json]:
    return [wait.stored() for wait in waits]
