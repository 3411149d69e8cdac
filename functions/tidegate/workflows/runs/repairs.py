"""What `kill`, `rerun`, `set-success` and `freeze` do to a run. No I/O."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tidegate.errors import TidegateError
from tidegate.workflows.definition.graph import CHILD_RUN_KINDS, WHOLE, Graph
from tidegate.workflows.runs import rules
from tidegate.workflows.runs.state import Cause, External, Freezes, NodeState, Outbox, Run, Status


def kill(run: Run, graph: Graph, now_ms: int, *, alert: bool = True) -> bool:
    """Returns False if the run had ended. Without `alert`, it only goes with what made it."""
    if run.ended:
        return False
    for index, state in enumerate(run.nodes):
        if state.status is Status.RUNNING or state.next_ms is not None:
            run.stop_if_running(index)
            rules.fail(run, graph.nodes[index], index, now_ms, Cause.KILLED)
        elif state.status is Status.WAITING_TIME:
            state.status = Status.NOT_RUN
    run.killed = True
    rules.end(run, Status.FAILED, now_ms)
    if alert:
        rules.report_failure(run, graph)
    return True


def kill_node(run: Run, graph: Graph, node: str, now_ms: int) -> None:
    """Fails one node with no retry, whether or not it has started. The others go on."""
    index = included_index(run, graph, node)
    state = run.nodes[index]
    if state.cause is Cause.KILLED:
        return
    if state.status.is_ending or run.ended:
        ended = f"node {node} of {run.id}" if state.status.is_ending else run.id
        raise TidegateError(f"{ended} has already ended; there is nothing to kill")
    run.stop_if_running(index)
    rules.fail(run, graph.nodes[index], index, now_ms, Cause.KILLED)
    run.outbox |= Outbox.NOTIFY


def rerun(run: Run, graph: Graph, named: Sequence[int], *, downstream: bool) -> set[int]:
    """Starts nodes afresh, as far as their `rerun` settings allow. Returns those nodes."""
    below = graph.descendants(named)
    for index in {*named, *below}:
        if run.nodes[index].status is Status.RUNNING:
            raise TidegateError(
                f"node {graph.names[index]} of {run.id} is running; wait for it, or kill the run"
            )
    wanted = {*named, *below} if downstream else set(named)
    allowed = {index for index in wanted if _may_rerun(run, graph, index)}
    refused = [index for index in named if index not in allowed]
    if refused and len(refused) == len(named):
        raise TidegateError(
            f"node {graph.names[refused[0]]} of {run.id} has `rerun: "
            f"{graph.nodes[refused[0]].rerun}`; use set-success, or start a new run"
        )
    if downstream:
        run.cascade = tuple(sorted({*run.cascade, *(graph.names[index] for index in allowed)}))
    reset(run, allowed)
    decide_again(run, below)
    # Whatever runs again sees today's upstream runs and revisions.
    run.external = External.UNKNOWN
    ran = {i for i in graph.order if run.nodes[i].started_ms}
    if not ran:
        run.started_ms = None
        run.periods.pop(WHOLE, None)
    users = graph.included if WHOLE in graph.waits else _users(run, graph)
    if ran.isdisjoint(users):
        run.stale, run.needs_late_run, run.late_sinks = False, False, ()
    _reopen(run)
    return allowed


def set_success(run: Run, graph: Graph, node: str, now_ms: int) -> None:
    index = included_index(run, graph, node)
    if run.nodes[index].status is Status.SUCCEEDED:
        return
    run.stop_if_running(index)
    rules.succeed(run, index, now_ms, Cause.SET)
    decide_again(run, graph.descendants([index]))
    _reopen(run)


def set_frozen(run: Run, graph: Graph, node: str | None, frozen: bool, above: Freezes) -> None:
    """`above` is what the workflow has frozen."""
    state = None if node is None else run.nodes[included_index(run, graph, node)]
    if frozen and run.ended:
        raise TidegateError(f"{run.id} has ended, so there is nothing to freeze; rerun it first")
    if frozen and state and state.status in (Status.RUNNING, Status.SUCCEEDED, Status.FAILED):
        raise TidegateError(
            f"node {node} of {run.id} has started; only a node that is yet to run can be frozen"
        )
    run.freezes = overruled(run.freezes, node, frozen, above)
    if run.ended and node is not None and state and state.status is Status.FROZEN:
        decide_again(run, graph.descendants([graph.index[node]]))
        _reopen(run)


def overruled(own: Freezes, node: str | None, frozen: bool, above: Freezes) -> Freezes:
    """Returns `own` with one freeze set or lifted. A lift is kept only against `above`'s."""
    if node is None:
        return replace(own, whole=frozen if frozen or above.whole else None)
    nodes = {name: on for name, on in own.nodes.items() if name != node}
    return replace(own, nodes=nodes | {node: frozen} if frozen or above.nodes.get(node) else nodes)


def included_index(run: Run, graph: Graph, node: str) -> int:
    if node in run.retired:
        raise TidegateError(f"node {node} is no longer in workflow {run.workflow}; name another")
    if (index := graph.find(node)) not in graph.included:
        raise TidegateError(f"{run.id} leaves out node {node}; start a run that includes it")
    return index


def _users(run: Run, graph: Graph) -> set[int]:
    """The nodes that may have used external data, or what another node made of it."""
    readers = {*graph.waits}
    if run.reads_other_periods:
        readers |= {
            i for i in graph.order if graph.nodes[i].read or graph.kinds[i] in CHILD_RUN_KINDS
        }
    return readers | graph.descendants(readers)


def _may_rerun(run: Run, graph: Graph, index: int) -> bool:
    status, setting = run.nodes[index].status, graph.nodes[index].rerun
    if status is Status.SUCCEEDED:
        return setting == "always"
    return status is not Status.FAILED or setting != "never"


def reset(run: Run, indexes: Iterable[int]) -> None:
    for index in indexes:
        # The count goes on, so that a late result of an earlier attempt is never taken as new.
        run.nodes[index] = NodeState(attempt=run.nodes[index].attempt)
        run.periods.pop(index, None)


def decide_again(run: Run, indexes: Iterable[int]) -> None:
    """Resets skipped nodes and unmet merges, which follow from ancestors that may now differ."""
    states = ((index, run.nodes[index]) for index in indexes)
    reset(run, [i for i, s in states if s.status is Status.SKIPPED or s.cause is Cause.UNMET])


def _reopen(run: Run) -> None:
    for index in range(WHOLE, len(run.nodes)):
        if run.external_of(index) is not External.MET:
            run.set_external(index, External.UNKNOWN)
    if run.ended:
        run.status = Status.NOT_RUN if run.started_ms is None else Status.RUNNING
        run.paused_ms = run.paused_ms or run.ended_ms
    run.ended_ms, run.late_run_ms, run.killed, run.repaired = None, None, False, True
    run.outbox = (run.outbox | Outbox.NOTIFY) & ~Outbox.FAILURE_ALERT
