"""The two workers of a run. Whoever has time left goes on with a node that became ready."""

from tidegate.backends.ports import Wake
from tidegate.observability import about
from tidegate.runtime import Runtime
from tidegate.work import wake
from tidegate.workflows import performing, retention
from tidegate.workflows.state import AttemptId
from tidegate.workflows.stepping import Stepper, node_wake

# With a simulated clock a worker's time never runs out.
_ATTEMPTS_MAX = 1000


def step(rt: Runtime, task: Wake) -> None:
    """A run is new, due or nudged."""
    stepper = Stepper.open(rt, task.name)
    if stepper is None:
        return
    run = stepper.held.run
    with about(workflow=run.workflow):
        is_old = run.ended_ms is not None and retention.expiry_ms(rt, run.ended_ms) <= rt.now_ms()
        if run.expired or (is_old and not run.owed and not run.halts):
            retention.remove(rt, stepper.held)
        else:
            _work(rt, stepper, stepper.step())


def work_on_node(rt: Runtime, task: Wake) -> None:
    """An attempt is to be started or polled."""
    if stepper := Stepper.open(rt, task.name):
        with about(workflow=stepper.held.run.workflow):
            _work(rt, stepper, AttemptId(*map(int, task.detail.split(":"))))


def _work(rt: Runtime, stepper: Stepper, attempt: AttemptId | None) -> None:
    graph = stepper.graph
    for _ in range(_ATTEMPTS_MAX):
        run = stepper.held.run
        if attempt is None or not run.is_running(attempt.node, attempt.attempt):
            return
        if rt.remaining_ms() < performing.needed_ms(graph.nodes[attempt.node]):
            break
        with about(node=graph.names[attempt.node]):
            record = performing.perform(rt, run, graph, attempt.node)
        if record is None:
            return
        following = stepper.step({attempt: record})
        if record.phase == "waiting" and not stepper.held.run.is_running(
            attempt.node, attempt.attempt
        ):
            # It was killed while its job was being started.
            performing.stop_waiting_work(rt, run, graph, attempt)
        attempt = following
    if attempt:
        wake(rt, node_wake(stepper.held.run.id, attempt))
