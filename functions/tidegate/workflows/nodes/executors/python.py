"""The `python` node: what its context is made of, and the answers to what it asks for."""

from collections.abc import Iterator
from functools import partial

from tidegate.events import exact_json
from tidegate.workflows.nodes.child_pool import run_in_child
from tidegate.workflows.nodes.contract import Outcome, Succeeded
from tidegate.workflows.nodes.supervision import Supervisor


def start(supervisor: Supervisor) -> Outcome:
    attempt = supervisor.attempt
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

    def open_sink(sink: str) -> bytes:
        from tidegate.workflows.nodes.lake import period_records, periods_of
        from tidegate.workflows.nodes.steady import spooled

        periods_of(attempt, sink)  # so that a wrong name fails at once
        read = partial(period_records, supervisor.rt, attempt, sink)
        readings.append(spooled(read, supervisor.check))
        return b"%d" % (len(readings) - 1)

    answers = {
        "input": lambda _: exact_json.dumps(scope.read_input()),
        "ancestors": lambda _: exact_json.dumps(list(scope.nodes)),
        "output": output,
        "open": open_sink,
        "read": lambda reading: next(readings[int(reading)], b""),
    }
    return Succeeded(run_in_child(supervisor, "python:call", task, answers))
