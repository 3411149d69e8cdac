"""Each workflow as its runs keep it: stored by hash, with nothing left to look up elsewhere."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from tidegate.backends import snapshots
from tidegate.project.model import Project
from tidegate.project.workflows import Dependency, Node, Workflow, dependencies_of, external_of
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition.edits import changed_nodes, in_same_order
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.definition.renames import whole_views
from tidegate.workflows.definition.windows import match_of

T = TypeVar("T")

_CACHED_PROJECTS_MAX = 8
_CACHED_GRAPHS_MAX = 2048

_graphs: dict[tuple[object, ...], Graph] = {}


def per_project(compute: Callable[[Project], T]) -> Callable[[Project], T]:
    """Caches a function of a project by its digest, since a project cannot be hashed."""
    known: dict[str, T] = {}

    def cached(project: Project) -> T:
        if (found := known.get(project.digest)) is None:
            if len(known) >= _CACHED_PROJECTS_MAX:
                known.clear()
            found = known[project.digest] = compute(project)
        return found

    return cached


def resolved(project: Project, name: str) -> Workflow:
    """The workflow with its zone and each implied `match` written out."""
    return _resolver(project)(name)


@per_project
def awaited_nodes(project: Project) -> dict[str, set[str]]:
    """By workflow: the nodes that others depend on by name."""
    found: dict[str, set[str]] = {}
    for workflow in project.workflows.values():
        for wait in dependencies_of(workflow):
            if wait.workflow and wait.node:
                found.setdefault(wait.workflow, set()).add(wait.node)
    return found


def keep_definition(rt: Runtime, name: str) -> str:
    return snapshots.keep(rt.objects, resolved(rt.project, name))


def as_scheduled(rt: Runtime, digest: str, cron: str | None, timezone: str | None) -> str:
    """The definition under an earlier schedule, whose times keep their days and parameters."""
    workflow = definition(rt, digest)
    if (workflow.schedule, workflow.timezone) == (cron, timezone):
        return digest
    earlier = workflow.model_copy(update={"schedule": cron, "timezone": timezone})
    return snapshots.keep(rt.objects, earlier)


def keep_latest(rt: Runtime, name: str, then: Workflow) -> tuple[str, tuple[str, ...]]:
    """Today's definition for a run that began with `then`, and the nodes that are gone from it."""
    today, gone = in_same_order(then, resolved(rt.project, name))
    times = then if then.schedule else today  # today's `after` may need a schedule
    return as_scheduled(rt, snapshots.keep(rt.objects, today), times.schedule, times.timezone), gone


def edited_since(project: Project, name: str, then: Workflow) -> list[str]:
    """The nodes that a run which began with `then` would not run as today's project says."""
    return changed_nodes(then, resolved(project, name)) if name in project.workflows else []


def definition(rt: Runtime, digest: str) -> Workflow:
    return snapshots.recall(rt.objects, digest, Workflow)


def graph(
    rt: Runtime,
    digest: str,
    loop_path: tuple[str, ...],
    chosen: tuple[str, ...] | None,
    retired: tuple[str, ...] = (),
) -> Graph:
    key = (digest, loop_path, chosen, retired)
    if (found := _graphs.get(key)) is None:
        if len(_graphs) >= _CACHED_GRAPHS_MAX:
            _graphs.clear()
        found = _graphs[key] = Graph(definition(rt, digest), loop_path, chosen, retired)
        # A node that reads a sink whole waits too, if the sink has a gap.
        for index in found.order if not loop_path else ():
            if whole_views(found.nodes[index]):
                found.waits.setdefault(index, [])
    return found


@per_project
def _resolver(project: Project) -> Callable[[str], Workflow]:
    return cache(lambda name: _resolve(project, project.workflow(name)))


def _resolve(project: Project, workflow: Workflow) -> Workflow:
    def wait(each: Dependency) -> Dependency:
        return each.model_copy(update={"match": match_of(project, workflow, each)})

    def node(each: Node) -> Node:
        changes: dict[str, object] = {}
        if external_of(each):
            changes["after"] = [a if isinstance(a, str) else wait(a) for a in each.after]
            if loop := each.foreach:
                changes["foreach"] = loop.model_copy(update={"nodes": nodes(loop.nodes)})
        return each.model_copy(update=changes) if changes else each

    def nodes(body: dict[str, Node]) -> dict[str, Node]:
        return {name: node(each) for name, each in body.items()}

    zone, after = workflow.timezone or project.timezone, [wait(each) for each in workflow.after]
    changes = {"timezone": zone, "after": after, "nodes": nodes(workflow.nodes)}
    return workflow.model_copy(update=changes)
