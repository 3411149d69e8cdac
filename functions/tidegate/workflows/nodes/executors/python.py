"""The `python` node: what its context is made of, and the answers to what it asks for."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tidegate.events import exact_json
from tidegate.workflows.nodes.child_pool import Answers, run_in_child
from tidegate.workflows.nodes.contract import Outcome, Succeeded
from tidegate.workflows.nodes.supervision import Supervisor


def start(supervisor: Supervisor) -> Outcome:
    rt, attempt = supervisor.rt, supervisor.attempt
    scope = attempt.scope
    task = {
        "reference": attempt.node.python,
        "params": exact_json.dumps(scope.params).decode(),
        "scheduled_ms": attempt.scheduled_ms,
        "zone": str(attempt.zone),
        "run_id": attempt.run_id,
        "attempt": attempt.number,
    }
    readings: list[Iterator[bytes]] = []

    def output(name: str) -> bytes:
        return exact_json.dumps(scope.nodes[name]) if name in scope.nodes else b""

    def open_view(folder: Path, name: str) -> bytes:
        from tidegate.workflows.nodes import lake, reads, steady

        reads.require_view(attempt, name)
        # A directory sink in `after` gives its records as they were written, and needs no DuckDB.
        is_typed = name in attempt.node.read or bool(rt.project.sink(name).table)
        if is_typed:
            parts = reads.parts(supervisor, name, folder / str(len(readings)))
            readings.append(map(exact_json.dumps, parts))
        else:
            records = partial(lake.period_records, rt, attempt, name)
            readings.append(steady.spooled(records, supervisor.check))
        return exact_json.dumps([str(len(readings) - 1), is_typed])

    with supervisor.scratch() as scratch:
        answers: Answers = {
            "input": lambda _: exact_json.dumps(scope.read_input()),
            "ancestors": lambda _: exact_json.dumps(list(scope.nodes)),
            "output": output,
            "open": partial(open_view, scratch),
            "read": lambda reading: next(readings[int(reading)], b""),
        }
        return Succeeded(run_in_child(supervisor, "python:call", task, answers))
