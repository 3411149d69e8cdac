"""Decides whether a `write` may replace the result that its directory holds."""

from collections.abc import Callable, Mapping

import msgspec

from tidegate.project.model import Project
from tidegate.project.workflows import Node, ancestors_of, parents_of
from tidegate.workflows.definition.cron import Schedule
from tidegate.workflows.nodes.locations import Location, can_write

# A workflow's name, then those of any loops, then a node's.
NodePath = tuple[str, ...]


class Stamp(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Who wrote a result, and for what time. It is stored in the result's own footer."""

    project: str
    node: NodePath
    callers: tuple[NodePath, ...] = ()  # the `subflow` nodes that led to it, outermost first
    arguments: str = ""  # a digest of the loop items and subflow parameters that led to it
    run: str  # the outermost
    attempt: tuple[int, ...] = ()  # that run's node, and its attempt, where that made child runs
    time_ms: int
    is_event: bool = False
    rank: int = 0  # among the scheduled, backfill and late runs of one time
    has_old_parts: bool = False  # it replaced several parts, of which some may still be there


def rival(project: Project, directory: Location, found: Stamp, own: Stamp) -> str | None:
    """Names the result's other owner, if any. A node that is gone or has moved owns nothing."""
    # Only a bucket of the user's own can be shared. In ours, the project has been renamed.
    if directory.bucket and found.project != own.project:
        return f"project {found.project}"
    if found.node != own.node:
        node = _node_at(project, found.node)
        still_writes = node and node.directory and can_write(node.directory, directory)
        is_rival = still_writes and not are_alternatives(project, found.node, own.node)
        return describe(found.node) if is_rival else None
    if found.arguments == own.arguments:
        return None
    for theirs, ours in zip(found.callers, own.callers, strict=False):
        if theirs != ours:
            callers = (_node_at(project, each) for each in found.callers)
            still_calls = all(node and node.subflow for node in callers)
            is_rival = still_calls and not are_alternatives(project, theirs, ours)
            return f"the subflow that {describe(theirs)} calls" if is_rival else None
    if (found.run, found.attempt) == (own.run, own.attempt):
        return "another item of this loop"
    return None


def is_newer(found: Stamp, own: Stamp, schedule: Schedule | None) -> bool:
    if found.is_event and own.is_event:
        return (found.time_ms, found.run) > (own.time_ms, own.run)
    if found.time_ms == own.time_ms:
        return found.rank > own.rank > 0
    if schedule is None:
        return found.time_ms > own.time_ms
    # A manual run at 10:00 stands for the time of 02:00, whose late run may replace its result.
    next_ms = schedule.after(own.time_ms)
    return next_ms is not None and found.time_ms >= next_ms


def has_claim(
    newer: Stamp,
    own: Stamp,
    manual_schedule: Schedule | None,
    writes_here_at: Callable[[int], bool],
) -> bool:
    """Whether the directory is still that of the newer result's time, and of that time alone.

    An edit of a parameter may have given it to another day. And a manual run at midnight picks
    the directory of that day's run at 02:00, so it stands for that run.
    """
    if not writes_here_at(newer.time_ms):
        return False
    if manual_schedule is None:
        return True
    next_ms = manual_schedule.after(own.time_ms) or 0
    is_next = newer.time_ms < (manual_schedule.after(next_ms) or newer.time_ms + 1)
    last_ms = manual_schedule.before(next_ms)
    return not is_next or last_ms is None or writes_here_at(last_ms)


def describe(path: NodePath) -> str:
    return f"node {'.'.join(path[1:])} of workflow {path[0]}"


def are_alternatives(project: Project, one: NodePath, other: NodePath) -> bool:
    """Whether they are behind different arms of a branch, so that no run has both."""
    depth = next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    # Two items of a loop may take different arms.
    if depth != 1 or one[0] not in project.workflows:
        return False
    nodes = project.workflows[one[0]].nodes
    first, second = _arms_before(nodes, one[1]), _arms_before(nodes, other[1])
    return any(a == b and arms.isdisjoint(others) for a, arms in first for b, others in second)


def _arms_before(nodes: Mapping[str, Node], name: str) -> list[tuple[str, set[int]]]:
    """The branches that can skip the node, each with the arms that do not."""
    # A skip does not pass through a merge.
    parents = {n: each if nodes[n].merge is None else [] for n, each in parents_of(nodes).items()}
    return [
        (parent, arms)
        for child in ({name} | ancestors_of(parents, name) if name in nodes else ())
        for parent in parents[child]
        if (arms := {n for n, arm in enumerate(nodes[parent].branch or ()) if child in arm.then})
    ]


def _node_at(project: Project, path: NodePath) -> Node | None:
    workflow = project.workflows.get(path[0])
    nodes, node = workflow.nodes if workflow else {}, None
    for name in path[1:]:
        node = nodes.get(name)
        nodes = node.foreach.nodes if node and node.foreach else {}
    return node
