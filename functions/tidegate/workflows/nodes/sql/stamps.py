"""Finds out which run a `write` is for, be it to a directory or to a table."""

import hashlib
from itertools import pairwise

from msgspec.structs import replace

from tidegate.events import exact_json
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.nodes.contract import Attempt, NodeError
from tidegate.workflows.nodes.sql.ownership import Stamp
from tidegate.workflows.runs.ids import COUNTED
from tidegate.workflows.runs.state import Run
from tidegate.workflows.runs.store import graph_of, load_run
from tidegate.workflows.runs.values import objects_prefix, read_json


def with_callers(rt: Runtime, run_id: str) -> list[Run]:
    """The run and those that called it, outermost first."""
    runs, run = [], load_run(rt, run_id)
    while run:
        runs.append(run)
        run = load_run(rt, run.caller.run) if run.caller else None
    return runs[::-1]


def stamp_of(rt: Runtime, attempt: Attempt, runs: list[Run]) -> Stamp:
    stamp = Stamp(
        project=rt.project.name,
        node=(attempt.workflow, *(runs[-1].loop_path if runs else ()), attempt.name),
        run=attempt.run_id,
        time_ms=attempt.scheduled_ms,
    )
    if not runs:
        return stamp
    top, callers, arguments, attempts = runs[0], [], [], []
    for parent, child in pairwise(runs):
        assert child.caller
        attempts.append((child.caller.node, child.caller.attempt))
        if child.kind == "loop":
            arguments.append(read_json(rt, child.item)[0])
        else:
            name = graph_of(rt, parent).names[child.caller.node]
            callers.append((parent.workflow, *parent.loop_path, name))
            arguments.append(sorted(read_json(rt, child.params).items()))
    return replace(
        stamp,
        callers=tuple(callers),
        arguments=hashlib.sha256(exact_json.dumps(arguments)).hexdigest()[:16] if arguments else "",
        run=top.id,
        attempt=attempts[0] if attempts else (),
        # A future `--at` must not block the schedule's results until then.
        time_ms=min(top.scheduled_ms, top.created_ms) if top.kind == "manual" else top.scheduled_ms,
        is_event=top.kind in ("event", "failure"),
        rank=top.rank if top.kind in COUNTED else 0,
    )


def require_current(rt: Runtime, attempt: Attempt, runs: list[Run]) -> None:
    """Raises if the attempt no longer counts. A child run is killed later than its caller."""
    calls = [(load_run(rt, run.caller.run), run.caller) for run in runs if run.caller]
    if attempt.cancelled() or not all(run and run.is_running(call) for run, call in calls):
        raise NodeError("killed")


def outermost_id(rt: Runtime, run_id: str) -> str:
    runs = with_callers(rt, run_id)
    return runs[0].id if runs else run_id


def private_prefix(run_id: str) -> str:
    """Of the results that an outermost run keeps for its own nodes, in the state bucket."""
    return f"{objects_prefix(run_id)}results/"
