"""The status rules: which nodes start, which never can, and how a run ends. No I/O."""

from dataclasses import dataclass, field

from tidegate.project.node_kinds import KINDS
from tidegate.project.workflows import Node
from tidegate.workflows.definition.graph import WHOLE, Graph
from tidegate.workflows.definition.timetable import NEVER_MS
from tidegate.workflows.runs.ids import COUNTED
from tidegate.workflows.runs.state import (
    Cause,
    External,
    FailedNode,
    Freezes,
    NodeState,
    Outbox,
    Run,
    Status,
)

# An attempt whose worker died may never have reached the code, so this many cost no `retry`.
FREE_LOSSES = 2

# A node's outcome, as its children see it. `_BLOCKED` is behind a failure, and `_FROZEN` is frozen
# or behind a freeze.
_OPEN, _SUCCEEDED, _FAILED, _SKIPPED, _BLOCKED, _FROZEN = range(6)
_ENDINGS = {_SUCCEEDED: "succeeded", _FAILED: "failed", _SKIPPED: "skipped"}
_OUTCOMES = {
    Status.RUNNING: _OPEN,
    Status.SUCCEEDED: _SUCCEEDED,
    Status.FAILED: _FAILED,
    Status.SKIPPED: _SKIPPED,
}


@dataclass
class Requests:
    """What the rules want from the engine."""

    lookups: list[int] = field(default_factory=list)  # whose external dependencies to look up
    started: list[int] = field(default_factory=list)  # attempts that it must now run
    slot: bool = False
    look_ms: int = NEVER_MS  # when the run next needs a step


def in_force(run: Run, of_workflow: Freezes) -> Freezes:
    """The freezes that apply to a run: its own, over its workflow's."""
    if run.kind == "loop":
        return run.freezes
    whole = of_workflow.whole if run.freezes.whole is None else run.freezes.whole
    return Freezes(whole, of_workflow.nodes | run.freezes.nodes)


def earliest_ms(run: Run, node: Node, state: NodeState) -> int:
    """When a node's time is met. A manual run for a future time does not wait for that time."""
    base_ms = run.scheduled_ms
    if run.kind in ("manual", "failure") or run.caller:
        base_ms = min(base_ms, run.created_ms)
    return max(base_ms + node.delay_ms, state.next_ms or 0)


def advance(run: Run, graph: Graph, freezes: Freezes, now_ms: int) -> Requests:
    """Moves `run` as far as what it knows allows. Call it again once its requests are met."""
    return Requests() if run.ended else _Pass(run, graph, freezes, now_ms).apply()


def show_freezes(run: Run, graph: Graph, freezes: Freezes) -> None:
    """Makes the statuses show a freeze or a thaw at once. The next step decides the rest."""
    if run.ended:
        return
    for index in graph.order:
        state = run.nodes[index]
        is_frozen = freezes.whole or freezes.nodes.get(graph.names[index])
        if state.status in (Status.NOT_RUN, Status.WAITING_TIME) and is_frozen:
            state.status = Status.FROZEN
        elif state.status is Status.FROZEN and not is_frozen:
            state.status = Status.NOT_RUN
    if freezes.whole:
        run.status = Status.FROZEN
    elif run.status is Status.FROZEN:
        run.status = Status.NOT_RUN if run.started_ms is None else Status.RUNNING


def succeed(run: Run, index: int, now_ms: int, cause: Cause = Cause.RESULT) -> None:
    _end_node(run.nodes[index], Status.SUCCEEDED, now_ms, cause)


def fail(run: Run, node: Node, index: int, now_ms: int, cause: Cause = Cause.RESULT) -> None:
    """Ends a node's attempt as failed. The node waits for another if it has any left."""
    state = run.nodes[index]
    _end_node(state, Status.FAILED, now_ms, cause)
    if cause is Cause.LOST and state.losses < FREE_LOSSES and node.rerun != "never":
        state.losses += 1
        state.status, state.next_ms = Status.WAITING_TIME, now_ms
    elif cause is not Cause.KILLED and state.failures < node.retry.times:
        state.failures += 1
        state.status, state.next_ms = Status.WAITING_TIME, now_ms + node.retry.interval_ms


def end(run: Run, status: Status, now_ms: int) -> None:
    run.status, run.ended_ms, run.stuck = status, now_ms, False
    run.outbox |= Outbox.NOTIFY


def report_failure(run: Run, graph: Graph) -> None:
    """Has the outbox send the alert, and start the workflow that `on_failure` names."""
    if not run.caller:
        run.outbox |= Outbox.FAILURE_ALERT
    if run.kind != "loop":
        run.times_failed += 1
        run.unhandled[run.times_failed] = [
            FailedNode(index, run.nodes[index].attempt, run.nodes[index].cause)
            for index in unforgiven(run, graph)
        ]
        run.outbox |= Outbox.ON_FAILURE


def unforgiven(run: Run, graph: Graph) -> list[int]:
    """The failed nodes from which some path meets no merge that succeeded."""
    covered: dict[int, bool] = {}
    for index in reversed(graph.order):
        children = graph.children[index]
        covered[index] = bool(children) and all(
            covered[child]
            or (graph.kinds[child] == "merge" and run.nodes[child].status is Status.SUCCEEDED)
            for child in children
        )
    return [i for i in graph.order if run.nodes[i].status is Status.FAILED and not covered[i]]


def _end_node(state: NodeState, status: Status, now_ms: int, cause: Cause) -> None:
    state.status, state.ended_ms, state.cause, state.next_ms = status, now_ms, cause, None


class _Pass:
    """One walk over the nodes, parents first."""

    def __init__(self, run: Run, graph: Graph, freezes: Freezes, now_ms: int) -> None:
        self.run = run
        self.graph = graph
        self.now_ms = now_ms
        self.frozen = bool(freezes.whole)
        self.frozen_nodes = {graph.index.get(name) for name, on in freezes.nodes.items() if on}
        self.requests = Requests()
        self.outcomes = [_OPEN] * len(run.nodes)
        self.external: set[External] = set()  # the statuses of the unmet dependencies
        self.ready = False  # a node lacks only a slot
        self.timed = False  # a node lacks only its time
        self.gate = External.MET if self.frozen else self._external(WHOLE)

    def apply(self) -> Requests:
        run, nodes, outcomes = self.run, self.run.nodes, self.outcomes
        running = False
        for index in self.graph.order:
            state = nodes[index]
            outcome = _OUTCOMES.get(state.status)
            if outcome is None:
                outcome = self._decide(index, state)
            elif outcome == _SUCCEEDED and run.repaired and state.cause is not Cause.SET:
                outcome = self._kept(index)
            elif state.cause is Cause.KILLED and _OPEN in self._above(index):
                outcome = _OPEN  # a merge behind it must not overtake its ancestors
            if outcome == _OPEN and state.status is Status.RUNNING:
                running = True
                self.requests.look_ms = min(self.requests.look_ms, state.next_ms or NEVER_MS)
            outcomes[index] = outcome
        if not self.requests.lookups:
            self._set_run_status(running=running)
        return self.requests

    def _above(self, index: int) -> set[int]:
        return {self.outcomes[parent] for parent in self.graph.parents[index]}

    def _kept(self, index: int) -> int:
        """A node that a rerun kept passes on to its children what its ancestors now come to."""
        above = self._above(index)
        if self._is_skipped(index, above):
            return _SKIPPED
        return _OPEN if _OPEN in above else _SUCCEEDED

    def _decide(self, index: int, state: NodeState) -> int:
        """The outcome of a node that has not started."""
        above, is_merge = self._above(index), self.graph.kinds[index] == "merge"
        if self._is_skipped(index, above):
            state.status = Status.SKIPPED
            return _SKIPPED
        is_frozen = index in self.frozen_nodes
        state.status = Status.FROZEN if is_frozen or self.frozen else Status.NOT_RUN
        if _OPEN in above or self.frozen:
            return _OPEN
        if self.gate is not External.MET:
            return self._behind(self.gate)
        if (behind := self._merge_obstacle(index) if is_merge else _obstacle(above)) is not None:
            return behind
        return self._start(index, state, is_frozen)

    def _start(self, index: int, state: NodeState, is_frozen: bool) -> int:
        """Starts a node that its parents allow, unless something else keeps it waiting."""
        run, kind = self.run, self.graph.kinds[index]
        if not is_frozen and (external := self._external(index)) is not External.MET:
            return self._behind(external)
        if (start_ms := earliest_ms(run, self.graph.nodes[index], state)) > self.now_ms:
            state.status = Status.FROZEN if is_frozen else Status.WAITING_TIME
            self.timed = True
            self.requests.look_ms = min(self.requests.look_ms, start_ms)
            return _OPEN
        if is_frozen:
            return _FROZEN
        if run.pool and run.slot < 0:
            self.ready = True
            return _OPEN
        run.started_ms = run.started_ms or self.now_ms
        state.status, state.attempt = Status.RUNNING, state.attempt + 1
        state.started_ms, state.ended_ms, state.cause = self.now_ms, 0, Cause.RESULT
        if kind == "merge" and not self._is_met(index):
            _end_node(state, Status.FAILED, self.now_ms, Cause.UNMET)
        elif KINDS[kind].run_by == "rules":
            succeed(run, index, self.now_ms)
        else:
            state.children = state.next_ms = None
            self.requests.started.append(index)
        return _OUTCOMES[state.status]

    def _is_skipped(self, index: int, above: set[int]) -> bool:
        if _SKIPPED in above and self.graph.kinds[index] != "merge":
            return True
        return index in self.graph.arms and any(
            self.outcomes[branch] == _SUCCEEDED and self.run.nodes[branch].arm not in arms
            for branch, arms in self.graph.arms[index].items()
        )

    def _merge_obstacle(self, index: int) -> int | None:
        """A merge decides on its keys, whatever they came to. Other parents count as usual."""
        keys = self.graph.nodes[index].merge or {}
        parents = self.graph.parents[index]
        is_frozen = any(self.outcomes[parent] == _FROZEN for parent in parents)
        if is_frozen and self.run.backfill and not self._is_met(index):
            return _FROZEN
        declared = self.graph.declared_parents[index]
        others = (p for p in parents if p in declared and self.graph.names[p] not in keys)
        return _obstacle({self.outcomes[parent] for parent in others})

    def _is_met(self, index: int) -> bool:
        node = self.graph.nodes[index]
        met = [
            _ENDINGS.get(self.outcomes[parent]) in endings
            for name, endings in (node.merge or {}).items()
            if (parent := self.graph.index[name]) in self.graph.included
        ]
        return not met or (all(met) if node.require == "all" else any(met))

    def _external(self, index: int) -> External:
        is_in_order = index == WHOLE and self.run.waits_for_earlier_late_run
        if index not in self.graph.waits and not is_in_order:
            return External.MET
        external = self.run.external_of(index)
        if external is External.UNKNOWN:
            self.requests.lookups.append(index)
        return external

    def _behind(self, external: External) -> int:
        self.external.add(external)
        # Someone is watching these runs, so they fail where others would wait for a repair.
        gives_up = self.run.kind in ("backfill", "manual")
        return _BLOCKED if external is External.BLOCKED and gives_up else _OPEN

    def _set_run_status(self, *, running: bool) -> None:
        run = self.run
        if all(self.outcomes[index] != _OPEN for index in self.graph.order):
            end(run, Status.FAILED if self._has_failed() else Status.SUCCEEDED, self.now_ms)
            if run.status is Status.FAILED:
                report_failure(run, self.graph)
            return
        busy = running or self.ready or self.timed
        has_come = run.kind not in COUNTED or run.scheduled_ms <= self.now_ms
        self.requests.slot = busy and has_come
        stuck = self.frozen or (not busy and self.external == {External.BLOCKED})
        if stuck != run.stuck:
            run.stuck = stuck
            run.outbox |= Outbox.NOTIFY
        if self.frozen:
            run.status = Status.FROZEN
        elif run.started_ms is not None:
            run.status = Status.RUNNING
        else:
            run.status = Status.WAITING_TIME if self.timed and not self.ready else Status.NOT_RUN

    def _has_failed(self) -> bool:
        has_frozen = any(self.run.nodes[i].status is Status.FROZEN for i in self.graph.order)
        if External.BLOCKED in self.external or (has_frozen and not self.run.backfill):
            return True
        return _FAILED in self.outcomes and bool(unforgiven(self.run, self.graph))


def _obstacle(above: set[int]) -> int | None:
    if _FAILED in above or _BLOCKED in above:
        return _BLOCKED
    return _FROZEN if _FROZEN in above else None
