"""What an edit of the project does to the sinks and workflows that runs depend on. No I/O.

Stored state goes by name, so a renamed sink starts empty and a renamed workflow has no runs.
Comparing each project with the one before tells these from what is truly new.
"""

from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from tidegate.project.model import Project
from tidegate.project.nodes import SinkView, TableView
from tidegate.project.workflows import Node, Workflow, dependencies_of, each_node
from tidegate.runtime.tasks import TICK_MS
from tidegate.workflows.definition.timetable import NEVER_MS

# They are kept in one item.
_KEPT_MAX = 500


class Feed(msgspec.Struct, frozen=True):
    """The pipes into a sink, and where it writes."""

    pipes: frozenset[str]
    bucket: str | None
    directory: str
    is_read: bool  # by any workflow
    ended_ms: int = NEVER_MS
    table: str | None = None


class Gap(msgspec.Struct, frozen=True):
    """A time in which a sink did not get the records of its pipes."""

    sink: str
    start_ms: int
    end_ms: int
    holder: str = ""  # the sink that got them, if that is known
    pipes: frozenset[str] = frozenset()  # the holder's
    workflow: str = ""  # the one workflow that misses them, having read the holder before


class Lineage(msgspec.Struct, frozen=True):
    project: str = ""  # the hash of the last project that was reconciled
    gaps: list[Gap] = []
    retired: dict[str, Feed] = {}  # the sinks that no pipe feeds any more
    renamed: dict[str, str] = {}  # workflows: each old name, and today's
    outline: str = ""  # the snapshot of that project's outline

    def names_of(self, workflow: str) -> list[str]:
        """Today's name for a workflow, then its earlier ones."""
        name = self.renamed.get(workflow, workflow)
        return [name, *(old for old, new in self.renamed.items() if new == name)]


def outline_of(project: Project) -> Project:
    """What `revised` needs of the earlier project. A filter may hold a key, so none is stored."""
    pipes = {
        name: {"source": pipe.source.stored(), "to": [{"sink": t.sink} for t in pipe.to if t.sink]}
        for name, pipe in project.pipes.items()
    }
    kept = {key: part for key, part in project.stored().items() if key in ("sinks", "workflows")}
    return Project.model_validate(kept | {"name": project.name, "pipes": pipes})


def revised(
    lineage: Lineage, before: Project, after: Project, now_ms: int, began_ms: Callable[[str], int]
) -> Lineage:
    """`began_ms` gives the time at which a sink first worked."""
    old, new = _feeds(before), _feeds(after)
    stopped = {n: replace(feed, ended_ms=now_ms) for n, feed in old.items() if n not in new}
    known = lineage.retired | old
    gaps = [
        replace(gap, end_ms=now_ms) if gap.sink in new and gap.end_ms == NEVER_MS else gap
        for gap in lineage.gaps
    ]
    moves = [
        Gap(name, 0, now_ms, holder, known[holder].pipes)
        for name in new
        if name not in old
        for holder in known
        # One that went in an earlier edit, and that nothing read, is not missed.
        if holder != name and (holder in old or known[holder].is_read)
        if _takes_over(new[name], known[holder], new.get(holder))
    ]
    for workflow, holder, name in _switches(before, after, sinks_of):
        is_known = holder in known and name in new
        if not is_known or Gap(name, 0, now_ms, holder, known[holder].pipes) in moves:
            continue
        end_ms = began_ms(name) if name in old else now_ms
        is_related = holder not in new or known[holder].pipes & new[name].pipes
        if is_related and (name not in old or began_ms(holder) + TICK_MS < end_ms):
            moves.append(Gap(name, 0, end_ms, holder, known[holder].pipes, workflow))
    # A sink also lacks what the one before it lacked.
    inherited = [
        replace(gap, sink=move.sink, end_ms=min(gap.end_ms, move.end_ms), workflow=move.workflow)
        for move in moves
        for gap in gaps
        if gap.sink == move.holder and gap.holder != move.sink and gap.start_ms < move.end_ms
    ]
    cut_off = [
        Gap(name, now_ms, NEVER_MS)
        for name, feed in stopped.items()
        if feed.pipes & set(after.pipes)
    ]
    # A view of a directory finds objects under any earlier path, but one of a table has only it.
    relocated = [
        Gap(name, 0, now_ms, name, known[name].pipes)
        for name in new
        if name in known and known[name].table != new[name].table
    ]
    retired = {name: feed for name, feed in (lineage.retired | stopped).items() if name not in new}
    return Lineage(
        after.digest,
        list(dict.fromkeys([*gaps, *moves, *inherited, *cut_off, *relocated]))[-_KEPT_MAX:],
        dict(list(retired.items())[-_KEPT_MAX:]),
        dict(list(_renamed(lineage.renamed, before, after).items())[-_KEPT_MAX:]),
    )


def sinks_of(project: Project, workflow: Workflow) -> set[str]:
    """The sinks that a workflow waits for or reads whole."""
    awaited = {wait.sink for wait in dependencies_of(workflow) if wait.sink}
    return awaited.union(*(whole_sinks(project, node) for node in workflow.nodes.values()))


def whole_views(node: Node) -> list[SinkView | TableView]:
    """The views of a node, or of one nested in it, that are of a whole sink or table."""
    views = (view for _, each in each_node({"": node}) for view in each.read.values())
    return [view for view in views if not isinstance(view, str)]


def whole_sinks(project: Project, node: Node) -> set[str]:
    return {sink for view in whole_views(node) if (sink := sink_behind(project, view))}


def sink_behind(project: Project, view: SinkView | TableView) -> str | None:
    """None for a table that no sink writes."""
    return view.sink if isinstance(view, SinkView) else project.tables.get(view.table)


def is_keyed(project: Project, sink: str) -> bool:
    """A keyed sink in `after` is read whole, whichever periods the run waits for."""
    return sink in project.sinks and bool(project.sinks[sink].key)


def _feeds(project: Project) -> dict[str, Feed]:
    read = {sink for each in project.workflows.values() for sink in sinks_of(project, each)}
    return {
        name: Feed(
            frozenset(pipes), sink.bucket, _directory(sink.path), name in read, table=sink.table
        )
        for name, sink in project.sinks.items()
        if (pipes := project.pipes_into(name))
    }


def _directory(path: str) -> str:
    """Paths that start with a variable have no directory in common."""
    return path.partition("{")[0].strip("/") or path


def _takes_over(feed: Feed, other: Feed, other_today: Feed | None) -> bool:
    """Whether a sink gets a pipe that the other has lost, or the place that it has left."""
    if other_today:
        return bool(feed.pipes & (other.pipes - other_today.pipes))
    is_in_place = (feed.bucket, feed.directory) == (other.bucket, other.directory)
    return (is_in_place and feed.table == other.table) or bool(feed.pipes & other.pipes)


def _switches(
    before: Project, after: Project, used_by: Callable[[Project, Workflow], set[str]]
) -> Iterator[tuple[str, str, str]]:
    """Each workflow that has dropped one name and taken up another, with the two."""
    for workflow in sorted(before.workflows.keys() & after.workflows.keys()):
        old, new = (used_by(each, each.workflows[workflow]) for each in (before, after))
        yield from ((workflow, a, b) for a in sorted(old - new) for b in sorted(new - old))


def _renamed(renamed: dict[str, str], before: Project, after: Project) -> dict[str, str]:
    """A workflow replaces another if it has that one's dependants, or else its nodes."""
    gone = {n: w for n, w in before.workflows.items() if w.schedule and n not in after.workflows}
    come = {n: w for n, w in after.workflows.items() if w.schedule and n not in before.workflows}
    switched = {(old, new) for _, old, new in _switches(before, after, _upstreams_of)}
    found = {}
    for old, settings in gone.items():
        scores = {
            new: (
                (old, new) in switched,
                each.nodes == settings.nodes,
                set(each.nodes) == set(settings.nodes) and _same_inputs(before, old, after, new),
            )
            for new, each in come.items()
        }
        top = max(scores.values(), default=())
        best = [new for new, score in scores.items() if score == top]
        if len(best) == 1 and any(top):
            found[old] = best[0]
    every = {old: found.get(new, new) for old, new in renamed.items()} | found
    return {old: new for old, new in every.items() if old not in after.workflows}


def _same_inputs(before: Project, old: str, after: Project, new: str) -> bool:
    return any(
        used_by(before, before.workflows[old]) & used_by(after, after.workflows[new])
        for used_by in (sinks_of, _upstreams_of)
    )


def _upstreams_of(_: Project, workflow: Workflow) -> set[str]:
    return {wait.workflow for wait in dependencies_of(workflow) if wait.workflow}
