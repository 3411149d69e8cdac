"""Remembers which attempts read a sink through `read`, or a keyed one, for late data's sake.

They read whatever is published when they run, so they have no revisions to compare. Each notes,
before it reads, how many revisions the sink has had. It has missed any later one.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.backends.stored import Stored
from tidegate.errors import TidegateError, UnavailableError
from tidegate.lake.periods import period_unit
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog
from tidegate.sinks.state import SealEvent
from tidegate.times import compact
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.definition.renames import is_keyed, sink_behind
from tidegate.workflows.dependencies.waiters import write_entry
from tidegate.workflows.nodes.locations import Selection, select
from tidegate.workflows.runs.scopes import periods_of, view_of
from tidegate.workflows.runs.state import Run
from tidegate.workflows.runs.store import counted_runs, graph_of, load_run

# Of each workflow's newest runs. Each takes a write, and one tick must get through them all.
_EARLIER_MAX = 200


class ViewReader(msgspec.Struct, frozen=True, array_like=True):
    """An attempt that read a sink. For a loop or a subflow, it is the one that called it."""

    run: str
    node: int
    attempt: int
    read_ms: int
    revisions: int
    keys: str  # a pattern for the keys that it reads; empty for the whole sink

    def missed(self, event: SealEvent, keys: Sequence[str]) -> bool:
        """Whether it read the period before the event's revision changed these objects."""
        return (
            self.revisions < event.late
            and event.start_ms <= self.read_ms
            and (
                not self.keys
                or event.repaired is None
                or any(re.fullmatch(self.keys, key, re.DOTALL) for key in keys)
            )
        )


def register(rt: Runtime, run: Run, graph: Graph, node: int, read_ms: int | None = None) -> None:
    """Notes the sinks that a node reads. Call it before the node's new attempt is committed."""
    views = set(_views(rt, run, graph, node))
    attempt = run.nodes[node].attempt
    while views and (call := run.caller) and (caller := load_run(rt, call.run)):
        run, node, attempt = caller, call.node, call.attempt
    for sink, keys in sorted(views):
        revisions = catalog.writer_state(rt, sink).revisions
        reader = ViewReader(run.id, node, attempt, read_ms or rt.now_ms(), revisions, keys)
        name = hashlib.sha256(stored.encode(reader)).hexdigest()[:24]
        key = Key(_partition(sink), f"{compact(reader.read_ms)}#{name}")
        # A crash just after leaves an entry for an attempt that is made, and registered, again.
        write_entry(rt, key, reader)


def register_earlier(rt: Runtime) -> None:
    """Registers the runs of release 0.1, which made no entries."""
    for name, workflow in rt.project.workflows.items():
        if any(node.read for node in workflow.nodes.values()):
            for run in counted_runs(rt, name, 0, rt.now_ms(), reverse=True, limit=_EARLIER_MAX):
                for node, state in enumerate(run.nodes):
                    if state.started_ms:
                        register(rt, run, graph_of(rt, run), node, state.started_ms)


def readers_since(rt: Runtime, sink: str, time_ms: int) -> Iterator[Stored[ViewReader]]:
    return stored.load_all(rt.table, _partition(sink), ViewReader, after=compact(time_ms))


def _views(rt: Runtime, run: Run, graph: Graph, node: int) -> Iterator[tuple[str, str]]:
    yield from ((name, "") for name in _keyed_sinks(rt, run, graph, node))
    for view in graph.nodes[node].read.values():
        if not isinstance(view, str):
            if whole := sink_behind(rt.project, view):
                yield whole, ""
        elif selection := _selection(rt, run, graph, node, view):
            (bucket, key), pattern = selection.location, selection.pattern
            keys = pattern.pattern if pattern else re.escape(key.removesuffix("/")) + "(?:/.*)?"
            for name, sink in rt.project.sinks.items():
                prefix = sink.path.lstrip("/").partition("{")[0]
                may_meet = key.startswith(prefix) or prefix.startswith(key)
                if not sink.table and sink.bucket == bucket and period_unit(sink) and may_meet:
                    yield name, keys


def _keyed_sinks(rt: Runtime, run: Run, graph: Graph, node: int) -> Iterator[str]:
    """Those that `after` gives the node. Only of SQL can we tell that it leaves one unread."""
    settings = graph.nodes[node]
    sql = "\n".join([settings.sql, *settings.expect]) if isinstance(settings.sql, str) else None
    for name in {name for used in run.periods.values() for name in used}:
        may_read = sql is None or re.search(rf"(?i)(?<!\w){name}(?!\w)", sql)
        if may_read and is_keyed(rt.project, name) and name in periods_of(run, graph, node):
            yield name


def _selection(rt: Runtime, run: Run, graph: Graph, node: int, path: str) -> Selection | None:
    try:
        return select(path, view_of(rt, run, graph, node, Secrets())[0])
    except UnavailableError:
        raise
    except TidegateError:
        return None  # the attempt fails in the same way, and says so


def _partition(sink: str) -> str:
    return f"viewers#{sink}"
