"""The `branch` node."""

from collections.abc import Callable
from typing import Any

from tidegate.events.patterns import compile_pattern, pattern_fields
from tidegate.workflows.nodes.contract import Outcome, Succeeded
from tidegate.workflows.nodes.supervision import Supervisor


def start(supervisor: Supervisor) -> Outcome:
    scope = supervisor.attempt.scope
    readers: dict[str, Callable[[], Any]] = {
        "params": lambda: scope.params,
        "input": scope.read_input,
        "nodes": lambda: dict(scope.nodes),
    }
    facts: dict[str, Any] = {}
    for number, arm in enumerate(supervisor.attempt.node.branch or ()):
        wanted = {field[0] for field in pattern_fields(arm.when)} if arm.when else set()
        facts |= {name: read() for name, read in readers.items() if name in wanted - set(facts)}
        if arm.when is None or compile_pattern(arm.when)(facts):
            supervisor.log.say(f"Arm {number + 1} matches: {', '.join(arm.then)}")
            return Succeeded(arm.then, arm=number)
    supervisor.log.say("No arm matches")
    return Succeeded([])
