"""Names the places that an erase cannot judge or reach, each with what clears it."""

import re
import shlex
from collections.abc import Iterator

from tidegate.journal import log
from tidegate.journal.cursors import read_cursor
from tidegate.lake.paths import INVALID_PREFIX, MANIFEST_PREFIX, TABLE_PREFIX, parse_template
from tidegate.project.model import Project
from tidegate.project.nodes import SinkView, TableView, TableWrite
from tidegate.project.workflows import Node, dependencies_of, each_node, reachable
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.plan import Kind, Remaining
from tidegate.repair.erase.unpublished import unfound
from tidegate.sinks import catalog
from tidegate.times import DAY_MS, iso

_RECOVERY_MS = 35 * DAY_MS

# A sink, table, directory or workflow, and its name.
_Holder = tuple[str, str]


class _Places:
    def __init__(self, erasure: Erasure) -> None:
        self._erasure, self._rt, self._plan = erasure, erasure.rt, erasure.plan
        self._project, self._target = erasure.rt.project, erasure.turn.report.target
        self._pipes = erasure.pipes if self._plan.sink else []

    def unreadable(self) -> Iterator[Remaining]:
        again, sink = self._erase(self._target), self._plan.sink
        unread = "that today's stages or the condition cannot read"
        if unfound.is_any_left(self._erasure):
            text = (
                "the archive: the records of some of these rows do not match, as the pipe now "
                "makes other rows of them; erase again by a column that has not changed"
            )
            yield _one("unreadable records", text, again)
        for place, by_pipe in self._plan.unjudged.items():
            for pipe, left in by_pipe.items():
                amount, date = f"{left.amount:,}", iso(left.until_ms)
                if place in ("archive", "failures"):
                    text = f"the {place} of pipe {pipe}: {amount} {unread}; mend that first"
                    yield _one("unreadable records", text, again, left.until_ms)
                elif place == "invalid":
                    prefix = f"{INVALID_PREFIX}{sink}/"
                    folder = self._rt.objects.bucket(self._erasure.sink.bucket).locate(prefix)
                    text = f"{prefix}: {amount} that the condition cannot read"
                    yield _one("unreadable records", text, self._removal(folder))
                elif place == "elsewhere":
                    text = f"{amount} of the table's earlier files, which lie outside its prefix"
                    yield _one("unreadable records", text, "aws s3 rm s3://BUCKET/KEY")
                else:
                    owner = f"pipe {pipe}" if pipe else f"table {self._plan.table}"
                    text = (
                        f"work files of {owner}: {amount} that a crash left, or that are about to "
                        f"be committed; an erase from {date} on removes them"
                    )
                    yield _one("unreadable records", text, again)

    def other_sinks(self) -> Iterator[Remaining]:
        """Those that share a pipe with it. For a table that nodes write, those that they read."""
        pipes = filter(None, map(self._project.pipes.get, self._pipes))
        names = {each.sink for pipe in pipes for each in pipe.to if each.sink}
        fed = (each for pipe in self._pipes for each in log.read_head(self._rt, pipe).value.newest)
        names |= {each.removeprefix("sink:") for each in fed if each.startswith("sink:")}
        if self._plan.sink:
            writer = catalog.writer_state(self._rt, self._plan.sink)
            names |= {writer.first_table, writer.table} - {"", self._plan.table}
        else:
            edges = list(_edges(self._project))
            sources = reachable([self._own], lambda to: (a for a, b in edges if b == to))
            names = {name for kind, name in sources - {self._own} if kind in ("sink", "table")}
        for name in sorted(names - {self._plan.sink}):
            is_known = name in self._project.sinks or name in self._project.tables
            text = name if is_known else f"{name}, which must first be put back into the project"
            yield _one("other sinks", text, self._erase(name))
        for pipe in self._pipes:
            for target, seq in log.read_head(self._rt, pipe).value.newest.items():
                if log.task_of(pipe, target).kind == "sink":
                    continue
                cursor = read_cursor(self._rt, pipe, target)
                held_seq = min(seq, self._plan.held_seqs.get(pipe, seq))
                if cursor.done_seq < held_seq or cursor.parked or cursor.blocked or cursor.sending:
                    text = (
                        f"the events that pipe {pipe} has yet to deliver to {target}; once it has"
                    )
                    yield _one("other sinks", f"{text}, or has given up", self._erase(self._target))

    def downstream(self) -> Iterator[Remaining]:
        edges = list(_edges(self._project))
        pipes = filter(None, map(self._project.pipes.get, self._pipes))
        fed = {("workflow", to.workflow) for pipe in pipes for to in pipe.to if to.workflow}
        reached = fed | reachable([self._own, *fed], lambda of: (b for a, b in edges if a == of))
        writers = {a for a, b in edges if b == self._own}
        until_ms = self._rt.now_ms() + self._project.retention.runs_ms
        for name in sorted(name for kind, name in reached | writers if kind == "workflow"):
            yield _one("runs", f"the inputs, outputs and logs of workflow {name}", None, until_ms)
        for kind, name in sorted(reached - {self._own}):
            if kind == "table":
                yield _one("dependants", f"table {name}", self._erase(name))
            elif kind == "directory":
                workflow = min(a[1] for a, b in edges if b == (kind, name))
                text = f"{name}, for each run of workflow {workflow} that read the rows"
                yield _one("dependants", text, self._command("rerun RUN --downstream"))

    def stores(self) -> Iterator[Remaining]:
        yield from self._earlier_buckets()
        if self._rt.is_local:
            return
        # The stack's own buckets keep no versions.
        if self._plan.sink and (bucket := (sink := self._erasure.sink).bucket):
            own = f"{TABLE_PREFIX}{sink.table}-" if sink.table else None
            prefix = own or parse_template(sink.path).fixed_prefix
            text = (
                f"earlier versions in s3://{bucket} under /{prefix}, /{INVALID_PREFIX} and "
                f"/{MANIFEST_PREFIX}, if the bucket keeps versions"
            )
            yield _one("bucket versions", text, _version_removal(bucket))
        until_ms = self._rt.now_ms() + _RECOVERY_MS
        yield _one("point-in-time recovery", "the state table's backups", None, until_ms)

    def _earlier_buckets(self) -> Iterator[Remaining]:
        """Their objects are erased, as the catalog names them. It does not name these."""
        for name in sorted(self._plan.buckets):
            if name != (self._erasure.sink.bucket or ""):
                bucket, prefix = (
                    self._rt.objects.bucket(name or None),
                    f"{INVALID_PREFIX}{self._plan.sink}/",
                )
                if any(bucket.list(prefix)):
                    text = f"{bucket.locate(prefix)}, from an earlier `bucket`"
                    yield _one("unreadable records", text, self._removal(bucket.locate(prefix)))
                if name and not self._rt.is_local:
                    text = f"earlier versions in s3://{name}, if the bucket keeps versions"
                    yield _one("bucket versions", text, _version_removal(name))

    def _removal(self, folder: str) -> str:
        return f"{'rm -r' if self._rt.is_local else 'aws s3 rm --recursive'} {shlex.quote(folder)}"

    @property
    def _own(self) -> _Holder:
        return ("sink", self._plan.sink) if self._plan.sink else ("table", self._plan.table)

    def _erase(self, target: str) -> str:
        return self._command(f"erase {target} --where CONDITION")

    def _command(self, words: str) -> str:
        return f"tidegate {words}" + ("" if self._rt.is_local else f" --stack {self._rt.stack}")


def places(erasure: Erasure) -> list[Remaining]:
    found = _Places(erasure)
    return [*found.unreadable(), *found.other_sinks(), *found.downstream(), *found.stores()]


def _version_removal(bucket: str) -> str:
    return f"aws s3api delete-object --bucket {bucket} --key KEY --version-id VERSION"


def _one(kind: Kind, place: str, command: str | None, until_ms: int = 0) -> Remaining:
    until = iso(until_ms) if until_ms else None
    return {"kind": kind, "place": place, "command": command, "until": until}


def _edges(project: Project) -> Iterator[tuple[_Holder, _Holder]]:
    """Each way by which data goes from one holder to another."""
    nodes = [
        (("workflow", name), node)
        for name, workflow in project.workflows.items()
        for _, node in each_node(workflow.nodes)
    ]
    paths = [(("sink", name), sink.path) for name, sink in project.sinks.items() if not sink.table]
    paths += [(("directory", n.directory), n.directory) for _, n in nodes if n.directory]
    for name, workflow in project.workflows.items():
        for each in dependencies_of(workflow):
            upstream = ("sink", each.sink) if each.sink else ("workflow", each.workflow or "")
            yield upstream, ("workflow", name)
    for own, node in nodes:
        yield from ((each, own) for each in _read_by(project, node, paths))
        if node.subflow:
            yield from ((own, ("workflow", node.subflow)), (("workflow", node.subflow), own))
        if isinstance(node.write, TableWrite):
            yield own, ("table", node.write.table)
        elif node.write:
            yield own, ("directory", node.write)


def _read_by(project: Project, node: Node, paths: list[tuple[_Holder, str]]) -> Iterator[_Holder]:
    for view in node.read.values():
        if isinstance(view, SinkView):
            yield "sink", view.sink
        elif isinstance(view, TableView):
            if view.table in project.tables:
                sink = project.tables[view.table]
                yield ("sink", sink) if sink else ("table", view.table)
        else:
            yield from (holder for holder, path in paths if _may_meet(view, path))


def _may_meet(one: str, other: str) -> bool:
    """By what comes before a variable or a wildcard, in whichever bucket."""
    first, second = (
        re.split(r"[${*?\[]", re.sub(r"\As3://[^/]*", "", each))[0].lstrip("/")
        for each in (one, other)
    )
    return first.startswith(second) or second.startswith(first)
