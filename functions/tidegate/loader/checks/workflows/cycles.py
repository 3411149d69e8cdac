"""Cycles over the whole project's graph, and subflows that nest too deep."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import islice, pairwise
from typing import TypeVar

from tidegate.loader.checks.findings import Finding, Findings
from tidegate.loader.checks.workflows.dependencies import each_wait
from tidegate.project.model import Project
from tidegate.project.values import KeyPath
from tidegate.project.workflows import (
    SUBFLOW_DEPTH_MAX,
    Dependency,
    Node,
    Workflow,
    each_node,
    parents_of,
)
from tidegate.workflows.definition.timetable import NEVER_MS, fires
from tidegate.workflows.definition.windows import narrowed, own_schedule, run_window

T = TypeVar("T")
# What each vertex waits for, and where that is written.
_Edges = dict[T, dict[T, KeyPath | None]]

_CYCLES_REPORTED_MAX = 20
_NAMES_SHOWN_MAX = 12
# Whether a shifted window reaches a run's own time is tried on this many times from 2026 on.
_SAMPLE_TIMES = 200
_SAMPLE_START_MS = 1_767_225_600_000

# A workflow and a node of it; or its start or end, which carry the workflow's own dependencies.
_Vertex = tuple[str, str]
_START, _END = "<start>", "<end>"


def check_cycles(project: Project) -> Findings:
    edges: _Edges[_Vertex] = {}
    for name, workflow in project.workflows.items():
        top = ("workflows", name)
        edges[name, _START] = {}
        edges[name, _END] = {(name, node): None for node in workflow.nodes}
        for node, parents in parents_of(workflow.nodes).items():
            edges[name, node] = {(name, parent): (*top, "nodes", node) for parent in parents}
            edges[name, node][name, _START] = None
        for key_path, waiter, wait in each_wait(name, workflow):
            if wait.workflow == name and wait.node and not _looks_back(project, workflow, wait):
                fix = f"write after: [{wait.node}], or match: previous for the run before"
                yield Finding(key_path, _problem([f"a run of {name}", "itself"], "waits for"), fix)
            elif wait.workflow and not _looks_back(project, workflow, wait):
                edges[name, waiter or _START][wait.workflow, wait.node or _END] = key_path
        for key_path, each in each_node(workflow.nodes, top):
            if each.foreach:
                yield from _check_body(each.foreach.nodes, (*key_path, "foreach", "nodes"))
    for key_path, cycle in _cycles(edges):
        names = [_spelled(vertex, cycle) for vertex in cycle]
        fix = "remove one of these dependencies"
        if any(vertex[0] != cycle[0][0] or vertex[1] == _END for vertex in cycle):
            fix += ", or give it match: previous or previous_day"
        yield Finding(key_path, _problem(names, "waits for"), fix)


def check_subflow_depth(project: Project) -> Findings:
    calls: _Edges[str] = {
        name: {
            node.subflow: (*key_path, "subflow")
            for key_path, node in each_node(workflow.nodes, ("workflows", name))
            if node.subflow in project.workflows and node.subflow
        }
        for name, workflow in project.workflows.items()
    }
    cycles = _cycles(calls)
    for key_path, cycle in cycles:
        yield Finding(key_path, _problem(cycle, "calls"), "remove one call")
    depths: dict[str, int] = {}
    for name in () if cycles else TopologicalSorter(calls).static_order():
        depths[name] = max((depths[child] + 1 for child in calls[name]), default=0)
        if depths[name] == SUBFLOW_DEPTH_MAX + 1:
            where = calls[name][max(calls[name], key=depths.__getitem__)] or ()
            deep = f"subflows nest {depths[name]} deep from here"
            problem = f"{deep}, and the limit is {SUBFLOW_DEPTH_MAX}"
            yield Finding(where, problem, "move the nodes of one into its caller")
    yield from () if cycles else _check_handlers(project, calls)


def _check_handlers(project: Project, calls: _Edges[str]) -> Findings:
    """`calls` has no cycle, so any that is found has an `on_failure` in it."""
    starts: _Edges[str] = {name: dict.fromkeys(called) for name, called in calls.items()}
    for name, workflow in project.workflows.items():
        if workflow.on_failure and workflow.on_failure in project.workflows:
            starts[name][workflow.on_failure] = ("workflows", name, "on_failure")
    for key_path, cycle in _cycles(starts):
        fix = "remove this on_failure, since a failure could start runs for ever"
        yield Finding(key_path, _problem(cycle, "starts"), fix)


def _check_body(nodes: Mapping[str, Node], key_path: KeyPath) -> Findings:
    parents = parents_of(nodes)
    edges: _Edges[str] = {name: dict.fromkeys(parents[name], (*key_path, name)) for name in nodes}
    for where, cycle in _cycles(edges):
        yield Finding(where, _problem(cycle, "waits for"), "remove one of these dependencies")


def _cycles(edges: _Edges[T]) -> list[tuple[KeyPath, list[T]]]:
    """Each cycle, with the key path of the edge that is taken out of `edges` to find the next."""
    found: list[tuple[KeyPath, list[T]]] = []
    while len(found) < _CYCLES_REPORTED_MAX:
        try:
            TopologicalSorter(edges).prepare()
            break
        except CycleError as error:
            cycle: list[T] = error.args[1][::-1]
        start, end = next((a, b) for a, b in pairwise(cycle) if edges[a][b])
        at = cycle.index(start)
        found.append((edges[start].pop(end) or (), [*cycle[at:-1], *cycle[: at + 1]]))
    return found


def _looks_back(project: Project, workflow: Workflow, wait: Dependency) -> bool:
    """Whether a run only ever waits for earlier times, which can make no cycle."""
    if wait.match not in ("previous", "previous_day"):
        return False
    try:
        ours = own_schedule(project, workflow)
        theirs = own_schedule(project, project.workflows.get(wait.workflow or ""))
    except ValueError:
        return True
    if not wait.shift_ms or ours is None or theirs is None:
        return True
    for time_ms in islice(fires(ours, _SAMPLE_START_MS, NEVER_MS), _SAMPLE_TIMES):
        whole = run_window(wait.match, wait.shift_ms, time_ms, ours.zone, ours)
        window = narrowed(wait.match, whole, theirs)
        if window and any(fires(theirs, max(window.first_ms, time_ms), window.last_ms)):
            return False
    return True


def _spelled(vertex: _Vertex, cycle: list[_Vertex]) -> str:
    workflow, node = vertex
    if node in (_START, _END):
        return workflow
    if (workflow, _START) in cycle and (workflow, _END) in cycle:
        return ""
    return node if all(other == workflow for other, _ in cycle) else f"{workflow}.{node}"


def _problem(names: list[str], verb: str) -> str:
    spelled = [name for name in names if name]
    distinct = [name for before, name in pairwise(["", *spelled]) if name != before]
    first, *rest = distinct if len(distinct) > 1 else distinct * 2
    if len(rest) > _NAMES_SHOWN_MAX:
        rest[_NAMES_SHOWN_MAX - 2 : -1] = ["..."]
    return f"this makes a cycle: {first} {verb} " + f", which {verb} ".join(rest)
