"""Reads the logs of a node's attempts."""

from collections.abc import Iterable
from typing import TypedDict

from tidegate.operations.runs import time_or_none
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition.graph import CHILD_RUN_KINDS
from tidegate.workflows.engine import explanations
from tidegate.workflows.engine.child_runs import children_of
from tidegate.workflows.runs import attempts
from tidegate.workflows.runs.attempts import Record, read_log, record_key
from tidegate.workflows.runs.state import NodeState, Run
from tidegate.workflows.runs.store import graph_of
from tidegate.workflows.triggers.upcoming import find_run

_QUOTED_CHILDREN_MAX = 20
_QUOTED_MAX_CHARS = 256 * 1024


class Attempt(TypedDict):
    attempt: int
    status: str
    started: str | None
    ended: str | None
    error: str | None
    log: str


class NodeLogs(TypedDict):
    id: str
    node: str
    attempts: list[Attempt]


def node_logs(rt: Runtime, run_id: str, node: str) -> NodeLogs:
    """Each attempt of a node, oldest first, with its log."""
    run, _ = find_run(rt, run_id)
    graph = graph_of(rt, run)
    index = graph.find(node)
    records = attempts.all_records(rt, run.id, index)
    found = []
    for number in range(1, run.nodes[index].attempt + 1):
        record, key = records.get(number), record_key(run.id, index, number)
        log = read_log(rt, key) if record and record.log_chunks else ""
        if graph.kinds[index] in CHILD_RUN_KINDS:
            log = _childrens_log(rt, children_of(rt, run, graph, index, number))
        found.append(_attempt(run.nodes[index], number, record, log))
    return {"id": run.id, "node": node, "attempts": found}


def _childrens_log(rt: Runtime, children: Iterable[Run]) -> str:
    """A line for each child run, and the last logs of the nodes of the first few."""
    parts = []
    for number, child in enumerate(children):
        parts.append(f"{child.id} {child.status.word}\n")
        is_quoted = number < _QUOTED_CHILDREN_MAX
        for index, name in enumerate(graph_of(rt, child).names if is_quoted else ()):
            if sum(map(len, parts)) < _QUOTED_MAX_CHARS:
                log = read_log(rt, record_key(child.id, index, child.nodes[index].attempt))
                parts += [f"  {name}: {line}\n" for line in log.splitlines()]
    return "".join(parts)


def _attempt(state: NodeState, number: int, record: Record | None, log: str) -> Attempt:
    is_latest = number == state.attempt and state.started_ms > 0
    started_ms = record.started_ms if record else state.started_ms if is_latest else None
    if record and record.phase in ("succeeded", "failed"):
        status, ended_ms, error = str(record.phase), record.at_ms, record.error or None
    elif is_latest:
        error = explanations.error_of(state, None)
        status, ended_ms = "failed" if error else state.status.word, state.ended_ms
    elif record:
        status, ended_ms, error = "failed", 0, "it was lost or killed"
    else:
        status, ended_ms, error = "replaced", 0, None  # it needed no worker, so it left no record
    return {
        "attempt": number,
        "status": status,
        "started": time_or_none(started_ms),
        "ended": time_or_none(ended_ms),
        "error": error,
        "log": log,
    }
