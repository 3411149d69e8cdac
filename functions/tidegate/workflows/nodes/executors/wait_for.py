"""The `wait_for` node."""

from tidegate.times import MINUTE_MS
from tidegate.workflows.nodes.contract import Outcome, Succeeded, Waiting
from tidegate.workflows.nodes.locations import locate
from tidegate.workflows.nodes.supervision import Supervisor


def start(supervisor: Supervisor) -> Outcome:
    outcome = poll(supervisor, "")
    if isinstance(outcome, Waiting):
        supervisor.log.say(f"Waiting for {outcome.token}")
    return outcome


def poll(supervisor: Supervisor, _: str) -> Outcome:
    rt, attempt = supervisor.rt, supervisor.attempt
    assert attempt.node.wait_for
    location = locate(attempt.node.wait_for.object, attempt.scope)
    if found := rt.objects.bucket(location.bucket).head(location.key):
        return Succeeded({"path": str(location), "bytes": found.size_bytes})
    return Waiting(str(location), rt.now_ms() + MINUTE_MS)
